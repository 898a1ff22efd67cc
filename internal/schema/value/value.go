// Package value turns the bytes that a probe fetched into named values, and prints them. It needs
// no debug data: a [Layout] in the recording describes the values completely.
package value

import "slices"

// Kind says what a [Value] holds.
type Kind uint8

// The kinds.
const (
	KindUnknown    Kind = iota // the sample does not hold it
	KindInt                    // a signed integer
	KindUint                   // an unsigned integer
	KindBool                   // false or true
	KindChar                   // a C char
	KindFloat                  // a floating-point number
	KindEnum                   // an integer whose name is Text
	KindPointer                // an address; Text names the function there, if any
	KindString                 // the bytes in Text
	KindUnreadable             // contents behind an address, NULL included, that could not be read
	KindStruct                 // named Fields
	KindList                   // unnamed Fields
	KindVariant                // one of several cases, named by Text, with any Fields
)

type flags uint8

const (
	flagCut      flags = 1 << iota // a string or list goes on; num is its length, or 0
	flagHex                        // an unsigned integer is printed in hexadecimal
	flagWide                       // an integer does not fit num alone
	flagSingle                     // a float has 32 bits
	flagZeros                      // unreadable, or all zeros: the kernel reports both alike
	flagVia                        // the address is not the value, but a pointer on the way to it
	flagExtended                   // a float has the x87's format, in num and high
	flagInvalid                    // the bytes were read, but no value of the type has them
)

// Value is an argument, a result, or a part of one. The zero Value is unknown.
type Value struct {
	Name string

	kind   Kind
	flags  flags
	num    uint64
	high   uint64 // of a wide number; 1 in the variant of a Go error and in the struct of a shared_ptr
	text   string
	fields []Value
	pretty *Value // it has no name, and no part of it has a pretty form of its own
}

// Unknown returns a value that could not be captured.
func Unknown(name string) Value { return Value{Name: name} }

// Int returns a signed integer.
func Int(name string, n int64) Value { return Value{Name: name, kind: KindInt, num: uint64(n)} }

// Uint returns an unsigned integer.
func Uint(name string, n uint64) Value { return Value{Name: name, kind: KindUint, num: n} }

// Hex returns an unsigned integer that listings show in hexadecimal.
func Hex(name string, n uint64) Value {
	return Value{Name: name, kind: KindUint, flags: flagHex, num: n}
}

// Bool returns a boolean.
func Bool(name string, b bool) Value {
	v := Value{Name: name, kind: KindBool}
	if b {
		v.num = 1
	}
	return v
}

// Enum returns an integer that goes by a label.
func Enum(name string, n int64, label string) Value {
	return Value{Name: name, kind: KindEnum, num: uint64(n), text: label}
}

// Pointer returns an address. The symbol, which may be empty, names the function there.
func Pointer(name string, address uint64, symbol string) Value {
	return Value{Name: name, kind: KindPointer, num: address, text: symbol}
}

// String returns a whole string of any bytes.
func String(name, s string) Value { return Value{Name: name, kind: KindString, text: s} }

// CutString returns the start of a string that may go on.
func CutString(name string, start []byte) Value {
	v := cutString(start, 0)
	v.Name = name
	return v
}

// List returns a sequence. It keeps items.
func List(name string, items []Value) Value { return Value{Name: name, kind: KindList, fields: items} }

// Struct returns a group of named values. It keeps fields.
func Struct(name string, fields []Value) Value {
	return Value{Name: name, kind: KindStruct, fields: fields}
}

// Variant returns one case of a type that has several. It keeps fields, which have either all names or none.
func Variant(name, label string, fields []Value) Value {
	return Value{Name: name, kind: KindVariant, text: label, fields: fields}
}

// Kind returns what v holds.
func (v Value) Kind() Kind { return v.kind }

func (v *Value) signed() bool { return v.kind == KindInt || v.kind == KindChar || v.kind == KindEnum }

func (v *Value) integral() bool {
	switch v.kind {
	case KindInt, KindUint, KindBool, KindChar, KindEnum, KindPointer, KindUnreadable:
		return v.flags&(flagWide|flagVia|flagInvalid) == 0
	}
	return false
}

// Int64 returns an integer, boolean, character, enumerator or address, and
// whether v is one that fits.
func (v Value) Int64() (int64, bool) {
	return int64(v.num), v.integral() && (v.signed() || int64(v.num) >= 0)
}

// Uint64 is like [Value.Int64] for numbers that are not negative.
func (v Value) Uint64() (uint64, bool) {
	return v.num, v.integral() && (!v.signed() || int64(v.num) >= 0)
}

// Word returns the kind of v without a copy of it, and its 64 bits if it is an integer or a boolean. For an integer
// that needs more bits, the kind is KindUnknown.
func Word(v *Value) (Kind, uint64) {
	if v.flags&flagWide != 0 {
		return KindUnknown, 0
	}
	return v.kind, v.num
}

// Float64 returns any number, rounded if need be, and whether v is one.
func (v Value) Float64() (float64, bool) {
	switch {
	case v.kind == KindFloat:
		return v.float64(), true
	case v.flags&flagWide != 0:
		f, _ := v.wide().Float64()
		return f, true
	case v.signed():
		return float64(int64(v.num)), true
	}
	return float64(v.num), v.integral()
}

// Text returns the bytes of a string, the name of an enumerator or a variant, or the
// function that a pointer names. It is not escaped.
func (v Value) Text() string { return v.text }

// Cut reports whether a string or a list may go on beyond what was captured.
func (v Value) Cut() bool { return v.flags&flagCut != 0 }

// Fields returns the members of a struct or a variant, the items of a list, or the target of a pointer that was followed.
func (v Value) Fields() []Value { return v.fields }

// Clone returns a copy that shares no reusable memory with v.
func (v Value) Clone() Value {
	v.fields = slices.Clone(v.fields)
	for i, f := range v.fields {
		v.fields[i] = f.Clone()
	}
	return v
}

// Pretty returns v as listings show it. There a std::vector is a list and a Go error has its message,
// whereas v has the pointers that they are made of. Most values are the same in both forms.
func (v Value) Pretty() Value {
	if v.pretty != nil {
		pretty := *v.pretty
		pretty.Name = v.Name
		return pretty
	}
	if AnyPretty(v.fields) {
		v.fields = AllPretty(v.fields)
	}
	return v
}

// PrettyOf returns v's own pretty form, which has no name, or nil. Its parts may have theirs all the same.
func PrettyOf(v *Value) *Value { return v.pretty }

// AnyPretty reports whether [Value.Pretty] changes any of some values.
func AnyPretty(values []Value) bool {
	for i := range values {
		if v := &values[i]; v.pretty != nil || len(v.fields) > 0 && AnyPretty(v.fields) {
			return true
		}
	}
	return false
}

// AllPretty returns the pretty forms of some values.
func AllPretty(values []Value) []Value {
	pretty := make([]Value, len(values))
	for i := range values {
		pretty[i] = values[i].Pretty()
	}
	return pretty
}
