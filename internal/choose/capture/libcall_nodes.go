package capture

import (
	"slices"
	"unicode"

	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file builds the nodes of the types and annotations of a prototype.

// argvItems is how many strings of a list are shown.
const argvItems = 8

// shown returns the node of an argument or a result. With follow, that of a pointer shows what it points to.
func (c *prototypeCall) shown(v *prototype.Value, st storage, follow bool) value.Node {
	d := prototypeBuilder{builder: c.builder, storage: st, nodesLeft: new(maxNodes)}
	t, look := v.Type, lookOf(v.Type, v.Look)
	if t.Kind != prototype.Pointer || look.Style == prototype.Address {
		return d.build(t, look, 0)
	}
	var n value.Node
	var ok bool
	switch text := isText(t, look); {
	case follow && v.Length.Factor != 0:
		if n, ok = c.bounded(value.FormBuffer, st, v.Length, v.Max); ok && look.Style == prototype.Socket {
			n.Pretty = &value.Node{Form: value.FormSocket, Nodes: []value.Node{n}}
		}
	case text && v.Max.Factor != 0:
		n, ok = c.bounded(value.FormText, st, v.Max)
	case text:
		n, ok = c.contents(value.FormCString, st, 0)
	case look.Style == prototype.List && c.nested:
		if n, d.storage, ok = c.behind(value.FormArgv, st, 0, 8*(argvItems+1)); ok {
			for i := range int64(argvItems) {
				n.Nodes = append(n.Nodes, d.build(t.Elem, prototype.Look{}, 8*i))
			}
		}
	case follow && t.Elem.Align > 0:
		target := t.Elem
		if t.Count > 0 {
			target = &prototype.Type{Kind: prototype.Array, Elem: t.Elem, Count: t.Count}
		}
		if n, d.storage, ok = c.behind(value.FormTarget, st, 0, min(c.extent(target), maxValueBytes)); ok {
			n.Nodes = []value.Node{d.build(target, v.Look, 0)}
		}
	}
	if !ok {
		return c.scalar("", pointerForm(t), st, 0, 64)
	}
	return n
}

// extent returns how many bytes of a type can be shown. No more need exist: a struct dirent ends with its name.
func (o *object) extent(t *prototype.Type) int64 {
	switch {
	case t.Kind == prototype.Array && t.Elem.Kind == prototype.Char:
		return min(t.Count, int64(o.opts.StringLen), blockBytes)
	case t.Kind == prototype.Array:
		return min(t.Count, maxItems) * t.Elem.Size
	case t.Kind == prototype.Struct:
		for _, m := range slices.Backward(t.Members) {
			if m.Style != prototype.Hidden {
				return m.Offset + o.extent(m.Type)
			}
		}
	}
	return t.Size
}

// bounded returns the node of a buffer or a string that is no longer than any of some products.
func (c *prototypeCall) bounded(form value.Form, st storage, bounds ...prototype.Product) (value.Node, bool) {
	var nodes []value.Node
	for _, bound := range bounds {
		var factors []value.Node
		for _, name := range bound.Names {
			if factors = append(factors, c.operand(name)); !known(factors[len(factors)-1]) {
				return value.Node{}, false
			}
		}
		if bound.Factor > 1 || len(factors) == 0 {
			factors = append(factors, value.Node{Bits: []value.Bits{{Fetch: value.Constant, Width: 64, Add: uint64(bound.Factor)}}})
		}
		if bound.Factor != 0 {
			nodes = append(nodes, value.Node{Nodes: factors})
		}
	}
	fetched := value.FormString
	if form == value.FormText {
		fetched = value.FormCString
	}
	n, ok := c.contents(fetched, st, 0)
	n.Form, n.Nodes = form, nodes
	return n, ok
}

// lookOf adds to the annotations of a value those of its type.
func lookOf(t *prototype.Type, look prototype.Look) prototype.Look {
	if look == (prototype.Look{}) {
		return t.Look
	}
	return look
}

func isText(t *prototype.Type, look prototype.Look) bool {
	return look.Style == prototype.Text || t.Elem.Kind == prototype.Char && look.Style != prototype.Address
}

func pointerForm(t *prototype.Type) value.Form {
	if t.Elem.Kind == prototype.Func {
		return value.FormFunc
	}
	return value.FormPointer
}

// prototypeBuilder is like nodeBuilder for the types of a prototype.
type prototypeBuilder struct {
	*builder
	storage   storage
	nodesLeft *int
	member    bool
	inUnion   bool
}

func (d prototypeBuilder) build(t *prototype.Type, look prototype.Look, offset int64) value.Node {
	if *d.nodesLeft--; *d.nodesLeft < 0 || len(d.storage) == 0 || offset >= maxValueBytes {
		return value.Node{}
	}
	switch look = lookOf(t, look); {
	case t.Integer():
		return d.integer(t, look, offset)
	case t.Kind == prototype.Float:
		return d.scalar("", value.FormFloat, d.storage, 8*offset, min(8*t.Size, value.ExtendedBits))
	case t.Kind == prototype.Pointer:
		if isText(t, look) && !d.inUnion && (d.nested || !d.member) {
			if n, ok := d.contents(value.FormCString, d.storage, offset); ok {
				return n
			}
		}
		return d.scalar("", pointerForm(t), d.storage, 8*offset, 64)
	case t.Kind == prototype.Array && t.Elem.Kind == prototype.Char:
		if n := (value.Node{Form: value.FormChars, Len: int(t.Count)}); d.read(&n, d.storage, 8*offset, 8*d.extent(t)) {
			return n
		}
	case t.Kind == prototype.Array:
		n := value.Node{Form: value.FormList, Len: int(t.Count)}
		for i := range min(t.Count, maxItems) {
			n.Nodes = append(n.Nodes, d.build(t.Elem, look, offset+i*t.Elem.Size))
		}
		return n
	case t.Kind == prototype.Struct || t.Kind == prototype.Union:
		return d.structure(t, offset)
	}
	return value.Node{}
}

func (d prototypeBuilder) structure(t *prototype.Type, offset int64) value.Node {
	d.member, d.inUnion = true, d.inUnion || t.Kind == prototype.Union
	n := value.Node{Form: value.FormStruct}
	for _, m := range t.Members {
		if *d.nodesLeft < 0 {
			return value.Node{}
		} else if m.Style == prototype.Hidden {
			continue
		}
		member := d.build(m.Type, m.Look, offset+m.Offset)
		if member.Name = m.Name; m.Name == "" {
			n.Nodes = append(n.Nodes, member.Nodes...)
		} else {
			n.Nodes = append(n.Nodes, member)
		}
	}
	distinct(n.Nodes)
	return n
}

// integer returns the node of a number. Its names are its pretty form, so that it stays a number.
func (d prototypeBuilder) integer(t *prototype.Type, look prototype.Look, offset int64) value.Node {
	form := map[prototype.Kind]value.Form{prototype.Int: value.FormInt, prototype.Uint: value.FormUint, prototype.Bool: value.FormBool, prototype.Char: value.FormChar}[t.Kind]
	if look.Style == prototype.Hex && form == value.FormUint {
		form, look.Style = value.FormHex, prototype.Plain
	}
	n := d.scalar("", form, d.storage, 8*offset, 8*t.Size)
	if len(n.Bits) != 1 || look == (prototype.Look{}) {
		return n
	}
	pretty := n
	if names := look.Names; names != nil {
		if pretty.Enum = d.namesOf(names, 8*t.Size); names.Flags && names.Octal {
			pretty.Form, pretty.Mask = value.FormOctal, names.Field
		} else if names.Flags {
			pretty.Form, pretty.Mask = value.FormFlags, names.Field
		}
	} else if look.Style == prototype.Octal {
		pretty.Form = value.FormOctal
	} else if look.Style == prototype.Hex {
		pretty.Form = value.FormHex
	}
	if look.Style == prototype.Character {
		ascii := onlyIf(value.Test{Bits: n.Bits[0], Ranges: [][2]uint64{{0, unicode.MaxASCII}}}, value.Node{Form: value.FormChar, Bits: n.Bits})
		ascii.Nodes = append(ascii.Nodes, pretty)
		pretty = ascii
	}
	n.Pretty = &pretty
	return n
}

// namesOf is like enum for the names in a prototype.
func (o *object) namesOf(names *prototype.Enum, width int64) int {
	key := enumKey{names, width}
	if _, ok := o.enums[key]; !ok {
		labels := map[uint64]string{}
		for _, c := range slices.Backward(names.Constants[:min(len(names.Constants), maxEnum)]) {
			if rest := c.Value >> (width - 1); rest >= -1 && rest <= 1 {
				labels[uint64(c.Value)<<(64-width)>>(64-width)] = c.Name
			}
		}
		o.types.Enums = append(o.types.Enums, labels)
		o.enums[key] = len(o.types.Enums)
	}
	return o.enums[key]
}
