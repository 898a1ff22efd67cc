// Package arena manages the memory that the recorder shares with a traced program: a ring for each thread.
//
// It is a System V segment, because that takes no descriptor in the program and no file.
// A program gets it once, after its exec, and its threads and forked children use it too.
package arena

import (
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

const (
	pageSize    = 4096
	controlSize = int(unsafe.Sizeof(stub.Control{}))
	// MinRing is the size of the smallest ring, which has room for the largest record.
	MinRing = 64 << 10
)

// Tier is some rings of one size, which is a power of two.
type Tier struct{ Rings, Size int }

// Arena is one segment. It holds the owner's futex in its first page, then the controls, then the rings.
// It is not safe for concurrent use.
type Arena struct {
	// ID is the segment's, for shmat.
	ID int
	// Remote is the address at which the program has it.
	Remote uint64

	mapping []byte // a page of the recorder's own for the Owner's list, then the segment
	memory  []byte // the segment
	tiers   []tier
	// controls and data are the offsets of the first that have never been used.
	controls, data int
	rings          int
}

type tier struct {
	Tier // Rings counts those that have never been used
	free []*Ring
}

// New makes an arena that the given user may attach. Only pages that are used take memory.
func New(tiers []Tier, uid int) (*Arena, error) {
	a := &Arena{controls: pageSize + controlSize} // the first control is the idle one
	rings, size := 0, 0
	for _, t := range tiers {
		a.tiers = append(a.tiers, tier{Tier: t})
		rings, size = rings+t.Rings, size+t.Rings*(t.Size+stub.MaxRecord)
	}
	a.rings = rings
	a.data = (a.controls + rings*controlSize + pageSize - 1) &^ (pageSize - 1)
	if err := a.create(a.data+size, uid); err != nil {
		a.Close()
		return nil, fmt.Errorf("cannot make shared memory for the rings: %w", err)
	}
	return a, nil
}

func (a *Arena) create(size, uid int) (err error) {
	const shmNoReserve, shmRemap = 0o10000, 0o40000
	if a.mapping, err = unix.Mmap(-1, 0, pageSize+size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		err = unix.Mprotect(a.mapping[:pageSize], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	if a.ID, err = unix.SysvShmGet(unix.IPC_PRIVATE, size, unix.IPC_CREAT|shmNoReserve|0o600); err != nil {
		return os.NewSyscallError("shmget", err)
	}
	// From now on it goes with its last user. Linux still lets the program attach it (do_shmat).
	defer func() { _, _ = unix.SysvShmCtl(a.ID, unix.IPC_RMID, nil) }()
	if a.memory, err = unix.SysvShmAttach(a.ID, uintptr(unsafe.Pointer(&a.mapping[pageSize])), shmRemap); err != nil {
		return os.NewSyscallError("shmat", err)
	}
	_ = unix.Madvise(a.memory, unix.MADV_DONTDUMP)
	_, err = unix.SysvShmCtl(a.ID, unix.IPC_SET, &unix.SysvShmDesc{Perm: unix.SysvIpcPerm{Uid: uint32(uid), Gid: uint32(os.Getegid()), Mode: 0o600}})
	return os.NewSyscallError("shmctl", err)
}

// Size returns the size of the segment.
func (a *Arena) Size() int { return len(a.memory) }

// Rings returns how many rings it has in all.
func (a *Arena) Rings() int { return a.rings }

// Attached tells the arena where the program has it.
func (a *Arena) Attached(remote uint64) {
	a.Remote = remote
	*a.control(pageSize) = stub.Control{Owner: a.noOwner(), Idle: a.Idle(), Ready: math.MaxUint64}
}

// noOwner returns the program's address of a word that is always 0. With that for a futex, a thread never waits.
func (a *Arena) noOwner() uint64 { return a.Remote + 8 }

// Idle returns the base of gs for a thread that is not to record.
func (a *Arena) Idle() uint64 { return a.Remote + pageSize }

func (a *Arena) control(offset int) *stub.Control {
	return (*stub.Control)(unsafe.Pointer(&a.memory[offset]))
}

func (a *Arena) futex() *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&a.memory[0])) }

// Close releases the recorder's mapping.
func (a *Arena) Close() {
	if a.mapping != nil {
		_ = unix.Munmap(a.mapping)
	}
	a.mapping, a.memory = nil, nil
}

// NewRing returns the largest free ring, or nil. Of c it takes the fields that describe the thread.
func (a *Arena) NewRing(c stub.Control) *Ring {
	for i := range a.tiers {
		var r *Ring
		switch t := &a.tiers[i]; {
		case len(t.free) > 0:
			r, t.free = t.free[len(t.free)-1], t.free[:len(t.free)-1]
		case t.Rings > 0:
			r = &Ring{
				Base: a.Remote + uint64(a.controls), control: a.control(a.controls), tier: i,
				data: a.memory[a.data:][:t.Size+stub.MaxRecord], remoteData: a.Remote + uint64(a.data), size: uint64(t.Size), noOwner: a.noOwner(),
			}
			t.Rings, a.controls, a.data = t.Rings-1, a.controls+controlSize, a.data+len(r.data)
		default:
			continue
		}
		c.Mask, c.Data, c.Limit, c.Owner, c.Idle = r.size-1, r.remoteData, r.size, a.Remote, a.Idle()
		*r.control, r.tail, r.shut = c, 0, false
		return r
	}
	return nil
}

// Free takes back the ring of a thread that has ended.
func (a *Arena) Free(r *Ring) { a.tiers[r.tier].free = append(a.tiers[r.tier].free, r) }
