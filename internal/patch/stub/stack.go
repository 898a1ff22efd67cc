package stub

import (
	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// ifCallerMayBeUnseen goes to l if the caller's entry may have come before the recording, or in a loss.
// That is ruled out inside a call that has been recorded since, whose return address is still in place.
func (f *frame) ifCallerMayBeUnseen(l asm.Label) {
	seen, outermost := f.NewLabel(), f.NewLabel()
	f.Mov(asm.DX, outer)
	f.compare(asm.DX, asm.Equal, -1, seen)
	f.Lea(asm.CX, f.stack(0))
	f.topOfStack(asm.CX, l)
	f.Do(asm.Cmp, asm.CX, asm.AX)
	f.JumpIf(asm.AboveOrEqual, l)
	f.Do(asm.Cmp, asm.CX, asm.DX)
	f.JumpIf(asm.AboveOrEqual, outermost)
	f.compare(stackTrusted, asm.Equal, 0, seen) // at worst, the stack is then shown as cut
	f.Mov(asm.AX, asm.At(asm.DX, 0))
	f.Do(asm.Cmp, asm.AX, outerReturn)
	f.JumpIf(asm.Equal, seen)
	f.Bind(outermost)
	f.Store(outer, asm.CX)
	f.copyWord(outerReturn, f.stack(0))
	f.Jump(l)
	f.Bind(seen)
}

// ifCallerIsUntraced goes to l unless the table has a bit for the return address. A call from a traced
// function needs no slice of the stack, since the caller's own entry has shown the rest.
func (f *frame) ifCallerIsUntraced(table, l asm.Label) {
	found := f.NewLabel()
	f.LeaLabel(asm.CX, table)
	row := f.Here()
	f.Mov(asm.AX, f.stack(0))
	f.Do(asm.Sub, asm.AX, asm.At(asm.CX, rowStart))
	f.Do(asm.Cmp, asm.AX, asm.At(asm.CX, rowLength))
	f.JumpIf(asm.Below, found)
	f.DoNumber(asm.Add, asm.CX, RowSize)
	f.DoNumber(asm.Cmp, asm.At(asm.CX, rowLength), 0)
	f.JumpIf(asm.NotEqual, row)
	f.Jump(l)

	f.Bind(found)
	f.Mov(asm.DX, asm.AX)
	f.ShiftRight(asm.AX, 6)
	f.ShiftLeft(asm.AX, 3)
	f.Do(asm.Add, asm.AX, asm.At(asm.CX, rowData))
	f.Mov(asm.AX, asm.At(asm.AX, 0))
	f.TestBit(asm.AX, asm.DX)
	f.JumpIf(asm.AboveOrEqual, l)
}

// storeSlice stores rbx and up to most bytes of the stack at an offset in the record.
func (f *frame) storeSlice(at, most int) {
	byKernel, done := f.NewLabel(), f.NewLabel()
	f.Store(f.field(at), f.original(asm.BX, asm.AX))
	f.Lea(asm.SI, f.stack(0))
	f.Lea(asm.DI, f.field(at+8))
	f.Set(asm.CX, most)

	// On the thread's own stack, there is nothing to copy beyond the top.
	f.topOfStack(asm.SI, byKernel)
	f.Do(asm.Sub, asm.AX, asm.SI)
	f.JumpIf(asm.BelowOrEqual, byKernel)
	f.Do(asm.Cmp, asm.AX, asm.CX)
	f.MovIf(asm.Below, asm.CX, asm.AX)
	f.compare(stackTrusted, asm.Equal, 0, byKernel)
	f.Mov(asm.AX, asm.CX)
	if f.kind == Entry || f.kind == Call {
		f.CopyBytes() // the psABI has the direction flag clear at a function's entry
	} else {
		next := f.Here()
		f.DoNumber(asm.Sub, asm.CX, 8)
		f.JumpIf(asm.Below, done)
		f.Mov(asm.DX, asm.At(asm.SI, 0))
		f.Store(asm.At(asm.DI, 0), asm.DX)
		f.DoNumber(asm.Add, asm.SI, 8)
		f.DoNumber(asm.Add, asm.DI, 8)
		f.Jump(next)
	}
	f.Jump(done)

	f.Bind(byKernel)
	f.setVectors()
	f.readByKernel()

	f.Bind(done)
	f.DoNumber(asm.And, asm.AX, -8)
	f.DoNumber(asm.Add, asm.AX, 8)
	f.Store32(f.field(packed.AtExtra), asm.AX)
}

// storeChain stores the return addresses that rbp leads to at an offset in the record.
func (f *frame) storeChain(at int) {
	// The size so far is kept in the record. Each frame is read to the chain's
	// end, and the last read may go one word beyond it, for which the size leaves room.
	done := f.NewLabel()
	size := func() {
		f.Mov(asm.DI, f.field(packed.AtNumber))
		f.ShiftRight(asm.DI, 8*packed.AtExtra)
	}
	f.Mov(asm.SI, asm.BP)
	next := f.Here()
	f.Lea(asm.AX, f.stack(0))
	f.Do(asm.Cmp, asm.SI, asm.AX)
	f.JumpIf(asm.Below, done)
	size()
	f.DoNumber(asm.Cmp, asm.DI, maxChain-16)
	f.JumpIf(asm.Above, done)
	f.Do(asm.Add, asm.DI, f.record())
	f.DoNumber(asm.Add, asm.DI, at)
	f.read(16)

	size()
	f.Lea(asm.DX, asm.At(asm.DI, 8))
	f.Do(asm.Add, asm.DI, f.record())
	f.Mov(asm.SI, asm.At(asm.DI, at))
	f.Mov(asm.AX, asm.At(asm.DI, at+8))
	f.DoNumber(asm.Cmp, asm.AX, 0)
	f.JumpIf(asm.Equal, done)
	f.Store(asm.At(asm.DI, at), asm.AX)
	f.Store32(f.field(packed.AtExtra), asm.DX)
	f.Jump(next)
	f.Bind(done)
}
