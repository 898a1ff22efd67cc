package stub

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// lookAhead is how far ahead a thread takes the lines of its chunk from the recorder's cache.
// That pays only where their cores share no cache.
const lookAhead = 1024

// redZone is what a stub leaves alone below rsp.
const redZone = 128

var (
	// smallSaved are the registers that every routine saves, and largeSaved those that it saves too for copies and system calls.
	smallSaved = []asm.Reg{asm.AX, asm.CX, asm.DX}
	largeSaved = []asm.Reg{asm.BX, asm.SI, asm.DI, asm.R8, asm.R9, asm.R10, asm.R11}

	// encodings gives the number by which instructions name each x86.Reg.
	encodings = [...]asm.Reg{
		x86.AX: asm.AX, x86.DX: asm.DX, x86.CX: asm.CX, x86.BX: asm.BX, x86.SI: asm.SI, x86.DI: asm.DI, x86.BP: asm.BP, x86.SP: asm.SP,
		x86.R8: asm.R8, x86.R9: asm.R9, x86.R10: asm.R10, x86.R11: asm.R11, x86.R12: asm.R12, x86.R13: asm.R13, x86.R14: asm.R14, x86.R15: asm.R15,
	}
)

// The scratch space of a large frame.
const (
	scratchLocal  = 0 // two iovecs, or two signal masks
	scratchRemote = 16
	scratchTime   = 32 // a timespec
	scratchSince  = 48 // the time at which a wait began
	scratchChild  = 56 // Note.Child and Note.CloneFlags
	scratchSize   = 64
)

// The bytes that a routine has pushed, in a small frame and in a large one.
const (
	smallFrame = 8 * (3 + 2)
	largeFrame = smallFrame + 8*7 + scratchSize
)

// StackUse is the most bytes below rsp that a hook changes or skips.
const StackUse = redZone + 3*8 + largeFrame + 8

// frame is what a routine has on the stack. From the top down, that is: the red zone, the target of an
// indirect jump, the site's number, the return address, the registers of smallSaved, the flags and the token.
// A large frame goes on with those of largeSaved and the scratch space.
type frame struct {
	*Routines
	*asm.Assembler
	kind      Kind
	depth     int  // the bytes below the return address
	inner     bool // this is the subroutine, whose own return address lies below the frame
	goroutine bool // r14 is Go's g, or nil
}

func (f *frame) large() bool { return f.depth == largeFrame }

// moved notes for unwinders that rsp has gone down by some bytes.
func (f *frame) moved(by int) {
	if f.depth += by; !f.inner {
		f.addRow(f.Len(), f.depth)
	}
}

// Bind also notes the frame at a label, since the code just above may have had another.
func (f *frame) Bind(l asm.Label) {
	f.Assembler.Bind(l)
	f.moved(0)
}

func (f *frame) push(regs ...asm.Reg) {
	for _, r := range regs {
		f.Push(r)
		f.moved(8)
	}
}

func (f *frame) pop(regs ...asm.Reg) {
	for _, r := range slices.Backward(regs) {
		f.Pop(r)
		f.moved(-8)
	}
}

// lower moves rsp, and leaves the flags alone.
func (f *frame) lower(by int) {
	f.Lea(asm.SP, asm.At(asm.SP, -by))
	f.moved(by)
}

func (f *frame) enter() {
	f.moved(0)
	f.push(smallSaved...)
	f.FlagsToAX()
	f.push(asm.AX)
	f.lower(8)
}

func (f *frame) enlarge() {
	f.push(largeSaved...)
	f.lower(scratchSize)
}

func (f *frame) shrink() {
	f.lower(-scratchSize)
	f.pop(largeSaved...)
}

// leave returns from the routine. The code that follows has the frame as it was.
func (f frame) leave() {
	if f.large() {
		f.shrink()
	}
	f.lower(-8)
	f.pop(asm.AX)
	f.FlagsFromAX()
	f.pop(smallSaved...)
	f.Ret()
}

// fromReturn returns the address that is some bytes above the routine's return address.
func (f *frame) fromReturn(offset int) asm.Mem {
	if f.inner {
		offset += 8
	}
	return asm.At(asm.SP, f.depth+offset)
}

func (f *frame) number() asm.Mem            { return f.fromReturn(8) }
func (f *frame) target() asm.Mem            { return f.fromReturn(16) }
func (f *frame) flags() asm.Mem             { return f.fromReturn(8 - smallFrame) }
func (f *frame) token() asm.Mem             { return f.fromReturn(-smallFrame) }
func (f *frame) scratch(offset int) asm.Mem { return f.fromReturn(offset - largeFrame) }

// savedAt returns how far below the return address a register is saved, or 0.
func savedAt(r asm.Reg) int {
	if i := slices.Index(largeSaved, r); i >= 0 {
		return smallFrame + 8*(i+1)
	}
	return 8 * (slices.Index(smallSaved, r) + 1)
}

// stack returns the address that is some bytes above the program's rsp.
func (f *frame) stack(offset int) asm.Mem {
	if f.kind == IndirectExit {
		offset += 8
	}
	return f.fromReturn(16 + redZone + offset)
}

// original returns a register that holds what r held at the site. It loads that into spare if it must.
func (f *frame) original(r, spare asm.Reg) asm.Reg {
	switch at := savedAt(r); {
	case r == asm.SP:
		f.Lea(spare, f.stack(0))
	case at > 0 && at <= f.depth:
		f.Mov(spare, f.fromReturn(-at))
	default:
		return r
	}
	return spare
}

// record returns the register that points to the record. A system call would change rcx.
func (f *frame) record() asm.Reg {
	if f.large() {
		return asm.BX
	}
	return asm.CX
}

// field returns an address in the record.
func (f *frame) field(offset int) asm.Mem { return asm.At(f.record(), offset) }

// now puts the time in rax. It changes rdx and, without the TSC, what a system call does, which takes a large frame.
func (f *frame) now() {
	if f.tsc {
		f.Rdtsc()
		f.ShiftLeft(asm.DX, 32)
		f.Do(asm.Or, asm.AX, asm.DX)
		return
	}
	f.Set(asm.AX, unix.SYS_CLOCK_GETTIME)
	f.Set(asm.DI, unix.CLOCK_MONOTONIC)
	f.Lea(asm.SI, f.scratch(scratchTime))
	f.Syscall()
	f.Multiply(asm.AX, f.scratch(scratchTime), 1e9)
	f.Do(asm.Add, asm.AX, f.scratch(scratchTime+8))
}

// ifRecorderIsGone goes to l once nobody takes the thread's records. It changes rax.
func (f *frame) ifRecorderIsGone(l asm.Label) {
	const futexTIDMask = 0x3fffffff // handle_futex_death clears these bits
	f.Mov(asm.AX, owner)
	f.Test32(asm.At(asm.AX, 0), futexTIDMask)
	f.JumpIf(asm.Equal, l)
}

// compare goes to l if a condition holds between a word and a number.
func (f *frame) compare(word asm.Operand, c asm.Cond, n int, l asm.Label) {
	f.DoNumber(asm.Cmp, word, n)
	f.JumpIf(c, l)
}

// copyWord copies a word of memory. It changes rax.
func (f *frame) copyWord(to, from asm.Mem) {
	f.Mov(asm.AX, from)
	f.Store(to, asm.AX)
}

// syscall makes a system call whose arguments are in place.
func (f *frame) syscall(number int) {
	f.Set(asm.AX, number)
	f.Syscall()
}
