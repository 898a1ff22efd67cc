package bpfprobe

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf/asm"
)

// rows is a table with a row for each probe. One program serves them all, and
// looks up in it the numbers that they do not share.
type rows struct {
	columns []column
	width   int
}

type column struct {
	offset int
	size   asm.Size
	values []uint64
}

// operand is a number that may differ from probe to probe.
type operand struct {
	column
	shared bool // all have values[0]
}

// add returns the operand that has the given value at each probe.
func (r *rows) add(values []uint64) operand {
	c := column{values: values, size: asm.DWord}
	if len(slices.Compact(slices.Clone(values))) == 1 {
		return operand{c, true}
	}
	switch largest := slices.Max(values); {
	case largest < 1<<8:
		c.size = asm.Byte
	case largest < 1<<32:
		c.size = asm.Word
	}
	size := c.size.Sizeof()
	c.offset = (r.width + size - 1) / size * size
	r.columns, r.width = append(r.columns, c), c.offset+size
	return operand{column: c}
}

func (r *rows) row(i int) []byte {
	row := make([]byte, r.width)
	for _, c := range r.columns {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], c.values[i])
		copy(row[c.offset:], word[:c.size.Sizeof()])
	}
	return row
}

// load returns the instruction that puts the operand in a register.
func (o operand) load(dst asm.Register) asm.Instruction {
	if o.shared {
		return asm.LoadImm(dst, int64(o.values[0]), asm.DWord)
	}
	return asm.LoadMem(dst, rowReg, int16(o.offset), o.size)
}
