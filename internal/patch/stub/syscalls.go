package stub

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// The routines here run just before and just after those of the program's system calls that concern the tracing.

const archSetGS = 0x1001

// The system calls that are watched.
var (
	Clones   = []uint64{unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_FORK, unix.SYS_VFORK}
	Execs    = []uint64{unix.SYS_EXECVE, unix.SYS_EXECVEAT}
	Exits    = []uint64{unix.SYS_EXIT, unix.SYS_EXIT_GROUP}
	confines = []uint64{unix.SYS_SECCOMP, unix.SYS_PRCTL, unix.SYS_ARCH_PRCTL}
)

// Syscalls are those that Thread.MayCall allows, each with the arguments that are always the same.
var Syscalls = [][]uint64{
	{unix.SYS_GETTID}, {unix.SYS_GETPID}, {unix.SYS_GETPPID}, {unix.SYS_NANOSLEEP}, {unix.SYS_RESTART_SYSCALL},
	{unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK}, {unix.SYS_ARCH_PRCTL, archSetGS}, {unix.SYS_PRCTL, unix.PR_GET_NAME},
}

// ifOneOf goes to l if the number of the system call is one of some. It changes rax.
func (f *frame) ifOneOf(numbers []uint64, l asm.Label) {
	f.Mov32(asm.AX, f.original(asm.AX, asm.AX))
	for _, n := range numbers {
		f.compare(asm.AX, asm.Equal, int(n), l)
	}
}

// BeforeSyscall returns the offset of the routine for just before a system call.
func (r *Routines) BeforeSyscall() int {
	return r.routine("before", Point, func(f *frame) {
		watched, prctl, archPrctl, other := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
		f.Mov32(asm.CX, asm.DI)
		f.ifOneOf(slices.Concat(Clones, Execs, Exits, []uint64{unix.SYS_SECCOMP}), watched)
		f.compare(asm.AX, asm.Equal, unix.SYS_PRCTL, prctl)
		f.compare(asm.AX, asm.Equal, unix.SYS_ARCH_PRCTL, archPrctl)
		f.Bind(other)
		f.leave()
		f.Bind(archPrctl)
		f.compare(asm.CX, asm.Equal, archSetGS, watched)
		f.Jump(other)
		f.Bind(prctl)
		f.compare(asm.CX, asm.Equal, unix.PR_SET_SECCOMP, watched)
		f.compare(asm.CX, asm.NotEqual, unix.PR_SET_TSC, other)
		f.Bind(watched)
		f.beforeWatched()
	})
}

func (f *frame) beforeWatched() {
	clone, confine, exit, hold, gone, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.enlarge()
	f.enterAsOwner(gone)
	f.ifOneOf(Clones, clone)
	f.ifOneOf(confines, confine)
	f.storeName()
	f.ifOneOf(Exits, exit)
	f.setPending(unix.SYS_EXECVE)
	f.Set(asm.BX, HoldExec)
	f.Jump(hold)

	f.Bind(confine)
	for i, reg := range []asm.Reg{asm.AX, asm.DI, asm.SI, asm.DX} {
		f.Store(wordOf(unsafe.Offsetof(thread.Asked), i), f.original(reg, asm.AX))
	}
	f.Set(asm.BX, HoldConfine)
	f.Bind(hold)
	f.hold()
	f.Jump(done)

	f.Bind(exit)
	f.compare(ended, asm.NotEqual, 0, done)
	f.Mov(asm.DI, arena)
	f.Lock()
	f.DoNumber(asm.Add, in(asm.DI, unsafe.Offsetof(header.Ending)), 1)
	f.now()
	f.Store(ended, asm.AX)
	f.Jump(done)

	f.Bind(clone)
	f.beforeClone()
	f.Bind(gone)
	f.Set(room, 0)
	f.Bind(done)
	f.leave()
}

func (f *frame) setPending(number int) {
	f.Store(pendingSP, f.original(asm.SP, asm.AX))
	f.Set(pending, number)
}

func (f *frame) storeName() {
	done := f.NewLabel()
	f.compare(mayCall, asm.Equal, 0, done)
	f.Set(asm.DI, unix.PR_GET_NAME)
	f.Mov(asm.SI, self)
	f.DoNumber(asm.Add, asm.SI, int(unsafe.Offsetof(thread.Name)))
	f.syscall(unix.SYS_PRCTL)
	f.Bind(done)
}

