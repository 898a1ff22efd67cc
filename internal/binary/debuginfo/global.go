package debuginfo

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Global finds a variable outside functions by its plain or qualified name, as the code at pc
// would: first in its own source unit and namespaces, then among the external variables, and
// last among other units' statics. The pc may be 0. The result is nil if there is none.
func (in *Info) Global(name string, pc addr.Virt) *Variable {
	s := globalSearch{name: name, here: in.unitAt(pc)}
	if at := s.here.instanceAt(pc); at != nil {
		s.home, s.function = origin(at.entry).Unit(), qualifiedName(at.entry, at.body.language)
	}
	if s.here != nil {
		s.search(s.here)
	}
	if s.rank[rankOwn] == 0 || !hasValue(s.best) {
		for u := range in.compileUnits() {
			s.search(u)
		}
	}
	if !s.best.OK() {
		return nil
	}
	return in.variable(s.best, languageOf(origin(s.best).Unit(), LangOther))
}

// What makes one variable a better match than another, most important first.
const (
	rankOwn = iota
	rankNamespace
	rankExternal
	rankHasValue
	numRanks
)

type globalSearch struct {
	name     string
	here     *unit
	home     *dw.Unit // the source unit; after link-time optimisation, one unit holds the code of many
	function string

	best dw.DIE
	rank [numRanks]int
}

func (s *globalSearch) search(u *unit) {
	plain := s.name[strings.LastIndexByte(s.name, ':')+1:]
	for _, d := range u.globals()[plain] {
		qualified := qualifiedName(d, languageOf(origin(d).Unit(), LangOther))
		qualified = strings.ReplaceAll(qualified, anonymousNamespace+"::", "")
		if qualified != s.name && !strings.HasSuffix(qualified, "::"+s.name) {
			continue
		}
		var rank [numRanks]int
		if origin(d).Unit() == s.home || u == s.here && origin(d) == d {
			rank[rankOwn] = 1
		}
		if namespace := strings.TrimSuffix(qualified, s.name); strings.HasPrefix(s.function, namespace) {
			rank[rankNamespace] = 1 + len(namespace)
		}
		if mergedAttr(d, dwarf.AttrExternal).Flag() {
			rank[rankExternal] = 1
		}
		if hasValue(d) {
			rank[rankHasValue] = 1
		}
		if !s.best.OK() || slices.Compare(rank[:], s.rank[:]) > 0 {
			s.best, s.rank = d, rank
		}
	}
}

// indexGlobals lists the variables that a unit defines, by plain name. A variable that was
// optimised out is listed too, since it still hides those of other units.
func (u *unit) indexGlobals() map[string][]dw.DIE {
	index := map[string][]dw.DIE{}
	seen := map[dw.DIE]bool{}
	var walk func(dw.DIE, int)
	walk = func(parent dw.DIE, depth int) {
		if seen[parent] || depth > maxNesting {
			return
		}
		seen[parent] = true
		for d := range parent.Children() {
			switch d.Tag() {
			case dwarf.TagNamespace:
				walk(d, depth+1)
			case dwarf.TagImportedUnit: // dwz moves out constants and thread-local variables
				walk(d.Attr(dwarf.AttrImport).Ref(), depth+1)
			case dwarf.TagVariable:
				if name := nameOf(d); name != "" && (hasValue(d) || !origin(d).Attr(dwarf.AttrDeclaration).Flag()) {
					index[name] = append(index[name], d)
				}
			}
		}
	}
	walk(u.raw.Full().Root(), 0)
	return index
}
