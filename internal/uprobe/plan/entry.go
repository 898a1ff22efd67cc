package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

const (
	// maxMove bounds the instructions that run before the entry probe, and so go untimed.
	maxMove = 48
	// maxPushed bounds Site.Pushed, because a slice must reach past that many bytes.
	maxPushed = 1024
)

// Registers that must hold at the site what they held at the entry, for unwinding and to find g.
var (
	keptInC  = x86.Regs(x86.SP, x86.BP, x86.BX, x86.R12, x86.R13, x86.R14, x86.R15)
	keptInGo = x86.Regs(x86.SP, x86.BP, x86.R14)
)

// entrySite chooses the cheapest instruction that runs once for each run of Insts[head].
func (p *Planner) entrySite(b *flow.Body, head int, req Request) (Site, error) {
	state := newPrologue(p, b)
	var best Site
	found, valuesLost := false, false
	for i := head; i < min(len(b.Insts), head+maxMove); i++ {
		in := &b.Insts[i]
		if i > head && (in.Targeted || in.Addr != b.Insts[i-1].Next()) {
			break
		}
		// One stepped probe on the way out is cheaper than one at each end.
		better := !found || emulated(&in.Inst) ||
			req.Returns == probetab.ReturnsInsn && (in.Role == flow.Returns || in.Flow == x86.IndirectJump && in.Role != flow.Stays)
		if better && p.canBeEntrySite(b, in, state.pushed, req) {
			if p.enteredBetween(b, head, i) {
				break
			}
			site, ok := state.site(in, req)
			if valuesLost = !ok; valuesLost {
				break
			}
			if best, found = site, true; !site.Stepped {
				break
			}
		}
		// The site should come before any access that may fault, so that a call that crashes is still
		// seen. It moves past one if no site has been found yet, or if the request allows that.
		if !state.advance(in, !found || req.PastLoads && !b.Effects(in).Stores) {
			break
		}
	}
	switch {
	case found:
		return best, nil
	case valuesLost:
		return Site{}, ErrValues
	}
	if err := probeable(b, &b.Insts[head]); err != nil {
		return Site{}, fmt.Errorf("%w, and no later one can stand in for it", err)
	}
	if b.Insts[head].Calls() && p.Shadow != ShadowOff {
		return Site{}, errors.New("it starts with a call, where a probe would crash a program with shadow stacks")
	}
	return Site{}, errors.New("its first instruction belongs to another symbol or to a USDT marker")
}

// canBeEntrySite reports whether in can be the entry site, given that it runs once per call.
func (p *Planner) canBeEntrySite(b *flow.Body, in *flow.Inst, pushed int64, req Request) bool {
	switch {
	case unprobeable(&in.Inst) != "", p.file.FuncAt(in.Addr) != b.Func, in.Nop() && p.isMarker(in.Addr), in.Calls() && p.Shadow != ShadowOff:
		return false
	case pushed == 0:
		// Even a call will do: the kernel replaces the return address (prepare_uretprobe) before it
		// runs the probed instruction.
		return true
	case req.Returns == probetab.ReturnsUretprobe:
		return false
	case in.Is(0x55) && in.Len == 1:
		// At a push %rbp the kernel takes the top of the stack for the caller (is_uprobe_at_func_entry).
		return false
	case b.Func.Go:
		return true
	}
	rule, ok := p.file.CFI().Rule(in.Addr)
	return !ok || rule.ReturnAddressAt(pushed)
}

// isMarker reports whether a USDT marker is at v. The kernel refuses two probes at one address
// whose semaphores differ (alloc_uprobe).
func (p *Planner) isMarker(v addr.Virt) bool {
	if p.markers == nil {
		p.markers = map[addr.Virt]bool{}
		markers, _ := p.file.Markers() // those after a damaged note cannot be probed either
		for _, m := range markers {
			p.markers[m.Addr] = true
		}
	}
	return p.markers[v]
}

