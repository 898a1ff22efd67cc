package x86

import (
	"encoding/binary"
)

// MaxLen is the length of the longest instruction.
const MaxLen = 15

// What follows each opcode:
//
//	.  nothing     m  ModRM              x  invalid, or a prefix
//	b  imm8        B  ModRM, imm8        g  ModRM, and for test an immediate
//	z  imm16/32    Z  ModRM, imm16/32    v  imm16/32/64
//	w  imm16       D  ModRM, imm32       o  an address
//	d  rel32       W  ModRM, imm16       e  imm16, imm8
const (
	oneByteForms = "" +
		"mmmmbzxxmmmmbzxx" + // 00
		"mmmmbzxxmmmmbzxx" + // 10
		"mmmmbzxxmmmmbzxx" + // 20
		"mmmmbzxxmmmmbzxx" + // 30
		"xxxxxxxxxxxxxxxx" + // 40
		"................" + // 50
		"xxxmxxxxzZbB...." + // 60
		"bbbbbbbbbbbbbbbb" + // 70
		"BZxBmmmmmmmmmmmm" + // 80
		"..........x....." + // 90
		"oooo....bz......" + // a0
		"bbbbbbbbvvvvvvvv" + // b0
		"BBw.xxBZe.w..bx." + // c0
		"mmmmxxx.mmmmmmmm" + // d0
		"bbbbbbbbddxb...." + // e0
		"x.xx..gg......mm" //   f0
	twoByteForms = "" +
		"mmmmx.....x.xm.B" + // 00
		"mmmmmmmmmmmmmmmm" + // 10
		"xxxxxxxxmmmmmmmm" + // 20
		"......x.xxxxxxxx" + // 30
		"mmmmmmmmmmmmmmmm" + // 40
		"mmmmmmmmmmmmmmmm" + // 50
		"mmmmmmmmmmmmmmmm" + // 60
		"BBBBmmm.mmxxmmmm" + // 70
		"dddddddddddddddd" + // 80
		"mmmmmmmmmmmmmmmm" + // 90
		"...mBmmm...mBmmm" + // a0
		"mmmmmmmmmmBmmmmm" + // b0
		"mmBmBBBm........" + // c0
		"mmmmmmmmmmmmmmmm" + // d0
		"mmmmmmmmmmmmmmmm" + // e0
		"mmmmmmmmmmmmmmmm" //   f0
)

// registers maps the numbers in instructions to DWARF's.
var registers = [16]Reg{
	AX, CX, DX, BX, SP, BP, SI, DI,
	R8, R9, R10, R11, R12, R13, R14, R15,
}

var prefixOf = [256]Prefixes{
	0x66: PrefixOpSize, 0x67: PrefixAddrSize, 0xf0: PrefixLock, 0xf2: PrefixRepne, 0xf3: PrefixRep,
	0x26: PrefixSegment, 0x2e: PrefixSegment, 0x36: PrefixSegment, 0x3e: PrefixSegment,
	0x64: PrefixFS, 0x65: PrefixGS,
}

// window is longer than any instruction, so that decoding can read past the end of one without
// bounds checks.
type window [32]byte

// Decode decodes the instruction at the start of code. It reports false if there is none.
func (in *Inst) Decode(code []byte) bool {
	if len(code) >= len(window{}) {
		return in.decode((*window)(code))
	}
	var padded window
	copy(padded[:], code)
	return in.decode(&padded) && int(in.Len) <= len(code)
}

func (in *Inst) decode(b *window) bool {
	*in = Inst{Reg: NoReg, RM: NoReg, Base: NoReg, Index: NoReg, vvvv: NoReg}
	n := 0
	for ; n < MaxLen; n++ {
		if p := prefixOf[b[n]]; p != 0 {
			in.Prefixes |= p
			in.REX = 0 // REX counts only directly before the opcode
		} else if b[n]&0xf0 == 0x40 {
			in.REX = b[n]
		} else {
			break
		}
	}

	var form byte
	switch op := b[n]; {
	case op == 0x0f:
		n, form = in.escape(b, n+1)
	case op == 0xc4, op == 0xc5, op == 0x62, op == 0x8f && b[n+1]&0x1f >= 8:
		n, form = in.vector(b, n)
	default:
		in.Op, form = op, oneByteForms[op]
		n++
		if row := op & 0xf8; row == 0x50 || row == 0x58 || row == 0x90 || row == 0xb8 {
			in.Reg = registers[op&7|in.REX&1<<3]
		}
	}
	in.Wide = in.REX&8 != 0
	switch form {
	case 'x':
		return false
	case 'm', 'B', 'Z', 'D', 'W', 'g':
		n = in.modRM(b, n)
	}

	size := in.immediateSize(form)
	if size < 0 || n+size > MaxLen {
		return false
	}
	switch size {
	case 1:
		in.Imm = int64(int8(b[n]))
	case 2, 3:
		in.Imm = int64(int16(binary.LittleEndian.Uint16(b[n:])))
	case 4:
		in.Imm = int64(int32(binary.LittleEndian.Uint32(b[n:])))
	case 8:
		in.Imm = int64(binary.LittleEndian.Uint64(b[n:]))
	}
	in.Len = uint8(n + size)
	return in.Encoding != Legacy || in.findFlow()
}

// escape decodes the opcode that follows 0f.
func (in *Inst) escape(b *window, n int) (next int, form byte) {
	switch b[n] {
	case 0x38:
		in.Map, in.Op = 2, b[n+1]
		return n + 2, 'm'
	case 0x3a:
		in.Map, in.Op = 3, b[n+1]
		return n + 2, 'B'
	}
	in.Map, in.Op = 1, b[n]
	if in.Op == 0x78 && in.Prefixes&(PrefixOpSize|PrefixRepne) != 0 {
		return n + 1, 'W' // extrq, insertq
	}
	return n + 1, twoByteForms[in.Op]
}

