// Package fetch describes what a probe reads when it is hit.
package fetch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Reg is a register that a probe can read. The first sixteen are numbered as
// in the DWARF mapping of the x86-64 psABI.
type Reg uint8

// The registers.
const (
	AX Reg = iota
	DX
	CX
	BX
	SI
	DI
	BP
	SP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	IP
	Flags
)

var regNames = [...]string{
	"ax", "dx", "cx", "bx", "si", "di", "bp", "sp",
	"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "ip", "flags",
}

// String returns the name that the kernel's probe syntax uses, without the %.
func (r Reg) String() string {
	if int(r) < len(regNames) {
		return regNames[r]
	}
	return "reg" + strconv.Itoa(int(r))
}

// RegSet is a set of registers.
type RegSet uint32

// Regs returns the set of the given registers.
func Regs(regs ...Reg) RegSet {
	var s RegSet
	for _, r := range regs {
		s |= 1 << r
	}
	return s
}

// Has reports whether r is in s.
func (s RegSet) Has(r Reg) bool { return s&(1<<r) != 0 }

// Source says where a fetch starts.
type Source uint8

// The sources.
const (
	FromReg   Source = iota // the value of Arg.Reg
	FromConst               // the number Arg.Const
)

// Word is the kernel's type for eight raw bytes.
const Word = "x64"

// Arg is one thing that the kernel reads at a probe.
//
// It starts from a register or a constant, and then, for each element of
// Derefs, adds that element and reads memory there. All reads but the last
// yield a pointer; the last yields Type. A global is read relative to IP, which
// is the address of the probed instruction.
type Arg struct {
	Source Source
	Reg    Reg
	Const  uint64
	Derefs []int64
	Type   string // as the kernel spells it: Word, "s32", "string", "x64[8]"
	Text   bool   // the words of an array hold characters
}

// Size returns how many bytes of a sample the fetch takes, counting at least a word.
func (a Arg) Size() int {
	item, length, isArray := strings.Cut(strings.TrimSuffix(a.Type, "]"), "[")
	if !isArray {
		return 8
	}
	bits, _ := strconv.Atoi(strings.TrimLeft(item, "usx"))
	count, _ := strconv.Atoi(length)
	return max(8, bits/8*count)
}

// Register returns the fetch of a whole register.
func Register(r Reg) Arg { return Arg{Reg: r, Type: Word} }

// Memory returns the fetch of the word at r+offset.
func Memory(r Reg, offset int64) Arg {
	return Arg{Reg: r, Derefs: []int64{offset}, Type: Word}
}

// String returns the fetch in the syntax of uprobe_events, type included.
func (a Arg) String() string {
	s := "%" + a.Reg.String()
	if a.Source == FromConst {
		s = `\` + strconv.FormatUint(a.Const, 10)
	}
	for _, offset := range a.Derefs {
		s = fmt.Sprintf("%+d(%s)", offset, s)
	}
	return s + ":" + a.Type
}

// Unbounded reports whether the fetch is of the kernel's types string or ustring.
func (a Arg) Unbounded() bool { return strings.HasSuffix(a.Type, "string") }

// Is reports whether the fetch is of the register itself, and of no memory.
func (a Arg) Is(r Reg) bool { return a.Source == FromReg && a.Reg == r && len(a.Derefs) == 0 }

// Rebased adds to the offsets of all reads through a register. It fails if the register itself is fetched.
func Rebased(args []Arg, base Reg, offset int64) ([]Arg, bool) {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg.Is(base) {
			return nil, false
		}
		if arg.Source == FromReg && arg.Reg == base {
			args[i].Derefs = slices.Clone(arg.Derefs)
			args[i].Derefs[0] += offset
		}
	}
	return args, true
}
