package pair

import "github.com/gouprobe/gouprobe/perfdata"

// Hit is one execution of a site, as far as pairing needs to know it.
type Hit struct {
	Thread *Thread
	Func   *Func
	// Pos is the address of the function's return address on the stack. At a point it is rsp, or 0.
	Pos    uint64
	SP, BP uint64 // the registers at an entry, or 0
	Bias   uint64 // run-time less link-time addresses
	Caller uint64 // the word at Pos, or 0
	Cost   uint64 // how many ns the hit itself took, or 0
	// Helper says that the site is no part of a traced call of Func.
	Helper bool
	// Sample is what the stack is walked from.
	Sample *perfdata.Record

	// goroutine is set for Go code. Its stack moves, so Pos is then the
	// address plus shift, which counts it from the stack's upper end.
	goroutine *track
	shift     uint64
}

// InGoroutine moves a hit in Go code to the track of goroutine g, if it is on that one's stack.
func (p *Pairer) InGoroutine(h *Hit, g, stackTop uint64) {
	const maxGoStack, origin = 1 << 31, 1 << 62
	if g != 0 && stackTop-h.Pos < maxGoStack {
		h.goroutine, h.shift = p.goroutineTrack(h.Thread, g), origin-stackTop
		h.Pos, h.goroutine.shift = h.Pos+h.shift, h.shift
	}
}

// nearest returns the open call with the lowest position that is at least pos,
// of all that the thread could be inside.
func (h *Hit) nearest(pos uint64) *call {
	if h.goroutine != nil {
		return h.goroutine.nearest(pos, nil)
	}
	t := h.Thread
	best := t.running.nearest(pos, nil)
	if t.home != t.running {
		best = t.home.nearest(pos, best)
	}
	if proc := t.process; len(proc.fibers) > 0 {
		// One fiber's stack may be an array on another's.
		const nesting = 2
		i := proc.fiberIndex(pos)
		for _, k := range proc.fibers[i:min(i+nesting, len(proc.fibers))] {
			best = k.nearest(pos, best)
		}
	}
	return best
}

// top returns the innermost call on the stack that the thread last ran on, or nil.
func (h *Hit) top() *call {
	k := h.goroutine
	if k == nil {
		k = h.Thread.running
	}
	if k == nil {
		return nil
	}
	return k.top
}

// open returns the innermost call at the hit's position, or nil.
func (h *Hit) open() *call {
	c := h.top()
	if c == nil || c.pos != h.Pos {
		c = h.nearest(h.Pos)
	}
	if c == nil || c.pos != h.Pos {
		return nil
	}
	return c
}

// Charge adds the cost of a hit that neither starts nor ends a call to the call that it is in.
func (h *Hit) Charge() {
	if c := h.top(); c != nil {
		c.cost += h.Cost
	}
}
