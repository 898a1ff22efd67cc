package stub

import (
	"math"
	"slices"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// This file has what the site at a library call's return knows beside the registers.

// OpenCalls are some of the library calls that a thread is in. A call is known by the place of its return address.
//
// An entry clears all that are not above its own place, so no two are the same. A reader shows a return only if the
// entry is in the recording, and that entry is the latest at its place. So what is found belongs to the call.
type OpenCalls struct {
	Places [maxOpenCalls]uint64 // 0 if unused
	Args   [len(argumentRegs)][maxOpenCalls]uint64
}

const maxOpenCalls = 8

var argumentRegs = [...]x86.Reg{x86.DI, x86.SI, x86.DX, x86.CX, x86.R8, x86.R9}

// unknownEntry is what a fetch.FromEntry yields for a call that is not among the open ones.
const unknownEntry = 1 << 63

func openPlace(i int) asm.Mem { return wordOf(unsafe.Offsetof(thread.Open), i) }

// pointAtOpen points rdx at an element of Places.
func (f *frame) pointAtOpen(i int) {
	f.Mov(asm.DX, self)
	f.DoNumber(asm.Add, asm.DX, int(unsafe.Offsetof(thread.Open))+8*i)
}

// openArg returns the address of an argument of the call that rdx points at.
func openArg(r x86.Reg) asm.Mem {
	return asm.At(asm.DX, int(unsafe.Offsetof(OpenCalls{}.Args))+8*maxOpenCalls*slices.Index(argumentRegs[:], r))
}

// returnPlace returns where the return address is, is about to be, or has just been.
func (f *frame) returnPlace() asm.Mem {
	if f.kind == Entry {
		return f.stack(0)
	}
	return f.stack(-8)
}

// noteCall adds the call that begins. Where there is no room, it takes that of the innermost. It changes rax and rdx.
// If a signal handler interferes, the record is made anew, and so is this.
func (f *frame) noteCall() {
	f.Lea(asm.AX, f.returnPlace())
	f.pointAtOpen(maxOpenCalls - 1)
	for i := maxOpenCalls - 1; i >= 0; i-- {
		outer := f.NewLabel()
		f.Do(asm.Cmp, asm.AX, openPlace(i))
		f.JumpIf(asm.Below, outer)
		f.Set(openPlace(i), 0)
		f.pointAtOpen(i)
		f.Bind(outer)
	}
	f.Set(asm.At(asm.DX, 0), 0)
	for _, r := range argumentRegs {
		f.Store(openArg(r), f.original(encodings[r], asm.AX))
	}
	f.Lea(asm.AX, f.returnPlace())
	f.Store(asm.At(asm.DX, 0), asm.AX)
}

// findCall points rdx at the call that has just returned, or goes to none. It changes spare.
func (f *frame) findCall(spare asm.Reg, none asm.Label) {
	found := f.NewLabel()
	f.Lea(spare, f.returnPlace())
	for i := range maxOpenCalls {
		f.Set(asm.DX, int(unsafe.Offsetof(thread.Open))+8*i)
		f.Do(asm.Cmp, spare, openPlace(i))
		f.JumpIf(asm.Equal, found)
	}
	f.Jump(none)
	f.Bind(found)
	f.Do(asm.Add, asm.DX, self)
}

// forgetCall removes the call that has just returned. It changes rax and rdx.
func (f *frame) forgetCall() {
	done := f.NewLabel()
	f.findCall(asm.AX, done)
	f.Set(asm.At(asm.DX, 0), 0)
	f.Bind(done)
}

// argAtEntry puts in a register what r held at the entry of the call that has just returned, or else unknown. It changes rdx.
func (f *frame) argAtEntry(to asm.Reg, r x86.Reg, unknown uint64) {
	none, done := f.NewLabel(), f.NewLabel()
	f.findCall(to, none)
	f.Mov(to, openArg(r))
	f.Jump(done)
	f.Bind(none)
	f.Set64(to, unknown)
	f.Bind(done)
}

// ErrnoRow returns the row for the table of C libraries. errno lies at a distance from the thread's
// pointer. That is in the word at slot or, if slot is 0, is offset.
func ErrnoRow(slot uint64, offset int64) Row {
	return Row{Start: uint64(offset), Data: slot, Length: errnoRowLength}
}

const errnoRowLength = 4

// MaxErrnos is the most rows of that table. With a second C library, errno is not known.
const MaxErrnos = 2

// storeErrno stores the thread's errno, or all ones. It needs a large frame, and keeps only rbx.
func (f *frame) storeErrno(to asm.Mem) {
	haveOffset, readable, unknown, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.LeaLabel(asm.DX, f.errnos)
	f.compare(asm.At(asm.DX, rowLength), asm.NotEqual, errnoRowLength, unknown)
	f.compare(asm.At(asm.DX, RowSize+rowLength), asm.NotEqual, 0, unknown)
	f.Mov(asm.SI, asm.At(asm.DX, rowStart))
	f.Mov(asm.AX, asm.At(asm.DX, rowData))
	f.compare(asm.AX, asm.Equal, 0, haveOffset)
	f.Mov(asm.SI, asm.At(asm.AX, 0))
	f.compare(asm.SI, asm.Greater, -1, unknown) // the loader has yet to relocate it
	f.Bind(haveOffset)
	f.ThreadPointerToAX()
	f.Do(asm.Add, asm.SI, asm.AX)
	f.Do(asm.Cmp, asm.SI, errnoAt)
	f.JumpIf(asm.Equal, readable)

	// A thread that the C library has not made may have no memory there, so the kernel tries it first.
	f.Lea(asm.DI, to)
	f.Set(asm.CX, 4)
	f.setVectors()
	f.readByKernel()
	f.compare(asm.AX, asm.NotEqual, 4, unknown)
	f.Mov(asm.SI, f.scratch(scratchRemote))
	f.Store(errnoAt, asm.SI)

	f.Bind(readable)
	f.compare(asm.SI, asm.Equal, 0, unknown)
	f.Mov32(asm.AX, asm.At(asm.SI, 0))
	f.Jump(done)
	f.Bind(unknown)
	f.Set64(asm.AX, math.MaxUint64)
	f.Bind(done)
	f.Store(to, asm.AX)
}
