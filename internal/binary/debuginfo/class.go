package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Members returns the base classes and data members of a Struct or Union, as DWARF lists them.
// The slice is shared: do not change it.
func (t *Type) Members() []Member {
	t = t.Strip()
	if known := t.members.Load(); known != nil {
		return *known
	}
	var members []Member
	for _, d := range childrenTagged(t.entry, dwarf.TagMember, dwarf.TagInheritance) {
		if static := d.Attr(dwarf.AttrDeclaration).Flag() || d.Attr(dwarf.AttrExternal).Flag(); !static {
			members = append(members, t.readMember(d))
		}
	}
	t.markUnorderedMembers(members)
	t.members.Store(&members)
	return members
}

func (t *Type) readMember(d dw.DIE) Member {
	m := Member{
		Name:       nameOf(d),
		Type:       t.info.typeAt(d.Attr(dwarf.AttrType).Ref(), t.Language),
		Offset:     memberOffset(d),
		BitSize:    max(d.Attr(dwarf.AttrBitSize).Int(), 0),
		align:      d.Attr(dwarf.AttrAlignment).Int(),
		virtual:    d.Attr(dwarf.AttrVirtuality).Int() != 0,
		Artificial: d.Attr(dwarf.AttrArtificial).Flag(),
		Opaque:     !understood(d, dwarf.AttrBitSize, dwarf.AttrBitOffset, dwarf.AttrDataBitOffset),
	}
	if m.Offset < 0 {
		return m
	}
	m.BitOffset = 8*m.Offset + d.Attr(dwarf.AttrDataBitOffset).Int()
	if fromTop, ok := d.Attr(dwarf.AttrBitOffset).Const(); ok {
		// The old style counts down from the top bit of a storage unit.
		unit, ok := d.Attr(dwarf.AttrByteSize).Const()
		if !ok {
			unit = m.Type.Size()
		}
		m.BitOffset += 8*unit - fromTop - m.BitSize
	}
	m.Offset = max(m.BitOffset>>3, -1)
	return m
}

// memberOffset returns DW_AT_data_member_location, or -1 if that is not a constant.
func memberOffset(d dw.DIE) int64 {
	attr := d.Attr(dwarf.AttrDataMemberLoc)
	if n, ok := attr.Const(); ok || !attr.OK() {
		return product(n, 1)
	}
	expr, _ := attr.Block()
	b := dw.NewBuf(expr, 0)
	if op, n := b.Byte(), b.ULEB(); op == opPlusUconst && b.Len() == 0 && !b.Bad() {
		return product(int64(n), 1)
	}
	return -1
}

// Passing says whether the Itanium C++ ABI passes and returns the type through a hidden pointer,
// whatever its size. clang states that; for gcc it follows from the class's special members.
func (t *Type) Passing() Passing { return t.passingAt(0) }

func (t *Type) passingAt(depth int) Passing {
	switch t = t.Strip(); {
	case t.Kind == Unknown, t.Incomplete, depth > maxNesting:
		return PassUnknown
	case t.Kind == Array:
		return t.Elem().passingAt(depth + 1)
	case t.Kind != Struct && t.Kind != Union:
		return PassByValue
	}
	if t.passing.Load() == nil {
		t.passing.Store(new(t.classPassing(depth + 1)))
	}
	return *t.passing.Load()
}

func (t *Type) classPassing(depth int) Passing {
	const ccPassByReference, ccPassByValue = 4, 5
	switch t.entry.Attr(dwarf.AttrCalling).Int() {
	case ccPassByReference:
		return PassByReference
	case ccPassByValue:
		return PassByValue
	}
	verdicts := []Passing{t.specialMembers()}
	for _, m := range t.Members() {
		if m.virtual {
			return PassByReference
		}
		verdicts = append(verdicts, m.Type.passingAt(depth))
	}
	if slices.Contains(verdicts, PassByReference) {
		return PassByReference
	}
	return slices.Min(verdicts)
}

// specialMembers decides how a class is passed from the functions that it declares. The class is
// not trivial for calls, and so is passed by reference, in these cases:
//   - It has a virtual function.
//   - It provides a destructor, or a copy or move constructor.
//   - It can be neither copied nor moved.
//
// In C++20 a template's special members can have constraints, and DWARF lists also those whose
// constraints fail. So a provided one proves nothing beside another of its sort.
func (t *Type) specialMembers() Passing {
	const defaultedInClass = 1
	class, _, _ := strings.Cut(nameOf(t.entry), "<")
	verdict := PassByValue
	var copiers, usable int
	var moveAssigns bool
	var declared, provides [3]int // destructors, copy and move constructors
	for _, d := range childrenTagged(t.entry, dwarf.TagSubprogram) {
		if d.Attr(dwarf.AttrVirtuality).Int() != 0 {
			return PassByReference
		}
		if d.Attr(dwarf.AttrArtificial).Flag() {
			continue // implicit, so trivial unless a member or base is not
		}
		deleted := d.Attr(dwarf.AttrDeleted).Flag()
		provided := !deleted && d.Attr(dwarf.AttrDefaulted).Int() != defaultedInClass
		sort := 0
		switch name := nameOf(d); {
		case strings.HasPrefix(name, "~"):
		case name == "operator=":
			ref, _ := t.selfParam(d)
			moveAssigns = moveAssigns || ref == RvalueReference
			continue
		case name == class: // a constructor template's name has arguments, and it is never a copy constructor
			ref, more := t.selfParam(d)
			if ref == Unknown {
				continue
			}
			if more {
				verdict = PassUnknown // it copies if the other parameters have defaults, which gcc does not record
				continue
			}
			if copiers++; !deleted {
				usable++
			}
			if sort = 1; ref == RvalueReference {
				sort = 2
			}
		default:
			continue
		}
		if declared[sort]++; provided {
			provides[sort]++
		}
	}
	for sort, n := range provides {
		if n > 0 && (n < declared[sort] || t.hidesDefaulted()) {
			verdict = PassUnknown
		} else if n > 0 {
			return PassByReference
		}
	}
	if verdict == PassByValue && usable == 0 && (copiers > 0 || moveAssigns) {
		return PassByReference
	}
	return verdict
}

// selfParam checks whether a member function's first parameter is a reference to t. It returns the
// kind of reference, or else Unknown, and whether more parameters follow.
func (t *Type) selfParam(function dw.DIE) (ref Kind, more bool) {
	params := slices.DeleteFunc(childrenTagged(function, dwarf.TagFormalParameter), func(d dw.DIE) bool {
		return d.Attr(dwarf.AttrArtificial).Flag()
	})
	if len(params) == 0 {
		return Unknown, false
	}
	first := t.info.typeOf(params[0].Attr(dwarf.AttrType), t.Language).unaliased()
	if first.Kind != Reference && first.Kind != RvalueReference {
		return Unknown, false
	}
	if target := first.Elem().unaliased(); target != t && (t.Name == "" || target.Name != t.Name) {
		return Unknown, false
	}
	return first.Kind, len(params) > 1
}

// hidesDefaulted reports whether "= default" and "= delete" would leave no mark in the type's unit.
func (t *Type) hidesDefaulted() bool {
	u := t.entry.Unit()
	return u.Version() < 5 && strings.Contains(u.Attr(dwarf.AttrProducer).Text(), "-gstrict-dwarf")
}
