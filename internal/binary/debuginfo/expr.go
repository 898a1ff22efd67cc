package debuginfo

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// DW_OP_*.
const (
	opAddr               = 0x03
	opDeref              = 0x06
	opConst1u            = 0x08
	opConst8s            = 0x0f
	opConstu             = 0x10
	opConsts             = 0x11
	opDup                = 0x12
	opPick               = 0x15
	opAnd                = 0x1a
	opMinus              = 0x1c
	opNeg                = 0x1f
	opNot                = 0x20
	opPlus               = 0x22
	opPlusUconst         = 0x23
	opShl                = 0x24
	opShr                = 0x25
	opShra               = 0x26
	opBra                = 0x28
	opSkip               = 0x2f
	opLit0               = 0x30
	opReg0               = 0x50
	opBreg0              = 0x70
	opRegx               = 0x90
	opFbreg              = 0x91
	opBregx              = 0x92
	opPiece              = 0x93
	opDerefSize          = 0x94
	opNop                = 0x96
	opFormTLSAddress     = 0x9b
	opCallFrameCFA       = 0x9c
	opBitPiece           = 0x9d
	opImplicitValue      = 0x9e
	opStackValue         = 0x9f
	opImplicitPointer    = 0xa0
	opAddrx              = 0xa1
	opConstx             = 0xa2
	opEntryValue         = 0xa3
	opConstType          = 0xa4
	opRegvalType         = 0xa5
	opDerefType          = 0xa6
	opConvert            = 0xa8
	opReinterpret        = 0xa9
	opGNUPushTLSAddress  = 0xe0
	opGNUUninit          = 0xf0
	opGNUImplicitPointer = 0xf2
	opGNUEntryValue      = 0xf3
	opGNUConstType       = 0xf4
	opGNURegvalType      = 0xf5
	opGNUDerefType       = 0xf6
	opGNUConvert         = 0xf7
	opGNUReinterpret     = 0xf9
	opGNUParameterRef    = 0xfa
	opGNUAddrIndex       = 0xfb
	opGNUConstIndex      = 0xfc
)

// Bounds on what a damaged expression can ask for.
const (
	maxExpression = 4096
	maxPieceSize  = 1 << 30
	maxRegister   = 255
)

// evaluator runs a location expression symbolically: it finds how to compute a location, not an address.
type evaluator struct {
	unit      *dw.Unit
	frameBase func() Piece // nil where there is none

	// The state of the piece being read.
	stack []term
	done  *Piece // set once an operation has said what the piece is
}

// term is a number on the stack: a constant, in Offset, or the number of a Computed or Sliced piece.
type term struct {
	Piece
	constant bool
}

// pieces returns at least one piece.
func (e *evaluator) pieces(expr []byte) []Piece {
	if len(expr) > maxExpression {
		return unavailable()
	}
	var pieces []Piece
	b := dw.NewBuf(expr, 0)
	for b.Len() > 0 {
		op := b.Byte()
		if op != opPiece && op != opBitPiece {
			if !e.step(op, &b) {
				return unavailable()
			}
			continue
		}
		size := b.ULEB()
		if op == opBitPiece {
			if size%8 != 0 {
				return unavailable()
			}
			if size /= 8; b.ULEB() != 0 {
				e.giveUp()
			}
		}
		if size > maxPieceSize {
			return unavailable()
		}
		// Go describes fields of no size, and a Size of 0 would mean the whole.
		if p := e.finish(); size > 0 {
			p.Size = int64(size)
			pieces = append(pieces, p)
		}
	}
	switch {
	case b.Bad():
		return unavailable()
	case pieces == nil:
		return []Piece{e.finish()}
	}
	return pieces
}

// finish returns the piece that has been read, and starts the next.
func (e *evaluator) finish() Piece {
	defer func() { e.stack, e.done = e.stack[:0], nil }()
	if e.done != nil {
		return *e.done
	}
	if len(e.stack) == 0 {
		return Piece{Kind: Unavailable}
	}
	t := e.pop()
	if t.constant || t.Kind == Sliced {
		return Piece{Kind: Unavailable}
	}
	t.Kind = InMemory
	return t.Piece
}

// giveUp makes the piece unavailable, whatever follows.
func (e *evaluator) giveUp() { e.done = &Piece{Kind: Unavailable} }

func (e *evaluator) setPiece(p Piece) {
	if e.done == nil {
		e.done = &p
	}
}

func (e *evaluator) push(p Piece) { e.stack = append(e.stack, term{Piece: p}) }

func (e *evaluator) pushConst(n int64) { e.stack = append(e.stack, term{Piece{Offset: n}, true}) }

func (e *evaluator) pop() term {
	if len(e.stack) == 0 {
		e.giveUp()
		return term{}
	}
	t := e.stack[len(e.stack)-1]
	e.stack = e.stack[:len(e.stack)-1]
	return t
}

func register(n uint64) int { return int(min(n, maxRegister)) }

