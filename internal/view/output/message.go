package output

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// Message is a protocol buffer that is being built. Its methods append a field.
type Message []byte

// Varint appends a bare number. Unlike protowire's, it is small enough to be inlined.
func (m Message) Varint(n uint64) Message { return binary.AppendUvarint(m, n) }

func (m Message) tag(field protowire.Number, kind protowire.Type) Message {
	return m.Varint(uint64(field)<<3 | uint64(kind))
}

// Uint appends an integer, a boolean or an enumerator.
func (m Message) Uint(field protowire.Number, n uint64) Message {
	return m.tag(field, protowire.VarintType).Varint(n)
}

// Float appends a double.
func (m Message) Float(field protowire.Number, f float64) Message {
	return protowire.AppendFixed64(m.tag(field, protowire.Fixed64Type), math.Float64bits(f))
}

// Bytes appends bytes or a message.
func (m Message) Bytes(field protowire.Number, b []byte) Message {
	return append(m.tag(field, protowire.BytesType).Varint(uint64(len(b))), b...)
}

// Text appends a string, escaped as for a terminal.
func (m Message) Text(field protowire.Number, s string) Message {
	s = names.Escape(s)
	return append(m.tag(field, protowire.BytesType).Varint(uint64(len(s))), s...)
}

// Begin starts a field whose contents the caller appends, and returns the offset for [Message.End].
func (m Message) Begin(field protowire.Number) (Message, int) {
	m = append(m.tag(field, protowire.BytesType), 0)
	return m, len(m)
}

// End fills in the length of the field that began at start.
func (m Message) End(start int) Message {
	size := len(m) - start
	if size > MaxShort {
		more := protowire.SizeVarint(uint64(size)) - 1
		m = append(m, make([]byte, more)...)
		copy(m[start+more:], m[start:])
	}
	m[:start-1].Varint(uint64(size))
	return m
}

// MaxShort is the most bytes whose length fits in the one byte that [Message.Begin] leaves for it.
const MaxShort = 0x7f

// EndShort is [Message.End] for at most MaxShort bytes. It is small enough to be inlined.
func (m Message) EndShort(start int) Message {
	m[start-1] = byte(len(m) - start)
	return m
}
