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
	"fmt"
	"syscall"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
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
	attach := func() bool {
		err := t.seize(pids)
		started <- err
		return err == nil
	}
	go osthread.Run(func() {
		defer close(t.done)
		t.handler().Serve(attach, t.stop)
		t.disarm()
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
	for _, pid := range pids {
		// New threads of a seized thread are traced from birth, so this ends.
		for more := true; more; {
			more = false
			for _, tid := range procfs.Threads(pid) {
				if _, ok := t.triggers[tid]; ok {
					continue
				}
				if err := ptrace.Request(unix.PTRACE_SEIZE, tid, ptrace.Descendants); err == nil {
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

func (t *Tracer) handler() ptrace.Handler { return ptrace.Handler{Stopped: t.stopped, Ended: t.ended} }

func (t *Tracer) ended(tid int, status syscall.WaitStatus) {
	t.drop(tid)
	t.hooks.Exited(tid, status)
}

func (t *Tracer) stopped(s ptrace.Stop) {
	tid := s.TID
	if _, known := t.triggers[tid]; !known && s.Event != unix.PTRACE_EVENT_EXEC {
		t.arm(tid, true)
		if procfs.ReadStatus(tid).Int("Tgid") == tid {
			t.hooks.Born(tid)
		}
	}
	switch {
	case s.Event == unix.PTRACE_EVENT_EXEC:
		// A thread that execs takes over the main thread's id.
		if former, err := unix.PtraceGetEventMsg(tid); err == nil && int(former) != tid {
			t.drop(int(former))
			t.drop(tid)
			t.hooks.Born(tid)
		}
		t.arm(tid, false)
		t.hooks.Changed(tid)
	case s.Event == 0 && t.triggered(tid, s.Signal):
		t.hooks.Changed(tid)
		s.Signal = 0
	}
	s.Resume()
}
