package arena

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Owner is a thread whose life the arenas show. Each has a robust futex that the thread holds,
// and that the kernel gives up for it when it ends, however that happens (exit_robust_list).
// So no traced thread waits for a recorder that has been killed.
type Owner struct {
	head   []byte // a struct robust_list_head, which must outlast the thread
	tid    int
	arenas []*Arena
}

// maxArenas is below the kernel's ROBUST_LIST_LIMIT.
const maxArenas = 2000

// NewOwner makes the calling thread the owner. Its methods are not safe for concurrent use.
func NewOwner() (*Owner, error) {
	const headSize = 24
	head, err := unix.Mmap(-1, 0, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	o := &Owner{head: head, tid: unix.Gettid()}
	link(head, head)
	*(*uint64)(unsafe.Pointer(&head[8])) = pageSize // from an entry to its futex
	if _, _, errno := unix.Syscall(unix.SYS_SET_ROBUST_LIST, uintptr(unsafe.Pointer(&head[0])), headSize, 0); errno != 0 {
		o.Close()
		return nil, os.NewSyscallError("set_robust_list", errno)
	}
	return o, nil
}

// link makes one entry of the list lead to another.
func link(from, to []byte) {
	atomic.StoreUintptr((*uintptr)(unsafe.Pointer(&from[0])), uintptr(unsafe.Pointer(&to[0])))
}

// entry returns the i-th entry of the list, which begins and ends with its head.
func (o *Owner) entry(i int) []byte {
	if i < 0 || i == len(o.arenas) {
		return o.head
	}
	return o.arenas[i].mapping
}

// Add takes an arena's futex.
func (o *Owner) Add(a *Arena) error {
	if len(o.arenas) == maxArenas {
		return errors.New("too many programs are traced at once")
	}
	link(a.mapping, o.head)
	link(o.entry(len(o.arenas)-1), a.mapping)
	o.arenas = append(o.arenas, a)
	a.futex().Store(uint32(o.tid))
	return nil
}

// Remove gives an arena up, and closes it.
func (o *Owner) Remove(a *Arena) {
	if i := slices.Index(o.arenas, a); i >= 0 {
		a.futex().Store(0)
		link(o.entry(i-1), o.entry(i+1))
		o.arenas = slices.Delete(o.arenas, i, i+1)
	}
	a.Close()
}

// Disown lets all routines know that nothing more is recorded.
func (o *Owner) Disown() {
	for _, a := range o.arenas {
		a.futex().Store(0)
	}
}

// Close closes all arenas. The owner's thread must have ended.
func (o *Owner) Close() {
	for _, a := range o.arenas {
		a.Close()
	}
	_ = unix.Munmap(o.head)
}
