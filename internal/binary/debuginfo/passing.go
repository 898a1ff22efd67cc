package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// This file decides whether C++ passes a class by value or through a hidden pointer.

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
// constraints fail. So a provided one proves nothing beside another of its kind.
func (t *Type) specialMembers() Passing {
	const defaultedInClass = 1
	const destructor, copyConstructor, moveConstructor, specialKinds = 0, 1, 2, 3
	class, _, _ := strings.Cut(nameOf(t.entry), "<")
	verdict := PassByValue
	var copiers, usable int
	var moveAssigns bool
	var declared, provides [specialKinds]int
	for _, d := range childrenTagged(t.entry, dwarf.TagSubprogram) {
		if d.Attr(dwarf.AttrVirtuality).Int() != 0 {
			return PassByReference
		}
		if d.Attr(dwarf.AttrArtificial).Flag() {
			continue // implicit, so trivial unless a member or base is not
		}
		deleted := d.Attr(dwarf.AttrDeleted).Flag()
		provided := !deleted && d.Attr(dwarf.AttrDefaulted).Int() != defaultedInClass
		kind := destructor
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
			if kind = copyConstructor; ref == RvalueReference {
				kind = moveConstructor
			}
		default:
			continue
		}
		if declared[kind]++; provided {
			provides[kind]++
		}
	}
	for kind, n := range provides {
		if n > 0 && (n < declared[kind] || t.hidesDefaulted()) {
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