// vector decodes a VEX, EVEX or XOP prefix and the opcode after it.
func (in *Inst) vector(b *window, n int) (next int, form byte) {
	if in.REX != 0 || in.Prefixes&(PrefixOpSize|PrefixLock|PrefixRep|PrefixRepne) != 0 {
		return n, 'x'
	}
	first, last := b[n+1], b[n+2]
	in.REX = ^first>>5 | last>>7<<3
	switch b[n] {
	case 0xc5:
		in.Encoding, in.Map, in.REX, last = VEX, 1, ^first>>5&4, first
		n += 2
	case 0xc4:
		in.Encoding, in.Map = VEX, first&0x1f
		n += 3
	case 0x8f:
		in.Encoding, in.Map = XOP, first&0x1f
		n += 3
	default:
		// The bits that are fixed here name APX's extra registers.
		if first&8 != 0 || last&4 == 0 {
			return n, 'x'
		}
		in.Encoding, in.Map = EVEX, first&7
		n += 4
	}
	in.vvvv = registers[^last>>3&0xf]
	in.Prefixes |= [4]Prefixes{0, PrefixOpSize, PrefixRep, PrefixRepne}[last&3]
	in.Op = b[n]
	return n + 1, in.vectorForm()
}

func (in *Inst) vectorForm() byte {
	switch {
	case in.Encoding == XOP:
		if in.Map <= 10 {
			return "BmD"[in.Map-8]
		}
	case in.Map == 1 && in.Op == 0x77 && in.Encoding == VEX:
		return '.' // vzeroupper, vzeroall
	case in.Map == 1 && in.Op >= 0x70 && in.Op <= 0x73, in.Map == 3,
		in.Map == 1 && (in.Op == 0xc2 || in.Op >= 0xc4 && in.Op <= 0xc6):
		return 'B'
	case in.Map == 1, in.Map == 2, in.Encoding == EVEX && (in.Map == 5 || in.Map == 6):
		return 'm'
	}
	return 'x'
}

func (in *Inst) modRM(b *window, n int) (next int) {
	mod, rm := b[n]>>6, b[n]&7
	in.ModRM, in.Digit = uint8(n), b[n]>>3&7
	in.Reg = registers[in.Digit|in.REX&4<<1]
	n++
	if mod == 3 {
		in.RM = registers[rm|in.REX&1<<3]
		return n
	}
	in.Mem = true
	base, noBase := rm, IP
	if rm == 4 {
		sib := b[n]
		n++
		if index := registers[sib>>3&7|in.REX&2<<2]; index != SP {
			in.Index, in.Scale = index, 1<<(sib>>6)
		}
		base, noBase = sib&7, NoReg
	}
	in.Base = registers[base|in.REX&1<<3]
	if mod == 0 && base == 5 {
		in.Base, mod = noBase, 2
	}
	switch mod {
	case 1:
		in.Disp = int32(int8(b[n]))
		n++
	case 2:
		in.Disp = int32(binary.LittleEndian.Uint32(b[n:]))
		n += 4
	}
	return n
}

// immediateSize returns -1 where processors disagree.
func (in *Inst) immediateSize(form byte) int {
	if form == '.' || form == 'm' {
		return 0
	}
	operand := 4
	if in.Prefixes&PrefixOpSize != 0 && !in.Wide {
		operand = 2
	}
	switch form {
	case 'b', 'B':
		return 1
	case 'w', 'W':
		return 2
	case 'e':
		return 3
	case 'D':
		return 4
	case 'd':
		if operand == 2 { // rel16 on AMD, rel32 on Intel
			return -1
		}
	case 'v':
		if in.Wide {
			return 8
		}
	case 'o':
		if in.Prefixes&PrefixAddrSize != 0 {
			return 4
		}
		return 8
	case 'g':
		if in.Digit > 1 {
			return 0
		} else if in.Op == 0xf6 {
			return 1
		}
	}
	return operand
}

var oneByteFlows = func() [256]Flow {
	flows := [256]Flow{
		0xc2: Return, 0xc3: Return, 0xca: Far, 0xcb: Far, 0xcf: Far, 0xcc: Break, 0xf4: Trap,
		0xe0: OtherJump, 0xe1: OtherJump, 0xe2: OtherJump, 0xe3: OtherJump,
		0xe8: Call, 0xe9: Jump, 0xeb: Jump,
	}
	for op := 0x70; op < 0x80; op++ {
		flows[op] = CondJump
	}
	return flows
}()

// findFlow also rejects the unassigned members of opcode groups.
func (in *Inst) findFlow() (valid bool) {
	if in.Map != 0 {
		switch {
		case in.Map != 1:
		case in.Op&0xf0 == 0x80:
			in.Flow = CondJump
		case in.Op == 0x0b, in.Op == 0xb9, in.Op == 0xff: // ud2, ud1, ud0
			in.Flow = Trap
		}
		return true
	}
	in.Flow = oneByteFlows[in.Op]
	switch in.Op {
	case 0xff:
		in.Flow = [8]Flow{2: IndirectCall, 3: Far, 4: IndirectJump, 5: Far}[in.Digit]
		return in.Digit != 7 && (in.Flow != Far || in.Mem)
	case 0xfe:
		return in.Digit < 2
	case 0x8d:
		return in.Mem
	case 0x8f:
		return in.Digit == 0
	case 0xc6, 0xc7:
		transaction := in.Digit == 7 && in.RM == AX // xabort, xbegin
		if transaction && in.Op == 0xc7 {
			in.Flow = OtherJump
		}
		return in.Digit == 0 || transaction
	}
	return true
}
