package value

import (
	"encoding/binary"
	"slices"
)

// GoTypes has what is needed to decode the interfaces of a Go program.
//
// A node of FormInterface has the interface's first word in Bits and its second in Nodes[0]. Size is the index
// of its plan. Data has the fetch of each read of that plan, and Around its outcome, or -1.
type GoTypes struct {
	// ByID holds each type that can be in an interface, under its [GoTypeID].
	ByID  map[uint64]*GoType `json:"types"`
	Plans []GoPlan           `json:"plans"`
}

// Offsets in Go's runtime, from internal/abi.
const (
	GoItabType = 8  // in an ITab, of the pointer to the Type
	GoTypeHash = 16 // in a Type, of a word with its hash, its flags, its alignment and its kind
)

// GoTypeID tells a type from others wherever the program is loaded, which is at a multiple of the page size.
// Memory that holds no type is very unlikely to give the ID of one.
func GoTypeID(address, hashWord uint64) uint64 { return hashWord ^ address%pageSize<<44 }

// GoType is a dynamic type.
type GoType struct {
	Name string `json:"n"` // as %T prints it
	// Form is that of a number of Size bytes, FormString, FormPointer for a type that is its interface's
	// second word, or FormStruct for one that has no contents. Other types have none.
	Form Form `json:"f,omitempty"`
	Size int  `json:"z,omitempty"`
	// Message is how the type's Error method composes its result, if that is known.
	Message []GoPart `json:"m,omitempty"`
}

// GoPlan says what is read behind an interface.
type GoPlan struct {
	Empty bool     `json:"empty,omitempty"` // its first word is the Type, and not an ITab
	Error bool     `json:"error,omitempty"` // it is an error, so it is shown by its message
	Reads []GoRead `json:"reads"`
}

// GoRead is a read of the memory at Skip bytes after a pointer.
type GoRead struct {
	// From is the index of the earlier read that has the pointer, at byte At. GoInterface stands for the interface itself.
	From int `json:"from"`
	At   int `json:"at,omitempty"`
	Skip int `json:"skip,omitempty"`
	// Limit, if it is set, is how many of the fetched bytes may be shown.
	Limit int `json:"limit,omitempty"`
}

// GoInterface is a [GoRead.From].
const GoInterface = -1

// goMemory is what was read behind one interface.
type goMemory struct {
	types   *GoTypes
	regions []region
}

// GoNil is the text of an interface that holds nothing.
const GoNil = "nil"

// IsGoError reports whether v is known to be of Go's type error.
func IsGoError(v *Value) bool {
	if v.pretty != nil {
		v = v.pretty
	}
	return v.kind == KindVariant && v.high == 1
}

func (d *decoder) goInterface(n *Node, first uint64) (v Value) {
	if d.types == nil || d.types.Go == nil || n.Size < 0 || n.Size >= len(d.types.Go.Plans) || len(n.Nodes) != 1 {
		return Value{}
	}
	plan := &d.types.Go.Plans[n.Size]
	if v = Variant("", GoNil, nil); first != 0 {
		v = d.dynamicValue(n, plan, first)
	}
	if plan.Error && v.kind == KindVariant {
		v.high = 1
	}
	return v
}

func (d *decoder) dynamicValue(n *Node, plan *GoPlan, first uint64) Value {
	data, ok := d.number(n.Nodes[0].Bits)
	if !ok || len(n.Data) != len(plan.Reads) || len(n.Around) != len(n.Data) {
		return Value{}
	}
	m := d.goMemory(n, plan, first, data.low)
	t, readable := m.dynamicType(first, plan.Empty)
	switch {
	case !readable:
		return unreadable(first)
	case t == nil: // made by reflect, or a plugin's
		return Value{}
	}
	v := Variant("", t.Name, nil)
	switch contents := m.contents(t, data.low, plan.Error); {
	case contents.kind != KindUnknown:
		v.fields = []Value{contents}
	case t.Form != FormStruct:
		v.flags = flagCut
	}
	return v
}

