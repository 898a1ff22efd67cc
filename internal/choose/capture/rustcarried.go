package capture

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file finds the registers that carry a Rust function's result: those that its callers read after
// the call, and those that it sets for no other purpose.

// carrying returns the registers that are seen to carry something across the function's return.
func (c rustCall) carrying() (registers []origin) {
	for _, after := range c.references().calls[c.fn.Entry()] {
		if caller := c.file.FuncAt(after); caller != nil {
			for r := range c.machineAt(after, sysvResults, sysvVectorResults).explore(c.file, caller, maxAfterCalls).read {
				if r.inRegister() {
					registers = append(registers, r)
				}
			}
		}
	}
	// Code may set a register for no purpose, as black_box does. So this only tells apart the ways of a
	// result that is known to be there.
	if c.asDeclared {
		registers = append(registers, c.leftBehind(c.fn, 0)...)
	}
	return registers
}

// leftBehind returns the registers that fn sets only to return them. It also looks into the functions
// whose result fn passes on.
func (c rustCall) leftBehind(fn *objfile.Func, depth int) (registers []origin) {
	body, err := c.flow().Body(fn)
	if err != nil {
		return nil
	}
	for i := range body.Insts {
		in := &body.Insts[i]
		if callee := c.callee(in); callee != nil && depth < maxCalleeDepth && (in.Role == flow.Leaves || c.onlyReturned(body, i, origin{kind: ofRegister, reg: x86.AX})) {
			if d := c.describe(callee); d != nil && d.Result.Name == c.d.Result.Name {
				registers = append(registers, slices.DeleteFunc(c.leftBehind(callee, depth+1), func(r origin) bool {
					return in.Role == flow.Calls && !c.onlyReturned(body, i, r)
				})...)
			}
		}
		if r, _, ok := c.sets(in); ok && !slices.Contains(registers, r) && c.onlyReturned(body, i, r) {
			registers = append(registers, r)
		}
	}
	return registers
}

// registerOf returns the register that an operand names, or the zero origin.
func registerOf(a x86asm.Arg) origin {
	if r, _, size := x86.General(a); size > 0 {
		return origin{kind: ofRegister, reg: r}
	}
	if r, _ := a.(x86asm.Reg); isXMM(a) {
		return origin{kind: ofVector, reg: x86.Reg(r - x86asm.X0)}
	}
	return origin{}
}

// sets returns the register for results that an instruction writes, if that is its only purpose.
func (c rustCall) sets(in *flow.Inst) (r origin, inst x86asm.Inst, ok bool) {
	inst, ok = in.Operands(c.file.Bytes(in.Addr, x86.MaxLen))
	r = registerOf(inst.Args[0])
	switch {
	case !ok || r.kind == nowhere || inst.Args[1] == x86asm.RSP || in.Lea() && (in.Base == x86.SP || in.Base == x86.BP):
		return r, inst, false
	case r.kind == ofVector:
		return r, inst, r.reg < sysvVectorResults && (in.Map != 1 || in.Op&^1 != 0x2e) // not a comparison
	}
	_, _, constant := in.Constant()
	moves := slices.Contains([]x86asm.Op{x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.LEA}, inst.Op)
	return r, inst, slices.Contains(sysvResults, r.reg) && (moves || constant || in.Map == 1 && (in.Op>>4 == 4 || in.Op>>4 == 9)) // cmovcc, setcc
}

// onlyReturned reports whether what Insts[start] writes to a register reaches a ret, and is read on no path.
func (c rustCall) onlyReturned(body *flow.Body, start int, r origin) (returned bool) {
	queue, _ := body.Successors(start)
	for n := 0; n < len(queue); n++ {
		in := &body.Insts[queue[n]]
		written, inst, sets := c.sets(in)
		named := slices.ContainsFunc(inst.Args[:], func(a x86asm.Arg) bool { return registerOf(a) == r })
		_, moves := in.Grows()
		switch {
		case in.Role == flow.Returns:
			returned = true
		case n > 2*maxAfterCalls, in.Role != flow.Stays, r.kind == ofRegister && in.Mem && (in.Base == r.reg || in.Index == r.reg):
			return false
		case sets && written == r && registerOf(inst.Args[1]) != r:
			continue
		case named, inst.Op == 0:
			return false
		case !moves && !in.Jumps() && (!body.Effects(in).Known || r.kind == ofRegister && body.Effects(in).Writes&x86.Regs(x86.AX, x86.DX) != 0 && !namesResultRegister(inst)):
			return false // it has operands that it does not name
		}
		next, _ := body.Successors(queue[n])
		for _, i := range next {
			if !slices.Contains(queue, i) {
				queue = append(queue, i)
			}
		}
	}
	return returned
}

// namesResultRegister reports whether an instruction with two or more operands has rax or rdx as its first.
func namesResultRegister(inst x86asm.Inst) bool {
	r := registerOf(inst.Args[0])
	return r.kind == ofRegister && slices.Contains(sysvResults, r.reg) && inst.Args[1] != nil && inst.Op != x86asm.CMPXCHG
}
