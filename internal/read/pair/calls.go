package pair

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// Enter opens the call that h starts, whose first instruction is at entry.
// It returns nil if h is another round of a loop.
func (p *Pairer) Enter(h *Hit, entry *stackwalk.Location) *Step {
	t, space := h.Thread, h.Thread.process.space
	t.jumpedAt = 0
	top := h.top()
	if h.Func.Loops {
		if c := h.nearest(h.Pos); c != nil && c.pos == h.Pos && c.fn == h.Func && c.looping {
			p.endAbove(c)
			c.looping = false
			c.cost += h.Cost
			return nil
		}
	}
	chained := space.Trampoline(h.Caller)
	if chained {
		p.takeOver(h)
		top = h.top()
	}

	// Nearly always the caller is the innermost open call, and one rule shows it.
	var k *track
	var stack *stackwalk.Stack
	if top != nil && !top.headless && top.fn.contains(h.Caller-1-top.bias) {
		from := space.ReturnTo(h.Caller)
		if stackwalk.CFA(from, h.Pos-h.shift+8, h.BP)-8+h.shift == top.pos {
			k = top.track
			if top.stack != nil {
				stack = p.unwinder.Call(entry, from, top.stack)
			}
		}
	}
	if k == nil {
		probe := &stackwalk.Probe{Hit: true, SP: h.SP, Slot: h.Pos - h.shift, Caller: h.Caller, Entry: entry}
		found := p.walk(h, probe, h.Pos+1, p.Stacks)
		k, stack = p.settle(h, &found), found.stack
	}

	c := p.push(t, k, h.Func, h.Pos, h.Bias)
	// A hit's time is taken in the middle of its cost. What follows that at the
	// entry and what precedes it at the exit make about one hit at the entry.
	c.stack, c.ret, c.cost = stack, h.Caller, h.Cost
	if h.Func.Returns == ReturnsUretprobe {
		c.hijacked = t.pending.add(h.Pos, h.Caller, chained)
		c.dropped = !c.hijacked
	}
	return p.emitEnter(t, c)
}

// takeOver handles an entry whose return address is the trampoline: a call with a
// uretprobe has jumped here. That ends it, and h gets its real return address.
func (p *Pairer) takeOver(h *Hit) {
	h.Caller = 0
	pending := h.Thread.pending.at(h.Pos)
	if pending != nil {
		h.Caller = pending.ret
	}
	c := h.nearest(h.Pos)
	if c == nil || c.pos != h.Pos || !c.hijacked {
		return
	}
	p.endAbove(c)
	p.pop(c.track, EndTail, 0)
	if pending != nil {
		pending.ended = true
	}
}

// Leave ends the call that h leaves. It returns nil if h is known to be in no call of its function.
func (p *Pairer) Leave(h *Hit, end End) *Step {
	c, jumpedAt := h.open(), h.Thread.jumpedAt
	if h.Thread.jumpedAt = 0; end == EndTail {
		h.Thread.jumpedAt = h.Pos
	}
	switch {
	case c == nil && jumpedAt == h.Pos:
		// The jump led into the middle of this function, as mempcpy's does into memmove.
		h.Charge()
		return nil
	case c == nil:
		return p.leaveHeadless(h, end)
	}
	p.use(h.Thread, c.track)
	p.endAbove(c)
	if h.Caller != 0 {
		c.ret = h.Caller
	}
	return p.pop(c.track, end, h.Cost)
}

// leaveHeadless reports the end of a call whose entry was not seen. It ends no
// other call: the ret of swapcontext, for one, may be on any stack.
func (p *Pairer) leaveHeadless(h *Hit, end End) *Step {
	c, k := p.newCall(h.Func, h.Pos, h.Bias), h.goroutine
	if c.parent = h.above(h.Pos + 1); c.parent != nil {
		c.depth, k = c.parent.depth+1, c.parent.track
	} else if k == nil {
		k = p.homeTrack(h.Thread)
	}
	c.track, c.headless, c.ret = k, true, h.Caller
	p.emitEnter(h.Thread, c)
	return p.emitLeave(h.Thread, c, end)
}

// JumpedTo handles an indirect jump, which ends the call if it leaves the function. The target is a link-time address.
func (p *Pairer) JumpedTo(h *Hit, target uint64) {
	// Only an open call can tell whether rsp is as at the entry.
	if h.open() != nil && (target == h.Func.Start || !h.Func.contains(target)) {
		p.Leave(h, EndTail)
	} else {
		h.Charge()
	}
}

// Loop handles a jump back to the function's first instruction, so that the next hit of its entry is no new call.
func (p *Pairer) Loop(h *Hit) {
	c := h.open()
	if c == nil { // the call began before the recording
		c = p.push(h.Thread, p.settle(h, &finding{reach: h.Pos + 1}), h.Func, h.Pos, h.Bias)
		c.headless = true
		p.emitEnter(h.Thread, c)
	}
	c.looping = true
	c.cost += h.Cost
}

// Returned handles the hit of a uretprobe. It returns nil if the call had ended already.
func (p *Pairer) Returned(h *Hit) *Step {
	if !h.Thread.pending.take(h.Pos) {
		return p.Leave(h, EndReturn)
	}
	// What it jumped to has returned too, though the kernel may have had no room to report it.
	if c := h.nearest(h.Pos); c != nil && c.pos == h.Pos {
		p.endAbove(c)
		p.abandon(c.track, EndUnseen)
	}
	h.Charge()
	return nil
}

// Point reports a hit that is neither a call nor a return, and finds the call that it is in.
func (p *Pairer) Point(h *Hit, probe *stackwalk.Probe, wantStack bool) *Step {
	wantStack = wantStack && p.Stacks
	var found finding
	if wantStack || h.top() != nil || len(h.Thread.process.fibers) > 0 {
		found = p.walk(h, probe, h.Pos, wantStack)
	}
	c := found.parent
	switch {
	case c != nil && probe.Hit && !probe.Returned:
		// Other samples can interrupt the kernel between a ret and its uretprobe.
		p.endAbove(c)
	case c != nil:
	case found.ending == stackwalk.CutSignal, found.ending == stackwalk.Cut && found.reach == 0:
		c = h.top()
	case found.ending == stackwalk.Cut:
		c = h.above(found.reach)
	}
	step := p.emit(KindPoint, h.Thread)
	if step.Stack = p.AddStack(found.stack); c != nil {
		step.Call = c.slot
		c.cost += h.Cost
	}
	return step
}
