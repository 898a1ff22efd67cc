package flow

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Arrival says how execution gets to an instruction, besides by the body's direct jumps.
type Arrival struct {
	// FallsIn is set if the instruction before it in the body runs on into it.
	FallsIn bool
	// Pinned is set if it may be reached in any other way: by a return, through a table or a pointer,
	// by an exception, or from code outside the body.
	Pinned bool
	// Indirect is set if one of the function's own indirect jumps is known to lead to it.
	Indirect bool
	// Fixed is set if it must stay as it is, because something reads its bytes, jumps between them, or
	// tells by the address that a thread is there.
	Fixed bool
	// Dead is set for padding that never runs.
	Dead bool

	jumps int32 // of the body, and among those that the useMap counts
	aimed bool  // any jump of the body leads to it
}

// Arrivals is what must be known of a body before more than one byte of it is overwritten.
type Arrivals struct {
	At []Arrival // one for each of the body's Insts
	// Padding is the bytes in the function and just after it that are neither run nor read.
	Padding []addr.Range
}

// FindArrivals fills in a, and reuses its memory. The first call reads all the object's code.
func (b *Body) FindArrivals(a *Arrivals) {
	if m := b.object.useMap(); len(b.arrivals.At) == 0 {
		b.findArrivals(m, a)
		return
	}
	a.At, a.Padding = append(a.At[:0], b.arrivals.At...), append(a.Padding[:0], b.arrivals.Padding...)
}

// findArrivals reads nothing of the object that can change, so that it can run in any goroutine.
func (b *Body) findArrivals(m *useMap, a *Arrivals) {
	a.At, a.Padding = append(a.At[:0], make([]Arrival, len(b.Insts))...), a.Padding[:0]
	var indirect []int
	for i := range b.Insts {
		in := &b.Insts[i]
		if in.To >= 0 {
			if a.At[in.To].aimed = true; m.has(in.Addr, decoded) {
				a.At[in.To].jumps++
			}
		}
		if in.Via != x86.NoReg || in.Flow == x86.IndirectJump && in.Callee == nil && !b.followsPop(i) {
			indirect = append(indirect, i)
		}
	}
	hasLabels := b.noteUses(m, a)
	unexplained := b.followBlocks(m, a)
	computes := func(i int) bool { return b.computesTarget(a, i) }
	switch {
	case len(indirect) > 0 && (hasLabels || unexplained || slices.ContainsFunc(indirect, computes)):
		var frames []Frame
		for _, i := range indirect {
			if !slices.Contains(frames, b.Insts[i].Frame) {
				frames = append(frames, b.Insts[i].Frame)
			}
		}
		b.pinReachable(a, frames)
	case hasLabels:
		b.pinReachable(a, []Frame{unknownFrame})
	}
}

// followsPop reports whether the jump Insts[i] is the end of a return that began with a pop.
func (b *Body) followsPop(i int) bool {
	return slices.ContainsFunc(b.Insts[max(0, i-2):i], func(in Inst) bool { return in.Role == Returns && in.Pops(b.Insts[i].RM) })
}

// noteUses copies what the object does with each instruction. It reports whether the address of any
// but the first is taken, from which code may compute the address of any other.
func (b *Body) noteUses(m *useMap, a *Arrivals) (hasLabels bool) {
	absolute := b.object.absolute()
	for i := range b.Insts {
		in, at := &b.Insts[i], &a.At[i]
		uses := m.from(in.Addr)
		if len(uses) < int(in.Len) {
			at.Pinned, at.Fixed = true, true
			continue
		}
		first, rest := uses[0], use(0)
		for _, u := range uses[1:in.Len] {
			rest |= u
		}
		at.Indirect = in.inTable
		at.Pinned = in.inTable || first&(entered|maybeEntered|labelled) != 0 || m.jumps(in.Addr, first) != int(at.jumps)
		at.Fixed = first&fixed != 0 || rest&^(decoded|maybeEntered) != 0
		if i > 0 && b.Insts[i-1].Syscall() && first&(entered|maybeEntered|labelled) != 0 {
			// To cancel a thread, musl and glibc 2.41 ask whether it is between the entry and this label.
			for j := i; j >= max(0, i-maxLookBack); j-- {
				a.At[j].Fixed = true
			}
		}
		saved := slices.Contains(b.savedLabels, in.Addr) // nothing is computed from such a label
		at.Pinned = at.Pinned || saved
		hasLabels = hasLabels || i > 0 && first&labelled != 0 && !saved || rest&labelled != 0
		if v := addr.Virt(in.Imm); absolute && in.Flow == x86.Next && in.Imm > 0xffff && v != b.Func.Entry() {
			hasLabels = hasLabels || b.holds(v) && m.has(v, decoded) && !slices.Contains(b.savedLabels, v)
		}
	}
	return hasLabels
}

func (b *Body) holds(v addr.Virt) bool {
	return slices.ContainsFunc(b.parts, func(r addr.Range) bool { return r.Contains(v) })
}