// goMemory places the reads of a plan. One whose pointer was not read is left empty: a uprobe has stale bytes there.
func (d *decoder) goMemory(n *Node, plan *GoPlan, first, second uint64) goMemory {
	var self [16]byte
	binary.LittleEndian.PutUint64(self[:], first)
	binary.LittleEndian.PutUint64(self[8:], second)
	m := goMemory{d.types.Go, make([]region, len(plan.Reads))}
	for i, r := range plan.Reads {
		source := self[:]
		if r.From != GoInterface {
			if r.From < 0 || r.From >= i {
				continue
			}
			source = m.regions[r.From].data
		}
		if pointer, ok := extract(source, 8*r.At, 64); ok && plausible(pointer) {
			data := d.fetch(n.Data[i])
			if r.Limit > 0 {
				data = data[:min(len(data), r.Limit)]
			}
			m.regions[i] = region{address: pointer + uint64(r.Skip), data: data, limit: len(data), outcome: d.fetch(n.Around[i])}
		}
	}
	return m
}

// bytes returns as many of the n bytes at an address as are known.
func (m goMemory) bytes(address, n uint64) (known []byte) {
	for more := m.run(address, n); len(more) > 0; more = m.run(address+uint64(len(known)), n-uint64(len(known))) {
		if known == nil {
			known = slices.Clip(more)
		} else {
			known = append(known, more...)
		}
	}
	return known
}

// run is like bytes for a single read.
func (m goMemory) run(address, n uint64) (known []byte) {
	for _, w := range m.regions {
		if at := address - w.address; at < uint64(len(w.data)) {
			if proven := uint64(w.proven(len(w.data))); proven > at && min(proven-at, n) > uint64(len(known)) {
				known = w.data[at:][:min(proven-at, n)]
			}
		}
	}
	return known
}

func (m goMemory) word(address uint64) (uint64, bool) { return extract(m.bytes(address, 8), 0, 64) }

// dynamicType returns the type for the first word of an interface, or nil if it is not in the table.
func (m goMemory) dynamicType(first uint64, empty bool) (t *GoType, readable bool) {
	if !empty {
		if first, readable = m.word(first + GoItabType); !readable {
			return nil, false
		}
	}
	hash, readable := m.word(first + GoTypeHash)
	return m.types.ByID[GoTypeID(first, hash)], readable
}

// contents returns the value that an interface holds, given its second word.
func (m goMemory) contents(t *GoType, data uint64, asError bool) (v Value) {
	if asError && len(t.Message) > 0 && data != 0 {
		text := goMessage{goMemory: m}
		switch whole := text.compose(t, data, 0); {
		case whole:
			return String("", string(text.text))
		case len(text.text) > 0:
			return cutString(text.text, 0)
		case t.Form == FormPointer && m.bytes(data, 1) == nil:
			return m.failure(data)
		}
	}
	switch t.Form {
	case FormUnknown, FormStruct:
	case FormPointer:
		return Pointer("", data, "")
	case FormString:
		return m.text(data)
	default:
		size := min(max(t.Size, 1), 8)
		x, ok := extract(m.bytes(data, uint64(size)), 0, 8*size)
		if !ok {
			return m.failure(data)
		}
		new(decoder).scalar(&v, &Node{Form: t.Form}, number{low: x, width: 8 * size})
	}
	return v
}

// failure returns the value of memory that is not known. It is unknown if no read was meant to get it.
func (m goMemory) failure(address uint64) Value {
	if !plausible(address) {
		return unreadable(address)
	}
	for _, w := range m.regions {
		if w.address == address && len(w.data) > 0 && !w.readable(0) {
			return w.failure()
		}
	}
	return Value{}
}

// text returns the Go string at an address.
func (m goMemory) text(address uint64) Value {
	pointer, _ := m.word(address)
	length, ok := m.word(address + 8)
	if !ok {
		return m.failure(address)
	}
	switch data := m.bytes(pointer, length); {
	case uint64(len(data)) == length:
		return String("", string(data))
	case len(data) == 0:
		return m.failure(pointer)
	default:
		return cutString(data, length)
	}
}
