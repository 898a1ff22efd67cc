package listing

import (
	"bytes"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/report"
)

type nodeKind uint8

const (
	callNode  nodeKind = iota
	eventNode          // an event that is not a call
	cycleNode          // its children took turns; it has no line of its own
)

// node is a part of a tree that has not been written yet. Once others are folded into it, it stands for them all.
type node struct {
	figures
	args, results []field
	children      []*node
}

// figures are the parts of a node that need no memory of their own.
type figures struct {
	kind  nodeKind
	end   report.End
	timed bool
	fn    *report.Func // of an event, only if its line names it
	event string

	repeats        uint64 // how often it came in a row, within one call of its parent
	count          uint64 // how often it came in all
	total, longest uint64 // ns
	offCPU         report.OffCPU
	first, last    uint64 // the times of the first entry and the last end

	shape uint64 // a hash of all that must be equal in a fold, apart from its own repeats
	size  int    // what it adds to nodePool.used
}

// maxVariants is how many different values a folded line shows for one argument or result.
const maxVariants = 3

const variantSeparator = " or "

// field is an argument or a result, as text.
type field struct {
	name     string
	text     []byte // the variants with separators, or an ellipsis if there are too many
	variants int
	ends     [maxVariants]int // in text
}

func setFields(fields []field, values []report.Value) []field {
	fields = slices.Grow(fields[:0], len(values))[:len(values)]
	for i := range values {
		f := &fields[i]
		f.name, f.text = values[i].Name, value.AppendText(f.text[:0], &values[i])
		f.variants, f.ends[0] = 1, len(f.text)
	}
	return fields
}

func (f *field) variant(i int) []byte {
	if i == 0 {
		return f.text[:f.ends[0]]
	}
	return f.text[f.ends[i-1]+len(variantSeparator) : f.ends[i]]
}

// merge adds the variants of other.
func (f *field) merge(other *field) {
	for i := 0; i < other.variants && f.variants <= maxVariants; i++ {
		switch {
		case other.variants <= maxVariants && f.has(other.variant(i)):
		case other.variants > maxVariants || f.variants == maxVariants:
			f.text, f.variants = append(f.text[:0], names.Ellipsis...), maxVariants+1
		default:
			f.text = append(append(f.text, variantSeparator...), other.variant(i)...)
			f.ends[f.variants] = len(f.text)
			f.variants++
		}
	}
}

func (f *field) has(text []byte) bool {
	for i := range f.variants {
		if bytes.Equal(f.variant(i), text) {
			return true
		}
	}
	return false
}

// About how many bytes a node and a field take, apart from the text.
const nodeBytes, fieldBytes = 224, 80

// nodePool reuses nodes, and knows about how much memory those in use take.
type nodePool struct {
	free []*node
	used int
}

func (p *nodePool) get(kind nodeKind) (n *node) {
	if last := len(p.free) - 1; last >= 0 {
		n, p.free = p.free[last], p.free[:last]
	} else {
		n = new(node)
	}
	n.figures = figures{}
	n.kind, n.repeats, n.count, n.size = kind, 1, 1, nodeBytes
	n.args, n.results = n.args[:0], n.results[:0]
	p.used += nodeBytes
	return n
}

// charge counts the memory of some of n's fields.
func (p *nodePool) charge(n *node, fields []field) {
	for i := range fields {
		size := fieldBytes + len(fields[i].text)
		n.size += size
		p.used += size
	}
}

// put takes back n and all below it.
func (p *nodePool) put(n *node) {
	for _, child := range n.children {
		p.put(child)
	}
	p.used -= n.size
	const mostKept = 16 // lest each node in turn grows to the largest size
	if n.children = n.children[:0]; n.size > mostKept*nodeBytes || cap(n.children) > mostKept {
		*n = node{}
	}
	p.free = append(p.free, n)
}
