package capture

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file has the pretty forms of the types of libstdc++ and libc++. Of two names of a member, the one with
// "_M_" is libstdc++'s. A type whose members are not found keeps its raw form.

func cxxPrettifier(t *debuginfo.Type) prettifier {
	if t.Kind != debuginfo.Struct {
		return nil
	}
	// The raw form merges the members of a base class into its own, so the base has no place there for a pretty form.
	if slices.ContainsFunc(t.Members(), func(m debuginfo.Member) bool { return m.Name == "" && stdPrettifier(m.Type.Strip()) != nil }) {
		return func(nb nodeBuilder, offset int64) value.Node { return nb.structure(t, offset) }
	}
	return stdPrettifier(t)
}

func stdPrettifier(t *debuginfo.Type) prettifier {
	switch std := parseStd(t.Name); {
	case std.isString() && std.llvm:
		return nodeBuilder.llvmString
	case std.name == "vector" && std.args[0] == "bool":
		return bitVector(t, std)
	case std.name == "vector":
		return stdVector(t)
	case std.name == "span" && len(std.args) == 2:
		return stdSpan(t, std)
	case std.name == "array":
		return stdArray(t)
	case std.name == "optional":
		return stdOptional(t)
	case std.name == "unique_ptr":
		return uniquePointer(t, std)
	case std.name == "shared_ptr", std.name == "weak_ptr":
		return sharedPointer(t, std)
	}
	return nil
}

// pointerMember is like memberNamed for a plain pointer. It looks into libc++'s compressed pairs and libstdc++'s tuples.
func pointerMember(t *debuginfo.Type, names ...string) (offset int64, target *debuginfo.Type, ok bool) {
	m, ok := memberNamed(t, names...)
	if ok && isAggregate(m.Type.Strip()) {
		offset = m.Offset
		m, ok = memberNamed(m.Type, "__value_", "_M_head_impl", "_M_p")
	}
	if !ok || m.Type.Strip().Kind != debuginfo.Pointer {
		return 0, nil, false
	}
	return offset + m.Offset, m.Type.Strip().Elem(), true
}

// llvmString plans libc++'s std::string. If its lowest bit is set, it is a capacity, a length and a pointer.
// Otherwise the rest of the first byte is the length, and the text follows.
func (nb nodeBuilder) llvmString(offset int64) value.Node {
	const inlineBytes = 22
	short := value.Node{Form: value.FormChars, Len: inlineBytes}
	short.Nodes = []value.Node{nb.scalar("", value.FormUint, nb.storage, 8*offset+1, 7)}
	if !nb.read(&short, nb.storage, 8*offset+8, 8*min(inlineBytes, nb.textLen())) {
		return value.Node{}
	}
	long := nb.text(offset+16, nb.word(offset+8))
	return choice(nb.scalar("", value.FormUint, nb.storage, 8*offset, 1), when(0, 0, short), long)
}

// cxxList is like list, and shows chars as a string.
func (nb nodeBuilder) cxxList(item *debuginfo.Type, pointer int64, length value.Node) value.Node {
	if isChar(item) {
		return nb.text(pointer, length)
	}
	return nb.list(item, pointer, length)
}

// countNode returns the node of a value.FormCount.
func countNode(size int64, parts ...value.Node) value.Node {
	if slices.ContainsFunc(parts, func(n value.Node) bool { return !known(n) }) {
		return value.Node{}
	}
	return value.Node{Form: value.FormCount, Size: int(size), Nodes: parts}
}

// vectorPointers returns the offsets of the pointers to a vector's first item, its end and the end of its room.
func vectorPointers(t *debuginfo.Type) (offsets [3]int64, item *debuginfo.Type, ok bool) {
	for i, names := range [][]string{{"_M_start", "__begin_"}, {"_M_finish", "__end_"}, {"_M_end_of_storage", "__end_cap_", "__cap_"}} {
		if offsets[i], item, ok = pointerMember(t, names...); !ok {
			break
		}
	}
	return offsets, item, ok
}

func stdVector(t *debuginfo.Type) prettifier {
	at, item, ok := vectorPointers(t)
	if !ok {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		length := countNode(sizeOf(item), nb.word(offset+at[0]), nb.word(offset+at[1]), nb.word(offset+at[2]))
		return nb.cxxList(item, offset+at[0], length)
	}
}

