package dw

import (
	"debug/dwarf"
	"iter"
	"math"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Discarded reports whether an address is one that linkers put in place of
// those of code and data that they left out: 0, 1, -2 or -1.
func Discarded(a uint64) bool { return a+2 < 4 }

func appendLive(ranges []addr.Range, low, high uint64) []addr.Range {
	if Discarded(low) || high <= low {
		return ranges
	}
	return append(ranges, addr.Range{Start: addr.Virt(low), End: addr.Virt(high)})
}

// Ranges returns the entry's code in the order listed, without empty and discarded ranges.
func (d DIE) Ranges() []addr.Range {
	if v := d.Attr(dwarf.AttrRanges); v.OK() {
		var ranges []addr.Range
		for e := range v.rangeList() {
			ranges = appendLive(ranges, e.Low, e.High)
		}
		return ranges
	}
	low, _ := d.Attr(dwarf.AttrLowpc).Addr()
	end := d.Attr(dwarf.AttrHighpc)
	high, ok := end.Addr()
	if !ok {
		high = low + uint64(end.Int())
	}
	return appendLive(nil, low, high)
}

// ListEntry is an entry of a location list.
type ListEntry struct {
	Low, High uint64 // equal where the entry holds only between two views of one address
	Default   bool   // holds wherever no other entry does
	Expr      []byte
}

// IsList reports whether a location attribute names a list.
func (v Value) IsList() bool { return v.OK() && v.unit.isList(v.form) }

// Locations yields the entries of a location list.
func (v Value) Locations() iter.Seq[ListEntry] {
	u := v.unit
	switch {
	case u.version >= 5:
		return u.taggedList(v.listStart(secLoclists, u.bases().loclists), locationsV5)
	case u.file.split:
		return u.taggedList(NewBuf(u.file.section(secLoc), v.num), locationsGNU)
	}
	return u.pairList(NewBuf(u.file.section(secLoc), v.num), true)
}

func (v Value) rangeList() iter.Seq[ListEntry] {
	u := v.unit
	if u.version >= 5 {
		return u.taggedList(v.listStart(secRnglists, u.bases().rnglists), rangesV5)
	}
	return u.pairList(NewBuf(u.linked().file.section(secRanges), u.bases().ranges+v.num), false)
}

func (v Value) listStart(id sectionID, base uint64) Buf {
	data := v.unit.file.section(id)
	if v.form != formLoclistx && v.form != formRnglistx {
		return NewBuf(data, v.num)
	}
	off, ok := element(data, base, v.num, v.unit.offsetSize)
	if !ok {
		return Buf{}
	}
	return NewBuf(data, base+off)
}

func (u *Unit) baseAddress() uint64 {
	base, _ := u.linked().Attr(dwarf.AttrLowpc).Addr()
	return base
}

// pairList reads a list of .debug_ranges or .debug_loc.
func (u *Unit) pairList(start Buf, withExpr bool) iter.Seq[ListEntry] {
	return func(yield func(ListEntry) bool) {
		b, base := start, u.baseAddress()
		for {
			low, high := b.Uint(addressSize), b.Uint(addressSize)
			if b.bad || low == 0 && high == 0 {
				return
			}
			if low == math.MaxUint64 {
				base = high
				continue
			}
			e := ListEntry{Low: base + low, High: base + high}
			if withExpr {
				e.Expr = b.Bytes(b.Uint(2))
			}
			// A list sets the base to 0 to go back to absolute addresses.
			if b.bad || (base == 0 || !Discarded(base)) && !yield(e) {
				return
			}
		}
	}
}

type listDialect int

const (
	rangesV5     listDialect = iota
	locationsV5              // adds an expression to each range
	locationsGNU             // .debug_loc.dwo: the first four kinds, with lengths of fixed size
)

// DW_LLE_*. DW_RLE_* lacks the default entry, so its later kinds are one less.
const (
	listBaseIndex = iota + 1
	listIndexIndex
	listIndexLength
	listOffsetPair
	listDefault
	listBase
	listStartEnd
	listStartLength
	listGNUViewPair
)

// taggedList reads a list whose entries start with their kind.
func (u *Unit) taggedList(start Buf, dialect listDialect) iter.Seq[ListEntry] {
	return func(yield func(ListEntry) bool) {
		b, base, baseLive := start, u.baseAddress(), true
		indexed := func() uint64 {
			a, _ := u.Address(b.ULEB())
			return a
		}
		length := func(sizeInGNU int) uint64 {
			if dialect == locationsGNU {
				return b.Uint(sizeInGNU)
			}
			return b.ULEB()
		}
		for {
			kind := b.Byte()
			if dialect == rangesV5 && kind >= listDefault {
				kind++
			}
			var e ListEntry
			switch kind {
			case listBaseIndex, listBase:
				if kind == listBase {
					base = b.Uint(addressSize)
				} else {
					base = indexed()
				}
				baseLive = !Discarded(base)
				continue
			case listGNUViewPair:
				b.ULEB()
				b.ULEB()
				continue
			case listIndexIndex:
				e.Low, e.High = indexed(), indexed()
			case listIndexLength:
				e.Low = indexed()
				e.High = e.Low + length(4)
			case listOffsetPair:
				e.Low, e.High = base+length(4), base+length(4)
			case listDefault:
				e.Default = true
			case listStartEnd:
				e.Low, e.High = b.Uint(addressSize), b.Uint(addressSize)
			case listStartLength:
				e.Low = b.Uint(addressSize)
				e.High = e.Low + b.ULEB()
			default:
				return
			}
			if dialect != rangesV5 {
				e.Expr = b.Bytes(length(2))
			}
			if b.bad || (baseLive || kind != listOffsetPair) && !yield(e) {
				return
			}
		}
	}
}
