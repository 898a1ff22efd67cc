package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file recognises Microsoft's convention, ms_abi, which gcc does not record in DWARF.

// msArgs are its first positions. The others are on the stack, above a slot for each of these.
var msArgs = []x86.Reg{x86.CX, x86.DX, x86.R8, x86.R9}

// suspectsMSABI reports whether anything suggests that convention.
func (s signature) suspectsMSABI() bool {
	if byLLVM(s.d) || s.locatedIn(x86.DI, x86.SI) { // it passes nothing there
		return false
	}
	if len(s.params) > 0 && s.reads(sysvArgs[:2]) {
		return false
	}
	for i, os := range s.located {
		if slices.ContainsFunc(msArgs, os.uses) && (s.atMSPosition(i, i) || s.atMSPosition(i, i+1)) {
			return true
		}
	}
	return s.d.HasSwitch("-mabi=ms") || len(s.params) > 0 && s.reads(msArgs)
}

// atMSPosition reports whether the debug data has parameter i at a position, or nowhere.
func (s signature) atMSPosition(i, position int) bool {
	t := s.params[i].Type
	place := origin{kind: ofMemory, reg: x86.SP, offset: int32(8 + 8*position)}
	if position < len(msArgs) {
		place = origin{kind: ofRegister, reg: msArgs[position]}
	}
	places := []origin{place.pointee()}
	if isIntegerSize(t.Size()) && t.Passing() != debuginfo.PassByReference {
		places = append(places, place, origin{kind: ofVector, reg: x86.Reg(position)})
	}
	return slices.ContainsFunc(places, func(first origin) bool {
		abi := make(origins, len(s.located[i]))
		abi.fill(0, whole, first)
		return !contradicts(s.located[i], abi)
	})
}

// mayUseMSABI reports whether gcc may have compiled fn with that convention. There the address of a
// result arrives in rcx.
func (p *Planner) mayUseMSABI(fn *objfile.Func, d *debuginfo.Function) bool {
	if byLLVM(d) {
		return false
	}
	s := p.signatureOf(fn, d)
	if cloned(fn, d) {
		return s.suspectsMSABI()
	}
	if s.locatedIn(x86.DI, x86.SI) {
		return false
	}
	slots := s.slots(s.resultPassing())
	taken := len(slots) < len(s.params) || d.Variadic || slices.ContainsFunc(slots, func(s slot) bool { return s.origins.uses(x86.CX) })
	return s.suspectsMSABI() || s.contradicted(slots) || !taken && s.reads(msArgs[:1])
}

// shiftedByMSResult reports whether the address of a result may have taken the first position.
func (s signature) shiftedByMSResult() bool {
	for i, os := range s.located {
		if os.known() && s.atMSPosition(i, i+1) {
			return true
		}
	}
	return false
}