func bitVector(t *debuginfo.Type, std stdTemplate) prettifier {
	start, _, ok := pointerMember(t, "_M_start", "__begin_")
	at, _, byPointers := vectorPointers(t)
	size, bySize := memberNamed(t, "__size_")
	if !ok || std.llvm && !bySize || !std.llvm && !byPointers {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		var length value.Node
		if std.llvm {
			length = nb.word(offset + size.Offset)
		} else { // the pointer to the last word is followed by the number of its bits in use
			bits := nb.scalar("", value.FormUint, nb.storage, 8*(offset+at[1]+8), 32)
			length = countNode(8, nb.word(offset+at[0]), nb.word(offset+at[1]), nb.word(offset+at[2]), bits)
		}
		n, _, ok := nb.behind(value.FormBits, nb.storage, offset+start, (nb.textLen()+7)/8)
		if !ok || !known(length) {
			return value.Node{}
		}
		n.Nodes = []value.Node{length}
		return n
	}
}

func stdSpan(t *debuginfo.Type, std stdTemplate) prettifier {
	start, item, ok := pointerMember(t, "_M_ptr", "__data", "__data_")
	size, dynamic := memberNamed(t, "_M_extent_value", "__size", "__size_")
	extent, err := strconv.ParseUint(strings.TrimRight(std.args[1], "ulUL"), 10, 56)
	if !ok || !dynamic && err != nil {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		length := value.Node{Form: value.FormUint, Bits: []value.Bits{{Fetch: value.Constant, Width: 64, Add: extent}}}
		if dynamic {
			length = nb.word(offset + size.Offset)
		}
		return nb.cxxList(item, offset+start, length)
	}
}

func stdArray(t *debuginfo.Type) prettifier {
	items, ok := memberNamed(t, "_M_elems", "__elems_")
	if args := parseStd(t.Name).args; !ok || items.Type.Strip().Kind != debuginfo.Array || strings.HasPrefix(args[len(args)-1], "0") {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node { return nb.build(items.Type, offset+items.Offset) }
}

func stdOptional(t *debuginfo.Type) prettifier {
	engaged, ok1 := memberNamed(t, "_M_engaged", "__engaged_")
	contents, ok2 := memberNamed(t, "_M_value", "__val_")
	if !ok1 || !ok2 {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		flag := nb.scalar("", value.FormUint, nb.storage, 8*(offset+engaged.Offset), 8)
		nb.depth++
		return choice(flag, when(0, 0, variant(value.Nullopt)), when(1, 1, nb.build(contents.Type, offset+contents.Offset)))
	}
}

// ownedBy returns the node of a smart pointer's plain pointer. That of an array is not followed, since its length is unknown.
func (nb nodeBuilder) ownedBy(std stdTemplate, target *debuginfo.Type, offset int64) value.Node {
	if strings.HasSuffix(std.args[0], "]") {
		return nb.scalar("", value.FormPointer, nb.storage, 8*offset, 64)
	}
	return nb.owned(target, offset)
}

func uniquePointer(t *debuginfo.Type, std stdTemplate) prettifier {
	pointer, target, ok := pointerMember(t, "_M_t", "__ptr_")
	if !ok {
		return nil
	}
	return func(nb nodeBuilder, offset int64) value.Node { return nb.ownedBy(std, target, offset+pointer) }
}

// sharedPointer plans a shared_ptr or a weak_ptr. Its control block is often only declared, so the layout comes from the
// libraries' ABIs: after the pointer to the virtual table, the number of owners, and then that of weak pointers plus one.
// libstdc++ has two ints there, and libc++ two longs that count from -1.
func sharedPointer(t *debuginfo.Type, std stdTemplate) prettifier {
	pointer, target, ok1 := pointerMember(t, "_M_ptr", "__ptr_")
	control, _, ok2 := pointerMember(t, "_M_pi", "__cntrl_")
	if !ok1 || !ok2 {
		return nil
	}
	width, bias := int64(32), uint64(0)
	if std.llvm {
		width, bias = 64, 1
	}
	return func(nb nodeBuilder, offset int64) value.Node {
		block, st, ok := nb.behind(value.FormTarget, nb.storage, offset+control, 8+2*width/8)
		owners := nb.scalar("", value.FormUint, st, 64, width)
		weak := nb.scalar("", value.FormUint, st, 64+width, width)
		get := nb.ownedBy(std, target, offset+pointer)
		if !ok || !known(owners) || !known(weak) || !known(get) {
			return value.Node{}
		}
		owners.Bits[0].Add += bias
		weak.Bits[0].Add += bias - 1
		cases := []value.Node{value.SharedPointer(get, owners, weak)}
		if std.name == "weak_ptr" {
			cases = append(cases, when(0, 0, variant("expired")))
		}
		block.Nodes = []value.Node{choice(owners, cases...)}
		unowned := nb.scalar("", value.FormPointer, nb.storage, 8*(offset+pointer), 64)
		return choice(nb.word(offset+control), when(0, 0, unowned), block)
	}
}
