// Package arena manages the memory that the recorder shares with a traced program.
//
// It is a memfd, which the program makes, maps and closes again, so that it works across namespaces and
// takes no descriptor. A program's threads and forked children use the same arena. The program
// can write to all of it, so nothing that is read there is trusted to be in bounds.
package arena

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
)

const pageSize = 4096

// Name is that of the memfd.
const Name = "gouprobe"

// Is reports whether a mapping is of an arena.
func Is(m procfs.Mapping) bool {
	return m.Offset == 0 && strings.TrimSuffix(m.Path, " (deleted)") == "/memfd:"+Name
}

// An arena has the stub.Header in its first page, then the registry, and from slotsAt on the slots, the
// claims, the threads and the chunks. Later releases must find the first two where they are, to clean up.
const (
	registryAt = pageSize
	slotsAt    = stub.ChunkSize
	maxAreas   = (slotsAt-registryAt)/16 - 1
)

// BufferAt is the offset of some room for the system calls of a stopped process.
const BufferAt = pageSize / 2

// Size is how much an arena holds. Only the pages that are used take memory.
type Size struct{ Threads, Chunks int }

func (s Size) claimsAt() int  { return slotsAt + 8*s.Threads }
func (s Size) threadsAt() int { return roundUp(s.claimsAt()+8*s.Chunks, pageSize) }
func (s Size) chunksAt() int  { return roundUp(s.threadsAt()+stub.ThreadSize*s.Threads, stub.ChunkSize) }

// Bytes returns the size of the mapping.
func (s Size) Bytes() int { return s.chunksAt() + stub.ChunkSize*s.Chunks }

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// Arena is the recorder's side of an arena. It is not safe for concurrent use.
type Arena struct {
	Size
	// Remote is the address at which the program has it, and Inode what its mapping shows.
	Remote, Inode uint64

	mapping []byte // a page of the recorder's own for the Owner's list, then the arena
	memory  []byte
	header  *stub.Header
	slots   []atomic.Uint64
	claims  []atomic.Uint64

	threads []*Thread // by their slots; nil for one that is free, or not noticed yet
	births  uint64    // Header.Births at the last look
	inUse   []bool    // for each chunk: a Thread has come to it, and not freed it
	// doubtful has the claims of the chunks that no Thread has come to since the last Sweep began.
	doubtful map[int]uint64
	areas    []Area
}

// New gives a memfd its size, and maps it.
func New(file *os.File, size Size) (_ *Arena, err error) {
	a := &Arena{Size: size, threads: make([]*Thread, size.Threads), inUse: make([]bool, size.Chunks)}
	if err = a.create(file); err != nil {
		a.Close()
		return nil, fmt.Errorf("cannot make shared memory for the records: %w", err)
	}
	a.Inode = procfs.Identify(file, "").Inode
	a.header = (*stub.Header)(unsafe.Pointer(&a.memory[0]))
	a.slots, a.claims = a.words(slotsAt, size.Threads), a.words(size.claimsAt(), size.Chunks)
	return a, nil
}

func (a *Arena) create(file *os.File) (err error) {
	if err = file.Truncate(int64(a.Bytes())); err != nil {
		return errors.Unwrap(err)
	}
	if a.mapping, err = unix.Mmap(-1, 0, pageSize+a.Bytes(), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		err = unix.Mprotect(a.mapping[:pageSize], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err == nil {
		a.memory = a.mapping[pageSize:]
		_, err = unix.MmapPtr(int(file.Fd()), 0, unsafe.Pointer(&a.memory[0]), uintptr(a.Bytes()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	}
	if err == nil {
		_ = unix.Madvise(a.memory, unix.MADV_DONTDUMP)
	}
	return os.NewSyscallError("mmap", err)
}

func (a *Arena) words(at, count int) []atomic.Uint64 {
	return unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&a.memory[at])), count)
}

// Attached tells the arena where the program has it, and whether a hit without room is to be dropped.
func (a *Arena) Attached(remote uint64, drop bool) {
	h := a.header
	a.Remote = remote
	h.Threads, h.Slots, h.SlotCount = remote+uint64(a.threadsAt()), remote+slotsAt, uint64(a.Threads)
	h.Chunks, h.Claims, h.ChunkCount = uint64(a.chunksAt()), remote+uint64(a.claimsAt()), uint64(a.Chunks)
	if drop {
		h.Drop = 1
	}
}

// SlotlessHits returns the number of hits that were dropped because their threads found no slot.
func (a *Arena) SlotlessHits() uint64 { return atomic.LoadUint64(&a.header.Slotless) }

func (a *Arena) futex() *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&a.memory[0])) }

// Close releases the recorder's mapping.
func (a *Arena) Close() {
	if a.mapping != nil {
		_ = unix.Munmap(a.mapping)
	}
	a.mapping, a.memory = nil, nil
}

// Area is memory that some process of the program has mapped for stubs, or was about to.
type Area struct{ Start, Size uint64 }

// Register notes an area before it is mapped, so that it is found even if this recorder is killed.
func (a *Arena) Register(area Area) error {
	if slices.Contains(a.areas, area) {
		return nil
	} else if len(a.areas) == maxAreas {
		return fmt.Errorf("its program has had %d objects patched, which is the most", maxAreas)
	}
	entry := a.words(registryAt+16*len(a.areas), 2)
	entry[0].Store(area.Start)
	entry[1].Store(area.Size)
	a.areas = append(a.areas, area)
	return nil
}

// Inspect reads an arena in another process. It reports whether its recorder lives.
func Inspect(process io.ReaderAt, remote uint64) (areas []Area, owned bool, err error) {
	const futexTIDMask = 0x3fffffff
	start := make([]byte, slotsAt)
	if _, err := process.ReadAt(start, int64(remote)); err != nil {
		return nil, false, err
	}
	for entry := range slices.Chunk(start[registryAt:], 16) {
		area := Area{binary.LittleEndian.Uint64(entry), binary.LittleEndian.Uint64(entry[8:])}
		if area.Size == 0 {
			break
		}
		areas = append(areas, area)
	}
	return areas, binary.LittleEndian.Uint32(start)&futexTIDMask != 0, nil
}
