package capture

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file follows section 3.2.3, "Parameter Passing", of the x86-64 psABI.

var (
	sysvArgs    = []x86.Reg{x86.DI, x86.SI, x86.DX, x86.CX, x86.R8, x86.R9}
	sysvResults = []x86.Reg{x86.AX, x86.DX}
)

const sysvVectorArgs = 8

// class is the class of an eightbyte. If two classes meet in one eightbyte, the greater wins,
// except as merge says.
type class uint8

const (
	classNone class = iota
	classSSEUp
	classSSE
	classX87
	classInteger
	classMemory
)

// passing is how the ABI passes a type.
type passing struct {
	classes   [2]class
	reference bool // through a hidden pointer
	// unsure is set where the debug data does not say, or compilers disagree.
	unsure bool
	// disputed is set where compilers disagree on whether it takes an XMM register.
	disputed bool
	steps    int
}

func (p *passing) memory() bool { return p.classes[0] == classMemory || p.classes[1] == classMemory }

func (p *passing) count(c class) (n int) {
	for _, have := range p.classes {
		if have == c {
			n++
		}
	}
	return n
}

// vectorBytes returns how many bytes share the XMM register in which eightbyte i starts.
func (p *passing) vectorBytes(i int) int64 {
	if i == 0 && p.classes[1] == classSSEUp {
		return 16
	}
	return 8
}

// merge adds a class to the eightbytes that hold the given bits.
func (p *passing) merge(start, width int64, c class) {
	if start < 0 || start+width > 128 {
		p.unsure = true
		return
	}
	for i := start / 64; 64*i < start+width; i++ {
		have := p.classes[i]
		if p.classes[i] = max(have, c); p.classes[i] == classX87 && have != c && have != classNone {
			p.classes[i] = classMemory
		}
	}
}

// hidden reports whether the caller passes an address for a result.
func (p *passing) hidden() bool { return p.reference || p.memory() }

func isAggregate(t *debuginfo.Type) bool {
	return t.Kind == debuginfo.Struct || t.Kind == debuginfo.Union
}

func classify(declared *debuginfo.Type) passing {
	t := declared.Strip()
	if isAggregate(t) {
		switch t.Passing() {
		case debuginfo.PassByReference:
			return passing{reference: true}
		case debuginfo.PassUnknown:
			return classifyIncomplete(t)
		}
	}
	return classifyTrivial(t)
}

// classifyTrivial classifies a stripped type that is passed as in C.
func classifyTrivial(t *debuginfo.Type) (p passing) {
	switch size := t.Size(); {
	case t.Kind == debuginfo.Void:
	case t.Opaque || size < 0 || size > 1<<24:
		p.unsure = true
	case size > 16:
		// A wide vector goes in a register or not by the compiler's flags.
		p.classes[0], p.unsure = classMemory, t.Vector || size <= 64 && t.Align() == size
		if t.Kind == debuginfo.Basic {
			p.classes[0] = classX87 // complex long double
		}
	default:
		p.add(t, 0)
		if isAggregate(t) && p.count(classX87) == 1 {
			p.classes[0] = classMemory
		}
		if p.classes[1] == classSSEUp && p.classes[0] != classSSE {
			p.classes[1] = classSSE
		}
	}
	return p
}

// classifyIncomplete classifies a type that is only declared. It knows the few that are passed the
// same way whatever their definition.
func classifyIncomplete(t *debuginfo.Type) passing {
	if slices.Contains([]string{"basic_string", "vector", "unique_ptr", "shared_ptr", "weak_ptr"}, parseStd(t.Name).name) {
		return passing{reference: true}
	}
	return passing{unsure: true}
}

// add classifies a part of a type of at most 16 bytes.
func (p *passing) add(declared *debuginfo.Type, offset int64) {
	t := declared.Strip()
	size := t.Size()
	if p.steps++; p.steps > 1024 || size < 0 || size > 16 || t.Variant || t.Opaque {
		p.unsure = true
		return
	}
	switch t.Kind {
	case debuginfo.Struct, debuginfo.Union:
		if transparentUnion(t) {
			p.merge(8*offset, 64, classInteger)
		} else if size > 1 && len(t.Members()) == 0 {
			p.unsure = true // unnamed bit-fields, which DWARF leaves out
		}
		for _, m := range t.Members() {
			if m.BitSize > 0 {
				p.merge(8*offset+m.BitOffset, m.BitSize, classInteger)
			} else {
				p.add(m.Type, offset+m.Offset)
			}
		}
	case debuginfo.Array:
		if t.Vector {
			p.unsure, p.disputed = p.unsure || size < 8, p.disputed || t.Count == 1
			p.addVector(offset, size)
			return
		}
		for i := range min(t.Count, 16) {
			p.add(t.Elem(), offset+i*t.Elem().Size())
		}
	case debuginfo.Unknown, debuginfo.Void, debuginfo.Func:
		p.unsure = true
	default:
		p.addScalar(t, offset, size)
	}
}

// transparentUnion reports whether t is a union of pointers that is passed like
// one, as the address in connect(2) is. gcc describes it without any members.
func transparentUnion(t *debuginfo.Type) bool {
	return t.Kind == debuginfo.Union && t.Size() == 8 && len(t.Members()) == 0
}

