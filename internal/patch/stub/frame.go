package stub

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// lookAhead is how far ahead a thread takes the lines of its ring from the recorder's cache.
// That pays only where their cores share no cache.
const lookAhead = 1024

// redZone is what a stub leaves alone below rsp.
const redZone = 128

var (
	// few are the registers that every routine saves, and more those that it saves too for copies and system calls.
	few  = []asm.Reg{asm.AX, asm.CX, asm.DX}
	more = []asm.Reg{asm.BX, asm.SI, asm.DI, asm.R8, asm.R9, asm.R10, asm.R11}

	// encodings gives the number by which instructions name each x86.Reg.
	encodings = [...]asm.Reg{
		x86.AX: asm.AX, x86.DX: asm.DX, x86.CX: asm.CX, x86.BX: asm.BX, x86.SI: asm.SI, x86.DI: asm.DI, x86.BP: asm.BP, x86.SP: asm.SP,
		x86.R8: asm.R8, x86.R9: asm.R9, x86.R10: asm.R10, x86.R11: asm.R11, x86.R12: asm.R12, x86.R13: asm.R13, x86.R14: asm.R14, x86.R15: asm.R15,
	}
)

// The scratch space of a large frame, at rsp: two iovecs and a timespec.
const (
	scratchLocal  = 0
	scratchRemote = 16
	scratchTime   = 32
	scratchSize   = 48
)

// frame is what a routine has on the stack. From the top down, that is: the red zone, the
// target of an indirect jump, the site's number, the return address, the few registers
// and the flags. A large frame goes on with more registers and the scratch space.
type frame struct {
	*asm.Assembler
	kind  Kind
	large bool
	tsc   bool // time is read from the CPU, and not from the kernel
}

func (f *frame) enter() {
	for _, r := range few {
		f.Push(r)
	}
	f.FlagsToAX()
	f.Push(asm.AX)
}

func (f *frame) enlarge() {
	for _, r := range more {
		f.Push(r)
	}
	f.DoNumber(asm.Sub, asm.SP, scratchSize)
	f.large = true
}

func (f *frame) leave() {
	if f.large {
		f.DoNumber(asm.Add, asm.SP, scratchSize)
		for _, r := range slices.Backward(more) {
			f.Pop(r)
		}
	}
	f.Pop(asm.AX)
	f.FlagsFromAX()
	for _, r := range slices.Backward(few) {
		f.Pop(r)
	}
	f.Ret()
}

// fromFlags returns the address that is some bytes above the saved flags.
func (f *frame) fromFlags(offset int) asm.Mem {
	if f.large {
		offset += scratchSize + 8*len(more)
	}
	return asm.At(asm.SP, offset)
}

func (f *frame) number() asm.Mem { return f.fromFlags(8 * (len(few) + 2)) }
func (f *frame) target() asm.Mem { return f.fromFlags(8 * (len(few) + 3)) }

// stack returns the address that is some bytes above the program's rsp.
func (f *frame) stack(offset int) asm.Mem {
	if f.kind == IndirectExit {
		offset += 8
	}
	return f.fromFlags(8*(len(few)+3) + redZone + offset)
}

// original returns a register that holds what r held at the site. It loads that into spare if it must.
func (f *frame) original(r, spare asm.Reg) asm.Reg {
	switch i, j := slices.Index(few, r), slices.Index(more, r); {
	case r == asm.SP:
		f.Lea(spare, f.stack(0))
	case i >= 0:
		f.Mov(spare, f.fromFlags(8*(len(few)-i)))
	case j >= 0 && f.large:
		f.Mov(spare, f.fromFlags(-8*(j+1)))
	default:
		return r
	}
	return spare
}

// record returns the register that points to the record. A system call would change rcx.
func (f *frame) record() asm.Reg {
	if f.large {
		return asm.BX
	}
	return asm.CX
}

// field returns an address in the record.
func (f *frame) field(offset int) asm.Mem { return asm.At(f.record(), offset) }

// reserve points the record's register at size free bytes of the ring, or goes to full.
func (f *frame) reserve(size int, full asm.Label) {
	f.Mov(f.record(), head)
	f.Lea(asm.AX, f.field(size))
	f.Do(asm.Cmp, asm.AX, limit)
	f.JumpIf(asm.Above, full)
	f.Do(asm.Cmp, asm.AX, ready)
	f.JumpIf(asm.Above, full)
	f.Do(asm.And, f.record(), mask)
	f.Do(asm.Add, f.record(), data)
	f.PrefetchToWrite(f.field(lookAhead))
}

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
	f.Lea(asm.SI, asm.At(asm.SP, scratchTime))
	f.Syscall()
	f.Multiply(asm.AX, asm.At(asm.SP, scratchTime), 1e9)
	f.Do(asm.Add, asm.AX, asm.At(asm.SP, scratchTime+8))
}

// ifRecorderIsGone goes to l once nobody drains the ring. It changes rax.
func (f *frame) ifRecorderIsGone(l asm.Label) {
	const futexTIDMask = 0x3fffffff // handle_futex_death clears these bits
	f.Mov(asm.AX, owner)
	f.Test32(asm.At(asm.AX, 0), futexTIDMask)
	f.JumpIf(asm.Equal, l)
}
