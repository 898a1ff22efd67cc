package sites

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// addHelpers adds the sites that show where tail calls and library calls end, and where calls are unwound to.
func (b *builder) addHelpers() *ends.Plan {
	found, table := ends.Find(b.choice, b.timed, b.opts.Libraries, ends.Options{Returns: b.wantsReturns}), &b.set.Table
	for _, h := range found.Helpers {
		for _, point := range h.Points {
			if at, ok := b.planner.Spare(h.Func, point.Addr); ok {
				at.Exit = point.Exit
				b.addHelper(h.Func, at, point.Results)
			} else {
				table.Blind = append(table.Blind, point.Blinds...)
			}
		}
		if h.Blind {
			table.Blind = append(table.Blind, h.Func.Ranges...)
		}
		if _, traced := b.entries[h.Func]; h.Follow && !traced {
			b.follow(h)
		}
	}
	funcs := make([]*objfile.Func, len(table.Funcs))
	for fn, entry := range b.entries {
		funcs[table.Sites[entry].Func] = fn
	}
	for fn, index := range b.holders {
		funcs[index] = fn
	}
	found.Describe(table, funcs)
	return found
}

// follow adds a site at each exit of an untraced function, or at none.
func (b *builder) follow(h *ends.Helper) {
	exits, err := b.planner.Exits(h.Func)
	if err != nil {
		return
	}
	for _, exit := range exits {
		var results []fetch.Arg
		if exit.Exit == probetab.ExitRet {
			results = h.Results
		}
		b.addHelper(h.Func, exit, results)
	}
}

func (b *builder) addHelper(fn *objfile.Func, at plan.Site, results []fetch.Arg) {
	results = slices.DeleteFunc(slices.Clone(results), func(arg fetch.Arg) bool { return arg.From == fetch.FromVector })
	site, probe := b.site(b.indexOf(fn, fn.Symbol), at)
	site.Helper, site.Fetches, probe.Values = true, ends.Keys(results), results
	b.add(site, probe)
}
