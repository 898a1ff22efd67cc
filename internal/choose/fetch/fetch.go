// Package fetch describes what a site reads when it is hit.
package fetch

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// Start says what a fetch starts from.
type Start uint8

// The starts.
const (
	FromReg   Start = iota // the value of Arg.Reg
	FromConst              // the number Arg.Const
	// FromVector is the XMM register with the number Arg.Reg. There are no Derefs,
	// and the type is Word for its low half or Words(2) for all of it.
	FromVector
	// FromErrno is the thread's errno, in the low half of a Word. There are no Derefs.
	FromErrno
	// FromEntry is for the results of a library call: the value that Arg.Reg had at the call's entry.
	FromEntry
	// FromHidden is for the results of a function: the address that rdi held at its entry, or 0 if that is lost.
	FromHidden
)

// Arg is one fetch.
//
// It starts from a register or a constant, and then, for each element of
// Derefs, adds that element and reads memory there. All reads but the last
// yield a pointer; the last yields Type. A global is read relative to IP, which
// is the address of the site.
type Arg struct {
	From   Start
	Reg    x86.Reg
	Const  uint64
	Derefs []int64
	Type   Type
	Text   bool // the words of an array hold characters
	// Guessed says that the memory may not be there, even if it is that of arguments on the stack.
	Guessed bool
}

// Field is a fetch with a name.
type Field struct {
	Name string
	Arg  Arg
}

// Register returns the fetch of a whole register.
func Register(r x86.Reg) Arg { return Arg{Reg: r, Type: Word} }

// Memory returns the fetch of the word at r+offset.
func Memory(r x86.Reg, offset int64) Arg {
	return Arg{Reg: r, Derefs: []int64{offset}, Type: Word}
}

// String returns the fetch as a user would write it, in perf probe's syntax.
func (a Arg) String() string {
	s := "%" + a.Reg.String()
	switch a.From {
	case FromConst:
		s = `\` + strconv.FormatUint(a.Const, 10)
	case FromVector:
		s = "%xmm" + strconv.Itoa(int(a.Reg))
	case FromErrno:
		s = "$errno"
	case FromHidden:
		s = "$hidden"
	case FromEntry:
		s = "$entry(" + s + ")"
	}
	for _, offset := range a.Derefs {
		s = fmt.Sprintf("%+d(%s)", offset, s)
	}
	return s + ":" + a.Type.String()
}

// AppendKey appends bytes that are the same for fetches that read the same. It is much quicker than String.
func (a Arg) AppendKey(key []byte) []byte {
	t := a.Type
	for _, n := range [...]int64{int64(a.From), int64(a.Reg), int64(a.Const), int64(t.Kind), t.Size, t.Count, t.Shift, t.Width, int64(len(a.Derefs))} {
		key = binary.AppendVarint(key, n)
	}
	for _, offset := range a.Derefs {
		key = binary.AppendVarint(key, offset)
	}
	return strconv.AppendBool(key, a.Guessed)
}

// Is reports whether the fetch is of the register itself, and of no memory.
func (a Arg) Is(r x86.Reg) bool { return a.From == FromReg && a.Reg == r && len(a.Derefs) == 0 }

// NeedsHidden reports whether some of the fetches are FromHidden.
func NeedsHidden(args []Arg) bool {
	return slices.ContainsFunc(args, func(a Arg) bool { return a.From == FromHidden })
}

// Rebased adds to the offsets of all reads through a register. It fails if the register itself is fetched.
func Rebased(args []Arg, base x86.Reg, offset int64) ([]Arg, bool) {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg.Is(base) {
			return nil, false
		}
		if arg.From == FromReg && arg.Reg == base {
			args[i].Derefs = slices.Clone(arg.Derefs)
			args[i].Derefs[0] += offset
		}
	}
	return args, true
}

// Limits are what an engine can fetch at one site.
type Limits struct {
	Params, Results Budget
	Derefs          int  // in one fetch
	Vectors         bool // it can fetch FromVector
	// Check returns why the engine cannot make a fetch at all, or nil.
	Check func(Arg) error
}

// Budget bounds the fetches for one purpose. Their bytes count as in [Type.Room].
type Budget struct{ Fetches, Bytes int }

// Stack is a way to sample the stack. The zero value samples none.
type Stack struct {
	Chain bool // a walk along the frame pointers
	Bytes int  // otherwise a slice: a copy of this many bytes from rsp upwards
}

// DefaultSlice is the number of stack bytes to copy where no bound is known.
const DefaultSlice = 8192

// MaxSlice is the most that a sample can hold, since its size has 16 bits.
const MaxSlice = 65528
