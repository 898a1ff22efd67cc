// Package ends finds the helper sites of an object: those that show the end of a call which does not
// leave by a ret of its own function. That is a call that jumps to untraced code, or one that is unwound.
package ends

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Timed is a traced function whose returns are observed.
type Timed struct {
	Func    *objfile.Func
	Results capture.Capture
	// Uretprobe says that its return is seen wherever it jumps.
	Uretprobe bool
}

// Helper is the helper sites that one function is to get.
type Helper struct {
	Func   *objfile.Func
	Points []Point
	// Follow asks for a site at each of its exits, since traced functions jump to it.
	Follow bool
	// Results is what to fetch at those that return.
	Results []fetch.Arg
	// Blind says that not all of its landings are among Points.
	Blind bool
}

// Point is an instruction at which a function goes on after a call.
type Point struct {
	Addr    addr.Virt
	Exit    probetab.Exit // ExitResume, ExitLanding or ExitSetjmp
	Results []fetch.Arg
	// Filtered is as in probetab.Site.
	Filtered bool
	// Blinds is the code whose calls could be unwound unseen if the point has no site.
	Blinds []addr.Range
}

// Plan is the helper sites of one object.
type Plan struct {
	Helpers []*Helper

	code    *flow.Object
	timed   map[*objfile.Func]*Timed
	byFunc  map[*objfile.Func]*Helper
	points  map[addr.Virt]pointAt
	outline map[*objfile.Func]*outline

	library  map[*selection.Import]*libraryCalls
	deadEnds []addr.Virt
}

type pointAt struct {
	helper *Helper
	index  int
}

// Find plans the helper sites for the timed functions of a choice, for its library calls, and for its calls
// of the chosen functions in some libraries.
func Find(choice *selection.Choice, timed []Timed, libraries []*flow.Object, o Options) *Plan {
	p := &Plan{
		code: choice.Code, timed: make(map[*objfile.Func]*Timed, len(timed)), byFunc: map[*objfile.Func]*Helper{},
		points: map[addr.Virt]pointAt{}, outline: make(map[*objfile.Func]*outline, len(timed)), library: map[*selection.Import]*libraryCalls{},
	}
	for i := range timed {
		p.timed[timed[i].Func] = &timed[i]
	}
	if !o.Returns && len(timed) == 0 {
		return p
	}
	if o.Returns {
		p.addLibraryCalls(choice)
	}
	imports, callers := chosenImports(choice, libraries), len(p.Helpers)
	p.addTails(timed, imports, choice.WantsValues())
	if o.Returns && o.Filters {
		p.addFiltered(choice.Imports)
	}
	p.addLandings(timed, p.Helpers[:callers], imports)
	return p
}

// chosenImport is a function of a library that is traced there.
type chosenImport struct {
	name  string
	jumps bool // it makes tail calls
}

func chosenImports(choice *selection.Choice, libraries []*flow.Object) (found []chosenImport) {
	for _, library := range libraries {
		if library.File() == choice.File || selection.System(library.File().Path) {
			continue
		}
		for _, name := range choice.File.Imports() {
			if fn := library.Lookup(name); fn != nil && choice.ChosenIn(library.File(), fn) {
				found = append(found, chosenImport{name, len(outlineOf(library, fn).jumps) > 0})
			}
		}
	}
	return found
}

func (p *Plan) helper(fn *objfile.Func) *Helper {
	if p.byFunc[fn] == nil {
		p.byFunc[fn] = &Helper{Func: fn}
		p.Helpers = append(p.Helpers, p.byFunc[fn])
	}
	return p.byFunc[fn]
}

// point returns the point at v, which is valid until the next is added. A new one has no Exit.
func (p *Plan) point(fn *objfile.Func, v addr.Virt) *Point {
	at, known := p.points[v]
	if !known {
		h := p.helper(fn)
		at, h.Points = pointAt{h, len(h.Points)}, append(h.Points, Point{Addr: v})
		p.points[v] = at
	}
	return &at.helper.Points[at.index]
}

// Describe completes a table once it has all its sites. It says where each jump leads, and what the results
// of the timed functions are. funcs has the function for each of t.Funcs, or nil for an import.
func (p *Plan) Describe(t *probetab.Table, funcs []*objfile.Func) {
	p.concludeLibraryCalls(t)
	keys := keyLists{}
	for i, fn := range funcs {
		if timed := p.timed[fn]; timed != nil {
			t.Funcs[i].Fetches = keys.of(timed.Results.Args)
		}
	}
	for i := range t.Sites {
		site := &t.Sites[i]
		if !site.Exit.Jumps() {
			continue
		}
		fn := funcs[site.Func]
		if timed := p.timed[fn]; timed != nil {
			t.Funcs[site.Func].Results = timed.Results.Layout
		}
		jumps := p.outlineOf(fn).jumps
		switch j := slices.IndexFunc(jumps, func(j jump) bool { return j.at == site.Addr }); {
		case j < 0 || site.Exit == probetab.ExitIndirect && !site.NoTarget:
		case jumps[j].callee == nil:
			site.ToTraced = len(jumps[j].table) > 0 && !slices.ContainsFunc(jumps[j].table, func(to *objfile.Func) bool { return p.timed[to] == nil })
		case jumps[j].callee.Import == "":
			site.Target = jumps[j].callee.Addr
		default:
			site.Import = jumps[j].callee.Import
			if own := p.code.Definition(jumps[j].callee); own != nil && !own.IFunc {
				site.Target = own.Entry()
			}
		}
	}
}

// Explain says which library calls a table has, and how many helper sites.
func Explain(t *probetab.Table) []string {
	var tails, landings int
	for i := range t.Sites {
		switch s := &t.Sites[i]; {
		case s.Exit == probetab.ExitLanding, s.Exit == probetab.ExitSetjmp:
			landings++
		case s.Helper:
			tails++
		}
	}
	lines, what := explainImports(t), "tail calls"
	if len(lines) > 0 {
		what = "library calls and tail calls"
	}
	if tails+landings == 0 {
		return lines
	}
	return append(lines, fmt.Sprintf("%s: helper sites: %d for the ends of %s, %d where exceptions, panics or longjmp land",
		names.Escape(t.Object.Path), tails, what, landings))
}
