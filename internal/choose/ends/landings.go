package ends

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Each site takes time to attach, so the search among the untraced functions is bounded.
const (
	maxAncestors = 2000
	maxLandings  = 2000
)

// addLandings adds the landings of the functions inside which a timed one may run: the timed ones and those
// with library calls, then their callers from the nearest on, and then all others if there may be calls
// through pointers.
func (p *Plan) addLandings(timed []Timed, libraryCallers []*Helper, imports []chosenImport) {
	var queue []*objfile.Func
	first := 0 // how many of those get their landings in any case
	seen, unknown := map[*objfile.Func]bool{}, false
	enqueue := func(refs []flow.Ref) {
		for _, ref := range refs {
			if ref.From != nil && ref.Kind != flow.ByAddress && !seen[ref.From] && len(queue) < first+maxAncestors {
				seen[ref.From], queue = true, append(queue, ref.From)
			}
		}
	}
	for _, t := range timed {
		seen[t.Func], queue = true, append(queue, t.Func)
	}
	for _, h := range libraryCallers {
		if !seen[h.Func] {
			seen[h.Func], queue = true, append(queue, h.Func)
		}
	}
	first = len(queue)
	for _, imported := range imports {
		enqueue(p.code.ImportRefs(imported.name))
	}
	// A function with a site for returns must also tell when a call has not returned.
	for _, h := range p.Helpers {
		if !seen[h.Func] {
			seen[h.Func], queue = true, append(queue, h.Func)
		}
	}
	left := maxLandings
	for i := 0; i < len(queue); i++ {
		fn := queue[i]
		switch o := p.outlineOf(fn); {
		case i < first:
			p.land(fn)
		case len(o.landings) <= left:
			left -= p.land(fn)
		default:
			p.helper(fn).Blind = true
		}
		if fn.Symbol != "main" {
			refs, more := p.refsTo(fn)
			enqueue(refs)
			unknown = unknown || more || len(refs) == 0
		}
	}
	if !unknown || selection.System(p.code.File().Path) {
		return
	}
	others := slices.DeleteFunc(p.catchers(), func(fn *objfile.Func) bool { return seen[fn] })
	if len(others) > left {
		return
	}
	for _, fn := range others {
		if o := p.outlineOf(fn); !seen[fn] && len(o.landings) <= left && (!fn.Go || !slices.ContainsFunc(o.landings, isUsual)) {
			seen[fn], left = true, left-p.land(fn)
		}
	}
}

func isUsual(l flow.Landing) bool { return l.Usual }

// land adds the landings of fn, and returns how many there are.
func (p *Plan) land(fn *objfile.Func) int {
	if fn.Go && strings.HasPrefix(fn.Symbol, "runtime.") {
		return 0 // it recovers from no panic of the program's
	}
	o := p.outlineOf(fn)
	for _, l := range o.landings {
		point := p.point(fn, l.Addr)
		if point.Blinds = l.From; l.From == nil {
			point.Blinds = fn.Ranges
		}
		// A landing pad may follow a call that never returns, but not one that does.
		if l.Usual && !fn.Go {
			point.Exit, point.Filtered = probetab.ExitSetjmp, false
		} else {
			point.Exit, point.Results, point.Filtered = probetab.ExitLanding, nil, false
		}
	}
	if !o.whole && len(fn.Ranges) > 0 {
		p.helper(fn).Blind = true
	}
	return len(o.landings)
}

// catchers returns the functions that may have landings, some perhaps twice.
func (p *Plan) catchers() (funcs []*objfile.Func) {
	file := p.code.File()
	var refs []flow.Ref
	for _, name := range flow.Setjmps {
		refs = append(refs, p.code.RefsByName(name)...)
	}
	if file.IsGo() {
		if i := slices.IndexFunc(file.Funcs(), func(fn *objfile.Func) bool { return fn.Named(flow.GoRecovery) }); i >= 0 {
			refs = append(refs, p.code.Refs(file.Funcs()[i])...)
		}
	}
	for _, ref := range refs {
		funcs = append(funcs, ref.From)
	}
	for _, fde := range file.CFI().FDEs() {
		if fde.LSDA != 0 {
			funcs = append(funcs, file.FuncAt(fde.Start))
		}
	}
	return slices.Compact(slices.DeleteFunc(funcs, func(fn *objfile.Func) bool { return fn == nil || fn.PLT }))
}
