package cfi

import (
	"slices"
	"testing"
)

type memory map[uint64]uint64

func (m memory) read(a uint64) (uint64, bool) {
	v, ok := m[a]
	return v, ok
}

func allKnown() (regs Regs) {
	for r := range NumRegs {
		regs.Set(r, 0x1000*uint64(r+1))
	}
	return regs
}

const sp = 0x1000 * uint64(RSP+1)

func rule(reg Reg, offset int64, rules ...RegRule) *Rule {
	s := state{cfaReg: reg, cfaOffset: offset}
	s.regs[RIP] = RegRule{Reg: RIP, Kind: Offset, Offset: -8}
	for _, rr := range rules {
		s.regs[rr.Reg] = rr
	}
	return s.rule(false)
}

func TestStep(t *testing.T) {
	saved := func(r Reg, offset int64) RegRule { return RegRule{Reg: r, Kind: Offset, Offset: offset} }
	fast := rule(RSP, 24, saved(RBX, -16), saved(RBP, -24), saved(R12, -32))
	if !fast.plain {
		t.Fatal("a rule with only saved registers does not take the fast path")
	}
	general := *fast
	general.plain = false
	for _, r := range []*Rule{fast, &general} {
		regs := allKnown()
		cfa, status := r.Step(&regs, memory{sp + 16: 0xca11, sp + 8: 0xb}.read)
		// rbp's slot is unreadable, and r12's is already popped.
		want := map[Reg]uint64{RIP: 0xca11, RSP: sp + 24, RBX: 0xb, R12: 0xd000, R13: 0xe000, R14: 0xf000, R15: 0x10000}
		for reg := range NumRegs {
			if got, known := regs.Get(reg); got != want[reg] || known != (want[reg] != 0) {
				t.Errorf("%s is %#x, known %v", columnNames[reg], got, known)
			}
		}
		if cfa != sp+24 || status != OK {
			t.Errorf("CFA %#x, %v", cfa, status)
		}
	}
}

func TestStepFailures(t *testing.T) {
	for _, c := range []struct {
		rule *Rule
		cfa  uint64
		want Status
	}{
		{rule(RSP, 8), sp + 8, NoMemory},
		{rule(RBP, 16), 0, NoRegister},
		{rule(RSP, 8, RegRule{Reg: RIP, Kind: Register, From: RBP}), sp + 8, NoRegister},
		{rule(RSP, 8, RegRule{Reg: RIP, Kind: Undefined}), sp + 8, Outermost},
		{rule(RBP, 8, RegRule{Reg: RIP, Kind: Undefined}), 0, Outermost},
		{rule(RSP, 8, RegRule{Reg: RIP}), sp + 8, BadCFI},
		{badRule, 0, BadCFI},
	} {
		var regs Regs
		regs.Set(RSP, sp)
		if cfa, got := c.rule.Step(&regs, memory{}.read); got != c.want || cfa != c.cfa || regs.Known != 1<<RSP {
			t.Errorf("%+v: %v with CFA %#x, want %v", c.rule, got, cfa, c.want)
		}
	}
}

func TestSignalFrame(t *testing.T) {
	table := New(sectionsOf(t, libc(t)))
	fdes := table.FDEs()
	f := fdes[slices.IndexFunc(fdes, func(f FDE) bool { return f.Signal })]
	// The order of gregs in the ucontext_t at rsp, in which they start at byte 40.
	order := []Reg{R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP}
	want, context := allKnown(), memory{}
	for i, r := range order {
		context[0x500+40+8*uint64(i)] = want.Value[r]
	}
	var regs Regs
	regs.Set(RSP, 0x500)
	r := f.Rule(f.Start)
	if _, status := r.CFA(&regs, nil); status != NoMemory {
		t.Errorf("the CFA without memory: %v", status)
	}
	if _, status := r.Step(&regs, context.read); status != OK || regs != want || !r.Signal {
		t.Errorf("%v: %#x", status, regs)
	}
}

