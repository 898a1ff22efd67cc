package capture

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file plans Rust's enums, and the pretty forms of its tuples and of its standard library's types.

// maxCases bounds the variants of one enum that are told apart.
const maxCases = 1024

// rustEnum returns the node of an enum with data. The fields of all its cases are fetched, since a
// probe cannot choose. So bytes of one case are followed as the pointer of another, and are not shown.
func (nb nodeBuilder) rustEnum(t *debuginfo.Type, offset int64) value.Node {
	v := t.Variants()
	if v == nil || len(v.Cases) == 0 || len(v.Cases) > maxCases {
		return value.Node{}
	}
	if nb.forms == bothForms {
		nb.forms = prettyOnly
	}
	if v.Tag.Type == nil {
		return nb.rustCase(v.Cases[0], offset)
	}
	at, size := offset+v.Tag.Offset, v.Tag.Type.Size()
	low := nb.scalar("", value.FormUint, nb.storage, 8*at, 8*min(size, 8))
	if !known(low) {
		return value.Node{}
	}
	var highs []uint64
	var otherwise []value.Node
	byHigh := map[uint64][]value.Node{}
	for _, c := range v.Cases {
		n := nb.rustCase(c, offset)
		if c.Default {
			otherwise = append(otherwise, n)
			continue
		}
		if byHigh[c.High] == nil {
			highs = append(highs, c.High)
		}
		byHigh[c.High] = append(byHigh[c.High], when(c.Low, c.Low, n))
	}
	if size <= 8 || otherwise == nil && slices.Equal(highs, []uint64{0}) {
		return choice(low, append(byHigh[0], otherwise...)...)
	}
	var cases []value.Node
	for _, high := range highs {
		cases = append(cases, when(high, high, choice(low, append(byHigh[high], otherwise...)...)))
	}
	return choice(nb.word(at+8), append(cases, otherwise...)...)
}

// casesOf returns the variants of an enum with data, and nil for other types.
func casesOf(t *debuginfo.Type) []debuginfo.Case {
	if v := t.Variants(); v != nil {
		return v.Cases
	}
	return nil
}

func (nb nodeBuilder) rustCase(c debuginfo.Case, offset int64) value.Node {
	return nb.rustFields(c.Name, c.Type, offset+c.Offset)
}

// rustFields returns the node of a variant or, without a label, of a tuple.
func (nb nodeBuilder) rustFields(label string, t *debuginfo.Type, offset int64) value.Node {
	n, members := variant(label), t.Members()
	numbered := len(members) > 0 && members[0].Name == "__0"
	nb.depth++
	for _, m := range members[:min(len(members), maxNodes)] {
		var field value.Node
		if m.Offset >= 0 && !m.Opaque {
			field = nb.build(m.Type, offset+m.Offset)
		}
		if !numbered {
			field.Name = m.Name
		}
		n.Nodes = append(n.Nodes, field)
	}
	return n
}

// rustUnit returns the node of a type that has one value and no bytes, and whether t is one.
func rustUnit(t *debuginfo.Type) (value.Node, bool) {
	switch {
	case t.Language != debuginfo.LangRust || t.Size() != 0:
	case t.Kind == debuginfo.Basic && t.Name == "()":
		return variant(""), true
	case t.Kind == debuginfo.Enum && len(t.Enumerators()) == 1:
		return variant(t.Enumerators()[0].Name), true
	}
	return value.Node{}, false
}

// isRustBox reports whether t is the pointer of a Box.
func isRustBox(t *debuginfo.Type) bool {
	return t.Language == debuginfo.LangRust && strings.HasPrefix(t.Name, "alloc::boxed::Box<")
}

// followsRustEnum reports whether t is an enum to which a reference is followed here. Enums
// often hold boxes of their own type, so the room at the site decides how deep that goes.
func (nb nodeBuilder) followsRustEnum(t *debuginfo.Type) bool {
	return t.Variant && nb.depth < 2*nb.prettyLevel-1
}

func rustPrettifier(t *debuginfo.Type) prettifier {
	seq, isSequence := sequenceOf(t)
	if isSequence && (seq.item == nil || seq.item.Kind != debuginfo.Enum && !isPointer(seq.item)) || t.Kind != debuginfo.Struct || t.Variant {
		return nil
	}
	if isRustFatPointer(t) {
		return rustSlice(t)
	}
	if strings.HasPrefix(t.Name, "(") {
		return func(nb nodeBuilder, offset int64) value.Node { return nb.rustFields("", t, offset) }
	}
	switch name, _, _ := strings.Cut(t.Name, "<"); {
	case name == "alloc::vec::Vec":
		return rustVector(t, t.TypeArgument("T"))
	case name == "std::path::PathBuf", name == "std::ffi::os_str::OsString":
		return rustVector(t, nil)
	case name == "alloc::rc::Rc", name == "alloc::sync::Arc":
		return rustShared(t)
	case strings.HasPrefix(name, "core::num::nonzero::NonZero"), name == "core::ptr::non_null::NonNull":
		return rustWrapper(t)
	}
	return nil
}

