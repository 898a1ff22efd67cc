package pair

import "github.com/gouprobe/gouprobe/internal/read/stackwalk"

// The methods here pair hits of which no stack position is known, by their order alone.

// EnterInOrder opens a call of unknown position inside the thread's innermost one.
func (p *Pairer) EnterInOrder(h *Hit, entry *stackwalk.Location, hasStack bool) *Step {
	// Calls that longjmp left pile up until a call around them returns.
	const maxDepth = 1 << 16
	k := p.homeTrack(h.Thread)
	if k.top != nil && k.top.depth == maxDepth {
		p.endTrack(k, EndUnseen)
	}
	c := p.push(h.Thread, k, h.Func, 0, h.Bias)
	c.dropped = c.depth >= maxPending
	if hasStack && p.Stacks {
		c.stack = h.Thread.process.space.Whole(h.Sample, &stackwalk.Probe{Hit: true, Entry: entry}).Stack
	}
	return p.emitEnter(h.Thread, c)
}

// LeaveInOrder ends the innermost call of h's function that the kernel can report.
func (p *Pairer) LeaveInOrder(h *Hit) *Step {
	k := p.homeTrack(h.Thread)
	var match, deep *call
	for c := k.top; c != nil && match == nil; c = c.parent {
		switch {
		case c.fn != h.Func:
		case !c.dropped:
			match = c
		case deep == nil:
			deep = c
		}
	}
	switch {
	case match == nil && deep != nil:
		match = deep // calls that longjmp left made it look deeper than it is
		deep = nil
	case match == nil:
		match = p.push(h.Thread, k, h.Func, 0, h.Bias)
		match.headless = true
		p.emitEnter(h.Thread, match)
	}
	p.use(h.Thread, k)
	p.endAbove(match)
	match.ret = h.Caller
	// After a longjmp the kernel may have had room for deep, and then this return is its.
	match.unsure = deep != nil
	return p.pop(k, EndReturn, timed, 0)
}
