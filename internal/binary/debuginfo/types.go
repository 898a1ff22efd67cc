package debuginfo

import (
	"debug/dwarf"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Type is a node of the type graph, whose edges are read on demand. No method returns
// a nil *Type, and one DWARF entry always gives the same pointer. Do not change it.
type Type struct {
	Kind       Kind
	Name       string // qualified; empty for anonymous and derived types
	Encoding   Encoding
	Language   Language
	GoKind     reflect.Kind // on Go's types, also on its typedefs
	Incomplete bool         // only declared; Strip looks for the definition
	Vector     bool         // an Array that is a SIMD vector
	Variant    bool         // a Struct with a variant part, which Members leaves out: see Variants
	BigEndian  bool         // a Basic or an Enum whose highest byte comes first
	Opaque     bool         // DWARF says more about its bits than is understood, so its values cannot be read
	Count      int64        // of an Array; -1 if unknown

	info  *Info
	entry dw.DIE
	inner *Type // of an array with further dimensions

	// These do not use sync.Once, which would deadlock on a damaged type that contains itself.
	definition atomic.Pointer[Type]
	members    atomic.Pointer[[]Member]
	align      atomic.Int64
	passing    atomic.Pointer[Passing]

	variants    atomic.Pointer[*Variants]
	uninhabited atomic.Pointer[bool]
}

var (
	voidType    = &Type{Kind: Void, Name: "void"}
	unknownType = &Type{Kind: Unknown}
)

var kindOfTag = map[dwarf.Tag]Kind{
	dwarf.TagBaseType:            Basic,
	dwarf.TagEnumerationType:     Enum,
	dwarf.TagPointerType:         Pointer,
	dwarf.TagReferenceType:       Reference,
	dwarf.TagRvalueReferenceType: RvalueReference,
	dwarf.TagPtrToMemberType:     MemberPointer,
	dwarf.TagArrayType:           Array,
	dwarf.TagStructType:          Struct,
	dwarf.TagClassType:           Struct,
	dwarf.TagUnionType:           Union,
	dwarf.TagSubroutineType:      Func,
	dwarf.TagTypedef:             Typedef,
	dwarf.TagTemplateAlias:       Typedef,
	dwarf.TagConstType:           Const,
	dwarf.TagVolatileType:        Volatile,
	dwarf.TagRestrictType:        Restrict,
	dwarf.TagAtomicType:          Atomic,
}

// typeOf returns the type that an attribute names. An absent one means void.
func (in *Info) typeOf(attr dw.Value, lang Language) *Type {
	if !attr.OK() {
		return voidType
	}
	return in.typeAt(attr.Ref(), lang)
}

func (in *Info) typeAt(d dw.DIE, lang Language) *Type {
	if full := d.Attr(dwarf.AttrSignature).Ref(); full.OK() {
		d = full
	}
	if !d.OK() {
		return unknownType
	}
	t, ok := in.types.Load(d)
	if !ok {
		t, _ = in.types.LoadOrStore(d, in.readType(d, languageOf(d.Unit(), lang)))
	}
	return t.(*Type)
}

func (in *Info) readType(d dw.DIE, lang Language) *Type {
	const goKindMask = 0x1f
	t := &Type{
		Kind:       kindOfTag[d.Tag()],
		Name:       qualifiedName(d, lang),
		Encoding:   Encoding(d.Attr(dwarf.AttrEncoding).Int()),
		Language:   lang,
		GoKind:     reflect.Kind(d.Attr(attrGoKind).Int() & goKindMask),
		Incomplete: d.Attr(dwarf.AttrDeclaration).Flag(),
		info:       in,
		entry:      d,
	}
	switch {
	case t.Kind == Array:
		t.Vector = d.Attr(attrGNUVector).Flag()
		t.readDimensions()
	case t.Kind == Struct && lang != LangC && lang != LangCPlusPlus:
		t.Variant = len(childrenTagged(d, dwarf.TagVariantPart)) > 0
	case t.Kind == Enum && d.Attr(dwarf.AttrByteSize).OK():
		t.Incomplete = false // declared with its underlying type
	case d.Tag() == dwarf.TagUnspecifiedType && t.Name == "decltype(nullptr)":
		t.Kind = Pointer
	}
	if t.readRepresentation(); t.Opaque && t.IsAlias() {
		t.Kind = Unknown // Strip would lose the mark
	}
	return t
}

func (t *Type) readDimensions() {
	t.Count = -1
	dimensions := childrenTagged(t.entry, dwarf.TagSubrangeType)
	for i, d := range dimensions[:min(len(dimensions), maxNesting)] {
		if i > 0 {
			t.inner = &Type{Kind: Array, Language: t.Language, Count: -1, info: t.info, entry: t.entry}
			t = t.inner
		}
		if n, ok := d.Attr(dwarf.AttrCount).Const(); ok {
			t.Count = max(n, -1)
		} else if upper, ok := d.Attr(dwarf.AttrUpperBound).Const(); ok {
			t.Count = max(upper-d.Attr(dwarf.AttrLowerBound).Int()+1, -1)
		}
	}
}

// Elem returns the type that t points to, holds, stands for or returns: Void if there is none.
func (t *Type) Elem() *Type {
	if t.inner != nil {
		return t.inner
	}
	return t.info.typeOf(t.entry.Attr(dwarf.AttrType), t.Language)
}

// IsAlias reports whether t is a typedef or a qualifier, and so stands for its Elem.
func (t *Type) IsAlias() bool { return t.Kind >= Typedef }

// unaliased removes typedefs and qualifiers.
func (t *Type) unaliased() *Type {
	for range maxNesting {
		if !t.IsAlias() {
			return t
		}
		t = t.Elem()
	}
	return unknownType
}

// Strip removes typedefs and qualifiers. If that leaves only a declaration, Strip looks for the
// definition in other units. It finds one only if the DWARF is small enough to search and all
// definitions agree.
func (t *Type) Strip() *Type {
	if t = t.unaliased(); !t.Incomplete {
		return t
	}
	if t.definition.Load() == nil {
		t.definition.Store(t.findDefinition())
	}
	return t.definition.Load()
}

// maxSearched is how many bytes of entries are searched for definitions, in about 0.1 s.
const maxSearched = 24 << 20

func (in *Info) indexDefinitions() map[string][]dw.DIE {
	file := in.file()
	if file.Size() > maxSearched {
		return nil
	}
	units := slices.Concat(file.Units(), file.TypeUnits())
	if alt := file.Alt(); alt != nil {
		units = append(units, alt.Units()...)
	}
	index, searched := map[string][]dw.DIE{}, 0
	for _, u := range units {
		u = u.Full()
		if searched += u.Size(); searched > maxSearched {
			return nil // with a part unread, no definition is known to be the only one
		}
		for d := range u.All() {
			switch d.Tag() {
			case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagEnumerationType:
				if !d.Attr(dwarf.AttrDeclaration).Flag() {
					name := nameOf(d)
					index[name] = append(index[name], d)
				}
			}
		}
	}
	return index
}

// findDefinition returns the definition of a declared type. It returns t if there is none, or if
// units disagree: in C, each unit may have its own struct of the same name.
func (t *Type) findDefinition() *Type {
	if t.Name == "" || strings.Contains(t.Name, anonymousNamespace) {
		return t
	}
	found := t
	for _, d := range t.info.definitions()[nameOf(t.entry)] {
		if kindOfTag[d.Tag()] != t.Kind || qualifiedName(d, languageOf(d.Unit(), t.Language)) != t.Name {
			continue
		}
		other := t.info.typeAt(d, t.Language)
		if found == t {
			found = other
		} else if !sameLayout(found, other) {
			return t
		}
	}
	return found
}

func sameLayout(a, b *Type) bool {
	return a.entry.Attr(dwarf.AttrByteSize).Int() == b.entry.Attr(dwarf.AttrByteSize).Int() &&
		slices.EqualFunc(childrenTagged(a.entry, dwarf.TagMember), childrenTagged(b.entry, dwarf.TagMember),
			func(m, n dw.DIE) bool { return nameOf(m) == nameOf(n) && memberOffset(m) == memberOffset(n) })
}

// Size returns the size in bytes, or -1 if it is unknown or there is none.
func (t *Type) Size() int64 {
	count := int64(1)
	for range maxNesting {
		t = t.Strip()
		size, ok := t.entry.Attr(dwarf.AttrByteSize).Const()
		switch {
		case t.Kind == Array && (!ok || !t.Vector):
			count, t = product(count, t.Count), t.Elem()
			continue
		case ok:
		case t.Kind == MemberPointer && t.Elem().unaliased().Kind == Func:
			size = 16
		case t.Kind >= Pointer && t.Kind <= MemberPointer:
			size = 8
		default:
			size = -1
		}
		return product(count, size)
	}
	return -1
}

// product multiplies sizes, and gives -1 for what is unknown or implausibly large.
func product(a, b int64) int64 {
	if a < 0 || b < 0 || b != 0 && a > math.MaxInt64>>16/b {
		return -1
	}
	return a * b
}

// Align returns the alignment: the declared one, else the natural one, or less if the layout shows
// a struct to be packed. It is at least 1.
func (t *Type) Align() int64 { return t.alignment(0) }

func (t *Type) alignment(depth int) int64 {
	if depth > maxNesting {
		return 1
	}
	if t.align.Load() == 0 {
		n := t.entry.Attr(dwarf.AttrAlignment).Int()
		if n <= 0 {
			n = t.naturalAlignment(depth + 1)
		}
		t.align.Store(max(n, 1))
	}
	return t.align.Load()
}

func (t *Type) naturalAlignment(depth int) int64 {
	switch {
	case t.IsAlias(), t.Kind == Array && !t.Vector:
		return t.Elem().alignment(depth)
	case t.Strip() != t:
		return t.Strip().alignment(depth)
	case t.Kind == MemberPointer:
		return 8
	case t.Encoding == EncComplexFloat:
		return t.Size() / 2
	case t.Kind != Struct && t.Kind != Union:
		return t.Size()
	}
	align, used := int64(1), t.Size()
	for _, m := range t.Members() {
		n := max(m.align, m.Type.alignment(depth))
		if m.BitSize == 0 && m.Offset > 0 && m.Offset%n != 0 {
			used |= m.Offset
		}
		align = max(align, n)
	}
	if used > 0 {
		align = min(align, used&-used)
	}
	return align
}

// Signed reports whether a Basic or Enum type, or an alias of one, is a signed integer.
func (t *Type) Signed() bool {
	t = t.Strip()
	encoding := t.Encoding
	if t.Kind == Enum && encoding == 0 {
		encoding = t.Elem().unaliased().Encoding
	}
	if t.Kind == Enum && encoding == 0 {
		return slices.ContainsFunc(childrenTagged(t.entry, dwarf.TagEnumerator), func(d dw.DIE) bool {
			return d.Attr(dwarf.AttrConstValue).Int() < 0
		})
	}
	return encoding == EncSigned || encoding == EncSignedChar
}

// Enumerators returns the named values of an Enum. Those of over 64 bits are left out.
func (t *Type) Enumerators() []Enumerator {
	t = t.Strip()
	var unused int64
	if size := t.Size(); size > 0 && size < 8 {
		unused = 64 - 8*size
	}
	signed := t.Signed()
	var all []Enumerator
	for _, d := range childrenTagged(t.entry, dwarf.TagEnumerator) {
		n, ok := d.Attr(dwarf.AttrConstValue).Const()
		if !ok {
			continue
		}
		if signed {
			n = n << unused >> unused
		} else {
			n = int64(uint64(n) << unused >> unused)
		}
		all = append(all, Enumerator{nameOf(d), n})
	}
	return all
}
