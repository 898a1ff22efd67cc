package ends

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// The library has no sites, so the end of a call into it is seen at its return address.

// Options say what an engine can afford for library calls.
type Options struct {
	// Returns says that their returns are wanted at all.
	Returns bool
	// Filters says that a site can ignore, at little cost, the hits at which no library call returns.
	Filters bool
}

// maxFilteredText is the most code that is searched for indirect calls.
const maxFilteredText = 32 << 20

// libraryCalls is what the plan knows of one import.
type libraryCalls struct {
	results capture.Capture
	returns []returnPoint
}

// returnPoint is an address that a call of an import may return to.
type returnPoint struct {
	at addr.Virt
	// from and call are the call's own function and address. After a tail call, at is in another function.
	from *objfile.Func
	call addr.Virt
}

// addLibraryCalls adds the sites after the calls that are known to return from an import.
func (p *Plan) addLibraryCalls(choice *selection.Choice) {
	for _, im := range choice.Imports {
		l := &libraryCalls{results: choice.Capture.LibraryResults(im.Name)}
		p.library[im] = l
		for _, call := range im.Calls {
			switch {
			case call.Unproved != nil && call.ByStub && !im.Canonical:
				im.Untimed = selection.CallFailure(call.From, call.Addr, call.Unproved)
			case call.Unproved != nil, call.Jumps:
			case call.Returns:
				point := p.point(call.From, call.Next)
				point.Exit, point.Results = probetab.ExitResume, slices.Clone(l.results.Args)
				l.returns = append(l.returns, returnPoint{call.Next, call.From, call.Addr})
			default:
				p.helper(call.From) // for its landings
				p.deadEnds = append(p.deadEnds, call.Next)
			}
		}
	}
	for _, im := range choice.Imports {
		p.addTailsTo(im)
	}
}

// addTailsTo adds the sites after the direct calls of the functions that jump to an import.
func (p *Plan) addTailsTo(im *selection.Import) {
	l, done := p.library[im], map[*objfile.Func]bool{}
	for _, call := range im.Calls {
		if !call.Jumps || done[call.From] {
			continue
		}
		done[call.From] = true
		c := p.callersOf(call.From)
		for _, r := range p.addResumes(&c, l.results.Args) {
			r.from, r.call = call.From, call.Addr
			l.returns = append(l.returns, r)
		}
		im.Unsure = im.Unsure || c.more
	}
}

// addFiltered serves the functions that jump to an import, and whose callers are not all known. It adds a site
// after each indirect call, and after each call of a function that can end in such a jump or in an indirect one.
func (p *Plan) addFiltered(imports []*selection.Import) {
	imports = slices.DeleteFunc(slices.Clone(imports), func(im *selection.Import) bool { return !im.Unsure })
	if len(imports) == 0 || p.code.TextSize() > maxFilteredText {
		return
	}
	var results []fetch.Arg
	for _, im := range imports {
		results = union(results, inRegisters(p.library[im].results.Args))
	}
	funcs := slices.DeleteFunc(slices.Clone(p.code.File().Funcs()), func(fn *objfile.Func) bool { return fn.Go })
	leads := p.leadingOut(funcs, imports)
	for _, fn := range funcs {
		for _, c := range p.outlineOf(fn).calls {
			if c.callee != nil && !leads[p.code.Definition(c.callee)] {
				continue
			}
			point := p.point(fn, c.returnsTo)
			if point.Exit == "" {
				point.Exit, point.Filtered = probetab.ExitResume, true
			}
			point.Results = union(point.Results, results)
		}
	}
}

// leadingOut returns the functions from which tail calls lead to one of some imports, or to an indirect jump.
func (p *Plan) leadingOut(funcs []*objfile.Func, imports []*selection.Import) map[*objfile.Func]bool {
	leads, jumpers := map[*objfile.Func]bool{}, map[*objfile.Func][]*objfile.Func{}
	var queue []*objfile.Func
	for _, im := range imports {
		for _, call := range im.Calls {
			if call.Jumps {
				queue = append(queue, call.From)
			}
		}
	}
	for _, fn := range funcs {
		for _, j := range p.outlineOf(fn).jumps {
			if j.callee == nil {
				queue = append(queue, fn)
			} else if to := p.code.Definition(j.callee); to != nil {
				jumpers[to] = append(jumpers[to], fn)
			}
		}
	}
	for i := 0; i < len(queue); i++ {
		if fn := queue[i]; !leads[fn] {
			leads[fn], queue = true, append(queue, jumpers[fn]...)
		}
	}
	return leads
}

// NeedsEntry reports whether the sites at an import's returns must know of its entries: to filter
// their hits, or for the arguments.
func (p *Plan) NeedsEntry(im *selection.Import) bool {
	l := p.library[im]
	return l != nil && (im.Unsure || slices.ContainsFunc(l.results.Args, func(arg fetch.Arg) bool { return arg.From == fetch.FromEntry }))
}

// DescribeImport returns an import as a probe table has it.
func (p *Plan) DescribeImport(im *selection.Import) probetab.Func {
	fn := im.Describe()
	if l := p.library[im]; l != nil {
		fn.Returns, fn.Fetches, fn.Results = probetab.ReturnsInsn, Keys(l.results.Args), l.results.Layout
	}
	return fn
}

var (
	errNoSite = errors.New("there can be no site where it returns to")
	errBlind  = errors.New("an exception or longjmp could end it unseen")
)

// concludeLibraryCalls notes the calls whose returns have got no site.
func (p *Plan) concludeLibraryCalls(t *probetab.Table) {
	slices.Sort(p.deadEnds)
	t.DeadEnds = p.deadEnds
	if len(p.library) == 0 {
		return
	}
	placed, blind := map[addr.Virt]bool{}, addr.Union(slices.Clone(t.Blind))
	for i := range t.Sites {
		placed[t.Sites[i].Addr] = placed[t.Sites[i].Addr] || t.Sites[i].Exit.Arrives()
	}
	for im, l := range p.library {
		for _, r := range l.returns {
			if !placed[r.at] {
				im.Untimed = selection.CallFailure(r.from, r.call, errNoSite)
			} else if addr.Within(blind, r.at-1) {
				im.Untimed = selection.CallFailure(r.from, r.call, errBlind)
			}
		}
	}
}

func explainImports(t *probetab.Table) (lines []string) {
	entries := make([]int, len(t.Funcs))
	for i := range t.Sites {
		if t.Sites[i].Entry {
			entries[t.Sites[i].Func]++
		}
	}
	for i, fn := range t.Funcs {
		if fn.Import {
			lines = append(lines, fmt.Sprintf("%s: its calls from %s (entry sites: %d)", names.Escape(names.Short(fn.Symbol)), names.Escape(path.Base(t.Object.Path)), entries[i]))
		}
	}
	return lines
}
