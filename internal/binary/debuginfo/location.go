package debuginfo

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// unavailable returns the pieces of a variable of which nothing can be found.
func unavailable() []Piece { return []Piece{{Kind: Unavailable}} }

// LocationAt returns where the variable is when the instruction at pc is about to run.
func (v *Variable) LocationAt(pc addr.Virt) Location { return v.locate(pc, false) }

// EntryLocation returns where a parameter is as its function is entered. The result can differ from
// that of LocationAt for the entry address, where gcc may already describe the effect of statements
// that needed no instruction.
func (v *Variable) EntryLocation() Location {
	if v.scope == nil {
		return v.locate(0, true)
	}
	return v.locate(v.scope.instance().start, true)
}

func (v *Variable) locate(pc addr.Virt, firstView bool) Location {
	if v.Absent {
		return Location{Pieces: unavailable()}
	}
	attr := v.entry.Attr(dwarf.AttrLocation)
	if !attr.OK() {
		return Location{Pieces: v.withoutLocation()}
	}
	e := evaluator{unit: attr.Unit()}
	if v.scope != nil {
		e.frameBase = func() Piece { return v.scope.body.frameBase(pc) }
	}
	loc := Location{Pieces: e.pieces(expressionAt(attr, pc, firstView)), List: attr.IsList()}
	if v.scope != nil && !loc.List && slices.ContainsFunc(loc.Pieces, needsRegister) && lacksVarTracking(v.scope.body.entry.Unit()) {
		loc.Pieces = unavailable()
	}
	if v.scope != nil && !loc.List && isRegisterPair(loc.Pieces) && strings.HasPrefix(attr.Unit().Attr(dwarf.AttrProducer).Text(), "GNU ") {
		loc.Pieces = unavailable()
	}
	return loc
}

// isRegisterPair reports whether the pieces are two registers with consecutive numbers. Where gcc has
// not tracked a value of 16 bytes, it gives for the whole function the pair that it has allocated,
// although the value may never be there.
func isRegisterPair(pieces []Piece) bool {
	const general = 16
	return len(pieces) == 2 && pieces[0].Kind == InRegister && pieces[1].Kind == InRegister &&
		pieces[1].Reg == pieces[0].Reg+1 && pieces[1].Reg < general
}

// needsRegister reports whether a piece depends on a register other than rbp and rsp as the frame's base.
func needsRegister(p Piece) bool {
	const rbp, rsp = 6, 7
	return p.Kind == InRegister || p.Kind != Unavailable && p.Kind != Constant && p.Base == BaseRegister && p.Reg != rbp && p.Reg != rsp
}

// lacksVarTracking reports whether gcc may have optimised a unit without tracking its variables.
// gcc then gives one register as a variable's location for the whole function, although the
// register holds it only for a while.
func lacksVarTracking(u *dw.Unit) bool {
	producer := u.Attr(dwarf.AttrProducer).Text()
	switch {
	case !strings.HasPrefix(producer, "GNU "):
		return false
	case !strings.Contains(producer, " -"): // the switches are not recorded
		return !u.HasLocationLists()
	}
	return hasSwitch(producer, "-fno-var-tracking")
}

// withoutLocation finds a constant, or a static variable whose location only the abstract origin gives.
func (v *Variable) withoutLocation() []Piece {
	if c := mergedAttr(v.entry, dwarf.AttrConstValue); c.OK() {
		if n, ok := c.Const(); ok {
			// Compilers write negative numbers as sdata, or in all the bytes of their type.
			return []Piece{{Kind: Constant, Bytes: binary.LittleEndian.AppendUint64(nil, uint64(n))}}
		}
		if block, ok := c.Block(); ok {
			return []Piece{{Kind: Constant, Bytes: bytes.Clone(block)}}
		}
		return unavailable()
	}
	attr := mergedAttr(v.entry, dwarf.AttrLocation)
	if expr, ok := attr.Block(); ok && !v.Param {
		e := evaluator{unit: attr.Unit()}
		if pieces := e.pieces(expr); len(pieces) == 1 && pieces[0].Base == BaseStatic {
			return pieces
		}
	}
	return unavailable()
}

// expressionAt returns the expression that a location attribute gives for pc, or nil. A list entry
// with an empty range describes an earlier location view of its address than the entries after it
// do. It counts only with firstView.
func expressionAt(attr dw.Value, pc addr.Virt, firstView bool) []byte {
	expr, _ := attr.Block()
	if !attr.IsList() {
		return expr
	}
	for e := range attr.Locations() {
		switch at := uint64(pc); {
		case e.Default:
			expr = e.Expr
		case e.Low <= at && at < e.High, firstView && e.Low == at && e.High == at:
			return e.Expr
		}
	}
	return expr
}

// frameBase returns the frame base at pc as a Computed piece, or an Unavailable one.
func (b *body) frameBase(pc addr.Virt) Piece {
	e := evaluator{unit: b.entry.Unit()}
	p := e.pieces(expressionAt(b.entry.Attr(dwarf.AttrFrameBase), pc, false))[0]
	if p.Kind != InRegister && p.Kind != InMemory {
		return Piece{Kind: Unavailable}
	}
	p.Kind = Computed
	return p
}
