// Package ptrace follows threads with ptrace, in such a way that they lose no signal if the tracer dies.
//
// All its functions must be called on the one thread that is the tracer. When that thread
// ends, exit_ptrace detaches its tracees without stopping them. PTRACE_DETACH cannot do that.
package ptrace

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Descendants are the options by which new threads, children and programs are followed.
const Descendants = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC

// Stop is a thread that waits for its tracer.
type Stop struct {
	TID    int
	Signal unix.Signal
	Event  int // a PTRACE_EVENT_…, or 0 before the delivery of Signal
}

// Resume lets the thread go on as it would untraced: it gets its signal, or stays stopped by job control.
func (s Stop) Resume() {
	request, pass := unix.PTRACE_CONT, unix.Signal(0)
	switch {
	case s.Event == 0:
		pass = s.Signal
	case s.Event == unix.PTRACE_EVENT_STOP && s.Signal != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN
	}
	_ = Request(request, s.TID, uintptr(pass)) // it fails only if the thread has been killed
}

// Detach lets the thread go for good, with its signal.
func (s Stop) Detach() { _ = Request(unix.PTRACE_DETACH, s.TID, s.signalToPass()) }

// signalToPass returns the signal that the thread was about to get, or 0 at any other stop.
func (s Stop) signalToPass() uintptr {
	if s.Event != 0 || s.Signal == syscallStop {
		return 0
	}
	return uintptr(s.Signal)
}

// Handler is told what becomes of the tracer's threads.
type Handler struct {
	// Stopped must resume the thread or [Collect] its stop.
	Stopped func(Stop)
	// Ending, which may be nil, is called while /proc still shows a thread that has ended.
	Ending func(tid int)
	// Ended is given the thread's status, which a parent in this process can then no longer collect.
	Ended func(tid int, status syscall.WaitStatus)
	// Idle, which may be nil, is called now and then, when no thread waits.
	Idle func()
	// Calls, which may be nil, brings functions to run on the tracer's thread.
	Calls <-chan func()
}

// Serve calls attach and, unless that fails, deals with the threads until quit is closed.
func (h Handler) Serve(attach func() bool, quit <-chan struct{}) {
	// SIGCHLD says that a thread has stopped. The ticker is for a program that imports this package and ignores SIGCHLD.
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	defer signal.Stop(children)
	if !attach() {
		return
	}
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		idle := false
		select {
		case <-quit:
			return
		case <-children:
		case call := <-h.Calls:
			call()
		case <-tick.C:
			idle = h.Idle != nil
		}
		for h.Step() {
			select {
			case <-quit:
				return
			case call := <-h.Calls:
				call()
			default:
			}
		}
		if idle {
			h.Idle()
		}
	}
}

const ownTracees = unix.WALL | unix.WNOTHREAD

// Step deals with one thread that has stopped or ended, and reports whether there may be more.
func (h Handler) Step() bool {
	// Collecting a stop clears its signal (wait_task_stopped), which would be lost if this process
	// died before passing it on. So look with WNOWAIT first, and collect only threads that have ended.
	var info Siginfo
	if err := waitid(unix.P_ALL, 0, &info, unix.WNOHANG|unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT); err != nil || info.pid == 0 {
		return errors.Is(err, unix.EINTR)
	}
	if s, stopped := info.stop(); stopped {
		if s.Event == unix.PTRACE_EVENT_EXEC {
			// Where the exec has changed the thread's id, the kernel refuses every request until the stop is collected.
			Collect(s.TID)
		}
		h.Stopped(s)
		return true
	}
	tid := int(info.pid)
	if h.Ending != nil {
		h.Ending(tid)
	}
	var status syscall.WaitStatus
	if got, _ := syscall.Wait4(tid, &status, ownTracees|unix.WNOHANG|unix.WUNTRACED, nil); got == tid && !status.Stopped() {
		h.Ended(tid, status)
	}
	return true
}

// Collect keeps the stop of an event, which has no signal to lose, from being reported again.
func Collect(tid int) {
	var info Siginfo
	_ = waitid(unix.P_PID, tid, &info, unix.WNOHANG|unix.WSTOPPED)
}

// Siginfo is the kernel's siginfo_t, with the fields of SIGCHLD.
type Siginfo struct {
	_, _, Code, _  int32
	pid, _, status int32
	_              [100]byte
}

func (info *Siginfo) stop() (Stop, bool) {
	const cldTrapped = 4
	return Stop{TID: int(info.pid), Signal: unix.Signal(info.status & 0xff), Event: int(info.status >> 8)}, info.Code == cldTrapped
}

// SignalOf describes the signal at which a thread has stopped.
func SignalOf(tid int) (info *Siginfo, ok bool) {
	info = new(Siginfo)
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(tid), 0, uintptr(unsafe.Pointer(info)), 0, 0)
	return info, errno == 0
}

func waitid(kind, id int, info *Siginfo, flags int) error {
	return unix.Waitid(kind, id, (*unix.Siginfo)(unsafe.Pointer(info)), flags|ownTracees, nil)
}

// Request makes a request whose data is a number.
func Request(request, tid int, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
