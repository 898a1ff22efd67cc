package debuginfo

import (
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Variants describes a Rust enum with data. It is shared: do not change it.
type Variants struct {
	// Tag is the number that tells the cases apart. It may lie within a field of the default case.
	// Its Type is nil if there is no such number, and then there is at most one case.
	Tag Member
	// Cases leaves out those of which no value can exist. rustc numbers them too, and their numbers
	// may be values of another case.
	Cases []Case
}

// Case is one variant of an enum. Its Type is a struct of the variant's fields.
type Case struct {
	Member
	// Default marks the case for all numbers that no other has.
	Default bool
	// Low and High are the bits of the tag, extended with zeros.
	Low, High uint64
}

// Variants returns the cases of a struct with a variant part. It returns nil for any other type,
// and if DWARF leaves open which case a value has.
func (t *Type) Variants() *Variants { return t.Strip().variantsAt(0) }

func (t *Type) variantsAt(depth int) *Variants {
	if !t.Variant || depth > maxNesting {
		return nil
	}
	if t.variants.Load() == nil {
		t.variants.Store(new(t.readVariants(depth + 1)))
	}
	return *t.variants.Load()
}

func (t *Type) readVariants(depth int) *Variants {
	parts := childrenTagged(t.entry, dwarf.TagVariantPart)
	if len(parts) != 1 || len(t.Members()) > 0 {
		return nil
	}
	v := new(Variants)
	if discr := parts[0].Attr(dwarf.AttrDiscr); discr.OK() {
		v.Tag = t.readMember(discr.Ref())
		if !v.Tag.plain() || !slices.Contains([]int64{1, 2, 4, 8, 16}, v.Tag.Type.Size()) {
			return nil
		}
	}
	seen := map[Case]bool{}
	for _, d := range childrenTagged(parts[0], dwarf.TagVariant) {
		members := childrenTagged(d, dwarf.TagMember)
		if len(members) != 1 || !understood(d, dwarf.AttrDiscrValue) {
			return nil
		}
		fields := t.readMember(members[0])
		if fields.Type.uninhabitedAt(depth) {
			continue
		}
		c, ok := v.caseOf(d.Attr(dwarf.AttrDiscrValue))
		if !ok || seen[c] || !fields.plain() {
			return nil
		}
		seen[c], c.Member = true, fields
		v.Cases = append(v.Cases, c)
	}
	return v
}

func (m Member) plain() bool { return m.Offset >= 0 && m.BitSize == 0 && !m.Opaque }

// caseOf returns the case with the number that an attribute gives.
func (v *Variants) caseOf(attr dw.Value) (c Case, ok bool) {
	if !attr.OK() || v.Tag.Type == nil {
		return Case{Default: true}, true
	}
	var bytes [16]byte
	if block, ok := attr.Block(); ok {
		copy(bytes[:], block)
	} else if n, ok := attr.Const(); !ok {
		return c, false
	} else if v.Tag.Type.Signed() {
		n = attr.SignExtended()
		binary.LittleEndian.PutUint64(bytes[:], uint64(n))
		binary.LittleEndian.PutUint64(bytes[8:], uint64(n>>63))
	} else {
		binary.LittleEndian.PutUint64(bytes[:], uint64(n))
	}
	clear(bytes[v.Tag.Type.Size():])
	return Case{Low: binary.LittleEndian.Uint64(bytes[:]), High: binary.LittleEndian.Uint64(bytes[8:])}, true
}

// uninhabitedAt reports whether no value of a Rust type can exist, as is so for ! and for an enum without variants.
func (t *Type) uninhabitedAt(depth int) bool {
	if t = t.Strip(); depth > maxNesting || t.Language != LangRust {
		return false
	}
	if t.uninhabited.Load() == nil {
		t.uninhabited.Store(new(t.lacksValues(depth + 1)))
	}
	return *t.uninhabited.Load()
}

func (t *Type) lacksValues(depth int) bool {
	switch {
	case t.Kind == Basic:
		return t.Name == "!"
	case t.Kind == Array:
		return t.Count > 0 && t.Elem().uninhabitedAt(depth)
	case t.Variant:
		v := t.variantsAt(depth)
		return v != nil && len(v.Cases) == 0
	}
	return t.Kind == Struct && slices.ContainsFunc(t.Members(), func(m Member) bool { return m.Type.uninhabitedAt(depth) })
}

// TypeArgument returns the type that a generic type has for one of its parameters: Unknown if there is none.
func (t *Type) TypeArgument(parameter string) *Type {
	t = t.Strip()
	for _, d := range childrenTagged(t.entry, dwarf.TagTemplateTypeParameter) {
		if nameOf(d) == parameter {
			return t.info.typeOf(d.Attr(dwarf.AttrType), t.Language)
		}
	}
	return unknownType
}
