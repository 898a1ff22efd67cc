package stub

import (
	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// Shape is what a site records. Sites of one shape share a routine.
type Shape struct {
	Kind Kind
	Data Data
	// Slice is the most bytes of the stack to copy.
	Slice int
	Chain bool // the frame pointers are followed instead
	When  When
	// NotesCall adds the call that begins to the thread's [OpenCalls]. With Filtered, there is a record only if one of those returns.
	NotesCall, Filtered bool
	// NotesHidden adds it to the thread's list of [Hidden].
	NotesHidden bool
}

// When says which hits copy the stack.
type When uint8

// The choices.
const (
	Always         When = iota
	CallerUntraced      // the caller is no traced function
	CallerUnseen        // that, or its entry may not be in the recording
)

// For returns the offset of the routine for a shape.
func (r *Routines) For(s Shape) int {
	return r.routine(s.key(), s.Kind, func(f *frame) {
		if s.Filtered {
			none := f.NewLabel()
			f.findCall(asm.AX, none)
			f.emitRecord(s)
			f.Bind(none)
			f.leave()
			return
		}
		if f.goroutine = s.Data.Goroutine; (s.Slice > 0 || s.Chain) && s.When != Always {
			needed, plain := f.NewLabel(), s
			if plain.Slice, plain.Chain = 0, false; s.When == CallerUnseen {
				f.ifCallerMayBeUnseen(needed)
			}
			f.ifCallerIsUntraced(r.callers, needed)
			f.emitRecord(plain)
			f.Bind(needed)
		}
		f.emitRecord(s)
	})
}

// emitRecord stores a record and returns from the routine.
func (f frame) emitRecord(s Shape) {
	size, extra := s.Kind.HeaderSize()+s.Data.Size, 0
	switch {
	case s.Chain:
		extra = maxChain
	case s.Slice > 0:
		extra = 8 + s.Slice
	}
	slow, interrupted, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
	if extra > 0 || s.Data.ReadsPointers() || s.Data.readsErrno() || !f.tsc {
		f.enlarge()
		// Without a recorder, a new thread has its parent's Thread, with the bounds of another stack.
		f.ifRecorderIsGone(done)
	}
	start := f.Here()
	f.Mov(asm.AX, position)
	f.ifNoRoom(size+extra, room, slow)
	begin := f.Here()
	f.beginRecord(size+extra, start)
	// The time is read last at an entry and first at an exit, so that the work here is no part of the call.
	begins := s.Kind == Entry || s.Kind == Call
	if !begins {
		f.storeTime()
	}
	if f.storeHeader(); s.NotesCall {
		f.noteCall()
	}
	if s.NotesHidden {
		f.noteHidden()
	}
	f.storeData(s.Data, s.Kind.HeaderSize())
	switch {
	case s.Chain:
		f.storeChain(size)
	case s.Slice > 0:
		f.storeSlice(size, s.Slice)
	}
	if begins {
		f.storeTime()
	}
	if f.endRecord(size, extra, interrupted); s.Filtered || s.Data.readsEntry() {
		f.forgetCall()
	}
	f.Bind(done)
	f.leave()

	f.Bind(interrupted)
	f.giveUpHole(size + extra)
	f.Jump(start)

	f.Bind(slow)
	f.callMakeRoom(size + extra)
	f.compare(asm.AX, asm.Greater, noSlot, begin)
	f.JumpIf(asm.Equal, done)
	f.DoNumber(asm.Add, lost, 1)
	f.Jump(done)
}

// ifNoRoom goes to l if the position in rax is busy, or size more bytes in its chunk would pass a limit. It changes rcx.
func (f *frame) ifNoRoom(size int, limit asm.Operand, l asm.Label) {
	f.Set64(asm.CX, busy|(ChunkSize-1))
	f.Do(asm.And, asm.CX, asm.AX)
	f.DoNumber(asm.Add, asm.CX, size)
	f.Do(asm.Cmp, asm.CX, limit)
	f.JumpIf(asm.Above, l)
}

// beginRecord takes size bytes at the position in rax, and points the record's register at them.
// It goes to moved if that is no longer the thread's position.
func (f *frame) beginRecord(size int, moved asm.Label) {
	f.Set64(asm.DX, busyBits(size))
	f.Do(asm.Or, asm.DX, asm.AX)
	f.Store(f.token(), asm.DX)
	at := asm.SP
	if f.large() {
		at = asm.CX
		f.Lea(at, f.token())
	}
	f.Store(token, at)
	f.CompareExchange(position, asm.DX)
	f.JumpIf(asm.NotEqual, moved)
	f.Mov32(f.record(), asm.AX)
	f.Do(asm.Add, f.record(), arena)
	f.PrefetchToWrite(f.field(lookAhead))
}

// endRecord moves the position past a record that began with room for size+extra bytes.
// It goes to interrupted if the record has become a hole.
func (f *frame) endRecord(size, extra int, interrupted asm.Label) {
	f.Set64(asm.DX, uint64(size)-busyBits(size+extra))
	if extra > 0 {
		f.Mov32(asm.AX, f.field(packed.AtExtra))
		f.Do(asm.Add, asm.DX, asm.AX)
	}
	f.Mov(asm.AX, f.token())
	f.Do(asm.Add, asm.DX, asm.AX)
	f.CompareExchange(position, asm.DX)
	f.JumpIf(asm.NotEqual, interrupted)
}

// giveUpHole tells the recorder that nothing more is written to a hole of some size.
func (f *frame) giveUpHole(size int) { f.Set(f.field(size+8), 0) }

func (f *frame) storeTime() {
	f.now()
	f.Store(f.field(packed.AtTime), asm.AX)
}

func (f *frame) storeHeader() {
	f.copyWord(f.field(packed.AtNumber), f.number()) // and 0 at packed.AtExtra
	f.Store(f.field(packed.AtSP), f.original(asm.SP, asm.AX))
	switch f.kind {
	case Entry:
		f.copyWord(f.field(packed.AtWord), f.stack(0))
		f.Store(f.field(packed.AtBP), asm.BP)
	case Point, Call:
		f.Set(f.field(packed.AtWord), 0)
		f.Store(f.field(packed.AtBP), asm.BP)
	case IndirectExit:
		f.copyWord(f.field(packed.AtWord), f.target())
	}
}
