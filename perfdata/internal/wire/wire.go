// Package wire reads little-endian structures with every read checked against the end of the data.
package wire

import (
	"bytes"
	"encoding/binary"
)

// Cursor consumes bytes. Once it has run out, it returns zeros and Short is set,
// so a parser checks once, at the end or in its loops.
type Cursor struct {
	Rest  []byte
	Short bool
}

// Bytes consumes n bytes.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(len(c.Rest)) {
		c.Rest, c.Short = nil, true
		return nil
	}
	b := c.Rest[:n:n]
	c.Rest = c.Rest[n:]
	return b
}

// Words consumes n words of 8 bytes.
func (c *Cursor) Words(n uint64) []byte { return c.Bytes(min(n, 1<<60) * 8) }

// U32 consumes 4 bytes.
func (c *Cursor) U32() uint32 {
	if b := c.Bytes(4); len(b) == 4 {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// U64 consumes 8 bytes.
func (c *Cursor) U64() uint64 {
	if b := c.Bytes(8); len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// CString consumes a string and its NUL.
func (c *Cursor) CString() string {
	s := UntilNUL(c.Rest)
	c.Bytes(uint64(len(s)) + 1)
	return string(s)
}

// String consumes perf's struct perf_header_string: a length and padded text.
func (c *Cursor) String() string { return string(UntilNUL(c.Bytes(uint64(c.U32())))) }

// UntilNUL returns b up to its first NUL.
func UntilNUL(b []byte) []byte {
	b, _, _ = bytes.Cut(b, []byte{0})
	return b
}

// AppendString appends what Cursor.String consumes.
func AppendString(b []byte, s string) []byte {
	size := (len(s) + 8) &^ 7
	b = binary.LittleEndian.AppendUint32(b, uint32(size))
	return append(append(b, s...), make([]byte, size-len(s))...)
}

// Pad appends zeros until the length of b is a multiple of 8.
func Pad(b []byte) []byte { return append(b, make([]byte, -len(b)&7)...) }
