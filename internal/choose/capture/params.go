package capture

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// This file locates a function's parameters at its entry.

// maxExplored bounds the instructions that are searched for a use of a parameter.
const maxExplored = 600

// byLLVM reports whether the function's compiler may change a signature without
// renaming the symbol. Only gcc is known not to.
func byLLVM(d *debuginfo.Function) bool { return !strings.HasPrefix(d.Producer, "GNU ") }

// suffixes returns the marks of a clone in a symbol: "isra" and "part" for f.isra.0.part.1.
func suffixes(symbol string) []string {
	return slices.DeleteFunc(strings.Split(names.Suffix(symbol), ".")[1:], func(s string) bool {
		// These rename a function and leave it as it was.
		return strings.Trim(s, "0123456789") == "" || s == "lto_priv" || s == "localalias" || s == "llvm" || s == "__uniq"
	})
}

// followsABI reports whether the function was declared with the standard calling convention.
func followsABI(d *debuginfo.Function) bool {
	return d.Convention == debuginfo.CCNormal && (d.Language == debuginfo.LangC || d.Language == debuginfo.LangCPlusPlus)
}

// cloned reports whether gcc may have given fn other parameters than d declares.
func cloned(fn *objfile.Func, d *debuginfo.Function) bool {
	return len(suffixes(fn.Symbol)) > 0 || fn.MadeUp && d.HasOrigin
}

// omitsParams reports whether the mangled name has more parameters than the debug
// data. Without optimisation, clang leaves out an unused one of class type.
func omitsParams(d *debuginfo.Function, params []*debuginfo.Variable) bool {
	if !byLLVM(d) {
		return false
	}
	declared := slices.DeleteFunc(slices.Clone(params), func(v *debuginfo.Variable) bool { return v.Artificial })
	sig := parseMangled(d.LinkageName)
	return sig != nil && len(sig.params)+sig.rest > len(declared)
}

// passedParams leaves out the hidden parameters that this variant of a constructor does not have.
func passedParams(d *debuginfo.Function) []*debuginfo.Variable {
	return slices.DeleteFunc(slices.Clone(d.Params), func(v *debuginfo.Variable) bool {
		return v.Absent && v.Artificial && v.Name != "this"
	})
}

// params locates the parameters of a function at its first instruction.
func (p *Planner) params(fn *objfile.Func, d *debuginfo.Function) (vars []variable) {
	if d.Language == debuginfo.LangGo {
		vars, _ = p.goSignature(d)
		return vars
	}
	params := passedParams(d)
	declared := 0
	var located []origins
	if d.Language == debuginfo.LangRust {
		located = p.rustParams(fn, d)
	} else {
		located = p.entryOrigins(fn, d, params)
		p.addVectorParams(fn, d, params, located)
	}
	for i, os := range located {
		v := variable{params[i].Name, params[i].Type, os.storage()}
		switch {
		case !params[i].Artificial || !d.Method && v.name != "this": // an outlined OpenMP body has only artificial ones
			v.name = cmp.Or(v.name, argName(declared))
			declared++
		case i > 0:
			continue
		case v.name == "" || v.name == "__closure":
			v.name = "this"
		}
		vars = append(vars, v)
	}
	return vars
}

// entryOrigins returns where each parameter is at the function's entry. For each it chooses between
// the ABI and the debug data.
func (p *Planner) entryOrigins(fn *objfile.Func, d *debuginfo.Function, params []*debuginfo.Variable) []origins {
	located := p.locate(d, params)
	var slots []slot
	if followsABI(d) && !cloned(fn, d) && !omitsParams(d, params) {
		slots = p.signature(fn, d, params, located).checkedSlots()
	}
	code := sync.OnceValue(func() *usage { return p.usage(fn) })
	optimized := d.Optimized()
	if byLLVM(d) && optimized {
		slots = p.provenSlots(fn, params, slots, located, code)
	}
	if byLLVM(d) || !optimized {
		dropShared(located)
	}
	for i, s := range slots {
		if mayBePromoted(d, params[i]) && !located[i].known() {
			continue
		}
		located[i] = s.origins
	}
	for i, os := range located {
		// Callers need not fill the copy of an object that the function never looks at.
		if at := slices.IndexFunc(os, origin.indirect); at >= 0 && optimized && !code().incomplete && code().read[os[at].carrier()] == 0 {
			located[i] = nil
		}
		if mayBePromoted(d, params[i]) && os.known() && p.promoted(d, os[0], code()) {
			clear(os)
		}
	}
	return located
}

// usage tells what fn's code does with its arguments.
func (p *Planner) usage(fn *objfile.Func) *usage {
	return p.machineAt(fn.Entry(), sysvArgs, sysvVectorArgs).explore(p.file, fn, maxExplored)
}

// dropShared forgets the bytes that two parameters claim. One parameter was assigned to the other
// before the first instruction, and the debug data does not say which.
func dropShared(located []origins) {
	const shared = -1
	owners := map[origin]int{}
	for i, os := range located {
		for _, o := range os {
			if owner, ok := owners[o]; ok && owner != i {
				owners[o] = shared
			} else {
				owners[o] = i
			}
		}
	}
	for _, os := range located {
		for i, o := range os {
			if owners[o] == shared && o.kind != ofConstant {
				os[i] = origin{}
			}
		}
	}
}

// provenSlots returns those of the ABI's slots that LLVM cannot have changed.
//
// LLVM lets callers pass garbage for an argument that the function does not use. So each register
// needs proof: a location in the debug data, or code that reads it. If LLVM knows all callers of a
// function, it may also drop or replace arguments. In such a function, one argument without proof
// may mean that the others have moved.
func (p *Planner) provenSlots(fn *objfile.Func, params []*debuginfo.Variable, slots []slot, located []origins, code func() *usage) []slot {
	described := map[origin]bool{}
	for i := range slots {
		for _, o := range located[i] {
			described[o.carrier()] = true
		}
	}

	complete := len(slots) == len(params)
	for i, s := range slots {
		// A pointer may have been replaced by what it points at, which is read just the same.
		kind := params[i].Type.Strip().Kind
		number := kind == debuginfo.Basic || kind == debuginfo.Enum
		for j, o := range s.origins {
			if o.kind == nowhere || described[o.carrier()] {
				continue
			}
			used := code().read[o.carrier()] > 0
			if !used && !s.copied {
				s.origins[j] = origin{}
			}
			complete = complete && used && (number || o.inRegister() && kind == debuginfo.Struct)
		}
	}
	if complete || len(slots) > 0 && p.hasUnknownCallers(fn) {
		return slots
	}
	return nil
}
