package flow

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Escapes returns "" if a call of the body stays on its stack, leaves the return
// addresses alone, and runs no code but its own and that of its Callees. Otherwise
// it returns why that cannot be shown, as a phrase that follows "it".
func (b *Body) Escapes() string {
	switch {
	case b.Doubt != "":
		return "cannot be followed to all its exits"
	case b.ReadsReturn, b.WalksFrames:
		return "uses a return address"
	}
	savesBP := slices.ContainsFunc(b.Insts, func(in Inst) bool { return in.Is(0x55) && in.Reg == x86.BP })
	for i := range b.Insts {
		in := &b.Insts[i]
		resumes := i+1 < len(b.Insts) && b.Insts[i+1].Addr == in.Next()
		switch {
		case in.Syscall():
			return "makes a system call"
		case !hasKnownTargets(in):
			return "calls or jumps through a pointer"
		case in.Role == Calls && (!resumes || in.Jumps()):
			return "goes to code that is not expected to return"
		case !b.keepsStack(in, savesBP):
			return "changes rsp or rbp in a way that cannot be followed"
		}
	}
	return ""
}

func hasKnownTargets(in *Inst) bool {
	switch in.Role {
	case Calls, Leaves, MayLeave:
		return in.Callee != nil
	case Stays:
		return in.dispatches || in.Flow != x86.IndirectJump && in.Via == x86.NoReg
	}
	return true
}

// keepsStack reports whether in changes rsp and rbp only as compilers do to set up and drop a frame
// of fixed size.
func (b *Body) keepsStack(in *Inst, savesBP bool) bool {
	framed := in.Frame.framed
	dst, src, move := in.Move()
	_, byConstant := in.Grows()
	switch {
	case in.Role == Returns, in.Role == Leaves:
		return in.Frame.sp == 0 && !in.Frame.guessed && !in.Is(0xc2)
	case in.Nop():
		return true
	case in.Is(0xc8): // enter
		return false
	case in.Is(0xc9), move && dst == x86.SP && src == x86.BP, in.Lea() && in.Wide && in.Reg == x86.SP && in.Based(x86.BP):
		return framed
	case (in.Is(0x81) || in.Is(0x83)) && in.Digit == 4 && in.Wide && in.RM == x86.SP: // and, to align it
		return framed && in.Imm < 0
	case framed && in.Based(x86.BP) && in.Disp >= 0 && in.Disp < 8: // the caller's rbp
		return false
	case !savesBP && (in.Mem && (in.Base == x86.BP || in.Index == x86.BP) || move && src == x86.BP):
		return false
	case byConstant:
		return savesBP || !in.Pops(x86.BP)
	case in.Encoding == x86.Legacy && in.Reg != x86.SP && in.RM != x86.SP && in.Reg != x86.BP && in.RM != x86.BP:
		return true
	}
	writes := b.Effects(in).Writes
	return !writes.Has(x86.SP) && (!writes.Has(x86.BP) || savesBP && !framed)
}
