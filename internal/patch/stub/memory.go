package stub

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// The methods here copy the program's memory from rsi to rdi. They need a large frame, and keep only rbx.

const pageSize = 4096

// read copies size bytes, which are whole words and less than a page. What cannot be read becomes zeros.
func (f *frame) read(size int) {
	byKernel, done := f.NewLabel(), f.NewLabel()

	// The bytes are sure to be there if they lie on the thread's own stack, above rsp.
	f.Lea(asm.AX, f.stack(0))
	f.Do(asm.Cmp, asm.AX, stackLow)
	f.JumpIf(asm.Below, byKernel)
	f.Do(asm.Cmp, asm.SI, asm.AX)
	f.JumpIf(asm.Below, byKernel)
	f.Mov(asm.AX, readableTop)
	f.Do(asm.Sub, asm.AX, asm.SI)
	f.JumpIf(asm.Below, byKernel)
	f.DoNumber(asm.Cmp, asm.AX, size)
	f.JumpIf(asm.Below, byKernel)
	f.eachWord(size, func() {
		f.Mov(asm.AX, asm.At(asm.SI, 0))
		f.Store(asm.At(asm.DI, 0), asm.AX)
	})
	f.Jump(done)

	f.Bind(byKernel)
	f.Set(asm.CX, size)
	f.setVectors()
	f.eachWord(size, func() { f.Set(asm.At(asm.DI, 0), 0) })
	f.Mov(asm.AX, asm.At(asm.SP, scratchRemote))
	f.DoNumber(asm.Add, asm.AX, size)
	f.DoNumber(asm.Cmp, asm.AX, 2*pageSize) // at or around a null pointer
	f.JumpIf(asm.Below, done)
	try := f.Here()
	f.readByKernel()
	f.DoNumber(asm.Cmp, asm.AX, 0)
	f.JumpIf(asm.NotEqual, done)

	// The first page is not there, but the second may be.
	f.Mov(asm.AX, asm.At(asm.SP, scratchRemote))
	f.DoNumber(asm.And, asm.AX, pageSize-1)
	f.Set(asm.CX, pageSize)
	f.Do(asm.Sub, asm.CX, asm.AX)
	for _, vector := range []int{scratchLocal, scratchRemote} {
		f.DoTo(asm.Add, asm.At(asm.SP, vector), asm.CX)
		f.DoTo(asm.Sub, asm.At(asm.SP, vector+8), asm.CX)
	}
	f.JumpIf(asm.Above, try)
	f.Bind(done)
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
	f.Store(asm.At(asm.SP, scratchLocal), asm.DI)
	f.Store(asm.At(asm.SP, scratchLocal+8), asm.CX)
	f.Store(asm.At(asm.SP, scratchRemote), asm.SI)
	f.Store(asm.At(asm.SP, scratchRemote+8), asm.CX)
}

// readByKernel copies up to the first page that cannot be read (process_vm_rw_core), and puts the count in rax.
func (f *frame) readByKernel() {
	nothing, done := f.NewLabel(), f.NewLabel()
	f.Mov(asm.DI, threadID)
	f.DoNumber(asm.Cmp, asm.DI, 0)
	f.JumpIf(asm.Equal, nothing)
	f.Set(asm.AX, unix.SYS_PROCESS_VM_READV)
	f.Lea(asm.SI, asm.At(asm.SP, scratchLocal))
	f.Set(asm.DX, 1)
	f.Lea(asm.R10, asm.At(asm.SP, scratchRemote))
	f.Set(asm.R8, 1)
	f.Set(asm.R9, 0)
	f.Syscall()
	f.DoNumber(asm.Cmp, asm.AX, 0)
	f.JumpIf(asm.Greater, done)
	f.Bind(nothing)
	f.Set(asm.AX, 0)
	f.Bind(done)
}
