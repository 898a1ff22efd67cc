package flow

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Constants returns the numbers that r can hold at Insts[i], by any path. It returns nil if some
// path gives it anything else.
func (b *Body) Constants(i int, r x86.Reg) (values []uint64) {
	type question struct {
		before int
		reg    x86.Reg
	}
	asked, work := map[question]bool{}, []question{{i, r}}
	for len(work) > 0 {
		q := work[len(work)-1]
		if work = work[:len(work)-1]; asked[q] {
			continue
		}
		if asked[q] = true; q.before == 0 || len(asked) > 4*maxLookBack {
			return nil
		}
		for _, j := range b.predecessors(q.before) {
			in := &b.Insts[j]
			dst, value, constant := in.Constant()
			to, from, copies := copyOf(in)
			switch {
			case constant && dst == q.reg:
				values = append(values, value)
			case copies && to == q.reg:
				work = append(work, question{j, from})
			case b.writes(in, q.reg):
				return nil
			default:
				work = append(work, question{j, q.reg})
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// predecessors returns the instructions that can run just before Insts[i], but for those that throw.
func (b *Body) predecessors(i int) (found []int) {
	if above := &b.Insts[i-1]; above.Next() == b.Insts[i].Addr && above.Flow != x86.Jump && above.Flow != x86.IndirectJump && above.Flow != x86.Return {
		found = append(found, i-1)
	}
	for j := 0; b.Insts[i].Targeted && j < len(b.Insts); j++ {
		if in := &b.Insts[j]; int(in.To) == i || in.dispatches && b.Insts[i].inTable {
			found = append(found, j)
		}
	}
	return found
}

// copyOf is like Move, but also takes a copy of 32 bits.
func copyOf(in *Inst) (dst, src x86.Reg, ok bool) {
	wide := in.Inst
	wide.Wide = wide.Wide || wide.Prefixes&x86.PrefixOpSize == 0
	return wide.Move()
}

func (b *Body) writes(in *Inst, r x86.Reg) bool {
	switch {
	case in.Calls():
		return x86.CallerSaved.Has(r)
	case in.Syscall():
		return x86.Regs(x86.AX, x86.CX, x86.R11).Has(r)
	}
	return b.Effects(in).Writes.Has(r)
}