// step runs one operation. It reports false if the end of its operands is unknown.
func (e *evaluator) step(op byte, b *dw.Buf) bool {
	if op == opNop {
		return true
	}
	if e.done != nil {
		e.giveUp() // only a piece may follow a register or a value
	}
	switch {
	case op >= opLit0 && op < opReg0:
		e.pushConst(int64(op - opLit0))
	case op >= opReg0 && op < opBreg0:
		e.setPiece(Piece{Kind: InRegister, Reg: int(op - opReg0)})
	case op >= opBreg0 && op < opRegx:
		e.push(Piece{Reg: int(op - opBreg0), Offset: b.SLEB()})
	case op >= opConst1u && op <= opConst8s:
		if size := 1 << ((op - opConst1u) / 2); op%2 == 0 {
			e.pushConst(int64(b.Uint(size)))
		} else {
			e.pushConst(b.Int(size))
		}
	default:
		return e.load(op, b) || e.compute(op, b) || e.slice(op, b) || e.skipUnsupported(op, b)
	}
	return true
}

// load runs op if it is one that names a number or a location.
func (e *evaluator) load(op byte, b *dw.Buf) bool {
	switch op {
	case opConstu:
		e.pushConst(int64(b.ULEB()))
	case opConsts:
		e.pushConst(b.SLEB())
	case opAddr:
		e.pushStatic(b.Uint(8))
	case opAddrx, opGNUAddrIndex:
		a, _ := e.unit.Address(b.ULEB())
		e.pushStatic(a)
	case opRegx:
		e.setPiece(Piece{Kind: InRegister, Reg: register(b.ULEB())})
	case opBregx:
		e.push(Piece{Reg: register(b.ULEB()), Offset: b.SLEB()})
	case opCallFrameCFA:
		e.push(Piece{Base: BaseCFA})
	case opFbreg:
		var base Piece
		if e.frameBase != nil {
			base = e.frameBase()
		}
		if base.Kind == Unavailable {
			e.giveUp()
		}
		base.Offset += b.SLEB()
		e.push(base)
	case opImplicitValue:
		e.setPiece(Piece{Kind: Constant, Bytes: bytes.Clone(b.Bytes(b.ULEB()))})
	case opEntryValue, opGNUEntryValue:
		inner := b.Bytes(b.ULEB())
		if len(inner) != 1 || inner[0] < opReg0 || inner[0] >= opBreg0 {
			e.giveUp()
			break
		}
		e.push(Piece{Base: BaseEntry, Reg: int(inner[0] - opReg0)})
	default:
		return false
	}
	return true
}

func (e *evaluator) pushStatic(address uint64) {
	if dw.Discarded(address) {
		e.giveUp()
	}
	e.push(Piece{Base: BaseStatic, Offset: int64(address)})
}

// compute runs op if it is one that works on the stack and that a term can express.
func (e *evaluator) compute(op byte, b *dw.Buf) bool {
	switch op {
	case opDup:
		t := e.pop()
		e.stack = append(e.stack, t, t)
	case opPlusUconst:
		e.pushConst(int64(b.ULEB()))
		e.arithmetic(opPlus)
	case opPlus, opMinus, opShl:
		e.arithmetic(op)
	case opNeg, opNot:
		t := e.pop()
		if !t.constant {
			e.giveUp()
		}
		if op == opNot {
			t.Offset++
		}
		e.pushConst(-t.Offset)
	case opDeref, opDerefSize:
		t := e.pop()
		if op == opDerefSize && b.Byte() != 8 || t.constant || t.Kind == Sliced {
			e.giveUp()
		}
		t.Derefs, t.Offset = append(slices.Clip(t.Derefs), t.Offset), 0
		e.push(t.Piece)
	case opStackValue:
		t := e.pop()
		if t.constant {
			t.Piece = Piece{Kind: Constant, Bytes: binary.LittleEndian.AppendUint64(nil, uint64(t.Offset))}
		} else if t.Kind != Sliced {
			t.Kind = Computed
		}
		e.setPiece(t.Piece)
	default:
		return false
	}
	return true
}

func (e *evaluator) arithmetic(op byte) {
	right, left := e.pop(), e.pop()
	if op == opPlus && left.constant {
		left, right = right, left
	}
	switch {
	case !right.constant, left.Kind == Sliced, op == opShl && !left.constant:
		e.giveUp()
	case op == opPlus:
		left.Offset += right.Offset
	case op == opMinus:
		left.Offset -= right.Offset
	default:
		left.Offset <<= uint64(right.Offset)
	}
	e.stack = append(e.stack, left)
}

// skipUnsupported makes the piece unavailable and skips the operands of op, so that the other
// pieces are still found. It reports false if it does not know op's operands.
func (e *evaluator) skipUnsupported(op byte, b *dw.Buf) bool {
	switch op {
	case opFormTLSAddress, opGNUPushTLSAddress, opGNUUninit:
	case opConstx, opGNUConstIndex: // a constant that the linker relocates is an offset in thread-local storage
		b.ULEB()
	case opImplicitPointer, opGNUImplicitPointer:
		b.Skip(uint64(e.unit.RefAddrSize()))
		b.SLEB()
	case opGNUParameterRef:
		b.Skip(4)
	case opPick:
		b.Skip(1)
	case opBra, opSkip:
		b.Skip(2)
	case opReinterpret, opGNUReinterpret:
		b.ULEB()
	case opRegvalType, opGNURegvalType:
		b.ULEB()
		b.ULEB()
	case opDerefType, opGNUDerefType:
		b.Skip(1)
		b.ULEB()
	case opConstType, opGNUConstType:
		b.ULEB()
		b.Skip(b.Uint(1))
	default:
		if op < opDup || op > opSkip { // the rest of the stack machine has no operands
			return false
		}
	}
	e.giveUp()
	return true
}
