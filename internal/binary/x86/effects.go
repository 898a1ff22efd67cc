package x86

import (
	"fmt"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// Effects is what an instruction does besides setting flags and vector registers.
type Effects struct {
	// Known is set for plain computations, which do only what the other fields
	// say and can fault only through their memory operand.
	Known    bool
	Writes   RegSet // general registers, even if written in part; a guess unless Known
	Accesses bool   // it reads or writes its memory operand
	Stores   bool   // it may write it
}

// Effects returns the effects of the instruction, whose bytes start code.
func (in *Inst) Effects(code []byte) Effects {
	switch {
	case in.Nop() || in.Endbr():
		return Effects{Known: true}
	case in.Encoding != Legacy:
		return in.vectorEffects()
	}
	inst, ok := in.Operands(code)
	if !ok {
		return Effects{Writes: regSet(in.Reg) | regSet(in.RM)}
	}
	written, implicit, known := outputs(&inst)
	e := Effects{Known: known, Writes: implicit, Accesses: in.Mem && !in.Lea()}
	for i, arg := range inst.Args {
		switch arg := arg.(type) {
		case x86asm.Reg:
			if i < written {
				e.Writes |= regSet(wholeRegister(arg))
			}
			if arg >= x86asm.ES { // segment, control and debug registers
				e.Known = false
			}
		case x86asm.Mem:
			e.Stores = e.Stores || i < written
			e.Known = e.Known && in.Mem
		}
	}
	return e
}

// Operands returns the instruction as x86asm reads it, if that can be trusted. x86asm misreads
// VEX, and returns no error but Op 0 and length 1 for what it does not know, such as endbr64 and adcx.
func (in *Inst) Operands(code []byte) (x86asm.Inst, bool) {
	if in.Encoding != Legacy {
		return x86asm.Inst{}, false
	}
	inst, err := x86asm.Decode(code[:in.Len], 64)
	return inst, err == nil && inst.Op != 0 && inst.Len == int(in.Len)
}

// outputs returns how many leading operands inst writes, and which other registers.
func outputs(inst *x86asm.Inst) (operands int, implicit RegSet, known bool) {
	switch inst.Op {
	case x86asm.CMP, x86asm.TEST, x86asm.PREFETCHT0, x86asm.PREFETCHT1, x86asm.PREFETCHT2, x86asm.PREFETCHNTA,
		x86asm.PAUSE, x86asm.LFENCE, x86asm.MFENCE, x86asm.SFENCE:
		return 0, 0, true
	case x86asm.BT: // a bit number reaches far beyond a memory operand
		_, register := inst.Args[0].(x86asm.Reg)
		return 0, 0, register
	case x86asm.PUSH, x86asm.CALL, x86asm.JMP:
		return 0, 0, false
	case x86asm.XCHG, x86asm.XADD:
		return 2, 0, true
	case x86asm.CMPXCHG:
		return 1, Regs(AX), true
	case x86asm.CBW, x86asm.CWDE, x86asm.CDQE:
		return 0, Regs(AX), true
	case x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		return 0, Regs(DX), true
	case x86asm.DIV, x86asm.IDIV:
		return 0, Regs(AX, DX), false
	case x86asm.MUL, x86asm.IMUL:
		if inst.Args[1] == nil {
			return 0, Regs(AX, DX), true
		}
		return 1, 0, true
	case x86asm.PCMPESTRI, x86asm.PCMPISTRI:
		return 0, Regs(CX), true
	case x86asm.MASKMOVDQU:
		return 0, 0, false
	case x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.MOVBE, x86asm.LEA, x86asm.BSWAP,
		x86asm.ADD, x86asm.ADC, x86asm.SUB, x86asm.SBB, x86asm.INC, x86asm.DEC, x86asm.NEG,
		x86asm.AND, x86asm.OR, x86asm.XOR, x86asm.NOT,
		x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.ROL, x86asm.ROR, x86asm.SHLD, x86asm.SHRD,
		x86asm.BSF, x86asm.BSR, x86asm.TZCNT, x86asm.LZCNT, x86asm.POPCNT:
		return 1, 0, true
	}
	if row := inst.Opcode >> 20; row == 0x0f4 || row == 0x0f9 { // cmovcc, setcc
		return 1, 0, true
	}
	for _, arg := range inst.Args {
		if r, ok := arg.(x86asm.Reg); ok && x86asm.X0 <= r && r <= x86asm.X15 {
			return 1, 0, true
		}
	}
	return 1, 0, false
}

// General returns the bytes of a general register that an operand names. For any other operand, size is 0.
func General(a x86asm.Arg) (reg Reg, start, size int) {
	switch r, _ := a.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BL:
		return registers[r-x86asm.AL], 0, 1
	case r >= x86asm.AH && r <= x86asm.BH:
		return registers[r-x86asm.AH], 1, 1
	case r >= x86asm.SPB && r <= x86asm.R15B:
		return registers[r-x86asm.SPB+4], 0, 1
	case r >= x86asm.AX && r <= x86asm.R15:
		return registers[(r-x86asm.AX)%16], 0, 2 << ((r - x86asm.AX) / 16)
	}
	return NoReg, 0, 0
}

func wholeRegister(a x86asm.Arg) Reg {
	reg, _, _ := General(a)
	return reg
}

func regSet(r Reg) RegSet {
	if r == NoReg {
		return 0
	}
	return Regs(r)
}

// vectorEffects does without x86asm, which loses the base of VEX memory operands and lacks EVEX.
func (in *Inst) vectorEffects() Effects {
	e := Effects{Known: true, Accesses: in.Mem, Stores: in.Mem}
	switch op := in.Op; in.Map {
	case 1:
		switch op {
		case 0x2c, 0x2d, 0x50, 0x78, 0x79, 0x93, 0xc5, 0xd7: // conversions, masks, vpextrw
			e.Writes = regSet(in.Reg)
		case 0x7e: // vmovd, vmovq
			e.Writes = regSet(in.RM)
		case 0x10, 0x28, 0x6e, 0x6f: // loads
			e.Stores = false
		case 0xae, 0xf7: // vldmxcsr, vmaskmovdqu
			e.Known = false
		}
	case 2:
		switch {
		case op == 0xf3: // blsr, blsmsk, blsi
			e.Writes = regSet(in.vvvv)
		case op == 0xf6: // mulx
			e.Writes = regSet(in.Reg) | regSet(in.vvvv)
		case op >= 0xf0: // the rest of BMI
			e.Writes = regSet(in.Reg)
		case op >= 0xe0, op >= 0x90 && op <= 0x93, op >= 0xa0 && op <= 0xa3, op == 0xc6, op == 0xc7,
			op >= 0x48 && op <= 0x4b: // cmpccxadd, gathers, scatters, tiles
			e.Known = false
		}
	case 3:
		switch {
		case op >= 0x14 && op <= 0x17: // vpextr
			e.Writes = regSet(in.RM)
		case op >= 0x60 && op <= 0x63: // vpcmpestri and its kin
			e.Writes = Regs(CX)
		case op == 0xf0: // rorx
			e.Writes = regSet(in.Reg)
		}
	default:
		return Effects{Writes: regSet(in.Reg) | regSet(in.RM)}
	}
	return e
}

// Text returns the instruction as an assembler or, failing that, a hex dump shows it.
func (in *Inst) Text(code []byte, pc addr.Virt) string {
	if inst, ok := in.Operands(code); ok {
		return x86asm.GNUSyntax(inst, uint64(pc), nil)
	}
	return fmt.Sprintf("% x", code[:in.Len])
}
