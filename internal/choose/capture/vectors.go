package capture

import (
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file adds the values in XMM registers, for an engine that can fetch them.
//
// A signature is located twice: first without those registers, and then with them.
// Only the bytes in XMM registers are taken from the second pass. So a doubt about
// a floating-point value costs no other value, and all engines agree on the others.

const (
	firstVectorInDWARF = 17
	sysvVectorResults  = 2
)

// vectorPass returns the planner for the second pass, or nil if none of the types needs one.
func (p *Planner) vectorPass(types ...*debuginfo.Type) *Planner {
	if !p.opts.Limits.Vectors || !slices.ContainsFunc(types, hasFloats) {
		return nil
	}
	return p.withVectors()
}

func (p *Planner) withVectors() *Planner {
	second := *p
	second.vectors = true
	return &second
}

// hasFloats reports whether a value has a part that an XMM register may hold. Its
// size does not matter, since an optimiser may split a large struct into registers.
func hasFloats(declared *debuginfo.Type) bool {
	queue := []*debuginfo.Type{declared}
	for i := 0; i < min(len(queue), maxNodes); i++ {
		switch t := queue[i].Strip(); {
		case t.Vector, t.Encoding == debuginfo.EncFloat, t.Encoding == debuginfo.EncComplexFloat:
			return true
		case t.Kind == debuginfo.Array:
			queue = append(queue, t.Elem())
		case t.Kind == debuginfo.Struct, t.Kind == debuginfo.Union:
			for _, m := range t.Members() {
				queue = append(queue, m.Type)
			}
			for _, c := range casesOf(t) {
				queue = append(queue, c.Type)
			}
		}
	}
	return false
}

// addVectorParams adds to located the bytes that arrive in XMM registers.
func (p *Planner) addVectorParams(fn *objfile.Func, d *debuginfo.Function, params []*debuginfo.Variable, located []origins) {
	var types []*debuginfo.Type
	for _, v := range params {
		types = append(types, v.Type)
	}
	second := p.vectorPass(types...)
	if second == nil {
		return
	}
	for i, os := range second.entryOrigins(fn, d, params) {
		// clang does not record -mlong-double-128, with which a long double is not on the stack.
		if len(located[i]) == 16 && hasFloats(types[i]) && located[i][0].kind == ofMemory && !os.known() {
			clear(located[i])
		}
		for j, o := range os[:min(len(os), len(located[i]))] {
			if o.kind == ofVector {
				located[i][j] = o
			}
		}
	}
}

// promotedFloat reports whether t is a float that its caller passes as a double.
func promotedFloat(t *debuginfo.Type, promoted bool) bool {
	return promoted && t.Encoding == debuginfo.EncFloat && t.Size() == 4
}

// vectorResult returns the pieces of a result that are in XMM registers.
func (p *Planner) vectorResult(fn *objfile.Func, d *debuginfo.Function) storage {
	second := p.vectorPass(d.Result)
	if second == nil {
		return nil
	}
	st := slices.DeleteFunc(second.result(fn, d), func(p piece) bool { return !p.at.vector })
	if t := d.Result.Strip(); len(st) > 0 && !isScalar(t) && t.Size() <= 8 && second.mayReturnInRAX(fn, d) {
		return nil
	}
	return st
}

// mayReturnInRAX reports whether gcc may have compiled fn with ms_abi, which it does
// not record. There a small struct of floats is returned in rax.
func (p *Planner) mayReturnInRAX(fn *objfile.Func, d *debuginfo.Function) bool {
	if byLLVM(d) {
		return false
	}
	if p.signatureOf(fn, d).locatedIn(x86.DI) {
		return false // ms_abi passes nothing there
	}
	return p.mayUseMSABI(fn, d) || p.usage(fn).endsWithRAX
}

// machineAt returns the state at pc in which only some general registers and, in
// the second pass, the first XMM registers hold something.
func (p *Planner) machineAt(pc addr.Virt, general []x86.Reg, vectors int) *machine {
	m := newMachine(pc, general)
	m.followsVectors = p.vectors
	for i := 0; p.vectors && i < vectors; i++ {
		origins(m.xmm[i][:]).fill(0, 16, origin{kind: ofVector, reg: x86.Reg(i)})
	}
	return m
}

// useVectors notes what an SSE instruction reads. It reports whether it writes its first operand.
//
// A read proves that a caller passes the register, so one that does not matter must not count.
// Compilers name any register where they want zeros, or do not care for a part of the result.
func (m *machine) useVectors(in *x86asm.Inst) (writes bool) {
	dst, src, name := in.Args[0], in.Args[1], strings.TrimSuffix(in.Op.String(), "_XMM")
	operation := name[:len(name)-2] // without SS, SD, PS or PD
	switch {
	case operation == "COMI" || operation == "UCOMI":
		m.use(in, dst)
		m.use(in, src)
		return false
	case slices.Contains([]string{"ADD", "SUB", "MUL", "DIV", "MIN", "MAX"}, operation):
		m.use(in, dst)
	case dst == src && !strings.HasPrefix(name, "CVT") && operation != "SQRT", strings.HasPrefix(name, "PUNPCK"):
		return true
	case slices.Contains([]string{"AND", "ANDN", "OR", "XOR", "CMP"}, operation):
		m.use(in, dst)
	}
	m.use(in, src)
	return true
}
