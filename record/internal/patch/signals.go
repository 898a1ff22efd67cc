package patch

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/ptrace"
)

// sigCancel is the signal by which glibc cancels a thread. Its handler unwinds the stack, to run the destructors.
const sigCancel = unix.Signal(32)

// signalled lets a thread go on that has stopped before the delivery of a signal.
func (th *thread) signalled(s ptrace.Stop) {
	if s.Signal == sigCancel && !th.leaveArea() {
		return
	}
	// In the middle of a record, the thread starts that again after the handler, which may store records of its own.
	if regs, a := th.position(); a != nil {
		if start, must := a.set.Routines.Restart(int(regs.Rip - a.Area)); must {
			// With -1 the kernel restarts no system call (arch_do_signal_or_restart).
			regs.Rip, regs.Orig_rax = a.Area+uint64(start), ^uint64(0)
			_ = unix.PtraceSetRegs(th.tid, &regs)
		}
	}
	s.Resume()
}

// position returns a stopped thread's registers, and the area that it is in or nil.
func (th *thread) position() (regs unix.PtraceRegs, in *area) {
	if th.memory != nil && unix.PtraceGetRegs(th.tid, &regs) == nil {
		if i := slices.IndexFunc(th.memory.areas, func(a area) bool { return a.Area <= regs.Rip && regs.Rip < a.end() }); i >= 0 {
			in = &th.memory.areas[i]
		}
	}
	return regs, in
}

// leaveArea takes a thread that is about to be cancelled back to the program's own code, since no unwinder
// finds its way out of an area. It reports false if the thread gets no signal now, but later.
func (th *thread) leaveArea() bool {
	const mostSteps = 500 // more than a routine takes, unless it waits or copies much
	if info, ok := ptrace.SignalOf(th.tid); ok && th.cancellation == nil {
		th.cancellation = info
	}
	for steps := 0; th.cancellation != nil; steps++ {
		if _, in := th.position(); in == nil {
			ptrace.SetSignal(th.tid, th.cancellation) // the handler checks who has sent it
			th.cancellation = nil
		} else if steps == mostSteps || !ptrace.SingleStep(th.tid) {
			if steps == mostSteps {
				ptrace.Stop{TID: th.tid}.Resume()
			}
			_ = unix.Tgkill(th.pid, th.tid, sigCancel)
			return false
		}
	}
	return true
}
