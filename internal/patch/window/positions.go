package window

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// This file relates positions in the stubs to those in the program's own code.

// Row says that from Offset on, the stubs stand for the program just before its instruction at PC,
// but with rsp lower by Depth.
type Row struct {
	Offset, Depth int32
	PC            addr.Virt
}

// Detour pairs an address in the object with an offset in the stubs.
type Detour struct {
	Addr addr.Virt
	Stub int32
}

func byAddress(a, b Detour) int { return cmp.Compare(a.Addr, b.Addr) }

// Rows returns the rows of a function's stubs, and the offset at which those end.
func (p *Plan) Rows(fn int) (rows []Row, end int32) {
	f := &p.Funcs[fn]
	return p.rows[f.rows.start:f.rows.end], f.stubs.end
}

// RowAt returns the row that holds an offset in the stubs.
func (p *Plan) RowAt(offset int32) Row {
	i, _ := slices.BinarySearchFunc(p.rows, offset+1, func(r Row, offset int32) int { return cmp.Compare(r.Offset, offset) })
	return p.rows[i-1]
}

// CopyOf returns where a thread must go on that is at v when the patches are written. It reports
// false if the thread can stay there.
func (p *Plan) CopyOf(v addr.Virt) (stub int32, ok bool) {
	i, ok := slices.BinarySearchFunc(p.copies, Detour{Addr: v}, byAddress)
	if !ok {
		return 0, false
	}
	return p.copies[i].Stub, true
}

// Relays yields the relays of a function, and where each leads.
func (p *Plan) Relays(fn int) iter.Seq[Detour] {
	return func(yield func(Detour) bool) {
		for _, e := range p.edits[p.Funcs[fn].edits.start:p.Funcs[fn].edits.end] {
			if e.isRelay && !yield(Detour{e.at, e.stub}) {
				return
			}
		}
	}
}

// GoFaults returns the moved instructions of Go that may fault, in the order of their copies.
func (p *Plan) GoFaults() []Detour { return p.faults }
