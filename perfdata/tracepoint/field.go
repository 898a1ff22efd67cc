package tracepoint

import (
	"encoding/binary"
	"strings"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

var le = binary.LittleEndian

// Kind tells how a field is stored.
type Kind uint8

// The kinds of field.
const (
	Scalar  Kind = iota // one value, in place
	Array               // in place; with Size 0, it runs to the end of the data
	DataLoc             // a length and an offset from the start of the data
	RelLoc              // a length and an offset from the end of the field
)

// Field is one value in a tracepoint's data. Its accessors take that data, a
// sample's RAW bytes, and report false where the value is not within it.
type Field struct {
	Name string
	// Type is the C type, or for all kinds but Scalar that of an element.
	Type         string
	Kind         Kind
	Offset, Size int // in bytes; for DataLoc and RelLoc, of the word that locates the value
	// Len is the number of elements of an Array, or 0 if the format gives none.
	Len    int
	Signed bool

	// decl is the kernel's declaration, if the other fields cannot reproduce it.
	decl string
}

// Common reports whether every tracepoint has this field.
func (f *Field) Common() bool { return strings.HasPrefix(f.Name, "common_") }

// IsString reports whether the field is an array of characters.
func (f *Field) IsString() bool {
	return f.Kind != Scalar && (f.Type == "char" || f.Type == "const char")
}

func (f *Field) inPlace(raw []byte) ([]byte, bool) {
	if f.Offset < 0 || f.Size < 0 || f.Size > len(raw)-f.Offset {
		return nil, false
	}
	return raw[f.Offset : f.Offset+f.Size], true
}

// Bytes returns the field's value as part of raw.
func (f *Field) Bytes(raw []byte) ([]byte, bool) {
	b, ok := f.inPlace(raw)
	switch {
	case !ok:
		return nil, false
	case f.Kind == Array && f.Size == 0:
		return raw[f.Offset:], true
	case f.Kind == Scalar || f.Kind == Array:
		return b, true
	case len(b) != 4:
		return nil, false
	}
	start, size := int(le.Uint16(b)), int(le.Uint16(b[2:]))
	if f.Kind == RelLoc {
		start += f.Offset + f.Size
	}
	if start+size > len(raw) {
		return nil, false
	}
	return raw[start : start+size], true
}

// Text returns a string field as part of raw, without its NUL. It reports false for a string that a
// probe failed to read, which the kernel stores with length 0 (fetch_store_string).
func (f *Field) Text(raw []byte) ([]byte, bool) {
	b, _ := f.Bytes(raw)
	if len(b) == 0 {
		return nil, false
	}
	return wire.UntilNUL(b), true
}

// Uint returns a field of 1, 2, 4 or 8 bytes, extended with zeros. It reports
// false for any other size.
func (f *Field) Uint(raw []byte) (uint64, bool) {
	b, _ := f.inPlace(raw)
	switch len(b) {
	case 8:
		return le.Uint64(b), true
	case 4:
		return uint64(le.Uint32(b)), true
	case 2:
		return uint64(le.Uint16(b)), true
	case 1:
		return uint64(b[0]), true
	}
	return 0, false
}

// Int is like Uint, but extends the sign of a Signed field.
func (f *Field) Int(raw []byte) (int64, bool) {
	v, ok := f.Uint(raw)
	if !ok || !f.Signed {
		return int64(v), ok
	}
	unused := 64 - 8*f.Size
	return int64(v) << unused >> unused, true
}
