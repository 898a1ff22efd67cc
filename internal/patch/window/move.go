package window

import (
	"math"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// This file rewrites instructions so that they work at their new addresses.

// move appends code that does what insts[i] does in its own place.
func (w *stubWriter) move(i int) {
	in := &w.insts[i]
	code := w.bytes(in)
	switch {
	case in.Flow == x86.CondJump && (w.Exits == 0 || ExitOf(in) == ""):
		w.put(0x0f, opLongCond|in.Cond())
		w.branchTarget(i)
		return
	case in.Flow == x86.CondJump:
		w.put(opShortCond | in.Cond() ^ 1)
		w.skippableJump(i)
		return
	case in.Flow == x86.OtherJump: // loop and jrcxz have no long form, and no opposite
		w.put(code[:len(code)-1]...)
		w.put(shortJump, opShortJump)
		w.skippableJump(i)
		return
	}
	if w.exitHook(in); w.Func.Go && in.MayFault() {
		w.faults = append(w.faults, Detour{in.Addr, int32(len(w.stubs))})
	}
	switch {
	case in.Nop():
	case in.Flow == x86.Jump:
		w.put(opJump)
		w.branchTarget(i)
	case in.Flow == x86.Call:
		w.pushReturn(in)
		w.put(opJump)
		w.link(in.Target(in.Addr), 0)
	case in.Flow == x86.IndirectCall:
		w.pushReturn(in)
		w.withOperand(in, digitJump, 8)
	case in.Mem && in.Base == x86.IP:
		tail := code[in.ModRM+1+4:]
		w.put(code[:in.ModRM+1]...)
		w.link(in.Next()+addr.Virt(in.Disp), len(tail))
		w.put(tail...)
	default:
		w.put(code...)
	}
}

// skippableJump ends a short branch, which is to skip what follows: the taken side of the jump insts[i].
func (w *stubWriter) skippableJump(i int) {
	w.put(0)
	start := len(w.stubs)
	w.exitHook(&w.insts[i])
	w.put(opJump)
	w.branchTarget(i)
	w.stubs[start-1] = byte(len(w.stubs) - start)
}

// branchTarget appends the displacement of the jump insts[i].
func (w *stubWriter) branchTarget(i int) {
	if to := w.target(i); to >= 0 && w.inStub(to) {
		w.jumps = append(w.jumps, innerJump{at: len(w.stubs), to: to})
		w.put32(0)
		return
	}
	w.link(w.insts[i].Target(w.insts[i].Addr), 0)
}

// pushReturn pushes a call's return address. It also overwrites the word below, which belongs to the callee.
func (w *stubWriter) pushReturn(call *flow.Inst) {
	for depth := int32(8); depth <= 16; depth += 8 {
		w.put(0x50) // push %rax
		w.row(call.Addr, depth)
	}
	w.put(0x48, 0x8d, 0x05) // lea next(%rip),%rax
	w.link(call.Next(), 0)
	w.put(0x48, 0x89, 0x44, 0x24, 8, 0x58) // mov %rax,8(%rsp); pop %rax
	w.row(call.Addr, 8)
}

func canPushTarget(in *flow.Inst) bool { return in.Via != x86.SP && fitsDeeper(in) }

// fitsDeeper reports whether an operand's displacement still fits when rsp is lower.
func fitsDeeper(in *flow.Inst) bool { return in.Base != x86.SP || in.Disp <= math.MaxInt32-redZone }

// encodings maps DWARF's numbers of the first eight registers to those in instructions.
var encodings = [8]byte{x86.AX: 0, x86.CX: 1, x86.DX: 2, x86.BX: 3, x86.SP: 4, x86.BP: 5, x86.SI: 6, x86.DI: 7}

// pushTarget pushes where an indirect jump leads, from below the red zone.
func (w *stubWriter) pushTarget(in *flow.Inst) {
	switch {
	case in.Via == x86.NoReg:
		w.withOperand(in, digitPush, redZone)
	case in.Via >= x86.R8:
		w.put(0x41, 0x50+byte(in.Via-x86.R8))
	default:
		w.put(0x50 + encodings[in.Via])
	}
}

// withOperand appends a push or a jump that has the operand of an indirect branch, for a moment when
// rsp is lower by some bytes.
func (w *stubWriter) withOperand(in *flow.Inst, digit byte, lower int32) {
	code := w.bytes(in)
	for _, prefix := range code[:in.ModRM-1] {
		const fs, gs, addressSize, notrack = 0x64, 0x65, 0x67, 0x3e
		if prefix == fs || prefix == gs || prefix == addressSize || prefix == notrack && digit == digitJump {
			w.put(prefix)
		}
	}
	if in.REX != 0 {
		w.put(in.REX)
	}
	modRM := code[in.ModRM]&^(7<<3) | digit<<3
	switch {
	case in.Mem && in.Base == x86.IP:
		w.put(opGroup5, modRM)
		w.link(in.Next()+addr.Virt(in.Disp), 0)
	case in.Mem && in.Base == x86.SP:
		const mod, modDisp32 = 3 << 6, 2 << 6
		w.put(opGroup5, modRM&^mod|modDisp32, code[in.ModRM+1])
		w.put32(in.Disp + lower)
	default:
		w.put(opGroup5, modRM)
		w.put(code[in.ModRM+1:]...)
	}
}
