package uprobe

import (
	"time"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/calibrate"
)

// probeMix counts the planned entries and exits by what a hit of each costs.
type probeMix struct{ entries, exits probeCounts }

type probeCounts struct{ emulated, stepped, uretprobes int64 }

func (m *probeMix) add(set *sites.Set) {
	for i, site := range set.Table.Sites {
		if site.Helper {
			continue
		}
		counts := &m.entries
		if !site.Entry && site.Exit != "" {
			counts = &m.exits
		}
		switch {
		case set.Probes[i].Uretprobe:
			counts.uretprobes++
		case site.Stepped:
			counts.stepped++
		default:
			counts.emulated++
		}
	}
}

// mean returns the mean cost of the probes in ns, or 0 if there are none.
func (c probeCounts) mean(cost probetab.Cost) int64 {
	sum := c.emulated*cost.Emulated + c.stepped*cost.Stepped + c.uretprobes*cost.Uretprobe
	return sum / max(c.emulated+c.stepped+c.uretprobes, 1)
}

// HitCost implements [engine.Calibrated]. A call hits one entry and one exit, however many exits it has.
// Switches and system calls are among the samples, and lower the mean.
func (e *Engine) HitCost() time.Duration {
	if !e.env.OffCPU && !e.env.Syscalls {
		return e.probeCost()
	}
	var seen records.Tally
	for i := range e.drainer.cpus {
		seen.Add(e.drainer.cpus[i].seen)
	}
	all := max(seen.Samples+seen.Lost, 1)
	others := seen.Switches + e.events.count(probetab.SyscallEntryEvent) + e.events.count(probetab.SyscallExitEvent)
	return time.Duration(float64(e.probeCost()) * float64(all-min(others, all)) / float64(all))
}

func (e *Engine) probeCost() time.Duration {
	cost, _ := e.trial.Cost()
	entry, exit := e.mix.entries.mean(cost), e.mix.exits.mean(cost)
	if exit == 0 {
		return time.Duration(entry)
	}
	return time.Duration(entry+exit) / 2
}

// startTrial begins to measure what a hit costs on this machine.
func (e *Engine) startTrial() {
	e.trial = calibrate.Start(e.group)
	// Not sooner: closing an event holds a lock (dup_mmap_sem, in register_for_each_vma)
	// that the target needs to fork and to exit.
	e.env.Cleanup.Push(e.trial.Close)
}
