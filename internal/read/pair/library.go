package pair

import "github.com/gouprobe/gouprobe/internal/read/stackwalk"

// A call into a library has no site in its own code. To pairing it is a call that jumps to untraced
// code at once, and so it ends at the site at its return address.

// EnterLibrary is Enter for a library call, whose site has the link-time address at. [Pairer.LeaveIfUnseen] must follow.
func (p *Pairer) EnterLibrary(h *Hit, at uint64, entry *stackwalk.Location) *Step {
	if h.Func.jump == nil {
		h.Func.jump = &Jump{Import: h.Func.Symbol}
	}
	// The site may be on the jump of a traced function, and come before that function's own.
	if c := h.open(); c != nil && c.bias == h.Bias && c.fn.contains(at) {
		p.endAbove(c)
		c.jumped, c.target, c.jump = true, 0, h.Func.jump
	}
	step := p.Enter(h, entry)
	c := h.top()
	c.jumped, c.jump = true, h.Func.jump
	return step
}

// LeaveIfUnseen ends the library call that h has entered, unless its return will have a hit. Nothing
// could tell whether a later call is inside it.
func (p *Pairer) LeaveIfUnseen(h *Hit) {
	c := h.top()
	filtered := func(cover *Cover, bias uint64) bool {
		return cover != nil && cover.Filtered[c.ret-bias] && !cover.blindAt(c.ret-1-bias)
	}
	if c.fn.Returns == ReturnsUnseen || !c.returnIsSeen(nil) && !c.anyCover(nil, filtered) {
		p.pop(c.track, EndUnseen, untimed, 0)
	}
}
