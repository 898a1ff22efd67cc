package process

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/undo"
	"github.com/gouprobe/gouprobe/internal/patch/window"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// The errors of a [Cleaner].
var (
	ErrOwned = errors.New("another gouprobe is recording it")
	// After the next two, no function of the process has a patch that records.
	ErrBusy     = errors.New("a thread stays in a stub, probably in a signal handler that has interrupted it")
	ErrConfined = errors.New("its seccomp filter may forbid unmapping them")
)

// Cleaner takes all that any recorder has put in a process out again.
type Cleaner struct {
	PID int
	// Filters are those that the process is known to have installed.
	Filters seccomp.Filters
	// Stopped is told of each time for which the process was stopped.
	Stopped func(time.Duration)

	logs   map[arena.Area]undo.Log
	unwind unwinder
}

// leftovers is what a process has of ours.
type leftovers struct {
	arenas, areas, scraps []arena.Area
	owned                 bool
}

func findLeftovers(memory io.ReaderAt, regions procfs.Regions) (l leftovers, err error) {
	for _, at := range scraps(memory, regions) {
		l.scraps = append(l.scraps, arena.Area{Start: at, Size: scrapSize})
	}
	for _, r := range regions {
		if !arena.Is(r.Mapping) {
			continue
		}
		areas, owned, err := arena.Inspect(memory, r.Start)
		if err != nil {
			return l, err
		}
		l.arenas, l.owned = append(l.arenas, arena.Area{Start: r.Start, Size: r.End - r.Start}), l.owned || owned
		// The others are those of its relatives.
		l.areas = append(l.areas, slices.DeleteFunc(areas, func(a arena.Area) bool {
			i := regions.Index(a.Start)
			return i < 0 || !regions[i].Executable || regions[i].Writable || regions[i].File.Inode != 0 || regions[i].End-a.Start < a.Size
		})...)
	}
	return l, nil
}

// Untouched reports whether the process has nothing of any recorder's. Its error may be ErrOwned.
func (s *Stopped) Untouched() (bool, error) { return untouched(s.Memory, s.Regions) }

func untouched(memory io.ReaderAt, regions procfs.Regions) (bool, error) {
	l, err := findLeftovers(memory, regions)
	if err == nil && l.owned {
		err = ErrOwned
	}
	return len(l.arenas)+len(l.scraps) == 0, err
}

// Clean restores the code, and unmaps the rest once no thread needs it. It stops the process only if there is something to do.
func (c *Cleaner) Clean() error {
	const patience = 3 * time.Second
	defer c.unwind.close()
	tid, alive := procfs.LiveThread(c.PID)
	if !alive {
		return nil
	}
	regions, _ := procfs.Memory(tid)
	memory, err := OpenMemory(tid)
	if err == nil {
		var done bool
		done, err = untouched(memory, regions)
		if _ = memory.Close(); done && err == nil {
			return nil
		}
	}
	if errors.Is(err, ErrOwned) {
		return err
	}
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err = c.whileStopped(c.cleanOnce)
		if errors.Is(err, unix.ESRCH) || err != nil && !procfs.Alive(c.PID) {
			return nil
		} else if !errors.Is(err, ErrBusy) || time.Since(began) > patience {
			return err
		}
		time.Sleep(pause/2 + rand.N(pause)) // out of step with any timer
	}
}

// Unpatch only restores the code, all of it, although a recorder is alive and a thread is in a routine.
func (c *Cleaner) Unpatch() error {
	return c.whileStopped(func(s *Stopped, l leftovers) error {
		_, err := c.revert(s, l, 0)
		return err
	})
}

func (c *Cleaner) whileStopped(do func(*Stopped, leftovers) error) error {
	s, err := Stop(c.PID, c.Filters, c.Stopped)
	if err != nil {
		return err
	}
	defer func() { c.Stopped(s.Resume()) }()
	l, err := findLeftovers(s.Memory, s.Regions)
	if err != nil {
		return err
	}
	if c.logs == nil {
		c.logs = map[arena.Area]undo.Log{}
	}
	l.areas = slices.DeleteFunc(l.areas, func(a arena.Area) bool {
		if _, known := c.logs[a]; known {
			return false
		}
		log, err := undo.Read(io.NewSectionReader(s.Memory, int64(a.Start), int64(a.Size)))
		if err == nil {
			c.logs[a] = log
		}
		return err != nil // it is the program's own memory, at an address that a relative has an area at
	})
	return do(s, l)
}

