// Package spec parses the syntax of perf probe: what the user writes after -e.
// It knows nothing of any binary, so it tells the kinds apart by form alone.
package spec

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// Kind is the way in which a spec names its places.
type Kind int

// The kinds.
const (
	Function   Kind = iota // func, func%return, func+OFFSET, func:LINE, each also with @FILE
	Line                   // file.c:LINE
	Address                // 0x401136
	FileOffset             // @+0x1136
	Marker                 // sdt_PROVIDER:NAME
	Tracepoint             // GROUP:NAME
	Kprobe                 // kprobe:FUNC and kretprobe:FUNC
)

// Part is a piece of a spec, without quotes and escapes. It is absent if its Text is empty.
type Part struct {
	Text       string
	Start, End int // the bytes of Spec.Text that it came from
}

// Number is a numeric piece of a spec.
type Number struct {
	Part
	Value uint64
}

// Given reports whether the spec has this part.
func (p Part) Given() bool { return p.Text != "" }

// Spec is one parsed event.
type Spec struct {
	Text string // as typed
	Kind Kind
	// Group and Event are the name that the user chose, as in GROUP:EVENT=func.
	Group, Event Part

	Place Part // all between the chosen name and the values
	// Name is the glob for the function, the marker or the tracepoint.
	Name Part
	// Provider is the glob for a marker's provider or a tracepoint's group.
	Provider Part
	// File is a source file. After a function it may also be a symbol version.
	File Part
	// Line counts from the function's declaration, or else from the file's start.
	Line Number
	// Offset is from the function's entry. An Address and a FileOffset are here too.
	Offset Number
	Return bool

	Values []Part // the words that follow the place
}

// Kernel reports whether the spec names something in the kernel.
func (s *Spec) Kernel() bool { return s.Kind == Tracepoint || s.Kind == Kprobe }

// Entry reports whether the spec names whole functions: their entries or, with Return, their ends.
func (s *Spec) Entry() bool { return s.Kind == Function && s.Line.Value == 0 && s.Offset.Value == 0 }

// Error is a fault in one part of a spec.
type Error struct {
	Spec string
	At   Part
	Err  error
}

// Errorf returns an error that points at a part of the spec.
func (s *Spec) Errorf(at Part, format string, args ...any) error {
	return &Error{Spec: s.Text, At: at, Err: fmt.Errorf(format, args...)}
}

// Unwrap returns the error without its position in the spec.
func (e *Error) Unwrap() error { return e.Err }

// Error returns the fault, then the spec with carets under the part.
func (e *Error) Error() string {
	const margin, widest = 30, 60 // C++ names can fill pages
	before, part, after := shown(e.Spec[:e.At.Start]), shown(e.Spec[e.At.Start:e.At.End]), shown(e.Spec[e.At.End:])
	if len(before) > margin {
		before = append([]rune("..."), before[len(before)-margin:]...)
	}
	if len(part) > widest {
		part, after = append(part[:widest], []rune("...")...), nil
	}
	if len(after) > margin {
		after = append(after[:margin], []rune("...")...)
	}
	return fmt.Sprintf("%v\n    %s%s%s\n    %s%s", e.Err, string(before), string(part), string(after),
		strings.Repeat(" ", len(before)), strings.Repeat("^", max(1, len(part))))
}

func shown(s string) []rune { return []rune(names.Escape(s)) }

// charAt returns the part that is the one character at i, or the end of the text.
func charAt(text string, i int) Part {
	_, size := utf8.DecodeRuneInString(text[i:])
	return Part{text[i : i+size], i, i + size}
}
