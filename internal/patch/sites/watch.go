package sites

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// This file has the hooks that record nothing. They tell of libraries, threads, children and programs,
// and they explain the stubs to the program's unwinders.

// loaderHook is the function that a loader calls for debuggers, before and after each change of its objects.
const loaderHook = "_dl_debug_state"

// syscallSize is the length of the instruction.
const syscallSize = 2

func (s *Set) addWatches() {
	if fn := s.code.Lookup(loaderHook); fn != nil {
		s.wishFor(fn).addEntry(func(window.Site) hook {
			s.WatchesLoader = true
			return hook{routine: s.routines.ForLoader()}
		})
	}
	for _, name := range []string{stub.FindFDE, stub.FindObject} {
		if fn := s.code.Lookup(name); fn != nil {
			w := s.wishFor(fn)
			w.Answers, w.Early = true, true
			w.addEntry(func(window.Site) hook { return hook{routine: s.routines.ForUnwinder(name)} })
		}
	}
	if fn := s.goSignalHandler(); fn != nil {
		w := s.wishFor(fn)
		w.Early = true
		w.addEntry(func(window.Site) hook { return hook{routine: s.routines.ForGoSignals()} })
	}
	all := survey.Syscalls(s.code)
	for _, call := range all {
		// A thread may give its stack away just before it exits, and Go's do.
		stackless := call.Func.Go || slices.ContainsFunc(all, func(c survey.Syscall) bool { return c.Func == call.Func && c.Makes(unix.SYS_MUNMAP) })
		s.watchSyscall(call, stackless)
	}
	s.watchCrashes(all)
}

func (s *Set) goSignalHandler() *objfile.Func {
	if !s.File.IsGo() {
		return nil
	}
	funcs := s.File.Funcs()
	if i := slices.IndexFunc(funcs, func(fn *objfile.Func) bool { return fn.GoAsm && fn.Named(stub.GoSignals, stub.GoSignals+".abi0") }); i >= 0 {
		return funcs[i]
	}
	return nil
}

func (s *Set) watchSyscall(call survey.Syscall, stackless bool) {
	const archSetGS = 0x1001
	option := func(number uint64, options ...uint64) bool {
		return call.Makes(number) && (call.First == nil || slices.ContainsFunc(call.First, func(v uint64) bool { return slices.Contains(options, v) }))
	}
	starts := call.Numbers == nil || call.Makes(stub.Clones...) || call.Makes(stub.Execs...)
	confines := call.Makes(unix.SYS_SECCOMP) || option(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.PR_SET_TSC) || option(unix.SYS_ARCH_PRCTL, archSetGS)
	if exits := call.Makes(stub.Exits...); exits && stackless && !starts || !exits && !starts && !confines {
		return
	}
	if err := s.checkStack(call.Func); err != nil {
		s.noteUnwatched(call, err)
		return
	}
	w := s.wishFor(call.Func)
	before := w.addPoint(call.Addr, func(window.Site) hook { return hook{routine: s.routines.BeforeSyscall()} })
	if starts {
		w.addPoint(call.Addr+syscallSize, func(window.Site) hook { return hook{routine: s.routines.AfterSyscall()} })
	}
	w.Vital, s.WatchesSyscalls = len(w.Points), s.WatchesSyscalls || starts
	s.watched = append(s.watched, func() {
		if err := w.Result.PointErrs[before]; err != nil {
			s.noteUnwatched(call, err)
		}
	})
}

// noteUnwatched tells of a system call without a hook, if it is meant for starting something. Of the others,
// such as the C library's for cancellable calls, a new thread would still be noticed later.
func (s *Set) noteUnwatched(call survey.Syscall, why error) {
	if call.Makes(stub.Clones...) || call.Makes(stub.Execs...) || call.Func.Named("syscall") {
		s.Unwatched = fmt.Sprintf("its system call at %#x cannot be watched: %s", call.Addr, names.Escape(why.Error()))
	}
}

func (s *Set) concludeWatches() {
	for _, conclude := range s.watched {
		conclude()
	}
	w := s.byFunc[s.goSignalHandler()]
	s.goSignals = w != nil && w.Result.Err == nil
}
