package pair

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// finding is what a walk of a sample's stack shows about the open calls.
type finding struct {
	// parent is the innermost open call that the walk proved to be running.
	parent *call
	ending stackwalk.Ending // if there is none
	// reach is a position below which the stack holds no call that is still running.
	reach uint64
	stack *stackwalk.Stack
}

// walk follows the hit's stack outwards until it meets an open call,
// whose stack is then the rest. reach is as in finding, before the walk.
func (p *Pairer) walk(h *Hit, probe *stackwalk.Probe, reach uint64, wantStack bool) finding {
	found := finding{reach: reach}
	if h.nearest(0) == nil { // there is no call to meet
		whole := h.Thread.process.space.Whole(h.Sample, probe)
		if found.ending = whole.Ending; whole.Reach != 0 {
			found.reach = whole.Reach + h.shift
		}
		if wantStack {
			found.stack = whole.Stack
		}
		return found
	}
	w := h.Thread.process.space.Walk(h.Sample, probe)
	for w.Next() {
		if w.SP == 0 {
			continue
		}
		found.reach = w.SP + h.shift
		c, certain := h.owner(w)
		if c != nil && (found.parent == nil || found.parent.depth < c.depth) {
			found.parent = c
		}
		if certain && !c.headless {
			if wantStack && c.stack != nil {
				found.stack = w.Join(c.stack)
			}
			return found
		}
		if w.CFA != 0 && !h.mayContinue(w) {
			found.reach = w.CFA + h.shift
		}
	}
	found.ending = w.Ending()
	if wantStack {
		found.stack = w.Stack()
	}
	return found
}

// maxStale is how many open calls a frame of unknown position is compared with.
const maxStale = 64

// owner returns the open call whose frame the walk is at, if any. Unless it is
// certain, the call's stack must not be taken for the frame's.
func (h *Hit) owner(w *stackwalk.Walker) (c *call, certain bool) {
	// A call lasts until its slot is used to return, even if it has jumped to an untraced function.
	trampoline := w.Return != 0 && h.Thread.process.space.Trampoline(w.Return)
	if w.CFA != 0 {
		pos := w.CFA - 8 + h.shift
		if c = h.nearest(pos); c == nil || c.pos != pos {
			return nil, false
		}
		if c.holds(w.Loc) || c.hijacked && (trampoline || w.FromChain && w.Return == c.ret) ||
			c.jumped && w.Return != 0 && (trampoline || w.Return == c.ret) {
			return c, true
		}
		return nil, false
	}
	first := h.nearest(w.SP + h.shift)
	if first == nil || first.pos-(w.SP+h.shift) > maxGap {
		return nil, false
	}
	for c = first; c != nil && first.depth-c.depth < maxStale; c = c.parent {
		// A kernel that repairs its chain can be misled by uretprobes that longjmp left behind.
		if c.holds(w.Loc) && (c.hijacked || w.Return == 0 || w.Return == c.ret || trampoline) {
			return c, true
		}
	}
	if (first.hijacked || first.jumped) && w.Return != 0 && w.Return == first.ret {
		// Either it has jumped here, or the same call site has called this function as well.
		return first, false
	}
	return nil, false
}

// mayContinue reports whether the walk's frame may be an untraced function that
// an open call has jumped to.
func (h *Hit) mayContinue(w *stackwalk.Walker) bool {
	pos := w.CFA - 8 + h.shift
	c := h.nearest(pos)
	return w.Return == 0 && c != nil && c.pos == pos && (c.hijacked || c.jumped)
}

// holds reports whether loc is in c's function.
func (c *call) holds(loc *stackwalk.Location) bool {
	if c.fn.Ranges == nil {
		return loc.Mapping != nil && c.fn.Symbol != "" && loc.Mapping.Path == c.fn.Object && loc.Symbol().Symbol == c.fn.Symbol
	}
	return c.fn.contains(loc.PC() - c.bias)
}

// above returns the call that a position is inside, judging by distance alone.
func (h *Hit) above(pos uint64) *call {
	c := h.nearest(pos)
	if c == nil || h.goroutine != nil {
		return c
	}
	if gap := c.pos - pos; gap > maxGap || gap > minStack && c.track.kind == fiberStack {
		return nil
	}
	return c
}

// settle returns the track for a new call at h, after it has ended the calls
// that the finding shows to be over.
func (p *Pairer) settle(h *Hit, found *finding) *track {
	parent := found.parent
	if parent == nil && found.ending == stackwalk.CutSignal {
		return p.interrupted(h)
	}
	if parent == nil && found.ending == stackwalk.Cut {
		parent = h.above(found.reach)
	}
	switch {
	case parent != nil:
		p.endAbove(parent)
		return parent.track
	case h.goroutine != nil:
		p.endTrack(h.goroutine, EndUnwound)
		return h.goroutine
	case found.ending == stackwalk.ThreadRoot:
		return p.restartHome(h)
	case found.ending == stackwalk.FiberRoot:
		if c := h.nearest(h.Pos); c != nil && c.pos < found.reach {
			p.endTrack(c.track, EndUnwound)
		}
		return p.newTrack(h.Thread, fiberStack)
	}
	// Nothing is above. Calls just below are on this stack, and so are over.
	t := h.Thread
	for _, k := range [...]*track{t.running, t.home} {
		if k == nil || k.top == nil || k.root.pos >= found.reach {
			continue
		}
		// A program that switches stacks gets no uretprobes.
		if k.root.pos+minStack >= h.Pos || k.root.hijacked && k.root.pos+maxGap >= h.Pos {
			p.endTrack(k, EndUnwound)
		}
	}
	if home := p.homeTrack(t); home.top == nil {
		return home
	}
	return p.newTrack(t, fiberStack)
}

// restartHome returns the thread's own track for a call that has no traced caller.
func (p *Pairer) restartHome(h *Hit) *track {
	t := h.Thread
	if k := t.home; k != nil && k.top != nil && max(k.root.pos, h.Pos)-min(k.root.pos, h.Pos) > maxGap {
		// Those calls were on another stack all along.
		k.kind, t.home = fiberStack, nil
		t.process.park(k)
	}
	p.endTrack(t.home, EndUnwound)
	return p.homeTrack(t)
}

// interrupted returns the track for a call in a signal handler, where the sample
// does not hold the interrupted registers. The handler may be on a stack of its
// own, so its position says little about the other calls.
func (p *Pairer) interrupted(h *Hit) *track {
	top := h.top()
	if top == nil {
		if h.goroutine != nil {
			return h.goroutine
		}
		return p.homeTrack(h.Thread)
	}
	k := top.track
	if c := k.nearest(h.Pos, nil); c != nil && c.pos == h.Pos {
		p.endAbove(c)
		for k.top != nil && k.top.pos == h.Pos {
			p.abandon(k, EndUnwound)
		}
	}
	for k.top != nil && k.top.fn.Returns == ReturnsUnseen && k.top.pos <= h.Pos && h.Pos-k.top.pos < minStack {
		p.abandon(k, EndUnseen)
	}
	if k.top == nil && k.kind == fiberStack {
		return p.newTrack(h.Thread, fiberStack)
	}
	return k
}
