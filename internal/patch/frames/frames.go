// Package frames writes call frame information for generated code, in the format of .eh_frame.
//
// To an unwinder, a stub looks like a signal handler that has interrupted the program at the
// instruction which the stub stands for. A routine looks like a function that the stub has called.
package frames

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

var le = binary.LittleEndian

// Spelled as in the DWARF standard and the Linux Standard Base.
const (
	cfaAdvanceLoc    = 0x40
	cfaOffset        = 0x80
	cfaAdvanceLoc4   = 0x04
	cfaSameValue     = 0x08
	cfaDefCFA        = 0x0c
	cfaDefCFAOffset  = 0x0e
	cfaValOffset     = 0x14
	cfaValExpression = 0x16
	opConst8u        = 0x0e

	peUdata4, peSdata4, pePCRel, peDataRel = 0x03, 0x0b, 0x10, 0x30

	regSP, regIP = 7, 16
)

// skew is how far a stub's CFA lies above the program's rsp. libgcc tells frames apart by their
// CFAs (uw_identify_context), and would otherwise take the stub's frame for the program's.
const skew = 4

// Table collects the descriptions.
type Table struct {
	at       uint64
	data     []byte
	index    []Pair
	routines int // the offsets of the two CIEs
	stubs    int
}

// New returns an empty table that will lie at an address. It is written to the start of buffer, as long as it fits.
func New(at uint64, buffer []byte) *Table {
	t := &Table{at: at, data: buffer[:0]}
	t.routines = t.addCIE("zR", cfaDefCFA, regSP, 8, cfaOffset|regIP, 8)
	t.stubs = t.addCIE("zRS", cfaDefCFA, regSP, skew, cfaValOffset, regSP, skew)
	return t
}

func (t *Table) put(b ...byte) { t.data = append(t.data, b...) }

func (t *Table) put32(words ...uint32) {
	for _, w := range words {
		t.data = le.AppendUint32(t.data, w)
	}
}

func (t *Table) putNumber(op byte, n int) {
	t.data = binary.AppendUvarint(append(t.data, op), uint64(n))
}

func (t *Table) addCIE(augmentation string, instructions ...byte) (start int) {
	const version, codeFactor, dataFactor = 1, 1, 0x7f // the last is -1
	start = len(t.data)
	t.put32(0, 0)
	t.put(version)
	t.put([]byte(augmentation)...)
	t.put(0, codeFactor, dataFactor, regIP, 1, pePCRel|peSdata4)
	t.put(instructions...)
	t.end(start)
	return start
}

func (t *Table) beginFDE(cie int, code uint64, size int) (start int) {
	start = len(t.data)
	at := t.at + uint64(start)
	t.index = append(t.index, Pair{code, at})
	t.put32(0, uint32(start+4-cie), uint32(code-(at+8)), uint32(size))
	t.put(0) // no augmentation data
	return start
}

// end gives the entry from an offset on its length.
func (t *Table) end(start int) {
	t.put(make([]byte, -len(t.data)&3)...)
	le.PutUint32(t.data[start:], uint32(len(t.data)-start-4))
}

func (t *Table) advance(by int) {
	if by < cfaAdvanceLoc {
		t.put(cfaAdvanceLoc | byte(by))
		return
	}
	t.put(cfaAdvanceLoc4)
	t.put32(uint32(by))
}

// AddRoutines describes the routines, which lie at an address.
func (t *Table) AddRoutines(at uint64, r *stub.Routines) {
	rows := r.FrameRows()
	last := rows[0]
	start := t.beginFDE(t.routines, at+uint64(last.Offset), len(r.Code())-last.Offset)
	for _, row := range rows[1:] {
		t.advance(row.Offset - last.Offset)
		t.putNumber(cfaDefCFAOffset, 8+row.Depth)
		before := stub.Saved(last.Depth)
		for reg, distance := range stub.Saved(row.Depth) {
			switch distance {
			case before[reg]:
			case 0:
				t.put(cfaSameValue, byte(reg))
			default:
				t.putNumber(cfaOffset|byte(reg), 8+distance)
			}
		}
		last = row
	}
	t.end(start)
}

// AddStubs describes size bytes of code at an address, which begin with the first of the rows.
// bias is that of the object which they stand for.
func (t *Table) AddStubs(at uint64, size int, rows []window.Row, bias uint64) {
	start, last := t.beginFDE(t.stubs, at, size), window.Row{Offset: rows[0].Offset}
	for _, row := range rows {
		if row.Depth == last.Depth && row.PC == last.PC {
			continue
		}
		if t.advance(int(row.Offset - last.Offset)); row.Depth != last.Depth {
			t.putNumber(cfaDefCFAOffset, int(row.Depth)+skew)
		}
		if row.PC != last.PC {
			t.data = le.AppendUint64(append(t.data, cfaValExpression, regIP, 9, opConst8u), uint64(row.PC)+bias)
		}
		last = row
	}
	t.end(start)
}

// Bytes returns the table, and then its index, which starts at an offset.
func (t *Table) Bytes() (all []byte, indexAt int) {
	t.put32(0) // the end of an .eh_frame
	indexAt = len(t.data)
	index := Index(t.at+uint64(indexAt), t.index)
	le.PutUint32(index[4:], uint32(-(indexAt + 4)))
	return append(t.data, index...), indexAt
}

// Pair is an entry of an index.
type Pair struct{ Key, Value uint64 }

// Index sorts pairs of addresses, and returns them as an .eh_frame_hdr for an address within 2 GiB of them.
func Index(at uint64, pairs []Pair) []byte {
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Compare(int32(a.Key-at), int32(b.Key-at)) })
	index := le.AppendUint32([]byte{1, pePCRel | peSdata4, peUdata4, peDataRel | peSdata4, 0, 0, 0, 0}, uint32(len(pairs)))
	for _, p := range pairs {
		index = le.AppendUint32(le.AppendUint32(index, uint32(p.Key-at)), uint32(p.Value-at))
	}
	return index
}
