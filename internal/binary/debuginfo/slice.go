package debuginfo

import (
	"debug/dwarf"
	"math/bits"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// slice runs op if it is one that keeps a run of a number's bits. LLVM uses these operations to
// describe a bool, and the members of a struct that share a register.
func (e *evaluator) slice(op byte, b *dw.Buf) bool {
	var shift, width int64 = 0, 64
	switch op {
	case opConvert, opGNUConvert:
		width = e.integerBits(b.ULEB())
	case opAnd:
		mask := e.pop()
		if width = int64(bits.TrailingZeros64(^uint64(mask.Offset))); !mask.constant || width%8 != 0 {
			width = 0
		}
	case opShr, opShra:
		count := e.pop()
		if shift = count.Offset; !count.constant || shift < 0 || shift%8 != 0 {
			width = 0
		}
	default:
		return false
	}
	t := e.pop()
	if t.Kind != Sliced {
		t.Kind, t.Bits = Sliced, 64
	}
	if t.Shift, t.Bits = t.Shift+shift, min(t.Bits-shift, width); t.constant || t.Bits <= 0 {
		e.giveUp()
	}
	e.stack = append(e.stack, t)
	return true
}

// integerBits returns the width of the type that a conversion names, or 0 if it is no integer.
func (e *evaluator) integerBits(off uint64) int64 {
	if off == 0 {
		return 64 // the generic type
	}
	if e.unit == nil {
		return 0
	}
	d := e.unit.BaseType(off)
	if !d.OK() {
		return 0
	}
	switch Encoding(d.Attr(dwarf.AttrEncoding).Int()) {
	case EncSigned, EncSignedChar, EncUnsigned, EncUnsignedChar:
	default:
		return 0
	}
	// LLVM's own types have their true width only in their names.
	size := d.Attr(dwarf.AttrByteSize).Int()
	switch name := d.Attr(dwarf.AttrName).Text(); {
	case name == "DW_ATE_unsigned_1":
		return 1
	case strings.HasPrefix(name, "DW_ATE_") && !strings.HasSuffix(name, "_"+strconv.FormatInt(8*size, 10)):
		return 0
	}
	return 8 * min(max(size, 0), 8)
}
