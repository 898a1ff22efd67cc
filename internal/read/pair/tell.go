package pair

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// teller makes the steps of a stretch.
type teller struct {
	run     *Run
	stretch Stretch
	thread  *Thread
	cost    uint64 // of a hit
	// The calls are told in order: next is the first that has not been entered, and innermost the latest that is open.
	next, innermost int32

	levels []level // the first is the call around the stretch
	depth  int     // of the innermost open one
}

// level is the open call at one depth of a stretch. Its slot stays with the depth.
type level struct {
	slot  Slot
	stack *stackwalk.Stack
}

// Tell takes a stretch whose steps are all wanted. [Pairer.TellMore] makes them, and nothing else may come in between.
func (p *Pairer) Tell(r *Run, s *Stretch, t *Thread, cost uint64) {
	around, _ := p.take(r, s, t, cost)
	w := &p.teller
	w.run, w.stretch, w.thread, w.cost, w.next, w.innermost, w.depth = r, *s, t, cost, s.from, s.parent, 0
	if len(w.levels) == 0 {
		w.levels = []level{{}}
	}
	w.levels[0] = level{around.slot, around.stack}
}

// TellMore fills an empty batch with at most so many steps, and reports whether the stretch has more.
// The Detail of each is the index of its hit, plus one.
func (p *Pairer) TellMore(most int) bool {
	w, b := &p.teller, &p.batch
	b.Threads = append(b.Threads, w.thread)
	steps, calls, first := slices.Grow(b.Steps, most)[:most], w.run.calls[:w.stretch.to], w.run.first
	clear(steps)
	n := 0
	for ; n < len(steps); n++ {
		step := &steps[n]
		if int(w.next) < len(calls) && calls[w.next].parent == w.innermost {
			c := &calls[w.next]
			p.enterNested(step, c)
			step.Time, step.Detail = first+c.start.ns(), int32(c.start.hits()+1)
			w.innermost = w.next
			w.next++
		} else if w.innermost != w.stretch.parent {
			c := &calls[w.innermost]
			p.leaveNested(step, c)
			step.Time, step.Detail = first+c.end.ns(), int32(c.end.hits()+1)
			_, step.Self, step.Overhead, step.SelfOverhead = c.times(w.cost)
			w.innermost = c.parent
		} else {
			break
		}
	}
	b.Steps = steps[:n]
	p.now = steps[n-1].Time
	return w.innermost != w.stretch.parent || int(w.next) < len(calls)
}

// times returns those of report.Call for a call that has ended, as pop does.
func (c *nested) times(cost uint64) (dur, self, overhead, selfOverhead uint64) {
	whole := c.end - c.start
	own := whole - c.inside
	return whole.ns(), own.ns(), min(uint64(whole.hits())*cost, whole.ns()), min(uint64(own.hits())*cost, own.ns())
}

// enterNested fills in the entering step of a call, but for its time and its thread.
func (p *Pairer) enterNested(step *Step, c *nested) {
	w := &p.teller
	if w.depth++; w.depth == len(w.levels) {
		p.slots++
		w.levels = append(w.levels, level{slot: p.slots})
	}
	f, outer, own := &w.run.forms[c.template], &w.levels[w.depth-1], &w.levels[w.depth]
	step.Kind, step.CPU, step.Call, step.Parent, step.Track = KindEnter, -1, own.slot, outer.slot, w.thread.home.id
	step.Label, step.Addr = f.Hit.Func.Label, f.Hit.Func.Start+f.Hit.Bias
	if !p.Stacks {
		return
	}
	if c.links > 0 {
		own.stack = p.unwinder.Call(f.Entry, outer.stack.Caller.Loc, outer.stack.Caller)
	} else {
		own.stack = p.unwinder.Call(f.Entry, f.from, outer.stack)
	}
	step.Stack = p.AddStack(own.stack)
}

// leaveNested fills in the leaving step of a call, but for its times and its thread.
func (p *Pairer) leaveNested(step *Step, c *nested) {
	w := &p.teller
	h := &w.run.forms[c.template].Hit
	step.Kind, step.CPU, step.Call, step.Timed, step.End = KindLeave, -1, w.levels[w.depth].slot, true, EndTail
	if step.Label, step.Addr, step.Return = h.Func.Label, h.Func.Start+h.Bias, h.Caller; c.returned {
		step.End = EndReturn
	}
	w.depth--
}
