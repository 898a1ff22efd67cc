// Package dw decodes the DWARF 2 to 5 sections of an x86-64 object on demand: entries,
// range and location lists and line tables, through dwz files, split units and type units.
//
// Damaged data reads as absent. Everything is safe for concurrent use.
package dw

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Sections returns at least the first n bytes of a section, or all of a shorter one, or nil.
// It pays to ask for little where the section is compressed.
type Sections func(name string, n uint64) []byte

// toEnd, as a length or an offset, stands for all of a section.
const toEnd = math.MaxUint64

// Inputs says where a File finds its data. Only Sections is required; the others may return nil.
type Inputs struct {
	Sections Sections
	Alt      func() Sections // the supplementary file that dwz made
	Package  func() Sections // the .dwp file
	// Split yields the files that may be the .dwo of this name, until yield returns false.
	Split func(name, compDir string, yield func(Sections) bool)
}

type sectionID int

const (
	secInfo sectionID = iota
	secTypes
	secAbbrev
	secStr
	secStrOffsets
	secLine
	secLineStr
	secAddr
	secAranges
	secRanges
	secRnglists
	secLoc
	secLoclists
	numSections
)

var sectionNames = [numSections]string{
	".debug_info", ".debug_types", ".debug_abbrev", ".debug_str", ".debug_str_offsets",
	".debug_line", ".debug_line_str", ".debug_addr", ".debug_aranges",
	".debug_ranges", ".debug_rnglists", ".debug_loc", ".debug_loclists",
}

// File is one set of DWARF sections.
type File struct {
	inputs   Inputs
	load     func(id sectionID, n uint64) []byte
	sections [numSections]func() []byte          // each loaded whole
	prefixes [numSections]atomic.Pointer[[]byte] // the latest that prefix has loaded
	split    bool                                // a .dwo file, or one unit's share of a package
	owner    *dwoPack                            // the package that this is a share of

	units, typeUnits unitList

	bySig func() map[uint64]*Unit
	alt   func() *File
	pack  func() *dwoPack
}

// New returns the DWARF in the inputs. It reads nothing yet.
func New(s Inputs) *File {
	f := newFile(func(id sectionID, n uint64) []byte { return s.Sections(sectionNames[id], n) })
	f.inputs = s
	return f
}

func newFile(load func(sectionID, uint64) []byte) *File {
	f := &File{load: load}
	for id := range numSections {
		f.sections[id] = sync.OnceValue(func() []byte { return load(id, toEnd) })
	}
	f.bySig = sync.OnceValue(f.indexSignatures)
	f.alt = sync.OnceValue(func() *File {
		if s := optional(f.inputs.Alt); s != nil {
			return New(Inputs{Sections: s})
		}
		return nil
	})
	f.pack = sync.OnceValue(func() *dwoPack { return newPack(optional(f.inputs.Package)) })
	return f
}

func optional(open func() Sections) Sections {
	if open == nil {
		return nil
	}
	return open()
}

func (f *File) section(id sectionID) []byte { return f.sections[id]() }

// prefix returns at least the first n bytes of a section, if it has them.
func (f *File) prefix(id sectionID, n uint64) []byte {
	if data := f.prefixes[id].Load(); data != nil && uint64(len(*data)) >= n {
		return *data
	}
	data := f.load(id, n)
	f.prefixes[id].Store(&data)
	return data
}

// unitReader returns a reader at off, where an initial length is. The section is loaded at least to
// the end of what that length covers.
func (f *File) unitReader(id sectionID, off uint64) Buf {
	head := NewBuf(f.prefix(id, off+maxLengthSize), off)
	n, _ := head.length()
	return NewBuf(f.prefix(id, uint64(head.pos)+n), off)
}

// HasUnits reports whether .debug_info has any unit.
func (f *File) HasUnits() bool { return len(f.units.readThrough(f, secInfo, 0)) > 0 }

// UnitAt returns the unit that starts at an offset in .debug_info, or nil.
func (f *File) UnitAt(off uint64) *Unit {
	if u := f.unitAround(off); u != nil && u.off == off {
		return u
	}
	return nil
}

// Units returns the units of .debug_info in order.
func (f *File) Units() []*Unit { return f.units.readThrough(f, secInfo, toEnd) }

// TypeUnits returns the units of .debug_types, which only DWARF 4 has.
func (f *File) TypeUnits() []*Unit { return f.typeUnits.readThrough(f, secTypes, toEnd) }

// Alt returns the supplementary file, or nil.
func (f *File) Alt() *File { return f.alt() }

// Size returns the size of .debug_info.
func (f *File) Size() int { return len(f.section(secInfo)) }

func (f *File) text(id sectionID, off uint64) string {
	data := f.section(id)
	if off >= uint64(len(data)) {
		return ""
	}
	data = data[off:min(off+maxString, uint64(len(data)))]
	data, _, _ = bytes.Cut(data, []byte{0})
	return string(data)
}

// unitAround returns the unit that holds an offset in .debug_info, or nil.
func (f *File) unitAround(off uint64) *Unit {
	units := f.units.readThrough(f, secInfo, off)
	i := sort.Search(len(units), func(i int) bool { return units[i].off > off })
	if i == 0 {
		return nil
	}
	return units[i-1]
}

func (f *File) entryAt(off uint64) DIE {
	if u := f.unitAround(off); u != nil {
		return u.at(off - u.off)
	}
	return DIE{}
}

func (f *File) indexSignatures() map[uint64]*Unit {
	index := map[uint64]*Unit{}
	for _, units := range [][]*Unit{f.Units(), f.TypeUnits()} {
		for _, u := range units {
			if u.IsType() && index[u.id] == nil {
				index[u.id] = u
			}
		}
	}
	return index
}

func (f *File) typeEntry(signature uint64) DIE {
	u := f.bySig()[signature]
	if u == nil && f.owner != nil {
		if share := f.owner.types.share(signature); share != nil {
			u = share.bySig()[signature]
		}
	}
	if u == nil {
		return DIE{}
	}
	return u.at(u.typeOff)
}

// UnitRanges is the code of the unit at an offset in .debug_info.
type UnitRanges struct {
	Offset uint64
	Ranges []addr.Range
}

// Aranges returns, in order, the units with code that .debug_aranges lists. It may omit units: by
// default, clang writes no entry for its own.
func (f *File) Aranges() []UnitRanges {
	var listed []UnitRanges
	for all := NewBuf(f.section(secAranges), 0); all.Len() > 0; {
		start := all.pos
		b, offsetSize := all.unit()
		version, u := b.Uint(2), UnitRanges{Offset: b.Uint(offsetSize)}
		if size, segment := b.Byte(), b.Byte(); version != 2 || size != addressSize || segment != 0 {
			continue
		}
		b.Skip(uint64((start - b.pos) & (2*addressSize - 1)))
		// Discarded code leaves pairs of zeros that look like the terminator, so read on.
		for b.Len() >= 2*addressSize {
			low := b.Uint(addressSize)
			u.Ranges = appendLive(u.Ranges, low, low+b.Uint(addressSize))
		}
		if u.Ranges != nil {
			listed = append(listed, u)
		}
	}
	slices.SortStableFunc(listed, func(a, b UnitRanges) int { return cmp.Compare(a.Offset, b.Offset) })
	return listed
}
