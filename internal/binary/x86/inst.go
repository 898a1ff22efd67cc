// Package x86 decodes x86-64 instructions.
//
// Decode finds lengths, branches and addressing from tables, fast enough for
// whole objects and for encodings that x86asm lacks or gets wrong. Effects adds
// what only x86asm knows: which operands an instruction writes.
package x86

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// NoReg stands for an absent register.
const NoReg Reg = 0xff

// Encoding is the family of prefixes that selects an instruction's opcode map.
type Encoding uint8

// The encodings.
const (
	Legacy Encoding = iota
	VEX
	EVEX
	XOP
)

// Flow says where execution goes after an instruction.
type Flow uint8

// The kinds of flow.
const (
	Next         Flow = iota
	Jump              // to Target
	CondJump          // to Target if Cond holds for the flags
	OtherJump         // to Target on some other condition: loop, jrcxz, xbegin
	IndirectJump      // to the ModRM operand
	Call              // to Target
	IndirectCall      // to the ModRM operand
	Return            // near ret, with any prefix or operand
	Break             // int3, after which a debugger or a handler may resume
	Trap              // ud2 or hlt
	Far               // far jumps, calls and returns
)

// Prefixes is a set of legacy prefixes.
type Prefixes uint8

// The prefixes.
const (
	PrefixOpSize   Prefixes = 1 << iota // 66
	PrefixAddrSize                      // 67
	PrefixLock                          // f0
	PrefixRepne                         // f2, also bnd
	PrefixRep                           // f3
	PrefixSegment                       // cs, ds (also notrack), es, ss
	PrefixFS
	PrefixGS
)

// Inst is one decoded instruction.
type Inst struct {
	Imm  int64 // the sign-extended immediate, or a branch's displacement
	Disp int32 // of the memory operand; not scaled for EVEX

	Len      uint8
	Flow     Flow
	Encoding Encoding
	Map      uint8 // 0: one-byte opcodes, 1: 0f, 2: 0f 38, 3: 0f 3a
	Op       byte
	Wide     bool // REX.W or VEX.W

	// The ModRM operands, named as if they were general registers.
	ModRM uint8 // the offset of that byte, or 0 if there is none
	Digit uint8 // the raw reg field, which extends some opcodes
	Reg   Reg   // the reg field, or the register in the opcode's low bits
	RM    Reg   // the r/m field, or NoReg if it names memory
	Mem   bool
	Base  Reg // IP if rip-relative
	Index Reg
	Scale uint8

	Prefixes Prefixes
	REX      byte // the prefix, or 0
	vvvv     Reg
}

// Is reports whether the instruction has the one-byte opcode op.
func (in *Inst) Is(op byte) bool { return in.Op == op && in.Map == 0 }

// End returns the address after the instruction, which lies at pc.
func (in *Inst) End(pc addr.Virt) addr.Virt { return pc + addr.Virt(in.Len) }

// Target returns where a direct jump or call at pc goes.
func (in *Inst) Target(pc addr.Virt) addr.Virt { return in.End(pc) + addr.Virt(in.Imm) }

// Jumps reports whether the instruction is a direct jump, conditional or not.
func (in *Inst) Jumps() bool { return in.Flow == Jump || in.Flow == CondJump || in.Flow == OtherJump }

// Calls reports whether the instruction is a call, direct or not.
func (in *Inst) Calls() bool { return in.Flow == Call || in.Flow == IndirectCall }

// Cond returns the condition code of a CondJump.
func (in *Inst) Cond() uint8 { return in.Op & 0xf }

// Segmented reports whether the memory operand is relative to fs or gs, or has a 32-bit address.
func (in *Inst) Segmented() bool { return in.Prefixes&(PrefixFS|PrefixGS|PrefixAddrSize) != 0 }

// ThreadLocal reports whether the memory operand is a fixed offset from fs, as the stack canary is.
func (in *Inst) ThreadLocal() bool {
	return in.Mem && in.Prefixes&PrefixFS != 0 && in.Base == NoReg && in.Index == NoReg
}

// Fixed returns the address of a memory operand that is rip-relative or absolute.
func (in *Inst) Fixed(pc addr.Virt) (addr.Virt, bool) {
	switch {
	case !in.Mem || in.Index != NoReg || in.Segmented():
		return 0, false
	case in.Base == IP:
		return in.End(pc) + addr.Virt(in.Disp), true
	}
	return addr.Virt(in.Disp), in.Base == NoReg
}

// Based reports whether the memory operand is r plus a constant.
func (in *Inst) Based(r Reg) bool {
	return in.Mem && in.Base == r && in.Index == NoReg && !in.Segmented()
}

// Divides reports whether the instruction is div or idiv.
func (in *Inst) Divides() bool { return (in.Is(0xf6) || in.Is(0xf7)) && in.Digit >= 6 }

