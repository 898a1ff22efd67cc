package selection

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// addPair traces a function's calls, under the names and with the values of the
// two targets. It declines if that fails; each is then tried alone.
func (a *adder) addPair(entry, ret *target) bool {
	params, err := a.valuesOf(entry)
	if err != nil || entry.Func.IFunc {
		return false
	}
	results, err := a.valuesOf(ret)
	return err == nil && a.addNamedCalls(halves{entry, ret, params, results}) == nil
}

// halves are the targets that stand for a function's calls. One of them may be nil.
type halves struct {
	entry, ret      *target
	params, results place.Values
}

// requestFor is like builder.request, where the answer is only looked at.
func (a *adder) requestFor(fn *objfile.Func, params place.Values) plan.Request {
	defer func(risky int) { a.set.Risky = risky }(a.set.Risky)
	request, _ := a.request(fn, params.Capture)
	return request
}

func (a *adder) addNamedCalls(h halves) error {
	t := h.ret
	if t == nil {
		t = h.entry
	}
	if _, traced := a.entries[t.Func]; traced {
		return errors.New("only its traced calls can tell its jumps from its entries and returns")
	}
	request := a.requestFor(t.Func, h.params)
	p, err := a.planner.Func(t.Func, request)
	if errors.Is(err, plan.ErrValues) && len(h.entry.event.Values) == 0 {
		h.params = place.Values{} // the calls matter more than values that nobody named
		p, err = a.planner.Func(t.Func, plan.Request{Returns: request.Returns})
	}
	if err != nil {
		return err
	}
	if p.Returns == probetab.ReturnsNone && h.ret != nil {
		return errors.New(p.Why)
	}
	if h.params.Args, err = movedBy(h.params.Args, p.Entry.Addr-t.Addr); err != nil {
		return err
	}
	if h.results.Args, err = p.AtEnds(t.Func, h.results.Args); err != nil {
		return err
	}
	first := len(a.set.Probes)
	if err := a.addCalls(choice{fn: t.Func, symbol: t.Symbol}, h.params.Capture, h.results.Capture); err != nil {
		return err
	}
	for i := first; i < len(a.set.Probes); i++ {
		site, probe := &a.set.Table.Sites[i], &a.set.Probes[i]
		if site.Entry && h.entry != nil {
			site.Name, probe.Names = a.events.name(h.entry, a.file.Path), h.params.Names
		} else if !site.Entry && h.ret != nil {
			site.Name, probe.Names = a.events.name(h.ret, a.file.Path), h.results.Names
		}
	}
	return nil
}

// addEntry adds a point that is hit once for each call. The first instruction
// may not be that: it can head a loop, and Go runs it again when the stack has grown.
func (a *adder) addEntry(t *target) error {
	params, err := a.valuesOf(t)
	if err != nil {
		return err
	}
	request := a.requestFor(t.Func, params)
	request.Returns = probetab.ReturnsNone
	p, err := a.planner.Func(t.Func, request)
	if err != nil || t.event.Kind != spec.Function || t.event.Offset.Given() {
		return a.addPoint(t)
	}
	if p.Entry.Loops() || slices.ContainsFunc(p.Exits, plan.Site.Loops) {
		return a.addNamedCalls(halves{entry: t, params: params})
	}
	// A later site is only cheaper, unless the first will not do. It must not cost
	// the caller in the stack, or let another point of this call come first.
	overtaken := func(other *target) bool {
		return !other.call() && !other.event.Return && t.Addr <= other.Addr && other.Addr < p.Entry.Addr
	}
	if !t.Func.Go && t.Refused == nil && (p.Entry.Pushed != 0 || slices.ContainsFunc(a.targets, overtaken)) {
		return a.addPoint(t)
	}
	if params.Args, err = movedBy(params.Args, p.Entry.Addr-t.Addr); err != nil {
		return a.addPoint(t)
	}
	params.Args = atSite(params.Args, p.Entry)
	site, probe := a.point(t, p.Entry, params)
	probe.Context = append(probe.Context, Field{probetab.FieldCaller, fetch.Memory(fetch.SP, p.Entry.Pushed)})
	a.add(site, probe)
	return nil
}

// addReturn adds a point at each of a function's ends.
func (a *adder) addReturn(t *target) error {
	results, err := a.valuesOf(t)
	if err != nil {
		return err
	}
	way, _ := a.returns(t.Func)
	p, err := a.planner.Func(t.Func, plan.Request{Returns: way})
	if err != nil {
		return err
	}
	ends, err := p.Ends()
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(ends, plan.Site.MayStay):
		// Whether such a jump leaves is decided when calls are paired.
		return a.addNamedCalls(halves{ret: t, results: results})
	}
	if results.Args, err = p.AtEnds(t.Func, results.Args); err != nil {
		return err
	}
	for _, end := range ends {
		values := results
		if end.Exit == probetab.ExitTail {
			values = place.Values{} // the result is yet to be computed
		}
		site, probe := a.point(t, end, values)
		if !probe.Uretprobe {
			probe.Context = append(probe.Context, callerOnTop)
		}
		a.add(site, probe)
	}
	return nil
}

// movedBy prepares fetches for an entry probe that sits some bytes into its
// function. atSite does the rest: registers that have moved, and the stack.
func movedBy(args []fetch.Arg, distance addr.Virt) ([]fetch.Arg, error) {
	if distance == 0 {
		return args, nil
	}
	args, ok := fetch.Rebased(args, fetch.IP, -int64(distance))
	if !ok || slices.ContainsFunc(args, func(arg fetch.Arg) bool { return arg.Is(fetch.SP) || arg.Is(fetch.Flags) }) {
		return nil, errors.New("a value holds only at the first instruction")
	}
	return args, nil
}
