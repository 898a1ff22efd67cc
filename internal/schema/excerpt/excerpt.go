// Package excerpt is what an archive holds of a binary: its answers to the questions that the
// recording's views ask of it. docs/format.md specifies the stored form.
package excerpt

import (
	"bytes"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Binary is all that stacks and names need of a program or a library. The methods without a
// comment are those of [objfile.File]. Of a Func, only Symbol, Ranges and Go count.
type Binary interface {
	Virt(addr.Off) (addr.Virt, bool)
	Executable(addr.Virt) bool
	Bytes(v addr.Virt, n uint64) []byte
	FuncAt(addr.Virt) *objfile.Func
	ImportAt(addr.Virt) (string, bool)
	IsGo() bool
	GoLine(addr.Virt) (file string, line int)
	// Rule returns the unwinding rule at an instruction, or nil.
	Rule(addr.Virt) *cfi.Rule
	// StartsFDE reports whether an entry of the call frame information starts at an address.
	StartsFDE(addr.Virt) bool
	// Frames returns the source-level frames at an instruction, innermost first.
	Frames(addr.Virt) []debuginfo.Frame
}

// Symbol is a range of a function's code.
type Symbol struct {
	Name       string // as in the ELF file
	Start, End uint64
}

// Excerpt is a [Binary] that knows only the answers that its Source has given.
type Excerpt struct {
	// Source, if set, is asked whatever is not known yet, and its answers are kept.
	Source Binary
	// FindSource, if set, is called the first time that there is neither an answer nor a Source. If it
	// returns nil, the answers that are not known are those for an address outside the binary.
	FindSource func() Binary
	// Symbols is all that there is of the kernel.
	Symbols []Symbol

	isGo       bool
	virts      answers[addr.Off, optional[addr.Virt]]
	executable answers[addr.Virt, bool]
	code       answers[addr.Virt, code]
	funcs      answers[addr.Virt, *objfile.Func]
	imports    answers[addr.Virt, optional[string]]
	goLines    answers[addr.Virt, debuginfo.Frame]
	rules      answers[addr.Virt, *cfi.Rule]
	fdeStarts  answers[addr.Virt, bool]
	frames     answers[addr.Virt, []debuginfo.Frame]
}

// answers holds those to one question, by address.
type answers[K ~uint64, V any] map[K]V

type optional[T any] struct {
	value T
	ok    bool
}

func optionalOf[T any](value T, ok bool) optional[T] {
	if !ok {
		return optional[T]{}
	}
	return optional[T]{value, true}
}

// code is the longest read at an address. It has fewer bytes than were asked for where the segment ends.
type code struct {
	asked uint64
	bytes []byte
}

func (a *answers[K, V]) get(e *Excerpt, at K, ask func(Binary, K) V) V {
	answer, known := (*a)[at]
	if !known {
		return a.learn(e, at, ask)
	}
	return answer
}

func (a *answers[K, V]) learn(e *Excerpt, at K, ask func(Binary, K) V) (answer V) {
	if find := e.FindSource; e.Source == nil && find != nil {
		e.FindSource = nil
		e.Source = find()
	}
	if e.Source != nil {
		if *a == nil {
			*a = answers[K, V]{}
		}
		answer = ask(e.Source, at)
		(*a)[at] = answer
	}
	return answer
}

// Virt implements [Binary].
func (e *Excerpt) Virt(o addr.Off) (addr.Virt, bool) {
	v := e.virts.get(e, o, func(b Binary, o addr.Off) optional[addr.Virt] { return optionalOf(b.Virt(o)) })
	return v.value, v.ok
}

// Executable implements [Binary].
func (e *Excerpt) Executable(v addr.Virt) bool { return e.executable.get(e, v, Binary.Executable) }

// Bytes implements [Binary].
func (e *Excerpt) Bytes(v addr.Virt, n uint64) []byte {
	c := e.code[v]
	if c.asked < n {
		c = e.code.learn(e, v, func(b Binary, v addr.Virt) code { return code{n, bytes.Clone(b.Bytes(v, n))} })
	}
	return c.bytes[:min(n, uint64(len(c.bytes)))]
}

// FuncAt implements [Binary].
func (e *Excerpt) FuncAt(v addr.Virt) *objfile.Func { return e.funcs.get(e, v, Binary.FuncAt) }

// ImportAt implements [Binary].
func (e *Excerpt) ImportAt(v addr.Virt) (string, bool) {
	name := e.imports.get(e, v, func(b Binary, v addr.Virt) optional[string] { return optionalOf(b.ImportAt(v)) })
	return name.value, name.ok
}

// IsGo implements [Binary].
func (e *Excerpt) IsGo() bool {
	if e.Source != nil {
		e.isGo = e.Source.IsGo()
	}
	return e.isGo
}

// GoLine implements [Binary].
func (e *Excerpt) GoLine(v addr.Virt) (file string, line int) {
	at := e.goLines.get(e, v, func(b Binary, v addr.Virt) (f debuginfo.Frame) {
		f.File, f.Line = b.GoLine(v)
		return f
	})
	return at.File, at.Line
}

// Rule implements [Binary].
func (e *Excerpt) Rule(v addr.Virt) *cfi.Rule { return e.rules.get(e, v, Binary.Rule) }

// StartsFDE implements [Binary].
func (e *Excerpt) StartsFDE(v addr.Virt) bool { return e.fdeStarts.get(e, v, Binary.StartsFDE) }

// Frames implements [Binary].
func (e *Excerpt) Frames(v addr.Virt) []debuginfo.Frame { return e.frames.get(e, v, Binary.Frames) }
