package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// addRequests gives each place of -e its sites, or a failure.
func (b *builder) addRequests() {
	if !b.wantsReturns {
		b.opts.AutoReturns = true // a return that the user names is observed in any case
	}
	returns := map[*objfile.Func]*selection.Request{}
	for _, r := range b.choice.Requests {
		if r.Spec.Return && r.Entry() && returns[r.Func] == nil {
			returns[r.Func] = r
		}
	}
	paired := map[*selection.Request]bool{}
	for _, r := range b.choice.Requests {
		_, traced := b.entries[r.Func]
		if ret := returns[r.Func]; ret != nil && !traced && r.Call() && b.addPair(r, ret) {
			paired[r], paired[ret] = true, true
		}
	}
	for _, r := range b.choice.Requests {
		switch {
		case paired[r]:
		case r.Spec.Return && r.Entry() && !r.Func.IFunc:
			r.Failure = b.addReturn(r)
		case r.Call() && !r.Func.IFunc:
			r.Failure = b.addEntry(r)
		default:
			r.Failure = b.addPoint(r)
		}
	}
}

// addPoint adds a site at the request's very address.
func (b *builder) addPoint(r *selection.Request) error {
	stepped, err := b.checkPoint(r)
	if err != nil {
		return err
	}
	values, err := b.choice.ValuesOf(r)
	if err != nil {
		return err
	}
	site, probe := b.point(r, plan.Site{Addr: r.Addr, Stepped: stepped}, values)
	if r.Func != nil && r.Addr == r.Func.Entry() && !r.Func.Fragment {
		probe.Context = append(probe.Context, callerField(0))
	}
	if r.Marker != nil && r.Marker.Semaphore != 0 {
		probe.Semaphore, _ = b.file.Offset(r.Marker.Semaphore)
	}
	b.add(site, probe)
	return nil
}

// checkPoint is like [plan.Planner.Point], for the address of a request.
func (b *builder) checkPoint(r *selection.Request) (stepped bool, err error) {
	if r.Refused != nil {
		return false, r.Refused
	}
	return b.planner.Point(r.Addr)
}

// point returns a site that is neither half of a call.
func (b *builder) point(r *selection.Request, at plan.Site, values place.Values) (probetab.Site, Probe) {
	site, probe := b.site(b.holder(r), at)
	site.Name, site.Exit, site.Cond, site.NoTarget = r.Event, "", 0, false
	site.Values, probe.Values, probe.Names = values.Layout, values.Args, values.Names
	switch {
	case !b.opts.AutoStack:
		probe.Stack = b.opts.Stack
	case r.Func != nil && r.Func.Go:
		probe.Stack = fetch.Stack{Chain: true}
	default:
		probe.Stack = fetch.Stack{Bytes: fetch.DefaultSlice}
	}
	return site, probe
}

// holder returns the index in Table.Funcs of the function around the request, or -1.
func (b *builder) holder(r *selection.Request) int {
	if r.Func == nil {
		return -1
	}
	return b.indexOf(r.Func, r.Symbol)
}

// indexOf returns the index of a function in Table.Funcs, and adds it if it is new.
func (b *builder) indexOf(fn *objfile.Func, symbol string) int {
	if entry, traced := b.entries[fn]; traced {
		return b.set.Table.Sites[entry].Func
	}
	index, ok := b.holders[fn]
	if !ok {
		index = len(b.set.Table.Funcs)
		b.holders[fn] = index
		b.set.Table.Funcs = append(b.set.Table.Funcs, probetab.Func{Symbol: symbol, Source: b.choice.Source(fn), Ranges: fn.Ranges, Go: fn.Go && !fn.GoAsm})
		b.set.reasons = append(b.set.reasons, "")
	}
	return index
}
