package stub

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Nothing outside a process learns where it has crashed, unless it is a tracee all the time. So where a
// signal of probetab.CrashSignals has its default action, a routine is its handler. That waits for the
// recorder, and then dies of the same signal in the same context. To sigaction, the action still looks like the default.

// Action is the kernel's struct sigaction. In one whose Handler is that routine, Restorer has the Flags of the default action.
type Action struct{ Handler, Flags, Restorer, Mask uint64 }

// CrashFlags are the Flags with that routine: SA_SIGINFO, SA_RESTORER, SA_ONSTACK and SA_RESETHAND.
const CrashFlags = 0x4 | 0x0400_0000 | 0x0800_0000 | 0x8000_0000

// CrashSyscalls are those that the handler takes, as well as [Syscalls].
var CrashSyscalls = [][]uint64{{unix.SYS_RT_SIGACTION}, {unix.SYS_RT_TGSIGQUEUEINFO}, {unix.SYS_RT_SIGRETURN}}

var crashHandler = asm.GS(unsafe.Offsetof(thread.CrashHandler))

// sigaction calls that for the signal at the site. Each of the others is an offset in the scratch space, or -1.
func (f *frame) sigaction(action, old int) {
	f.Mov32(asm.DI, f.original(asm.DI, asm.DI))
	for i, at := range []int{action, old} {
		if reg := []asm.Reg{asm.SI, asm.DX}[i]; at < 0 {
			f.Set(reg, 0)
		} else {
			f.Lea(reg, f.scratch(at))
		}
	}
	f.Set(asm.R10, 8)
	f.syscall(unix.SYS_RT_SIGACTION)
}

// ForCrashes returns the offset of the handler.
func (r *Routines) ForCrashes() int {
	return r.routine("crash", Entry, func(f *frame) {
		die, plain := f.NewLabel(), f.NewLabel()
		f.enlarge()
		f.enterAsOwner(die)
		for i, reg := range []asm.Reg{asm.DI, asm.SI, asm.DX} {
			f.Store(wordOf(unsafe.Offsetof(thread.Asked), i), f.original(reg, asm.AX))
		}
		f.Set(asm.BX, HoldCrash)
		f.hold()

		// The action is not reset yet if another handler has called this one.
		f.Bind(die)
		for at := 0; at < int(unsafe.Sizeof(Action{})); at += 8 {
			f.Set(f.scratch(at), 0)
		}
		f.sigaction(0, -1)
		f.syscall(unix.SYS_GETPID)
		f.Mov(asm.BX, asm.AX)
		f.syscall(unix.SYS_GETTID)
		f.Mov(asm.DI, asm.BX)
		f.Mov(asm.SI, asm.AX)
		f.original(asm.DI, asm.DX)
		f.original(asm.SI, asm.R10)
		f.syscall(unix.SYS_RT_TGSIGQUEUEINFO) // it is blocked until the return

		// There is no restorer to return to, but a shadow stack has its address.
		f.Set(asm.AX, 0)
		f.ShadowStackToAX()
		f.compare(asm.AX, asm.Equal, 0, plain)
		f.Set(asm.AX, 1)
		f.PopShadowStackByAX()
		f.Bind(plain)
		f.original(asm.DX, asm.SP)
		f.syscall(unix.SYS_RT_SIGRETURN)
	})
}

// AfterSigaction returns the offset of the routine for just after rt_sigaction. It hides the
// handler from the program, and puts it in the place of a new default action.
func (r *Routines) AfterSigaction() int {
	return r.routine("sigaction", Point, func(f *frame) {
		const mine, theirs = 0, 32 // in the scratch space
		var a Action
		handler, flags, restorer := unsafe.Offsetof(a.Handler), unsafe.Offsetof(a.Flags), unsafe.Offsetof(a.Restorer)
		watched, hidden, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
		f.enlarge()
		f.compare(f.original(asm.AX, asm.AX), asm.NotEqual, 0, done)
		f.Mov32(asm.AX, asm.DI)
		for _, signal := range probetab.CrashSignals {
			f.compare(asm.AX, asm.Equal, int(signal), watched)
		}
		f.Jump(done)

		f.Bind(watched)
		f.Mov(asm.BX, crashHandler)
		f.compare(asm.BX, asm.Equal, 0, done)
		f.compare(f.original(asm.DX, asm.DX), asm.Equal, 0, hidden)
		f.Do(asm.Cmp, asm.BX, in(asm.DX, handler))
		f.JumpIf(asm.NotEqual, hidden)
		f.copyWord(in(asm.DX, flags), in(asm.DX, restorer))
		f.Set(in(asm.DX, handler), 0)
		f.Set(in(asm.DX, restorer), 0)

		f.Bind(hidden)
		f.compare(asm.SI, asm.Equal, 0, done)
		f.ifRecorderIsGone(done)
		f.sigaction(-1, mine)
		f.compare(asm.AX, asm.NotEqual, 0, done)
		f.compare(f.scratch(mine+int(handler)), asm.NotEqual, 0, done)
		f.copyWord(f.scratch(mine+int(restorer)), f.scratch(mine+int(flags)))
		f.Set64(asm.AX, CrashFlags)
		f.Store(f.scratch(mine+int(flags)), asm.AX)
		f.Store(f.scratch(mine+int(handler)), asm.BX)
		f.sigaction(mine, theirs)
		f.compare(f.scratch(theirs+int(handler)), asm.Equal, 0, done)
		f.sigaction(theirs, -1) // another thread has set one in between
		f.Bind(done)
		f.leave()
	})
}
