package survey

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Habits is what an object does that matters to foreign code in its process.
type Habits struct {
	// MaySandbox says that it installs a seccomp filter, or makes a system call that could be the one for that.
	MaySandbox bool
	// ForbidsTSC says that it makes rdtsc fault, which seccomp's strict mode does too.
	ForbidsTSC bool
	// SetsGS says that it gives the segment register gs a base.
	SetsGS bool
	// Protects says that it may make pages of a stack unreadable.
	Protects bool
	// LocksMemory says that it may lock all its memory, which gives every page of it a frame.
	LocksMemory bool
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
	for name, number := range map[string]uint64{"prctl": unix.SYS_PRCTL, "arch_prctl": unix.SYS_ARCH_PRCTL} {
		if uses(name) {
			eachCall(code, name, func(arg arguments) { h.note(constant{number, true}, arg(x86.DI), arg(x86.SI)) })
		}
	}
	if uses("syscall") {
		eachCall(code, "syscall", func(arg arguments) { h.note(arg(x86.DI), arg(x86.SI), arg(x86.DX)) })
	}
	if code.MakesSyscalls() {
		h.noteOwnSyscalls(code)
	}
	return h
}

// constant is what the code shows of a value.
type constant struct {
	value uint64
	known bool
}

func (c constant) is(v uint64) bool    { return c.known && c.value == v }
func (c constant) mayBe(v uint64) bool { return !c.known || c.value == v }

// arguments returns what a register holds at one instruction.
type arguments func(x86.Reg) constant

func argumentsAt(b *flow.Body, i int) arguments {
	return func(r x86.Reg) constant {
		v, known := b.Value(i, r)
		return constant{uint64(v), known}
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

// eachCall visits the calls of a library function. For a use that is no plain call, no argument is known.
func eachCall(code *flow.Object, name string, visit func(arguments)) {
	seen := map[*objfile.Func]bool{}
	for _, ref := range code.RefsByName(name) {
		if ref.From != nil && ref.From.PLT || seen[ref.From] && ref.Kind != flow.ByAddress {
			continue
		}
		var b *flow.Body
		if ref.From != nil && ref.Kind != flow.ByAddress {
			seen[ref.From] = true
			b, _ = code.Body(ref.From)
		}
		if b == nil {
			visit(func(x86.Reg) constant { return constant{} })
			continue
		}
		for i := range b.Insts {
			if c := b.Insts[i].Callee; c != nil && c.Is(name) {
				visit(argumentsAt(b, i))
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
				if arg := argumentsAt(b, i); b.Insts[i].Syscall() && arg(x86.AX).is(number) {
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
	f, seen := code.File(), map[*objfile.Func]bool{nil: true}
	for _, r := range f.Text() {
		text := f.Bytes(r.Start, uint64(r.End-r.Start))
		for at := 0; ; at++ {
			i := bytes.Index(text[at:], pattern)
			if i < 0 {
				break
			}
			at += i
			if fn := f.FuncAt(r.Start + addr.Virt(at)); !seen[fn] {
				seen[fn] = true
				if b, err := code.Body(fn); err == nil {
					visit(b)
				}
			}
		}
	}
}
