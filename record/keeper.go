package record

import (
	"sync"

	"github.com/elastic/go-perf"

	"github.com/gouprobe/gouprobe/record/internal/ring"
)

// keeper stops older kernels from taking the probes out of a traced process.
//
// To switch faster between two tasks with inherited events, the kernel swaps
// their sets of events. A child that exits may so destroy its parent's, and the
// kernel then finds no event that names the parent, and removes its breakpoints.
// Since Linux 6.12 an event can forbid the swap. Before that, each process gets
// a disabled copy of each event that is not inherited, and so is never swapped.
type keeper struct {
	target *target

	mu      sync.Mutex
	configs []uint64
	kept    map[int][]*perf.Event // by process, one for each of the first configs
}

func newKeeper(p *probes) *keeper { return &keeper{target: p.target, kept: map[int][]*perf.Event{}} }

// cover extends the keeper to more events.
func (k *keeper) cover(sources []*source) {
	k.mu.Lock()
	for _, s := range sources {
		if s.uprobe && s.program == nil {
			k.configs = append(k.configs, s.attr.Config)
		}
	}
	k.mu.Unlock()
	beforeExec := k.target.launching()
	for _, pid := range k.target.processes() {
		k.keep(pid, beforeExec)
	}
}

// add keeps a new process, and lets go of those that are gone.
func (k *keeper) add(pid int) {
	k.keep(pid, false)
	k.mu.Lock()
	defer k.mu.Unlock()
	for pid, events := range k.kept {
		if gone(pid) {
			closeAll(events)
			delete(k.kept, pid)
		}
	}
}

func (k *keeper) keep(pid int, beforeExec bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, config := range k.configs[len(k.kept[pid]):] {
		attr := &perf.Attr{Label: "keeper", Type: perf.TracepointEvent, Config: config, ClockID: ring.Clock}
		attr.Options = perf.Options{Disabled: true, UseClockID: true}
		if beforeExec {
			// The command's own events name it for good; it only must not pass on a likeness of them.
			attr = ring.Dummy()
		}
		event, err := perf.Open(attr, pid, perf.AnyCPU, nil)
		if err != nil {
			return // it has ended
		}
		k.kept[pid] = append(k.kept[pid], event)
	}
}

func (k *keeper) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, events := range k.kept {
		closeAll(events)
	}
}

func closeAll(events []*perf.Event) {
	for _, event := range events {
		_ = event.Close()
	}
}
