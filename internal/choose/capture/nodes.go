package capture

import (
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Bounds on what is shown of one value.
const (
	maxNesting = 8
	maxItems   = 16  // of an array
	maxNodes   = 256 // of a whole value
	maxEnum    = 4096
)

// nodeBuilder builds the nodes of one value from its type.
type nodeBuilder struct {
	*builder
	storage   storage
	nodesLeft *int
	depth     int
	inUnion   bool // the member may not be the live one, so its pointers are not followed
	forms     forms
	followed  int // the pointers to structs on the way here
	lists     int // the sequences that this is an item of
}

func (b *builder) nodes(vars []variable) []value.Node {
	nodes := make([]value.Node, len(vars))
	for i, v := range vars {
		nodes[i] = b.node(v, 0)
	}
	return nodes
}

// node returns the node of the value that starts at a byte of v's storage.
func (b *builder) node(v variable, offset int64) value.Node {
	n := nodeBuilder{builder: b, storage: v.storage, nodesLeft: new(maxNodes)}.build(v.typ, offset)
	n.Name = v.name
	return n
}

func (nb nodeBuilder) followsPointers() bool { return !nb.inUnion && (nb.nested || nb.depth == 0) }

func (nb nodeBuilder) build(declared *debuginfo.Type, offset int64) value.Node {
	if *nb.nodesLeft--; *nb.nodesLeft < 0 || nb.depth > maxNesting || offset < 0 || len(nb.storage) == 0 && len(declared.Strip().Members()) > 0 {
		return value.Node{}
	}
	t := declared.Strip()
	if t.Opaque {
		return value.Node{}
	}
	if pretty := nb.prettifier(declared); pretty != nil {
		return nb.withPretty(t, offset, pretty)
	}
	return nb.raw(t, offset)
}

// raw returns the node of a stripped type as the debug data describes it.
func (nb nodeBuilder) raw(t *debuginfo.Type, offset int64) value.Node {
	if n, ok := rustUnit(t); ok {
		return n
	}
	switch t.Kind {
	case debuginfo.Pointer:
		if isChar(t.Elem()) && nb.followsPointers() {
			if n, ok := nb.contents(value.FormCString, nb.storage, offset); ok {
				return n
			}
		}
	case debuginfo.Reference, debuginfo.RvalueReference:
		if n := nb.referent(t.Elem().Strip(), offset); known(n) {
			return n
		}
	case debuginfo.Struct, debuginfo.Union:
		if t.Variant {
			return nb.rustEnum(t, offset)
		}
		if n, ok := nb.sequence(t, offset); ok {
			return n
		}
		if !transparentUnion(t) {
			return nb.structure(t, offset)
		}
	case debuginfo.Array:
		return nb.array(t, offset)
	case debuginfo.Basic:
		if n, ok := nb.wideFloat(t, offset); ok {
			return n
		}
	}
	return nb.number(t, 8*offset, 8*t.Size())
}

func (nb nodeBuilder) structure(t *debuginfo.Type, offset int64) value.Node {
	if t.Incomplete {
		return value.Node{}
	}
	nb.depth++
	nb.inUnion = nb.inUnion || t.Kind == debuginfo.Union
	n := value.Node{Form: value.FormStruct}
	for _, m := range t.Members() {
		if *nb.nodesLeft < 0 {
			return value.Node{}
		}
		var member value.Node
		switch {
		case m.Artificial || m.Offset < 0:
			continue
		case m.Opaque:
		case m.BitSize > 0:
			*nb.nodesLeft--
			member = nb.number(m.Type.Strip(), 8*offset+m.BitOffset, m.BitSize)
		default:
			member = nb.build(m.Type, offset+m.Offset)
		}
		if member.Name = m.Name; m.Name == "" && member.Form == value.FormStruct {
			n.Nodes = append(n.Nodes, member.Nodes...) // a base class or an anonymous member
			continue
		}
		if std := parseStd(m.Type.Name); m.Name == "" && nb.forms == prettyOnly && std.name != "" {
			member.Name = std.name
		} else if m.Name == "" {
			member.Name = m.Type.String()
		}
		n.Nodes = append(n.Nodes, member)
	}
	distinct(n.Nodes)
	return n
}

func (nb nodeBuilder) array(t *debuginfo.Type, offset int64) value.Node {
	size := sizeOf(t.Elem())
	if t.Count < 0 || size < 0 || size > whole {
		return value.Node{}
	}
	if isChar(t.Elem()) && t.Count > 0 {
		n := value.Node{Form: value.FormChars, Len: int(t.Count)}
		if !nb.read(&n, nb.storage, 8*offset, 8*min(t.Count, int64(nb.opts.StringLen), blockBytes)) {
			return value.Node{}
		}
		return n
	}
	nb.depth++
	n := value.Node{Form: value.FormList, Len: int(t.Count)}
	for i := range min(t.Count, maxItems) {
		n.Nodes = append(n.Nodes, nb.build(t.Elem(), offset+i*size))
	}
	return n
}
