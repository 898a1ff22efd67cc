package ends

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// A call that has jumped to untraced code ends at that code's ret, or just afterwards in its caller.
// A site in the caller is hit about as often as the call is made, while one on the ret is also hit by
// all other calls of that code. So the caller is preferred where all callers are known.

// maxChain bounds the functions that are followed along tail calls, in either direction.
const maxChain = 64

func (p *Plan) addTails(timed []Timed, imports []chosenImport, values bool) {
	var anywhere []fetch.Arg
	var indirect []*objfile.Func // the functions whose indirect calls get sites
	throughPointers := false
	for _, t := range timed {
		if t.Uretprobe || t.Func.Go {
			continue
		}
		untraced, open := p.reachedFrom(t.Func)
		if len(untraced) == 0 && !open {
			continue
		}
		c := p.callersOf(t.Func)
		if open || !c.more {
			p.addResumes(&c, t.Results.Args)
		}
		if !c.more {
			continue
		}
		for _, fn := range untraced {
			h := p.helper(fn)
			h.Follow, h.Results = true, union(h.Results, t.Results.Args)
		}
		if open && t.Func.Symbol != "main" {
			throughPointers, indirect, anywhere = true, append(indirect, c.takers...), union(anywhere, inRegisters(t.Results.Args))
		}
	}
	for _, imported := range imports {
		if imported.jumps {
			c := callers{imported: imported.name}
			p.search(&c, p.code.ImportRefs(imported.name))
			p.addResumes(&c, anyResult(values))
		}
	}
	if !throughPointers {
		return
	}
	for _, t := range timed {
		indirect = append(indirect, t.Func)
	}
	done := map[*objfile.Func]bool{}
	for _, fn := range indirect {
		if !fn.Go && !done[fn] {
			done[fn] = true
			p.resumeAfter(fn, anywhere, func(c *flow.Callee) bool { return c == nil })
		}
	}
}

// reachedFrom returns the untraced functions that start reaches by tail calls. open says that it can
// also reach code that is not among them, or traced.
func (p *Plan) reachedFrom(start *objfile.Func) (untraced []*objfile.Func, open bool) {
	queue := []*objfile.Func{start}
	add := func(fn *objfile.Func) {
		switch t := p.timed[fn]; {
		case t != nil && t.Uretprobe, slices.Contains(queue, fn):
		case t == nil && (len(untraced) == maxChain || fn.IFunc || p.code.Callable(fn) != nil), len(queue) > 16*maxChain:
			open = true
		case t == nil:
			queue, untraced = append(queue, fn), append(untraced, fn)
		default:
			queue = append(queue, fn)
		}
	}
	for i := 0; i < len(queue); i++ {
		for _, j := range p.outlineOf(queue[i]).jumps {
			for _, fn := range j.table {
				add(fn)
			}
			if j.callee == nil {
				open = open || len(j.table) == 0 || slices.ContainsFunc(j.table, func(fn *objfile.Func) bool { return p.timed[fn] == nil })
				continue
			}
			// Another object may take the place of an import's definition.
			if open = open || !j.callee.AtEntry(); p.code.Definition(j.callee) != nil {
				add(p.code.Definition(j.callee))
			}
		}
	}
	return untraced, open
}

// callers are the calls that a function can return to.
type callers struct {
	// entered holds the function and those that jump to it. imported takes its place if it is in a library.
	entered  []*objfile.Func
	imported string
	from     []*objfile.Func // call one of those
	takers   []*objfile.Func // take the address of one
	more     bool            // there may be others
}

func (p *Plan) callersOf(fn *objfile.Func) callers {
	var c callers
	p.search(&c, []flow.Ref{{From: fn, Kind: flow.ByJump}})
	return c
}

func (p *Plan) search(c *callers, refs []flow.Ref) {
	seen := map[flow.Ref]bool{}
	for i := 0; i < len(refs); i++ {
		ref := refs[i]
		if ref.From == nil || seen[ref] {
			continue
		}
		switch seen[ref] = true; {
		case ref.Kind == flow.ByCall:
			c.from = append(c.from, ref.From)
		case ref.Kind == flow.ByAddress:
			c.takers = append(c.takers, ref.From)
		case len(c.entered) == maxChain, ref.From.Fragment:
			c.more = true
		default:
			further, more := p.refsTo(ref.From)
			c.entered, c.more, refs = append(c.entered, ref.From), c.more || more || len(further) == 0, append(refs, further...)
		}
	}
}

func (p *Plan) addResumes(c *callers, results []fetch.Arg) (added []returnPoint) {
	done := map[*objfile.Func]bool{}
	for _, fn := range c.from {
		if done[fn] {
			continue
		}
		done[fn] = true
		added = append(added, p.resumeAfter(fn, results, func(to *flow.Callee) bool {
			return to != nil && (c.imported != "" && to.Import == c.imported || slices.Contains(c.entered, p.code.Definition(to)))
		})...)
	}
	return added
}

// resumeAfter adds a site after each of fn's calls of some callees.
func (p *Plan) resumeAfter(fn *objfile.Func, results []fetch.Arg, wanted func(*flow.Callee) bool) (added []returnPoint) {
	for _, c := range p.outlineOf(fn).calls {
		if wanted(c.callee) && !fn.Go {
			point := p.point(fn, c.returnsTo)
			point.Exit, point.Results = probetab.ExitResume, union(point.Results, results)
			added = append(added, returnPoint{at: c.returnsTo})
		}
	}
	return added
}
