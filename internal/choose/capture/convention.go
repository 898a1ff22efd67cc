package capture

import (
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file checks what the ABI makes of a function's types against where the debug data has its
// parameters, and against its code. Flags, attributes and C++ rules that leave no mark in DWARF can
// change how a function is called, and DWARF's locations can be wrong. So neither source is believed
// against the other.

// msArgs are the registers of ms_abi, in which each argument has one position.
var msArgs = []x86.Reg{x86.CX, x86.DX, x86.R8, x86.R9}

// signature is the evidence of how one function is called.
type signature struct {
	*Planner
	fn      *objfile.Func
	d       *debuginfo.Function
	params  []*debuginfo.Variable
	located []origins // of params, by the debug data
	code    func() *usage
}

func (p *Planner) signature(fn *objfile.Func, d *debuginfo.Function, params []*debuginfo.Variable, located []origins) signature {
	return signature{p, fn, d, params, located, sync.OnceValue(func() *usage { return p.usage(fn) })}
}

func (p *Planner) signatureOf(fn *objfile.Func, d *debuginfo.Function) signature {
	params := passedParams(d)
	return p.signature(fn, d, params, p.locate(d, params))
}

// fixed reports whether the compiler had to keep the declared signature.
func (s signature) fixed() bool {
	return !cloned(s.fn, s.d) && !omitsParams(s.d, s.params) && (!byLLVM(s.d) || !s.d.Optimized() || s.hasUnknownCallers(s.fn))
}

func (s signature) slots(result passing) []slot { return s.sysvParams(s.d, s.params, result) }

// checkedSlots returns the ABI's slots, or nil if something speaks against them. It then also forgets
// the locations that no convention explains.
func (s signature) checkedSlots() []slot {
	slots := s.slots(s.resultPassing())
	if !s.contradicted(slots) {
		if s.d.HasSwitch("-mabi=ms") || !byLLVM(s.d) && s.readsUnassigned(slots) {
			return nil
		}
		return slots
	}
	if s.fixed() && !s.fitsMSABI(0) && !s.fitsMSABI(1) {
		for i := range slots {
			if contradicts(s.located[i], slots[i].origins) {
				clear(s.located[i])
			}
		}
	}
	return nil
}

func (s signature) contradicted(slots []slot) bool {
	for i := range slots {
		if contradicts(s.located[i], slots[i].origins) {
			return true
		}
	}
	return false
}

// contradicts reports whether the debug data has some byte arrive elsewhere than the ABI.
func contradicts(located, abi origins) bool {
	for i, o := range located[:min(len(located), len(abi))] {
		if o.kind != nowhere && o.kind != ofConstant && o != abi[i] {
			return true
		}
	}
	return false
}

// locatedIn reports whether the debug data has a parameter arrive in one of the registers.
func (s signature) locatedIn(regs ...x86.Reg) bool {
	return slices.ContainsFunc(s.located, func(os origins) bool { return slices.ContainsFunc(regs, os.uses) })
}

// readsUnassigned reports whether the code reads an argument register after the last that the slots
// use. It looks only where the debug data has no parameter in a register, and so confirms nothing.
func (s signature) readsUnassigned(slots []slot) bool {
	if len(slots) == 0 || len(slots) < len(s.params) || s.d.Variadic || s.locatedIn(sysvArgs...) {
		return false
	}
	return s.reads(unassigned(slots, s.resultPassingByType()))
}

// unassigned returns the argument registers after those of the slots and of the result.
func unassigned(slots []slot, result passing) []x86.Reg {
	used := 0
	if result.hidden() {
		used = 1
	}
	for i, r := range sysvArgs {
		if slices.ContainsFunc(slots, func(s slot) bool { return s.origins.uses(r) }) {
			used = i + 1
		}
	}
	return sysvArgs[used:]
}

func (s signature) reads(regs []x86.Reg) bool {
	return slices.ContainsFunc(regs, func(r x86.Reg) bool { return s.code().read[origin{kind: ofRegister, reg: r}] > 0 })
}

// fitsMSABI reports whether each parameter is where ms_abi has it, after some hidden ones. gcc does
// not record that convention.
func (s signature) fitsMSABI(hidden int) bool {
	for i, os := range s.located {
		at := i + hidden
		places := []origin{{}, {kind: ofMemory, reg: x86.SP, offset: int32(8 + 8*at)}}
		if at < len(msArgs) {
			places = []origin{{}, {kind: ofRegister, reg: msArgs[at]}, {kind: ofVector, reg: x86.Reg(at)}}
		}
		if slices.ContainsFunc(os, func(o origin) bool { return !slices.Contains(places, o.carrier()) }) {
			return false
		}
	}
	return true
}

// resultPassingByType returns how the result is passed according to its type and the compiler's flags.
func (s signature) resultPassingByType() passing {
	if isAggregate(s.d.Result.Strip()) && s.d.HasSwitch("-fpcc-struct-return") {
		return passing{reference: true}
	}
	return classify(s.d.Result)
}

// resultPassing returns how the result is passed. For a struct, the parameters and the code show
// whether its address takes rdi. gcc's DWARF does not state that, so there they decide.
func (s signature) resultPassing() passing {
	t, declared := s.d.Result.Strip(), s.resultPassingByType()
	if !isAggregate(t) {
		return declared
	}
	doubtful := passing{unsure: true}
	var hidden bool
	switch direct := s.slots(passing{}); {
	case s.locatedIn(x86.DI):
	case !s.fixed():
		return declared
	case s.locatedIn(sysvArgs...):
		if hidden = s.locatedIn(x86.SI) && s.contradicted(direct) && !s.contradicted(s.slots(passing{reference: true})); !hidden {
			return declared
		}
	case len(direct) < len(s.params) || s.d.Variadic:
		return declared
	default:
		spare := unassigned(direct, passing{})
		free := len(spare) == len(sysvArgs) // no parameter takes rdi
		switch hidden = free && s.code().returnsFirst; {
		case hidden:
		case s.reads(spare) && !declared.hidden():
			return doubtful
		case !free || s.code().incomplete || s.reads(spare):
			return declared
		}
	}

	switch trivial := classifyTrivial(t); {
	case !declared.unsure && hidden == declared.hidden():
		return declared
	case byLLVM(s.d) || cloned(s.fn, s.d):
	case hidden:
		return passing{reference: true}
	case !trivial.hidden():
		return trivial
	}
	return doubtful
}

// mayUseMSABI reports whether gcc may have compiled fn with ms_abi, which it
// does not record. There the address of a result arrives in rcx.
func (p *Planner) mayUseMSABI(fn *objfile.Func, d *debuginfo.Function) bool {
	if byLLVM(d) {
		return false
	}
	if cloned(fn, d) {
		return d.HasSwitch("-mabi=ms")
	}
	s := p.signatureOf(fn, d)
	if s.locatedIn(x86.DI, x86.SI) {
		return false // it passes nothing there
	}
	slots := s.slots(s.resultPassing())
	taken := len(slots) < len(s.params) || d.Variadic || slices.ContainsFunc(slots, func(s slot) bool { return s.origins.uses(x86.CX) })
	return d.HasSwitch("-mabi=ms") || s.contradicted(slots) || s.readsUnassigned(slots) || !taken && s.reads(msArgs[:1])
}
