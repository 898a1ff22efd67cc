package capture

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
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
		switch p.kind {
		case portionIndirect:
			return pl.with(p, origin{kind: ofRegister, reg: x86.DI}), true
		case portionFloat:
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
			case len(w) > 0 || !c.onlyInMemory(t, extern) || c.locatedIn(x86.DI) || !c.rdi().writes():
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

// onlyInMemory reports whether a type has no way to be returned in registers.
func (c rustCall) onlyInMemory(t *debuginfo.Type, extern bool) bool {
	c.asDeclared = true
	return !slices.ContainsFunc(c.ways(t, extern, nil), func(w way) bool {
		pl, ok := placeResult(w)
		return ok && !pl.hidden()
	})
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
	if c.asDeclared {
		return inMemory(expr{reg: x86.AX})
	}
	t := c.rdi()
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

// rustResultCapture plans any other result than a plain one. It has only the pretty form.
func (p *Planner) rustResultCapture(fn *objfile.Func, d *debuginfo.Function) Capture {
	st := p.rustResult(fn, d, true)
	return p.fitResults(func(b *builder) []value.Node {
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
