package capture

import (
	"strconv"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file builds the nodes of the values that the user's expressions ask for.

func (b *builder) request(r request) value.Node {
	c := r.cast
	var t *debuginfo.Type
	if r.typ != nil {
		t = r.typ.Strip()
		if _, isString := sequenceOf(t); isString && c.form == value.FormKString {
			c = cast{}
		}
	}
	switch {
	case c.form == value.FormKString:
		return b.namedString(r, t != nil && t.Kind == debuginfo.Array)
	case c.Kind != 0:
		return b.field(r, c)
	}

	natural := r.raw
	if t != nil {
		form := scalarForm(t)
		reference := t.Kind == debuginfo.Reference || t.Kind == debuginfo.RvalueReference
		if form == value.FormUnknown || reference || t.BigEndian || !isIntegerSize(t.Size()) {
			return b.node(variable{typ: r.typ, storage: r.storage}, r.offset)
		}
		if natural = integerCast(form, t.Size()); form == value.FormUint {
			natural.Kind = fetch.Hex
		}
	}
	if c.form != "" {
		return b.field(r, integerCast(c.form, natural.Size))
	}
	n := b.field(r, natural)
	if t != nil && t.Kind == debuginfo.Enum && len(n.Bits) == 1 {
		n.Enum = b.enum(t, int64(n.Bits[0].Width))
	}
	return n
}

// field returns the node of a number or an array of them, with a fetch of its own if one can be made.
func (b *builder) field(r request, c cast) value.Node {
	if r.index != nil {
		return b.indexed(r, c)
	}
	start, width := 8*r.offset, 8*c.Size
	if c.Width > 0 {
		r.shift, r.width = c.Shift, c.Width
	}
	if r.width > 0 {
		start, width = start+r.shift, r.width
		c.Width, c.Shift = r.width, r.shift
	}
	p, ok := r.storage.find(r.offset)
	from := p.at
	if address, ok := r.storage.address(r.offset); ok {
		from = address.load()
	}
	literal := from.absolute && len(from.derefs) == 0
	direct := ok && r.offset-p.start+c.Size*max(c.Count, 1) <= p.size && r.shift+r.width <= 8*c.Size &&
		(p.memory || r.offset == p.start-p.skip && (literal || from.offset == 0))
	if !direct {
		return b.scalar("", c.form, r.storage, start, width)
	}

	arg := from.arg(c.Type)
	if literal {
		arg.Const = uint64(from.offset)
	}
	i, ok := b.addNamed(r.field, arg)
	n := value.Node{Form: c.form, Bits: []value.Bits{{Fetch: i, Width: int(width)}}}
	if c.Count > 0 {
		n = value.Node{Form: value.FormList}
		for k := range int(c.Count) {
			n.Nodes = append(n.Nodes, value.Node{Form: c.form, Bits: []value.Bits{{Fetch: i, Shift: k * int(width), Width: int(width)}}})
		}
	}
	if !ok || !b.requirePointers(&n, from.untrusted) {
		return value.Node{}
	}
	return n
}

// indexed returns the node of base+index*scale in memory. A fetch cannot add two registers, so the
// site fetches the index and the first bytes of the array. The item is picked when the sample is
// read, and is unknown if it lies beyond those bytes.
func (b *builder) indexed(r request, c cast) value.Node {
	window := fetch.Words(32)
	base, _ := r.storage.address(0)
	index, ok1 := b.add(fetch.Register(r.index.reg))
	data, ok2 := b.add(base.load().arg(window))
	if !ok1 || !ok2 || c.Count > 0 || c.Width > 0 {
		return value.Node{}
	}
	return value.Node{Form: c.form, Bits: []value.Bits{{Fetch: data, Width: int(8 * c.Size), Index: index, Scale: int(r.scale)}}}
}

// namedString returns the node of a value with :string.
func (b *builder) namedString(r request, array bool) value.Node {
	text, ok := r.storage.address(r.offset)
	if !array && (!ok || !r.textAtAddress) {
		text, ok = r.storage.word(r.offset)
	}
	if !ok || r.index != nil {
		return value.Node{}
	}
	if b.opts.UnboundedStrings {
		b.addNamed(r.field, text.load().arg(r.cast.Type))
		return value.Node{}
	}
	n := b.scalar("", value.FormCString, computed(text), 0, 64)
	n.Len = b.namedLen
	// perf shows only the first block, so each block is as long as the kernel allows an array to be.
	for offset := 0; offset < n.Len; offset += 8 * maxArrayLen {
		block := text.plus(int64(offset)).load().arg(fetch.Words(min((n.Len-offset+7)/8, maxArrayLen)))
		block.Text = true
		name := r.field
		if offset > 0 {
			name = HelperPrefix + strconv.Itoa(len(b.args))
		}
		i, fits := b.addNamed(name, block)
		n.Data, ok = append(n.Data, i), ok && fits
	}
	if n.Outcome = b.outcome(text) + 1; !b.addAround(&n, text) || !ok {
		return value.Node{}
	}
	return n
}
