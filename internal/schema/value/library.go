package value

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
)

// This file decodes what only a function's prototype says about its values.

// The forms of such values.
const (
	// FormIf is Nodes[0] if all of Tests hold, and otherwise Nodes[1]. If there is no such node, the value is left out.
	FormIf Form = "if"
	// FormFlags is a sum of the names of Enum. The bits of Mask together have one name.
	FormFlags Form = "|"
	FormOctal Form = "o"     // like FormFlags, but what has no name is octal
	FormErrno Form = "errno" // the result in Nodes[0], of a call that failed with the errno in Nodes[1]
	// FormBuffer has Bits that point at Data. Each of Nodes bounds its length, by the product of that node's own Nodes.
	FormBuffer Form = "buf"
	FormText   Form = "szn"      // like FormBuffer, but it also ends at a NUL
	FormArgv   Form = "argv"     // Bits point at Data, which has pointers up to a null one. Nodes are the first of them
	FormSocket Form = "sockaddr" // the address of a socket, whose bytes are Nodes[0]
	// FormPrintf is the arguments of the format in Nodes[0]. The Nodes of the next three nodes are the integer registers,
	// the XMM registers and the words on the stack that may hold them. Size words of the stack are taken before those.
	FormPrintf Form = "printf"
)

// OutputPrefix starts the name of a value that a call has stored behind one of its arguments. Such values follow its result.
const OutputPrefix = "*"

// SplitOutputs separates the results of a call from what it has stored behind its arguments.
func SplitOutputs(values []Value) (results, outputs []Value) {
	n := len(values)
	for n > 0 && strings.HasPrefix(values[n-1].Name, OutputPrefix) {
		n--
	}
	return values[:n], values[n:]
}

// Test holds if a number is in one of some ranges.
type Test struct {
	Bits Bits   `json:"b"`
	Mask uint64 `json:"m,omitempty"` // if not 0, only these bits count
	// Each range has its first and its last number, in the width of Bits. After the highest number comes 0.
	Ranges [][2]uint64 `json:"in"`
}

// branch returns the node that a FormIf stands for, or nil if the value is left out. Other nodes stand for themselves.
func (d *decoder) branch(n *Node) *Node {
	for n.Form == FormIf {
		taken := 0
		for i := range n.Tests {
			test := &n.Tests[i]
			x, ok := d.bits(&test.Bits)
			if !ok {
				return &Node{}
			}
			x &= cmp.Or(test.Mask, math.MaxUint64)
			if !slices.ContainsFunc(test.Ranges, func(r [2]uint64) bool { return x-r[0] <= r[1]-r[0] }) {
				taken = 1
				break
			}
		}
		if taken >= len(n.Nodes) {
			return nil
		}
		n = &n.Nodes[taken]
	}
	return n
}

// leftOut reports whether v, which n describes, has no place among its neighbours.
func (d *decoder) leftOut(n *Node, v *Value) bool {
	return n.Form == FormIf && v.kind == KindUnknown && d.branch(n) == nil ||
		n.Form == FormPrintf && v.kind == KindList && len(v.fields) == 0 && !v.Cut()
}

// fromPrototype decodes the forms of this file.
func (d *decoder) fromPrototype(v *Value, n *Node, depth int) {
	num, known := d.number(n.Bits)
	switch {
	case n.Form == FormIf:
		if taken := d.branch(n); taken != nil {
			d.decode(v, taken, depth+1)
		}
	case n.Form == FormErrno && len(n.Nodes) == 2:
		d.failure(v, n, depth)
	case n.Form == FormSocket && len(n.Nodes) == 1:
		d.decode(v, &n.Nodes[0], depth+1)
		*v = socketAddress(v)
	case n.Form == FormPrintf && len(n.Nodes) == 4:
		*v = d.printfArgs(n, depth)
	case !known:
	case n.Form == FormFlags || n.Form == FormOctal:
		*v = Enum("", int64(num.low), d.flagNames(n, num.low))
	case n.Form == FormBuffer || n.Form == FormText:
		*v = d.bounded(n, num.low)
	case n.Form == FormArgv:
		*v = d.argv(n, num.low, depth)
	}
}

