package capture

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file follows Go's "internal ABI specification", cmd/compile/abi-internal.md.

var goArgs = []x86.Reg{x86.AX, x86.BX, x86.CX, x86.DI, x86.SI, x86.R8, x86.R9, x86.R10, x86.R11}

const goFloatArgs = 15

type goAllocator struct {
	allocator
	steps int
}

// goSignature locates the parameters and the results of a Go function.
func (o *object) goSignature(d *debuginfo.Function) (params, results []variable) {
	var in, out []*debuginfo.Variable
	for _, v := range d.Params {
		switch {
		case !v.Result:
			in = append(in, v)
		case v.Name == "_" || !slices.ContainsFunc(out, func(o *debuginfo.Variable) bool { return o.Name == v.Name }):
			out = append(out, v) // the compiler lists some results twice
		}
	}
	a := goAllocator{allocator: allocator{withVectors: o.opts.Limits.Vectors}}
	reset := func() {
		if strings.Contains(d.Producer, "regabi") {
			a.ints, a.vectors = goArgs, goFloatArgs
		}
		a.stack = alignUp(a.stack, 8)
	}

	reset()
	sound := true
	dictionary := goDictionary(d, in)
	for i := 0; i <= len(in); i++ {
		if i == dictionary {
			a.word()
		}
		if i == len(in) {
			break
		}
		os, ok := a.assign(in[i].Type)
		sound = sound && ok && !goContradicts(in[i], os)
		if in[i].Name != ".dict" {
			params = append(params, variable{goName(in[i].Name, argName(len(params))), in[i].Type, os.storage()})
		}
	}
	reset()
	for i, v := range out {
		os, _ := a.assign(v.Type)
		name := resultName
		if len(out) > 1 {
			name = goName(v.Name, resultName+strconv.Itoa(i+1))
		}
		if !sound && len(os) > 0 && os[0].kind == ofMemory {
			os = nil
		}
		results = append(results, variable{name, v.Type, os.storage()})
	}
	if !sound {
		for i := range params {
			params[i].storage = nil
		}
	}
	return params, results
}

func goName(name, otherwise string) string {
	if name == "" || name == "_" || name[0] == '~' {
		return otherwise
	}
	return name
}

// goDictionary returns the position of the hidden parameter of a generic
// function that the debug data does not list, or -1. It follows the receiver.
func goDictionary(d *debuginfo.Function, params []*debuginfo.Variable) int {
	listed := slices.ContainsFunc(params, func(v *debuginfo.Variable) bool { return v.Name == ".dict" })
	end := strings.LastIndexByte(d.Name, ']')
	if listed || !strings.Contains(d.Name, "[go.shape.") || strings.HasPrefix(d.Name, "type:") {
		return -1
	}
	switch rest := strings.TrimPrefix(d.Name[end+1:], ")"); {
	case rest == "":
		return 0
	case strings.Count(rest, ".") == 1 && !isGoClosure(rest[1:]):
		return 1
	}
	return -1
}

func isGoClosure(name string) bool {
	stem := strings.TrimRight(name, "0123456789")
	return stem != name && (stem == "func" || stem == "gowrap" || stem == "deferwrap")
}

// goContradicts reports whether the debug data puts a one-word parameter in another register.
// Larger parameters are not compared, because their locations are too often wrong.
func goContradicts(v *debuginfo.Variable, os origins) bool {
	pieces := v.EntryLocation().Pieces
	if len(os) == 0 || len(os) > 8 || len(pieces) != 1 || !isScalar(v.Type.Strip()) {
		return false
	}
	p := pieces[0]
	return p.Kind == debuginfo.InRegister && p.Reg < int(x86.IP) && os[0] != origin{kind: ofRegister, reg: x86.Reg(p.Reg)}
}

// word reserves the register or stack slot of one pointer.
func (a *goAllocator) word() {
	if len(a.ints) > 0 {
		a.register()
	} else {
		a.push(8, 8)
	}
}

func (a *goAllocator) assign(t *debuginfo.Type) (origins, bool) {
	os, size := newOrigins(t), t.Size()
	if size < 0 || size > 1<<24 || a.stack > 1<<24 {
		a.ints, a.stack = nil, 1<<25
		return nil, false
	}
	before := a.allocator
	if a.steps = 0; size > 0 && a.registers(t, 0, os) {
		return os, true
	}
	a.allocator = before
	start := alignUp(a.stack, min(max(t.Align(), 1), 8))
	a.stack = start + size
	os.fill(0, whole, origin{kind: ofMemory, reg: x86.SP, offset: int32(8 + start)})
	return os, true
}

// registers gives each number in t a register of its own, if there are enough.
func (a *goAllocator) registers(declared *debuginfo.Type, offset int64, os origins) bool {
	t := declared.Strip()
	switch a.steps++; {
	case a.steps > 1024:
		return false
	case t.Kind == debuginfo.Struct:
		return !slices.ContainsFunc(t.Members(), func(m debuginfo.Member) bool {
			return !a.registers(m.Type, offset+m.Offset, os)
		})
	case t.Kind == debuginfo.Array:
		return t.Count == 0 || t.Count == 1 && a.registers(t.Elem(), offset, os)
	case t.Encoding == debuginfo.EncFloat:
		os.fill(offset, t.Size(), a.float())
	case t.Encoding == debuginfo.EncComplexFloat:
		os.fill(offset, t.Size()/2, a.float())
		os.fill(offset+t.Size()/2, t.Size()/2, a.float())
	case len(a.ints) == 0:
		return false
	default:
		os.fill(offset, t.Size(), a.register())
	}
	return a.vectors >= 0
}

// float takes the next XMM register.
func (a *goAllocator) float() origin {
	r := x86.Reg(goFloatArgs - a.vectors)
	if a.vectors--; !a.withVectors || a.vectors < 0 {
		return origin{}
	}
	return origin{kind: ofVector, reg: r}
}
