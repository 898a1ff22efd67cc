package stub

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// This file has the ways in which a thread waits for the recorder. All need a large frame.

// napTime is how long a waiting thread sleeps before it looks again, in ns. The kernel's timer slack comes on top.
const napTime = 20_000

// nap lets a moment pass. It keeps rbx and r8 to r10.
func (f *frame) nap() {
	spin, over := f.NewLabel(), f.NewLabel()
	f.compare(mayCall, asm.Equal, 0, spin)
	f.Set(f.scratch(scratchTime), 0)
	f.Set(f.scratch(scratchTime+8), napTime)
	f.Lea(asm.DI, f.scratch(scratchTime))
	f.Set(asm.SI, 0)
	f.syscall(unix.SYS_NANOSLEEP)
	f.Jump(over)

	f.Bind(spin)
	f.Set(asm.CX, 1000)
	again := f.Here()
	f.Pause()
	f.DoNumber(asm.Sub, asm.CX, 1)
	f.JumpIf(asm.NotEqual, again)
	f.Bind(over)
}

func (f *frame) beginWait() {
	f.now()
	f.Store(f.scratch(scratchSince), asm.AX)
}

// endWait adds the time since beginWait to Thread.Waited, and begins anew.
func (f *frame) endWait() {
	f.now()
	f.Mov(asm.DX, f.scratch(scratchSince))
	f.Store(f.scratch(scratchSince), asm.AX)
	f.Do(asm.Sub, asm.AX, asm.DX)
	f.DoTo(asm.Add, waited, asm.AX)
}

// hold waits until the recorder has dealt with the Hold… value in rbx, and makes the system calls
// that this takes. If the recorder dies meanwhile, the thread just goes on.
func (f *frame) hold() {
	done := f.NewLabel()
	f.beginWait()
	f.Set(asm.AX, 1<<8)
	f.ExchangeAdd(tickets, asm.AX)
	f.Do(asm.Add, asm.BX, asm.AX)
	ask := f.Here()
	f.Store(request, asm.BX)

	wait := f.Here()
	f.ifRecorderIsGone(done)
	f.nap()
	f.Do(asm.Cmp, asm.BX, released)
	f.JumpIf(asm.Equal, done)
	f.Do(asm.Cmp, asm.BX, request)
	f.JumpIf(asm.NotEqual, ask) // a signal handler has asked for something else
	f.compare(calling, asm.Equal, 0, wait)
	for i, reg := range []asm.Reg{asm.AX, asm.DI, asm.SI, asm.DX, asm.R10, asm.R8, asm.R9} {
		f.Mov(reg, wordOf(unsafe.Offsetof(thread.Call), i))
	}
	f.Syscall()
	f.Store(result, asm.AX)
	f.Set(calling, 0)
	f.Jump(wait)

	f.Bind(done)
	f.endWait()
	f.Set(room, 0) // so that a note tells of the time
}

// enterAsOwner begins a routine that changes its Thread. It goes to done unless the thread has one of its own, and a recorder.
func (f *frame) enterAsOwner(done asm.Label) {
	own := f.NewLabel()
	f.ifRecorderIsGone(done)
	f.compare(cloning, asm.Equal, 0, own)
	f.ensureOwnSlot(own, done)
	f.Bind(own)
}

// ForLoader returns the offset of the routine for the function that a loader calls at
// each change of its objects. It waits while the recorder patches them.
func (r *Routines) ForLoader() int {
	return r.routine("loader", Entry, func(f *frame) {
		done := f.NewLabel()
		f.enlarge()
		f.enterAsOwner(done)
		f.Set(asm.BX, HoldLoader)
		f.hold()
		f.Bind(done)
		f.leave()
	})
}
