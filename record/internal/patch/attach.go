package patch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/osthread"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// refusal is the error for a running process that is left as it is.
func refusal(pid int, why error) error {
	remedy := ", or use --engine uprobe"
	switch explained := explainPtrace(pid, false, why); {
	case explained != why: //nolint:errorlint // the same error, or another that has its own remedy
		why = explained
	case errors.Is(why, process.ErrOwned):
		remedy = "; end that recording first"
	case errors.Is(why, seccomp.ErrHidden):
		remedy = "; run with sudo" + remedy
	default:
		remedy = "; use --engine uprobe"
	}
	return fmt.Errorf("the patch engine cannot trace process %d (%s): %w%s", pid, names.Escape(procfs.Comm(pid)), why, remedy)
}

// checkRunning refuses the running processes that cannot be patched, as far as that shows without
// their code. It cleans up after killed recorders, whose patches would look like the programs' own doing.
func (e *Engine) checkRunning() (err error) {
	for _, pid := range e.env.Target.Running() {
		tid, _ := procfs.LiveThread(pid)
		mem, why := process.OpenMemory(tid)
		if why == nil {
			_ = mem.Close()
			why = seccomp.Check(tid, nil)
		}
		if why == nil {
			osthread.Run(func() { why = (&process.Cleaner{PID: pid, Stopped: e.env.Sink.TargetStopped}).Clean() })
		}
		if why == nil && slices.ContainsFunc(procfs.Threads(pid), func(tid int) bool { return procfs.ReadStatus(tid).Int("TracerPid") != 0 }) {
			why = unix.EPERM
		}
		if errors.Is(why, process.ErrBusy) {
			why = fmt.Errorf("it has patches of an earlier recording, and %w", why)
		}
		if why != nil {
			return refusal(pid, why)
		}
	}
	return nil
}

// checkRunningCode refuses those whose code cannot bear patches.
func (e *Engine) checkRunningCode() error {
	for _, pid := range e.env.Target.Running() {
		tid, _ := procfs.LiveThread(pid)
		code, _ := procfs.Code(tid)
		for _, m := range code {
			if o := e.objects.at(tid, m); o != nil {
				if why := whyUnpatchable(o.Path, o.Habits, e.options.TSC); why != "" {
					return refusal(pid, errors.New(why))
				}
			}
		}
	}
	return nil
}

// errTryAgain is wrapped by the errors for a process that was stopped at a bad moment.
var errTryAgain = errors.New("it was never at a moment at which it can be patched")

func (e *Engine) attachAll() error {
	const patience = 10 * time.Second
	for _, pid := range e.env.Target.Running() {
		a := &attachment{Engine: e, pid: pid}
		err := a.try()
		for began := time.Now(); errors.Is(err, errTryAgain) && time.Since(began) < patience && e.env.Cancelled() == nil; err = a.try() {
			time.Sleep(time.Millisecond + rand.N(4*time.Millisecond))
		}
		if err != nil && procfs.Alive(pid) {
			return refusal(pid, err)
		}
	}
	return nil
}

// attachment patches a running process. All that can be is done before that is stopped.
type attachment struct {
	*Engine
	pid int

	in         *installation // nil until its code has been looked at
	main       *object
	size       arena.Size
	goroutines *goroutines // nil if it has no Go
}

func (a *attachment) try() (err error) {
	if a.in == nil {
		err = a.draft()
	}
	if err != nil || a.in == nil {
		return err
	}
	a.tracer.do(func() {
		var s *process.Stopped
		if s, err = process.Stop(a.pid, nil, a.env.Sink.TargetStopped); err == nil {
			err = a.patch(s)
			a.env.Sink.TargetStopped(s.Resume())
		}
	})
	return err
}

func (a *attachment) draft() error {
	tid, _ := procfs.LiveThread(a.pid)
	if a.drain.knows(tid) {
		return nil // it shares its memory with one that has been patched, or has been forked by one
	}
	if a.follower != nil {
		a.follower.Waiting(tid)
	}
	regions, err := procfs.Memory(tid)
	if err != nil {
		return err
	}
	code := regions.Code()
	main := a.programOf(tid, code)
	if main == nil {
		return errNoProgram
	}
	mem, err := process.OpenMemory(tid)
	if err != nil {
		return err
	}
	defer func() { _ = mem.Close() }()
	a.in = a.newInstallation(task{a.pid, tid}, mem)
	a.main, a.size = main, a.in.arenaSize(main)
	a.drain.named(a.pid)
	if err = a.in.discover(code, func(m procfs.Mapping) { a.drain.mapped(nil, a.in.task, m) }); err == nil {
		a.goroutines, err = findGoroutines(a.in.wanted)
	}
	if err != nil {
		return err
	}
	return a.in.draft(regions.Gaps())
}

func ofFiles(code []procfs.Mapping) []procfs.Mapping {
	return slices.DeleteFunc(slices.Clone(code), func(m procfs.Mapping) bool { return m.File.Inode == 0 })
}

func (a *attachment) patch(s *process.Stopped) error {
	in := a.in
	in.mem, in.tid = s.Memory, s.Threads[0].TID
	switch untouched, err := s.Untouched(); {
	case err != nil:
		return err
	case !untouched:
		return errors.New("another recorder has just left patches in it")
	case !slices.Equal(ofFiles(s.Regions.Code()), ofFiles(in.code)):
		a.in = nil
		return fmt.Errorf("%w: it keeps loading code", errTryAgain)
	case slices.ContainsFunc(s.Threads, func(t *ptrace.Thread) bool { return t.Regs.Gs_base != 0 }):
		return errors.New("it uses the register gs, which the patches need")
	case len(s.Threads) > a.size.Threads:
		return fmt.Errorf("it has more than %d threads", a.size.Threads)
	}
	if err := s.Threads[0].Settle(); err != nil {
		return err
	}
	contexts := s.Contexts()
	if a.goroutines != nil && a.goroutines.inWindow(s, contexts) {
		return fmt.Errorf("%w: a goroutine is preempted among the instructions that must move", errTryAgain)
	}

	// Each step leaves a process that works. The stubs need no jumps to them, but their threads need slots.
	err := in.mapMemory(s, a.size)
	if err == nil {
		in.chooseCrashHandler(a.main)
		err = in.giveSlots(s, s.StackOf)
	}
	if err == nil {
		err = in.leaveWindows(s, contexts)
	}
	if err == nil {
		err = in.apply()
	}
	if err == nil {
		err = in.watchCrashes(s)
	}
	return err
}

// copyOf returns where a thread must go on that is at an address, if the patches do not let it stay there.
func (in *installation) copyOf(ip uint64) (uint64, bool) {
	for _, d := range in.wanted {
		if to, ok := d.set.CopyOf(d.Placement, ip); ok {
			return to, true
		}
	}
	return 0, false
}

// leaveWindows takes each thread that is among the moved instructions, or will return there from a signal, to their copies.
func (in *installation) leaveWindows(s *process.Stopped, contexts []process.Context) error {
	for _, c := range contexts {
		if t := c.Thread; c.Frame == 0 && t.MustRestart() {
			// A fork that starts again must pass its hook.
			if _, hooked := in.copyOf(t.Restarted().Rip); hooked {
				t.Regs = t.Restarted()
				c.IP = t.Regs.Rip
			}
		}
		if to, ok := in.copyOf(c.IP); ok {
			if err := s.Move(&c, to); err != nil {
				return err
			}
		}
	}
	return nil
}
