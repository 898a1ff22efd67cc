package value

// This file decodes the strings and lists that have a length of their own.

// maxLength is more than any sequence in memory has.
const maxLength = 1 << 56

// length returns the number that n describes. If there is none, failure is the value of its sequence.
func (d *decoder) length(n *Node) (length uint64, failure Value, ok bool) {
	if n.Form != FormCount {
		count, ok := d.number(n.Bits)
		return count.low, Value{}, ok
	}
	var parts [4]uint64
	if len(n.Nodes) < 3 || len(n.Nodes) > len(parts) || n.Size <= 0 {
		return 0, Value{}, false
	}
	for i := range n.Nodes {
		part, ok := d.number(n.Nodes[i].Bits)
		if !ok {
			return 0, Value{}, false
		}
		parts[i] = part.low
	}
	start, end, room, size := parts[0], parts[1], parts[2], uint64(n.Size)
	if start > end || end > room || (end-start)%size != 0 || end-start >= maxLength || parts[3] >= 8*size {
		return 0, invalid(), false
	}
	if len(n.Nodes) == len(parts) {
		return 8*(end-start) + parts[3], Value{}, true
	}
	return (end - start) / size, Value{}, true
}

func (d *decoder) counted(n *Node, address uint64, depth int) Value {
	if len(n.Nodes) == 0 {
		return Value{}
	}
	length, failure, ok := d.length(&n.Nodes[0])
	if !ok {
		return failure
	}
	if length > 0 && (!plausible(address) || length >= maxLength) {
		return unreadable(address)
	}
	bits := itemBits(n)
	if bits <= 0 {
		return Value{}
	}
	var buf scratch
	w := d.region(n, address, buf[:0])
	size := (int(min(length, uint64(8*w.limit/bits)))*bits + 7) / 8
	if size > 0 && (w.exact() || n.Form == FormString || len(n.Around) > 0) {
		if size = w.proven(size); 8*size < bits {
			return w.failure()
		}
	}
	data, count := w.data[:size], min(length, uint64(8*size/bits))
	if n.Form == FormString || n.Form == FormBytes {
		if count < length {
			return cutString(data, length)
		}
		return String("", string(data))
	}
	v := List("", d.items(n, data, int(count), depth))
	if uint64(len(v.fields)) < length {
		v.flags, v.num = flagCut, length
	}
	return v
}

// itemBits returns how many bits an item of a sequence takes, or 0 if its node is damaged.
func itemBits(n *Node) int {
	switch n.Form {
	case FormBits:
		return 1
	case FormItems:
		return 8 * min(n.Size, pageSize)
	case FormSlice:
		if len(n.Nodes) < 2 || len(n.Nodes[1].Bits) != 1 || n.Nodes[1].Bits[0].Width < 8 || n.Nodes[1].Bits[0].Width > 64 {
			return 0
		}
		return n.Nodes[1].Bits[0].Width
	}
	return 8
}

// items decodes the first items of a list, whose bytes are data.
func (d *decoder) items(n *Node, data []byte, count, depth int) []Value {
	if n.Form == FormItems {
		return d.appendAll(nil, n.Nodes[1:min(1+count, len(n.Nodes))], depth+1)
	}
	items, width := make([]Value, count), itemBits(n)
	for i := range items {
		x, _ := extract(data, i*width, width)
		if n.Form == FormBits {
			items[i] = Bool("", x != 0)
		} else {
			d.scalar(&items[i], &n.Nodes[1], number{low: x, width: width})
		}
	}
	return items
}