// enteredBetween reports whether other code may jump to an instruction after Insts[head], up to and
// including Insts[site].
func (p *Planner) enteredBetween(b *flow.Body, head, site int) bool {
	for i := head + 1; i <= site; i++ {
		if v := b.Insts[i].Addr; p.file.FuncAt(v) != b.Func || p.code.Entered(b.Func, v) {
			return true
		}
	}
	return false
}

// prologue is what the instructions before a site have done.
type prologue struct {
	planner *Planner
	body    *flow.Body
	pushed  int64
	holds   [16]x86.Reg // whose entry value each register holds, or x86.NoReg
	valid   x86.RegSet  // the registers that point to a global or a thread-local variable
	stored  bool        // memory outside the new frame has changed
	faults  []Site      // as in Site
}

func newPrologue(p *Planner, b *flow.Body) prologue {
	s := prologue{planner: p, body: b}
	for r := range s.holds {
		s.holds[r] = x86.Reg(r)
	}
	return s
}

// site returns the entry site at in. It reports false if a register or memory that req needs has
// changed by then.
func (s *prologue) site(in *flow.Inst, req Request) (Site, bool) {
	site := Site{Addr: in.Addr, Pushed: s.pushed, Stepped: !emulated(&in.Inst), Faults: slices.Clip(s.faults)}
	var held x86.RegSet
	for r := range site.Holder {
		site.Holder[r] = x86.Reg(r)
	}
	for r, value := range s.holds {
		if value == x86.NoReg {
			continue
		}
		if held |= x86.Regs(value); s.holds[value] != value {
			site.Holder[value] = x86.Reg(r)
		}
	}
	const general = 1<<16 - 1
	return site, req.Need&general&^held == 0 && (!req.NeedStack || !s.stored)
}

// advance accounts for in, and reports whether the site may move beyond it.
func (s *prologue) advance(in *flow.Inst, mayFault bool) bool {
	if in.Flow != x86.Next {
		return false
	}
	effects := s.body.Effects(in)
	if !effects.Known {
		return false
	}
	if by, ok := in.Grows(); ok {
		s.pushed += by
		return s.pushed >= 0 && s.pushed <= maxPushed
	}
	kept := keptInC
	if s.body.Func.Go {
		kept = keptInGo
	}
	if effects.Writes&kept != 0 || effects.Accesses && !s.access(in, effects.Stores, mayFault) {
		return false
	}

	dst, src, move := in.Move()
	moved := x86.NoReg
	if move && src != x86.SP {
		moved = s.holds[src]
	}
	for r := range s.holds {
		if effects.Writes.Has(x86.Reg(r)) {
			s.holds[r] = x86.NoReg
		}
	}
	s.valid &^= effects.Writes
	if move {
		s.holds[dst] = moved
	} else if v, ok := in.Fixed(in.Addr); ok && in.Base == x86.IP && in.Wide &&
		(in.Lea() || in.Load() && s.planner.code.InGOT(v)) {
		s.valid |= x86.Regs(in.Reg)
	}
	return true
}

// access accounts for a memory access, and reports whether the site may move beyond it.
func (s *prologue) access(in *flow.Inst, stores, mayFault bool) bool {
	if in.Based(x86.SP) {
		// A store is at most 16 bytes wide without VEX; EVEX also scales its displacement.
		above := int64(in.Disp) - s.pushed
		return !stores || in.Encoding == x86.Legacy && above < 0 || in.Encoding == x86.VEX && above <= -32
	}
	s.stored = s.stored || stores
	if in.ThreadLocal() || in.Base == x86.IP ||
		in.Index == x86.NoReg && in.Base != x86.NoReg && s.valid.Has(in.Base) || s.isGlobal(in) {
		return true
	}
	if mayFault {
		here, _ := s.site(in, Request{}) // any value that a later site has is also available here
		s.faults = append(s.faults, Site{Addr: here.Addr, Pushed: here.Pushed, Holder: here.Holder})
	}
	return mayFault
}

// isGlobal reports whether in names a variable by its absolute address.
func (s *prologue) isGlobal(in *flow.Inst) bool {
	v, fixed := in.Fixed(in.Addr)
	return fixed && v >= 0x10000 && s.planner.file.SectionAt(v) != ""
}
