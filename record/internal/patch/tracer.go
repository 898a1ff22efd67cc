package patch

import (
	"encoding/binary"
	"fmt"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// tracer follows the command's threads and children. It gives each a ring before its first instruction.
// All its fields but the channels belong to its one thread.
type tracer struct {
	*Engine
	follower engine.Follower // or nil
	owner    *arena.Owner

	threads map[int]*thread
	// newborn holds the threads that have stopped at their birth before their parents have told of them.
	newborn map[int]birth
	warned  map[string]bool

	calls      chan func()
	quit, done chan struct{}
	stop       func()
	loaders    sync.WaitGroup
}

// thread is a thread under ptrace.
type thread struct {
	pid, tid int
	memory   *memory // nil if its program is left alone
	stream   *stream // nil if it has no ring
	stack    stackBounds
	unborn   bool // it has yet to stop for the first time
	// cancellation is the signal that has been postponed, or nil.
	cancellation *ptrace.Siginfo
}

type birth struct {
	stop ptrace.Stop
	at   time.Time
}

func newTracer(e *Engine, follower engine.Follower) *tracer {
	t := &tracer{
		Engine: e, follower: follower, threads: map[int]*thread{}, newborn: map[int]birth{}, warned: map[string]bool{},
		calls: make(chan func()), quit: make(chan struct{}), done: make(chan struct{}),
	}
	t.stop = sync.OnceFunc(func() {
		close(t.quit)
		<-t.done
	})
	return t
}

// start begins to follow the process that will exec the command.
func (t *tracer) start(pid int) error {
	started := make(chan error)
	attach := func() bool {
		var err error
		// Until its exec the process is a Go program, whose other threads are of no interest.
		if err = ptrace.Request(unix.PTRACE_SEIZE, pid, unix.PTRACE_O_TRACEEXEC); err != nil {
			err = explainPtrace(pid, err)
		} else {
			t.owner, err = arena.NewOwner()
		}
		t.threads[pid] = &thread{pid: pid, tid: pid}
		started <- err
		return err == nil
	}
	go func() {
		defer close(t.done)
		osthread.Run(func() {
			ptrace.Handler{Stopped: t.stopped, Ending: t.ending, Ended: t.ended, Idle: t.releaseOrphans, Calls: t.calls}.Serve(attach, t.quit)
			// Once this thread has ended, new threads share their parents' rings.
			t.drain.shutAll()
		})
	}()
	return <-started
}

// do runs f on the tracer's thread. It reports false if the tracer has stopped.
func (t *tracer) do(f func()) bool {
	finished := make(chan struct{})
	select {
	case t.calls <- func() { f(); close(finished) }:
		<-finished
		return true
	case <-t.quit:
		return false
	}
}

// closeArenas frees the rings, once the tracer and the drain have stopped.
func (t *tracer) closeArenas() {
	if t.owner != nil {
		t.owner.Close()
	}
}

// warn tells of something that the recording lacks, once.
func (t *tracer) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !t.warned[text] {
		t.warned[text] = true
		t.env.Sink.Warn(text)
	}
}

func (t *tracer) stopped(s ptrace.Stop) {
	th := t.threads[s.TID]
	switch {
	case s.Event == unix.PTRACE_EVENT_EXEC:
		t.execed(s)
		return
	case s.Event == unix.PTRACE_EVENT_EXIT:
		t.ending(s.TID) // before any thread that joins it goes on
	case th == nil:
		ptrace.Collect(s.TID)
		t.newborn[s.TID] = birth{s, time.Now()}
		return
	case th.unborn:
		th.unborn = false
		th.setGS()
	case s.Event == 0:
		th.signalled(s)
		return
	case s.Event != unix.PTRACE_EVENT_STOP:
		t.cloned(th)
	}
	s.Resume()
}

// setGS points a stopped thread at its ring.
func (th *thread) setGS() {
	switch {
	case th.stream != nil:
		ptrace.SetGSBase(th.tid, th.stream.ring.Base)
	case th.memory != nil:
		ptrace.SetGSBase(th.tid, th.memory.program.Idle())
	}
}

// cloned gives a ring to the thread or the process that a stopped thread has made.
func (t *tracer) cloned(parent *thread) {
	id, err := unix.PtraceGetEventMsg(parent.tid)
	flags, stack, ok := cloneArguments(parent)
	if err != nil || !ok {
		return // it has been killed
	}
	child := &thread{pid: parent.pid, tid: int(id), memory: parent.memory, stack: stack, unborn: true}
	if flags&unix.CLONE_THREAD == 0 {
		child.pid = child.tid
		t.env.Target.Adopt(child.pid)
	}
	if child.memory != nil {
		if flags&unix.CLONE_VM == 0 {
			child.memory = child.memory.forked()
		}
		t.drain.forked(parent.stream, parent.pid, parent.tid, child.pid, child.tid)
		t.giveRing(child)
	}
	t.threads[child.tid] = child
	if b, waits := t.newborn[child.tid]; waits {
		delete(t.newborn, child.tid)
		t.stopped(b.stop)
	}
}

// releaseOrphans lets the new threads run whose parents were killed before they could tell of them.
func (t *tracer) releaseOrphans() {
	const patience = 2 * time.Second
	for tid, b := range t.newborn {
		if time.Since(b.at) < patience {
			continue
		}
		var regs unix.PtraceRegs
		var idle [8]byte
		if unix.PtraceGetRegs(tid, &regs) == nil && regs.Gs_base != 0 {
			if _, err := unix.PtracePeekData(tid, uintptr(regs.Gs_base)+unsafe.Offsetof(stub.Control{}.Idle), idle[:]); err == nil {
				ptrace.SetGSBase(tid, binary.LittleEndian.Uint64(idle[:]))
				t.warn("a process is not traced, because its parent was killed while starting it")
			}
		}
		delete(t.newborn, tid)
		t.threads[tid] = &thread{pid: tid, tid: tid}
		b.stop.Resume()
	}
}

// giveRing makes a thread one of the users of its memory.
func (t *tracer) giveRing(th *thread) {
	m := th.memory
	m.program.threads++
	if m.givenUp {
		return
	}
	c := stub.Control{StackLow: th.stack.low, StackTop: th.stack.top}
	if !m.protects {
		c.ReadableTop = c.StackTop
	}
	if !m.sandboxed {
		c.TID = uint64(ownID(th.tid))
	}
	if th.stream = t.drain.open(m.program, th.pid, th.tid, c); th.stream == nil {
		m.unwatched = true
		t.warn("some threads are not traced: %d at once are the most for one program and its forked children", m.program.Rings())
	}
}

// ending may be called twice for a thread. One that gets SIGKILL does not always stop at its exit.
func (t *tracer) ending(tid int) { t.forget(tid, true) }

func (t *tracer) ended(tid int, status syscall.WaitStatus) { t.env.Target.Reaped(tid, status) }

// forget takes the last records of a thread that has ended, or that has left its program by an exec.
func (t *tracer) forget(tid int, exited bool) {
	th := t.threads[tid]
	delete(t.threads, tid)
	delete(t.newborn, tid)
	if th == nil || th.memory == nil {
		return
	}
	t.drain.close(th.stream, th.pid, tid, exited)
	if p := th.memory.program; p.threads == 1 {
		t.owner.Remove(p.Arena)
	} else {
		p.threads--
	}
}
