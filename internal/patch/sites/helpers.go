package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// addHelpers wishes for the sites that show where tail calls and library calls end, and where calls are unwound to.
// It returns what completes the table, once that has its sites.
func (s *Set) addHelpers(choice *selection.Choice) (found *ends.Plan, conclude func()) {
	var timed []ends.Timed
	for _, w := range s.wishes {
		if w.calls != nil && w.calls.timed {
			timed = append(timed, ends.Timed{Func: w.Func, Results: w.calls.results().Capture})
		}
	}
	found = ends.Find(choice, timed, s.opts.Libraries, ends.Options{Returns: s.opts.Returns, Filters: true})
	for _, h := range found.Helpers {
		if s.checkStack(h.Func) != nil {
			h.Blind, h.Points = true, nil
		} else if len(h.Points) > 0 || h.Follow {
			s.addHelper(h)
		}
	}
	return found, func() {
		for _, h := range found.Helpers {
			s.Table.Blind = append(s.Table.Blind, s.blindIn(h)...)
		}
		funcs := make([]*objfile.Func, len(s.Table.Funcs))
		for _, w := range s.wishes {
			if w.index >= 0 {
				funcs[w.index] = w.Func
			}
		}
		found.Describe(&s.Table, funcs)
	}
}

func (s *Set) addHelper(h *ends.Helper) {
	isNew := s.byFunc[h.Func] == nil
	w := s.wishFor(h.Func)
	w.Last, w.Spare = isNew, len(h.Points)
	add := func(at window.Site, point ends.Point) hook {
		shape, exit, results := stub.Shape{Filtered: point.Filtered}, point.Exit, point.Results
		if exit == probetab.ExitIndirect {
			shape.Kind = stub.IndirectExit
		}
		site := probetab.Site{Addr: at.Addr, Exit: exit, Helper: true, Filtered: point.Filtered, Fetches: ends.Keys(results)}
		return s.addSite(w, h.Func.Symbol, site, shape, values{Capture: capture.Capture{Args: results}})
	}
	for _, point := range h.Points {
		w.addPoint(point.Addr, func(at window.Site) hook { return add(at, point) })
	}
	// A hook that watches the process must not have to compete for room.
	if h.Follow && w.calls == nil && isNew {
		w.addExit(func(at window.Site) hook {
			if at.Exit != probetab.ExitRet {
				return add(at, ends.Point{Exit: at.Exit})
			}
			return add(at, ends.Point{Exit: at.Exit, Results: h.Results})
		})
	}
}

// blindIn returns the code of a function whose landings have no sites.
func (s *Set) blindIn(h *ends.Helper) (blind []addr.Range) {
	if h.Blind {
		return h.Func.Ranges
	}
	for i, point := range h.Points {
		w := s.byFunc[h.Func]
		if w.Result.PointErrs[len(w.Points)-w.Spare+i] != nil {
			blind = append(blind, point.Blinds...)
		}
	}
	return blind
}
