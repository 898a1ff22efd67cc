package stream

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// ownCode tells the user's code from that of the standard libraries, for Filter.Own.
type ownCode struct {
	funcs     []truth // by Func.Index: whether it is standard
	locations map[*unwind.Location]bool
	stacks    map[stackKey]*unwind.Stack
	scratch   []*unwind.Stack
}

// stackKey is a stack, and whether its innermost frame stays whoever's it is.
type stackKey struct {
	stack    *unwind.Stack
	keepsTop bool
}

func (o *ownCode) isStandard(fn *report.Func) bool {
	for fn.Index >= len(o.funcs) {
		o.funcs = append(o.funcs, unknown)
	}
	if o.funcs[fn.Index] == unknown {
		o.funcs[fn.Index] = truthOf(names.Standard(fn.Symbol))
	}
	return o.funcs[fn.Index] == yes
}

// isStandardAt is false also where the user's code is inlined into a standard function, as a lambda into std::sort.
func (o *ownCode) isStandardAt(loc *unwind.Location) bool {
	standard, ok := o.locations[loc]
	if !ok {
		standard = names.Standard(loc.Symbol().Symbol) &&
			!slices.ContainsFunc(loc.Frames(), func(f unwind.Frame) bool { return !names.Standard(f.Symbol) })
		o.locations[loc] = standard
	}
	return standard
}

// callers returns a stack without those of its callers that are standard code.
func (o *ownCode) callers(stack *unwind.Stack) *unwind.Stack {
	if stack == nil {
		return nil
	}
	if own := o.stacks[stackKey{stack, true}]; own != nil {
		return own
	}
	if o.stacks == nil || len(o.stacks) >= maxCachedLocations {
		o.stacks, o.locations = map[stackKey]*unwind.Stack{}, map[*unwind.Location]bool{}
	}
	// Stacks share their outer parts, so only the inner frames are new.
	var own *unwind.Stack
	o.scratch = append(o.scratch[:0], stack)
	for s, known := stack.Caller, false; s != nil && !known; s = s.Caller {
		if own, known = o.stacks[stackKey{s, false}]; !known {
			o.scratch = append(o.scratch, s)
		}
	}
	for i, s := range slices.Backward(o.scratch) {
		switch {
		case i > 0 && o.isStandardAt(s.Loc):
		case own == s.Caller:
			own = s
		case own == nil:
			own = &unwind.Stack{Loc: s.Loc, Len: 1, Truncated: s.Truncated}
		default:
			own = &unwind.Stack{Loc: s.Loc, Caller: own, Len: own.Len + 1, Truncated: s.Truncated}
		}
		o.stacks[stackKey{s, i == 0}] = own
	}
	return own
}

// selfTime is the figures of report.Call that leave out the calls inside it.
type selfTime struct {
	ns, overhead uint64
	off          report.OffCPU
}

func (t *selfTime) add(more selfTime) {
	t.ns += more.ns
	t.overhead += more.overhead
	t.off.Blocked += more.off.Blocked
	t.off.Preempted += more.off.Preempted
	t.off.Unknown += more.off.Unknown
}

// passSelfTime moves the self time of standard calls to the user's call around them. It is called at each return.
func (c *Call) passSelfTime() {
	// Without a self time of its own, that of a call is part of its parent's already.
	hasSelf := c.Timed || c.Folded
	if hasSelf {
		c.gained.add(selfTime{c.Self, c.SelfOverhead, c.SelfOffCPU})
	}
	switch t := c.gained; {
	case hasSelf && !c.standard:
		c.Self, c.SelfOverhead, c.SelfOffCPU = t.ns, t.overhead, t.off
	case c.parent != nil:
		c.parent.gained.add(t)
	}
}

// ownsSelected reports whether c, which may be nil, is selected, or its time belongs to a call that is.
func (c *Call) ownsSelected() bool {
	for c != nil && c.standard {
		c = c.parent
	}
	return c != nil && c.selected
}
