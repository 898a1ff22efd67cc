package flow

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Without a PLT, compilers load a function's address from the GOT once and then call it through a
// register. This file proves which calls those are.

// holders are the registers that have the word of a GOT slot before an instruction.
type holders struct {
	reached   bool
	must, may x86.RegSet // on all paths, and on some
}

// slotFollower follows the words of GOT slots through one body.
type slotFollower struct {
	*Body
	writes []x86.RegSet // by each instruction
	// pinned are the instructions that an indirect jump may lead to, and foreign those that can be reached from anywhere.
	pinned, foreign []int

	before []holders
	work   []int
}

func newSlotFollower(b *Body) *slotFollower {
	f := &slotFollower{Body: b, writes: make([]x86.RegSet, len(b.Insts)), foreign: []int{0}}
	var arrivals Arrivals
	b.FindArrivals(&arrivals)
	dispatches := false
	for i := range b.Insts {
		in := &b.Insts[i]
		switch dispatches = dispatches || mayStay(in); {
		case in.Calls(), in.Syscall():
			f.writes[i] = x86.CallerSaved
		case in.Flow == x86.Next || in.Flow == x86.OtherJump:
			e := b.Effects(in)
			if f.writes[i] = e.Writes; !e.Known { // it may have operands that it does not name
				f.writes[i] |= x86.Regs(x86.AX, x86.CX, x86.DX, x86.SI, x86.DI)
			}
		}
	}
	for i, at := range arrivals.At {
		switch afterCall := i > 0 && b.Insts[i-1].Calls() && b.Insts[i-1].Next() == b.Insts[i].Addr; {
		case !at.Pinned || i == 0 || afterCall && !at.Indirect:
		case dispatches:
			f.pinned = append(f.pinned, i)
		default:
			f.foreign = append(f.foreign, i)
		}
	}
	landings, _ := b.Landings()
	for _, l := range landings {
		if !l.Usual {
			f.foreign = append(f.foreign, b.Index(l.Addr))
		}
	}
	return f
}

// mayStay reports whether an instruction is an indirect jump that may lead to its own function.
func mayStay(in *Inst) bool {
	return in.Via != x86.NoReg && in.Role != Leaves || in.Flow == x86.IndirectJump && in.Role != Leaves
}

// follow returns the instructions that are sure to call or jump to a slot's function through a register.
// escapes says that the address has other uses too.
func (f *slotFollower) follow(slot addr.Virt) (calls []int, escapes bool) {
	f.before = append(f.before[:0], make([]holders, len(f.Insts))...)
	for _, i := range f.foreign {
		f.arrive(i, holders{})
	}
	f.spread(slot)
	for i := range f.Insts {
		if !f.before[i].reached && !f.Insts[i].Nop() {
			f.arrive(i, holders{})
			f.spread(slot)
		}
	}
	for i, h := range f.before {
		in := &f.Insts[i]
		if (in.Flow == x86.IndirectCall || in.Flow == x86.IndirectJump) && in.RM != x86.NoReg && h.must.Has(in.RM) {
			calls, h.may = append(calls, i), h.may&^x86.Regs(in.RM)
		}
		escapes = escapes || h.may != 0 && f.uses(in, h.may)
	}
	return calls, escapes
}

func (f *slotFollower) arrive(i int, h holders) {
	old := f.before[i]
	if h.reached = true; old.reached {
		h.must, h.may = h.must&old.must, h.may|old.may
	}
	if h != old {
		f.before[i], f.work = h, append(f.work, i)
	}
}

func (f *slotFollower) spread(slot addr.Virt) {
	for len(f.work) > 0 {
		i := f.work[len(f.work)-1]
		f.work = f.work[:len(f.work)-1]
		in, h := &f.Insts[i], f.after(i, slot)
		if in.To >= 0 {
			f.arrive(int(in.To), h)
		}
		if mayStay(in) {
			for _, to := range f.pinned {
				f.arrive(to, h)
			}
		}
		ends := in.Flow == x86.Jump || in.Flow == x86.IndirectJump || in.Flow == x86.Return || in.Flow == x86.Trap || in.Callee != nil && in.Calls() && in.Callee.noReturn
		if !ends && i+1 < len(f.Insts) && f.Insts[i+1].Addr == in.Next() {
			f.arrive(i+1, h)
		}
	}
}

// after returns the holders after Insts[i].
func (f *slotFollower) after(i int, slot addr.Virt) holders {
	in, old := &f.Insts[i], f.before[i]
	h := holders{must: old.must &^ f.writes[i], may: old.may &^ f.writes[i]}
	if v, fixed := in.Fixed(in.Addr); fixed && v == slot && in.Load() {
		h.must, h.may = h.must|x86.Regs(in.Reg), h.may|x86.Regs(in.Reg)
	} else if dst, src, ok := in.Move(); ok && in.Wide {
		if old.must.Has(src) {
			h.must |= x86.Regs(dst)
		}
		if old.may.Has(src) {
			h.may |= x86.Regs(dst)
		}
	} else if in.Flow == x86.Next && old.may&f.writes[i] != 0 && !f.Effects(in).Known {
		h.may = old.may &^ f.Effects(in).Writes // the rest of the writes is a guess
	}
	return h
}

var argumentRegs = x86.Regs(x86.DI, x86.SI, x86.DX, x86.CX, x86.R8, x86.R9)

// uses reports whether an instruction may store, pass on or call what one of some registers holds.
func (f *slotFollower) uses(in *Inst, held x86.RegSet) bool {
	has := func(r x86.Reg) bool { return r < x86.IP && held.Has(r) }
	_, _, moves := in.Move()
	switch {
	case in.Role == Returns:
		return held&x86.Regs(x86.AX, x86.DX) != 0
	case in.Role != Stays:
		return has(in.RM) || has(in.Via) || held&argumentRegs != 0
	case moves:
		return false
	case in.Is(0x89), in.Map == 0 && in.Op&0xf8 == 0x50: // a store or a push
		return has(in.Reg)
	case in.Is(0x87): // xchg
		return has(in.Reg) || has(in.RM)
	}
	// cmov, or a move to a vector register
	return in.Wide && has(in.RM) && (in.Map == 1 && (in.Op&0xf0 == 0x40 || in.Op == 0x6e) || in.Map == 3 && in.Op == 0x22) ||
		in.Map == 1 && in.Op&0xf0 == 0x40 && has(in.Reg)
}
