package plan

import "github.com/gouprobe/gouprobe/internal/binary/x86"

// The facts here are those of arch_uprobe_analyze_insn and what it calls, from Linux 5.10 on. Where
// kernels differ, the code assumes the worst case.

// emulated reports whether every kernel emulates the instruction under a probe (branch_setup_xol_ops,
// push_setup_xol_ops). The kernel single-steps the others, at ten times the cost or more.
func emulated(in *x86.Inst) bool {
	switch {
	case unprobeable(in) != "":
		return false
	case in.Flow == x86.Jump, in.Flow == x86.CondJump, in.Flow == x86.Call:
		return true
	case in.Map == 0 && in.Op&0xf8 == 0x50:
		return in.Len == 1 || in.Len == 2 && in.REX == 0x41
	}
	return in.Is(0x90)
}

// unprobeable returns why the instruction must not carry a probe, or "" if it may.
func unprobeable(in *x86.Inst) string {
	const (
		refused  = "the kernel refuses to probe it"
		mistaken = "the kernel mistakes it for another instruction"
	)
	switch {
	case in.Prefixes&(x86.PrefixLock|x86.PrefixSegment) != 0:
		return "the kernel refuses its lock, notrack or segment prefix"
	case in.Encoding != x86.Legacy:
		// The kernel takes the byte after the prefix for a one-byte opcode (uprobe_init_insn).
		switch {
		case specialOpcode(in.Op):
			return mistaken
		case refusedOpcode(in.Op), !commonVector(in):
			return refused
		}
	case in.Map == 0 && refusedOpcode(in.Op), in.Is(0x8e): // or mov to a segment register
		return refused
	case in.Flow != x86.Next && in.Prefixes&x86.PrefixOpSize != 0:
		return refused
	case in.Is(0x90) && in.Len > 1: // xchg %r8,%rax and pause are taken for nops; 66 90 was refused
		return mistaken
	case in.Nop() && in.Len == 5:
		return "some kernels rewrite a five-byte nop into a call, which overwrites the red zone"
	case in.Flow == x86.Trap, in.Flow == x86.Far, unsafeToStep(in):
		return "it does not behave the same when single-stepped"
	}
	return ""
}

// refusedOpcode is the complement of good_insns_64.
func refusedOpcode(op byte) bool {
	switch op {
	case 0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37, 0x3f, 0x60, 0x61, 0x62,
		0x6c, 0x6d, 0x6e, 0x6f, 0x82, 0x9a, 0xcc, 0xcd, 0xce, 0xcf, 0xd4, 0xd5, 0xd6,
		0xe4, 0xe5, 0xe6, 0xe7, 0xea, 0xec, 0xed, 0xee, 0xef, 0xf1, 0xf4, 0xfa, 0xfb:
		return true
	}
	return false
}

// specialOpcode reports whether the kernel emulates the one-byte opcode op, or
// fixes up rip or the trap flag differently after stepping it.
func specialOpcode(op byte) bool {
	switch op {
	case 0x8e, 0x90, 0x9d, 0xc2, 0xc3, 0xca, 0xcb, 0xe8, 0xe9, 0xeb, 0xff:
		return true
	}
	return op&0xf0 == 0x70
}

// commonVector reports whether the instruction is old enough for every kernel's decoder.
func commonVector(in *x86.Inst) bool {
	switch {
	case in.Map == 1:
		return in.Op&0xf0 != 0x80
	case in.Map == 2 && in.Encoding == x86.VEX: // AVX2 and BMI
		return in.Op < 0x48 || in.Op >= 0x58 && in.Op <= 0x5a || in.Op >= 0xf2 && in.Op <= 0xf7
	}
	return false
}

func unsafeToStep(in *x86.Inst) bool {
	switch op := in.Op; in.Map {
	case 0:
		// A repeated string instruction returns to the probe after every step.
		if op >= 0xa4 && op <= 0xaf && op != 0xa8 && op != 0xa9 {
			return in.Prefixes&(x86.PrefixRep|x86.PrefixRepne) != 0
		}
		// pushf and popf see the trap flag, and the trap aborts xbegin's transaction.
		return op == 0x9c || op == 0x9d || op == 0xc7 && in.Flow == x86.OtherJump
	case 1:
		// A child that syscall creates would start in the kernel's copy of the instruction, with
		// the trap flag set.
		return op == 0x05 || op == 0x07 || op == 0x34 || op == 0x35
	}
	return false
}
