package capture

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file finds the result of a Rust function, in the way that rustcall.go finds its arguments. The evidence
// is which registers carry something across the return, and whether a parameter takes rdi.

// rustResults are the general registers in which LLVM returns values.
var rustResults = []x86.Reg{x86.AX, x86.DX, x86.CX}

// convention is what fits the evidence for Rust's or C's rules, with or without a hidden pointer.
type convention struct {
	params  [][]placement
	results []placement
}

// placeResult gives the portions of a result their registers. It reports false if there are too few.
func placeResult(w way) (pl placement, ok bool) {
	for _, p := range w {
		switch {
		case p.kind == portionIndirect:
			return pl.with(p, origin{kind: ofRegister, reg: x86.DI}), true
		case p.kind == portionFloat:
			pl = pl.with(p, origin{kind: ofVector, reg: x86.Reg(pl.after.floats)})
			pl.after.floats++
			continue
		}
		for start := int64(0); start < p.size; start += 8 {
			if pl.after.ints == len(rustResults) {
				return pl, false
			}
			pl = pl.with(portion{p.offset + start, min(p.size-start, 8), p.kind, p.flag}, origin{kind: ofRegister, reg: rustResults[pl.after.ints]})
			pl.after.ints++
		}
	}
	return pl, true
}

func (pl placement) hidden() bool {
	return len(pl.portions) > 0 && pl.portions[0].kind == portionIndirect
}

// uses reports whether a result has something in a register. With a hidden pointer, that may be in rax.
func (pl placement) uses(register origin) bool {
	if pl.hidden() {
		return register == origin{kind: ofRegister, reg: x86.AX}
	}
	return slices.ContainsFunc(pl.portions, func(p placed) bool { return p.at == register })
}

// conventions returns all that fit the evidence. It reports false if a type is not known.
func (c rustCall) conventions() (all []convention, ok bool) {
	t := c.d.Result.Strip()
	var carrying []origin
	if t.Kind != debuginfo.Void && t.Size() != 0 {
		carrying = c.carrying()
	}
	for _, extern := range []bool{false, true} {
		ways := []way{nil}
		if t.Kind != debuginfo.Void {
			ways = c.ways(t, extern, nil)
		}
		var byHidden [2][]placement
		for _, w := range ways {
			switch pl, ok := placeResult(w); {
			case !ok, slices.ContainsFunc(carrying, func(r origin) bool { return !pl.uses(r) }):
			case pl.hidden():
				byHidden[1] = append(byHidden[1], pl)
			// LLVM drops a hidden pointer only if nothing is stored through it.
			case len(w) > 0 || !c.inMemory(t, extern) || c.locatedIn(x86.DI) || !c.first().fills():
				byHidden[0] = append(byHidden[0], pl)
			}
		}
		for hidden, results := range byHidden {
			if len(results) == 0 {
				continue
			}
			if params, ok := c.combinations(extern, hidden == 1); ok {
				all = append(all, convention{params, results})
			}
		}
	}
	return all, len(all) > 0
}

