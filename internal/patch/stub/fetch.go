package stub

import (
	"slices"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// This file emits the code that fetches a site's Data.

// storeData makes the fetches, to an offset in the record.
func (f *frame) storeData(d Data, at int) {
	for _, p := range d.copies {
		to := f.field(at + p.at)
		switch {
		case p.From == fetch.FromVector && p.size == 8:
			f.StoreVector(to, int(p.Reg))
		case p.From == fetch.FromVector:
			f.StoreVector128(to, int(p.Reg))
		case p.From == fetch.FromErrno && d.NoErrno:
			f.Set(to, -1)
		case p.From == fetch.FromErrno:
			f.storeErrno(to)
		case len(p.Derefs) == 0:
			f.Store(to, f.fetched(d, p.Arg, asm.AX))
		default:
			for i := 0; i < p.size; i += 8 {
				f.Mov(asm.AX, f.stack(p.offset()+i))
				f.Store(f.field(at+p.at+i), asm.AX)
			}
		}
	}
	for _, p := range d.reads {
		f.storeRead(d, p, at)
	}
	for _, p := range slices.Concat(d.copies, d.reads) {
		if t := p.Type; t.Width > 0 { // a bit-field
			f.Mov(asm.AX, f.field(at+p.at))
			f.ShiftLeft(asm.AX, byte(64-t.Shift-t.Width))
			f.ShiftRight(asm.AX, byte(64-t.Width))
			f.Store(f.field(at+p.at), asm.AX)
		}
	}
	if d.Goroutine {
		context, none := at+d.Size-probetab.GoContextSize, f.NewLabel()
		f.Store(f.field(context), asm.R14)
		f.Mov(asm.AX, asm.R14)
		f.compare(asm.AX, asm.Equal, 0, none)
		f.Mov(asm.AX, asm.At(asm.R14, goStackTop))
		f.Bind(none)
		f.Store(f.field(context+8), asm.AX)
	}
}

// storeRead follows the pointers of one read, and copies the memory at their end.
func (f *frame) storeRead(d Data, p piece, at int) {
	to, base := f.field(at+p.at), asm.SI
	stored, followed := d.pointerOf(p)
	switch {
	case followed > 0:
		f.Mov(asm.SI, f.field(at+stored))
	case p.From == fetch.FromReg && p.Reg == x86.SP && d.ByABI && !p.Guessed:
		f.Mov(asm.SI, f.stack(int(p.Derefs[0])))
		followed = 1
	case p.From == fetch.FromEntry:
		f.argAtEntry(asm.SI, p.Reg, 0) // nothing is read around a null pointer
	default:
		base = f.fetched(d, p.Arg, asm.SI)
	}
	for _, offset := range p.Derefs[followed : len(p.Derefs)-1] {
		f.Lea(asm.SI, asm.At(base, int(offset)))
		f.Lea(asm.DI, to)
		f.read(8) // the next pointer
		f.Mov(asm.SI, to)
		base = asm.SI
	}
	f.Lea(asm.SI, asm.At(base, p.offset()))
	f.Lea(asm.DI, to)
	if p.outcome > 0 {
		f.readAndTell(p.size, f.tellOutcome(at+p.outcome))
	} else {
		f.read(p.size)
	}
}

// fetched is like original, for what a fetch starts from. It may also change rdx.
func (f *frame) fetched(d Data, a fetch.Arg, spare asm.Reg) asm.Reg {
	switch {
	case a.From == fetch.FromConst:
		f.Set64(spare, a.Const)
		return spare
	case a.From == fetch.FromEntry:
		f.argAtEntry(spare, a.Reg, unknownEntry)
		return spare
	case a.From == fetch.FromHidden:
		f.hiddenPointer(spare, d.Source)
		return spare
	case a.Reg != x86.IP:
		return f.original(encodings[a.Reg], spare)
	}
	f.LeaLabel(asm.DX, f.constants)
	f.Set64(spare, uint64(d.Site))
	f.Do(asm.Add, spare, in(asm.DX, unsafe.Offsetof(Constants{}.Bias)))
	return spare
}
