package patch

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// tracer is the one thread that uses ptrace, and that writes to the code of processes. When it
// ends, however that happens, the kernel lets their threads go and tells their routines.
type tracer struct {
	*Engine
	// execing holds the threads that are about to exec, each with the filters that its program
	// will inherit. It belongs to the tracer's thread.
	execing map[int]seccomp.Filters
	closing bool // no more execs are followed

	calls      chan func()
	quit, done chan struct{}
}

func newTracer(e *Engine) *tracer {
	return &tracer{Engine: e, execing: map[int]seccomp.Filters{}, calls: make(chan func()), quit: make(chan struct{}), done: make(chan struct{})}
}

// start also begins to follow the process that will exec the command, if that is the target.
func (t *tracer) start() error {
	started := make(chan error)
	begin := func() bool {
		owner, err := arena.NewOwner()
		if t.drain.owner = owner; err == nil && t.env.Target.Launching() {
			pid := t.env.Target.Processes()[0]
			if err = t.followExec(pid, nil); err != nil {
				err = fmt.Errorf("the patch engine cannot trace the command: %w, or use --engine uprobe", explainPtrace(pid, true, err))
			}
		}
		started <- err
		return err == nil
	}
	go func() {
		defer close(t.done)
		osthread.Run(func() {
			ptrace.Handler{Stopped: t.stopped, Ended: t.env.Target.Reaped, Calls: t.calls}.Serve(begin, t.quit)
		})
	}()
	return <-started
}

// do runs f on the tracer's thread, unless that has ended.
func (t *tracer) do(f func()) {
	finished := make(chan struct{})
	select {
	case t.calls <- func() { f(); close(finished) }:
		<-finished
	case <-t.done:
	}
}

// with is like do, and makes a thread a tracee meanwhile, unless it has another tracer.
func (t *tracer) with(tid int, f func()) {
	t.do(func() {
		if _, followed := t.execing[tid]; !followed && ptrace.Seize(tid, 0) == nil {
			defer ptrace.Release(tid)
		}
		f()
	})
}

func (t *tracer) stop() {
	close(t.quit)
	<-t.done
}

// followExec has a thread stop after its next exec.
func (t *tracer) followExec(tid int, filters seccomp.Filters) error {
	err := ptrace.Seize(tid, unix.PTRACE_O_TRACEEXEC)
	if err == nil {
		t.execing[tid] = filters
	}
	return err
}

// giveUpExec lets a thread go whose exec has failed.
func (t *tracer) giveUpExec(tid int) {
	if _, followed := t.execing[tid]; followed {
		delete(t.execing, tid)
		ptrace.Release(tid)
	}
}

func (t *tracer) stopped(s ptrace.Stop) {
	switch _, followed := t.execing[s.TID]; {
	case t.closing:
		s.Detach()
	case s.Event == unix.PTRACE_EVENT_EXEC:
		// A thread that execs takes over the main thread's id.
		former, _ := unix.PtraceGetEventMsg(s.TID)
		filters := t.execing[int(former)]
		delete(t.execing, int(former))
		t.execed(s, filters)
	case followed:
		s.Resume()
	default:
		s.Detach() // it has stopped too late for what it was wanted for
	}
}
