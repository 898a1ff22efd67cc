package survey

import (
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Habits is what an object does that matters to foreign code in its process.
type Habits struct {
	// MaySandbox says that it installs a seccomp filter, or is a program with a system call that could be the one for that.
	MaySandbox bool
	// ForbidsTSC says that it makes rdtsc fault, which seccomp's strict mode does too.
	ForbidsTSC bool
	// SetsGS says that it gives the segment register gs a base.
	SetsGS bool
	// Protects says that it may make pages of a stack unreadable.
	Protects bool
	// LocksMemory says that it may lock all its memory, which gives every page of it a frame.
	LocksMemory bool
	// LimitsMemory says that it may lower the limit on its own address space.
	LimitsMemory bool
}

// HabitsOf reads an object's imports, and the constant arguments of its system calls.
func HabitsOf(code *flow.Object) (h Habits) {
	f := code.File()
	if isRuntime(f) {
		return h
	}
	uses := func(name string) bool {
		return slices.Contains(f.Imports(), name) || f.IsStatic() && len(code.RefsByName(name)) > 0
	}
	h.Protects = uses("mprotect") || uses("pkey_mprotect") || isStripped(f)
	h.LocksMemory = uses("mlockall")
	h.SetsGS = writesGSBase(code)
	h.MaySandbox = slices.ContainsFunc(sandboxes, uses)
	// A library that passes on any system call does that for its callers, whose imports show it.
	strict := !f.IsLibrary()
	each := func(name string, visit func(arguments)) {
		if uses(name) {
			eachCall(code, name, strict, visit)
		}
	}
	for name, number := range map[string]uint64{"prctl": unix.SYS_PRCTL, "arch_prctl": unix.SYS_ARCH_PRCTL} {
		each(name, func(arg arguments) { h.note(exactly(number), arg(x86.DI), arg(x86.SI)) })
	}
	each("syscall", func(arg arguments) { h.note(arg(x86.DI), arg(x86.SI), arg(x86.DX)) })
	for name, resource := range map[string]x86.Reg{"setrlimit": x86.DI, "setrlimit64": x86.DI, "prlimit": x86.SI, "prlimit64": x86.SI} {
		each(name, func(arg arguments) { h.LimitsMemory = h.LimitsMemory || arg(resource).mayBe(unix.RLIMIT_AS) })
	}
	if code.MakesSyscalls() {
		h.noteOwnSyscalls(code)
	}
	return h
}

// sandboxes are the library functions that can install a seccomp filter for their caller.
var sandboxes = strings.Fields("seccomp_load cap_prctl cap_prctlw psx_syscall3 psx_syscall6 minijail_enter")

// constant is what the code shows of a value.
type constant struct {
	value uint64
	known bool
	any   bool // it is not known, and the worst is assumed
}

func exactly(v uint64) constant { return constant{value: v, known: true} }

func (c constant) is(v uint64) bool    { return c.known && c.value == v }
func (c constant) mayBe(v uint64) bool { return c.any || c.is(v) }

// arguments returns what a register holds at one instruction.
type arguments func(x86.Reg) constant

func argumentsAt(b *flow.Body, i int, strict bool) arguments {
	return func(r x86.Reg) constant {
		v, known := b.Value(i, r)
		return constant{uint64(v), known, strict && !known}
	}
}

// note takes the number and the first two arguments of a system call.
func (h *Habits) note(number, first, second constant) {
	const archSetGS = 0x1001
	prctl := func(option uint64) bool { return number.is(unix.SYS_PRCTL) && first.is(option) }
	h.MaySandbox = h.MaySandbox || number.mayBe(unix.SYS_SECCOMP) || number.is(unix.SYS_PRCTL) && first.mayBe(unix.PR_SET_SECCOMP)
	h.ForbidsTSC = h.ForbidsTSC || prctl(unix.PR_SET_TSC) || prctl(unix.PR_SET_SECCOMP) && second.is(unix.SECCOMP_MODE_STRICT)
	h.SetsGS = h.SetsGS || number.is(unix.SYS_ARCH_PRCTL) && first.is(archSetGS)
}

// eachCall visits the calls of a library function. If strict, an argument that is not known may be anything.
func eachCall(code *flow.Object, name string, strict bool, visit func(arguments)) {
	seen := map[flow.Ref]bool{}
	for _, ref := range code.RefsByName(name) {
		if ref.From == nil || ref.From.PLT || seen[ref] {
			continue
		}
		seen[ref] = true
		b, err := code.Body(ref.From)
		if err != nil {
			visit(func(x86.Reg) constant { return constant{any: strict} })
			continue
		}
		for i := range b.Insts {
			switch in := &b.Insts[i]; {
			case in.Callee != nil && in.Callee.Is(name):
				visit(argumentsAt(b, i, strict))
			case in.Callee == nil && in.Calls() && ref.Kind == flow.ByAddress: // rustc calls through a register
				visit(argumentsAt(b, i, false))
			}
		}
	}
}

// noteOwnSyscalls looks at the system calls of the functions that put one of the numbers in eax.
func (h *Habits) noteOwnSyscalls(code *flow.Object) {
	const movToEAX = 0xb8
	for _, number := range []uint64{unix.SYS_SECCOMP, unix.SYS_PRCTL, unix.SYS_ARCH_PRCTL} {
		eachBodyWith(code, binary.LittleEndian.AppendUint32([]byte{movToEAX}, uint32(number)), func(b *flow.Body) {
			if b.Func.Named("prctl", "arch_prctl") { // their callers have the arguments
				return
			}
			for i := range b.Insts {
				if arg := argumentsAt(b, i, true); b.Insts[i].Syscall() && arg(x86.AX).is(number) {
					h.note(arg(x86.AX), arg(x86.DI), arg(x86.SI))
				}
			}
		})
	}
}

// writesGSBase reports whether the object has a wrgsbase, which is f3 0f ae /3.
func writesGSBase(code *flow.Object) (found bool) {
	for _, rex := range []byte{0x48, 0x49} {
		eachBodyWith(code, []byte{0xf3, rex, 0x0f, 0xae}, func(b *flow.Body) {
			found = found || slices.ContainsFunc(b.Insts, func(in flow.Inst) bool {
				return in.Encoding == x86.Legacy && in.Map == 1 && in.Op == 0xae && in.Digit == 3 && !in.Mem
			})
		})
	}
	return found
}

// eachBodyWith visits the functions in whose code some bytes occur.
func eachBodyWith(code *flow.Object, pattern []byte, visit func(*flow.Body)) {
	for fn := range code.FuncsWith(string(pattern)) {
		if fn == nil {
			continue
		}
		if b, err := code.Body(fn); err == nil {
			visit(b)
		}
	}
}
