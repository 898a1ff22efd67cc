// Package profile sums a recording up by stack: for pprof, as folded stacks, and as a flame graph.
package profile

import (
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// labels tell apart the samples of one stack.
type labels struct {
	pid, tid    int
	comm, event string
	recording   *stream.Recording
}

type sampleKey struct {
	node   *node
	labels *labels
}

type sample struct {
	sampleKey
	calls, wall, events, period uint64
	split                       *split // of wall, or nil
}

type openCall struct {
	sample     *sample
	inner      uint64 // the time of the selected calls inside it
	innerSplit split
}

// summary is the sums of a stream.
type summary struct {
	tree
	samples             []*sample
	calls, wall, events uint64
	last                uint64 // the latest time in the present recording
	duration            uint64 // of the recordings that have ended, together
	split               split
	isSplit             bool // the recording has the time off the CPU

	labelled     bool
	labels       map[labels]*labels
	recentLabels *labels
	bySample     map[sampleKey]*sample
	open         stream.Slots[openCall]
}

// summarize reads all events. Without detail, it tells stacks apart by function names alone.
func summarize(events *stream.Stream, detail bool) (*summary, error) {
	s := &summary{
		tree:     tree{byKey: map[locationKey]*location{}, children: map[edge]*node{}, cache: map[position]*node{}},
		labelled: detail, labels: map[labels]*labels{}, recentLabels: &labels{},
		bySample: map[sampleKey]*sample{},
	}
	if !detail {
		s.byName = map[string]*location{}
	}
	events.Need(stream.Needs{Sums: true, FewValues: true})
	events.Opened = func(c *stream.Call) { *s.open.Of(c), s.isSplit = openCall{}, events.HasOffCPU() }
	events.Ended = func() {
		s.duration, s.last = s.duration+s.last-min(events.Start, s.last), 0
		s.forgetStacks()
	}
	if err := events.Each(s.add); err != nil {
		return nil, err
	}
	if !events.HasOffCPU() {
		s.dropSplit()
	}
	events.WarnOfGaps()
	s.warnOfUnknown(events)
	return s, nil
}

func (s *summary) add(e *stream.Event) error {
	s.last = max(s.last, e.Time)
	switch e.Type {
	case report.TypeCall:
		s.sampleOf(e.Selected, e).calls += e.Selected.Count()
		s.calls += e.Selected.Count()
	case report.TypeReturn:
		if s.addTime(e.Selected, e); s.isSplit {
			s.addSplit(e.Selected, e)
		}
	case report.TypeEvent:
		n := s.nodeIn(e.Selected, position{stack: e.Stack, fn: e.Func}, e)
		sample := s.sample(n, s.labelsOf(e, e.Name))
		sample.events++
		sample.period += max(e.Count, 1)
		s.events++
	}
	return nil
}

func (s *summary) addTime(c *stream.Call, e *stream.Event) {
	covered := s.open.Of(c).inner
	if c.Timed {
		own := s.sampleOf(c, e)
		own.wall += c.Self
		s.wall += c.Self
		if covered += c.Self; covered < c.Dur {
			s.filteredIn(own).wall += c.Dur - covered
			s.wall += c.Dur - covered
		}
		covered = c.Dur
	} else if c.Folded {
		s.sampleOf(c, e).wall += c.Self
		s.wall, covered = s.wall+c.Self, covered+c.Self
	}
	if c.Outer != nil {
		s.open.Of(c.Outer).inner += covered
	}
}

// filteredIn returns the sample for the calls that a filter hides inside those of another.
func (s *summary) filteredIn(outer *sample) *sample {
	return s.sample(s.child(outer.node, locationKey{mark: markFiltered}), outer.labels)
}

func (s *summary) sampleOf(c *stream.Call, e *stream.Event) *sample {
	state := s.open.Of(c)
	if state.sample == nil {
		n := s.nodeIn(c.Outer, position{stack: c.Stack, fn: c.Func, call: true}, e)
		state.sample = s.sample(n, s.labelsOf(e, ""))
	}
	return state.sample
}

func (s *summary) nodeIn(outer *stream.Call, at position, e *stream.Event) *node {
	if outer == nil {
		at.outer = &s.root
		return s.node(at, nil)
	}
	at.outer = s.sampleOf(outer, e).node
	return s.node(at, outer.Call)
}

func (s *summary) labelsOf(e *stream.Event, event string) *labels {
	key := labels{e.PID, e.TID, e.Comm, event, e.Recording}
	if s.labelled && *s.recentLabels != key {
		if s.recentLabels = s.labels[key]; s.recentLabels == nil {
			s.recentLabels = new(key)
			s.labels[key] = s.recentLabels
		}
	}
	return s.recentLabels
}

func (s *summary) sample(n *node, l *labels) *sample {
	key := sampleKey{n, l}
	if n.recent != nil && n.recent.labels != l {
		// Most nodes have one sample, which then needs no entry in the map.
		s.bySample[n.recent.sampleKey] = n.recent
		n.recent = s.bySample[key]
	}
	if n.recent == nil {
		n.recent = &sample{sampleKey: key}
		s.samples = append(s.samples, n.recent)
	}
	return n.recent
}

// The measures of a sample, by their names in pprof.
const (
	measureCalls  = "calls"
	measureWall   = "wall"
	measureEvents = "events"
)

// Weights returns what the width of a folded stack can stand for.
func Weights() []string {
	return []string{measureWall, measureCalls, measureEvents, measureRunning, measureOffCPU, measureBlocked, measurePreempted, measureUnknown}
}

// defaultMeasure returns the most informative measure that the recording has.
func (s *summary) defaultMeasure() string {
	switch {
	case s.wall == 0 && s.calls > 0:
		return measureCalls
	case s.wall == 0 && s.events > 0:
		return measureEvents
	}
	return measureWall
}

func (s *sample) measure(name string) uint64 {
	switch name {
	case measureCalls:
		return s.calls
	case measureEvents:
		return s.events
	case measureWall:
		return s.wall
	}
	return s.split.measure(name)
}
