package table

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// madeCall is a call of a made-up recording, with the calls inside it.
type madeCall struct {
	stream.Call
	value  int
	inside []*madeCall
	outer  *madeCall
}

var madeFuncs = []*report.Func{{Index: 0, Name: "a"}, {Index: 1, Name: "b"}, {Index: 2, Name: "c"}}

// drawCalls returns all calls of some threads, in the order of their entries. Some have no duration.
func drawCalls(t *rapid.T) (all []*madeCall) {
	var draw func(outer *madeCall, track, depth int) (dur, blocked uint64)
	draw = func(outer *madeCall, track, depth int) (dur, blocked uint64) {
		c := &madeCall{outer: outer, value: rapid.IntRange(0, 5).Draw(t, "value")}
		c.Call = stream.Call{Slot: len(all), Call: &report.Call{Func: rapid.SampledFrom(madeFuncs).Draw(t, "func"), Track: track}}
		if all = append(all, c); outer != nil {
			c.Outer, outer.inside = &outer.Call, append(outer.inside, c)
		}
		for range rapid.IntRange(0, min(6-depth, 3)).Draw(t, "callees") {
			d, b := draw(c, track, depth+1)
			dur, blocked = dur+d, blocked+b
		}
		if c.Timed = rapid.IntRange(0, 9).Draw(t, "timed") < 9; c.Timed {
			c.Self = rapid.Uint64Range(1, 1000).Draw(t, "self")
			dur, blocked = dur+c.Self, blocked+c.Self/3
			c.Dur, c.OffCPU.Blocked = dur, blocked
		}
		return dur, blocked
	}
	for track := range rapid.IntRange(1, 3).Draw(t, "threads") {
		draw(nil, track, 0)
	}
	return all
}

// play enters and leaves the calls. The threads take turns.
func play(all []*madeCall, enter, leave func(*madeCall)) {
	var steps func(c *madeCall) []func()
	steps = func(c *madeCall) []func() {
		list := []func(){func() { enter(c) }}
		for _, callee := range c.inside {
			list = append(list, steps(callee)...)
		}
		return append(list, func() { leave(c) })
	}
	var threads [][]func()
	for _, c := range all {
		if c.outer == nil {
			threads = append(threads, steps(c))
		}
	}
	for len(threads) > 0 {
		for i, thread := range threads {
			thread[0]()
			threads[i] = thread[1:]
		}
		threads = slices.DeleteFunc(threads, func(thread []func()) bool { return len(thread) == 0 })
	}
}

// trueSums adds up the calls that belong to a row, by the definition: one inside a timed call of the row adds nothing to the total.
func trueSums(all []*madeCall, belongs func(*madeCall) bool) (s sums) {
	for _, c := range all {
		if !belongs(c) {
			continue
		}
		if s.Calls++; !c.Timed {
			s.Untimed++
			continue
		}
		covered := false
		for outer := c.outer; outer != nil; outer = outer.outer {
			covered = covered || outer.Timed && belongs(outer)
		}
		if s.Self += c.Self; !covered {
			s.Total, s.blocked = s.Total+c.Dur, s.blocked+c.OffCPU.Blocked
		}
	}
	return s
}
