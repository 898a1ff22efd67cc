package stub

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// napTime is how long a waiting thread sleeps before it looks again, in ns. The kernel's timer slack comes on top.
const napTime = 20_000

// emitWait emits the subroutine that waits until the ring has room for any record, or the recorder is gone.
func (r *Routines) emitWait() {
	f := r.newFrame(Exit)
	f.enlarge()
	look, full, done := f.Here(), f.NewLabel(), f.NewLabel()
	r.emitPageFaults(f)
	r.restartable(func() {
		f.reserve(WaitSize+MaxRecord, full)
		f.Set(f.field(packed.AtNumber), WaitNumber)
		f.Mov(asm.AX, waited)
		f.Store(f.field(packed.AtTime), asm.AX)
		f.DoNumber(asm.Add, head, WaitSize)
	})
	f.Bind(done)
	f.leave()

	f.Bind(full)
	f.ifRecorderIsGone(done)
	r.emitNap(f)
	f.Jump(look)
}

// emitPageFaults touches more of a new ring, if a record might not fit in what is ready. The time
// of those page faults is then a wait, and no part of any call.
func (r *Routines) emitPageFaults(f *frame) {
	const step = (WaitSize + MaxRecord + pageSize - 1) &^ (pageSize - 1)
	enough, part := f.NewLabel(), f.NewLabel()
	r.restartable(func() {
		f.Mov(asm.AX, head)
		f.DoNumber(asm.Add, asm.AX, WaitSize+MaxRecord)
		f.Do(asm.Cmp, asm.AX, ready)
		f.JumpIf(asm.BelowOrEqual, enough)
		f.now()
		f.Mov(asm.BX, asm.AX)

		// The pages from rsi up to rdi are touched, and r8 is then ready: about twice as much, or all.
		f.Mov(asm.SI, ready)
		f.Lea(asm.DI, asm.At(asm.SI, step))
		f.Do(asm.Add, asm.DI, asm.SI)
		f.Mov(asm.R8, asm.DI)
		f.Do(asm.Cmp, asm.DI, mask)
		f.JumpIf(asm.BelowOrEqual, part)
		f.Mov(asm.DI, mask)
		f.DoNumber(asm.Add, asm.DI, MaxRecord)
		f.Set(asm.R8, -1)
		f.Bind(part)
		f.Do(asm.Add, asm.SI, data)
		f.Do(asm.Add, asm.DI, data)
		next := f.Here()
		f.DoNumber(asm.Add, asm.At(asm.SI, 0), 0)
		f.DoNumber(asm.Add, asm.SI, pageSize)
		f.Do(asm.Cmp, asm.SI, asm.DI)
		f.JumpIf(asm.Below, next)
		f.Store(ready, asm.R8) // to repeat all this after a signal does no harm

		f.now()
		f.Do(asm.Sub, asm.AX, asm.BX)
		f.DoTo(asm.Add, waited, asm.AX)
	})
	f.Bind(enough)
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
