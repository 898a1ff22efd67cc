package value

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// The kernel does not report a uprobe's failed read of user memory: it stores zeros (probe_mem_read). So
// zeros count as real data only if another byte of the same page is not zero. A patch says what it could read.
const pageSize = 4096

// plausible reports whether a process could have memory at the address: above
// vm.mmap_min_addr's floor of one page, and below the end of 5-level user space.
func plausible(address uint64) bool { return address >= pageSize && address < 1<<56 }

func unreadable(address uint64) Value { return Value{kind: KindUnreadable, num: address} }

func emptyOrUnreadable(address uint64) Value {
	return Value{kind: KindUnreadable, flags: flagZeros, num: address}
}

func invalid() Value { return Value{kind: KindUnreadable, flags: flagInvalid} }

// region is the memory that was fetched around a pointer.
type region struct {
	address       uint64
	before, after []byte // a word each, or nil
	data          []byte
	limit         int    // how much of data may be shown; after starts there
	outcome       []byte // a word as fetch.Outcome describes it, or nil
}

// scratch has room for a string of the default length.
type scratch [128]byte

func (d *decoder) region(n *Node, address uint64, buf []byte) region {
	for _, i := range n.Data[:min(len(n.Data), 128)] {
		if d.fetch(i) == nil {
			break
		}
		buf = append(buf, d.fetch(i)...)
	}
	w := region{address: address, data: buf, limit: max(0, min(n.Len, len(buf))), outcome: d.fetch(n.Outcome - 1)}
	if len(n.Around) == 2 && w.limit == n.Len {
		w.before, w.after = d.fetch(n.Around[0]), d.fetch(n.Around[1])
	}
	return w
}

// exact reports whether the engine has said what it could read.
func (w *region) exact() bool { return len(w.outcome) == 8 }

// failure returns the value of what is not known to be readable.
func (w *region) failure() Value {
	if w.exact() {
		return unreadable(w.address)
	}
	return emptyOrUnreadable(w.address)
}

// proven returns how many of the first n bytes are known to have been read.
func (w *region) proven(n int) int {
	switch {
	case n == 0 || !w.readable(0):
		return 0
	case w.readable(n - 1):
		return n
	}
	return min(n-1, int(pageSize-w.address%pageSize))
}

// readable reports whether byte i is known to have been read.
func (w *region) readable(i int) bool {
	if w.exact() {
		start, count := binary.LittleEndian.Uint32(w.outcome), binary.LittleEndian.Uint32(w.outcome[4:])
		return uint32(w.address)+uint32(i)-start < count
	}
	page := (w.address + uint64(i)) / pageSize
	proves := func(data []byte, start uint64) bool {
		for j, c := range data {
			if c != 0 && (start+uint64(j))/pageSize == page {
				return true
			}
		}
		return false
	}
	return proves(w.data, w.address) ||
		proves(w.before, w.address-uint64(len(w.before))) ||
		proves(w.after, w.address+uint64(w.limit))
}

func (d *decoder) cString(n *Node, address uint64) Value {
	if !plausible(address) {
		return unreadable(address)
	}
	var buf scratch
	w := d.region(n, address, buf[:0])
	if w.limit == 0 {
		return Value{}
	}
	end := bytes.IndexByte(w.data[:w.limit], 0)
	if end < 0 {
		if end = w.limit; len(w.after) == 0 || w.after[0] != 0 {
			return cutString(w.data[:end], 0)
		}
	}
	switch {
	case w.readable(end):
		return String("", string(w.data[:end]))
	case end == 0:
		return w.failure()
	}
	// The text reaches the end of a page, and the next may not exist.
	return cutString(w.data[:end], 0)
}

// cutString returns the start of a string, less any part of a last character.
func cutString(data []byte, length uint64) Value {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				data = data[:i]
			}
			break
		}
	}
	return Value{kind: KindString, flags: flagCut, num: length, text: string(data)}
}

// target decodes the value behind a pointer.
func (d *decoder) target(n *Node, address uint64, depth int) (v Value) {
	if address == 0 && n.Form == FormFollowed {
		return Pointer("", 0, "")
	}
	if !plausible(address) {
		return unreadable(address)
	}
	var buf scratch
	w := d.region(n, address, buf[:0])
	switch {
	case len(n.Nodes) != 1 || w.limit < n.Len:
		return v
	case w.proven(n.Len) < n.Len:
		return w.failure()
	}
	d.decode(&v, &n.Nodes[0], depth+1)
	if n.Form == FormFollowed && v.kind != KindUnknown {
		return Value{kind: KindPointer, num: address, fields: []Value{v}}
	}
	return v
}

// chars decodes a char array, up to its length or else its first NUL.
func (d *decoder) chars(n *Node) Value {
	var buf scratch
	data := buf[:0]
	for i := range n.Bits {
		x, ok := d.bits(&n.Bits[i])
		if !ok {
			return Value{}
		}
		data = binary.LittleEndian.AppendUint64(data, x)[:len(data)+n.Bits[i].Width/8]
	}
	if len(n.Nodes) > 0 {
		return d.countedChars(n, data)
	}
	if end := bytes.IndexByte(data, 0); end >= 0 {
		return String("", string(data[:end]))
	}
	if len(data) < n.Len {
		return cutString(data, 0)
	}
	return String("", string(data))
}

func (d *decoder) countedChars(n *Node, data []byte) Value {
	switch length, ok := d.number(n.Nodes[0].Bits); {
	case !ok:
		return Value{}
	case length.low > uint64(n.Len):
		return invalid()
	case length.low > uint64(len(data)):
		return cutString(data, length.low)
	default:
		return String("", string(data[:length.low]))
	}
}

func (d *decoder) kernelString(n *Node) Value {
	if len(n.Data) != 2 {
		return Value{}
	}
	address, known := d.number(n.Bits)
	data := d.fetch(n.Data[0])
	first := d.fetch(n.Data[1])
	switch {
	case !known:
		return Value{}
	case bytes.HasSuffix(data, []byte{0}):
		return cutString(data[:len(data)-1], 0)
	case data != nil:
		return String("", string(data))
	case len(first) > 0 && first[0] != 0: // too long for the kernel, or not terminated
		text, _, _ := bytes.Cut(first, []byte{0})
		return cutString(text, 0)
	}
	return unreadable(address.low)
}
