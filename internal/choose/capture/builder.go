package capture

import (
	"slices"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// blockBytes is the size of a fetch of blockType.
const blockBytes = 64

// detail says how much of the data behind pointers is fetched.
type detail struct {
	stringLen   int  // 0: strings are shown as pointers
	namedLen    int  // of the strings that the user asks for with :string
	nested      bool // also for the members of structs
	prettyLevel int  // how much pretty forms show: from 0 for nothing up to maxPrettyLevel; see extents
}

// builder collects the fetches of one probe.
type builder struct {
	*object
	detail
	left      fetch.Budget
	overflow  bool // a fetch did not fit
	hasPretty bool // a pretty form was planned
	args      []fetch.Arg
	names     []string // of args, where the user's expressions name them
	index     map[string]int
}

// fit runs plan with less and less detail until its fetches are within the budget. Values that
// still do not fit are unknown.
func (o *object) fit(limit fetch.Budget, plan func(*builder) []value.Node) Capture {
	c, _ := o.fitNamed(limit, plan)
	return c
}

// fitResults is fit for a return. Its first fetch is always rax, as [Planner.Results] promises.
func (o *object) fitResults(plan func(*builder) []value.Node) Capture {
	return o.fit(o.opts.Limits.Results, func(b *builder) []value.Node {
		b.add(fetch.Register(x86.AX))
		return plan(b)
	})
}

// fitVariables is fit for the arguments or the results of a function. Many functions have the same, and they share one Capture.
func (o *object) fitVariables(vars []variable, results bool) Capture {
	key := strconv.AppendBool(nil, results)
	for _, v := range vars {
		key = v.appendKey(key)
	}
	c, ok := o.captures[string(key)]
	switch {
	case ok:
	case results:
		c = o.fitResults(func(b *builder) []value.Node { return b.nodes(vars) })
	default:
		c = o.fit(o.opts.Limits.Params, func(b *builder) []value.Node { return b.nodes(vars) })
	}
	o.captures[string(key)] = c
	return c
}

// fitNamed is fit, and also returns the name of each fetch.
func (o *object) fitNamed(limit fetch.Budget, plan func(*builder) []value.Node) (Capture, []string) {
	d := detail{o.opts.StringLen, o.namedLimit, true, maxPrettyLevel}
	if o.opts.UnboundedStrings {
		d.prettyLevel = 0
	}
	for {
		b := builder{object: o, detail: d, left: limit, index: map[string]int{}}
		nodes := plan(&b)
		switch {
		case len(nodes) == 0:
			return Capture{}, nil
		case !b.overflow || d.stringLen == 0:
			return Capture{Args: slices.Clip(b.args), Layout: &value.Layout{Nodes: distinct(nodes)}}, b.names
		case b.hasPretty:
			d.prettyLevel--
		case d.namedLen > blockBytes:
			d.namedLen = max(blockBytes, d.namedLen/2)
			d.stringLen = min(d.stringLen, d.namedLen)
		case d.nested:
			d.nested = false
		default:
			d.stringLen, d.namedLen = 0, min(d.namedLen, 8)
		}
	}
}

// distinct makes the names of nodes differ, as the keys of a JSON object must.
func distinct(nodes []value.Node) []value.Node {
	seen := map[string]bool{}
	for i := range nodes {
		name := nodes[i].Name
		for n := 2; seen[nodes[i].Name]; n++ {
			nodes[i].Name = name + "#" + strconv.Itoa(n)
		}
		seen[nodes[i].Name] = true
	}
	return nodes
}

// add returns the index of a fetch, and adds the fetch if it is new.
func (b *builder) add(a fetch.Arg) (int, bool) {
	var key [64]byte
	if i, ok := b.index[string(a.AppendKey(key[:0]))]; ok {
		return i, true
	}
	return b.addNamed(HelperPrefix+strconv.Itoa(len(b.args)), a)
}

func (b *builder) addNamed(name string, a fetch.Arg) (int, bool) {
	size := a.Type.Room()
	if b.opts.Limits.Check(a) != nil {
		return 0, false
	}
	if b.left.Fetches == 0 || b.left.Bytes < size {
		b.overflow = true
		return 0, false
	}
	b.left.Fetches--
	b.left.Bytes -= size
	b.index[string(a.AppendKey(nil))] = len(b.args)
	b.args, b.names = append(b.args, a), append(b.names, name)
	return len(b.args) - 1, true
}

// number returns width bits, from bit shift, of e.
func (b *builder) number(e expr, shift, width int) (value.Bits, bool) {
	if e.absolute && len(e.derefs) == 0 {
		return value.Bits{Fetch: value.Constant, Width: width, Add: uint64(e.offset) >> shift}, true
	}
	if e.offset != 0 && shift != 0 {
		return value.Bits{}, false
	}
	typ := fetch.Word
	if e.upper {
		typ, shift = fetch.Words(2), shift+64
	}
	i, within, ok := b.blockWith(e.arg(typ))
	if !ok {
		i, ok = b.add(e.arg(typ))
	}
	return value.Bits{Fetch: i, Shift: 8*within + shift, Width: width, Add: uint64(e.offset)}, ok
}

// blockWith looks for a block that is fetched already and contains a word, and returns the word's offset in it.
func (b *builder) blockWith(word fetch.Arg) (index, offset int, ok bool) {
	last := len(word.Derefs) - 1
	for i, a := range b.args {
		if a.Type != blockType || len(a.Derefs) != last+1 || a.From != word.From || a.Reg != word.Reg || a.Const != word.Const {
			continue
		}
		if within := word.Derefs[last] - a.Derefs[last]; within >= 0 && within <= blockBytes-8 && slices.Equal(a.Derefs[:last], word.Derefs[:last]) {
			return i, int(within), true
		}
	}
	return 0, 0, false
}

// read adds to n the fetches for width bits of st, from bit start on. It reports whether all those
// bits are known.
func (b *builder) read(n *value.Node, st storage, start, width int64) bool {
	for end := start + width; start < end; {
		p, ok := st.find(start / 8)
		if !ok {
			return false
		}
		within, word := start-8*(p.start-p.skip), p.at
		if p.memory {
			word = p.at.plus(within / 64 * 8).load()
		}
		word.upper = word.vector && within >= 64
		w := min(end-start, 64-within%64, 8*(p.start+p.size)-start)
		bits, ok := b.number(word, int(within%64), int(w))
		if p.flag && within == 0 && w == 8 {
			bits.Width = 1
			n.Bits, bits = append(n.Bits, bits), value.Bits{Fetch: value.Constant, Width: 7}
		}
		if !ok || !b.requirePointers(n, p.at.untrusted) {
			return false
		}
		n.Bits = append(n.Bits, bits)
		start += w
	}
	return width > 0
}

// requirePointers fetches the pointers too, so that n is shown as unreadable if one of them is bad.
func (b *builder) requirePointers(n *value.Node, pointers []expr) bool {
	for _, p := range pointers {
		bits, ok := b.number(p, 0, 64)
		if !ok {
			return false
		}
		if !slices.Contains(n.Via, bits) {
			n.Via = append(n.Via, bits)
		}
	}
	return true
}

// scalar returns the node of a number, or an unknown one.
func (b *builder) scalar(name string, form value.Form, st storage, start, width int64) value.Node {
	n := value.Node{Name: name, Form: form}
	if width > 128 || !b.read(&n, st, start, width) {
		return value.Node{Name: name}
	}
	return n
}
