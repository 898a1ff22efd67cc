package patch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

func describe(pid int) string { return fmt.Sprintf("process %d (%s)", pid, procfs.Comm(pid)) }

// isGone reports whether a thread that is being served has been killed meanwhile. If another thread's
// exec kills the main one, the id lives on, but stands for a new program. In the middle of that exec, the id is
// missing for a moment and then has the old memory again (de_thread). So a yes holds for the rest of the request.
func (s *stream) isGone() bool {
	own := func(inode uint64) bool { return inode == s.memory.program.Inode }
	if !s.isAlive() || s.tid == s.pid && !hasArena(s.pid, own, true) {
		s.gone = true
	}
	return s.gone
}

// openMemory opens the memory of a thread that is being served, and never that of a new program.
func (s *stream) openMemory() (*os.File, error) {
	mem, err := process.OpenMemory(s.tid)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, os.ErrNotExist) {
		s.gone = true
	} else if err == nil && s.isGone() {
		_ = mem.Close()
		return nil, unix.ESRCH
	}
	return mem, err
}

// serve does what a thread waits for in a routine.
func (e *Engine) serve(s *stream, r arena.Request) {
	s.gone = false
	switch r.Reason {
	case stub.HoldExec:
		if s.out == nil {
			return
		}
		var err error
		e.tracer.do(func() {
			if !s.isGone() {
				err = e.tracer.followExec(s.tid, s.memory.get().filters)
			}
		})
		if err != nil && !errors.Is(err, unix.ESRCH) {
			e.drain.expectExec(s, fmt.Sprintf("%s: %v", procfs.Comm(s.pid), explainPtrace(s.pid, false, err)))
		}
	case stub.HoldExecFailed:
		e.drain.expectExec(s, "")
		e.tracer.do(func() { e.tracer.giveUpExec(s.tid) })
	case stub.HoldCrash:
		e.serveCrash(s, r.Asked)
	case stub.HoldLoader:
		e.change(s, func(v *view) error { return e.serveLoader(s, v) })
	case stub.HoldConfine:
		e.change(s, func(v *view) error { return e.serveConfinement(s, v, r.Asked) })
	}
}

// change lets do alter the view of a thread's memory. If that fails, the tracing of the process ends.
func (e *Engine) change(s *stream, do func(*view) error) {
	m := s.memory
	m.serving.Lock()
	defer m.serving.Unlock()
	v := m.get()
	before := v
	err := do(&v)
	if err != nil || !v.filters.AllowCrashHandler() {
		e.unwatchCrashes(s, &v)
	}
	m.set(v)
	if e.drain.restrict(m, v.rights); v.rights.MayCall != before.rights.MayCall || v.rights.MayRead != before.rights.MayRead {
		time.Sleep(20 * time.Millisecond) // a filter may be for all threads, and another may be just before such a call
	}
	if err == nil || s.isGone() || errors.Is(err, errClosing) {
		return
	}
	e.warn("the tracing of %s ends early: %s; use --engine uprobe", names.Escape(procfs.Comm(s.pid)), names.Escape(err.Error()))
	// Even a routine that records nothing uses gs.
	e.tracer.do(func() {
		_ = (&process.Cleaner{PID: s.pid, Filters: before.filters, Stopped: e.env.Sink.TargetStopped}).Unpatch()
	})
	e.drain.endTracing(m)
}

// serveLoader patches what a thread's loader has mapped. No thread can be in that code yet.
func (e *Engine) serveLoader(s *stream, v *view) error {
	if e.follower != nil {
		e.follower.Waiting(s.tid)
	}
	call := func(number uint64, args ...uint64) (uint64, error) { return e.ask(s, number, args) }
	mem, err := s.openMemory()
	if scope, _ := procfs.Sysctl("kernel/yama/ptrace_scope"); err != nil && scope == 1 && v.filters == nil {
		// Yama lets only its ancestors in, and a daemon has left the recorder's descendants.
		_, _ = call(unix.SYS_PRCTL, unix.PR_SET_PTRACER, uint64(unix.Getpid()))
		mem, err = s.openMemory()
	}
	if err != nil {
		if !s.isGone() {
			e.warn("libraries that %s loads are not traced: %v", names.Escape(procfs.Comm(s.tid)), explainPtrace(s.pid, false, err))
		}
		return nil
	}
	defer func() { _ = mem.Close() }()
	regions, err := procfs.Memory(s.tid)
	if err != nil || s.isGone() {
		return nil // it has been killed
	}

	in := &installation{Engine: e, view: *v, task: s.task, waiting: s, program: s.memory.program, mem: mem}
	defer func() { *v = in.view }()
	before := slices.Clone(in.areas)
	if err = in.discover(regions.Code(), func(m procfs.Mapping) { e.drain.mapped(s, s.task, m) }); err != nil {
		return err
	}
	if e.drain.hasUnwatched(s.memory) {
		err = in.each(func(*draft) error { return errors.New("a thread that is not traced may be running it already") })
	}
	if err == nil {
		err = in.draft(regions.Gaps())
	}
	if err == nil {
		err = in.load(call)
	}
	if err == nil && (len(in.wanted) > 0 || !slices.Equal(in.areas, before)) {
		e.tracer.with(s.tid, func() {
			if err = in.fill(); err == nil {
				err = in.apply()
			}
		})
	}
	return err
}

var errClosing = errors.New("the recording has ended")

// ask has a thread that waits in a routine make a system call.
func (e *Engine) ask(s *stream, number uint64, args []uint64) (result uint64, err error) {
	answered := false
	err = e.drain.with(s, func(t *arena.Thread) { t.Ask(number, args...) })
	for pause := 20 * time.Microsecond; err == nil && !answered; pause = min(pause*5/4, longestPause) {
		sleep(pause)
		err = e.drain.with(s, func(t *arena.Thread) { result, answered = t.Answer() })
	}
	if err != nil {
		return 0, err
	}
	return ptrace.Result(result)
}

// serveConfinement adapts to the system call that a thread is about to make. See stub.HoldConfine.
func (e *Engine) serveConfinement(s *stream, v *view, asked [4]uint64) error {
	number, option, mode := uint32(asked[0]), uint32(asked[1]), uint32(asked[2])
	viaPrctl := number == unix.SYS_PRCTL && option == unix.PR_SET_SECCOMP
	switch {
	case number == unix.SYS_ARCH_PRCTL:
		return errors.New("it uses the register gs, which the patches need")
	case number == unix.SYS_PRCTL && option == unix.PR_SET_TSC && mode == unix.PR_TSC_SIGSEGV, viaPrctl && mode == unix.SECCOMP_MODE_STRICT,
		number == unix.SYS_SECCOMP && option == unix.SECCOMP_SET_MODE_STRICT && mode == 0:
		return errors.New("it forbids reading the clock")
	case viaPrctl && mode == unix.SECCOMP_MODE_FILTER, number == unix.SYS_SECCOMP && option == unix.SECCOMP_SET_MODE_FILTER:
	default:
		return nil
	}
	var filter seccomp.Filter // if it cannot be seen, it may forbid anything
	if mem, err := s.openMemory(); err == nil {
		filter, err = seccomp.Read(mem, asked[3])
		if _ = mem.Close(); err != nil {
			return nil // the call will fail, as when a library tries what the kernel offers
		}
	} else if asked[3] == 0 {
		return nil
	}
	v.filters = append(v.filters, filter)
	return v.applyFilters(v.readsPointers(), e.options.TSC)
}
