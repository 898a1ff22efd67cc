package uprobe

import (
	"os"
	"sync"

	"github.com/elastic/go-perf"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/target"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// To switch faster between two tasks with inherited events, perf_event_context_sched_out
// swaps their sets of events. A child that exits may so destroy its parent's, and
// uprobe_perf_close then finds no event that names the parent, and removes its breakpoints.

// forbidContextSwap sets an inherited event up so that the kernel never swaps, and reports
// whether it can. Since Linux 6.12, PERF_SAMPLE_READ does that (has_inherit_and_sample_read).
func forbidContextSwap(attr *perf.Attr) bool {
	trial := ring.Dummy()
	trial.Options.Inherit, trial.Options.Disabled = true, true
	trial.SampleFormat = perf.SampleFormat{Tid: true, Count: true}
	event, err := perf.Open(trial, os.Getpid(), perf.AnyCPU, nil)
	if err != nil {
		return false
	}
	_ = event.Close()
	attr.SampleFormat.Count = true
	return true
}

// contextSwapGuard serves older kernels. It gives each process a disabled copy of each event
// that is not inherited, and so is never swapped. The methods of a nil guard do nothing.
type contextSwapGuard struct {
	target *target.Target

	mu      sync.Mutex
	configs []uint64
	copies  map[int][]*perf.Event // by process, one for each of the first configs
}

func newContextSwapGuard(t *target.Target) *contextSwapGuard {
	return &contextSwapGuard{target: t, copies: map[int][]*perf.Event{}}
}

// cover extends the guard to more events.
func (g *contextSwapGuard) cover(events []*perfEvent) {
	if g == nil {
		return
	}
	g.mu.Lock()
	for _, e := range events {
		if e.uprobe && e.program == nil {
			g.configs = append(g.configs, e.attr.Config)
		}
	}
	g.mu.Unlock()
	beforeExec := g.target.Launching()
	for _, pid := range g.target.Processes() {
		g.copyTo(pid, beforeExec)
	}
}

// add guards a new process, and lets go of those that are gone.
func (g *contextSwapGuard) add(pid int) {
	if g == nil {
		return
	}
	g.copyTo(pid, false)
	g.mu.Lock()
	defer g.mu.Unlock()
	for pid, events := range g.copies {
		if procfs.Gone(pid) {
			closeAll(events)
			delete(g.copies, pid)
		}
	}
}

func (g *contextSwapGuard) copyTo(pid int, beforeExec bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, config := range g.configs[len(g.copies[pid]):] {
		attr := &perf.Attr{Label: "guard", Type: perf.TracepointEvent, Config: config, ClockID: records.Clock}
		attr.Options = perf.Options{Disabled: true, UseClockID: true}
		if beforeExec {
			// The command's own events always name it, so a dummy will do. Any event that is not
			// inherited makes its set differ from its children's, and context_equiv then refuses the swap.
			attr = ring.Dummy()
		}
		event, err := perf.Open(attr, pid, perf.AnyCPU, nil)
		if err != nil {
			return // it has ended
		}
		g.copies[pid] = append(g.copies[pid], event)
	}
}

func (g *contextSwapGuard) close() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, events := range g.copies {
		closeAll(events)
	}
}

func closeAll(events []*perf.Event) {
	for _, event := range events {
		_ = event.Close()
	}
}
