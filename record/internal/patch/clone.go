package patch

import (
	"encoding/binary"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// stackBounds say where rsp is sure to be on a thread's own stack. Outside of them the routines
// read the stack through the kernel, which is slower.
type stackBounds struct{ low, top uint64 }

const (
	// mainStack is half of the gap that the kernel keeps free below the first stack (mmap_base).
	mainStack = 64 << 20
	// leastStack is PTHREAD_STACK_MIN. The old clone does not say how large a stack is.
	leastStack = 16 << 10
)

// cloneArguments reads the system call in which a thread has stopped after making another.
func cloneArguments(parent *thread) (flags uint64, stack stackBounds, ok bool) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(parent.tid, &regs) != nil {
		return 0, stack, false
	}
	switch regs.Orig_rax {
	case unix.SYS_VFORK:
		flags = unix.CLONE_VM
	case unix.SYS_CLONE:
		flags, stack = regs.Rdi, stackBounds{regs.Rsi - leastStack, regs.Rsi}
	case unix.SYS_CLONE3:
		const atStack, atStackSize = 40, 48 // in struct clone_args
		var args [atStackSize + 8]byte
		if _, err := unix.PtracePeekData(parent.tid, uintptr(regs.Rdi), args[:]); err != nil {
			return flagsByStatus(parent), stackBounds{}, true
		}
		word := func(at int) uint64 { return binary.LittleEndian.Uint64(args[at:]) }
		flags, stack = word(0), stackBounds{word(atStack), word(atStack) + word(atStackSize)}
	}
	if stack.top == 0 {
		stack = parent.stack
	}
	return flags, stack, true
}

// flagsByStatus serves where a program has forbidden access to its memory (PR_SET_DUMPABLE).
func flagsByStatus(parent *thread) uint64 {
	if child, _ := unix.PtraceGetEventMsg(parent.tid); procfs.ReadStatus(int(child)).Int("Tgid") == parent.pid {
		return unix.CLONE_THREAD | unix.CLONE_VM
	}
	return 0
}

// ownID returns a thread's id in its own PID namespace.
func ownID(tid int) int {
	ids := strings.Fields(procfs.ReadStatus(tid).Text("NSpid"))
	if len(ids) == 0 {
		return tid
	}
	id, _ := strconv.Atoi(ids[len(ids)-1])
	return id
}
