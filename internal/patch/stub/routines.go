package stub

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// Shape is what a site records. Sites of one shape share a routine.
type Shape struct {
	Kind Kind
	Data Data
	// Slice is the most bytes of the stack to copy. That is done only for a caller
	// that is not traced, unless AlwaysSlice is set.
	Slice       int
	AlwaysSlice bool
	Chain       bool // the frame pointers are followed instead
}

// Routines is the routines for one object. Their code works at any address. It begins with a table of [Callers].
type Routines struct {
	code     asm.Assembler
	tsc      bool
	byShape  map[string]int
	restarts []restart

	callers, wait asm.Label
}

// restart is a stretch of code that has to start again if a signal handler is to run in
// the middle of it, since the handler's records would go to the same place in the ring.
// Only its last instruction has a lasting effect, and it needs no register but rsp at its start.
type restart struct{ start, end int }

// New returns an empty set of routines. With tsc their times are counts of the CPU's
// time stamp counter, and otherwise nanoseconds of CLOCK_MONOTONIC.
func New(tsc bool) *Routines {
	r := &Routines{tsc: tsc, byShape: map[string]int{}}
	r.callers = r.code.Here()
	r.code.Bytes(make([]byte, (MaxCallers+1)*CallersSize)...)
	r.wait = r.code.Here()
	r.emitWait()
	return r
}

// Code returns all the routines so far.
func (r *Routines) Code() []byte { return r.code.Code() }

// Restart returns where a thread must go on that gets a signal at an offset in the code.
// It reports false if the thread can go on where it is.
func (r *Routines) Restart(offset int) (int, bool) {
	i, _ := slices.BinarySearchFunc(r.restarts, offset, func(s restart, offset int) int { return s.end - 1 - offset })
	if i == len(r.restarts) || offset < r.restarts[i].start {
		return 0, false
	}
	return r.restarts[i].start, true
}

// restartable emits a stretch of code as a [restart].
func (r *Routines) restartable(emit func()) {
	start := r.code.Len()
	emit()
	r.restarts = append(r.restarts, restart{start, r.code.Len()})
}

func (r *Routines) newFrame(kind Kind) *frame {
	f := &frame{Assembler: &r.code, kind: kind, tsc: r.tsc}
	f.enter()
	return f
}

// For returns the offset of the routine for a shape.
func (r *Routines) For(s Shape) int {
	key := fmt.Sprint(s.Kind, s.Slice, s.AlwaysSlice, s.Chain, s.Data.key)
	offset, ok := r.byShape[key]
	if ok {
		return offset
	}
	r.code.Align(64)
	offset = r.code.Len()
	r.byShape[key] = offset

	f := r.newFrame(s.Kind)
	if s.Slice > 0 && !s.AlwaysSlice {
		untraced, plain := f.NewLabel(), s
		plain.Slice = 0
		f.ifCallerIsUntraced(r.callers, untraced)
		r.emitRecord(*f, plain)
		f.Bind(untraced)
	}
	r.emitRecord(*f, s)
	return offset
}

// emitRecord stores a record and returns from the routine.
func (r *Routines) emitRecord(f frame, s Shape) {
	size, extra := s.Kind.HeaderSize()+s.Data.Size, 0
	switch {
	case s.Chain:
		extra = maxChain
	case s.Slice > 0:
		extra = 8 + s.Slice
	}
	full, done := f.NewLabel(), f.NewLabel()
	if extra > 0 || s.Data.ReadsPointers() || !r.tsc {
		f.enlarge()
		// Without a recorder, a new thread has its parent's Control, with the bounds of another stack.
		f.ifRecorderIsGone(done)
	}
	start := f.Here()
	r.restartable(func() {
		f.reserve(size+extra, full)
		// The time is read last at an entry and first at an exit, so that the work here is no part of the call.
		if s.Kind != Entry {
			f.storeTime()
		}
		f.storeHeader()
		f.storeData(s.Data, s.Kind.HeaderSize())
		switch {
		case s.Chain:
			f.storeChain(size)
		case s.Slice > 0:
			f.storeSlice(size, s.Slice)
		}
		if s.Kind == Entry {
			f.storeTime()
		}
		if extra == 0 {
			f.DoNumber(asm.Add, head, size)
			return
		}
		f.Mov(asm.AX, f.field(packed.AtNumber))
		f.ShiftRight(asm.AX, 8*packed.AtExtra)
		f.DoNumber(asm.Add, asm.AX, size)
		f.DoTo(asm.Add, head, asm.AX)
	})
	f.Bind(done)
	f.leave()

	f.Bind(full)
	f.ifRecorderIsGone(done)
	f.Call(r.wait)
	f.Jump(start)
}

func (f *frame) storeTime() {
	f.now()
	f.Store(f.field(packed.AtTime), asm.AX)
}

func (f *frame) storeHeader() {
	f.Mov(asm.AX, f.number())
	f.Store(f.field(packed.AtNumber), asm.AX) // and 0 at packed.AtExtra
	f.Store(f.field(packed.AtSP), f.original(asm.SP, asm.AX))
	switch f.kind {
	case Entry:
		f.Mov(asm.AX, f.stack(0))
		f.Store(f.field(packed.AtWord), asm.AX)
		f.Store(f.field(packed.AtBP), asm.BP)
	case IndirectExit:
		f.Mov(asm.AX, f.target())
		f.Store(f.field(packed.AtWord), asm.AX)
	}
}

// ForTrial returns the offset of a function that makes the hits of some calls, as their stubs would. It changes rbx.
func (r *Routines) ForTrial(calls int) int {
	a := &r.code
	routines := []asm.Label{a.LabelAt(r.For(Shape{Kind: Entry})), a.LabelAt(r.For(Shape{Kind: Exit}))}
	offset := a.Len()
	a.Set(asm.BX, calls)
	again := a.Here()
	for _, routine := range routines {
		a.Lea(asm.SP, asm.At(asm.SP, -redZone))
		a.Push(asm.BX)
		a.Call(routine)
		a.Lea(asm.SP, asm.At(asm.SP, redZone+8))
	}
	a.DoNumber(asm.Sub, asm.BX, 1)
	a.JumpIf(asm.NotEqual, again)
	a.Ret()
	return offset
}
