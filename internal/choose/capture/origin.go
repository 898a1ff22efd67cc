package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// origin names one byte of the state at a function's first instruction. The
// zero origin stands for any other byte.
type origin struct {
	kind    originKind
	reg     x86.Reg
	pointer int32
	offset  int32
}

type originKind uint8

const (
	nowhere    originKind = iota
	ofRegister            // byte offset of reg
	ofMemory              // the byte at reg+offset
	ofPointee             // the byte at offset from the pointer at reg+pointer
	ofConstant            // the number offset
	ofVector              // byte offset of the XMM register with the number reg
)

func (o origin) plus(n int) origin {
	if o.kind != nowhere {
		o.offset += int32(n)
	}
	return o
}

// pointee returns the first byte that the word starting at o points at.
func (o origin) pointee() origin {
	switch {
	case o.kind == ofRegister && o.offset == 0:
		return origin{kind: ofMemory, reg: o.reg}
	case o.kind == ofMemory:
		return origin{kind: ofPointee, reg: o.reg, pointer: o.offset}
	}
	return origin{}
}

// carrier returns the first byte of the register or stack slot in which the caller passes o, or
// passes the pointer to o.
func (o origin) carrier() origin {
	switch {
	case o.kind == ofPointee && o.reg == x86.SP:
		return origin{kind: ofMemory, reg: x86.SP, offset: o.pointer}
	case o.kind == ofMemory && o.reg == x86.SP:
		o.offset &^= 7
		return o
	case o.kind == nowhere || o.kind == ofConstant:
		return origin{}
	case o.kind == ofVector:
		return origin{kind: ofVector, reg: o.reg}
	}
	return origin{kind: ofRegister, reg: o.reg}
}

// direct reports whether o is in a register or on the stack, and not behind a pointer.
func (o origin) direct() bool {
	return o.inRegister() || o.kind == ofMemory && o.reg == x86.SP
}

// indirect reports whether o is behind a pointer.
func (o origin) indirect() bool { return o.kind == ofPointee || o.kind == ofMemory && o.reg != x86.SP }

func (o origin) inRegister() bool { return o.kind == ofRegister || o.kind == ofVector }

// origins holds the origin of each of a value's first bytes.
type origins []origin

func newOrigins(t *debuginfo.Type) origins {
	return make(origins, max(0, min(t.Size(), maxValueBytes)))
}

// known reports whether any byte comes from the caller.
func (os origins) known() bool {
	return slices.ContainsFunc(os, func(o origin) bool { return o.carrier() != origin{} })
}

// uses reports whether any byte is passed in a general register, or behind it.
func (os origins) uses(r x86.Reg) bool {
	return slices.ContainsFunc(os, func(o origin) bool { return o.carrier() == origin{kind: ofRegister, reg: r} })
}

// fill sets n bytes from start, as far as there are any, to consecutive origins.
func (os origins) fill(start, n int64, first origin) {
	for i := max(start, 0); i < min(start+n, int64(len(os))); i++ {
		os[i] = first.plus(int(i - start))
	}
}

// dropPadding forgets the bytes that are part of no member of t.
func (os origins) dropPadding(t *debuginfo.Type) {
	kept, steps := make(origins, len(os)), 0
	var keep func(t *debuginfo.Type, start, end int64)
	keep = func(t *debuginfo.Type, start, end int64) {
		start, end = max(start, 0), min(end, int64(len(os)))
		switch steps++; {
		case start >= end:
		case steps > maxNodes, t.Incomplete, t.Variant, transparentUnion(t), t.Kind != debuginfo.Struct && t.Kind != debuginfo.Union:
			copy(kept[start:end], os[start:end])
		default:
			for _, m := range t.Members() {
				size := m.Type.Size()
				if m.BitSize > 0 {
					size = (m.BitOffset%8 + m.BitSize + 7) / 8
				} else if size < 0 {
					size = whole
				}
				keep(m.Type.Strip(), start+m.Offset, start+m.Offset+size)
			}
		}
	}
	keep(t.Strip(), 0, whole)
	copy(os, kept)
}

func (os origins) storage() (st storage) {
	for i := 0; i < len(os); {
		o, n := os[i], 1
		if o.kind == ofConstant {
			var data []byte
			for ; i < len(os) && os[i].kind == ofConstant; i++ {
				data = append(data, byte(os[i].offset))
			}
			st = append(st, constant(int64(i-len(data)), data)...)
			continue
		}
		for i+n < len(os) && os[i+n] == o.plus(n) {
			n++
		}
		p := piece{start: int64(i), size: int64(n), memory: !o.inRegister(), at: expr{reg: o.reg}}
		i += n
		switch o.kind {
		case nowhere:
			continue
		case ofVector:
			p.at.vector, p.skip = true, int64(o.offset)
			st = append(st, p)
			continue
		case ofPointee:
			p.at = p.at.plus(int64(o.pointer)).load()
		}
		p.at.offset, p.skip = int64(o.offset&^7), int64(o.offset&7)
		st = append(st, p)
	}
	return st
}
