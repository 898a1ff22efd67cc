package capture

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// This file builds the nodes of numbers: integers, enums, floats and plain pointers.

func (nb nodeBuilder) number(t *debuginfo.Type, start, width int64) value.Node {
	form := scalarForm(t)
	if form == value.FormUnknown {
		return value.Node{}
	}
	n := nb.ordered(t, form, start, width)
	if t.Kind == debuginfo.Enum && n.Form == form {
		n.Enum = nb.enum(t, width)
	}
	return n
}

// ordered returns the node of a number of type t, or of a half of a complex t, in t's byte order.
func (nb nodeBuilder) ordered(t *debuginfo.Type, form value.Form, start, width int64) value.Node {
	if !t.BigEndian {
		return nb.scalar("", form, nb.storage, start, width)
	}
	if start%8 != 0 || width > 128 || width&(width-1) != 0 || width < 8 {
		return value.Node{}
	}
	n := value.Node{Form: form}
	for at := start + width - 8; at >= start; at -= 8 {
		if !nb.read(&n, nb.storage, at, 8) {
			return value.Node{}
		}
	}
	return n
}

// isChar reports whether t is the type of C's strings. Signed and unsigned
// chars are left out: they are int8_t and uint8_t, and rarely text.
func isChar(t *debuginfo.Type) bool {
	t = t.Strip()
	return t.Kind == debuginfo.Basic && t.Size() == 1 && (t.Name == "char" || t.Name == "char8_t")
}

func isScalar(t *debuginfo.Type) bool { return scalarForm(t) != value.FormUnknown }

// scalarForm returns the form of a stripped type that is one number.
func scalarForm(t *debuginfo.Type) value.Form {
	if t.Opaque {
		return value.FormUnknown
	}
	switch t.Kind {
	case debuginfo.Pointer, debuginfo.Reference, debuginfo.RvalueReference:
		if t.Elem().Strip().Kind == debuginfo.Func {
			return value.FormFunc
		}
		return value.FormPointer
	case debuginfo.Union:
		if transparentUnion(t) {
			return value.FormPointer
		}
	case debuginfo.Func:
		if t.Language == debuginfo.LangGo {
			return value.FormPointer // to the closure
		}
	case debuginfo.MemberPointer:
		if t.Size() == 8 {
			return value.FormInt // the member's offset
		}
	case debuginfo.Enum:
		return integerForm(t)
	case debuginfo.Basic:
		switch t.Encoding {
		case debuginfo.EncBoolean:
			return value.FormBool
		case debuginfo.EncAddress:
			return value.FormPointer
		case debuginfo.EncFloat:
			if t.Size() == 4 || t.Size() == 8 {
				return value.FormFloat
			}
		case debuginfo.EncSigned, debuginfo.EncSignedChar, debuginfo.EncUnsigned, debuginfo.EncUnsignedChar, debuginfo.EncUTF:
			if isChar(t) && t.Signed() {
				return value.FormChar
			}
			return integerForm(t)
		}
	}
	return value.FormUnknown
}

func integerForm(t *debuginfo.Type) value.Form {
	if t.Signed() {
		return value.FormInt
	}
	return value.FormUint
}

// enumKey tells apart the uses of an enumeration: as a bit-field it has fewer bits.
type enumKey struct {
	typ   any // a *debuginfo.Type or a *prototype.Enum
	width int64
}

// enum returns the number of t's names in the object's types, or 0.
func (o *object) enum(t *debuginfo.Type, width int64) int {
	key := enumKey{t, width}
	if n, ok := o.enums[key]; ok || width > 64 {
		return n
	}
	labels := map[uint64]string{}
	enumerators := t.Enumerators()
	for _, e := range slices.Backward(enumerators[:min(len(enumerators), maxEnum)]) {
		bits := uint64(e.Value) << (64 - width)
		if t.Signed() && int64(bits)>>(64-width) == e.Value || !t.Signed() && bits>>(64-width) == uint64(e.Value) {
			labels[bits>>(64-width)] = e.Name
		}
	}
	o.types.Enums = append(o.types.Enums, labels)
	o.enums[key] = len(o.types.Enums)
	return len(o.types.Enums)
}

// wideFloat returns the node of a complex number or a long double, and whether t is one.
// An engine without XMM registers shows neither, since it could do so only for some.
func (nb nodeBuilder) wideFloat(t *debuginfo.Type, offset int64) (value.Node, bool) {
	if !nb.opts.Limits.Vectors {
		return value.Node{}, false
	}
	switch size := t.Size(); {
	case t.Encoding == debuginfo.EncComplexFloat:
		re, im := nb.float(t, offset, size/2), nb.float(t, offset+size/2, size/2)
		if !known(re) && !known(im) {
			return value.Node{}, true
		}
		re.Name, im.Name = "re", "im"
		return value.Node{Form: value.FormStruct, Nodes: []value.Node{re, im}}, true
	case t.Encoding == debuginfo.EncFloat && size == 16:
		return nb.float(t, offset, size), true
	}
	return value.Node{}, false
}

// float returns the node of t, or of a half of a complex t.
func (nb nodeBuilder) float(t *debuginfo.Type, offset, size int64) value.Node {
	width := 8 * size
	if size != 4 && size != 8 {
		// The x87's format is never passed in an XMM register. IEEE's of the same size is.
		if p, _ := nb.storage.find(offset); size != 16 || p.at.vector || !strings.Contains(t.Name, "long double") {
			return value.Node{}
		}
		width = value.ExtendedBits
	}
	return nb.ordered(t, value.FormFloat, 8*offset, width)
}
