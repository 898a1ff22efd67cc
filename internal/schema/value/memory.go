package value

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// The kernel does not report a failed read of user memory: it stores zeros (probe_mem_read). So
// zeros count as real data only if another byte of the same page is not zero.
const pageSize = 4096

// plausible reports whether a process could have memory at the address: above
// vm.mmap_min_addr's floor of one page, and below the end of 5-level user space.
func plausible(address uint64) bool { return address >= pageSize && address < 1<<56 }

func unreadable(address uint64) Value { return Value{kind: KindUnreadable, num: address} }

func emptyOrUnreadable(address uint64) Value {
	return Value{kind: KindUnreadable, flags: flagZeros, num: address}
}

// window is the memory that was fetched around a pointer.
type window struct {
	address       uint64
	before, after []byte // a word each, or nil
	data          []byte
	limit         int // how much of data may be shown; after starts there
}

// scratch has room for a string of the default length.
type scratch [128]byte

func (d *decoder) window(n *Node, address uint64, buf []byte) window {
	for _, i := range n.Data[:min(len(n.Data), 128)] {
		buf = append(buf, d.fetch(i)...)
	}
	w := window{address: address, data: buf, limit: max(0, min(n.Len, len(buf)))}
	if len(n.Around) == 2 && w.limit == n.Len {
		w.before, w.after = d.fetch(n.Around[0]), d.fetch(n.Around[1])
	}
	return w
}

// readable reports whether the page that holds byte i is known to be readable.
func (w *window) readable(i int) bool {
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
	w := d.window(n, address, buf[:0])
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
		return emptyOrUnreadable(address)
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

// counted decodes a string or a slice that has a length of its own.
func (d *decoder) counted(n *Node, address uint64) Value {
	if len(n.Nodes) == 0 {
		return Value{}
	}
	count, ok := d.number(n.Nodes[0].Bits)
	length := count.low
	if !ok {
		return Value{}
	}
	if length > 0 && (!plausible(address) || length >= 1<<56) {
		return unreadable(address)
	}
	var buf scratch
	w := d.window(n, address, buf[:0])
	if n.Form == FormSlice {
		return d.slice(n, w.data[:w.limit], length)
	}
	end := int(min(length, uint64(w.limit)))
	if n.Form == FormString && end > 0 {
		if !w.readable(0) {
			return emptyOrUnreadable(address)
		}
		if !w.readable(end - 1) {
			end = min(end, int(pageSize-address%pageSize))
		}
	}
	if uint64(end) < length {
		return cutString(w.data[:end], length)
	}
	return String("", string(w.data[:end]))
}

func (d *decoder) slice(n *Node, data []byte, length uint64) Value {
	if len(n.Nodes) < 2 || len(n.Nodes[1].Bits) != 1 {
		return Value{}
	}
	item := &n.Nodes[1]
	width := item.Bits[0].Width
	if width < 8 || width > 64 {
		return Value{}
	}
	items := make([]Value, min(length, uint64(8*len(data)/width)))
	for i := range items {
		x, _ := extract(data, i*width, width)
		d.scalar(&items[i], item, number{low: x, width: width})
	}
	v := List("", items)
	if uint64(len(items)) < length {
		v.flags, v.num = flagCut, length
	}
	return v
}

// chars decodes a char array, up to its first NUL.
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
	if end := bytes.IndexByte(data, 0); end >= 0 {
		return String("", string(data[:end]))
	}
	if len(data) < n.Len {
		return cutString(data, 0)
	}
	return String("", string(data))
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
