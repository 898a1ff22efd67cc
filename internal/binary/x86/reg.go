package x86

import "strconv"

// Reg is a general register, rip or the flags. The first sixteen are numbered as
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

// String returns the name that perf probe's syntax uses, without the %.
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

// CallerSaved holds the registers that a call may change, by the psABI.
var CallerSaved = Regs(AX, CX, DX, SI, DI, R8, R9, R10, R11)
