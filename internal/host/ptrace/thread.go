package ptrace

import (
	"errors"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// syscallStop is the signal at a system call's start and end, with PTRACE_O_TRACESYSGOOD. It is no valid
// signal, so the thread does not get it if the tracer dies (ptrace_report_syscall).
const syscallStop = unix.SIGTRAP | 0x80

// What a system call leaves in rax for the kernel to start it again (include/linux/errno.h).
const (
	restartIfAsked       = 512
	restartAlways        = 513
	restartUnlessHandled = 514
	restartWithRest      = 516
)

// Thread is a thread that has stopped. It needs PTRACE_O_TRACESYSGOOD.
type Thread struct {
	Stop
	Regs unix.PtraceRegs
}

// Store gives the thread its Regs.
func (t *Thread) Store() error { return unix.PtraceSetRegs(t.TID, &t.Regs) }

// await returns a running thread's next stop, without collecting it. It fails with ESRCH if the thread has ended.
//
// It does not block in waitid, which would not report a killed main thread until this tracer had reaped the others.
func await(tid int, deadline time.Time) (Stop, error) {
	for tries := 0; ; tries++ {
		var info Siginfo
		err := waitid(unix.P_PID, tid, &info, unix.WNOHANG|unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT)
		switch s, stopped := info.stop(); {
		case stopped:
			return s, nil
		case info.pid != 0, err != nil && !errors.Is(err, unix.EINTR), tries%100 == 99 && !procfs.ReadStatus(tid).Alive():
			return Stop{}, unix.ESRCH
		case !deadline.IsZero() && time.Now().After(deadline):
			return Stop{}, os.ErrDeadlineExceeded
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1000}, nil)
	}
}

// step resumes the thread by a request, with its signal, and waits for its next stop.
func (t *Thread) step(request int) (err error) {
	if err = Request(request, t.TID, t.signalToPass()); err != nil {
		return err
	}
	s, err := await(t.TID, time.Time{})
	if err == nil {
		t.Stop = s
	}
	return err
}

// Settle takes the thread to a stop at which it has no signal in hand and no system call to finish.
// It runs no instruction meanwhile. Regs are read anew.
func (t *Thread) Settle() error {
	for t.Event != unix.PTRACE_EVENT_STOP {
		_ = Request(unix.PTRACE_INTERRUPT, t.TID, 0)
		if err := t.step(unix.PTRACE_CONT); err != nil {
			return err
		}
	}
	return unix.PtraceGetRegs(t.TID, &t.Regs)
}

// Syscall runs the system call that Regs are set up for, and reads them after it.
func (t *Thread) Syscall() (uint64, error) {
	err := t.Store()
	for stops := 0; stops < 2 && err == nil; { // the call's start and its end
		if err = t.step(unix.PTRACE_SYSCALL); t.Signal == syscallStop {
			stops++
		}
	}
	if err == nil {
		err = unix.PtraceGetRegs(t.TID, &t.Regs)
	}
	if err != nil {
		return 0, err
	}
	return Result(t.Regs.Rax)
}

// Result splits what a system call has left in rax.
func Result(rax uint64) (uint64, error) {
	const maxErrno = 4095
	if -rax <= maxErrno && rax != 0 {
		return 0, unix.Errno(-rax)
	}
	return rax, nil
}

// Restarted returns the registers with which the thread would go on if it got no signal (arch_do_signal_or_restart).
func (t *Thread) Restarted() unix.PtraceRegs {
	const syscallSize = 2
	regs := t.Regs
	if regs.Orig_rax = ^uint64(0); int64(t.Regs.Orig_rax) >= 0 {
		switch -regs.Rax {
		case restartIfAsked, restartAlways, restartUnlessHandled:
			regs.Rax, regs.Rip = t.Regs.Orig_rax, regs.Rip-syscallSize
		case restartWithRest:
			regs.Rax, regs.Rip = unix.SYS_RESTART_SYSCALL, regs.Rip-syscallSize
		}
	}
	return regs
}

// MustRestart reports whether the thread will make its system call again, whatever signals come, as a fork does.
func (t *Thread) MustRestart() bool {
	return int64(t.Regs.Orig_rax) >= 0 && -t.Regs.Rax == restartAlways
}

// AvoidRestartSyscall makes an interrupted sleep start anew, since restart_syscall may be forbidden.
func (t *Thread) AvoidRestartSyscall() {
	if int64(t.Regs.Orig_rax) >= 0 && -t.Regs.Rax == restartWithRest {
		t.restartUnlessHandled()
	}
}

func (t *Thread) restartUnlessHandled() {
	t.Regs.Rax = ^uint64(restartUnlessHandled - 1) // its negative
	_ = t.Store()                                  // it fails only if the thread has been killed
}

// failAtAnyStop are the system calls that fail with EINTR at any stop, and have then done nothing. See signal(7).
var failAtAnyStop = []uint64{
	unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_RT_SIGTIMEDWAIT,
	unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT,
	unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
	unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
}

// hideInterruption lets such a call start again, unless a signal handler runs.
func (t *Thread) hideInterruption() {
	if -t.Regs.Rax == uint64(unix.EINTR) && slices.Contains(failAtAnyStop, t.Regs.Orig_rax) {
		t.restartUnlessHandled()
	}
}

func (t *Thread) request(request int, address uintptr, data unsafe.Pointer) (uintptr, error) {
	result, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.TID), address, uintptr(data), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}

// Mask returns the signals that the thread blocks, apart from what a call such as ppoll has set for its own time.
func (t *Thread) Mask() (mask uint64, err error) {
	_, err = t.request(unix.PTRACE_GETSIGMASK, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
	return mask, err
}

// SetMask sets them.
func (t *Thread) SetMask(mask uint64) error {
	_, err := t.request(unix.PTRACE_SETSIGMASK, unsafe.Sizeof(mask), unsafe.Pointer(&mask))
	return err
}

// Filter returns one of the thread's seccomp filters. That takes CAP_SYS_ADMIN, and a tracer without a filter.
func (t *Thread) Filter(index int) ([]unix.SockFilter, error) {
	program := make([]unix.SockFilter, unix.BPF_MAXINSNS)
	n, err := t.request(unix.PTRACE_SECCOMP_GET_FILTER, uintptr(index), unsafe.Pointer(&program[0]))
	return program[:n], err
}
