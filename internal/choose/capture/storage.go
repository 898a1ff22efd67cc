package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// expr is a number that a probe can compute: start from a register or from
// zero, follow each of derefs as fetch.Arg does, and add offset.
type expr struct {
	absolute bool // starts from zero
	// vector makes reg the number of an XMM register, and upper chooses its second word. No derefs follow.
	vector, upper bool
	entry         bool // reg counts as it was at the entry of the library call that has returned
	hidden        bool // starts from the hidden pointer to the result, which the engine has kept from the call's entry
	reg           x86.Reg
	derefs        []int64
	offset        int64
	// untrusted lists the followed pointers that came from the program's data and so may be bad,
	// outermost first.
	untrusted []expr
}

func (e expr) plus(n int64) expr {
	e.offset += n
	return e
}

// load returns the word at address e.
func (e expr) load() expr {
	e.derefs, e.offset = append(slices.Clip(e.derefs), e.offset), 0
	return e
}

// markUntrusted returns e with itself added to its untrusted pointers.
func (e expr) markUntrusted() expr {
	pointer := e
	pointer.untrusted = nil
	e.untrusted = append(slices.Clip(e.untrusted), pointer)
	return e
}

// arg returns the fetch of e without its offset.
func (e expr) arg(typ fetch.Type) fetch.Arg {
	a := fetch.Arg{Reg: e.reg, Derefs: e.derefs, Type: typ}
	if e.vector {
		a.From = fetch.FromVector
	} else if e.entry {
		a.From = fetch.FromEntry
	}
	if e.hidden {
		a.From = fetch.FromHidden
	}
	if e.absolute {
		a = fetch.Arg{From: fetch.FromConst, Type: typ}
		if len(e.derefs) > 0 {
			// An offset has 32 bits in a fetch, a constant 64.
			a.Const, a.Derefs = uint64(e.derefs[0]), slices.Concat([]int64{0}, e.derefs[1:])
		}
	}
	return a
}

// register returns the first byte of the register from which e starts.
func (e expr) register() origin {
	if e.vector {
		return origin{kind: ofVector, reg: e.reg}
	}
	return origin{kind: ofRegister, reg: e.reg}
}

// whole is the size of a piece that runs to the end of its value.
const whole = 1 << 40

// piece is a run of a value's bytes that are stored together. They are either in memory at an
// address, or the low bytes of a number.
type piece struct {
	start, size int64
	memory      bool
	at          expr
	skip        int64 // how many bytes there come before the run; under 8, or in an XMM register 16
	flag        bool  // the first byte is 0 or 1, and only its lowest bit is stored
}

// storage says where the bytes of a value are. Those in no piece are unknown.
type storage []piece

func inRegister(r x86.Reg) storage { return computed(expr{reg: r}) }

func computed(e expr) storage { return storage{{size: 8, at: e}} }

func inMemory(address expr) storage { return storage{{size: whole, memory: true, at: address}} }

// find returns the piece that holds byte i.
func (st storage) find(i int64) (piece, bool) {
	for _, p := range st {
		if p.start <= i && i-p.start < p.size {
			return p, true
		}
	}
	return piece{}, false
}

// word returns the eight bytes from byte i as a number.
func (st storage) word(i int64) (expr, bool) {
	p, ok := st.find(i)
	switch {
	case !ok || i-p.start+8 > p.size || p.at.vector:
		return expr{}, false
	case p.memory:
		return p.at.plus(p.skip + i - p.start).load(), true
	}
	return p.at, true
}

// address returns the address of byte i.
func (st storage) address(i int64) (expr, bool) {
	p, ok := st.find(i)
	return p.at.plus(p.skip + i - p.start), ok && p.memory
}

// constant returns the storage of a value that is known beforehand.
func constant(start int64, data []byte) (st storage) {
	for chunk := range slices.Chunk(data[:min(len(data), maxValueBytes)], 8) {
		p := piece{start: start, size: int64(len(chunk)), at: expr{absolute: true}}
		for i, c := range chunk {
			p.at.offset |= int64(c) << (8 * i)
		}
		st = append(st, p)
		start += 8
	}
	return st
}

// variable is a value to show.
type variable struct {
	name    string
	typ     *debuginfo.Type
	storage storage
}

// maxValueBytes is how much of one struct or array is looked at.
const maxValueBytes = 256