func (p *passing) addScalar(t *debuginfo.Type, offset, size int64) {
	align := size
	if t.Kind == debuginfo.MemberPointer {
		align = 8
	} else if t.Encoding == debuginfo.EncComplexFloat {
		align = size / 2
	}
	switch {
	case align == 0 || t.Encoding > debuginfo.EncUTF:
		p.unsure = true
	case offset%align != 0:
		p.classes[0] = classMemory
	case t.Encoding == debuginfo.EncFloat && size == 16 && !strings.Contains(t.Name, "128"):
		p.merge(8*offset, 8*size, classX87)
	case t.Encoding == debuginfo.EncFloat, t.Encoding == debuginfo.EncDecimalFloat:
		p.disputed = p.disputed || size == 16 // clang passes a struct with a __float128 in memory
		p.addVector(offset, size)
	case t.Encoding == debuginfo.EncComplexFloat:
		p.merge(8*offset, 8*size, classSSE)
	default:
		p.merge(8*offset, 8*size, classInteger)
	}
}

func (p *passing) addVector(offset, size int64) {
	p.merge(8*offset, 8*min(size, 8), classSSE)
	if size > 8 {
		p.merge(8*offset+64, 64, classSSEUp)
	}
}

// slot is where the ABI puts a parameter.
type slot struct {
	origins origins
	// copied is set for an aggregate that the caller copies to the stack, which
	// it does even if the callee never looks.
	copied bool
}

// sysvParams locates the parameters of d. If it is not certain how one is passed, it returns only
// the slots before that one.
func (p *Planner) sysvParams(d *debuginfo.Function, params []*debuginfo.Variable, result passing) (slots []slot) {
	a := allocator{ints: sysvArgs, vectors: sysvVectorArgs, llvm: byLLVM(d), withVectors: p.vectors}
	switch {
	case result.unsure:
		return nil
	case result.hidden():
		a.ints = a.ints[1:]
	}
	for _, v := range params {
		s, ok := a.assign(v.Type.Strip(), !d.Prototyped)
		if !ok {
			break
		}
		s.origins.dropPadding(v.Type)
		slots = append(slots, s)
	}
	return slots
}

// allocator hands out registers and stack.
type allocator struct {
	ints    []x86.Reg
	vectors int
	stack   int64
	llvm    bool
	// withVectors says that the bytes in XMM registers are located too.
	withVectors bool
}

func (a *allocator) register() origin {
	r := a.ints[0]
	a.ints = a.ints[1:]
	return origin{kind: ofRegister, reg: r}
}

func (a *allocator) vector() origin {
	r := x86.Reg(sysvVectorArgs - a.vectors)
	if a.vectors--; !a.withVectors {
		return origin{}
	}
	return origin{kind: ofVector, reg: r}
}

func (a *allocator) push(size, align int64) origin {
	start := alignUp(a.stack, max(align, 8))
	a.stack = start + alignUp(size, 8)
	return origin{kind: ofMemory, reg: x86.SP, offset: int32(8 + start)} // above the return address
}

func alignUp(n, align int64) int64 { return (n + align - 1) / align * align }

func (a *allocator) assign(t *debuginfo.Type, promoted bool) (slot, bool) {
	p := classify(t)
	s := slot{origins: newOrigins(t)}
	ints, vectors := p.count(classInteger), p.count(classSSE)
	switch {
	case p.unsure || a.withVectors && p.disputed || a.stack > 1<<24 || t.Align() > 1<<12:
		return s, false
	case p.reference:
		if t.Size() < 0 {
			s.origins = make(origins, maxValueBytes)
		}
		if len(a.ints) > 0 {
			s.origins.fill(0, whole, a.register().pointee())
		} else {
			s.origins.fill(0, whole, a.push(8, 8).pointee())
		}
	case !p.memory() && p.count(classX87) == 0 && ints <= len(a.ints) && vectors <= a.vectors:
		for i, c := range p.classes {
			switch c {
			case classInteger:
				s.origins.fill(8*int64(i), 8, a.register())
			case classSSE:
				s.origins.fill(8*int64(i), p.vectorBytes(i), a.vector())
			}
		}
	case a.llvm && t.Kind == debuginfo.Basic && ints == 2:
		// Before version 18, LLVM splits an __int128 between r9 and the stack, and aligns it to 8.
		return s, false
	default:
		first := a.push(t.Size(), t.Align())
		if !promotedFloat(t, promoted) {
			s.origins.fill(0, whole, first)
		}
		s.copied = t.Size() > 8 && t.Kind != debuginfo.Basic // clang passes a smaller one as a number
	}
	return s, true
}

// sysvResult returns where a result is after the return. Without withVectors, it leaves out the XMM registers.
func sysvResult(p passing, withVectors bool) (st storage) {
	switch {
	case p.unsure || withVectors && p.disputed:
		return nil
	case p.hidden():
		return inMemory(expr{reg: x86.AX})
	}
	ints, vector := sysvResults, x86.Reg(0)
	for i, c := range p.classes {
		switch start := 8 * int64(i); {
		case c == classInteger:
			st, ints = append(st, piece{start: start, size: 8, at: expr{reg: ints[0]}}), ints[1:]
		case c == classSSE && withVectors:
			st = append(st, piece{start: start, size: p.vectorBytes(i), at: expr{vector: true, reg: vector}})
			vector++
		}
	}
	return st
}
