package capture

import (
	"maps"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file follows one pointer that a function is passed along all paths through its code. Unlike
// a machine, it joins the paths, so what it finds holds for each of them.

// maxCalleeDepth bounds how far a pointer is followed into other functions.
const maxCalleeDepth = 3

// trail is what a function does with a pointer.
type trail struct {
	// These hold bytes behind it: those that the function may write, those whose first contents it
	// may read, and those that it may return without having written.
	stored, read, left byteSet
	// atReturns holds the registers that have the pointer whenever a call of the function ends.
	atReturns x86.RegSet
	jumps     []tailJump
	// complete says that all jumps are known.
	complete bool
}

// tailJump is a jump out of a function.
type tailJump struct {
	to      *objfile.Func // nil if it is not in the object
	foreign bool          // it leads to an import that is not Rust's
	keeps   bool          // rdi has the pointer
}

// writes reports whether the function may store anything behind the pointer.
func (t *trail) writes() bool { return t.stored != byteSet{} }

// overwrites reports whether the function replaces byte i without having read it.
func (t *trail) overwrites(i int64) bool {
	return byteRun(i, 1).and(t.stored).without(t.read.or(t.left)) != byteSet{}
}

// byteSet is a set of the offsets below maxValueBytes. Its last stands for all further ones too.
type byteSet [maxValueBytes / 64]uint64

func byteRun(start, size int64) (s byteSet) {
	for i := max(0, min(start, maxValueBytes-1)); i < min(start+size, maxValueBytes); i++ {
		s[i/64] |= 1 << (i % 64)
	}
	return s
}

func (s byteSet) or(t byteSet) byteSet {
	for i := range s {
		s[i] |= t[i]
	}
	return s
}

func (s byteSet) without(t byteSet) byteSet {
	for i := range s {
		s[i] &^= t[i]
	}
	return s
}

func (s byteSet) and(t byteSet) byteSet { return s.without(s.without(t)) }

// holder is a register, or the word at an offset from rsp or rbp. For rsp the offset is from its value at the entry.
type holder struct {
	reg     x86.Reg
	onStack bool
	offset  int64
}

// holders says which places have the pointer before an instruction.
type holders struct {
	// offsets holds the places that surely have the pointer, and what has been added to it there.
	offsets map[holder]int64
	// loaded holds the registers that were set since the last call, and so may be meant as arguments of the next.
	loaded x86.RegSet
	// fresh holds the bytes behind the pointer that may not have been written yet.
	fresh byteSet
	sp    int64
}

// join keeps in h what also holds on another path, and reports whether that changed it.
func (h *holders) join(other holders) bool {
	count, loaded, fresh := len(h.offsets), h.loaded, h.fresh
	maps.DeleteFunc(h.offsets, func(at holder, offset int64) bool {
		same, ok := other.offsets[at]
		return !ok || same != offset || at.onStack && at.reg == x86.SP && h.sp != other.sp
	})
	h.loaded, h.fresh = h.loaded&other.loaded, h.fresh.or(other.fresh)
	return count != len(h.offsets) || loaded != h.loaded || fresh != h.fresh
}

func (h holders) clone() holders {
	h.offsets = maps.Clone(h.offsets)
	return h
}

// slot returns the word on the stack that an instruction's memory operand starts at.
func (h holders) slot(body *flow.Body, in *flow.Inst) (holder, bool) {
	if in.Based(x86.SP) {
		return holder{x86.SP, true, h.sp + int64(in.Disp)}, true
	}
	return holder{x86.BP, true, int64(in.Disp)}, in.Based(x86.BP) && body.FramePointer
}

type trailKey struct {
	fn           *objfile.Func
	reg          x86.Reg
	slot, offset int64
}

func (o *object) flow() *flow.Object {
	if o.flowObject == nil {
		o.flowObject, o.trails = flow.New(o.file), map[trailKey]*trail{}
	}
	return o.flowObject
}

// callee returns the function of the object that an instruction calls or jumps to, or nil.
func (o *object) callee(in *flow.Inst) *objfile.Func {
	if in.Callee == nil || in.Callee.Import == "" && !in.Callee.AtEntry() {
		return nil
	}
	return o.flow().Definition(in.Callee)
}

// trail follows the pointer that arrives in a register or, if that is rsp, in a slot on the stack. It counts
// the bytes behind the pointer from an offset.
func (o *object) trail(fn *objfile.Func, reg x86.Reg, slot, offset int64) *trail {
	return o.trailAt(trailKey{fn, reg, slot, offset}, 0)
}

func (o *object) trailAt(key trailKey, depth int) *trail {
	code, all := o.flow(), byteRun(0, maxValueBytes)
	if t := o.trails[key]; t != nil {
		return t
	}
	unknown := &trail{read: all, left: all}
	if depth > maxCalleeDepth {
		return unknown
	}
	o.trails[key] = unknown // for a recursive call
	body, err := code.Body(key.fn)
	if err != nil || body.Index(key.fn.Entry()) < 0 {
		return unknown
	}
	f := trailFinder{object: o, body: body, depth: depth, before: map[int]*holders{}}
	f.trail = trail{atReturns: x86.CallerSaved, complete: body.Doubt == ""}
	start := holder{key.reg, key.reg == x86.SP, key.slot}
	f.follow(body.Index(key.fn.Entry()), holders{offsets: map[holder]int64{start: key.offset}, fresh: all})
	f.conclude()
	t := f.trail
	o.trails[key] = &t
	return &t
}

// trailFinder finds a trail.
type trailFinder struct {
	*object
	trail
	body   *flow.Body
	depth  int
	before map[int]*holders // of the instructions at which paths start, join or end
}

func (f *trailFinder) follow(start int, h holders) {
	f.before[start] = &h
	for work := []int{start}; len(work) > 0; work = work[1:] {
		i, h := work[0], f.before[work[0]].clone()
		for i >= 0 {
			f.step(&h, &f.body.Insts[i])
			next, _ := f.body.Successors(i)
			i = -1
			for _, j := range next {
				in := &f.body.Insts[j]
				switch have := f.before[j]; {
				case len(next) == 1 && j != start && !in.Targeted && (in.Role == flow.Stays || in.Role == flow.Calls):
					i = j
				case have == nil:
					f.before[j], work = new(h.clone()), append(work, j)
				case have.join(h):
					work = append(work, j)
				}
			}
		}
	}
}

// conclude looks at the function's exits.
func (f *trailFinder) conclude() {
	for i := range f.body.Insts {
		in, h := &f.body.Insts[i], f.before[i]
		if in.Role == flow.Stays || in.Role == flow.Calls {
			continue
		}
		var holding x86.RegSet
		for r := range x86.IP {
			if h != nil && h.has(r) {
				holding |= x86.Regs(r)
			}
		}
		if in.Role != flow.Returns {
			imported := in.Callee != nil && in.Callee.Import != ""
			foreign := imported && !strings.HasPrefix(in.Callee.Import, "_ZN") && !strings.HasPrefix(in.Callee.Import, "_R")
			f.jumps, holding = append(f.jumps, tailJump{f.callee(in), foreign, holding.Has(x86.DI)}), 0
		}
		f.atReturns &= holding
	}
	// A landing pad may lead back into the paths that were followed, as in catch_unwind.
	if landings, all := f.body.Landings(); !f.complete || !all || slices.ContainsFunc(landings, f.returnsFrom) {
		f.atReturns = 0
	}
}

// returnsFrom reports whether the function may go on from a landing pad to a ret.
func (f *trailFinder) returnsFrom(landing flow.Landing) bool {
	seen := map[int]bool{-1: true}
	for work := []int{f.body.Index(landing.Addr)}; len(work) > 0; work = work[1:] {
		if i := work[0]; !seen[i] {
			next, all := f.body.Successors(i)
			if !all || f.body.Insts[i].Role == flow.Returns {
				return true
			}
			seen[i], work = true, append(work, next...)
		}
	}
	return false
}

// has reports whether a register has the pointer itself.
func (h holders) has(r x86.Reg) bool {
	offset, ok := h.offsets[holder{reg: r}]
	return ok && offset == 0
}

func (f *trailFinder) step(h *holders, in *flow.Inst) {
	switch in.Role {
	case flow.Returns:
		f.left = f.left.or(h.fresh)
	case flow.Calls:
		f.call(h, in)
	case flow.Leaves, flow.MayLeave:
		leaving := h.clone()
		f.call(&leaving, in)
		f.left = f.left.or(leaving.fresh)
	default:
		f.execute(h, in)
	}
}

func (f *trailFinder) call(h *holders, in *flow.Inst) {
	for _, r := range sysvArgs {
		offset, ok := h.offsets[holder{reg: r}]
		switch callee := f.callee(in); {
		case !ok:
		case r == x86.DI && in.Callee != nil && slices.Contains([]string{"memcpy", "memmove", "memset"}, in.Callee.Name()):
			f.stored, h.fresh = f.stored.or(byteRun(offset, whole)), h.fresh.without(byteRun(offset, whole))
		case r == x86.DI && callee != nil:
			t := f.trailAt(trailKey{callee, r, 0, offset}, f.depth+1)
			f.noteRead(h.fresh.and(t.read))
			f.stored, h.fresh = f.stored.or(t.stored), h.fresh.and(t.left)
		case h.loaded.Has(r):
			f.noteRead(h.fresh)
		}
	}
	maps.DeleteFunc(h.offsets, func(at holder, _ int64) bool { return !at.onStack && x86.CallerSaved.Has(at.reg) })
	h.loaded = 0
}

func (f *trailFinder) noteRead(bytes byteSet) { f.read = f.read.or(bytes) }

func (f *trailFinder) execute(h *holders, in *flow.Inst) {
	effects := f.body.Effects(in)
	inst, _ := in.Operands(f.file.Bytes(in.Addr, x86.MaxLen))
	size := int64(inst.MemBytes)
	if size == 0 {
		size = 32 // AVX
	}
	if offset, ok := h.offsets[holder{reg: in.Base}]; ok && in.Mem && effects.Accesses {
		bytes := byteRun(offset+int64(in.Disp), size)
		switch onlyStores := effects.Stores && (strings.HasPrefix(inst.Op.String(), "MOV") || strings.HasPrefix(inst.Op.String(), "SET")); {
		case in.Index != x86.NoReg:
			f.noteRead(h.fresh)
		case onlyStores:
			f.stored, h.fresh = f.stored.or(bytes), h.fresh.without(bytes)
		default:
			f.noteRead(h.fresh.and(bytes))
		}
	}

	from, to, added, copies := h.copy(f.body, in)
	offset, held := h.offsets[from]
	if held && to.onStack {
		f.noteRead(h.fresh) // it may be passed on from there
	}
	grown, grows := in.Grows()
	if !effects.Known && !grows && !in.Divides() && in.Flow == x86.Next {
		effects.Writes = x86.CallerSaved | effects.Writes
	}
	slot, onStack := h.slot(f.body, in)
	if h.sp -= grown; grows && grown == 8 {
		slot, size, onStack, effects.Stores = holder{x86.SP, true, h.sp}, 8, true, true
	}
	maps.DeleteFunc(h.offsets, func(at holder, _ int64) bool {
		overwritten := at.onStack && onStack && effects.Stores && at.reg == slot.reg && at.offset < slot.offset+size && slot.offset < at.offset+8
		return overwritten || effects.Writes.Has(at.reg) && (!grows || at.reg != x86.SP)
	})
	if effects.Writes.Has(x86.SP) && !grows {
		h.sp = realigned
	}
	if copies && held {
		h.offsets[to] = offset + added
		if !to.onStack {
			h.loaded |= x86.Regs(to.reg)
		}
	}
}

// copy returns the operands of an instruction that copies a word, or adds a constant to one.
func (h holders) copy(body *flow.Body, in *flow.Inst) (from, to holder, added int64, ok bool) {
	slot, onStack := h.slot(body, in)
	dst, src, moves := in.Move()
	switch {
	case moves:
		return holder{reg: src}, holder{reg: dst}, 0, true
	case in.Load() && onStack:
		return slot, holder{reg: in.Reg}, 0, true
	case in.Is(0x89) && in.Wide && onStack:
		return holder{reg: in.Reg}, slot, 0, true
	case in.Lea() && in.Wide && in.Based(in.Base):
		return holder{reg: in.Base}, holder{reg: in.Reg}, int64(in.Disp), true
	case (in.Is(0x81) || in.Is(0x83)) && in.Digit == 0 && in.Wide && !in.Mem:
		return holder{reg: in.RM}, holder{reg: in.RM}, in.Imm, true
	}
	return holder{reg: x86.NoReg}, holder{}, 0, false
}
