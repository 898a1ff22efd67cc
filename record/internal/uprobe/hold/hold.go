// Package hold keeps a thread waiting after it has mapped new code, and a process
// at its birth, until probes are in place there.
//
// The threads are traced with ptrace, but nothing is written to them: a
// breakpoint would kill them once the tracer died. Instead each has a perf event
// on the loader's _dl_debug_state that sends it a harmless signal, and ptrace
// stops a thread before any signal. If the tracer dies, the kernel detaches the
// threads and closes the events, and at worst that signal arrives.
package hold

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// Hooks are called one at a time.
type Hooks struct {
	// Loader returns the id of the tracepoint in the loader of a task's program, or 0.
	Loader func(tid int) uint64
	// Changed is called while a task waits after an exec or a change of its libraries.
	Changed func(tid int)
	// Born is called when a process has a new main thread, which waits meanwhile. That is
	// before its first instruction, or after an exec by another of its threads.
	Born func(pid int)
	// Exited is given the status of each task that ends, which a parent in this
	// process can then no longer collect.
	Exited func(tid int, status syscall.WaitStatus)
}

// Tracer holds the threads of some processes and of their descendants.
type Tracer struct {
	hooks    Hooks
	triggers map[int]trigger // by thread id, for every thread that is traced
	spent    []*perf.Event   // triggers to close once the threads are let go
	stop     chan struct{}
	done     chan struct{}
}

// Start begins to trace the processes, without stopping them.
func Start(pids []int, hooks Hooks) (*Tracer, error) {
	t := &Tracer{hooks: hooks, triggers: map[int]trigger{}, stop: make(chan struct{}), done: make(chan struct{})}
	started := make(chan error)
	// When a tracer's thread ends, exit_ptrace detaches its tracees without stopping them. PTRACE_DETACH cannot do that.
	go osthread.Run(func() {
		defer close(t.done)
		defer t.disarm()
		children := make(chan os.Signal, 1)
		signal.Notify(children, unix.SIGCHLD)
		defer signal.Stop(children)
		err := t.seize(pids)
		started <- err
		if err == nil {
			t.serve(children)
		}
	})
	if err := <-started; err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close lets all threads go.
func (t *Tracer) Close() {
	close(t.stop)
	<-t.done
	for _, event := range t.spent {
		_ = event.Close()
	}
}

func (t *Tracer) seize(pids []int) error {
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	for _, pid := range pids {
		// New threads of a seized thread are traced from birth, so this ends.
		for more := true; more; {
			more = false
			for _, tid := range procfs.Threads(pid) {
				if _, ok := t.triggers[tid]; ok {
					continue
				}
				if err := ptrace(unix.PTRACE_SEIZE, tid, options); err == nil {
					t.arm(tid, false)
					more = true
				} else if err := explain(pid, tid, err); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// explain returns why a thread could not be seized, or nil if it need not be.
func explain(pid, tid int, err error) error {
	status := procfs.ReadStatus(tid)
	switch tracer := status.Int("TracerPid"); {
	case !status.Alive() || tracer == unix.Gettid():
		return nil
	case tracer != 0:
		return fmt.Errorf("process %d is already under a debugger (%s, pid %d)", pid, names.Escape(procfs.Comm(tracer)), tracer)
	}
	return fmt.Errorf("ptrace of process %d failed: %w", pid, err)
}

func (t *Tracer) serve(children <-chan os.Signal) {
	// SIGCHLD says that a thread has stopped. The ticker is for a program that imports this package and ignores SIGCHLD.
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-t.stop:
			return
		case <-children:
		case <-tick.C:
		}
		for t.step() {
			select {
			case <-t.stop:
				return
			default:
			}
		}
	}
}

// step deals with one thread that has stopped or ended, if there is one.
func (t *Tracer) step() bool {
	const flags = unix.WNOHANG | unix.WALL | unix.WNOTHREAD
	// Collecting a stop clears its signal (wait_task_stopped), which would be lost if this process
	// died before passing it on. So look with WNOWAIT first, and collect only threads that have ended.
	var info siginfo
	if err := waitid(unix.P_ALL, 0, &info, flags|unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT); err != nil || info.pid == 0 {
		return errors.Is(err, unix.EINTR)
	}
	tid := int(info.pid)
	if info.code == cldTrapped {
		sig, event := unix.Signal(info.status&0xff), int(info.status>>8)
		if event == unix.PTRACE_EVENT_EXEC {
			// This stop has no signal to lose. And where the exec has changed the thread's id,
			// the kernel refuses every request until the stop is collected.
			_ = waitid(unix.P_PID, tid, &info, flags|unix.WSTOPPED)
		}
		t.resume(tid, sig, event)
		return true
	}
	var status syscall.WaitStatus
	if got, _ := syscall.Wait4(tid, &status, flags|unix.WUNTRACED, nil); got == tid && !status.Stopped() {
		t.drop(tid)
		t.hooks.Exited(tid, status)
	}
	return true
}

func (t *Tracer) resume(tid int, sig unix.Signal, event int) {
	if _, known := t.triggers[tid]; !known && event != unix.PTRACE_EVENT_EXEC {
		t.arm(tid, true)
		if procfs.ReadStatus(tid).Int("Tgid") == tid {
			t.hooks.Born(tid)
		}
	}
	request, pass := unix.PTRACE_CONT, unix.Signal(0)
	switch {
	case event == unix.PTRACE_EVENT_EXEC:
		// A thread that execs takes over the main thread's id.
		if former, err := unix.PtraceGetEventMsg(tid); err == nil && int(former) != tid {
			t.drop(int(former))
			t.drop(tid)
			t.hooks.Born(tid)
		}
		t.arm(tid, false)
		t.hooks.Changed(tid)
	case event == unix.PTRACE_EVENT_STOP && sig != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN // job control has stopped it, and it stays so
	case event != 0:
	case t.triggered(tid, sig):
		t.hooks.Changed(tid)
	default:
		pass = sig
	}
	_ = ptrace(request, tid, uintptr(pass)) // it fails only if the thread has been killed
}
