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
	var jumper *call
	if chained || top != nil && top.jumped {
		jumper, top = p.jumperTo(h, chained), h.top()
	}

	// Nearly always the caller is the innermost open call, and one rule shows it.
	var k *track
	var stack *stackwalk.Stack
	if jumper != nil {
		k, stack = jumper.track, p.stackAfterJump(h, jumper, entry)
		jumper = p.fold(h, jumper)
	} else if top != nil && !top.headless && top.fn.contains(h.Caller-1-top.bias) {
		from := space.ReturnTo(h.Caller)
		if stackwalk.CFA(from, h.Pos-h.shift+8, h.BP)-8+h.shift == top.pos {
			k, top.jumped = top.track, false // a jump of unknown target has stayed in the function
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
	if jumper != nil {
		c.linkTo(jumper)
	}
	return p.emitEnter(t, c)
}

// Leave handles a ret. It ends the call that h is in, and those that have jumped to it: see [Pairer.TakeClosed].
// It returns the step of a call of h's own function, or nil.
func (p *Pairer) Leave(h *Hit) *Step {
	c := h.open()
	if c == nil || c.fn != h.Func {
		return p.leaveOther(h, c)
	}
	h.Thread.jumpedAt = 0
	p.use(h.Thread, c.track)
	p.endAbove(c)
	if h.Caller != 0 {
		c.ret = h.Caller
	}
	if c.links > 0 {
		return p.returnFromChain(c, EndReturn, h.Cost)
	}
	return p.pop(c.track, EndReturn, timed, h.Cost)
}

// leaveOther handles a ret that is in no open call of its own function. c is the call at its position, or nil.
func (p *Pairer) leaveOther(h *Hit, c *call) *Step {
	jumpedAt := h.Thread.jumpedAt
	switch h.Thread.jumpedAt = 0; {
	case c != nil && c.leadsInto(h):
		p.use(h.Thread, c.track)
		p.endAbove(c)
		p.closeChain(c.track, h.Cost)
	case h.Helper, c != nil && c.jumped, jumpedAt == h.Pos:
		// A jump may lead into the middle of a function, as mempcpy's does into memmove.
		h.Charge()
	default:
		return p.leaveHeadless(h, EndReturn)
	}
	return nil
}

// leaveHeadless reports the end of a call whose entry was not seen. It ends no
// other call: the ret of swapcontext, for one, may be on any stack.
func (p *Pairer) leaveHeadless(h *Hit, end End) *Step {
	p.endSyscall(h.Thread.syscall, EndUnseen)
	c, k := p.newCall(h.Func, h.Pos, h.Bias), h.goroutine
	if c.parent = h.above(h.Pos + 1); c.parent != nil {
		if c.depth, k = c.parent.depth+1, c.parent.track; k.hidden {
			p.reveal(k)
		}
	} else if k == nil {
		k = p.homeTrack(h.Thread)
	}
	c.track, c.headless, c.ret = k, true, h.Caller
	p.emitEnter(h.Thread, c)
	return p.emitLeave(h.Thread, c, end)
}

// Loop handles a jump back to the function's first instruction, so that the next hit of its entry is no new call.
func (p *Pairer) Loop(h *Hit) {
	c := h.open()
	if c == nil || c.fn != h.Func { // the call began before the recording
		c = p.push(h.Thread, p.settle(h, &finding{reach: h.Pos + 1}), h.Func, h.Pos, h.Bias)
		c.headless = true
		p.emitEnter(h.Thread, c)
	}
	c.looping = true
	c.cost += h.Cost
}

// Returned is like Leave, for the hit of a uretprobe.
func (p *Pairer) Returned(h *Hit) *Step {
	h.Thread.pending.take(h.Pos)
	c := h.open()
	for c != nil && c.links > 0 && (c.fn != h.Func || !c.hijacked) {
		c = c.parent
	}
	if c == nil || c.fn != h.Func {
		return p.leaveHeadless(h, EndReturn)
	}
	k := c.track
	p.use(h.Thread, k)
	// What it jumped to has returned too, though there may have been no sample of that.
	for k.top != c {
		switch top := k.top; {
		case top.pos != c.pos:
			p.abandon(k, EndUnwound)
		case top.jumped && !top.hijacked:
			p.closeLink(k, 0)
		default:
			p.abandon(k, EndUnseen)
		}
	}
	end := EndReturn
	if c.jumped {
		end = EndTail
	}
	if h.Caller != 0 {
		c.ret = h.Caller
	}
	return p.returnFromChain(c, end, h.Cost)
}

// Point reports a hit that is neither a call nor a return, and finds the call that it is in.
func (p *Pairer) Point(h *Hit, probe *stackwalk.Probe, wantStack bool) *Step {
	if probe.Hit {
		p.endSyscall(h.Thread.syscall, EndUnseen)
	}
	wantStack = wantStack && p.Stacks
	var found finding
	if wantStack || h.top() != nil || len(h.Thread.process.fibers) > 0 {
		found = p.walk(h, probe, h.Pos, wantStack)
	}
	c := found.parent
	switch {
	case h.Thread.syscall != nil:
		c = h.Thread.syscall.call
	case c != nil && probe.Hit && !probe.Returned:
		// Other samples can interrupt the kernel between a ret and its uretprobe.
		p.endAbove(c)
	case c != nil:
	case found.ending == stackwalk.CutSignal, found.ending == stackwalk.Cut && found.reach == 0:
		c = h.top()
	case found.ending == stackwalk.Cut:
		c = h.above(found.reach)
	}
	if c != nil && c.track.hidden {
		p.reveal(c.track)
	}
	step := p.emit(KindPoint, h.Thread)
	if step.Stack = p.AddStack(found.stack); c != nil {
		step.Call = c.slot
		c.cost += h.Cost
	}
	return step
}
