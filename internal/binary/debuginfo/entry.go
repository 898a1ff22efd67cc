package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Vendors' tags and attributes.
const (
	tagGNUParameterPack dwarf.Tag = 0x4108
	tagGNUTemplatePack  dwarf.Tag = 0x4107

	attrMIPSLinkageName dwarf.Attr = 0x2007
	attrGNUVector       dwarf.Attr = 0x2107
	attrGNUODRSignature dwarf.Attr = 0x210f
	attrGNUAllCallSites dwarf.Attr = 0x2117
	attrGNUAnnotation   dwarf.Attr = 0x2139
	attrGoKind          dwarf.Attr = 0x2900
	attrGoRuntimeType   dwarf.Attr = 0x2904
	attrGoLast          dwarf.Attr = 0x29ff
)

const (
	// maxLinks bounds a chain of origins and specifications, which damage can make circular.
	maxLinks = 8
	// maxNesting bounds walks over nested namespaces and types.
	maxNesting = 64
)

// baseEntry returns the entry that d extends: its abstract origin, declaration or type unit.
func baseEntry(d dw.DIE) dw.DIE {
	for _, attr := range [...]dwarf.Attr{dwarf.AttrAbstractOrigin, dwarf.AttrSpecification, dwarf.AttrSignature} {
		if v := d.Attr(attr); v.OK() {
			return v.Ref()
		}
	}
	return dw.DIE{}
}

// mergedAttr returns an attribute of d or of the entries that it extends.
func mergedAttr(d dw.DIE, attr dwarf.Attr) dw.Value {
	for i := 0; i < maxLinks && d.OK(); i, d = i+1, baseEntry(d) {
		if v := d.Attr(attr); v.OK() {
			return v
		}
	}
	return dw.Value{}
}

// origin returns the last of d's abstract origins, or else d.
func origin(d dw.DIE) dw.DIE {
	for range maxLinks {
		next := d.Attr(dwarf.AttrAbstractOrigin).Ref()
		if !next.OK() {
			break
		}
		d = next
	}
	return d
}

// declaration returns the entry that is nested in the namespace or class that d belongs to.
func declaration(d dw.DIE) dw.DIE {
	for range maxLinks {
		next := baseEntry(d)
		if !next.OK() {
			break
		}
		d = next
	}
	return d
}

func nameOf(d dw.DIE) string { return mergedAttr(d, dwarf.AttrName).Text() }

func linkageName(d dw.DIE) string {
	if name := mergedAttr(d, dwarf.AttrLinkageName).Text(); name != "" {
		return name
	}
	return mergedAttr(d, attrMIPSLinkageName).Text()
}

const anonymousNamespace = "(anonymous namespace)"

// qualifiedName returns d's name after those of the namespaces, classes and functions around it.
func qualifiedName(d dw.DIE, lang Language) string {
	name := nameOf(d)
	if name == "" || lang == LangC || lang == LangGo {
		return name
	}
	parts := []string{name}
	for range maxNesting {
		if d = declaration(d).Parent(); !d.OK() {
			break
		}
		switch d.Tag() {
		case dwarf.TagNamespace:
			parts = append(parts, cmp.Or(nameOf(d), anonymousNamespace))
		case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagEnumerationType, dwarf.TagSubprogram:
			parts = append(parts, cmp.Or(nameOf(d), "{unnamed}"))
		}
	}
	slices.Reverse(parts)
	return strings.Join(parts, "::")
}

// fileOf returns the path that a file attribute names, in the line table of the unit that holds it.
func fileOf(v dw.Value) string {
	if !v.OK() {
		return ""
	}
	return v.Unit().Lines().File(v.Int())
}

func declaredAt(d dw.DIE) (file string, line int) {
	return fileOf(mergedAttr(d, dwarf.AttrDeclFile)), int(mergedAttr(d, dwarf.AttrDeclLine).Int())
}

// childrenTagged returns d's children with one of the tags, and those inside parameter packs.
func childrenTagged(d dw.DIE, tags ...dwarf.Tag) []dw.DIE {
	var found []dw.DIE
	for child := range d.Children() {
		switch tag := child.Tag(); {
		case slices.Contains(tags, tag):
			found = append(found, child)
		case tag == tagGNUParameterPack || tag == tagGNUTemplatePack:
			found = append(found, childrenTagged(child, tags...)...)
		}
	}
	return found
}
