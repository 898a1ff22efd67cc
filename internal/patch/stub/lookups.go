package stub

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// The routines here explain the stubs to code in the process that looks at addresses. They use no
// Thread, so they also work without a recorder.

// An index has the layout of an .eh_frame_hdr: the count of its entries at indexCount, and from
// indexEntries on, pairs of 32-bit distances from the index's own address, sorted by the first.
const (
	indexCount   = 8
	indexEntries = 12
)

// search finds the last entry that is not above rbx in the index at rsi, or goes to none.
// It leaves the entry's two addresses in rax and rdx, and changes rcx and rdi.
func (f *frame) search(none asm.Label) {
	above, found := f.NewLabel(), f.NewLabel()
	entry := func(i asm.Reg, half int) {
		f.Mov(asm.AX, i)
		f.ShiftLeft(asm.AX, 3)
		f.Do(asm.Add, asm.AX, asm.SI)
		f.MovSigned32(asm.AX, asm.At(asm.AX, indexEntries+4*half))
		f.Do(asm.Add, asm.AX, asm.SI)
	}
	// The entries below rdi are not above rbx, and those from rcx on are.
	f.Set(asm.DI, 0)
	f.Mov32(asm.CX, asm.At(asm.SI, indexCount))
	next := f.Here()
	f.Do(asm.Cmp, asm.DI, asm.CX)
	f.JumpIf(asm.AboveOrEqual, found)
	f.Mov(asm.DX, asm.DI)
	f.Do(asm.Add, asm.DX, asm.CX)
	f.ShiftRight(asm.DX, 1)
	entry(asm.DX, 0)
	f.Do(asm.Cmp, asm.AX, asm.BX)
	f.JumpIf(asm.Above, above)
	f.Lea(asm.DI, asm.At(asm.DX, 1))
	f.Jump(next)
	f.Bind(above)
	f.Mov(asm.CX, asm.DX)
	f.Jump(next)

	f.Bind(found)
	f.DoNumber(asm.Sub, asm.DI, 1)
	f.JumpIf(asm.Below, none)
	entry(asm.DI, 1)
	f.Mov(asm.DX, asm.AX)
	entry(asm.DI, 0)
}

// The functions by which unwinders find the CFI of an address. The first is libgcc's, and the second glibc's.
const (
	FindFDE    = "_Unwind_Find_FDE"
	FindObject = "_dl_find_object"
)

// ForUnwinder returns the offset of the routine for the entry of FindFDE or FindObject. For an address in
// any area or at a relay, it gives that function's result in rax, and sets the carry flag. Otherwise it clears the flag.
func (r *Routines) ForUnwinder(function string) int {
	if r.AreasAt == 0 {
		r.code.Align(8)
		r.AreasAt = r.code.Len()
		r.reserve((MaxAreas + 1) * RowSize)
	}
	return r.routine(function, Entry, func(f *frame) {
		const fdeLength, carry = 12, 1 << 8
		miss, done := f.NewLabel(), f.NewLabel()
		f.enlarge()
		f.Set(f.flags(), 0)
		f.Mov(asm.BX, asm.DI)
		f.Mov(asm.R9, asm.SI)
		f.LeaLabel(asm.R8, f.LabelAt(r.AreasAt-RowSize))
		f.Bind(miss)
		f.DoNumber(asm.Add, asm.R8, RowSize)
		f.compare(asm.At(asm.R8, rowLength), asm.Equal, 0, done)
		f.Mov(asm.AX, asm.BX)
		f.Do(asm.Sub, asm.AX, asm.At(asm.R8, rowStart))
		f.Do(asm.Cmp, asm.AX, asm.At(asm.R8, rowLength))
		f.JumpIf(asm.AboveOrEqual, miss)
		f.Mov(asm.SI, asm.At(asm.R8, rowData))
		f.search(miss)
		f.Mov32(asm.CX, asm.At(asm.DX, fdeLength))
		f.Do(asm.Add, asm.CX, asm.AX)
		f.Do(asm.Cmp, asm.BX, asm.CX)
		f.JumpIf(asm.AboveOrEqual, miss)

		// The results are a struct dwarf_eh_bases, and the start of a struct dl_find_object.
		f.Set(asm.DI, 0)
		fields, answer := []asm.Reg{asm.DI, asm.DI, asm.AX}, asm.DX
		if function == FindObject {
			fields, answer = []asm.Reg{asm.DI, asm.AX, asm.CX, asm.DI, asm.SI}, asm.DI
		}
		for i, reg := range fields {
			f.Store(asm.At(asm.R9, 8*i), reg)
		}
		f.Store(f.fromReturn(-savedAt(asm.AX)), answer)
		f.Set(f.flags(), carry)
		f.Bind(done)
		f.leave()
	})
}

// GoSignals is the function at which all signals enter Go's runtime.
const GoSignals = "runtime.sigtramp"

// ForGoSignals returns the offset of the routine for the entry of GoSignals, which changes the signal's context.
//
// The runtime would take a relay for the instruction that was there, so the thread moves on to its stub.
// A fault in a moved instruction becomes a panic only at the original address, where the thread never goes on.
func (r *Routines) ForGoSignals() int {
	return r.routine(GoSignals, Entry, func(f *frame) {
		const infoCode, contextIP = 8, 168
		notRelay, fault, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
		replace := func(index uintptr, none asm.Label) {
			f.LeaLabel(asm.SI, f.constants)
			f.Mov(asm.SI, in(asm.SI, index))
			f.search(none)
			f.Do(asm.Cmp, asm.AX, asm.BX)
			f.JumpIf(asm.NotEqual, none)
			f.Store(asm.At(asm.R8, contextIP), asm.DX)
			f.Jump(done)
		}
		f.enlarge()
		f.Mov(asm.R8, asm.DX)
		f.Mov32(asm.R9, asm.DI)
		f.MovSigned32(asm.R10, asm.At(asm.SI, infoCode))
		f.Mov(asm.BX, asm.At(asm.R8, contextIP))
		replace(unsafe.Offsetof(Constants{}.GoRelays), notRelay)

		f.Bind(notRelay)
		f.compare(asm.R10, asm.Less, 1, done) // someone has sent it
		f.compare(asm.R9, asm.Equal, int(unix.SIGSEGV), fault)
		f.compare(asm.R9, asm.Equal, int(unix.SIGBUS), fault)
		f.compare(asm.R9, asm.NotEqual, int(unix.SIGFPE), done)
		f.Bind(fault)
		replace(unsafe.Offsetof(Constants{}.GoFaults), done)
		f.Bind(done)
		f.leave()
	})
}
