package pair

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// A call that jumps to another function stays open, and that function's call is a link inside it. All
// links of such a chain have one position and one return address, and one return ends them all.
//
// If the jump leads to untraced code, the return may have no sample. The same call instruction may then
// call another function, whose entry looks just like a link's. So a link is made only on evidence.

// Jump is what a site knows about its tail call, beside the address.
type Jump struct {
	Import   string // the symbol that it leads to by way of the loader, or ""
	ToTraced bool   // it is sure to lead to the entry of a traced function
}

// tail is a call's part in a chain.
type tail struct {
	jumped bool
	// stillRan says that its link was found to be unwound or open, and so it is too.
	stillRan bool
	// folded says that it ends at its jump. See maxLinks.
	folded bool
	links  int32  // how many calls of the chain are around it
	target uint64 // the run-time address of the latest jump's target, or 0
	jump   *Jump  // set if jumped is
}

// maxLinks is the length from which a chain grows only by functions that it does not hold yet. Their
// first calls give the right totals, since recursion counts once. Each other call makes way for the next.
const maxLinks = 16

// Closed is a call that has ended with the return of the code that it had jumped to.
type Closed struct {
	Step int // its index in the batch
	Func *Func
}

// HasClosed reports whether TakeClosed has any.
func (p *Pairer) HasClosed() bool { return len(p.closed) > 0 }

// TakeClosed returns the calls that the latest hit has ended in that way.
func (p *Pairer) TakeClosed() []Closed {
	closed := p.closed
	p.closed = closed[:0]
	return closed
}

// Jumped handles a jump out of a function. target is a run-time address, or 0 if it is not known.
func (p *Pairer) Jumped(h *Hit, target uint64, jump *Jump) {
	c, t := h.open(), h.Thread
	switch {
	case c != nil && (c.fn == h.Func || c.leadsInto(h)):
		p.use(t, c.track)
		p.endAbove(c)
		c.jumped, c.target, c.jump, c.cost = true, target, jump, c.cost+h.Cost
	case h.Helper, c != nil && c.jumped, t.jumpedAt == h.Pos:
		h.Charge()
	default:
		p.leaveHeadless(h, EndTail)
		t.jumpedAt = h.Pos
	}
}

// MayHaveJumped is like Jumped, for an indirect jump that may also stay in its function.
func (p *Pairer) MayHaveJumped(h *Hit, target uint64, jump *Jump) {
	// Only an open call can tell whether rsp is as at the entry.
	if c := h.open(); c != nil && (c.fn == h.Func || c.leadsInto(h)) && !h.staysInFunc(target) {
		p.Jumped(h, target, jump)
	} else {
		h.Charge()
	}
}

// staysInFunc reports whether a jump from h, to a run-time address or else 0, is known to stay in its call.
func (h *Hit) staysInFunc(target uint64) bool {
	linked := target - h.Bias
	return target != 0 && linked != h.Func.Start && h.Func.contains(linked)
}

// leadsInto reports whether c has jumped to the function of h.
func (c *call) leadsInto(h *Hit) bool {
	if !c.jumped {
		return false
	}
	symbol, _, _ := strings.Cut(h.Func.Symbol, "@")
	return c.target != 0 && h.Func.contains(c.target-h.Bias) || c.jump.Import != "" && c.jump.Import == symbol
}

// unknownJump stands for one that had no site.
var unknownJump = &Jump{}

// jumperTo returns the call that has jumped to the entry h, or nil. chained says that the return
// address is a uretprobe's trampoline, which proves a jump. h then gets its real return address.
func (p *Pairer) jumperTo(h *Hit, chained bool) *call {
	if !chained {
		c := h.top()
		if c.fn.Library && h.Func.Library {
			return nil // the same instruction has called again
		}
		if c.pos == h.Pos && c.ret == h.Caller && c.ret != 0 && !c.hijacked && (c.jump.ToTraced || c.leadsInto(h) || c.returnIsSeen(h)) {
			return c
		}
		return nil
	}
	if h.Caller = 0; h.Thread.pending.at(h.Pos) != nil {
		h.Caller = h.Thread.pending.at(h.Pos).ret
	}
	c := h.open()
	if c != nil {
		p.endAbove(c)
		if !c.jumped {
			c.jumped, c.jump = true, unknownJump
		}
	}
	return c
}

