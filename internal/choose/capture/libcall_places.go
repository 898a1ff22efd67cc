package capture

import (
	"math"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/prototype"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file says where the values of a prototype are, and when they can be trusted to be there.

// prototypeCall builds the nodes of one call, at its entry or at its return.
type prototypeCall struct {
	*builder
	f      *prototype.Function
	params []storage
	rest   placer  // for what follows them
	result storage // nil at the entry
	// guards must hold for the fetches of the value that is being built to mean anything.
	guards []value.Test
}

func newPrototypeCall(b *builder, f *prototype.Function) *prototypeCall {
	c := &prototypeCall{builder: b, f: f, rest: placer{allocator: allocator{ints: sysvArgs, vectors: sysvVectorArgs, withVectors: b.opts.Limits.Vectors}}}
	if result := classifyPrototype(f.Result.Type); result.unsure {
		c.rest.lost = true
	} else if result.hidden() {
		c.rest.register()
	}
	for _, v := range f.Params {
		c.params = append(c.params, c.rest.place(v.Type))
	}
	return c
}

// returned changes to the state at the return. Of the arguments, only those in integer registers can be known there.
func (c *prototypeCall) returned(withArguments bool) {
	c.result = sysvResult(classifyPrototype(c.f.Result.Type), c.opts.Limits.Vectors)
	for i, st := range c.params {
		if c.params[i] = nil; withArguments && len(st) == 1 && !st[0].memory && !st[0].at.vector {
			c.params[i] = computed(expr{reg: st[0].at.reg, entry: true})
		}
	}
}

// classifyPrototype is like classify for the type of a prototype.
func classifyPrototype(t *prototype.Type) (p passing) {
	switch {
	case t.Kind == prototype.Void:
	case t.Align == 0 || t.Kind == prototype.Array:
		p.unsure = true
	case t.Size > 16:
		p.classes[0] = classMemory
	default:
		p.addPrototype(t, 0)
	}
	return p
}

func (p *passing) addPrototype(t *prototype.Type, offset int64) {
	if p.steps++; p.steps > 1024 {
		p.unsure = true
		return
	}
	switch {
	case t.Kind == prototype.Struct || t.Kind == prototype.Union:
		for _, m := range t.Members {
			p.addPrototype(m.Type, offset+m.Offset)
		}
		p.unsure = p.unsure || t.Align > 8 && len(t.Members) > 1 // a union with a long double
	case t.Kind == prototype.Array:
		for i := range t.Count {
			p.addPrototype(t.Elem, offset+i*t.Elem.Size)
		}
	case t.Kind == prototype.Float && t.Size == 16:
		p.merge(8*offset, 128, classX87)
	case t.Kind == prototype.Float:
		p.merge(8*offset, 8*t.Size, classSSE)
	default:
		p.merge(8*offset, 8*t.Size, classInteger)
	}
}

// placer hands out the places of arguments.
type placer struct {
	allocator
	lost bool // it is not known how an earlier one is passed
}

// maxStackBytes is how much of the stack is searched for arguments.
const maxStackBytes = 512

func (a *placer) place(t *prototype.Type) (st storage) {
	p := classifyPrototype(t)
	if a.lost = a.lost || p.unsure || a.stack > maxStackBytes; a.lost {
		return nil
	}
	if p.memory() || p.count(classX87) > 0 || p.count(classInteger) > len(a.ints) || p.count(classSSE) > a.vectors {
		return inMemory(expr{reg: x86.SP, offset: int64(a.push(t.Size, t.Align).offset)})
	}
	for i, c := range p.classes {
		switch c {
		case classInteger:
			st = append(st, piece{start: 8 * int64(i), size: 8, at: expr{reg: a.register().reg}})
		case classSSE:
			if o := a.vector(); o.kind == ofVector {
				st = append(st, piece{start: 8 * int64(i), size: 8, at: expr{vector: true, reg: o.reg}})
			}
		}
	}
	return st
}

const (
	maxWord      = math.MaxUint64
	unknownEntry = 1 << 63 // what fetch.FromEntry yields where the engine does not know
)

// guard notes what must hold for the first bytes of an argument to have been fetched. It returns their storage, or nil.
func (c *prototypeCall) guard(st storage, size int64) storage {
	var test value.Test
	switch {
	case len(st) == 1 && st[0].at.entry:
		bits, ok := c.number(st[0].at, 0, 64)
		if !ok {
			return nil
		}
		test = value.Test{Bits: bits, Ranges: [][2]uint64{{unknownEntry + 1, unknownEntry - 1}}}
	case len(st) == 1 && st[0].memory && st[0].at.reg == x86.SP && c.tellsOutcomes():
		// A prototype may be wrong and a format may have few arguments, so the stack may end before they do.
		var stack value.Node
		first := expr{reg: x86.SP, offset: 8}
		end := st[0].at.offset - first.offset + min(size, maxValueBytes)
		if !c.addData(&stack, first, int(end), blockType) || stack.Outcome == 0 {
			return nil
		}
		test = value.Test{Bits: value.Bits{Fetch: stack.Outcome - 1, Shift: 32, Width: 32}, Ranges: [][2]uint64{{uint64(end), math.MaxUint32}}}
	default:
		return st
	}
	if !slices.ContainsFunc(c.guards, func(t value.Test) bool { return t.Bits == test.Bits && t.Ranges[0] == test.Ranges[0] }) {
		c.guards = append(c.guards, test)
	}
	return st
}

// guarded returns a node that is n if the guards hold, and otherwise unknown.
func (c *prototypeCall) guarded(n value.Node) value.Node {
	if len(c.guards) == 0 || !known(n) {
		return n
	}
	return value.Node{Form: value.FormIf, Tests: c.guards, Nodes: []value.Node{n, {}}}
}

// operand returns the node of the number that an annotation names.
func (c *prototypeCall) operand(name string) value.Node {
	t, st := c.f.Result.Type, c.result
	if name != prototype.Result {
		i := c.f.Find(name)
		t = c.f.Params[i].Type
		st = c.guard(c.params[i], t.Size)
	}
	if t.Signed() {
		return c.scalar("", value.FormInt, st, 0, 8*t.Size)
	}
	return c.scalar("", value.FormUint, st, 0, 8*t.Size)
}

// where returns a node that is n if a condition holds, and is otherwise left out.
func (c *prototypeCall) where(condition *prototype.Condition, n value.Node) value.Node {
	operand := c.operand(condition.Name)
	if len(operand.Bits) != 1 {
		return value.Node{}
	}
	test := value.Test{Bits: operand.Bits[0], Mask: condition.Mask}
	mask := uint64(maxWord) >> (64 - test.Bits.Width)
	for _, r := range condition.Ranges {
		test.Ranges = append(test.Ranges, [2]uint64{uint64(r[0]) & mask, uint64(r[1]) & mask})
	}
	return onlyIf(test, n)
}

func onlyIf(test value.Test, n value.Node) value.Node {
	if !known(n) {
		return n
	}
	return value.Node{Form: value.FormIf, Tests: []value.Test{test}, Nodes: []value.Node{n}}
}
