package stream

import (
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/report"
)

// Call is a selected call. It is reused after its return event.
type Call struct {
	*report.Call
	Outer *Call // the innermost selected call around it, or nil
	Level int   // how many selected calls are around it
	Slot  int   // small, and unique among the open calls; see [Slots]
	// Root marks a call that Filter.Root has chosen.
	Root bool
	// Pending marks a call that is judged by its duration or result, and Passes is the verdict at its
	// return. They matter only after [OpenOnce].
	Pending, Passes bool
	// Sum is set if it stands for several calls, as it may with Needs.Sums.
	Sum *pair.Sum

	selected bool
	under    bool // it is, or is inside, a function of Filter.Under
	inRoot   bool // the same for a chosen call of Filter.Root
	standard bool // Filter.Own leaves it out
	long     bool // it, or a call inside it, has lasted for Filter.MinDuration
	depth    int  // as Filter.Depth counts it

	number      uint64 // its index among the pending calls
	args        verdicts
	lastRunning uint64 // the last time that it is known to have been running
	gained      selfTime
	parent      *Call
}

// Entered reports whether the call has a call event, and so counts as a call.
func (c *Call) Entered() bool { return !c.Inherited && !c.Headless }

// Count returns how many calls it stands for.
func (c *Call) Count() uint64 { return c.Sum.Count() }

// Slots holds a view's own state for each open call.
type Slots[T any] []*T

// Of returns the state in c's slot, which may be left from an earlier call.
func (s *Slots[T]) Of(c *Call) *T {
	for c.Slot >= len(*s) {
		*s = append(*s, new(T))
	}
	return (*s)[c.Slot]
}

func (c *Call) innermostSelected() *Call {
	if c == nil || c.selected {
		return c
	}
	return c.Outer
}

// stateOf returns the state of a call, or nil if it has none yet or call is nil.
func stateOf(call *report.Call) *Call {
	if call != nil {
		if c, ok := call.Data.(*Call); ok && c.Call == call {
			return c
		}
	}
	return nil
}

// openCall sets up the state of a call, at the first event that involves it.
func (s *Stream) openCall(call *report.Call, e *report.Event) *Call {
	parent := stateOf(call.Parent)
	if parent == nil && call.Parent != nil {
		parent = s.openCall(call.Parent, e)
	}
	if s.merger != nil {
		call.Func, call.Track = s.merger.funcs.of(call.Func), call.Track+s.index<<32
	}
	if len(s.free) == 0 {
		s.free = append(s.free, &Call{Slot: s.slots})
		s.slots++
	}
	c := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	slot := c.Slot
	*c = Call{} // a literal with fields would be built elsewhere and then copied
	c.Call, c.Slot, c.parent, c.Outer, c.lastRunning = call, slot, parent, parent.innermostSelected(), call.Start
	if call.Data = c; s.source.Needs.Sums && e.Call == call {
		batch := s.decoder.Batch()
		c.Sum = batch.SumOf(batch.Current)
	}
	if c.Outer != nil {
		c.Level = c.Outer.Level + 1
	}
	if c.selected = s.all; !s.all {
		s.decide(c, e)
	}
	if c.selected {
		if s.open++; s.Opened != nil {
			s.Opened(c)
		}
	}
	return c
}

// decide settles whether a new call is selected.
func (s *Stream) decide(c *Call, e *report.Event) {
	s.place(c)
	chosen := s.chooses(c, e)
	if chosen && s.filter.needsReturn() {
		c.Pending, c.number = true, s.pending
		s.pending++
		word := c.number / 64
		chosen = s.pass == onlyPass || word < uint64(len(s.passed)) && s.passed[word]>>(c.number%64)&1 != 0
	}
	switch {
	case s.root.empty():
		c.selected = chosen
	case chosen:
		c.selected, c.Root, c.inRoot, c.standard, c.depth = true, true, true, false, 0
	default:
		c.selected = c.inRoot && s.shows(c)
	}
	if c.selected && s.filter.Own {
		c.Stack = s.own.callers(c.Stack)
	}
}

// conclude applies the conditions that are known at the return.
func (s *Stream) conclude(c *Call, e *report.Event) {
	if c.Timed || c.End == report.EndOpen {
		c.lastRunning = e.Time
	}
	c.long = c.long || c.lasted() >= uint64(max(s.filter.MinDuration, 0))
	if p := c.parent; p != nil {
		p.lastRunning, p.long = max(p.lastRunning, c.lastRunning), p.long || c.long
	}
	if c.Passes = c.Pending && c.long && s.filter.Where.holds(c.args, e); c.Passes && s.pass == firstPass {
		for c.number/64 >= uint64(len(s.passed)) {
			s.passed = append(s.passed, 0)
		}
		s.passed[c.number/64] |= 1 << (c.number % 64)
	}
}

// lasted returns the duration of a call that is concluded. Without one, that is how long it was seen running.
func (c *Call) lasted() uint64 {
	if c.Timed || c.Headless {
		return c.Dur
	}
	return c.lastRunning - min(c.Start+c.Waited, c.lastRunning)
}

func (s *Stream) closeCall(c *Call) {
	if c.selected {
		s.open--
	}
	c.Data, c.Call = nil, nil
	s.free = append(s.free, c)
}
