package plan

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Registers that must hold at the site what they held at the entry, for unwinding and to find g.
var (
	keptInC  = x86.Regs(x86.SP, x86.BP, x86.BX, x86.R12, x86.R13, x86.R14, x86.R15)
	keptInGo = x86.Regs(x86.SP, x86.BP, x86.R14)
)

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
