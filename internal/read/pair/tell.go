package pair

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// stepper makes the steps of the calls in a stretch.
type stepper struct {
	run    *Run
	thread *Thread
	cost   uint64 // of a hit

	levels []level // the first is the call around the stretch
	depth  int     // of the innermost open one
}

// level is the open call at one depth of a stretch. Its slot stays with the depth.
type level struct {
	slot  Slot
	stack *stackwalk.Stack
}

// takeForSteps takes a stretch, and gets enterNested and leaveNested ready for its calls.
func (p *Pairer) takeForSteps(r *Run, s *Stretch, t *Thread, cost uint64) {
	around, w := p.take(r, s, t, cost), &p.stepper
	w.run, w.thread, w.cost, w.depth = r, t, cost, 0
	if len(w.levels) == 0 {
		w.levels = []level{{}}
	}
	w.levels[0] = level{around.slot, around.stack}
}

// Tell takes a stretch whose steps are all wanted. [Pairer.TellMore] makes them, and nothing else may come in between.
func (p *Pairer) Tell(r *Run, s *Stretch, t *Thread, cost uint64) {
	p.takeForSteps(r, s, t, cost)
	p.telling = newCursor(r, s)
}

// TellMore fills an empty batch with at most so many steps, and reports whether the stretch has more.
// The Detail of each is the index of its hit, plus one.
func (p *Pairer) TellMore(most int) bool {
	w, b := &p.stepper, &p.batch
	b.Threads = append(b.Threads, w.thread)
	steps, first := slices.Grow(b.Steps, most)[:most], w.run.first
	clear(steps)
	n := 0
	for ; n < len(steps); n++ {
		c, leaves := p.telling.advance()
		if c == nil {
			break
		}
		if step := &steps[n]; leaves {
			p.leaveNested(step, c)
			step.Time, step.Detail = first+c.end.ns(), int32(c.end.hits()+1)
			_, step.Self, step.Overhead, step.SelfOverhead = c.times(w.cost)
		} else {
			p.enterNested(step, c)
			step.Time, step.Detail = first+c.start.ns(), int32(c.start.hits()+1)
		}
	}
	b.Steps = steps[:n]
	p.now = steps[n-1].Time
	return !p.telling.atEnd()
}

// times returns those of report.Call for a call that has ended, as pop does.
func (c *nested) times(cost uint64) (dur, self, overhead, selfOverhead uint64) {
	whole := c.end - c.start
	own := whole - c.inside
	return whole.ns(), own.ns(), min(uint64(whole.hits())*cost, whole.ns()), min(uint64(own.hits())*cost, own.ns())
}

// enterNested fills in the entering step of a call, but for its time and its thread.
func (p *Pairer) enterNested(step *Step, c *nested) {
	w := &p.stepper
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
	w := &p.stepper
	h := &w.run.forms[c.template].Hit
	step.Kind, step.CPU, step.Call, step.Timed, step.End = KindLeave, -1, w.levels[w.depth].slot, true, c.ending()
	step.Label, step.Addr, step.Return = h.Func.Label, h.Func.Start+h.Bias, h.Caller
	w.depth--
}
