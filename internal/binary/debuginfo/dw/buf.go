package dw

import (
	"bytes"
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/binary/leb128"
)

// Buf reads little-endian data. Once a read has passed the end, it is empty and yields zeros.
type Buf struct {
	data []byte
	pos  int
	bad  bool
}

// NewBuf returns a reader of data, starting at off.
func NewBuf(data []byte, off uint64) Buf {
	b := Buf{data: data}
	b.Skip(off)
	return b
}

// Bad reports whether a read has failed.
func (b *Buf) Bad() bool { return b.bad }

// Len returns the number of unread bytes.
func (b *Buf) Len() int { return len(b.data) - b.pos }

func (b *Buf) fail() { b.pos, b.bad = len(b.data), true }

// Skip passes over n bytes.
func (b *Buf) Skip(n uint64) {
	if n > uint64(b.Len()) {
		b.fail()
		return
	}
	b.pos += int(n)
}

// Bytes returns the next n bytes without copying them.
func (b *Buf) Bytes(n uint64) []byte {
	start := b.pos
	if b.Skip(n); b.bad {
		return nil
	}
	return b.data[start:b.pos:b.pos]
}

// Byte reads one byte.
func (b *Buf) Byte() byte {
	if b.pos >= len(b.data) {
		b.bad = true
		return 0
	}
	b.pos++
	return b.data[b.pos-1]
}

// Uint reads an unsigned number of n bytes, at most eight.
func (b *Buf) Uint(n int) uint64 {
	var word [8]byte
	copy(word[:], b.Bytes(uint64(n)))
	return binary.LittleEndian.Uint64(word[:])
}

// Int reads a signed number of n bytes, from one to eight.
func (b *Buf) Int(n int) int64 {
	shift := 64 - 8*n
	return int64(b.Uint(n)<<shift) >> shift
}

// ULEB reads an unsigned LEB128 number.
func (b *Buf) ULEB() uint64 {
	v, length := leb128.Unsigned(b.data[b.pos:])
	if b.pos += length; length == 0 {
		b.fail()
	}
	return v
}

// SLEB reads a signed LEB128 number.
func (b *Buf) SLEB() int64 {
	v, length := leb128.Signed(b.data[b.pos:])
	if b.pos += length; length == 0 {
		b.fail()
	}
	return v
}

// cstring reads up to a NUL and passes over it.
func (b *Buf) cstring() []byte {
	n := bytes.IndexByte(b.data[b.pos:], 0)
	if n < 0 {
		b.fail()
		return nil
	}
	b.pos += n + 1
	return b.data[b.pos-n-1 : b.pos-1]
}

// maxLengthSize is the size of an initial length in 64-bit DWARF.
const maxLengthSize = 12

// length reads an initial length, which also tells the size of offsets in what it covers.
func (b *Buf) length() (n uint64, offsetSize int) {
	if n = b.Uint(4); n == 0xffffffff {
		return b.Uint(8), 8
	}
	return n, 4
}

// unit reads an initial length and passes over what it covers. It returns a reader
// of that, with the same positions, and the size of offsets in it.
func (b *Buf) unit() (body Buf, offsetSize int) {
	n, offsetSize := b.length()
	start := b.pos
	if b.Skip(n); b.bad {
		return Buf{bad: true}, offsetSize
	}
	return Buf{data: b.data[:b.pos], pos: start}, offsetSize
}

// element returns entry i of the table of size-byte numbers at base.
func element(data []byte, base, i uint64, size int) (uint64, bool) {
	if i > uint64(len(data)) {
		return 0, false
	}
	b := NewBuf(data, base)
	b.Skip(i * uint64(size))
	v := b.Uint(size)
	return v, !b.bad
}
