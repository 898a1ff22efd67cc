package uprobe

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// hits returns how many samples the kernel has tried to write on each CPU, or
// nil if the events' counts do not tell.
func (s *eventSet) hits() []uint64 {
	hits := make([]uint64, len(s.rings.cpus))
	for _, e := range s.events {
		if e.ring != sampleRing || e.name == probetab.SwitchEvent {
			continue
		}
		if e.program != nil {
			byNumber, err := e.program.Hits()
			if err != nil {
				return nil
			}
			for i, cpu := range s.rings.cpus {
				hits[i] += byNumber[cpu.number]
			}
			continue
		}
		for _, d := range e.open {
			count, err := d.hits()
			if err != nil || e.countsMore {
				return nil
			}
			hits[d.cpu] += count
		}
	}
	return hits
}

// startedBusy reports whether an event was being hit as it started, so that hits may leave a few out.
func (s *eventSet) startedBusy() bool {
	return slices.ContainsFunc(s.events, func(e *perfEvent) bool {
		return slices.ContainsFunc(e.open, func(d *descriptor) bool { return d.earlyHits > 0 })
	})
}

// count returns how often an event has been hit.
func (s *eventSet) count(name string) (n uint64) {
	for _, e := range s.events {
		for i := 0; e.name == name && i < len(e.open); i++ {
			count, _ := e.open[i].hits()
			n += count
		}
	}
	return n
}
