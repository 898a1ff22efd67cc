package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"strconv"
	"strings"
)

// String returns the type's name as C would write it, such as "const char *" or "int (*)[4]".
func (t *Type) String() string {
	n := namer{budget: 4 * maxNesting}
	return n.declare(t, "")
}

// namer counts the types that it visits, since damaged ones may be circular.
type namer struct{ budget int }

var (
	qualifiers = map[Kind]string{Const: "const", Volatile: "volatile", Restrict: "restrict", Atomic: "_Atomic"}
	sigils     = map[Kind]string{Pointer: "*", Reference: "&", RvalueReference: "&&", MemberPointer: "::*"}
	keywords   = map[Kind]string{Struct: "struct", Union: "union", Enum: "enum"}
)

func spaced(left, right string) string { return strings.TrimSpace(left + " " + right) }

// declare writes t around a declarator, which grows from the inside out.
func (n *namer) declare(t *Type, declarator string) string {
	if n.budget--; n.budget < 0 {
		return spaced("…", declarator)
	}
	switch {
	case keywords[t.Kind] != "" && (t.Language == LangC || t.Name == ""):
		return spaced(keywords[t.Kind]+" "+cmp.Or(t.Name, "{…}"), declarator)
	case t.Name != "":
		return spaced(t.Name, declarator)
	case qualifiers[t.Kind] != "":
		return n.qualified(t, declarator)
	case sigils[t.Kind] != "":
		declarator = sigils[t.Kind] + declarator
		if t.Kind == MemberPointer {
			declarator = t.info.typeOf(t.entry.Attr(dwarf.AttrContainingType), t.Language).Name + declarator
		}
		if elem := t.Elem(); elem.Name == "" && (elem.Kind == Array || elem.Kind == Func) {
			declarator = "(" + declarator + ")"
		}
	case t.Kind == Array && t.Count < 0:
		declarator += "[]"
	case t.Kind == Array:
		declarator += "[" + strconv.FormatInt(t.Count, 10) + "]"
	case t.Kind == Func:
		declarator += "(" + n.parameters(t) + ")"
	default:
		return spaced("?", declarator)
	}
	return n.declare(t.Elem(), declarator)
}

// qualified puts a qualifier after the star of a pointer, and before any other type.
func (n *namer) qualified(t *Type, declarator string) string {
	word, under := qualifiers[t.Kind], t.Elem()
	for i := 0; i < len(qualifiers) && qualifiers[under.Kind] != ""; i++ {
		under = under.Elem()
	}
	if sigils[under.Kind] != "" && under.Name == "" {
		return n.declare(t.Elem(), spaced(word, declarator))
	}
	// gcc qualifies both an array and its elements.
	return word + " " + strings.TrimPrefix(n.declare(t.Elem(), declarator), word+" ")
}

func (n *namer) parameters(t *Type) string {
	var names []string
	for _, d := range childrenTagged(t.entry, dwarf.TagFormalParameter) {
		p := t.info.typeOf(d.Attr(dwarf.AttrType), t.Language)
		if names = append(names, n.declare(p, "")); n.budget < 0 {
			break
		}
	}
	prototyped := t.entry.Attr(dwarf.AttrPrototyped).Flag()
	if len(childrenTagged(t.entry, dwarf.TagUnspecifiedParameters)) > 0 && (prototyped || t.Language != LangC) {
		names = append(names, "...")
	}
	if names == nil && prototyped {
		return "void"
	}
	return strings.Join(names, ", ")
}