// MayFault reports whether the instruction divides integers or follows a pointer. The stack, globals and
// the thread's own variables are taken to be there.
func (in *Inst) MayFault() bool {
	onStrings := in.Map == 0 && in.Op >= 0xa4 && in.Op <= 0xaf && in.Op&^1 != 0xa8
	return in.Divides() || onStrings || in.Mem && !in.Lea() && !in.Nop() && in.Base != SP && in.Base != IP && !in.ThreadLocal()
}

// Lea reports whether the instruction computes an address without accessing it.
func (in *Inst) Lea() bool { return in.Is(0x8d) }

// Nop reports whether the instruction is a nop of any length.
func (in *Inst) Nop() bool {
	if in.Is(0x90) {
		return in.REX&1 == 0 && in.Prefixes&PrefixRep == 0
	}
	return in.Encoding == Legacy && in.Map == 1 && in.Op == 0x1f
}

// Endbr reports whether the instruction is endbr64.
func (in *Inst) Endbr() bool {
	return in.Encoding == Legacy && in.Map == 1 && in.Op == 0x1e && in.Prefixes == PrefixRep &&
		in.Digit == 7 && in.RM == DX
}

// Locked reports whether the instruction has a lock prefix.
func (in *Inst) Locked() bool { return in.Prefixes&PrefixLock != 0 }

// Move returns the operands of a 64-bit copy from one register to another.
func (in *Inst) Move() (dst, src Reg, ok bool) {
	switch {
	case !in.Wide || in.Mem:
	case in.Is(0x89):
		return in.RM, in.Reg, true
	case in.Is(0x8b):
		return in.Reg, in.RM, true
	}
	return NoReg, NoReg, false
}

// Load reports whether the instruction reads 64 bits of memory into Reg.
func (in *Inst) Load() bool { return in.Is(0x8b) && in.Wide && in.Mem }

// Constant returns the operands of a move of an immediate into a whole register.
func (in *Inst) Constant() (dst Reg, value uint64, ok bool) {
	switch {
	case in.Map != 0 || in.Prefixes&PrefixOpSize != 0:
		return NoReg, 0, false
	case in.Op&0xf8 == 0xb8:
		dst = in.Reg
	case in.Op == 0xc7 && in.Digit == 0 && !in.Mem:
		dst = in.RM
	case (in.Op == 0x31 || in.Op == 0x33) && in.Reg == in.RM: // xor
		return in.Reg, 0, true
	default:
		return NoReg, 0, false
	}
	if in.Wide {
		return dst, uint64(in.Imm), true
	}
	return dst, uint64(uint32(in.Imm)), true
}

// Grows returns by how many bytes a push, a pop or arithmetic with a constant lowers rsp.
func (in *Inst) Grows() (bytes int64, ok bool) {
	if in.Map != 0 || in.Prefixes&PrefixOpSize != 0 && !in.Wide {
		return 0, false
	}
	switch op := in.Op; {
	case op&0xf8 == 0x50, op == 0x68, op == 0x6a, op == 0x9c, op == 0xff && in.Digit == 6:
		return 8, true
	case op&0xf8 == 0x58:
		return -8, in.Reg != SP
	case op == 0x9d, op == 0x8f:
		return -8, in.RM != SP
	case !in.Wide:
	case (op == 0x81 || op == 0x83) && in.RM == SP && in.Digit == 5:
		return in.Imm, true
	case (op == 0x81 || op == 0x83) && in.RM == SP && in.Digit == 0:
		return -in.Imm, true
	case op == 0x8d && in.Reg == SP && in.Based(SP):
		return -int64(in.Disp), true
	}
	return 0, false
}

// Pops reports whether the instruction is a pop into r.
func (in *Inst) Pops(r Reg) bool { return in.Map == 0 && in.Op&0xf8 == 0x58 && in.Reg == r }

// Unusual reports whether no compiler emits the instruction for user code.
// Data that is decoded by mistake soon yields one.
func (in *Inst) Unusual() bool {
	if in.Map != 0 {
		return false
	}
	switch in.Op {
	case 0x00: // two zero bytes
		return in.Digit == 0 && in.Based(AX) && in.Len == 2
	case 0x6c, 0x6d, 0x6e, 0x6f, 0xe4, 0xe5, 0xe6, 0xe7, 0xec, 0xed, 0xee, 0xef, // port I/O
		0x8c, 0x8e, 0xc8, 0xcd, 0xd7, 0xe0, 0xe1, 0xf1, 0xfa, 0xfb:
		return true
	}
	return in.Flow == Far
}

// Notrack reports whether an indirect jump has the prefix that compilers put on the jump of a switch.
func (in *Inst) Notrack() bool { return in.Flow == IndirectJump && in.Prefixes&PrefixSegment != 0 }

// Syscall reports whether the instruction is syscall, sysenter or int $0x80.
func (in *Inst) Syscall() bool {
	return in.Encoding == Legacy && in.Map == 1 && (in.Op == 0x05 || in.Op == 0x34) || in.Is(0xcd) && byte(in.Imm) == 0x80
}
