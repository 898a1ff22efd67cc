package dw

import (
	"debug/dwarf"
	"sync"
)

// maxAttrs bounds the work for one entry; compilers write up to about twenty.
const maxAttrs = 128

type attrSpec struct {
	attr     dwarf.Attr
	form     form
	size     int16 // -1 if it varies
	implicit int64
}

type abbrev struct {
	specs    []attrSpec
	size     int // of all attributes; -1 if it varies
	tag      dwarf.Tag
	children bool
	hasCode  bool
	hasType  bool
	isInline bool
	hasList  bool // DW_AT_location is a list
}

// abbrevTable is decoded at first use. In a file that dwz has processed, several units share a table.
type abbrevTable struct {
	once   sync.Once
	dense  []*abbrev // codes from 1 up, as compilers number them
	sparse map[uint64]*abbrev
}

type abbrevKey struct {
	off uint64
	format
}

// readAbbrev decodes what follows a code into a, reusing its storage.
func (f format) readAbbrev(b *Buf, a *abbrev) bool {
	*a = abbrev{specs: a.specs[:0], tag: dwarf.Tag(b.ULEB()), children: b.Byte() != 0}
	for len(a.specs) < maxAttrs {
		s := attrSpec{attr: dwarf.Attr(b.ULEB()), form: form(b.ULEB())}
		if s.attr == 0 && s.form == 0 {
			return !b.bad
		}
		if s.form == formImplicitConst {
			s.implicit = b.SLEB()
		}
		if s.size = int16(f.size(s.form)); s.size < 0 {
			a.size = -1
		} else if a.size >= 0 {
			a.size += int(s.size)
		}
		switch s.attr {
		case dwarf.AttrLowpc, dwarf.AttrRanges:
			a.hasCode = true
		case dwarf.AttrType:
			a.hasType = true
		case dwarf.AttrInline:
			a.isInline = true
		case dwarf.AttrLocation:
			a.hasList = f.isList(s.form)
		}
		a.specs = append(a.specs, s)
	}
	return false
}

// findAbbrev decodes one abbreviation and keeps no table: most units are only asked for their root.
func (u *Unit) findAbbrev(code uint64) *abbrev {
	b := NewBuf(u.file.section(secAbbrev), u.abbrevOff)
	a := new(abbrev)
	for {
		c := b.ULEB()
		if c == 0 || !u.readAbbrev(&b, a) {
			return nil
		}
		if c == code {
			return a
		}
	}
}

func (t *abbrevTable) load(u *Unit) {
	b := NewBuf(u.file.section(secAbbrev), u.abbrevOff)
	t.sparse = map[uint64]*abbrev{}
	var scratch abbrev
	for {
		code := b.ULEB()
		if code == 0 || !u.readAbbrev(&b, &scratch) {
			return
		}
		a := scratch
		a.specs = append([]attrSpec(nil), scratch.specs...)
		if code == uint64(len(t.dense))+1 {
			t.dense = append(t.dense, &a)
		} else {
			t.sparse[code] = &a
		}
	}
}

func (u *Unit) abbrev(code uint64) *abbrev {
	t := u.abbrevs
	t.once.Do(func() { t.load(u) })
	if code-1 < uint64(len(t.dense)) {
		return t.dense[code-1]
	}
	return t.sparse[code]
}
