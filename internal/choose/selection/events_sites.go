package selection

import (
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// adder turns the targets in one object into sites.
type adder struct {
	*builder
	events  *events
	finder  place.Finder
	targets []*target
	// holders has the index in Table.Funcs of each function that holds a point.
	holders map[*objfile.Func]int
}

// addTargets gives each target its sites, or an error.
func (a *adder) addTargets() {
	returns := map[*objfile.Func]*target{}
	for _, t := range a.targets {
		a.events.name(t, a.file.Path) // the first spec gets the plain name
		if t.event.Return && t.Entry() && returns[t.Func] == nil {
			returns[t.Func] = t
		}
	}
	paired := map[*target]bool{}
	for _, t := range a.targets {
		_, traced := a.entries[t.Func]
		if ret := returns[t.Func]; ret != nil && !traced && t.call() && a.addPair(t, ret) {
			paired[t], paired[ret] = true, true
		}
	}
	for _, t := range a.targets {
		switch {
		case paired[t]:
		case t.event.Return && t.Entry() && !t.Func.IFunc:
			t.err = a.addReturn(t)
		case t.call() && !t.Func.IFunc:
			t.err = a.addEntry(t)
		default:
			t.err = a.addPoint(t)
		}
	}
}

// valuesOf plans the values that the target's spec names, or else those that go without saying.
func (a *adder) valuesOf(t *target) (place.Values, error) {
	s := t.event.Spec
	switch {
	case len(s.Values) > 0 || t.Marker != nil:
		return a.finder.Values(s, t.Place)
	case s.Return:
		return place.Values{Capture: a.values.Results(t.Func)}, nil
	case t.call():
		return place.Values{Capture: a.values.Params(t.Func)}, nil
	case t.Inlined && a.opts.Values.Mode != capture.ModeNone:
		// A copy without parameters is no fault.
		params, _ := a.finder.Values(&spec.Spec{Values: []spec.Part{{Text: "$params"}}}, t.Place)
		return params, nil
	}
	return place.Values{}, nil
}

// addPoint adds a site at the target's very address.
func (a *adder) addPoint(t *target) error {
	if t.Refused != nil {
		return t.Refused
	}
	values, err := a.valuesOf(t)
	if err != nil {
		return err
	}
	site, probe := a.point(t, plan.Site{Addr: t.Addr, Stepped: t.Stepped}, values)
	if t.Func != nil && t.Addr == t.Func.Entry() && !t.Func.Fragment {
		probe.Context = append(probe.Context, callerOnTop)
	}
	if t.Marker != nil && t.Marker.Semaphore != 0 {
		probe.Semaphore, _ = a.file.Offset(t.Marker.Semaphore)
	}
	a.add(site, probe)
	return nil
}

// callerOnTop is the return address where a function has pushed nothing, or popped all.
var callerOnTop = Field{probetab.FieldCaller, fetch.Memory(fetch.SP, 0)}

// point returns a site that is neither half of a call.
func (a *adder) point(t *target, at plan.Site, values place.Values) (probetab.Site, Probe) {
	site, probe := a.site(a.holder(t), at)
	site.Name, site.Exit, site.Cond = a.events.name(t, a.file.Path), "", 0
	site.Values, probe.Values, probe.Names = values.Layout, values.Args, values.Names
	switch {
	case !a.opts.AutoStack:
		probe.Stack = a.opts.Stack
	case t.Func != nil && t.Func.Go:
		probe.Stack = Stack{Chain: true}
	default:
		probe.Stack = Stack{Bytes: DefaultSlice}
	}
	return site, probe
}

// holder returns the index in Table.Funcs of the function around the target, or -1.
func (a *adder) holder(t *target) int {
	if t.Func == nil {
		return -1
	}
	if entry, traced := a.entries[t.Func]; traced {
		return a.set.Table.Sites[entry].Func
	}
	index, ok := a.holders[t.Func]
	if !ok {
		index = len(a.set.Table.Funcs)
		a.holders[t.Func] = index
		a.set.Table.Funcs = append(a.set.Table.Funcs, probetab.Func{Symbol: t.Symbol, Ranges: t.Func.Ranges, Go: t.Func.Go && !t.Func.GoAsm})
		a.set.Reasons = append(a.set.Reasons, "")
	}
	return index
}
