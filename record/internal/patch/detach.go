package patch

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/process"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// detach ends the recording, and restores the processes that run on.
func (e *Engine) detach() {
	// No thread must be let go while its library is being patched.
	e.drain.stopServing()
	e.tracer.do(func() { e.tracer.closing = true })
	left := e.drain.stop()
	if left.any {
		e.tracer.do(func() { e.restore(left) })
	}
	e.tracer.stop()
	e.drain.closeArenas()
}

// survivors tells how to find the processes that may still have patches.
type survivors struct {
	any bool
	// before lists the processes that ran before the recording. Of those, only the targets can have any.
	before []int
	arenas map[uint64]bool // by their inodes
	// filters are those that processes were seen to install.
	filters map[int]seccomp.Filters
}

// restore cleans each process that has one of the arenas. One may fork until then, so it looks again until it finds no more.
func (e *Engine) restore(left survivors) {
	tried := map[int]bool{}
	for _, pid := range left.before {
		_, traced := left.filters[pid]
		tried[pid] = !traced && !slices.Contains(e.env.Target.Running(), pid)
	}
	for found := true; found; {
		found = false
		for _, pid := range procfs.Processes() {
			if tried[pid] {
				continue
			}
			_, traced := left.filters[pid]
			if tried[pid] = true; hasArena(pid, func(inode uint64) bool { return left.arenas[inode] }, traced) {
				found = true
				e.clean(pid, left.filters[pid])
			}
		}
	}
}

// hasArena reports whether a process has mapped one of some arenas. If its mappings cannot be read, it returns likely.
func hasArena(pid int, wanted func(inode uint64) bool, likely bool) bool {
	tid, alive := procfs.LiveThread(pid)
	regions, err := procfs.Memory(tid)
	return alive && (err != nil && likely || slices.ContainsFunc(regions, func(r procfs.Region) bool { return arena.Is(r.Mapping) && wanted(r.File.Inode) }))
}

func (e *Engine) clean(pid int, filters seccomp.Filters) {
	tid, _ := procfs.LiveThread(pid)
	err := seccomp.Check(tid, filters)
	if err == nil {
		err = (&process.Cleaner{PID: pid, Filters: filters, Stopped: e.env.Sink.TargetStopped}).Clean()
	}
	what := "the patches stay, and record nothing"
	if errors.Is(err, process.ErrBusy) || errors.Is(err, process.ErrConfined) {
		what = "the traced functions are restored, but the stubs stay mapped"
	}
	if err != nil && !errors.Is(err, process.ErrOwned) && procfs.Alive(pid) {
		e.env.Sink.Advise(names.Escape("in " + describe(pid) + " " + what + ": " + explainPtrace(pid, false, err).Error()))
	}
}
