package cfi

// The DW_OP operations that call frame information may use.
const (
	opDeref      = 0x06
	opConst1u    = 0x08
	opConst8s    = 0x0f
	opConstu     = 0x10
	opConsts     = 0x11
	opDup        = 0x12
	opDrop       = 0x13
	opOver       = 0x14
	opPick       = 0x15
	opSwap       = 0x16
	opRot        = 0x17
	opAbs        = 0x19
	opAnd        = 0x1a
	opDiv        = 0x1b
	opMinus      = 0x1c
	opMod        = 0x1d
	opMul        = 0x1e
	opNeg        = 0x1f
	opNot        = 0x20
	opOr         = 0x21
	opPlus       = 0x22
	opPlusUconst = 0x23
	opShl        = 0x24
	opShr        = 0x25
	opShra       = 0x26
	opXor        = 0x27
	opBra        = 0x28
	opEq         = 0x29
	opGe         = 0x2a
	opGt         = 0x2b
	opLe         = 0x2c
	opLt         = 0x2d
	opNe         = 0x2e
	opSkip       = 0x2f
	opLit0       = 0x30
	opLit31      = 0x4f
	opBreg0      = 0x70
	opBreg31     = 0x8f
	opBregx      = 0x92
	opDerefSize  = 0x94
	opNop        = 0x96
)

// Real expressions have about ten operations, and no loops.
const (
	maxExpression = 256
	maxOperations = 1000
	maxDepth      = 32
)

type evaluator struct {
	code   cursor
	stack  [maxDepth]uint64
	depth  int
	status Status
}

// evaluate runs a DWARF expression on a stack that starts with initial.
func evaluate(expr string, regs *Regs, read func(uint64) (uint64, bool), initial ...uint64) (uint64, Status) {
	e := evaluator{code: cursor{data: []byte(expr)}}
	e.depth = copy(e.stack[:], initial)
	for n := 0; e.status == OK && e.code.more(); n++ {
		if n == maxOperations {
			return 0, BadCFI
		}
		e.execute(regs, read)
	}
	v := e.pop()
	if e.code.failed {
		return 0, BadCFI
	}
	if e.status != OK {
		return 0, e.status
	}
	return v, OK
}

// require records the first failure.
func (e *evaluator) require(ok bool, otherwise Status) bool {
	if !ok && e.status == OK {
		e.status = otherwise
	}
	return ok
}

func (e *evaluator) push(values ...uint64) {
	if e.require(e.depth+len(values) <= maxDepth, BadCFI) {
		e.depth += copy(e.stack[e.depth:], values)
	}
}

func (e *evaluator) pick(n int) uint64 {
	if !e.require(n < e.depth, BadCFI) {
		return 0
	}
	return e.stack[e.depth-1-n]
}

func (e *evaluator) pop() uint64 {
	v := e.pick(0)
	e.depth = max(e.depth-1, 0)
	return v
}

func (e *evaluator) execute(regs *Regs, read func(uint64) (uint64, bool)) {
	c := &e.code
	switch op := c.byte(); {
	case opLit0 <= op && op <= opLit31:
		e.push(uint64(op - opLit0))
	case opConst1u <= op && op <= opConst8s:
		if size := uint64(1) << ((op - opConst1u) / 2); op%2 == 0 {
			e.push(c.unsigned(size))
		} else {
			e.push(uint64(c.signed(size)))
		}
	case opBreg0 <= op && op <= opBreg31 || op == opBregx:
		column := uint64(op - opBreg0)
		if op == opBregx {
			column = c.uleb()
		}
		v, ok := regs.Get(tracked(column))
		e.require(ok, NoRegister)
		e.push(v + uint64(c.sleb()))
	case op == opDeref || op == opDerefSize:
		size := byte(8)
		if op == opDerefSize {
			size = c.byte()
		}
		at := e.pop()
		if e.require(e.status == OK && 1 <= size && size <= 8, BadCFI) && e.require(read != nil, NoMemory) {
			v, ok := read(at)
			e.require(ok, NoMemory)
			e.push(v & (^uint64(0) >> (64 - 8*size)))
		}
	case op == opSkip || op == opBra:
		distance := int(c.signed(2))
		if op == opSkip || e.pop() != 0 {
			if to := c.pos + distance; e.require(0 <= to && to <= len(c.data), BadCFI) {
				c.pos = to
			}
		}
	default:
		e.compute(op)
	}
}

// compute runs an operation that touches only the stack.
func (e *evaluator) compute(op byte) {
	switch op {
	case opNop:
	case opConstu:
		e.push(e.code.uleb())
	case opConsts:
		e.push(uint64(e.code.sleb()))
	case opDup:
		e.push(e.pick(0))
	case opOver:
		e.push(e.pick(1))
	case opPick:
		e.push(e.pick(int(e.code.byte())))
	case opDrop:
		e.pop()
	case opSwap:
		e.push(e.pop(), e.pop())
	case opRot:
		top, second, third := e.pop(), e.pop(), e.pop()
		e.push(top, third, second)
	case opAbs:
		v := int64(e.pop())
		e.push(uint64(max(v, -v)))
	case opNeg:
		e.push(-e.pop())
	case opNot:
		e.push(^e.pop())
	case opPlusUconst:
		e.push(e.pop() + e.code.uleb())
	default:
		b, a := e.pop(), e.pop()
		v, ok := binaryOp(op, a, b)
		e.require(ok, BadCFI)
		e.push(v)
	}
}

func binaryOp(op byte, a, b uint64) (uint64, bool) {
	x, y := int64(a), int64(b)
	switch op {
	case opAnd:
		return a & b, true
	case opOr:
		return a | b, true
	case opXor:
		return a ^ b, true
	case opPlus:
		return a + b, true
	case opMinus:
		return a - b, true
	case opMul:
		return a * b, true
	case opShl:
		return a << b, true
	case opShr:
		return a >> b, true
	case opShra:
		return uint64(x >> b), true
	case opDiv:
		if b != 0 {
			return uint64(x / y), true
		}
	case opMod:
		if b != 0 {
			return a % b, true
		}
	case opEq, opGe, opGt, opLe, opLt, opNe:
		if [...]bool{x == y, x >= y, x > y, x <= y, x < y, x != y}[op-opEq] {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}
