package profile

import (
	"fmt"
	"time"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// The measures into which a recording with --off-cpu divides measureWall.
const (
	measureRunning   = "running"
	measureOffCPU    = "off-cpu" // the sum of the next two
	measureBlocked   = "blocked"
	measurePreempted = "preempted"
	measureUnknown   = "unknown"
)

// split is wall time by what a call did in it.
type split struct{ running, blocked, preempted, unknown uint64 }

func splitOf(ns uint64, off report.OffCPU) split {
	return split{ns - min(ns, off.Blocked+off.Preempted+off.Unknown), off.Blocked, off.Preempted, off.Unknown}
}

func (s *split) add(more split) {
	*s = split{s.running + more.running, s.blocked + more.blocked, s.preempted + more.preempted, s.unknown + more.unknown}
}

func (s split) less(part split) split {
	less := func(a, b uint64) uint64 { return a - min(a, b) }
	return split{less(s.running, part.running), less(s.blocked, part.blocked), less(s.preempted, part.preempted), less(s.unknown, part.unknown)}
}

// measure returns one of the parts. s is nil in a recording that has none.
func (s *split) measure(name string) uint64 {
	if s == nil {
		return 0
	}
	switch name {
	case measureRunning:
		return s.running
	case measureOffCPU:
		return s.blocked + s.preempted
	case measureBlocked:
		return s.blocked
	case measurePreempted:
		return s.preempted
	}
	return s.unknown
}

// addSplit shares out the parts of a call's time as addTime does the whole.
func (s *summary) addSplit(c *stream.Call, e *stream.Event) {
	covered := s.open.Of(c).innerSplit
	if c.Timed || c.Folded {
		own, self := s.sampleOf(c, e), splitOf(c.Self, c.SelfOffCPU)
		s.credit(own, self)
		if covered.add(self); c.Timed {
			whole := splitOf(c.Dur, c.OffCPU)
			if hidden := whole.less(covered); hidden != (split{}) {
				s.credit(s.filteredIn(own), hidden)
			}
			covered = whole
		}
	}
	if c.Outer != nil {
		s.open.Of(c.Outer).innerSplit.add(covered)
	}
}

func (s *summary) credit(to *sample, more split) {
	if to.split == nil {
		to.split = new(split)
	}
	to.split.add(more)
	s.split.add(more)
}

// dropSplit forgets the parts of the time, which only some of the recordings may have had.
func (s *summary) dropSplit() {
	s.isSplit, s.split = false, split{}
	for _, sample := range s.samples {
		sample.split = nil
	}
}

// splitMeasures returns those that the recording has.
func (s *summary) splitMeasures() []string {
	if !s.isSplit {
		return nil
	}
	measures := []string{measureRunning, measureOffCPU, measureBlocked, measurePreempted}
	if s.split.unknown > 0 {
		measures = append(measures, measureUnknown)
	}
	return measures
}

func (s *summary) warnOfUnknown(events *stream.Stream) {
	if s.split.unknown > 0 {
		events.Warn(fmt.Sprintf("for %v of %v it is not known whether calls ran or waited, so that time counts only as %s and as %s",
			time.Duration(s.split.unknown), time.Duration(s.wall), measureWall, measureUnknown))
	}
}
