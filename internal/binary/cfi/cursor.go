package cfi

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/leb128"
)

// cursor reads data[pos:]. After a failure every read gives zero, so callers
// check once, at the end.
type cursor struct {
	data   []byte
	pos    int
	base   addr.Virt // the address of data[0]
	failed bool
}

func (c *cursor) more() bool { return !c.failed && c.pos < len(c.data) }

func (c *cursor) take(n uint64) []byte {
	if c.failed || n > uint64(len(c.data)-c.pos) {
		c.failed = true
		return nil
	}
	c.pos += int(n)
	return c.data[c.pos-int(n) : c.pos]
}

// sub returns a cursor over the next n bytes, and skips them.
func (c *cursor) sub(n uint64) cursor {
	start := c.pos
	c.take(n)
	return cursor{data: c.data[:c.pos], pos: start, base: c.base, failed: c.failed}
}

func (c *cursor) byte() byte { return byte(c.unsigned(1)) }

func (c *cursor) unsigned(size uint64) (v uint64) {
	for i, b := range c.take(size) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

func (c *cursor) signed(size uint64) int64 {
	shift := 64 - 8*size
	return int64(c.unsigned(size)<<shift) >> shift
}

func (c *cursor) uleb() uint64 { return readLEB(c, leb128.Unsigned) }
func (c *cursor) sleb() int64  { return readLEB(c, leb128.Signed) }

func readLEB[T any](c *cursor, read func([]byte) (T, int)) (v T) {
	if !c.failed {
		var length int
		v, length = read(c.data[c.pos:])
		c.pos, c.failed = c.pos+length, length == 0
	}
	return v
}

// The DW_EH_PE pointer encodings: a format in the low bits, and a base above.
const (
	peAbsptr  = 0x00
	peUleb128 = 0x01
	peUdata2  = 0x02
	peUdata4  = 0x03
	peUdata8  = 0x04
	peSleb128 = 0x09
	peSdata2  = 0x0a
	peSdata4  = 0x0b
	peSdata8  = 0x0c
	pePcrel   = 0x10
	peDatarel = 0x30 // from the start of .eh_frame_hdr, and only used there
	peOmit    = 0xff

	peFormatMask = 0x0f
	peBaseMask   = 0x70
)

// pointer reads an encoded address. Zero stays zero, whatever its base.
func (c *cursor) pointer(encoding byte) addr.Virt {
	if encoding == peOmit {
		return 0
	}
	here := c.base + addr.Virt(c.pos)
	var v addr.Virt
	switch format := encoding & peFormatMask; format {
	case peAbsptr:
		v = addr.Virt(c.unsigned(8))
	case peUleb128:
		v = addr.Virt(c.uleb())
	case peSleb128:
		v = addr.Virt(c.sleb())
	case peUdata2, peUdata4, peUdata8:
		v = addr.Virt(c.unsigned(2 << (format - peUdata2)))
	case peSdata2, peSdata4, peSdata8:
		v = addr.Virt(c.signed(2 << (format - peSdata2)))
	default:
		c.failed = true
	}
	switch base := encoding & peBaseMask; {
	case v == 0 || base == peAbsptr:
		return v
	case base == pePcrel:
		return here + v
	case base == peDatarel:
		return c.base + v
	}
	c.failed = true
	return 0
}
