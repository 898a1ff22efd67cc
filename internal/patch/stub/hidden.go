package stub

import (
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// This file keeps the hidden pointer to a result from a call's entry to its return. An optimised Rust
// function often has it nowhere by then.

// Hidden is a call that has a hidden pointer. A thread lists such calls from the outermost inwards, up to one whose Place is 0.
//
// An entry takes the first item that is not above it, and ends the list there. So a return finds what its own
// entry has stored, or nothing. In a full list the inner calls share the last item.
type Hidden struct {
	Place   uint64 // of its return address
	Pointer uint64
}

const maxHidden = 32

// findHidden points rdx at the first item whose Place is not above a register's value, or at the last.
func (f *frame) findHidden(place asm.Reg) {
	const size = int(unsafe.Sizeof(Hidden{}))
	first := int(unsafe.Offsetof(thread.Hidden))
	found := f.NewLabel()
	f.Set(asm.DX, first-size)
	f.Do(asm.Add, asm.DX, self)
	next := f.Here()
	f.DoNumber(asm.Add, asm.DX, size)
	f.Do(asm.Cmp, place, in(asm.DX, unsafe.Offsetof(Hidden{}.Place)))
	f.JumpIf(asm.AboveOrEqual, found)
	f.Do(asm.Sub, asm.DX, self)
	f.DoNumber(asm.Cmp, asm.DX, first+(maxHidden-1)*size)
	last := f.NewLabel()
	f.JumpIf(asm.AboveOrEqual, last)
	f.Do(asm.Add, asm.DX, self)
	f.Jump(next)
	f.Bind(last)
	f.Do(asm.Add, asm.DX, self)
	f.Bind(found)
}

// noteHidden adds the call that begins. It changes rax and rdx.
func (f *frame) noteHidden() {
	f.Lea(asm.AX, f.stack(0))
	f.findHidden(asm.AX)
	f.Set(in(asm.DX, unsafe.Sizeof(Hidden{})+unsafe.Offsetof(Hidden{}.Place)), 0)
	f.Store(in(asm.DX, unsafe.Offsetof(Hidden{}.Place)), asm.AX)
	f.Store(in(asm.DX, unsafe.Offsetof(Hidden{}.Pointer)), f.original(asm.DI, asm.AX))
}

// hiddenPointer puts in a register the hidden pointer of the call that ends, or else 0. It changes rdx.
func (f *frame) hiddenPointer(to asm.Reg, from Source) {
	place, done := f.stack(0), f.NewLabel()
	if from.Returned {
		place = f.stack(-8)
	}
	f.Lea(to, place)
	f.findHidden(to)
	f.Do(asm.Cmp, to, in(asm.DX, unsafe.Offsetof(Hidden{}.Place)))
	f.Set(to, 0)
	f.JumpIf(asm.NotEqual, done)
	f.Mov(to, in(asm.DX, unsafe.Offsetof(Hidden{}.Pointer)))
	f.Bind(done)
}
