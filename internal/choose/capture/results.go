package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// This file locates a function's results at its return.

// results locates the results of a function at its return.
func (p *Planner) results(fn *objfile.Func, d *debuginfo.Function) []variable {
	if d.Language == debuginfo.LangGo {
		_, results := p.goSignature(d)
		return results
	}
	t := d.Result.Strip()
	if t.Kind == debuginfo.Void || d.Language == debuginfo.LangRust && t.Size() == 0 {
		return nil
	}
	st := append(p.result(fn, d), p.vectorResult(fn, d)...)
	if d.Language == debuginfo.LangRust && len(st) == 0 {
		st = p.rustResult(fn, d, false)
	}
	return []variable{{resultName, d.Result, st}}
}

// result locates the result of a function that has one, and is not written in Go.
func (p *Planner) result(fn *objfile.Func, d *debuginfo.Function) storage {
	t := d.Result.Strip()
	st := p.resultStorage(fn, d, t)
	// ms_abi has a result in rax if and only if it has the size of an integer, or else is not trivial.
	if len(st) > 0 && st[0].memory == isIntegerSize(t.Size()) && t.Passing() != debuginfo.PassByReference && p.mayUseMSABI(fn, d) {
		st = nil
	}
	// A compiler that knows all callers drops a result that none of them uses.
	droppable := slices.ContainsFunc(suffixes(fn.Symbol), func(s string) bool { return s != "constprop" }) ||
		fn.MadeUp && d.HasOrigin ||
		byLLVM(d) && d.Optimized() && !p.hasUnknownCallers(fn)
	if len(st) > 0 && droppable {
		code := p.usage(fn)
		// gcc's callers keep values of their own in the registers that a callee leaves alone.
		delivered := byLLVM(d) || code.writes(st)
		if kept := st[0].memory && code.returnsFirst || delivered && p.resultUsed(fn, st); !kept {
			st = nil
		}
	}
	return st
}

// writes reports whether the code writes each register of a result.
func (u *usage) writes(result storage) bool {
	return !slices.ContainsFunc(result, func(p piece) bool {
		return p.at.vector && !u.writtenVectors.Has(p.at.reg) || !p.at.vector && !u.written.Has(p.at.reg)
	})
}

func (p *Planner) resultStorage(fn *objfile.Func, d *debuginfo.Function, t *debuginfo.Type) storage {
	if followsABI(d) && isAggregate(t) {
		return sysvResult(p.signatureOf(fn, d).resultPassing(), p.vectors)
	}
	if followsABI(d) {
		return sysvResult(classify(t), p.vectors)
	}
	// Other conventions agree with the ABI on a number, and Rust's on a pointer with a length.
	_, pair := sequenceOf(t)
	if pair && d.Language == debuginfo.LangRust && t.Size() == 16 || isScalar(t) && t.Size() <= 8 && d.Convention != debuginfo.CCNoCall {
		return sysvResult(classify(t), p.vectors)
	}
	return nil
}
