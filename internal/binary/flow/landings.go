package flow

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file finds where a call goes on after the calls inside it have been unwound.

// Setjmps are the functions to whose return address longjmp leads.
var Setjmps = []string{"setjmp", "_setjmp", "__sigsetjmp", "sigsetjmp"}

// GoRecovery is the function at whose call Go's runtime resumes a frame that has recovered from a panic.
const GoRecovery = "runtime.deferreturn"

// Landing is an instruction at which an exception, a panic or longjmp resumes a function.
type Landing struct {
	Addr addr.Virt
	// Usual says that it also runs when nothing is unwound.
	Usual bool
	// From is the code whose exceptions land there. It is nil for what longjmp or a panic can reach from anywhere.
	From []addr.Range
}

// Landings returns the body's landings in the order of their addresses, and whether those are all.
func (b *Body) Landings() (found []Landing, all bool) {
	all = true
	add := func(v addr.Virt, usual bool, from ...addr.Range) {
		i := b.Index(v)
		if i >= 0 && b.Insts[i].Endbr() {
			i = b.Index(b.Insts[i].Next())
		}
		if i < 0 {
			all = false
			return
		}
		found = append(found, Landing{b.Insts[i].Addr, usual, from})
	}
	for _, v := range b.savedLabels {
		add(v, false)
	}
	for i := range b.Insts {
		switch in := &b.Insts[i]; {
		case in.Callee == nil || !in.Calls():
		case b.Func.Go && in.Callee.Is(GoRecovery):
			add(in.Addr, !in.orphan)
		case in.Callee.setjmp:
			add(in.Next(), true)
		}
	}
	for i := 0; i < len(b.parts) && !b.Func.Go; i++ {
		file := b.object.file
		if fde, ok := file.CFI().FDE(b.parts[i].Start); ok && fde.LSDA != 0 {
			read := landingPads(file.Bytes(fde.LSDA, maxBodyBytes), fde.LSDA, fde.Start, func(pad addr.Virt, calls addr.Range) { add(pad, false, calls) })
			all = all && read
		}
	}
	slices.SortFunc(found, func(a, b Landing) int { return cmp.Compare(a.Addr, b.Addr) })
	var merged []Landing
	for _, l := range found {
		switch last := len(merged) - 1; {
		case last < 0 || merged[last].Addr != l.Addr:
			merged = append(merged, l)
		case l.From == nil || merged[last].From == nil:
			merged[last].From = nil
		default:
			merged[last].From = append(merged[last].From, l.From...)
		}
	}
	return merged, all
}

// Index returns the index of the instruction at v, or -1.
func (b *Body) Index(v addr.Virt) int {
	part := func(v addr.Virt) int {
		return slices.IndexFunc(b.parts, func(r addr.Range) bool { return r.Contains(v) })
	}
	wanted := part(v)
	i, found := slices.BinarySearchFunc(b.Insts, v, func(in Inst, v addr.Virt) int {
		return cmp.Or(part(in.Addr)-wanted, cmp.Compare(in.Addr, v))
	})
	if !found {
		return -1
	}
	return i
}

// followSavedLabels decodes the code that only __builtin_longjmp or a goto from a nested function leads to.
// A function that prepares for either stores rsp. It also stores the label, or the nested function names it.
func (w *walker) followSavedLabels() error {
	for from, savesSP := 0, false; from < len(w.insts); {
		var labels []addr.Virt
		for ; from < len(w.insts); from++ {
			in := &w.insts[from]
			dst, src, move := in.Move()
			savesSP = savesSP || stores(in, x86.SP) || move && src == x86.SP && dst != x86.BP && w.storedSoon(from, dst)
			if v, ok := w.storedAddress(from); ok && v != w.body.Func.Entry() && w.partAt(v) != nil {
				labels = append(labels, v)
			}
		}
		if !savesSP {
			return nil
		}
		if len(labels) == 0 && !w.hasUnknownTargets {
			labels = w.enteredGaps()
		}
		for _, v := range labels {
			if w.mark(v) > 0 || w.mark(v) == 0 && w.startsCode(v) {
				w.body.savedLabels = append(w.body.savedLabels, v)
				w.work = append(w.work, block{v, w.likelyFrame(), orphaned})
			}
		}
		if err := w.drain(); err != nil {
			return err
		}
	}
	for _, v := range w.body.savedLabels {
		if m := w.mark(v); m > 0 {
			w.insts[m-1].Targeted = true
		}
	}
	return nil
}

func stores(in *Inst, r x86.Reg) bool { return in.Is(0x89) && in.Wide && in.Mem && in.Reg == r }

// storedSoon reports whether one of the instructions just after insts[i] stores r.
func (w *walker) storedSoon(i int, r x86.Reg) bool {
	const soon = 8
	for j := i + 1; j < min(len(w.insts), i+soon) && w.insts[j-1].Flow == x86.Next && w.insts[j-1].Next() == w.insts[j].Addr; j++ {
		// gcc stores two words at once, by way of a vector register.
		if in := &w.insts[j]; stores(in, r) || in.Wide && in.RM == r && (in.Map == 1 && in.Op == 0x6e || in.Map == 3 && in.Op == 0x22) {
			return true
		}
	}
	return false
}

// storedAddress returns the address that insts[i] puts in memory, or in a register that is then stored.
func (w *walker) storedAddress(i int) (addr.Virt, bool) {
	in := &w.insts[i]
	if in.Lea() {
		v, ok := in.Fixed(in.Addr)
		return v, ok && w.partAt(v) != nil && w.storedSoon(i, in.Reg)
	}
	if v := addr.Virt(in.Imm); w.absolute() && in.Imm > 0xffff && w.partAt(v) != nil {
		dst, _, constant := in.Constant()
		return v, in.Is(0xc7) && in.Wide && in.Mem || constant && w.storedSoon(i, dst)
	}
	return 0, false
}

// enteredGaps returns the starts of undecoded code that something refers to.
func (w *walker) enteredGaps() (starts []addr.Virt) {
	for _, p := range w.parts {
		for off := 1; off < len(p.code); off++ {
			if w.marks[p.base+off] != 0 || w.marks[p.base+off-1] == 0 {
				continue
			}
			v := w.skipNops(p.Start + addr.Virt(off))
			if p.Contains(v) && w.mark(v) == 0 && (w.absolute() || w.Entered(w.body.Func, v)) {
				starts = append(starts, v)
			}
		}
	}
	return starts
}

// startsCode reports whether the undecoded bytes from v on read as code.
func (w *walker) startsCode(v addr.Virt) bool {
	gap := addr.Range{Start: v, End: v}
	for p := w.partAt(v); gap.End < p.End && w.mark(gap.End) == 0; {
		gap.End++
	}
	clean, _ := w.readsAsCode(gap)
	return clean && !slices.ContainsFunc(w.reads, gap.Contains)
}
