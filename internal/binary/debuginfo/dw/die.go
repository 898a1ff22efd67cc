package dw

import (
	"debug/dwarf"
	"iter"
	"sort"
)

// maxDepth bounds the nesting of entries. Reading a unit stops at the first entry that is nested deeper.
const maxDepth = 1024

// DIE is a handle of a debugging information entry. It is comparable.
// The zero DIE has no tag, attributes or children.
type DIE struct {
	unit   *Unit
	abbrev *abbrev
	off    uint32 // in the unit
	attrs  uint32
}

// at returns the entry at an offset in the unit.
func (u *Unit) at(off uint64) DIE {
	if off < uint64(u.first) {
		return DIE{}
	}
	b := NewBuf(u.data, off)
	d, _ := u.next(&b)
	return d
}

// next reads an entry's code. At the end of a list of siblings it returns the zero DIE and true.
func (u *Unit) next(b *Buf) (DIE, bool) {
	off := b.pos
	code := b.ULEB()
	if code == 0 {
		return DIE{}, !b.bad
	}
	a := u.abbrev(code)
	if a == nil {
		return DIE{}, false
	}
	return DIE{u, a, uint32(off), uint32(b.pos)}, true
}

func (u *Unit) skip(b *Buf, specs []attrSpec) {
	for i := range specs {
		if s := &specs[i]; s.size >= 0 {
			b.Skip(uint64(s.size))
		} else {
			u.read(b, s.form)
		}
	}
}

func (u *Unit) skipAttrs(b *Buf, a *abbrev) {
	if a.size >= 0 {
		b.Skip(uint64(a.size))
	} else {
		u.skip(b, a.specs)
	}
}

// OK reports whether d is an entry.
func (d DIE) OK() bool { return d.abbrev != nil }

// Unit returns the entry's unit.
func (d DIE) Unit() *Unit { return d.unit }

// Tag returns the entry's tag.
func (d DIE) Tag() dwarf.Tag {
	if !d.OK() {
		return 0
	}
	return d.abbrev.tag
}

// Attr returns an attribute of the entry itself, without following references to other entries.
func (d DIE) Attr(attr dwarf.Attr) Value {
	if !d.OK() {
		return Value{}
	}
	specs := d.abbrev.specs
	for i := range specs {
		if specs[i].attr != attr {
			continue
		}
		b := NewBuf(d.unit.data, uint64(d.attrs))
		d.unit.skip(&b, specs[:i])
		v := d.unit.read(&b, specs[i].form)
		if v.form == formImplicitConst {
			v.num = uint64(specs[i].implicit)
		}
		v.unit = d.unit
		return v
	}
	return Value{}
}

// Attrs yields the names of the entry's attributes.
func (d DIE) Attrs() iter.Seq[dwarf.Attr] {
	return func(yield func(dwarf.Attr) bool) {
		for i := 0; d.OK() && i < len(d.abbrev.specs); i++ {
			if !yield(d.abbrev.specs[i].attr) {
				return
			}
		}
	}
}

// Children yields the entry's direct children.
func (d DIE) Children() iter.Seq[DIE] {
	return func(yield func(DIE) bool) {
		if !d.OK() || !d.abbrev.children {
			return
		}
		u := d.unit
		b := NewBuf(u.data, uint64(d.attrs))
		u.skipAttrs(&b, d.abbrev)
		for {
			child, _ := u.next(&b)
			if !child.OK() || !yield(child) {
				return
			}
			if !child.abbrev.children {
				u.skipAttrs(&b, child.abbrev)
				continue
			}
			t := u.index()
			i := t.before(child.off + 1)
			if i < 0 || t.nodes[i].off != child.off {
				return
			}
			b.pos = int(t.nodes[i].end)
		}
	}
}

// Parent returns the entry that d is a child of.
func (d DIE) Parent() DIE {
	if !d.OK() {
		return DIE{}
	}
	t := d.unit.index()
	for i := t.before(d.off); i >= 0; i = int(t.nodes[i].parent) {
		if t.nodes[i].end > d.off {
			return d.unit.at(uint64(t.nodes[i].off))
		}
	}
	return DIE{}
}

// All yields each entry of the unit in order.
func (u *Unit) All() iter.Seq[DIE] {
	return func(yield func(DIE) bool) {
		b := NewBuf(u.data, uint64(u.first))
		for {
			d, ok := u.next(&b)
			if !ok || d.OK() && !yield(d) {
				return
			}
			if d.OK() {
				u.skipAttrs(&b, d.abbrev)
			}
		}
	}
}

// tree is the nesting of a unit's entries, found in one pass. DWARF has no link from an entry to
// its parent, and only some compilers write one to its sibling.
type tree struct {
	nodes     []node // the entries that have children, in order
	functions []DIE
	abstract  []DIE
	hasTypes  bool
	hasLists  bool
}

type node struct {
	off, end uint32
	parent   int32
}

// before returns the last node that starts before off, or -1.
func (t *tree) before(off uint32) int {
	return sort.Search(len(t.nodes), func(i int) bool { return t.nodes[i].off >= off }) - 1
}

func (u *Unit) index() *tree { return u.tree.get(u.buildTree) }

func (u *Unit) buildTree() *tree {
	t := new(tree)
	b := NewBuf(u.data, uint64(u.first))
	for open, depth := int32(-1), 0; depth < maxDepth; {
		d, ok := u.next(&b)
		if !ok || !d.OK() && open < 0 {
			break
		}
		if !d.OK() {
			t.nodes[open].end = uint32(b.pos)
			open, depth = t.nodes[open].parent, depth-1
			continue
		}
		a := d.abbrev
		u.skipAttrs(&b, a)
		t.hasTypes = t.hasTypes || a.hasType
		t.hasLists = t.hasLists || a.hasList
		if a.hasCode && a.tag == dwarf.TagSubprogram {
			t.functions = append(t.functions, d)
		}
		if a.isInline && a.tag == dwarf.TagSubprogram {
			t.abstract = append(t.abstract, d)
		}
		if a.children {
			t.nodes = append(t.nodes, node{d.off, uint32(len(u.data)), open})
			open, depth = int32(len(t.nodes)-1), depth+1
		}
	}
	return t
}

// Functions returns the subprograms that have code, at any depth.
func (u *Unit) Functions() []DIE { return u.index().functions }

// AbstractFunctions returns the subprograms that have DW_AT_inline.
func (u *Unit) AbstractFunctions() []DIE { return u.index().abstract }

// HasTypes reports whether any entry has a type.
func (u *Unit) HasTypes() bool { return u.index().hasTypes }

// HasLocationLists reports whether any variable has a location list.
func (u *Unit) HasLocationLists() bool { return u.index().hasLists }

// BaseType returns the base type at an offset in the unit, as an expression names it.
func (u *Unit) BaseType(off uint64) DIE {
	if d := u.at(off); d.OK() && d.Tag() == dwarf.TagBaseType {
		return d
	}
	return DIE{}
}
