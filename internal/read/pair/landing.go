package pair

import (
	"path"
	"strings"
)

// Landed handles a hit where an exception, a panic or longjmp resumes a function. Its Pos is rsp.
// The calls below that are unwound, and they have lasted until now.
func (p *Pairer) Landed(h *Hit) {
	k, outer := h.landsOn()
	if k == nil || k.top == outer {
		return
	}
	p.use(h.Thread, k)
	// Inside a function that can catch without a hit, a call may have been over long ago.
	var doubted *call
	for c := k.top; c != outer; c = c.parent {
		if c.isCallback(h) || c.anyCover(h, func(cover *Cover, bias uint64) bool { return cover.blindAt(c.ret - 1 - bias) }) {
			doubted = c
		}
	}
	for linkRan := false; k.top != outer; {
		c := k.top
		ran := doubted == nil && (linkRan || c.wasRunning(h))
		if c == doubted {
			doubted = nil
		}
		if linkRan = ran && c.links > 0; ran {
			p.pop(k, EndUnwound, timed, 0)
		} else {
			p.abandon(k, EndUnwound)
		}
	}
	h.Charge()
}

// isCallback reports whether c was called by an object that may have no sites at its landings, as when Lua calls
// a C function. The C library does not count, since it catches nothing that a callback or a signal handler throws.
func (c *call) isCallback(h *Hit) bool {
	space := h.Thread.process.space
	caller := space.At(c.ret - 1).Mapping
	if caller == nil {
		return false
	}
	if name := path.Base(caller.Path); strings.HasPrefix(name, "libc.so") || strings.HasPrefix(name, "libc-2.") || strings.HasPrefix(name, "ld-musl") {
		return false
	}
	holds := func(fn *Func, bias uint64) bool {
		m := space.At(fn.Start + bias).Mapping
		return m == nil || m.Path == caller.Path
	}
	root := c
	for root.links > 0 {
		root = root.parent
	}
	return !holds(h.Func, h.Bias) && !holds(root.fn, root.bias) && (root.parent == nil || !holds(root.parent.fn, root.parent.bias))
}

// landsOn returns the track of the stack that a landing is on, and the innermost call that goes on there. Both may be nil.
func (h *Hit) landsOn() (*track, *call) {
	if c := h.above(h.Pos); c != nil {
		return c.track, c
	}
	if h.goroutine != nil {
		return h.goroutine, nil
	}
	k, reach := h.Thread.running, uint64(maxGap)
	if k == nil || k.top == nil || k.hidden {
		return nil, nil
	}
	// longjmp also serves to switch to a neighbouring stack, which leaves the calls on this one as they are.
	if k.kind != ownStack || len(h.Thread.process.fibers) > 0 {
		reach = minStack
	}
	if h.Pos-k.root.pos > reach {
		return nil, nil
	}
	return k, nil
}

// wasRunning reports whether c, which has no open link inside it, cannot have returned without a hit.
func (c *call) wasRunning(h *Hit) bool {
	switch {
	case c.hijacked:
		return !c.track.thread.pending.unsure
	case c.fn.Returns != ReturnsInsn:
		return false
	}
	return !c.jumped || c.endIsSeen(h)
}