func TestExpressionFrames(t *testing.T) {
	table := New(sectionsOf(t, frames(t, "-Wl,-z,lazy", "-pg")))
	seen := map[byte]bool{}
	for _, f := range table.FDEs() {
		for _, row := range table.Rows(f.Start) {
			if row.Rule.CFAExpr == "" {
				continue
			}
			regs, base := allKnown(), row.Rule.CFAExpr[0]-opBreg0
			seen[base] = true
			if Reg(base) == RSP { // a PLT entry pushes a word with the instruction that ends at byte 11
				for at, want := range map[uint64]uint64{0: sp + 8, 6: sp + 8, 11: sp + 16} {
					regs.Set(RIP, uint64(row.Start)+at)
					if cfa, status := row.Rule.CFA(&regs, nil); cfa != want {
						t.Errorf("PLT+%d: CFA %#x, %v", at, cfa, status)
					}
				}
				continue
			}
			// A realigned frame keeps the CFA below the saved rbp.
			bp := regs.Value[RBP]
			stack := memory{bp: 0xb9, bp - 8: 0x9000, bp - 16: 0x9000, 0x9000 - 8: 0xca11}
			if _, status := row.Rule.Step(&regs, stack.read); status != OK || regs.Value[RIP] != 0xca11 || regs.Value[RBP] != 0xb9 || regs.Value[RSP] != 0x9000 {
				t.Errorf("realigned: %v, %#x", status, regs)
			}
		}
	}
	if !seen[byte(RSP)] || !seen[byte(RBP)] {
		t.Errorf("expressions are based on %v", seen)
	}
}

func TestEvaluate(t *testing.T) {
	const lit = opLit0
	regs, words := allKnown(), memory{5: 0x1122334455}
	for _, c := range []struct {
		code   []byte
		want   int64
		status Status
	}{
		{[]byte{lit + 7, lit + 2, opMinus}, 5, OK},
		{[]byte{opConst1u + 1, 0xf8, lit + 2, opDiv}, -4, OK},
		{[]byte{opConsts, 0x78, lit + 1, opShra, opAbs}, 4, OK},
		{[]byte{opConst1u + 2, 0xff, 0xff, lit + 8, opShr, opNot}, -256, OK},
		{[]byte{lit + 1, lit + 2, lit + 3, opRot, opMinus, opMul}, -3, OK},
		{[]byte{lit + 1, lit + 9, opSwap, opOver, opMinus, opPick, 1, opXor}, -8 ^ 9, OK},
		{[]byte{lit + 1, opNeg, lit, opLt, opBra, 1, 0, opDrop, lit + 7, lit + 4, opMod}, 3, OK},
		{[]byte{opBregx, 3, 0x7f, opPlusUconst, 3}, 0x4002, OK},
		{[]byte{lit + 5, opDerefSize, 2}, 0x4455, OK},
		{[]byte{lit + 6, opDeref}, 0, NoMemory},
		{[]byte{opBreg0 + 20, 0}, 0, NoRegister},
		{[]byte{lit + 1, lit, opDiv}, 0, BadCFI},
		{[]byte{opSkip, 0xfd, 0xff}, 0, BadCFI},
		{[]byte{lit, opDup, opSkip, 0xfc, 0xff}, 0, BadCFI},
		{[]byte{opDeref}, 0, BadCFI},
		{[]byte{opConstu}, 0, BadCFI},
	} {
		if got, status := evaluate(string(c.code), &regs, words.read); int64(got) != c.want || status != c.status {
			t.Errorf("% x: %d, %v; want %d, %v", c.code, int64(got), status, c.want, c.status)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add("\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22")
	f.Fuzz(func(t *testing.T, expr string) {
		regs := allKnown()
		if v, status := evaluate(expr, &regs, memory{sp: 1}.read, 8); status != OK && v != 0 {
			t.Errorf("%v with the value %#x", status, v)
		}
	})
}
