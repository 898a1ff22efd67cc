package dw

import (
	"debug/dwarf"
	"math"
	"slices"
	"sync"
)

// DW_UT_*.
const (
	unitCompile      = 1
	unitType         = 2
	unitSkeleton     = 4
	unitSplitCompile = 5
	unitSplitType    = 6
)

// Unit is a compilation, partial or type unit.
type Unit struct {
	format
	file      *File
	off       uint64 // in its section
	data      []byte // from the header on, so that references index it
	first     int    // offset of the root entry
	kind      byte
	id        uint64 // type signature or split unit ID
	typeOff   uint64
	abbrevOff uint64
	abbrevs   *abbrevTable
	skeleton  *Unit // of a split unit; set before the unit is handed out

	root  lazy[DIE]
	base  lazy[bases]
	tree  lazy[*tree]
	full  lazy[*Unit]
	lines lazy[*LineTable]
}

// lazy is a value that is computed once.
type lazy[T any] struct {
	once  sync.Once
	value T
}

func (l *lazy[T]) get(compute func() T) T {
	l.once.Do(func() { l.value = compute() })
	return l.value
}

// bases are where a unit's parts of the indexed sections start.
type bases struct {
	addr, strOffsets, rnglists, loclists, ranges uint64
}

// unitList holds the units of a section, as far as they have been asked for.
type unitList struct {
	mu      sync.Mutex
	units   []*Unit
	next    uint64 // the offset of the first that is unread
	done    bool
	abbrevs map[abbrevKey]*abbrevTable
}

// readThrough returns the units in order: at least one, and all that start at or before off.
func (l *unitList) readThrough(f *File, id sectionID, off uint64) []*Unit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if off == toEnd {
		f.section(id) // load it whole, which verifies the checksum if it is compressed
	}
	for !l.done && (l.next <= off || l.units == nil) {
		all := f.unitReader(id, l.next)
		b, offsetSize := all.unit()
		if l.done = all.bad; l.done {
			break
		}
		u := &Unit{format: format{int(b.Uint(2)), offsetSize}, file: f, off: l.next, data: all.data[l.next:all.pos]}
		l.next = uint64(all.pos)
		if u.version >= 2 && u.version <= 5 && len(u.data) <= math.MaxInt32 && u.readHeader(&b, id) {
			u.first = b.pos - int(u.off)
			l.add(u)
		}
	}
	return slices.Clip(l.units)
}

func (l *unitList) add(u *Unit) {
	key := abbrevKey{u.abbrevOff, u.format}
	if l.abbrevs == nil {
		l.abbrevs = map[abbrevKey]*abbrevTable{}
	}
	if l.abbrevs[key] == nil {
		l.abbrevs[key] = new(abbrevTable)
	}
	u.abbrevs, l.units = l.abbrevs[key], append(l.units, u)
}

// readHeader reads what follows the version.
func (u *Unit) readHeader(b *Buf, id sectionID) bool {
	var size byte
	if u.version >= 5 {
		u.kind, size, u.abbrevOff = b.Byte(), b.Byte(), b.Uint(u.offsetSize)
	} else {
		u.kind, u.abbrevOff, size = unitCompile, b.Uint(u.offsetSize), b.Byte()
		if id == secTypes {
			u.kind = unitType
		}
	}
	switch u.kind {
	case unitSkeleton, unitSplitCompile:
		u.id = b.Uint(8)
	case unitType, unitSplitType:
		u.id, u.typeOff = b.Uint(8), b.Uint(u.offsetSize)
	}
	return !b.bad && size == addressSize
}

// Version returns the unit's DWARF version.
func (u *Unit) Version() int { return u.version }

// RefAddrSize returns the size of a reference to an entry in any unit.
func (u *Unit) RefAddrSize() int { return u.size(formRefAddr) }

// Size returns the unit's size in bytes.
func (u *Unit) Size() int { return len(u.data) }

// IsType reports whether this is a type unit.
func (u *Unit) IsType() bool { return u.kind == unitType || u.kind == unitSplitType }

// Root returns the unit's first entry.
func (u *Unit) Root() DIE {
	return u.root.get(func() DIE {
		b := NewBuf(u.data, uint64(u.first))
		if a := u.findAbbrev(b.ULEB()); a != nil {
			return DIE{u, a, uint32(u.first), uint32(b.pos)}
		}
		return DIE{}
	})
}

// Attr returns an attribute of the root entry, or else of the skeleton's.
func (u *Unit) Attr(attr dwarf.Attr) Value {
	v := u.Root().Attr(attr)
	if !v.OK() && u.skeleton != nil {
		return u.skeleton.Attr(attr)
	}
	return v
}

func (u *Unit) bases() bases {
	return u.base.get(func() bases {
		if !u.file.split {
			root := u.Root()
			return bases{
				addr:       root.Attr(dwarf.AttrAddrBase).num | root.Attr(attrGNUAddrBase).num,
				strOffsets: root.Attr(dwarf.AttrStrOffsetsBase).num,
				rnglists:   root.Attr(dwarf.AttrRnglistsBase).num,
				loclists:   root.Attr(dwarf.AttrLoclistsBase).num,
			}
		}
		if u.version < 5 {
			return bases{ranges: u.Attr(attrGNURangesBase).num}
		}
		// A split unit's tables start right after their sections' headers.
		length := uint64(2*u.offsetSize - 4)
		return bases{strOffsets: length + 4, rnglists: length + 8, loclists: length + 8}
	})
}

// linked returns the unit that stands for u in the linked file, where addresses are kept.
func (u *Unit) linked() *Unit {
	if u.skeleton != nil {
		return u.skeleton
	}
	return u
}

// Address returns an entry of the unit's table in .debug_addr.
func (u *Unit) Address(index uint64) (uint64, bool) {
	u = u.linked()
	return element(u.file.section(secAddr), u.bases().addr, index, addressSize)
}
