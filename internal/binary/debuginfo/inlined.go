package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo/dw"
)

// Function describes the copy.
func (c InlinedCopy) Function() *Function { return c.scope.describe() }

// InlinedCopies returns, by address, the inlined copies of the functions that match accepts.
// It reads all of the DWARF.
func (in *Info) InlinedCopies(match func(name, linkageName string) bool) []InlinedCopy {
	var copies []InlinedCopy
	for u := range in.compileUnits() {
		copies = append(copies, u.inlinedCopies(match)...)
	}
	slices.SortStableFunc(copies, func(a, b InlinedCopy) int { return cmp.Compare(a.Entry, b.Entry) })
	return copies
}

func (u *unit) inlinedCopies(match func(name, linkageName string) bool) []InlinedCopy {
	full := u.raw.Full()
	lang := languageOf(full, LangOther)
	wanted := map[dw.DIE]*InlinedCopy{} // by origin; nil if not wanted
	some := false
	for d := range full.All() {
		if d.Tag() != dwarf.TagInlinedSubroutine {
			continue
		}
		o := origin(d)
		if _, known := wanted[o]; known {
			continue
		}
		wanted[o] = nil
		if name, linkage := qualifiedName(o, lang), linkageName(o); match(name, linkage) {
			wanted[o], some = &InlinedCopy{Name: name, LinkageName: linkage}, true
		}
	}
	if !some {
		return nil
	}

	var copies []InlinedCopy
	for _, d := range full.Functions() {
		b := u.bodyAround(d)
		if b == nil {
			continue
		}
		for _, s := range b.scopes {
			if c := wanted[origin(s.entry)]; c != nil && s.inlined() && b.scopes[0].contains(s.start) && !s.isOwnPart() {
				c.Entry, c.DeclFile, c.scope = s.start, s.where().declFile, s
				copies = append(copies, *c)
			}
		}
	}
	return copies
}

// InlinedFunction is a function that the compiler has inlined somewhere.
type InlinedFunction struct {
	Name     string // qualified
	Symbol   string // that an out-of-line copy would have, if DWARF tells
	Language Language
}

// InlinedAround returns the functions that are inlined into those at the entries, or elsewhere in their units.
// It leaves out:
//   - those whose source file wanted rejects, except in Go, whose DWARF does not give that file;
//   - those that the compiler made;
//   - those that have an out-of-line copy among the entries.
func (in *Info) InlinedAround(entries []addr.Virt, wanted func(file string) bool) (found []InlinedFunction) {
	const maxFunctions = 20_000
	seen, units := map[dw.DIE]bool{}, map[*unit]bool{}
	var inlined []dw.DIE
	for _, pc := range entries {
		u := in.unitAt(pc)
		b := u.bodyAt(pc)
		if b == nil || len(inlined) > 10*maxFunctions {
			continue
		}
		if !units[u] { // a function that was folded to a constant has no copies
			units[u], inlined = true, append(inlined, u.raw.Full().AbstractFunctions()...)
		}
		seen[declaration(b.entry)] = true
		for _, s := range b.scopes {
			if s.inlined() {
				inlined = append(inlined, s.entry)
			}
		}
	}
	for _, d := range inlined {
		declared := declaration(d)
		if seen[declared] || len(seen) > maxFunctions {
			continue
		}
		seen[declared] = true
		lang := languageOf(declared.Unit(), LangOther)
		if file, _ := declaredAt(d); lang != LangGo && !wanted(file) || mergedAttr(d, dwarf.AttrArtificial).Flag() {
			continue
		}
		if name := qualifiedName(d, lang); name != "" {
			found = append(found, InlinedFunction{name, cmp.Or(linkageName(d), name), lang})
		}
	}
	return found
}

// isOwnPart reports whether an inlined copy is really a part of its own caller, which gcc split off
// (foo.part.0) and then inlined back. DWARF shows that as a recursive call at the position of the
// function's declaration.
func (s *scope) isOwnPart() bool {
	w := s.where()
	return origin(s.entry) == origin(s.caller().entry) && w.callFile == w.declFile && w.callLine == w.declLine &&
		s.entry.Attr(dwarf.AttrCallColumn).Int() == mergedAttr(s.entry, dwarf.AttrDeclColumn).Int()
}
