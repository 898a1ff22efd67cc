package dw

import (
	"cmp"
	"debug/dwarf"
	"sync"
)

// Full returns the split unit that a skeleton stands for. For any other unit, and
// if the split unit is missing or from another build, it returns u.
func (u *Unit) Full() *Unit {
	return u.full.get(func() *Unit {
		name, compDir := u.SplitName()
		if name == "" || u.file.split {
			return u
		}
		var found *Unit
		if pack := u.file.pack(); pack != nil {
			found = u.findSplitUnit(pack.units.open(u.splitID()))
		}
		if found == nil && u.file.inputs.Split != nil {
			u.file.inputs.Split(name, compDir, func(s Sections) bool {
				f := newFile(func(id sectionID, n uint64) []byte { return s(sectionNames[id]+".dwo", n) })
				f.split = true
				found = u.findSplitUnit(f)
				return found == nil
			})
		}
		return cmp.Or(found, u)
	})
}

// SplitName returns the name of a skeleton's .dwo file, or "", and the folder in which it was compiled.
func (u *Unit) SplitName() (name, compDir string) {
	return cmp.Or(u.Root().Attr(dwarf.AttrDwoName).Text(), u.Root().Attr(attrGNUDwoName).Text()), u.Attr(dwarf.AttrCompDir).Text()
}

func (u *Unit) splitID() uint64 {
	if u.version >= 5 {
		return u.id
	}
	return u.Root().Attr(attrGNUDwoID).num
}

// findSplitUnit finds the skeleton's split unit in f, and links the two. No other goroutine may be
// using f yet.
func (u *Unit) findSplitUnit(f *File) *Unit {
	if f == nil {
		return nil
	}
	for _, split := range f.Units() {
		if !split.IsType() && split.splitID() == u.splitID() {
			split.skeleton = u
			return split
		}
	}
	return nil
}

// dwoPack is a .dwp file: many .dwo files, with an index of each one's share of the sections.
type dwoPack struct {
	sections     Sections
	units, types packIndex
}

// packIndex is .debug_cu_index or .debug_tu_index (DWARF 5, section 7.3.5).
type packIndex struct {
	pack                       *dwoPack
	version, columns, slots    uint64
	keys, rows, offsets, sizes []byte
	shares                     sync.Map // signature → *File
}

// The sections by their DW_SECT_* numbers, which differ between GNU's version 2 and version 5.
var packColumns = map[uint64]map[sectionID]uint64{
	2: {secInfo: 1, secTypes: 2, secAbbrev: 3, secLine: 4, secLoc: 5, secStrOffsets: 6},
	5: {secInfo: 1, secAbbrev: 3, secLine: 4, secLoclists: 5, secStrOffsets: 6, secRnglists: 8},
}

func newPack(s Sections) *dwoPack {
	if s == nil {
		return nil
	}
	p := &dwoPack{sections: s}
	p.units.read(p, s(".debug_cu_index", toEnd))
	p.types.read(p, s(".debug_tu_index", toEnd))
	return p
}

func (x *packIndex) read(p *dwoPack, data []byte) {
	b := NewBuf(data, 0)
	x.pack, x.version, x.columns = p, b.Uint(4), b.Uint(4)
	count, slots := b.Uint(4), b.Uint(4)
	if x.columns > uint64(numSections) {
		return
	}
	x.keys, x.rows = b.Bytes(8*slots), b.Bytes(4*slots)
	x.offsets, x.sizes = b.Bytes(4*x.columns*(count+1)), b.Bytes(4*x.columns*count)
	if !b.bad {
		x.slots = slots
	}
}

// row returns the row of a signature, counted from 1, or 0.
func (x *packIndex) row(signature uint64) uint64 {
	mask := x.slots - 1
	slot, step := signature&mask, signature>>32&mask|1
	for range x.slots {
		key, _ := element(x.keys, 0, slot, 8)
		row, _ := element(x.rows, 0, slot, 4)
		if key == signature || row == 0 {
			return row
		}
		slot = (slot + step) & mask
	}
	return 0
}

// open returns a unit's share of the package as if it were a .dwo file, or nil.
func (x *packIndex) open(signature uint64) *File {
	row := x.row(signature)
	if row == 0 {
		return nil
	}
	f := newFile(func(id sectionID, _ uint64) []byte {
		whole := x.pack.sections(sectionNames[id]+".dwo", toEnd)
		if id == secStr {
			return whole
		}
		for column := range x.columns {
			if kind, _ := element(x.offsets, 0, column, 4); kind == packColumns[x.version][id] {
				off, _ := element(x.offsets, 0, row*x.columns+column, 4)
				size, _ := element(x.sizes, 0, (row-1)*x.columns+column, 4)
				b := NewBuf(whole, off)
				return b.Bytes(size)
			}
		}
		return nil
	})
	f.split, f.owner = true, x.pack
	return f
}

// share is like open, but returns the same File each time.
func (x *packIndex) share(signature uint64) *File {
	f, ok := x.shares.Load(signature)
	if !ok {
		f, _ = x.shares.LoadOrStore(signature, x.open(signature))
	}
	return f.(*File)
}