// beforeClone prepares for a child.
func (f *frame) beforeClone() {
	const (
		leastStack     = 16 << 10 // PTHREAD_STACK_MIN. The old clone does not say how large a stack is
		cloneArgsStack = 40       // in struct clone_args, followed by the size
	)
	old, modern, stack, announce, confined, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.skipHole() // a child that returns from a signal handler then finds a Hole there too
	f.compare(mayCall, asm.Equal, 0, confined)
	f.ifOneOf([]uint64{unix.SYS_CLONE}, old)
	f.compare(asm.AX, asm.Equal, unix.SYS_CLONE3, modern)
	f.Set(cloneFlags, 0)
	f.compare(asm.AX, asm.Equal, unix.SYS_FORK, announce)
	f.Set(cloneFlags, unix.CLONE_VM|unix.CLONE_VFORK)
	f.Jump(announce)

	f.Bind(old)
	f.Store(cloneFlags, f.original(asm.DI, asm.AX))
	f.original(asm.SI, asm.AX)
	f.Set(asm.CX, leastStack)
	f.Jump(stack)

	f.Bind(modern)
	readArgs := func(offset, size int) {
		f.Lea(asm.SI, asm.At(f.original(asm.DI, asm.SI), offset))
		f.Lea(asm.DI, f.scratch(scratchTime))
		f.read(size)
	}
	readArgs(0, 8)
	f.copyWord(cloneFlags, f.scratch(scratchTime))
	readArgs(cloneArgsStack, 16)
	f.Mov(asm.AX, f.scratch(scratchTime))
	f.Mov(asm.CX, f.scratch(scratchTime+8))
	f.Do(asm.Add, asm.AX, asm.CX)
	f.Bind(stack)
	f.noteStack()

	f.Bind(announce)
	f.now()
	f.Store(cloneTime, asm.AX)
	f.setPending(unix.SYS_CLONE)
	f.Lock()
	f.DoNumber(asm.Add, cloning, 1)
	f.Jump(done)

	// Without system calls the two cannot tell themselves apart, so both stop recording.
	f.Bind(confined)
	f.Mov(asm.AX, arena)
	f.DoNumber(asm.Add, asm.AX, int(unsafe.Offsetof(header.Nobody)))
	f.Store(owner, asm.AX)
	f.Bind(done)
}

// AfterSyscall returns the offset of the routine for just after a system call that may make a child or be an exec.
func (r *Routines) AfterSyscall() int {
	return r.routine("after", Point, func(f *frame) {
		watched, clone, failed, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
		f.Mov(asm.AX, pending)
		f.Do(asm.Or, asm.AX, cloning)
		f.compare(asm.AX, asm.NotEqual, 0, watched)
		f.leave()

		f.Bind(watched)
		f.enlarge()
		f.enterAsOwner(done) // a child has nothing pending in its new Thread
		f.Do(asm.Cmp, f.original(asm.SP, asm.AX), pendingSP)
		f.JumpIf(asm.NotEqual, done) // this is another call, of a signal handler
		f.Mov(asm.CX, pending)
		f.Set(pending, 0)
		f.compare(asm.CX, asm.Equal, unix.SYS_CLONE, clone)
		f.compare(asm.CX, asm.NotEqual, unix.SYS_EXECVE, done)
		f.Set(asm.BX, HoldExecFailed)
		f.hold()
		f.Jump(done)

		f.Bind(clone)
		f.compare(f.original(asm.AX, asm.AX), asm.Less, 0, failed)
		f.Mov(asm.CX, cloneFlags)
		f.ShiftLeft(asm.CX, 32)
		f.Do(asm.Or, asm.AX, asm.CX)
		f.Store(f.scratch(scratchChild), asm.AX)
		f.Set(asm.R10, 0)
		f.Call(f.makeRoom) // for its note
		f.Jump(done)

		f.Bind(failed)
		f.Lock()
		f.DoNumber(asm.Sub, cloning, 1)
		f.Bind(done)
		f.leave()
	})
}