// stackAfterJump returns the stack at the entry h, whose callers are those of the call that has jumped there.
func (p *Pairer) stackAfterJump(h *Hit, jumper *call, entry *stackwalk.Location) *stackwalk.Stack {
	switch s := jumper.stack; {
	case s != nil && s.Caller != nil:
		return p.unwinder.Call(entry, s.Caller.Loc, s.Caller)
	case !p.Stacks:
		return nil
	}
	probe := &stackwalk.Probe{Hit: true, SP: h.SP, Slot: h.Pos - h.shift, Caller: h.Caller, Entry: entry}
	return p.walk(h, probe, h.Pos+1, true).stack
}

// fold returns the call that the next link goes inside: the innermost, unless that has to make way.
func (p *Pairer) fold(h *Hit, c *call) *call {
	if !c.folded {
		return c
	}
	p.use(h.Thread, c.track)
	p.pop(c.track, EndTail, selfTimed, 0)
	return c.parent
}

// linkTo makes a new call the next link after its parent.
func (c *call) linkTo(parent *call) {
	c.links, c.leaps = parent.links+1, parent.leaps
	if c.links < maxLinks || c.hijacked { // the kernel bounds those
		return
	}
	kept := c.fn.kept
	if kept == nil || kept == c || kept.ended || kept.fn != c.fn || kept.track != c.track || kept.pos != c.pos {
		for kept = parent; kept.fn != c.fn && kept.links > 0; {
			kept = kept.parent
		}
	}
	if c.folded = kept.fn == c.fn; c.folded {
		c.fn.kept = kept
	}
}

// returnFromChain ends c, which is the innermost call, and the links around it. It returns c's step.
func (p *Pairer) returnFromChain(c *call, end End, hit uint64) *Step {
	k := c.track
	if c.links == 0 || c.parent.hijacked {
		return p.pop(k, end, timed, hit)
	}
	p.pop(k, end, timed, 0)
	own := len(p.batch.Steps) - 1
	p.closeChain(k, hit)
	return &p.batch.Steps[own]
}

// closeChain ends the innermost call of k, which has jumped, and the links around it. It stops at one with a
// uretprobe, whose own hit comes next.
func (p *Pairer) closeChain(k *track, hit uint64) {
	for more := !k.top.hijacked; more; {
		if more = k.top.links > 0 && !k.top.parent.hijacked; more {
			p.closeLink(k, 0)
		} else {
			p.closeLink(k, hit)
		}
	}
}

func (p *Pairer) closeLink(k *track, hit uint64) {
	p.closed = append(p.closed, Closed{len(p.batch.Steps), k.top.fn})
	end := EndTail
	if k.top.fn.Library {
		end = EndReturn
	}
	p.pop(k, end, timed, hit)
}

// Resumed handles a hit at a return address, whose Pos is rsp. It ends the chain that has just returned there, if any.
func (p *Pairer) Resumed(h *Hit, at uint64) {
	h.Pos -= 8
	c := h.open()
	h.Pos += 8
	if c == nil || c.ret != at || c.hijacked || !c.jumped && (c.links == 0 || c.fn.Returns != ReturnsUnseen) || h.Func.Cover.blindAt(at-1-h.Bias) {
		h.Charge()
		return
	}
	k := c.track
	p.use(h.Thread, k)
	if p.endAbove(c); !c.jumped {
		p.abandon(k, EndUnseen)
	}
	p.closeChain(k, h.Cost)
}
