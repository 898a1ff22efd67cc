package asm

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var (
	names   = strings.Fields("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15")
	names32 = strings.Fields("eax ecx edx ebx esp ebp esi edi r8d r9d r10d r11d r12d r13d r14d r15d")
	ops     = map[Op]string{Add: "add", Or: "or", And: "and", Sub: "sub", Cmp: "cmp"}
	conds   = map[Cond]string{Below: "b", AboveOrEqual: "ae", Equal: "e", NotEqual: "ne", BelowOrEqual: "be", Above: "a", Greater: "g"}
	numbers = []int{0, 1, -1, 127, 128, -128, -129, math.MaxInt32, math.MinInt32}
)

// listing is code, and what objdump must make of it.
type listing struct {
	Assembler
	want []string
}

func (l *listing) is(format string, args ...any) {
	l.want = append(l.want, fmt.Sprintf(format, args...))
}

func (l *listing) check(t *testing.T) {
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, l.Code(), 0o644); err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(testenv.Output(t, testenv.Tool(t, "objdump"), "-Dwz", "-bbinary", "-mi386:x86-64", "-Mintel", path)) {
		if columns := strings.Split(line, "\t"); len(columns) == 3 {
			got = append(got, strings.Join(strings.Fields(columns[2]), " "))
		}
	}
	for i := range min(len(got), len(l.want)) {
		if got[i] != l.want[i] {
			t.Fatalf("objdump reads %q, want %q", got[i], l.want[i])
		}
	}
	if len(got) != len(l.want) {
		t.Errorf("objdump reads %d instructions, want %d", len(got), len(l.want))
	}
}

// addresses returns every form of address, with its text.
func addresses() map[Mem]string {
	all := map[Mem]string{GS(0): "gs:0x0", GS(200): "gs:0xc8"}
	for base := range R15 + 1 {
		for _, disp := range numbers {
			all[At(base, disp)] = fmt.Sprintf("[%s%+#x]", names[base], disp)
		}
	}
	return all
}

// withSource emits all that takes a register and another operand.
func (l *listing) withSource(r Reg, src Operand, text string) {
	l.Mov(r, src)
	l.is("mov %s,%s", names[r], text)
	l.Multiply(r, src, 1e9)
	l.is("imul %s,%s,0x3b9aca00", names[r], text)
	l.MovIf(Below, r, src)
	l.is("cmovb %s,%s", names[r], text)
	l.Do(Sub, r, src)
	l.is("sub %s,%s", names[r], text)
}

func (l *listing) withNumbers(dst Operand, text string) {
	for _, n := range numbers {
		l.Set(dst, n)
		l.is("mov %s,%#x", text, uint64(n))
		l.DoNumber(Cmp, dst, n)
		l.is("cmp %s,%#x", text, uint64(n))
	}
}

func TestMemoryOperands(t *testing.T) {
	var l listing
	for m, text := range addresses() {
		l.withNumbers(m, "QWORD PTR "+text)
		l.Test32(m, 0x3fffffff)
		l.is("test DWORD PTR %s,0x3fffffff", text)
		l.PrefetchToWrite(m)
		l.is("prefetchw BYTE PTR %s", text)
		for r := range R15 + 1 {
			l.withSource(r, m, "QWORD PTR "+text)
			l.Store(m, r)
			l.is("mov QWORD PTR %s,%s", text, names[r])
			l.Store32(m, r)
			l.is("mov DWORD PTR %s,%s", text, names32[r])
			l.StoreVector(m, int(r))
			l.is("movlps QWORD PTR %s,xmm%d", text, r)
			l.StoreVector128(m, int(r))
			l.is("movups XMMWORD PTR %s,xmm%d", text, r)
			l.DoTo(Add, m, r)
			l.is("add QWORD PTR %s,%s", text, names[r])
			l.Lea(r, m)
			l.is("lea %s,%s", names[r], text)
		}
	}
	l.check(t)
}

func TestRegisterOperands(t *testing.T) {
	var l listing
	for r := range R15 + 1 {
		l.withNumbers(r, names[r])
		l.Set64(r, 0xfedcba9876543210)
		l.is("movabs %s,0xfedcba9876543210", names[r])
		l.Test32(r, 5)
		l.is("test %s,0x5", names32[r])
		l.ShiftLeft(r, 32)
		l.is("shl %s,0x20", names[r])
		l.ShiftRight(r, 6)
		l.is("shr %s,0x6", names[r])
		l.Push(r)
		l.is("push %s", names[r])
		l.Pop(r)
		l.is("pop %s", names[r])
		for src := range R15 + 1 {
			l.withSource(r, src, names[src])
			l.TestBit(r, src)
			l.is("bt %s,%s", names[r], names[src])
		}
	}
	l.check(t)
}

func TestOperations(t *testing.T) {
	var l listing
	for op, name := range ops {
		l.Do(op, AX, R9)
		l.is("%s rax,r9", name)
		l.DoTo(op, GS(8), DX)
		l.is("%s QWORD PTR gs:0x8,rdx", name)
		l.DoNumber(op, CX, 1000)
		l.is("%s rcx,0x3e8", name)
	}
	for c, name := range conds {
		l.MovIf(c, AX, CX)
		l.is("cmov%s rax,rcx", name)
	}
	l.FlagsToAX()
	l.FlagsFromAX()
	l.Rdtsc()
	l.Syscall()
	l.Pause()
	l.CopyBytes()
	l.Ret()
	l.want = append(l.want, "lahf", "seto al", "add al,0x7f", "sahf", "rdtsc", "syscall", "pause",
		"rep movs BYTE PTR es:[rdi],BYTE PTR ds:[rsi]", "ret")
	l.check(t)
}

func TestLabels(t *testing.T) {
	const aheadAt = 0x200
	var l listing
	back, ahead := l.Here(), l.NewLabel()
	for label, at := range map[Label]int{back: 0, ahead: aheadAt, l.LabelAt(5): 5} {
		l.Jump(label)
		l.is("jmp %#x", at)
		l.Call(label)
		l.is("call %#x", at)
		for c, name := range conds {
			l.JumpIf(c, label)
			l.is("j%s %#x", name, at)
		}
		for _, r := range []Reg{CX, R13} {
			l.LeaLabel(r, label)
			l.is("lea %s,[rip+%#x] # %#x", names[r], uint64(at-l.Len()), at)
		}
	}
	for range aheadAt - l.Len() {
		l.is("int3")
	}
	l.Align(aheadAt)
	l.Bind(ahead)
	l.Code() // more may follow
	l.Jump(ahead)
	l.is("jmp %#x", aheadAt)
	l.check(t)
}
