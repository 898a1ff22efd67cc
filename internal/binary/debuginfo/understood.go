package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// This file decides whether the model of a type says all that DWARF does about its bits.

// understoodAttrs holds the attributes of types, members and dimensions that are either modelled or
// say nothing about how a value is stored. Any other, such as a stride, a scale or a bias, makes
// a type opaque.
var understoodAttrs = []dwarf.Attr{
	dwarf.AttrName, dwarf.AttrType, dwarf.AttrByteSize, dwarf.AttrDeclFile, dwarf.AttrDeclLine, dwarf.AttrDeclColumn,
	dwarf.AttrDataMemberLoc, dwarf.AttrSibling, dwarf.AttrEncoding, dwarf.AttrAlignment, dwarf.AttrAccessibility,
	dwarf.AttrArtificial, dwarf.AttrCalling, dwarf.AttrContainingType, dwarf.AttrCount, dwarf.AttrDeclaration,
	dwarf.AttrDescription, dwarf.AttrEnumClass, dwarf.AttrExportSymbols, dwarf.AttrLinkageName, dwarf.AttrLowerBound,
	dwarf.AttrMutable, dwarf.AttrPrototyped, dwarf.AttrReference, dwarf.AttrRvalueReference, dwarf.AttrSignature,
	dwarf.AttrSpecification, dwarf.AttrAbstractOrigin, dwarf.AttrObjectPointer, dwarf.AttrUpperBound, dwarf.AttrVirtuality,
	dwarf.AttrVisibility, dwarf.AttrNoreturn, attrMIPSLinkageName, attrGNUVector, attrGNUODRSignature, attrGNUAnnotation,
}

// understood reports whether d has only attributes that are understood everywhere, or are among also.
func understood(d dw.DIE, also ...dwarf.Attr) bool {
	for attr := range d.Attrs() {
		switch {
		case slices.Contains(understoodAttrs, attr), slices.Contains(also, attr):
		case attr >= attrGoKind && attr <= attrGoLast:
		case attr == dwarf.AttrAddrClass && d.Attr(attr).Int() == 0: // rustc states the default
		default:
			return false
		}
	}
	return true
}

// readRepresentation sets t's Opaque and BigEndian.
func (t *Type) readRepresentation() {
	const defaultOrder, bigEndian, littleEndian = 0, 1, 2
	d := t.entry
	switch t.Kind {
	case Basic, Enum:
		order := d.Attr(dwarf.AttrEndianity).Int()
		bits, narrowed := d.Attr(dwarf.AttrBitSize).Const()
		t.BigEndian = order == bigEndian
		t.Opaque = !understood(d, dwarf.AttrEndianity, dwarf.AttrBitSize) || order < defaultOrder || order > littleEndian ||
			narrowed && bits != 8*d.Attr(dwarf.AttrByteSize).Int() ||
			// clang does not say how many of the bits are the number's.
			strings.Contains(t.Name, "_BitInt") || strings.Contains(t.Name, "_ExtInt") ||
			strings.HasSuffix(t.Name, "long double") && hasSwitch(d.Unit().Attr(dwarf.AttrProducer).Text(), "-mlong-double-128")
	case Array:
		t.Opaque = !understood(d) || slices.ContainsFunc(childrenTagged(d, dwarf.TagSubrangeType), func(d dw.DIE) bool { return !understood(d) })
	default:
		t.Opaque = !understood(d)
	}
}

// markUnorderedMembers marks as opaque the members of a struct in reverse byte order whose own order
// DWARF does not give. gcc states it for plain numbers but not for enums and pointers,
// and numbers bit-fields from the other end.
func (t *Type) markUnorderedMembers(members []Member) {
	if len(members) == 0 || t.Language != LangC && t.Language != LangOther {
		return // g++ has no such structs
	}
	reversed := hasSwitch(t.entry.Unit().Attr(dwarf.AttrProducer).Text(), "-fsso-struct=big-endian") ||
		slices.ContainsFunc(members, func(m Member) bool { return m.Type.item().BigEndian })
	for i := 0; reversed && i < len(members); i++ {
		m := &members[i]
		item := m.Type.item()
		nested := item.Kind == Struct || item.Kind == Union // with an order of its own
		m.Opaque = m.Opaque || m.BitSize > 0 || !nested && !item.BigEndian && item.Size() > 1
	}
}

// item returns t without its aliases and its dimensions.
func (t *Type) item() *Type {
	t = t.unaliased()
	for i := 0; t.Kind == Array && i < maxNesting; i++ {
		t = t.Elem().unaliased()
	}
	return t
}

// hasSwitch reports whether a producer's text names a compiler flag.
func hasSwitch(producer, flag string) bool { return strings.Contains(producer+" ", " "+flag+" ") }

// HasSwitch reports whether the function's compiler has recorded that it was given a flag.
func (f *Function) HasSwitch(flag string) bool { return hasSwitch(f.Producer, flag) }
