package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// hook is what a site of the plan does.
type hook struct {
	routine int // its offset in the routines
	site    int // its index in Table.Sites
}

// action makes the hook for a site that has got its window.
type action func(window.Site) hook

// wish is all that is wanted in one function.
type wish struct {
	window.Request
	entries, exits, points, branches []action
	Result                           *window.Func // nil until there is a plan

	calls *calls // nil unless its calls are traced
	index int    // in Table.Funcs, or -1
}

// wishFor returns the wish for a function, which is empty at first.
func (s *Set) wishFor(fn *objfile.Func) *wish {
	if s.byFunc[fn] == nil {
		s.byFunc[fn] = &wish{Request: window.Request{Func: fn}, index: -1}
		s.wishes = append(s.wishes, s.byFunc[fn])
	}
	return s.byFunc[fn]
}

func (w *wish) addEntry(a action) { w.entries, w.Entries = append(w.entries, a), w.Entries+1 }
func (w *wish) addExit(a action)  { w.exits, w.Exits = append(w.exits, a), w.Exits+1 }

// addPoint returns the point's index.
func (w *wish) addPoint(at addr.Virt, a action) int {
	w.points, w.Points = append(w.points, a), append(w.Points, at)
	return len(w.points) - 1
}

// addBranch returns the branch's index.
func (w *wish) addBranch(at addr.Virt, a action) int {
	w.branches, w.Branches = append(w.branches, a), append(w.Branches, at)
	return len(w.branches) - 1
}
