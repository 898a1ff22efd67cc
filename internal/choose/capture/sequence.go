package capture

import (
	"reflect"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file plans the strings and lists that have a length of their own.

// sequenceType describes a struct that is a pointer and a count.
type sequenceType struct {
	form            value.Form
	pointer, length int64
	item            *debuginfo.Type // of a FormSlice
	text            bool            // of a FormBytes: its bytes are hardly ever all zeros, so they prove that they were read
}

// sequenceOf reports whether the raw form of a stripped type is a string or a list of numbers, and describes that.
func sequenceOf(t *debuginfo.Type) (seq sequenceType, ok bool) {
	if t.Kind != debuginfo.Struct {
		return seq, false
	}
	if t.Language != debuginfo.LangGo && t.Language != debuginfo.LangRust {
		return stdString(t.Name)
	}
	if t.Name == "alloc::string::String" {
		return rustString(t)
	}
	members := t.Members()
	if len(members) < 2 {
		return seq, false
	}
	seq = sequenceType{form: value.FormBytes, pointer: members[0].Offset, length: members[1].Offset}
	rustSlice := members[0].Name == "data_ptr" && (strings.HasPrefix(t.Name, "&[") || strings.HasPrefix(t.Name, "&mut ["))
	switch {
	case t.GoKind == reflect.String, t.Name == "&str", t.Name == "&mut str":
		seq.text = true
		return seq, true
	case t.GoKind == reflect.Slice, rustSlice:
		seq.item = members[0].Type.Strip().Elem().Strip()
		form := scalarForm(seq.item)
		if form != value.FormUint || seq.item.Size() != 1 {
			seq.form = value.FormSlice
		}
		return seq, form != value.FormUnknown && seq.item.Size() > 0 && seq.item.Size() <= 8
	}
	return seq, false
}

func (nb nodeBuilder) sequence(t *debuginfo.Type, offset int64) (value.Node, bool) {
	seq, ok := sequenceOf(t)
	if !ok || !nb.followsPointers() {
		return value.Node{}, false
	}
	return nb.counted(seq, nb.storage, offset)
}

func (b *builder) counted(seq sequenceType, st storage, offset int64) (value.Node, bool) {
	length := b.scalar("", value.FormUint, st, 8*(offset+seq.length), 64)
	if !known(length) {
		return length, false
	}
	n, ok := b.contents(seq.form, st, offset+seq.pointer)
	if n.Nodes = []value.Node{length}; ok && seq.text {
		n.Form = value.FormString
	}
	if seq.form == value.FormSlice {
		item := value.Node{Form: scalarForm(seq.item), Bits: []value.Bits{{Width: 8 * int(seq.item.Size())}}}
		n.Nodes = append(n.Nodes, item)
	}
	return n, ok
}

// maxListBytes bounds the items that are fetched of a list that does not hold plain numbers.
const maxListBytes = 512

// text returns the node of a string whose bytes are behind the pointer at an offset.
func (nb nodeBuilder) text(pointer int64, length value.Node) value.Node {
	n, _, ok := nb.behind(value.FormString, nb.storage, pointer, nb.textLen())
	if !ok || !known(length) {
		return value.Node{}
	}
	n.Nodes = []value.Node{length}
	return n
}

// textLen returns how many bytes of a string, or of a list of numbers, go into a pretty form.
func (nb nodeBuilder) textLen() int64 {
	if nb.prettyLevel < maxPrettyLevel-1 {
		return int64(min(nb.stringLen, blockBytes))
	}
	return int64(nb.stringLen)
}

// list returns the node of a sequence whose items are behind the pointer at an offset.
func (nb nodeBuilder) list(item *debuginfo.Type, pointer int64, length value.Node) value.Node {
	size := sizeOf(item)
	if size <= 0 || !known(length) {
		return value.Node{}
	}
	if nb.isPlainNumber(item) {
		t := item.Strip()
		n, _, ok := nb.behind(value.FormSlice, nb.storage, pointer, max(nb.textLen(), size))
		if !ok {
			return value.Node{}
		}
		n.Nodes = []value.Node{length, {Form: scalarForm(t), Bits: []value.Bits{{Width: 8 * int(size)}}}}
		if t.Kind == debuginfo.Enum {
			n.Nodes[1].Enum = nb.enum(t, 8*size)
		}
		return n
	}
	count := min(extents[nb.prettyLevel].items[min(nb.lists, 1)], maxListBytes/size)
	if nb.lists > 1 {
		count = min(count, 1)
	}
	n, items, ok := nb.behind(value.FormItems, nb.storage, pointer, count*size)
	if !ok {
		return value.Node{}
	}
	n.Size, n.Nodes = int(size), []value.Node{length}
	nb.storage, nb.depth, nb.lists = items, nb.depth+1, nb.lists+1
	for i := range count {
		n.Nodes = append(n.Nodes, nb.build(item, i*size))
	}
	return n
}

// isPlainNumber reports whether all that is shown of a type is in its own bytes, and those are one number.
func (nb nodeBuilder) isPlainNumber(declared *debuginfo.Type) bool {
	t := declared.Strip()
	cString := t.Kind == debuginfo.Pointer && isChar(t.Elem())
	return isScalar(t) && isIntegerSize(t.Size()) && !t.BigEndian && !cString && nb.prettifier(declared) == nil
}

// word returns the node of the unsigned number of 8 bytes at an offset.
func (nb nodeBuilder) word(offset int64) value.Node {
	return nb.scalar("", value.FormUint, nb.storage, 8*offset, 64)
}