// inMemory reports whether a type has no way to be returned in registers.
func (c rustCall) inMemory(t *debuginfo.Type, extern bool) bool {
	c.kept = true
	return !slices.ContainsFunc(c.ways(t, extern, nil), func(w way) bool {
		pl, ok := placeResult(w)
		return ok && !pl.hidden()
	})
}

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
	if c.kept {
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
		return r, inst, r.reg < sysvVectorResults && !(in.Map == 1 && in.Op&^1 == 0x2e) // not a comparison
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

// rustResult locates the result of a Rust function. With fromEntry, it may be behind the pointer that rdi was at the entry.
func (p *Planner) rustResult(fn *objfile.Func, d *debuginfo.Function, fromEntry bool) (st storage) {
	c := p.rustCall(fn, d)
	conventions, _ := c.conventions()
	var all []placement
	for _, conv := range conventions {
		all = append(all, conv.results...)
	}
	if len(all) > 0 && !slices.ContainsFunc(all, func(pl placement) bool { return !pl.hidden() }) {
		return c.behindHidden(fromEntry)
	}
	for i := 0; len(all) > 0 && i < len(all[0].portions); i++ {
		portion := all[0].portions[i]
		agreed := piece{start: portion.offset, size: portion.size, at: expr{reg: portion.at.reg, vector: portion.at.kind == ofVector}}
		for _, pl := range all {
			j := slices.IndexFunc(pl.portions, func(other placed) bool { return other.at == portion.at && other.offset == portion.offset })
			if j < 0 {
				agreed.size = 0
				break
			}
			agreed.size, agreed.flag = min(agreed.size, pl.portions[j].size), agreed.flag || pl.portions[j].flag
		}
		if agreed.size > 0 && (p.opts.Limits.Vectors || !agreed.at.vector) {
			st = append(st, agreed)
		}
	}
	return st
}

// behindHidden returns the storage of a result whose address the function gets in rdi. LLVM returns that in rax,
// but not from a function that it has rewritten.
func (c rustCall) behindHidden(fromEntry bool) storage {
	if c.kept {
		return inMemory(expr{reg: x86.AX})
	}
	t := c.first()
	for _, r := range []x86.Reg{x86.AX, x86.DI} {
		if t.atReturns.Has(r) {
			return inMemory(expr{reg: r})
		}
	}
	address := expr{hidden: true}
	if !fromEntry || c.opts.Limits.Check(address.arg(fetch.Word)) != nil || !c.jumpsKeepResult(c.fn, 0) {
		return nil
	}
	return inMemory(address)
}

// jumpsKeepResult reports whether each function that fn can jump to, and that may have a hidden pointer, gets
// fn's own. Such a function ends fn's call too, and a probe there knows only its rdi.
func (c rustCall) jumpsKeepResult(fn *objfile.Func, depth int) bool {
	t := c.trail(fn, x86.DI, 0, 0)
	return t.complete && depth <= maxCalleeDepth && !slices.ContainsFunc(t.jumps, func(j tailJump) bool {
		if j.keeps && j.to != nil && j.to != fn {
			return !c.jumpsKeepResult(j.to, depth+1)
		}
		return j.to != fn && !c.lacksHiddenPointer(j, depth+1) || j.to == fn && !j.keeps
	})
}

// lacksHiddenPointer reports whether a jump leads only to functions that have no result in memory, or are not Rust's.
func (c rustCall) lacksHiddenPointer(j tailJump, depth int) bool {
	if j.to == nil || depth > 2*maxCalleeDepth {
		return j.foreign
	}
	if d := c.describe(j.to); d != nil && d.Result.Size() > 8 {
		return false
	}
	t := c.trail(j.to, x86.DI, 0, 0)
	return t.complete && !slices.ContainsFunc(t.jumps, func(j tailJump) bool { return !c.lacksHiddenPointer(j, depth+1) })
}

// rustResultCapture plans a result that earlier releases did not show. It has no raw form for a pretty one to stand beside.
func (p *Planner) rustResultCapture(fn *objfile.Func, d *debuginfo.Function) Capture {
	st := p.rustResult(fn, d, true)
	return p.fit(p.opts.Limits.Results, func(b *builder) []value.Node {
		b.add(fetch.Register(x86.AX))
		n := nodeBuilder{builder: b, storage: st, nodesLeft: new(maxNodes), forms: prettyOnly}.build(d.Result, 0)
		if len(st) > 0 && st[0].at.hidden {
			n = choice(b.scalar("", value.FormUint, computed(st[0].at), 0, 64), when(0, 0, value.Node{}), n)
		}
		n.Name = resultName
		return []value.Node{n}
	})
}

// hasPlainResult reports whether a Rust function returns nothing, or what all conventions agree on: a number
// of at most 64 bits, or a pointer with a length.
func hasPlainResult(d *debuginfo.Function) bool {
	t := d.Result.Strip()
	_, pair := sequenceOf(t)
	return t.Size() <= 0 || pair && t.Size() == 16 || isScalar(t) && t.Size() <= 8
}
