package fetch

import (
	"fmt"
	"strconv"
)

// Kind says how the bytes of a fetch are to be read.
type Kind uint8

// The kinds.
const (
	Unsigned Kind = iota + 1
	Signed
	Hex
	// A string runs up to its NUL, so its size has no bound. UserString says that it is in user space.
	String
	UserString
	// Outcome is not the memory itself, but a word that says what could be read of the site's other
	// fetches there: the low half of the first such address, and in its high half the number of bytes.
	Outcome
)

// Type is what a fetch yields. The zero Type stands for none.
type Type struct {
	Kind         Kind
	Size         int64 // of one item, in bytes
	Count        int64 // of an array's items, or 0
	Shift, Width int64 // of a bit-field, or 0
}

// Word is eight raw bytes.
var Word = Type{Kind: Hex, Size: 8}

// Words returns the type of an array of raw words.
func Words(count int) Type { return Type{Kind: Hex, Size: 8, Count: int64(count)} }

// Unbounded reports whether the type is a string.
func (t Type) Unbounded() bool { return t.Kind == String || t.Kind == UserString }

// Room returns how many bytes of a sample a bounded type takes, counting at least a word.
func (t Type) Room() int { return int(max(8, t.Size*t.Count)) }

// String returns the type in perf probe's syntax: "s32", "x64[8]", "b4@2/32", "string".
func (t Type) String() string {
	switch {
	case t == Word:
		return "x64"
	case t.Kind == String:
		return "string"
	case t.Kind == UserString:
		return "ustring"
	case t.Kind == Outcome:
		return "outcome"
	case t.Width > 0:
		return fmt.Sprintf("b%d@%d/%d", t.Width, t.Shift, 8*t.Size)
	}
	text := [...]string{"?", "u", "s", "x"}[t.Kind] + strconv.FormatInt(8*t.Size, 10)
	if t.Count > 0 {
		text += "[" + strconv.FormatInt(t.Count, 10) + "]"
	}
	return text
}
