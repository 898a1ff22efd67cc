package report

import "github.com/gouprobe/gouprobe/internal/schema/value"

// Value is an argument, a result, a field of an event, or a part of one of those. The zero Value is unknown.
//
//	Name string // of the parameter or member; "" for an item of a list
//
//	Kind() Kind               // what it holds, and so which of the next methods apply
//	Int64() (int64, bool)     // an integer, boolean, character, enumerator or address that fits
//	Uint64() (uint64, bool)   // the same, if it is not negative
//	Float64() (float64, bool) // any number, rounded if need be
//	Text() string             // a string's bytes, the name of an enumerator or a variant, or the function that a pointer names; not escaped
//	Fields() []Value          // the members of a struct or a variant, the items of a list, or the target of a pointer that was followed
//	Cut() bool                // a string or a list may go on beyond what was captured
//	Pretty() Value            // the form that listings show: a list, say, where the value is the pointers of a std::vector
//
//	AppendText([]byte) []byte // appends its pretty form as listings show it, safe for a terminal
//	AppendJSON([]byte) []byte // appends it as JSON
//	Clone() Value             // a copy that stays valid after the Reader has moved on
type Value = value.Value

// Kind says what a [Value] holds. Later releases may add kinds.
type Kind = value.Kind

// The kinds of value.
const (
	KindUnknown    Kind = value.KindUnknown    // the sample does not hold it
	KindInt        Kind = value.KindInt        // a signed integer
	KindUint       Kind = value.KindUint       // an unsigned integer
	KindBool       Kind = value.KindBool       // false or true, which Int64 gives as 0 or 1
	KindChar       Kind = value.KindChar       // a C char
	KindFloat      Kind = value.KindFloat      // a floating-point number
	KindEnum       Kind = value.KindEnum       // an integer whose name is Text
	KindPointer    Kind = value.KindPointer    // an address; Text names the function there, if any
	KindString     Kind = value.KindString     // the bytes in Text
	KindUnreadable Kind = value.KindUnreadable // contents behind an address, NULL included, that could not be read
	KindStruct     Kind = value.KindStruct     // Fields with names
	KindList       Kind = value.KindList       // Fields without names
	KindVariant    Kind = value.KindVariant    // the case that Text names, such as Some or a Go type, with any Fields
)
