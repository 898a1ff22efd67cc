package value

import (
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/digits"
)

// Integers decodes a layout that has nothing but integers and addresses, each at a fixed place in a hit's
// data. Many layouts are such. It gives what [Layout.Decode] gives, with one load for each value.
type Integers struct {
	// Tag is for the view that reads the recording, to keep a number of its own in. It starts out 0.
	Tag uint32

	loads []load
	size  int // how many bytes of data the loads need
}

// load takes a value from the word at offset: it shifts the bits above it out, and then those below.
type load struct {
	name        string
	offset      int
	left, right uint8
	kind        Kind
	flags       flags
}

// maxOffset keeps the sums of a damaged layout's numbers from overflowing.
const maxOffset = 1 << 20

// Integers returns the fast decoder of a layout, or nil if it has other values or is nil.
// place tells where the bytes of a fetch are in the data. Their size is 0 if the fetch is not made.
func (l *Layout) Integers(place func(fetch int) (offset, size int)) *Integers {
	if l == nil {
		return nil
	}
	made := new(Integers)
	for i := range l.Nodes {
		n := &l.Nodes[i]
		kind, flags := integerKind(n)
		if kind == KindUnknown {
			return nil
		}
		b := n.Bits[0]
		offset, size := place(b.Fetch)
		if uint(offset) > maxOffset || uint(size) > maxOffset || b.Shift < 0 || b.Shift > 8*size-b.Width {
			return nil
		}
		// The word ends with the value's last byte if it can, so that it needs no data after that.
		start := 8*offset + b.Shift
		word := max((start+b.Width+7)/8-8, 0)
		if start < 8*word {
			return nil // its bits are spread over nine bytes
		}
		made.size = max(made.size, offset+size, 8)
		made.loads = append(made.loads, load{n.Name, word, uint8(8*word + 64 - start - b.Width), uint8(64 - b.Width), kind, flags})
	}
	return made
}

// integerKind returns the kind of a node that is one run of fetched bits and no more, or else KindUnknown.
func integerKind(n *Node) (Kind, flags) {
	if len(n.Bits) != 1 || len(n.Via) > 0 || n.Enum != 0 || n.Pretty != nil {
		return KindUnknown, 0
	}
	if b := n.Bits[0]; b.Fetch < 0 || b.Add != 0 || b.Scale != 0 || b.Width <= 0 || b.Width > 64 {
		return KindUnknown, 0
	}
	switch n.Form {
	case FormInt:
		return KindInt, 0
	case FormUint:
		return KindUint, 0
	case FormHex:
		return KindUint, flagHex
	case FormPointer:
		return KindPointer, 0
	}
	return KindUnknown, 0
}

// Fits reports whether Decode can take the data. It is false if d is nil.
func (d *Integers) Fits(data []byte) bool { return d != nil && len(data) >= d.size }

// Size returns how many bytes of data the values need.
func (d *Integers) Size() int { return d.size }

// Len returns the number of values.
func (d *Integers) Len() int { return len(d.loads) }

// Name returns the name of value i.
func (d *Integers) Name(i int) string { return d.loads[i].name }

// Word is like the function [Word] for value i in data, which must fit.
func (d *Integers) Word(i int, data []byte) (Kind, uint64) {
	l := &d.loads[i]
	word := binary.LittleEndian.Uint64(data[l.offset:]) << (l.left & 63)
	if l.kind == KindInt {
		return KindInt, uint64(int64(word) >> (l.right & 63))
	}
	return l.kind, word >> (l.right & 63)
}

// AppendText is like the function [AppendText] for value i in data, which must fit.
func (d *Integers) AppendText(dst []byte, i int, data []byte) []byte {
	switch kind, n := d.Word(i, data); {
	case kind == KindPointer && n == 0:
		return append(dst, "NULL"...)
	case kind == KindPointer || d.loads[i].flags == flagHex:
		return appendHex(dst, n)
	case kind == KindInt:
		return digits.AppendInt(dst, int64(n))
	default:
		return digits.AppendUint(dst, n)
	}
}

// Decode returns the values in data, which must fit. It reuses the memory of buf.
func (d *Integers) Decode(buf []Value, data []byte) []Value {
	values := slices.Grow(buf[:0], len(d.loads))[:len(d.loads)]
	for i := range values {
		v := &values[i]
		*v = Value{} // a literal with fields would be built elsewhere and then copied
		v.Name, v.flags = d.loads[i].name, d.loads[i].flags
		if v.kind, v.num = d.Word(i, data); v.kind == KindInt {
			v.high = uint64(int64(v.num) >> 63)
		}
	}
	return values
}
