package report

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/unwind"
)

// hit is a sample at a traced function's entry or exit.
type hit struct {
	frame  // pos is that of the function's return address
	fn     *function
	sp     uint64
	bias   uint64 // run-time less link-time addresses
	caller uint64 // the word in the return address slot, or 0
	cost   uint64
}

// enter opens the call that h starts. It returns nil if h is another round of a loop.
func (r *Reader) enter(h *hit, entry *unwind.Location) *Event {
	t, space := h.thread, h.thread.process.space
	t.jumpedAt = 0
	top := h.top()
	if h.fn.loops {
		if c := h.nearest(h.pos); c != nil && c.pos == h.pos && c.fn == h.fn && c.looping {
			r.endAbove(c)
			c.looping = false
			c.cost += h.cost
			return nil
		}
	}
	chained := space.Trampoline(h.caller)
	if chained {
		r.takeOver(h)
		top = h.top()
	}

	// Nearly always the caller is the innermost open call, and one rule shows it.
	var k *track
	var stack *unwind.Stack
	if top != nil && !top.Headless && top.fn.contains(h.caller-1-top.bias) {
		from := space.ReturnTo(h.caller)
		bp, _ := r.rec.Sample.Regs.Get(perfdata.RegBP)
		if stackwalk.CFA(from, h.pos-h.shift+8, bp)-8+h.shift == top.pos {
			k = top.track
			if top.Stack != nil {
				stack = r.unwinder.Call(entry, from, top.Stack)
			}
		}
	}
	if k == nil {
		probe := &stackwalk.Probe{Hit: true, SP: h.sp, Slot: h.pos - h.shift, Caller: h.caller, Entry: entry}
		found := r.walk(&h.frame, probe, h.pos+1, r.wantStacks())
		k, stack = r.settle(&h.frame, &found), found.stack
	}

	c := r.push(t, k, h.fn, h.pos, h.bias)
	// A hit's time is taken in the middle of its cost. What follows that at the
	// entry and what precedes it at the exit make about one hit at the entry.
	c.Stack, c.ret, c.cost = stack, h.caller, h.cost
	if h.fn.returns == returnsUretprobe {
		c.hijacked = t.pending.add(h.pos, h.caller, chained)
		c.dropped = !c.hijacked
	}
	return r.emitCall(t, c)
}

func (r *Reader) emitCall(t *thread, c *Call) *Event {
	e := r.emit(TypeCall, t, c.fn.callName)
	e.Func, e.Call, e.Addr, e.Stack = c.Func, c, c.fn.start+c.bias, c.Stack
	return e
}

func (r *Reader) emitReturn(t *thread, c *Call) *Event {
	r.ended = append(r.ended, c)
	e := r.emit(TypeReturn, t, c.fn.returnName)
	e.Func, e.Call, e.Addr, e.ReturnAddr = c.Func, c, c.fn.start+c.bias, c.ret
	return e
}

// takeOver handles an entry whose return address is the trampoline: a call with a
// uretprobe has jumped here. That ends it, and h gets its real return address.
func (r *Reader) takeOver(h *hit) {
	h.caller = 0
	pending := h.thread.pending.at(h.pos)
	if pending != nil {
		h.caller = pending.ret
	}
	c := h.nearest(h.pos)
	if c == nil || c.pos != h.pos || !c.hijacked {
		return
	}
	r.endAbove(c)
	r.pop(c.track, EndTail, 0)
	if pending != nil {
		pending.ended = true
	}
}

// open returns the call that h leaves, or nil if its entry was not seen.
func (h *hit) open() *Call {
	c := h.top()
	if c == nil || c.pos != h.pos {
		c = h.nearest(h.pos)
	}
	if c == nil || c.pos != h.pos || c.fn != h.fn {
		return nil
	}
	return c
}

// leave ends the call that h leaves. It returns nil if h is known to be in no call of its function.
func (r *Reader) leave(h *hit, end End) *Event {
	c, jumpedAt := h.open(), h.thread.jumpedAt
	if h.thread.jumpedAt = 0; end == EndTail {
		h.thread.jumpedAt = h.pos
	}
	switch {
	case c == nil && jumpedAt == h.pos:
		// The jump led into the middle of this function, as mempcpy's does into memmove.
		h.charge()
		return nil
	case c == nil:
		return r.leaveHeadless(h, end)
	}
	r.use(h.thread, c.track)
	r.endAbove(c)
	if h.caller != 0 {
		c.ret = h.caller
	}
	return r.pop(c.track, end, h.cost)
}

// leaveHeadless reports the end of a call whose entry was not seen. It ends no
// other call: the ret of swapcontext, for one, may be on any stack.
func (r *Reader) leaveHeadless(h *hit, end End) *Event {
	c, k := r.newCall(h.fn, h.pos, h.bias), h.goroutine
	if c.Parent = h.above(h.pos + 1); c.Parent != nil {
		c.Depth, k = c.Parent.Depth+1, c.Parent.track
	} else if k == nil {
		k = r.homeTrack(h.thread)
	}
	c.Track, c.Headless, c.End, c.ret = k.id, true, end, h.caller
	return r.emitReturn(h.thread, c)
}

// returned handles the hit of a uretprobe. It returns nil if the call had ended already.
func (r *Reader) returned(h *hit) *Event {
	if !h.thread.pending.take(h.pos) {
		return r.leave(h, EndReturn)
	}
	// What it jumped to has returned too, though the kernel may have had no room to report it.
	if c := h.nearest(h.pos); c != nil && c.pos == h.pos {
		r.endAbove(c)
		r.abandon(c.track, EndUnseen)
	}
	h.charge()
	return nil
}

// charge adds the cost of a hit that neither starts nor ends a call to the call that it is in.
func (h *hit) charge() {
	if c := h.top(); c != nil {
		c.cost += h.cost
	}
}

// event queues a sample that is neither a call nor a return.
func (r *Reader) event(f *frame, name string, probe *stackwalk.Probe, wantStack bool) *Event {
	wantStack = wantStack && r.wantStacks()
	var found finding
	if wantStack || f.top() != nil || len(f.thread.process.fibers) > 0 {
		found = r.walk(f, probe, f.pos, wantStack)
	}
	call := found.parent
	switch {
	case call != nil && probe.Hit && !probe.Returned:
		// Other samples can interrupt the kernel between a ret and its uretprobe.
		r.endAbove(call)
	case call != nil:
	case found.ending == stackwalk.CutSignal, found.ending == stackwalk.Cut && found.reach == 0:
		call = f.top()
	case found.ending == stackwalk.Cut:
		call = f.above(found.reach)
	}
	e := r.emit(TypeEvent, f.thread, name)
	e.Addr, e.Call, e.Stack = r.rec.Sample.IP, call, found.stack
	return e
}

func (r *Reader) wantStacks() bool {
	return !r.opts.NoStacks && (r.session == nil || !r.session.NoStacks)
}
