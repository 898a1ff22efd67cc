package stub

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// A new thread or process inherits gs. So a parent counts its child in Thread.Cloning beforehand, and
// while that is not 0, each hit asks the kernel which thread it is in. The child takes a slot of its own.

// ensureOwnSlot goes to own if the Thread is the running thread's. Otherwise it gives the thread
// a new one, or goes to slotless. It needs a large frame, and keeps no register.
func (f *frame) ensureOwnSlot(own, slotless asm.Label) {
	const oldMask, allSignals = scratchLocal, scratchLocal + 8
	maskSignals := func(to, old int) {
		f.Set(asm.DI, unix.SIG_SETMASK)
		f.Lea(asm.SI, f.scratch(to))
		f.Lea(asm.DX, f.scratch(old))
		f.Set(asm.R10, 8)
		f.syscall(unix.SYS_RT_SIGPROCMASK)
	}
	none, unmask, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.compare(mayCall, asm.Equal, 0, own)
	again := f.Here()
	f.syscall(unix.SYS_GETTID)
	f.Do(asm.Cmp, asm.AX, threadID)
	f.JumpIf(asm.Equal, own)
	f.Mov(asm.R9, asm.AX)

	f.Set(f.scratch(allSignals), -1)
	maskSignals(allSignals, oldMask)
	f.Do(asm.Cmp, asm.R9, threadID)
	f.JumpIf(asm.Equal, unmask) // a signal handler has been quicker
	f.Set(asm.R8, SlotTaken)
	f.claim(unsafe.Offsetof(header.Slots), unsafe.Offsetof(header.SlotCount), none)
	f.initThread()
	f.Bind(unmask)
	maskSignals(oldMask, allSignals)
	f.compare(foreign, asm.Equal, 0, done)
	f.Set(asm.BX, HoldBirth)
	f.hold()
	f.Jump(done)

	// It pays to wait only if the recorder is about to free a slot.
	f.Bind(none)
	maskSignals(oldMask, allSignals)
	f.ifRecorderIsGone(slotless)
	f.Mov(asm.DI, arena)
	f.compare(in(asm.DI, unsafe.Offsetof(header.Drop)), asm.NotEqual, 0, slotless)
	f.compare(in(asm.DI, unsafe.Offsetof(header.Ending)), asm.Less, 1, slotless)
	f.nap()
	f.Jump(again)
	f.Bind(done)
}