func (d *decoder) flagNames(n *Node, x uint64) string {
	var names map[uint64]string
	if d.types != nil && n.Enum > 0 && n.Enum <= len(d.types.Enums) {
		names = d.types.Enums[n.Enum-1]
	}
	var parts []string
	if name, ok := names[x&n.Mask]; ok && (n.Mask != 0 || x == 0) {
		parts, x = append(parts, name), x&^n.Mask
	}
	var set, chosen []uint64
	for flag := range names {
		if flag != 0 && flag&n.Mask == 0 && x&flag == flag {
			set = append(set, flag)
		}
	}
	// O_SYNC has the bit of O_DSYNC and another, so the names of the most bits go first.
	slices.SortFunc(set, func(a, b uint64) int { return cmp.Or(bits.OnesCount64(b)-bits.OnesCount64(a), cmp.Compare(a, b)) })
	for _, flag := range set {
		if x&flag == flag {
			chosen, x = append(chosen, flag), x&^flag
		}
	}
	slices.Sort(chosen)
	for _, flag := range chosen {
		parts = append(parts, names[flag])
	}
	switch {
	case x != 0 && n.Form == FormOctal:
		parts = append(parts, fmt.Sprintf("%#o", x))
	case x != 0:
		parts = append(parts, string(appendHex(nil, x)))
	}
	return cmp.Or(strings.Join(parts, "|"), "0")
}

// failure gives v the result, and the cause if there is one. errno is negative where the engine could not read it.
func (d *decoder) failure(v *Value, n *Node, depth int) {
	var errno Value
	d.decode(v, &n.Nodes[0], depth+1)
	d.decode(&errno, &n.Nodes[1], depth+1)
	if number, ok := errno.Int64(); ok && number > 0 && v.kind != KindUnknown {
		*v = Variant("", string(v.AppendText(nil)), []Value{errno})
	}
}

// noBound stands for a length that is negative, or larger than any.
const noBound = math.MaxUint64

func (d *decoder) product(factors []Node) (product uint64, ok bool) {
	product = 1
	for i := range factors {
		x, ok := d.number(factors[i].Bits)
		if !ok {
			return 0, false
		}
		if factors[i].Form == FormInt {
			x = x.signExtended()
		}
		var high uint64
		if high, product = bits.Mul64(product, x.low); high != 0 || product >= maxLength {
			product = noBound
		}
	}
	return product, true
}

func (d *decoder) bounded(n *Node, address uint64) Value {
	length := uint64(noBound)
	for i := range n.Nodes {
		bound, ok := d.product(n.Nodes[i].Nodes)
		if !ok {
			return Value{}
		}
		if length = min(length, bound); bound == noBound && i == 0 && n.Form == FormBuffer {
			return Pointer("", address, "")
		}
	}
	switch {
	case address == 0:
		return unreadable(0)
	case n.Form == FormText:
		return d.boundedString(n, address, length)
	}
	counted := *n
	counted.Form, counted.Nodes = FormString, []Node{{Bits: []Bits{{Fetch: Constant, Width: 64, Add: length}}}}
	return d.counted(&counted, address, 0)
}

// boundedString decodes a string that needs no NUL if it has limit bytes.
func (d *decoder) boundedString(n *Node, address, limit uint64) Value {
	if limit == 0 {
		return String("", "")
	}
	v := d.cString(n, address)
	if v.kind == KindString && uint64(len(v.text)) >= limit {
		return String("", v.text[:limit])
	}
	return v
}

func (d *decoder) argv(n *Node, address uint64, depth int) Value {
	if !plausible(address) {
		return unreadable(address)
	}
	var buf scratch
	w := d.region(n, address, buf[:0])
	if w.limit < 8 {
		return Value{}
	}
	words := w.data[:w.proven(w.limit)]
	if len(words) < 8 {
		return w.failure()
	}
	count := 0
	for count < len(n.Nodes) && len(words) >= 8 && binary.LittleEndian.Uint64(words) != 0 {
		count, words = count+1, words[8:]
	}
	v := List("", d.appendAll(nil, n.Nodes[:count], depth+1))
	if len(words) < 8 || binary.LittleEndian.Uint64(words) != 0 {
		v.flags = flagCut
	}
	return v
}

// socketAddress decodes the bytes of a struct sockaddr_un, sockaddr_in or sockaddr_in6.
func socketAddress(raw *Value) Value {
	const unix, inet, inet6 = "\x01\x00", "\x02\x00", "\x0a\x00"
	data := raw.text
	withPort := func(family, host string) Value {
		ip, _ := netip.AddrFromSlice([]byte(host))
		return Variant("", family, []Value{String("", netip.AddrPortFrom(ip, uint16(data[2])<<8|uint16(data[3])).String())})
	}
	switch {
	case raw.kind != KindString:
	case strings.HasPrefix(data, inet) && len(data) >= 8:
		return withPort("AF_INET", data[4:8])
	case strings.HasPrefix(data, inet6) && len(data) >= 24:
		return withPort("AF_INET6", data[8:24])
	case strings.HasPrefix(data, unix):
		path := Value{kind: KindString, flags: raw.flags, text: data[2:]}
		if end := strings.IndexByte(path.text, 0); end > 0 { // an abstract name starts with a NUL, and may have more
			path = String("", path.text[:end])
		}
		return Variant("", "AF_UNIX", []Value{path})
	}
	return Value{}
}
