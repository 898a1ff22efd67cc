package value

import "encoding/binary"

// A recorder that filters calls stores their values decoded. docs/format.md specifies the layout.

// hasPretty is added to the kind of a value after whose fields comes its pretty form.
const hasPretty = 0x80

// AppendStored appends values in the form that [FromStored] reads. No values take no bytes.
func AppendStored(b []byte, values []Value) []byte {
	for i := range values {
		b = values[i].appendStored(b)
	}
	return b
}

func (v *Value) appendStored(b []byte) []byte {
	start := len(b)
	b = append(b, byte(v.kind), byte(v.flags))
	for _, n := range [...]uint64{v.num, v.high, uint64(len(v.Name)), uint64(len(v.text)), uint64(len(v.fields))} {
		b = binary.AppendUvarint(b, n)
	}
	b = AppendStored(append(append(b, v.Name...), v.text...), v.fields)
	if v.pretty != nil {
		b[start] |= hasPretty
		b = v.pretty.appendStored(b)
	}
	return b
}

// FromStored appends the values in b to dst. From any damage on, one unknown value stands for the rest.
func FromStored(dst []Value, b []byte) []Value {
	for len(b) > 0 {
		v, rest, ok := fromStored(b, 0)
		if !ok {
			return append(dst, Value{})
		}
		dst, b = append(dst, v), rest
	}
	return dst
}

func fromStored(b []byte, depth int) (v Value, rest []byte, ok bool) {
	const maxDepth = 256
	if len(b) < 2 || depth > maxDepth || Kind(b[0]&^hasPretty) > KindVariant {
		return v, nil, false
	}
	withPretty := b[0]&hasPretty != 0
	v.kind, v.flags, b = Kind(b[0]&^hasPretty), flags(b[1]), b[2:]
	var name, text, fields uint64
	for _, n := range [...]*uint64{&v.num, &v.high, &name, &text, &fields} {
		size := 0
		if *n, size = binary.Uvarint(b); size <= 0 {
			return v, nil, false
		}
		b = b[size:]
	}
	if name > uint64(len(b)) || text > uint64(len(b))-name {
		return v, nil, false
	}
	v.Name, v.text, b = string(b[:name]), string(b[name:name+text]), b[name+text:]
	for range fields {
		var field Value
		if field, b, ok = fromStored(b, depth+1); !ok {
			return v, nil, false
		}
		v.fields = append(v.fields, field)
	}
	if v.hasSharedMembers() {
		v.high = 1
	}
	if withPretty {
		v.pretty = new(Value)
		*v.pretty, b, ok = fromStored(b, depth+1)
		return v, b, ok
	}
	return v, b, true
}
