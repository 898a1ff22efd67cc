package flow

import (
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// maxTableEntries bounds what is read of all the jump tables of one function.
const maxTableEntries = 1 << 20

// absolute reports whether the object's code may hold addresses as plain numbers.
func (o *Object) absolute() bool { return o.file.Type == elf.ET_EXEC }

// tables reads a function's jump tables. Their sizes are not known, so it reads on while the entries
// make sense. Reading too far is harmless: it only marks an instruction as a target that is not one.
type tables struct {
	*walker
	starts []addr.Virt // all data that the function points to, sorted
	known  map[tableKey]bool
	budget int
}

type tableKey struct {
	start    addr.Virt
	relative bool
}

// resolveIndirect tells the indirect jumps that stay in the function from those that may leave it.
func (w *walker) resolveIndirect() {
	if len(w.indirect) == 0 {
		return
	}
	t := tables{walker: w, known: map[tableKey]bool{}, budget: maxTableEntries}
	var orphans []Frame
	for i := range w.body.Insts {
		in := &w.body.Insts[i]
		if v, ok := in.Fixed(in.Addr); ok && in.Lea() {
			t.starts = append(t.starts, v)
		} else if in.Mem && in.Base == x86.NoReg && in.Scale == 8 {
			t.starts = append(t.starts, addr.Virt(in.Disp))
		}
		if in.orphan && len(orphans) < maxLookBack && !slices.Contains(orphans, in.Frame) {
			orphans = append(orphans, in.Frame)
		}
	}
	slices.Sort(t.starts)
	t.starts = slices.Compact(t.starts)

	for _, pc := range w.indirect {
		i := w.index(pc)
		in := &w.body.Insts[i]
		if t.dispatches(i) {
			in.Role, in.dispatches = Stays, true
			continue
		}
		mayStay := in.Frame.inPlace() || len(w.labels) > 0 || slices.ContainsFunc(orphans, in.Frame.mayEqual) ||
			w.pointedInto()
		if mayStay {
			w.markPrologue(i)
		}
		switch {
		case in.Frame.inPlace(), mayStay && in.Notrack():
			in.Role = Stays
		case !mayStay:
			in.Role = Leaves
		}
	}
}

// pointedInto reports whether data holds the address of a label in the function.
func (w *walker) pointedInto() bool {
	pointers := w.file.Pointers()
	for _, p := range w.parts {
		i, found := slices.BinarySearch(pointers, p.Start)
		if found && p.Start == w.body.Func.Entry() {
			i++
		}
		if i < len(pointers) && pointers[i] < p.End {
			return true
		}
	}
	return false
}

// markPrologue marks as targets the leading instructions that an unknown jump could reach.
func (w *walker) markPrologue(jump int) {
	insts, first := w.body.Insts, 1
	// The instruction after a patchable entry's nop stands in for the entry, unless it has a label.
	if len(insts) > 1 && insts[0].Nop() && w.loadsTarget(jump) {
		if _, labelled := slices.BinarySearch(w.file.Pointers(), insts[1].Addr); !labelled {
			first = 2
		}
	}
	for i := first; i < min(len(insts), maxLookBack) && insts[i-1].Flow == x86.Next; i++ {
		insts[i].Targeted = insts[i].Targeted || insts[jump].Frame.mayEqual(insts[i].Frame)
	}
}

// loadsTarget reports whether the indirect jump Insts[i] goes to an address that is read whole from
// memory, and that the function has not computed.
func (w *walker) loadsTarget(i int) bool {
	if via := w.body.Insts[i].Via; via != x86.NoReg {
		if i = w.body.lastWriter(i, via); i < 0 || !w.body.Insts[i].Load() {
			return false
		}
	}
	return w.body.Insts[i].Mem && len(w.labels) == 0
}

// dispatches reports whether Insts[i] jumps through a table of the function's own labels.
func (t *tables) dispatches(i int) bool {
	b := t.body
	in := &b.Insts[i]
	if in.Via != x86.NoReg {
		if i = b.lastWriter(i, in.Via); i < 0 {
			return false
		}
		in = &b.Insts[i]
		if !in.Load() {
			return t.sumsOffset(i)
		}
	}
	if !in.Mem || in.Scale != 8 || in.Segmented() {
		return false
	}
	var base addr.Virt
	if in.Base != x86.NoReg {
		var ok bool
		if base, ok = b.Value(i, in.Base); !ok {
			return false
		}
	}
	// The displacement may stand for a constant that is subtracted from the index.
	return t.read(tableKey{start: base + addr.Virt(in.Disp)}) || in.Disp < 0 && base != 0 && t.read(tableKey{start: base})
}

// sumsOffset reports whether Insts[i] adds an entry of a table of offsets to that table's address.
func (t *tables) sumsOffset(i int) bool {
	var operands [2]x86.Reg
	switch in := &t.body.Insts[i]; {
	case (in.Is(0x01) || in.Is(0x03)) && in.Wide && !in.Mem:
		operands = [2]x86.Reg{in.Reg, in.RM}
	case in.Lea() && in.Scale == 1 && in.Base != x86.NoReg && in.Disp == 0:
		operands = [2]x86.Reg{in.Base, in.Index}
	default:
		return false
	}
	// The table's address is often set far away, so any of the function's tables may be meant.
	found := false
	for _, start := range t.starts {
		if t.budget--; t.budget < 0 {
			return false
		}
		found = t.read(tableKey{start, true}) || found
	}
	// Offsets may also count from a label, and then the targets stay unknown.
	for _, r := range operands {
		if v, ok := t.body.Value(i, r); ok && t.partAt(v) != nil {
			return false
		}
	}
	return found
}

// read marks a table's targets, and reports whether it is a table of the function's labels.
func (t *tables) read(key tableKey) bool {
	own, done := t.known[key]
	if done {
		return own
	}
	end, step := ^addr.Virt(0), addr.Virt(8)
	if next, _ := slices.BinarySearch(t.starts, key.start+1); next < len(t.starts) {
		end = t.starts[next]
	}
	if key.relative {
		step = 4
	}
	reentered := false
	for at := key.start; at < end && t.budget > 0; at += step {
		t.budget--
		to, ok := t.entry(key, at)
		if i := t.index(to); ok && i == 0 {
			reentered = true
		} else if ok && i > 0 {
			t.body.Insts[i].Targeted, t.body.Insts[i].inTable, own = true, true, true
		} else if !ok || !t.plausible(to) {
			break
		}
	}
	t.body.Reentered = t.body.Reentered || own && reentered
	t.known[key] = own
	return own
}

func (t *tables) entry(key tableKey, at addr.Virt) (addr.Virt, bool) {
	if !key.relative {
		return t.word(at)
	}
	data := t.file.Bytes(at, 4)
	if len(data) < 4 {
		return 0, false
	}
	return key.start + addr.Virt(int32(binary.LittleEndian.Uint32(data))), true
}

// plausible reports whether a table may go on after an entry that leads to none of the known instructions.
func (t *tables) plausible(to addr.Virt) bool {
	if t.partAt(to) != nil {
		return false
	}
	if t.partAt(to-1) != nil { // a case that cannot occur
		return true
	}
	fn := t.file.FuncAt(to)
	if fn == nil || fn.PLT {
		return false
	}
	if !fn.Fragment { // a cold part that needs no frame looks like a function
		return fn.MadeUp && !t.hasExits(fn)
	}
	if fn.Entry() == to && t.hasExits(fn) {
		t.doubt("a case of its switch lies at %#x, in code of unknown owner", to)
	}
	return true
}

// TableCallees returns the functions in the table that the jump Insts[i] takes its target from. It returns
// nil unless that is a constant table of this object's functions. It may read on into the next table.
func (b *Body) TableCallees(i int) (callees []*objfile.Func) {
	const maxCallees = 4096
	in, o := &b.Insts[i], b.object
	if !in.Mem || in.Scale != 8 || in.Index == x86.NoReg || in.Segmented() {
		return nil
	}
	at := addr.Virt(in.Disp)
	if in.Base != x86.NoReg {
		base, ok := b.Value(i, in.Base)
		if at = base + addr.Virt(max(in.Disp, 0)); !ok {
			return nil
		}
	}
	if section := o.file.SectionAt(at); section != ".rodata" && section != ".data.rel.ro" {
		return nil
	}
	for ; len(callees) < maxCallees; at += 8 {
		if _, imported := o.file.ImportAt(at); imported {
			return nil
		}
		to, ok := o.word(at)
		if !ok || !o.file.Executable(to) {
			return callees
		}
		c := o.callee(to)
		if !c.AtEntry() {
			return nil
		}
		callees = append(callees, c.Func)
	}
	return nil
}
