package value

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// maxDepth bounds the nesting of a damaged layout.
const maxDepth = 48

// Decode appends the values of one sample to dst. fetched[i] holds the bytes of the probe's fetch
// i. For the kernel's type "string", the bytes end in a NUL only if the kernel has cut the string,
// and are nil if the read failed.
//
// The values do not refer to fetched. The layout, types and env may be nil. Values that a damaged
// layout describes are unknown.
func (l *Layout) Decode(dst []Value, types *Types, fetched [][]byte, env Env) []Value {
	if l == nil {
		return dst
	}
	d := decoder{types: types, fetched: fetched, env: env}
	return d.appendAll(dst, l.Nodes, 0)
}

type decoder struct {
	types   *Types
	fetched [][]byte
	env     Env
}

func (d *decoder) appendAll(dst []Value, nodes []Node, depth int) []Value {
	dst = slices.Grow(dst, len(nodes))
	for i := range nodes {
		dst = append(dst, Value{})
		v := &dst[len(dst)-1]
		d.decode(v, &nodes[i], depth)
		if v.Name = nodes[i].Name; d.leftOut(&nodes[i], v) {
			dst = dst[:len(dst)-1]
		}
	}
	return dst
}

// decode fills in v, which starts out unknown. A Value is too large to return cheaply.
func (d *decoder) decode(v *Value, n *Node, depth int) {
	if depth > maxDepth {
		return
	}
	for i := range n.Via {
		address, ok := d.bits(&n.Via[i])
		if !ok {
			return
		}
		if !plausible(address) {
			v.kind, v.flags, v.num = KindUnreadable, flagVia, address
			return
		}
	}
	switch n.Form {
	case FormStruct:
		v.kind, v.fields = KindStruct, d.appendAll(nil, n.Nodes, depth+1)
		v.markShared(n)
	case FormList:
		v.kind, v.fields = KindList, d.appendAll(nil, n.Nodes, depth+1)
		if n.Len > len(n.Nodes) {
			v.flags, v.num = flagCut, uint64(n.Len)
		}
	case FormChars:
		*v = d.chars(n)
	case FormKString:
		*v = d.kernelString(n)
	case FormIf, FormFlags, FormOctal, FormErrno, FormBuffer, FormText, FormArgv, FormSocket, FormPrintf:
		d.fromPrototype(v, n, depth)
	case FormVariant:
		v.kind, v.text, v.fields = KindVariant, n.Label, d.appendAll(nil, n.Nodes, depth+1)
	default:
		if num, ok := d.number(n.Bits); ok {
			d.fromNumber(v, n, num, depth)
		}
	}
	if n.Pretty != nil {
		d.addPretty(v, n.Pretty, depth)
	}
}

// addPretty gives v its pretty form, unless that is unknown.
func (d *decoder) addPretty(v *Value, n *Node, depth int) {
	pretty := new(Value)
	if d.decode(pretty, n, depth+1); pretty.kind != KindUnknown {
		v.pretty = pretty
	}
}

func (d *decoder) choose(v *Value, n *Node, num number, depth int) {
	for i := range n.Nodes {
		if when := n.Nodes[i].When; when == nil || num.high == 0 && when[0] <= num.low && num.low <= when[1] {
			d.decode(v, &n.Nodes[i], depth+1)
			return
		}
	}
	*v = invalid()
}

// number is an integer of up to 128 bits.
type number struct {
	low, high uint64
	width     int
}

func (d *decoder) fromNumber(v *Value, n *Node, num number, depth int) {
	switch n.Form {
	case FormCString:
		*v = d.cString(n, num.low)
	case FormString, FormBytes, FormSlice, FormItems, FormBits:
		*v = d.counted(n, num.low, depth)
	case FormTarget, FormFollowed:
		*v = d.target(n, num.low, depth)
	case FormChoice:
		d.choose(v, n, num, depth)
	case FormInterface:
		*v = d.goInterface(n, num.low)
	default:
		d.scalar(v, n, num)
	}
}

func (d *decoder) scalar(v *Value, n *Node, num number) {
	if n.Enum > 0 && d.types != nil && n.Enum <= len(d.types.Enums) && num.high == 0 {
		if label, ok := d.types.Enums[n.Enum-1][num.low]; ok {
			if n.Form == FormInt {
				num = num.signExtended()
			}
			*v = Enum("", int64(num.low), label)
			return
		}
	}
	v.num, v.high = num.low, num.high
	switch n.Form {
	case FormInt:
		num = num.signExtended()
		v.kind, v.num, v.high = KindInt, num.low, num.high
		if num.high != uint64(int64(num.low)>>63) {
			v.flags = flagWide
		}
	case FormUint, FormHex:
		v.kind = KindUint
		if num.high != 0 {
			v.flags = flagWide
		} else if n.Form == FormHex {
			v.flags = flagHex
		}
	case FormBool:
		if v.kind = KindBool; num.low > 1 {
			v.kind = KindUint
		}
	case FormChar:
		v.kind, v.num = KindChar, num.signExtended().low
	case FormDuration:
		ns := int64(num.signExtended().low)
		*v = Enum("", ns, time.Duration(ns).String())
	case FormFloat:
		*v = float(num)
	case FormPointer, FormFunc:
		v.kind = KindPointer
		if n.Form == FormFunc && d.env != nil && num.low != 0 {
			v.text = d.env.FuncName(num.low)
		}
	default:
		*v = Value{}
	}
}

func (n number) signExtended() number {
	if n.width > 64 {
		n.high = uint64(int64(n.high<<(128-n.width)) >> (128 - n.width))
		return n
	}
	n.low = uint64(int64(n.low<<(64-n.width)) >> (64 - n.width))
	n.high = uint64(int64(n.low) >> 63)
	return n
}

func (d *decoder) number(pieces []Bits) (n number, ok bool) {
	for i := range pieces {
		x, ok := d.bits(&pieces[i])
		if !ok || n.width+pieces[i].Width > 128 {
			return n, false
		}
		if n.width < 64 {
			n.low |= x << n.width
			n.high |= x >> (64 - n.width)
		} else {
			n.high |= x << (n.width - 64)
		}
		n.width += pieces[i].Width
	}
	return n, n.width > 0
}

func (d *decoder) fetch(i int) []byte {
	if i < 0 || i >= len(d.fetched) {
		return nil
	}
	return d.fetched[i]
}

func (d *decoder) bits(b *Bits) (uint64, bool) {
	if b.Width <= 0 || b.Width > 64 {
		return 0, false
	}
	mask := ^uint64(0) >> (64 - b.Width)
	if b.Fetch == Constant {
		return b.Add & mask, true
	}
	shift := b.Shift
	if b.Scale != 0 {
		index, ok := extract(d.fetch(b.Index), 0, 64)
		if !ok || index > math.MaxUint16 || b.Scale < 0 || b.Scale > 8 {
			return 0, false
		}
		shift += 8 * b.Scale * int(index)
	}
	x, ok := extract(d.fetch(b.Fetch), shift, b.Width)
	return (x + b.Add) & mask, ok
}

// extract returns width bits, at most 64, from bit shift of little-endian data.
func extract(data []byte, shift, width int) (uint64, bool) {
	if shift < 0 || shift > 8*len(data)-width {
		return 0, false
	}
	data, shift = data[shift/8:], shift%8
	var word [8]byte
	copy(word[:], data)
	x := binary.LittleEndian.Uint64(word[:]) >> shift
	if shift+width > 64 {
		x |= uint64(data[8]) << (64 - shift)
	}
	return x & (^uint64(0) >> (64 - width)), true
}
