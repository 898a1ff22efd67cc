package stub

import (
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// This file has the slow way to a record. All here needs a large frame.

// What the subroutine leaves in rax in place of a position.
const (
	dropped = 0 // the caller counts its hit as lost
	noSlot  = 1 // the Thread is not the caller's to change, or nothing is recorded any more
)

// callMakeRoom puts in rax a position that has room for size bytes, or else dropped or noSlot.
func (f frame) callMakeRoom(size int) {
	small := !f.large()
	if small {
		f.enlarge()
	}
	f.Set(f.scratch(scratchChild), 0)
	f.Set(asm.R10, size)
	f.Call(f.makeRoom)
	if small {
		f.shrink()
	}
}

// emitMakeRoom emits that subroutine, which takes the size in r10. It stores a [Note] first.
func (r *Routines) emitMakeRoom(f *frame) {
	gone, slotless, drop, full := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	check, look, fits, interrupted := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.ifRecorderIsGone(gone)

	// Dropping a hit must be quick.
	f.Mov(asm.DI, arena)
	f.compare(in(asm.DI, unsafe.Offsetof(header.Drop)), asm.Equal, 0, check)
	f.compare(cloning, asm.NotEqual, 0, check)
	f.ifFits(NoteSize, check)
	f.ifBacklogIsFull(drop)

	f.Bind(check)
	f.Store(f.token(), asm.R10)
	f.ensureOwnSlot(look, slotless)
	f.Bind(look)
	f.Mov(asm.R10, f.token())
	f.beginWait()

	again := f.Here()
	f.skipHole()
	f.ifFits(NoteSize, fits)
	f.Mov(asm.R8, asm.AX)
	f.compare(asm.R8, asm.Less, 0, again)
	f.ifBacklogIsFull(full)
	f.takeChunk(again, full)
	f.Jump(again)

	f.Bind(fits)
	f.Mov(asm.R8, asm.AX)
	f.touchPages()
	f.endWait()
	f.Mov(asm.AX, asm.R8)
	f.beginRecord(NoteSize, again)
	f.storeNote()
	f.endRecord(NoteSize, 0, interrupted)
	f.Set(f.scratch(scratchChild), 0)
	f.openQuickWay(again)
	ready := f.NewLabel()
	f.ifFits(0, ready)
	f.Jump(again)
	f.Bind(ready)
	f.Ret()

	f.Bind(interrupted)
	f.giveUpHole(NoteSize)
	f.Jump(again)

	f.Bind(full)
	f.ifRecorderIsGone(gone)
	f.Mov(asm.DI, arena)
	f.compare(in(asm.DI, unsafe.Offsetof(header.Drop)), asm.NotEqual, 0, drop)
	f.nap()
	f.Jump(again)

	f.Bind(drop)
	f.Set(room, 0) // no record may follow the gap without a note
	f.Set(outer, 0)
	f.Set(asm.AX, dropped)
	f.Ret()

	f.Bind(slotless)
	f.Mov(asm.DI, arena)
	f.Lock()
	f.DoNumber(asm.Add, in(asm.DI, unsafe.Offsetof(header.Slotless)), 1)
	f.Bind(gone)
	f.Set(asm.AX, noSlot)
	f.Ret()
}

// ifFits loads the position into rax, and goes to l if it has room for r10 bytes and some more. It changes rcx and rdx.
func (f *frame) ifFits(more int, l asm.Label) {
	tooFull := f.NewLabel()
	f.Mov(asm.AX, position)
	f.Set(asm.DX, ChunkRoom)
	f.Do(asm.Sub, asm.DX, asm.R10)
	f.ifNoRoom(more, asm.DX, tooFull)
	f.Jump(l)
	f.Bind(tooFull)
}

func (f *frame) ifBacklogIsFull(l asm.Label) {
	f.Mov(asm.AX, allowed)
	f.DoNumber(asm.Sub, asm.AX, 1)
	f.Do(asm.Cmp, asm.AX, backlog)
	f.JumpIf(asm.Less, l)
}

// skipHole moves the position past a record that a signal has interrupted, if there is one.
func (f *frame) skipHole() {
	done := f.NewLabel()
	again := f.Here()
	f.Mov(asm.AX, position)
	f.compare(asm.AX, asm.Greater, -1, done)
	f.Mov(asm.DI, token)
	f.Do(asm.Cmp, asm.AX, position)
	f.JumpIf(asm.NotEqual, again) // the token may be another's

	f.Mov(asm.CX, asm.AX)
	f.ShiftRight(asm.CX, wordsShift)
	f.DoNumber(asm.And, asm.CX, 1<<15-1)
	f.ShiftLeft(asm.CX, 3)
	f.Mov32(asm.DX, asm.AX)
	f.Do(asm.Add, asm.CX, asm.DX)
	f.Mov(asm.SI, arena)
	f.Do(asm.Add, asm.SI, asm.CX)
	f.Store(in(asm.SI, unsafe.Offsetof(Hole{}.Before)), asm.AX)
	f.Store(in(asm.SI, unsafe.Offsetof(Hole{}.Token)), asm.DI)

	f.Mov(asm.DX, asm.CX)
	f.DoNumber(asm.And, asm.DX, ChunkSize-1)
	f.ShiftLeft(asm.DX, 32)
	f.Do(asm.Add, asm.DX, asm.CX)
	f.DoNumber(asm.Add, asm.DX, HoleSize)
	f.CompareExchange(position, asm.DX)
	f.JumpIf(asm.NotEqual, again)
	f.Bind(done)
}

// claim puts r8 in the first word of a list that is 0, or goes to none. It leaves the word's index
// in rdx, its address in rsi, and the arena's in rdi.
func (f *frame) claim(list, count uintptr, none asm.Label) {
	taken, done := f.NewLabel(), f.NewLabel()
	f.Mov(asm.DI, arena)
	f.Mov(asm.SI, in(asm.DI, list))
	f.Set(asm.DX, 0)
	next := f.Here()
	f.compare(asm.At(asm.SI, 0), asm.NotEqual, 0, taken)
	f.Set(asm.AX, 0)
	f.Lock()
	f.CompareExchange(asm.At(asm.SI, 0), asm.R8)
	f.JumpIf(asm.Equal, done)
	f.Bind(taken)
	f.DoNumber(asm.Add, asm.SI, 8)
	f.DoNumber(asm.Add, asm.DX, 1)
	f.Do(asm.Cmp, asm.DX, in(asm.DI, count))
	f.JumpIf(asm.Below, next)
	f.Jump(none)
	f.Bind(done)
}

// takeChunk goes on from the position in r8 with a free chunk. If a signal handler jumps away in
// between, the recorder takes the chunk back.
func (f *frame) takeChunk(moved, none asm.Label) {
	taken := f.NewLabel()
	f.claim(unsafe.Offsetof(header.Claims), unsafe.Offsetof(header.ChunkCount), none)
	f.ShiftLeft(asm.DX, chunkShift)
	f.Do(asm.Add, asm.DX, in(asm.DI, unsafe.Offsetof(header.Chunks)))
	f.Mov(asm.AX, asm.R8)
	f.CompareExchange(position, asm.DX)
	f.JumpIf(asm.Equal, taken)
	f.Mov(asm.AX, asm.R8)
	f.Set(asm.DX, 0)
	f.Lock()
	f.CompareExchange(asm.At(asm.SI, 0), asm.DX)
	f.Jump(moved)

	f.Bind(taken)
	f.Lock()
	f.DoNumber(asm.Add, backlog, 1)
	f.DoNumber(asm.Add, chunks, 1)
}

// touchPages reads the chunk from the position in r8 on, so that the page faults are a wait and no part of
// any call. Many threads have few records, so in a first chunk it goes only twice as far as r10 more bytes need.
// It leaves that limit in the scratch space.
func (f *frame) touchPages() {
	touch := f.NewLabel()
	f.Mov32(asm.SI, asm.R8)
	f.DoNumber(asm.And, asm.SI, -ChunkSize)
	f.Do(asm.Add, asm.SI, arena)
	f.Mov(asm.CX, asm.R8)
	f.DoNumber(asm.And, asm.CX, ChunkSize-1)
	f.Set(asm.DX, ChunkRoom)
	f.compare(chunks, asm.Above, 1, touch)
	f.Lea(asm.AX, asm.At(asm.CX, NoteSize))
	f.Do(asm.Add, asm.AX, asm.R10)
	f.ShiftLeft(asm.AX, 1)
	f.DoNumber(asm.Or, asm.AX, pageSize-1)
	f.Do(asm.Cmp, asm.AX, asm.DX)
	f.MovIf(asm.Below, asm.DX, asm.AX)
	f.Bind(touch)
	f.Store(f.scratch(scratchLocal), asm.DX)
	f.DoNumber(asm.And, asm.CX, -pageSize)
	f.Do(asm.Add, asm.CX, asm.SI)
	f.Do(asm.Add, asm.DX, asm.SI)
	next := f.Here()
	f.Mov(asm.AX, asm.At(asm.CX, 0))
	f.DoNumber(asm.Add, asm.CX, pageSize)
	f.Do(asm.Cmp, asm.CX, asm.DX)
	f.JumpIf(asm.Below, next)
}

// storeNote also leaves its count of lost hits in r9.
func (f *frame) storeNote() {
	var n Note
	at := func(offset uintptr) asm.Mem { return in(f.record(), offset) }
	f.Set(at(unsafe.Offsetof(n.Number)), NoteNumber)
	f.copyWord(at(unsafe.Offsetof(n.Waited)), waited)
	f.Mov(asm.R9, lost)
	f.Store(at(unsafe.Offsetof(n.Lost)), asm.R9)
	f.copyWord(at(unsafe.Offsetof(n.Child)), f.scratch(scratchChild))
	f.copyWord(at(unsafe.Offsetof(n.CloneTime)), cloneTime)
}

// openQuickWay sets Thread.Room to that of touchPages, unless a child may use it. It goes to dropped if a signal handler has lost more than r9 hits.
func (f *frame) openQuickWay(dropped asm.Label) {
	closed, done := f.NewLabel(), f.NewLabel()
	f.compare(cloning, asm.NotEqual, 0, closed)
	f.copyWord(room, f.scratch(scratchLocal))
	f.compare(cloning, asm.Equal, 0, done) // a signal handler may have forked
	f.Bind(closed)
	f.Set(room, 0)
	f.Bind(done)
	f.Do(asm.Cmp, asm.R9, lost)
	f.JumpIf(asm.NotEqual, dropped)
}
