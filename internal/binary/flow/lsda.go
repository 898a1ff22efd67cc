package flow

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/leb128"
)

// The DW_EH_PE encodings that compilers use in an exception table.
const (
	peAbsptr  = 0x00
	peUleb128 = 0x01
	peUdata4  = 0x03
	peUdata8  = 0x04
	peSdata4  = 0x0b
	peSdata8  = 0x0c
	pePcrel   = 0x10
	peOmit    = 0xff
)

// landingPads visits the places where an exception can resume the function at entry, each with the
// code that it serves. The function's table, in the format of .gcc_except_table, begins data and lies at
// the address at. It reports false if the table cannot be read.
func landingPads(data []byte, at, entry addr.Virt, visit func(pad addr.Virt, from addr.Range)) bool {
	r, start := lsdaReader{data: data}, entry
	if encoding := r.byte(); encoding != peOmit {
		if start = addr.Virt(r.value(encoding &^ pePcrel)); encoding&pePcrel != 0 {
			start += at + 1
		} else if start == 0 { // left to a relocation
			return false
		}
	}
	if r.byte() != peOmit {
		r.value(peUleb128) // where the types are
	}
	encoding := r.byte()
	size := r.value(peUleb128)
	if size > uint64(len(r.data)) {
		return false
	}
	for r.data = r.data[:size]; len(r.data) > 0 && !r.failed; {
		from := entry + addr.Virt(r.value(encoding))
		length := addr.Virt(r.value(encoding))
		if pad := r.value(encoding); pad != 0 {
			visit(start+addr.Virt(pad), addr.Range{Start: from, End: from + length})
		}
		r.value(peUleb128) // the action
	}
	return !r.failed
}

type lsdaReader struct {
	data   []byte
	failed bool
}

func (r *lsdaReader) byte() byte { return byte(r.fixedSize(1)) }

func (r *lsdaReader) fixedSize(size int) (v uint64) {
	if size > len(r.data) {
		r.failed = true
		return 0
	}
	for i, b := range r.data[:size] {
		v |= uint64(b) << (8 * i)
	}
	r.data = r.data[size:]
	return v
}

func (r *lsdaReader) value(encoding byte) uint64 {
	switch encoding {
	case peUleb128:
		v, size := leb128.Unsigned(r.data)
		r.data, r.failed = r.data[size:], r.failed || size == 0
		return v
	case peUdata4:
		return r.fixedSize(4)
	case peSdata4:
		return uint64(int32(r.fixedSize(4)))
	case peAbsptr, peUdata8, peSdata8:
		return r.fixedSize(8)
	}
	r.failed = true
	return 0
}
