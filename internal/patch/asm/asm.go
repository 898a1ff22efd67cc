// Package asm assembles the few x86-64 instructions that the patch engine's routines need.
// Operands stand in Intel's order, the destination first, and have 64 bits unless a name says otherwise.
package asm

import (
	"encoding/binary"
	"math"
	"slices"
)

// Reg is a general register, numbered as instructions encode it.
type Reg uint8

// The registers.
const (
	AX Reg = iota
	CX
	DX
	BX
	SP
	BP
	SI
	DI
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
)

// Operand is a [Reg] or a [Mem].
type Operand interface{ operand() }

// Mem is an address.
type Mem struct {
	base Reg
	disp int32
	gs   bool // it counts from the base of gs, and not from a register
}

func (Reg) operand() {}
func (Mem) operand() {}

// At returns the address base+disp.
func At(base Reg, disp int) Mem { return Mem{base: base, disp: int32(disp)} }

// GS returns the address that is disp bytes from the base of gs.
func GS(disp uintptr) Mem { return Mem{disp: int32(disp), gs: true} }

// Label names a place in the code, which may be used before it is bound.
type Label int

// Assembler collects code. The zero value is ready for use.
type Assembler struct {
	code   []byte
	labels []int
	uses   []use
}

// use is a 32-bit distance to a label, from the end of that field.
type use struct {
	at    int
	label Label
}

// Len returns the offset of the next instruction.
func (a *Assembler) Len() int { return len(a.code) }

// NewLabel returns a label that is not bound yet.
func (a *Assembler) NewLabel() Label {
	a.labels = append(a.labels, -1)
	return Label(len(a.labels) - 1)
}

// Bind makes l stand for the next instruction.
func (a *Assembler) Bind(l Label) { a.labels[l] = len(a.code) }

// Here returns a label for the next instruction.
func (a *Assembler) Here() Label {
	l := a.NewLabel()
	a.Bind(l)
	return l
}

// LabelAt returns a label for an offset in the code.
func (a *Assembler) LabelAt(offset int) Label {
	a.labels = append(a.labels, offset)
	return Label(len(a.labels) - 1)
}

// Code returns the code so far. All labels that it uses must be bound.
// Until more is added, further calls change nothing, so several goroutines may make them.
func (a *Assembler) Code() []byte {
	if a.uses == nil {
		return a.code
	}
	for _, u := range a.uses {
		if a.labels[u.label] < 0 {
			panic("asm: a label was never bound")
		}
		binary.LittleEndian.PutUint32(a.code[u.at:], uint32(a.labels[u.label]-(u.at+4)))
	}
	a.uses = nil
	return a.code
}

// Bytes appends data, or an instruction that is encoded already.
func (a *Assembler) Bytes(b ...byte) {
	if cap(a.code)-len(a.code) < len(b) {
		a.code = slices.Grow(a.code, len(a.code)+len(b)) // append grows by a quarter, and would copy megabytes many times
	}
	a.code = append(a.code, b...)
}

// Align pads the code with breakpoints up to a multiple of n.
func (a *Assembler) Align(n int) {
	for len(a.code)%n != 0 {
		a.Bytes(0xcc)
	}
}

func (a *Assembler) int32(n int32) { a.Bytes(byte(n), byte(n>>8), byte(n>>16), byte(n>>24)) }

func (a *Assembler) distanceTo(l Label) {
	a.uses = append(a.uses, use{len(a.code), l})
	a.int32(0)
}

func fitsByte(n int32) bool { return n >= math.MinInt8 && n <= math.MaxInt8 }

// The values of a REX prefix's W bit.
const (
	narrow = 0
	wide   = 8
)

// encode appends an instruction with a ModRM byte. reg is a register or an extension of the opcode.
func (a *Assembler) encode(width byte, reg Reg, rm Operand, opcode ...byte) {
	m, inMemory := rm.(Mem)
	if !inMemory {
		m.base = rm.(Reg)
	}
	if m.gs {
		a.Bytes(0x65)
	}
	if rex := width | byte(reg>>3<<2|m.base>>3); rex != 0 {
		a.Bytes(0x40 | rex)
	}
	a.Bytes(opcode...)
	field, base := byte(reg&7<<3), byte(m.base&7)
	switch {
	case !inMemory:
		a.Bytes(0xc0 | field | base)
		return
	case m.gs:
		a.Bytes(field|4, 0x25) // no base and no index
		a.int32(m.disp)
		return
	case fitsByte(m.disp):
		a.Bytes(0x40 | field | base)
	default:
		a.Bytes(0x80 | field | base)
	}
	if base == byte(SP) {
		a.Bytes(0x24) // no index
	}
	if fitsByte(m.disp) {
		a.Bytes(byte(m.disp))
	} else {
		a.int32(m.disp)
	}
}
