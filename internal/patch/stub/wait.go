package stub

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// napTime is how long a waiting thread sleeps before it looks again, in ns. The kernel's timer slack comes on top.
const napTime = 20_000

// emitWait emits the subroutine that waits until the ring has room for any record, or the recorder is gone.
func (r *Routines) emitWait() {
	f := r.newFrame(Exit)
	f.enlarge()
	look, full, done := f.Here(), f.NewLabel(), f.NewLabel()
	r.restartable(func() {
		f.reserve(WaitSize+MaxRecord, full)
		f.Set(f.field(AtNumber), WaitNumber)
		f.Mov(asm.AX, waited)
		f.Store(f.field(AtTime), asm.AX)
		f.DoNumber(asm.Add, head, WaitSize)
	})
	f.Bind(done)
	f.leave()

	f.Bind(full)
	f.ifRecorderIsGone(done)
	r.emitNap(f)
	f.Jump(look)
}

// emitNap lets a moment pass, and adds it to Control.Waited. A signal handler's time is not added.
func (r *Routines) emitNap(f *frame) {
	r.restartable(func() {
		spin, over := f.NewLabel(), f.NewLabel()
		f.now()
		f.Mov(asm.BX, asm.AX)
		f.DoNumber(asm.Cmp, threadID, 0)
		f.JumpIf(asm.Equal, spin)
		f.Set(asm.At(asm.SP, scratchTime), 0)
		f.Set(asm.At(asm.SP, scratchTime+8), napTime)
		f.Set(asm.AX, unix.SYS_NANOSLEEP)
		f.Lea(asm.DI, asm.At(asm.SP, scratchTime))
		f.Set(asm.SI, 0)
		f.Syscall()
		f.Jump(over)

		f.Bind(spin)
		f.Set(asm.CX, 1000)
		again := f.Here()
		f.Pause()
		f.DoNumber(asm.Sub, asm.CX, 1)
		f.JumpIf(asm.NotEqual, again)

		f.Bind(over)
		f.now()
		f.Do(asm.Sub, asm.AX, asm.BX)
		f.DoTo(asm.Add, waited, asm.AX)
	})
}

// ForLoader returns the offset of a new routine for the function that a loader calls at
// each change of its objects. It waits while the recorder patches them, and makes
// the system calls that this takes. If the recorder dies meanwhile, the thread just goes on.
func (r *Routines) ForLoader() int {
	offset := r.code.Len()
	f := r.newFrame(Entry)
	f.enlarge()
	released, done := f.NewLabel(), f.NewLabel()
	f.ifRecorderIsGone(done)
	ask := f.Here()
	f.Set(hold, HoldWaiting)

	wait := f.Here()
	r.emitNap(f)
	f.ifRecorderIsGone(done)
	f.DoNumber(asm.Cmp, hold, HoldWaiting)
	f.JumpIf(asm.Equal, wait)
	f.JumpIf(asm.Below, released)
	for i, reg := range []asm.Reg{asm.AX, asm.DI, asm.SI, asm.DX, asm.R10, asm.R8, asm.R9} {
		f.Mov(reg, callWord(i))
	}
	f.Syscall()
	f.Store(result, asm.AX)
	f.Jump(ask)

	f.Bind(released)
	f.Call(r.wait) // for its record of the time
	f.Bind(done)
	f.leave()
	return offset
}