// followBlocks finds what runs on into what, and the padding. It reports whether the function has
// bytes that are no padding, and to which nothing is known to lead.
func (b *Body) followBlocks(m *useMap, a *Arrivals) (unexplained bool) {
	a.At[0].Pinned = true
	for i := 0; i < len(b.Insts); {
		in := &b.Insts[i]
		end, next := in.Next(), i+1
		ends := in.Flow == x86.Jump || in.Flow == x86.IndirectJump || in.Flow == x86.Return
		resumed := b.resumesAfter(i)
		if ends && !resumed {
			end = b.object.paddingEnd(m, end)
			for ; next < len(b.Insts) && b.Insts[next].Addr >= in.Next() && b.Insts[next].Addr < end; next++ {
				if at := &a.At[next]; at.aimed || at.Pinned || b.Insts[next].Next() > end {
					end = b.Insts[next].Addr
					break
				}
				a.At[next].Dead = true
			}
			if end > in.Next() {
				a.Padding = append(a.Padding, addr.Range{Start: in.Next(), End: end})
			}
		}
		adjacent := next < len(b.Insts) && b.Insts[next].Addr == end
		if !adjacent && b.holds(end) {
			unexplained = unexplained || b.holds(b.object.skipNops(end))
		}
		if i = next; i == len(b.Insts) {
			break
		}
		switch at := &a.At[i]; {
		case !adjacent, resumed, in.Calls(), in.Flow == x86.Break, in.Flow == x86.Trap, in.Flow == x86.Far:
			at.Pinned = true
		case !ends:
			at.FallsIn = true
		case !at.aimed && !at.Pinned:
			at.Pinned, unexplained = true, true
		}
	}
	return unexplained
}

// resumesAfter reports whether Insts[i] is the ret that follows a call of __morestack (-fsplit-stack),
// which goes on just after that ret. The call is known by its argument in r11.
func (b *Body) resumesAfter(i int) bool {
	return b.Insts[i].Flow == x86.Return && i > 0 && b.Insts[i-1].Calls() &&
		slices.ContainsFunc(b.Insts[max(0, i-3):i], func(in Inst) bool { return in.Reg == x86.R11 || in.RM == x86.R11 })
}

// paddingEnd returns the end of the padding from start on that nothing refers to.
func (o *Object) paddingEnd(m *useMap, start addr.Virt) addr.Virt {
	for v := start; ; {
		uses := m.from(v)
		if len(uses) == 0 || uses[0]&^decoded != 0 {
			return v
		}
		in, ok := o.decode(v)
		if !ok || !isPadding(&in) || len(uses) < int(in.Len) ||
			slices.ContainsFunc(uses[:in.Len], func(u use) bool { return u&^(decoded|maybeEntered) != 0 }) {
			// What follows is unknown. It may be data whose first bytes look like padding, so trust
			// only what reaches the usual alignment.
			const alignment = 16
			if aligned := (start + alignment - 1) &^ (alignment - 1); aligned <= v {
				return aligned
			}
			return start
		}
		v = in.End(v)
	}
}

// skipNops returns the end of the padding from v on, even if that may run.
func (o *Object) skipNops(v addr.Virt) addr.Virt {
	for in, ok := o.decode(v); ok && isPadding(&in); in, ok = o.decode(v) {
		v = in.End(v)
	}
	return v
}

// isPadding leaves out a nop with a displacement, which is a way to keep data in code.
func isPadding(in *x86.Inst) bool { return in.Nop() && in.Disp == 0 || in.Flow == x86.Break }

// computesTarget reports whether the indirect jump Insts[i] goes to a sum or to a 32-bit
// number, and no table explains that.
func (b *Body) computesTarget(a *Arrivals, i int) bool {
	r := b.Insts[i].Via
	if b.Insts[i].dispatches {
		return false
	}
	if at := a.At[i]; at.jumps == 1 && !at.FallsIn && !at.Pinned {
		// The code just above is on another path.
		from := max(0, i-maxLookBack)
		if j := slices.IndexFunc(b.Insts[from:i], func(in Inst) bool { return int(in.To) == i }); j >= 0 {
			i = from + j
		}
	}
	for r != x86.NoReg {
		if i = b.lastWriter(i, r); i < 0 {
			break
		}
		in := &b.Insts[i]
		if adjusts(in) || in.Lea() && in.Base != x86.IP || in.Is(0x63) || in.Is(0x8b) && !in.Wide {
			return true
		}
		_, r, _ = in.Move()
	}
	return false
}

// pinReachable deals with jumps whose targets are unknown. They may lead to any instruction at which
// the stack is as it is at the jump, and to any padding inside the function.
func (b *Body) pinReachable(a *Arrivals, from []Frame) {
	for i := range b.Insts {
		at := &a.At[i]
		afterPadding := i > 0 && b.Insts[i-1].Nop()
		at.Pinned = at.Pinned || at.Dead || afterPadding || !at.FallsIn || slices.ContainsFunc(from, b.Insts[i].Frame.mayEqual)
		at.Dead = false
	}
	a.Padding = slices.DeleteFunc(a.Padding, func(r addr.Range) bool { return b.holds(r.Start) })
}
