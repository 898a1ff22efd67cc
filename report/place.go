package report

import (
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/unwind"
)

// finding is what a walk of a sample's stack shows about the open calls.
type finding struct {
	// parent is the innermost open call that the walk proved to be running.
	parent *Call
	ending stackwalk.Ending // if there is none
	// reach is a position below which the stack holds no call that is still running.
	reach uint64
	stack *unwind.Stack
}

// walk follows the present sample's stack outwards until it meets an open call,
// whose stack is then the rest. reach is as in finding, before the walk.
func (r *Reader) walk(f *frame, probe *stackwalk.Probe, reach uint64, wantStack bool) finding {
	found := finding{reach: reach}
	if f.nearest(0) == nil { // there is no call to meet
		whole := f.thread.process.space.Whole(r.rec, probe)
		if found.ending = whole.Ending; whole.Reach != 0 {
			found.reach = whole.Reach + f.shift
		}
		if wantStack {
			found.stack = whole.Stack
		}
		return found
	}
	w := f.thread.process.space.Walk(r.rec, probe)
	for w.Next() {
		if w.SP == 0 {
			continue
		}
		found.reach = w.SP + f.shift
		c, certain := f.owner(w)
		if c != nil && (found.parent == nil || found.parent.Depth < c.Depth) {
			found.parent = c
		}
		if certain && !c.Headless {
			if wantStack && c.Stack != nil {
				found.stack = w.Join(c.Stack)
			}
			return found
		}
		if w.CFA != 0 && !f.mayContinue(w) {
			found.reach = w.CFA + f.shift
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
func (f *frame) owner(w *stackwalk.Walker) (c *Call, certain bool) {
	// With a uretprobe a call lasts until its slot is used to return, even if
	// it has jumped to an untraced function.
	trampoline := w.Return != 0 && f.thread.process.space.Trampoline(w.Return)
	if w.CFA != 0 {
		pos := w.CFA - 8 + f.shift
		if c = f.nearest(pos); c == nil || c.pos != pos {
			return nil, false
		}
		if c.holds(w.Loc) || c.hijacked && (trampoline || w.FromChain && w.Return == c.ret) {
			return c, true
		}
		return nil, false
	}
	first := f.nearest(w.SP + f.shift)
	if first == nil || first.pos-(w.SP+f.shift) > maxGap {
		return nil, false
	}
	for c = first; c != nil && first.Depth-c.Depth < maxStale; c = c.Parent {
		// A kernel that repairs its chain can be misled by uretprobes that longjmp left behind.
		if c.holds(w.Loc) && (c.hijacked || w.Return == 0 || w.Return == c.ret || trampoline) {
			return c, true
		}
	}
	if first.hijacked && w.Return != 0 && w.Return == first.ret {
		// Either it has jumped here, or the same call site has called this function as well.
		return first, false
	}
	return nil, false
}

// mayContinue reports whether the walk's frame may be an untraced function that
// an open call has jumped to.
func (f *frame) mayContinue(w *stackwalk.Walker) bool {
	pos := w.CFA - 8 + f.shift
	c := f.nearest(pos)
	return w.Return == 0 && c != nil && c.pos == pos && c.hijacked
}

// holds reports whether loc is in c's function.
func (c *Call) holds(loc *unwind.Location) bool {
	if c.fn.ranges == nil {
		return loc.Mapping != nil && c.fn.Symbol != "" && loc.Mapping.Path == c.fn.Object && loc.Symbol().Symbol == c.fn.Symbol
	}
	return c.fn.contains(loc.PC() - c.bias)
}

// above returns the call that a position is inside, judging by distance alone.
func (f *frame) above(pos uint64) *Call {
	c := f.nearest(pos)
	if c == nil || f.goroutine != nil {
		return c
	}
	if gap := c.pos - pos; gap > maxGap || gap > minStack && c.track.kind == fiberStack {
		return nil
	}
	return c
}

// settle returns the track for a new call at f, after it has ended the calls
// that the finding shows to be over.
func (r *Reader) settle(f *frame, found *finding) *track {
	parent := found.parent
	if parent == nil && found.ending == stackwalk.CutSignal {
		return r.interrupted(f)
	}
	if parent == nil && found.ending == stackwalk.Cut {
		parent = f.above(found.reach)
	}
	switch {
	case parent != nil:
		r.endAbove(parent)
		return parent.track
	case f.goroutine != nil:
		r.endTrack(f.goroutine, EndUnwound)
		return f.goroutine
	case found.ending == stackwalk.ThreadRoot:
		return r.restartHome(f)
	case found.ending == stackwalk.FiberRoot:
		if c := f.nearest(f.pos); c != nil && c.pos < found.reach {
			r.endTrack(c.track, EndUnwound)
		}
		return r.newTrack(f.thread, fiberStack)
	}
	// Nothing is above. Calls just below are on this stack, and so are over.
	t := f.thread
	for _, k := range [...]*track{t.running, t.home} {
		if k == nil || k.top == nil || k.root.pos >= found.reach {
			continue
		}
		// A program that switches stacks gets no uretprobes.
		if k.root.pos+minStack >= f.pos || k.root.hijacked && k.root.pos+maxGap >= f.pos {
			r.endTrack(k, EndUnwound)
		}
	}
	if home := r.homeTrack(t); home.top == nil {
		return home
	}
	return r.newTrack(t, fiberStack)
}

// restartHome returns the thread's own track for a call that has no traced caller.
func (r *Reader) restartHome(f *frame) *track {
	t := f.thread
	if k := t.home; k != nil && k.top != nil && max(k.root.pos, f.pos)-min(k.root.pos, f.pos) > maxGap {
		// Those calls were on another stack all along.
		k.kind, t.home = fiberStack, nil
		t.process.park(k)
	}
	r.endTrack(t.home, EndUnwound)
	return r.homeTrack(t)
}

// interrupted returns the track for a call in a signal handler, where the sample
// does not hold the interrupted registers. The handler may be on a stack of its
// own, so its position says little about the other calls.
func (r *Reader) interrupted(f *frame) *track {
	top := f.top()
	if top == nil {
		if f.goroutine != nil {
			return f.goroutine
		}
		return r.homeTrack(f.thread)
	}
	k := top.track
	if c := k.nearest(f.pos, nil); c != nil && c.pos == f.pos {
		r.endAbove(c)
		r.abandon(k, EndUnwound)
	}
	for k.top != nil && k.top.fn.returns == returnsUnseen && k.top.pos <= f.pos && f.pos-k.top.pos < minStack {
		r.abandon(k, EndUnseen)
	}
	if k.top == nil && k.kind == fiberStack {
		return r.newTrack(f.thread, fiberStack)
	}
	return k
}
