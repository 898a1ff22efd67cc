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
// the locations that the function's convention does not explain.
func (s signature) checkedSlots() []slot {
	slots := s.slots(s.resultPassing())
	switch {
	case s.suspectsMSABI():
		for i := range s.located {
			if !s.atMSPosition(i, i) && !s.atMSPosition(i, i+1) {
				clear(s.located[i])
			}
		}
	case !s.contradicted(slots):
		return slots
	case s.fixed():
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

// unassigned returns the argument registers after those of the slots.
func unassigned(slots []slot) []x86.Reg {
	used := 0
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
	if !declared.hidden() && !byLLVM(s.d) && !s.locatedIn(x86.DI, x86.SI) && s.shiftedByMSResult() {
		return doubtful
	}
	var hidden bool
	switch direct := s.slots(passing{}); {
	case s.locatedIn(x86.DI):
	case !s.fixed():
		return declared
	case s.locatedIn(x86.SI) && s.contradicted(direct) && !s.contradicted(s.slots(passing{reference: true})):
		hidden = true
	case !declared.hidden() && len(s.params) > 0 && s.code().returnsFirst:
		return doubtful // rdi may be a parameter, or the address of the result
	case s.locatedIn(sysvArgs...), len(direct) < len(s.params), s.d.Variadic:
		return declared
	default:
		spare := unassigned(direct)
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
