package selection

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Widen selects a system library if it has a wanted marker, or a match for some globs that have none in the
// program's own objects. It returns those globs. It is called once the own objects have been chosen from.
func (s *Selector) Widen(library *objfile.File) (globs []string, selected bool) {
	if _, again := s.widened[library]; again || len(s.opts.Objects) > 0 || !System(library.Path) {
		return nil, false
	}
	var found []*pattern
	for _, p := range s.funcs {
		if !p.atHome && p.text != everything && p.standard == "" && p.matchesIn(library) {
			found, globs = append(found, p), append(globs, p.text)
		}
	}
	if s.widened[library] = found; len(found) > 0 {
		s.events.markersOnly[library] = true
	}
	return globs, s.events.reachesSystem(library)
}

func (p *pattern) matchesIn(f *objfile.File) bool {
	return slices.ContainsFunc(f.Funcs(), func(fn *objfile.Func) bool {
		_, ok := p.name(fn)
		return ok
	})
}

// patternsFor returns the globs of -f that apply to an object.
func (s *Selector) patternsFor(f *objfile.File) []*pattern {
	if s.events.markersOnly[f] {
		return s.widened[f]
	}
	return s.funcs
}