// initThread fills in the Thread of the slot that has just been claimed, and points gs at it. r9 is the thread's id.
func (f *frame) initThread() {
	child := func(offset uintptr) asm.Mem { return in(asm.BX, offset) }
	f.Mov(asm.R8, asm.SI)
	f.Mov(asm.BX, asm.DX)
	f.ShiftLeft(asm.BX, threadShift)
	f.Do(asm.Add, asm.BX, in(asm.DI, unsafe.Offsetof(header.Threads)))
	f.ShiftLeft(asm.DX, chunkShift)
	f.Set64(asm.AX, noChunk)
	f.Do(asm.Or, asm.AX, asm.DX)
	f.Store(child(unsafe.Offsetof(thread.Position)), asm.AX)
	for at := uintptr(0); at < unsafe.Sizeof(thread.Inherited); at += 8 {
		offset := unsafe.Offsetof(thread.Inherited) + at
		f.copyWord(child(offset), asm.GS(offset))
	}
	f.Store(child(unsafe.Offsetof(thread.Self)), asm.BX)
	f.Store(child(unsafe.Offsetof(thread.TID)), asm.R9)
	f.copyWord(child(unsafe.Offsetof(thread.Parent)), self)
	f.now()
	f.Store(child(unsafe.Offsetof(thread.Born)), asm.AX)

	isThread, known := f.NewLabel(), f.NewLabel()
	f.syscall(unix.SYS_GETPID)
	f.Store(child(unsafe.Offsetof(thread.PID)), asm.AX)
	f.Do(asm.Cmp, asm.AX, asm.R9)
	f.JumpIf(asm.NotEqual, isThread)
	f.syscall(unix.SYS_GETPPID)
	f.compare(asm.AX, asm.NotEqual, 0, known)
	f.Set(child(unsafe.Offsetof(thread.Foreign)), 1) // its parent is outside its namespace
	f.Jump(known)
	f.Bind(isThread)
	f.Set(child(unsafe.Offsetof(thread.StackLow)), -1)
	f.Set(child(unsafe.Offsetof(thread.StackTop)), 0)
	f.Set(child(unsafe.Offsetof(thread.Outer)), -1)
	f.Bind(known)
	if !f.inner {
		f.findStack()
	}

	announced, done := f.NewLabel(), f.NewLabel()
	f.compare(cloning, asm.NotEqual, 0, announced)
	f.Set(child(unsafe.Offsetof(thread.Stray)), 1)
	f.Bind(announced)
	f.Mov(asm.R10, self)
	f.Set(asm.DI, archSetGS)
	f.Mov(asm.SI, asm.BX)
	f.syscall(unix.SYS_ARCH_PRCTL)
	f.Set(asm.At(asm.R8, 0), SlotReady)
	f.Mov(asm.DI, arena)
	f.Lock()
	f.DoNumber(asm.Add, in(asm.DI, unsafe.Offsetof(header.Births)), 1)
	// This comes last, since the parent's slot may then be given to another.
	f.compare(child(unsafe.Offsetof(thread.Stray)), asm.NotEqual, 0, done)
	f.Lock()
	f.DoNumber(asm.Sub, in(asm.R10, unsafe.Offsetof(thread.Cloning)), 1)
	f.Bind(done)
}

// An entry of Thread.Stacks is one word, so that a child never reads half of it: the top of
// a stack, times 2 to the power of stackShift, plus the stack's size in pages.
const (
	stackShift    = 17
	maxStackPages = 1<<stackShift - 1
)

// stackEntry points rdx at the entry for the top in rax.
func (f *frame) stackEntry() {
	f.Mov(asm.DX, asm.AX)
	f.ShiftRight(asm.DX, 12)
	f.DoNumber(asm.And, asm.DX, len(thread.Stacks)-1)
	f.ShiftLeft(asm.DX, 3)
	f.Do(asm.Add, asm.DX, self)
	f.DoNumber(asm.Add, asm.DX, int(unsafe.Offsetof(thread.Stacks)))
}

// noteStack tells a child that its stack has the top in rax, and the size in rcx. Its own arguments
// may be gone when it first runs. A child whose entry has been overwritten reads its stack through the kernel.
func (f *frame) noteStack() {
	f.stackEntry()
	f.ShiftRight(asm.CX, 12)
	f.Set(asm.SI, maxStackPages)
	f.Do(asm.Cmp, asm.CX, asm.SI)
	f.MovIf(asm.Above, asm.CX, asm.SI)
	f.ShiftLeft(asm.AX, stackShift)
	f.Do(asm.Or, asm.AX, asm.CX)
	f.Store(asm.At(asm.DX, 0), asm.AX)
}

// findStack gives the Thread at rbx the bounds that its parent has noted, if rsp is still at their top.
func (f *frame) findStack() {
	done := f.NewLabel()
	f.Lea(asm.AX, f.stack(0))
	f.stackEntry()
	f.Mov(asm.CX, asm.At(asm.DX, 0))
	f.Mov(asm.DX, asm.CX)
	f.ShiftRight(asm.DX, stackShift)
	f.Do(asm.Cmp, asm.DX, asm.AX)
	f.JumpIf(asm.NotEqual, done)
	f.Store(in(asm.BX, unsafe.Offsetof(thread.StackTop)), asm.AX)
	f.DoNumber(asm.And, asm.CX, maxStackPages)
	f.ShiftLeft(asm.CX, 12)
	f.Do(asm.Sub, asm.AX, asm.CX)
	f.Store(in(asm.BX, unsafe.Offsetof(thread.StackLow)), asm.AX)
	f.Bind(done)
}