// revert removes the patches from a phase on, and returns the contexts after that.
func (c *Cleaner) revert(s *Stopped, l leftovers, from uint8) ([]Context, error) {
	contexts := s.Contexts()
	for _, a := range l.areas {
		for i := range contexts {
			if to, ok := c.logs[a].RelayTarget(s.Memory, contexts[i].IP); ok {
				if err := s.Move(&contexts[i], to); err != nil {
					return nil, err
				}
			}
		}
	}
	for _, a := range slices.Backward(l.areas) {
		if err := c.logs[a].Revert(s.Memory, from); err != nil {
			return nil, fmt.Errorf("its code cannot be restored: %w", err)
		}
	}
	return contexts, nil
}

func within(areas []arena.Area, at uint64) bool {
	return slices.ContainsFunc(areas, func(a arena.Area) bool { return at-a.Start < a.Size })
}

func (c *Cleaner) cleanOnce(s *Stopped, l leftovers) error {
	if l.owned {
		return ErrOwned
	}
	// A signal's frame does not show until it is delivered.
	if err := s.Threads[0].Settle(); err != nil {
		return err
	}
	// This comes before the hooks go that hide the handler. A hook that is running may install it again.
	if err := s.restoreActions(l); err != nil {
		return err
	}
	contexts, err := c.revert(s, l, window.FirstOrdinaryPhase)
	if err != nil {
		return err
	}
	ours := slices.Concat(l.areas, l.scraps)
	contexts = slices.DeleteFunc(contexts, func(context Context) bool { return !within(ours, context.IP) })
	if slices.ContainsFunc(contexts, func(context Context) bool { return context.Frame == 0 }) ||
		slices.ContainsFunc(contexts, func(context Context) bool { return !c.unwind.isStale(s, context) }) {
		return ErrBusy
	}
	for _, a := range l.areas {
		if err := c.logs[a].Revert(s.Memory, 0); err != nil {
			return err
		}
	}
	for _, scrap := range l.scraps {
		if err := s.eraseScrap(scrap.Start); err != nil {
			return err
		}
	}
	for _, t := range s.Threads {
		if within(l.arenas, t.Regs.Gs_base) {
			t.Regs.Gs_base = 0
			_ = t.Store() // it fails only if the process has been killed
		}
	}
	return s.unmap(slices.Concat(l.areas, l.arenas)) // an arena goes last, since it lists the areas
}

// restoreActions takes the routines away from the signals that they handle.
func (s *Stopped) restoreActions(l leftovers) error {
	status := procfs.ReadStatus(s.Threads[0].TID)
	caught := slices.ContainsFunc(probetab.CrashSignals, func(signal unix.Signal) bool { return status.Bit("SigCgt", int(signal)-1) })
	if !caught || len(l.areas) == 0 || !s.Filters.AllowInjection() || !s.Filters.AllowCrashHandler() {
		return nil // a process with such a filter has no such handler
	}
	in, err := s.Inject()
	if err != nil {
		return err
	}
	err = Actions{in.Syscall, s.Memory, l.arenas[0].Start + arena.BufferAt}.Restore(func(handler uint64) bool { return within(l.areas, handler) })
	return errors.Join(err, in.Close())
}

func (s *Stopped) unmap(areas []arena.Area) error {
	if len(areas) == 0 {
		return nil
	} else if !s.Filters.AllowInjection() {
		return ErrConfined
	}
	in, err := s.Inject()
	if err != nil {
		return err
	}
	for _, a := range areas {
		if _, err = in.Syscall(unix.SYS_MUNMAP, a.Start, a.Size); err != nil {
			break
		}
	}
	return errors.Join(err, in.Close())
}