// isRustFatPointer reports whether t is a pointer with a length or with a table of methods.
func isRustFatPointer(t *debuginfo.Type) bool {
	m := t.Members()
	return t.Language == debuginfo.LangRust && len(m) == 2 && t.Size() == 16 && (isRustBox(t) || strings.IndexAny(t.Name, "&*") == 0) &&
		m[0].Type.Strip().Kind == debuginfo.Pointer
}

// rustSlice plans a reference to, or a box of, a slice, a str or a path.
func rustSlice(t *debuginfo.Type) prettifier {
	pointer, length := t.Members()[0], t.Members()[1]
	if length.Name != "length" || t.Name[0] == '*' {
		return nil
	}
	target := t.Name
	for _, prefix := range []string{"&mut ", "&", "alloc::boxed::Box<"} {
		target = strings.TrimPrefix(target, prefix)
	}
	item := pointer.Type.Strip().Elem()
	if name, _, _ := strings.Cut(target, ","); slices.Contains([]string{"str", "std::path::Path", "std::ffi::os_str::OsStr"}, name) {
		item = nil
	} else if !strings.HasPrefix(target, "[") {
		return nil // a struct that ends in a slice
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		return nb.rustList(item, offset+pointer.Offset, nb.word(offset+length.Offset))
	}
}

// rustList is like list. It shows bytes, for which nil may stand, as a string.
func (nb nodeBuilder) rustList(item *debuginfo.Type, pointer int64, length value.Node) value.Node {
	if item == nil || item.Strip().Name == "u8" {
		return nb.text(pointer, length)
	}
	return nb.list(item, pointer, length)
}

func rustVector(t, item *debuginfo.Type) prettifier {
	seq, ok := rustString(t)
	if !ok {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		return nb.rustList(item, offset+seq.pointer, nb.word(offset+seq.length))
	}
}

// rustString finds the parts of a String or a Vec, whose order and nesting change between releases of Rust.
func rustString(t *debuginfo.Type) (seq sequenceType, ok bool) {
	var pointers, lengths int
	var search func(t *debuginfo.Type, offset int64, depth int)
	search = func(t *debuginfo.Type, offset int64, depth int) {
		for _, m := range t.Members()[:min(len(t.Members()), 3)] {
			switch inner := m.Type.Strip(); {
			case inner.Kind == debuginfo.Pointer:
				seq.pointer, pointers = offset+m.Offset, pointers+1
			case m.Name == "len" && inner.Size() == 8:
				seq.length, lengths = offset+m.Offset, lengths+1
			case depth < maxNesting:
				search(inner, offset+m.Offset, depth+1)
			}
		}
	}
	search(t, 0, 0)
	seq.form, seq.text = value.FormBytes, true
	return seq, pointers == 1 && lengths == 1
}

// rustShared plans an Rc or an Arc, which points at two counts and then its value.
func rustShared(t *debuginfo.Type) prettifier {
	pointer, block, ok := pointerMember(t, "pointer")
	if !ok {
		return nil
	}
	contents, ok := memberNamed(block, "value", "data")
	if !ok || contents.Offset+contents.Type.Size() > maxValueBytes {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		simple := nb.isSimple(contents.Type)
		if !simple && !nb.derefs(contents.Type) {
			return nb.scalar("", value.FormPointer, nb.storage, 8*(offset+pointer), 64)
		}
		n, st, ok := nb.behind(value.FormTarget, nb.storage, offset+pointer, contents.Offset+contents.Type.Size())
		if !ok {
			return value.Node{}
		}
		if nb.storage, nb.depth = st, nb.depth+1; !simple {
			nb.followed++
		}
		n.Nodes = []value.Node{nb.build(contents.Type, contents.Offset)}
		return n
	}
}

// rustWrapper plans a struct that only restricts the number or the pointer in it.
func rustWrapper(t *debuginfo.Type) prettifier {
	size := t.Size()
	for i := 0; i < maxNesting && t.Kind == debuginfo.Struct && len(t.Members()) == 1; i++ {
		t = t.Members()[0].Type.Strip()
	}
	if !isScalar(t) || t.Size() != size {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node { return nb.number(t, 8*offset, 8*size) }
}
