package stub

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// The methods here copy the program's memory from rsi to rdi. They need a large frame, and keep only rbx.

const pageSize = 4096

// read copies size bytes, which are whole words and less than a page. What cannot be read becomes zeros.
func (f *frame) read(size int) { f.readAndTell(size, func(asm.Operand) {}) }

// tellOutcome returns a function for readAndTell that stores the word of a fetch.Outcome.
func (f *frame) tellOutcome(at int) func(asm.Operand) {
	return func(start asm.Operand) {
		f.Store32(f.field(at+4), asm.AX)
		f.Mov(asm.AX, start)
		f.Store32(f.field(at), asm.AX)
	}
}

// readAndTell is read. It runs the code of tell with the address of the bytes that it could read, and their number in rax.
func (f *frame) readAndTell(size int, tell func(start asm.Operand)) {
	byKernel, nothing, copied, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()

	// The bytes are sure to be there if they lie on the thread's own stack, above rsp.
	f.Lea(asm.DX, f.stack(0))
	f.Do(asm.Cmp, asm.SI, asm.DX)
	f.JumpIf(asm.Below, byKernel)
	f.topOfStack(asm.DX, byKernel)
	f.Do(asm.And, asm.AX, stackTrusted)
	f.Do(asm.Sub, asm.AX, asm.SI)
	f.JumpIf(asm.Below, byKernel)
	f.DoNumber(asm.Cmp, asm.AX, size)
	f.JumpIf(asm.Below, byKernel)
	f.Set(asm.AX, size)
	tell(asm.SI)
	f.eachWord(size, func() {
		f.Mov(asm.AX, asm.At(asm.SI, 0))
		f.Store(asm.At(asm.DI, 0), asm.AX)
	})
	f.Jump(done)

	f.Bind(byKernel)
	f.Set(asm.CX, size)
	f.setVectors()
	f.eachWord(size, func() { f.Set(asm.At(asm.DI, 0), 0) })
	f.Mov(asm.AX, f.scratch(scratchRemote))
	f.DoNumber(asm.Add, asm.AX, size)
	f.DoNumber(asm.Cmp, asm.AX, 2*pageSize) // at or around a null pointer
	f.JumpIf(asm.Below, nothing)
	try := f.Here()
	f.readByKernel()
	f.DoNumber(asm.Cmp, asm.AX, 0)
	f.JumpIf(asm.NotEqual, copied)

	// The first page is not there, but the second may be.
	f.Mov(asm.AX, f.scratch(scratchRemote))
	f.DoNumber(asm.And, asm.AX, pageSize-1)
	f.Set(asm.CX, pageSize)
	f.Do(asm.Sub, asm.CX, asm.AX)
	for _, vector := range []int{scratchLocal, scratchRemote} {
		f.DoTo(asm.Add, f.scratch(vector), asm.CX)
		f.DoTo(asm.Sub, f.scratch(vector+8), asm.CX)
	}
	f.JumpIf(asm.Above, try)
	f.Bind(nothing)
	f.Set(asm.AX, 0)
	f.Bind(copied)
	tell(f.scratch(scratchRemote))
	f.Bind(done)
}

// The offsets in Go's runtime.g of its stack's bounds and of its m, which starts with g0.
const (
	goStackLow = 0
	goStackTop = 8
	goThread   = 48
)

// topOfStack puts the upper end of the stack in rax, if sp is above its lower end. Otherwise it goes to unknown.
func (f *frame) topOfStack(sp asm.Reg, unknown asm.Label) {
	low, top := stackLow, stackTop
	if f.goroutine {
		low, top = asm.At(asm.R14, goStackLow), asm.At(asm.R14, goStackTop)
		f.compare(asm.R14, asm.Equal, 0, unknown)
		f.Mov(asm.AX, asm.At(asm.R14, goThread))
		f.compare(asm.AX, asm.Equal, 0, unknown)
		f.Do(asm.Cmp, asm.R14, asm.At(asm.AX, 0))
		f.JumpIf(asm.Equal, unknown) // the bounds of g0 may be guessed
	}
	f.Do(asm.Cmp, sp, low)
	f.JumpIf(asm.Below, unknown)
	f.Mov(asm.AX, top)
}

// eachWord emits a loop that runs body for each word of size bytes, with rsi and rdi at that word.
func (f *frame) eachWord(size int, body func()) {
	f.Set(asm.CX, size/8)
	next := f.Here()
	body()
	f.DoNumber(asm.Add, asm.SI, 8)
	f.DoNumber(asm.Add, asm.DI, 8)
	f.DoNumber(asm.Sub, asm.CX, 1)
	f.JumpIf(asm.NotEqual, next)
}

// setVectors prepares readByKernel for rcx bytes.
func (f *frame) setVectors() {
	f.Store(f.scratch(scratchLocal), asm.DI)
	f.Store(f.scratch(scratchLocal+8), asm.CX)
	f.Store(f.scratch(scratchRemote), asm.SI)
	f.Store(f.scratch(scratchRemote+8), asm.CX)
}

// readByKernel copies up to the first page that cannot be read (process_vm_rw_core), and puts the count in rax.
func (f *frame) readByKernel() {
	nothing, done := f.NewLabel(), f.NewLabel()
	f.compare(mayRead, asm.Equal, 0, nothing)
	f.Mov(asm.DI, threadID)
	f.Set(asm.AX, unix.SYS_PROCESS_VM_READV)
	f.Lea(asm.SI, f.scratch(scratchLocal))
	f.Set(asm.DX, 1)
	f.Lea(asm.R10, f.scratch(scratchRemote))
	f.Set(asm.R8, 1)
	f.Set(asm.R9, 0)
	f.Syscall()
	f.DoNumber(asm.Cmp, asm.AX, 0)
	f.JumpIf(asm.Greater, done)
	f.Bind(nothing)
	f.Set(asm.AX, 0)
	f.Bind(done)
}
