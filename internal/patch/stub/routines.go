package stub

import (
	"encoding/binary"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/asm"
)

// Routines is the routines for one object. Their code works at any address. It begins with the [Constants].
type Routines struct {
	code    asm.Assembler
	tsc     bool
	offsets map[any]int // of the routines so far, each by its name or its shapeKey
	rows    []FrameRow

	constants, callers, errnos, makeRoom asm.Label
	// AreasAt is the offset of the table of areas, or 0 if no routine needs it.
	AreasAt int
}

// Constants are what the routines know of their object's place in a process.
type Constants struct {
	Bias uint64
	// GoRelays and GoFaults are the addresses of two indexes. See [Routines.ForGoSignals].
	GoRelays, GoFaults uint64
}

// Row is a part of the process's code, in a table that the recorder keeps up to date.
type Row struct {
	Start uint64
	// Data is an address. In the table of callers, it has a bit for each byte, which is set if that is in a
	// traced function. In the table of areas, it has an .eh_frame_hdr. See also [ErrnoRow].
	Data uint64
	// Length comes last, since 0 ends the table, which may grow while it is in use.
	Length uint64
}

// The offsets in a [Row], and its size.
const (
	rowStart  = 0
	rowData   = 8
	rowLength = 16
	RowSize   = 24
)

// The offset in [Routines.Code] of the tables of callers and of C libraries, and the most rows of each table.
const (
	CallersAt  = int(unsafe.Sizeof(Constants{}))
	ErrnosAt   = CallersAt + (MaxCallers+1)*RowSize
	MaxCallers = 63
	MaxAreas   = 1023
)

// Bytes returns the row as a table holds it.
func (r Row) Bytes() []byte {
	row, _ := binary.Append(nil, binary.LittleEndian, r)
	return row
}

// New returns an empty set of routines. With tsc their times are counts of the CPU's
// time stamp counter, and otherwise nanoseconds of CLOCK_MONOTONIC.
func New(tsc bool) *Routines {
	r := &Routines{tsc: tsc, offsets: map[any]int{}}
	r.constants = r.reserve(CallersAt)
	r.callers = r.reserve((MaxCallers + 1) * RowSize)
	r.errnos = r.reserve(MaxErrnos * RowSize)
	r.makeRoom = r.code.Here()
	r.addRow(r.code.Len(), 0)
	r.emitMakeRoom(&frame{Routines: r, Assembler: &r.code, depth: largeFrame, inner: true})
	return r
}

func (r *Routines) reserve(size int) asm.Label {
	start := r.code.Here()
	r.code.Bytes(make([]byte, size)...)
	return start
}

// Code returns all the routines so far.
func (r *Routines) Code() []byte { return r.code.Code() }

// routine returns the offset of the routine with a key. If that is new, emit is given its small frame.
func (r *Routines) routine(key any, kind Kind, emit func(*frame)) int {
	offset, ok := r.offsets[key]
	if !ok {
		r.code.Align(64)
		offset = r.code.Len()
		r.offsets[key] = offset
		f := &frame{Routines: r, Assembler: &r.code, kind: kind}
		f.enter()
		emit(f)
	}
	return offset
}

// FrameRow says that from Offset on, the code has Depth bytes on the stack below its return address.
type FrameRow struct{ Offset, Depth int }

// Saved returns the registers that a routine has pushed at a depth, each with its distance below the return address.
func Saved(depth int) (distances [16]int) {
	for r, encoding := range encodings {
		if at := savedAt(encoding); at <= depth {
			distances[r] = at
		}
	}
	return distances
}

// FrameRows describes all the routines so far, in order.
func (r *Routines) FrameRows() []FrameRow { return r.rows }

func (r *Routines) addRow(offset, depth int) {
	if n := len(r.rows); n > 0 && r.rows[n-1].Offset == offset {
		r.rows = r.rows[:n-1]
	}
	if n := len(r.rows); n == 0 || r.rows[n-1].Depth != depth {
		r.rows = append(r.rows, FrameRow{offset, depth})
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

// shapeKey is what tells the routines of shapes apart.
type shapeKey struct {
	kind                                    Kind
	slice                                   int
	when                                    When
	chain, notesCall, notesHidden, filtered bool
	data                                    string
}

func (s *Shape) key() shapeKey {
	return shapeKey{s.Kind, s.Slice, s.When, s.Chain, s.NotesCall, s.NotesHidden, s.Filtered, s.Data.key}
}
