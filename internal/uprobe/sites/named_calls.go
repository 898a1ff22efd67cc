package sites

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// addPair traces a function's calls, under the names and with the values of the
// two requests. It reports false if that fails, and each is then tried alone.
func (b *builder) addPair(entry, ret *selection.Request) bool {
	params, err := b.choice.ValuesOf(entry)
	if err != nil || entry.Func.IFunc {
		return false
	}
	results, err := b.choice.ValuesOf(ret)
	return err == nil && b.addNamedCalls(halves{entry, ret, params, results}) == nil
}

// halves are the requests that stand for a function's calls. One of them may be nil.
type halves struct {
	entry, ret      *selection.Request
	params, results place.Values
}

// requestFor is like builder.request, but does not count a risky uretprobe. It is for plans that may be discarded.
func (b *builder) requestFor(fn *objfile.Func, params place.Values) plan.Request {
	defer func(risky int) { b.set.risky = risky }(b.set.risky)
	request, _ := b.request(fn, params.Capture)
	return request
}

func (b *builder) addNamedCalls(h halves) error {
	r := h.ret
	if r == nil {
		r = h.entry
	}
	if _, traced := b.entries[r.Func]; traced {
		return errors.New("only its traced calls can tell its jumps from its entries and returns")
	}
	request := b.requestFor(r.Func, h.params)
	p, err := b.planner.Func(r.Func, request)
	if errors.Is(err, plan.ErrValues) && len(h.entry.Spec.Values) == 0 {
		h.params = place.Values{} // the user named no values, so trace the calls without any
		p, err = b.planner.Func(r.Func, plan.Request{Returns: request.Returns})
	}
	if err != nil {
		return err
	}
	if p.Returns == probetab.ReturnsNone && h.ret != nil {
		return errors.New(p.Why)
	}
	if h.params.Args, err = movedBy(h.params.Args, p.Entry.Addr-r.Addr); err != nil {
		return err
	}
	if h.results.Args, err = p.AtEnds(r.Func, h.results.Args); err != nil {
		return err
	}
	first := len(b.set.Probes)
	if err := b.addCalls(calls{fn: r.Func, symbol: r.Symbol}, h.params.Capture, h.results.Capture); err != nil {
		return err
	}
	for i := first; i < len(b.set.Probes); i++ {
		site, probe := &b.set.Table.Sites[i], &b.set.Probes[i]
		if site.Entry && h.entry != nil {
			site.Name, probe.Names = h.entry.Event, h.params.Names
		} else if !site.Entry && h.ret != nil {
			site.Name, probe.Names = h.ret.Event, h.results.Names
		}
	}
	return nil
}

// addEntry adds a point that is hit once for each call. The first instruction
// may not be that: it can head a loop, and Go runs it again when the stack has grown.
func (b *builder) addEntry(r *selection.Request) error {
	params, err := b.choice.ValuesOf(r)
	if err != nil {
		return err
	}
	request := b.requestFor(r.Func, params)
	request.Returns = probetab.ReturnsNone
	p, err := b.planner.Func(r.Func, request)
	if err != nil || r.Spec.Kind != spec.Function || r.Spec.Offset.Given() {
		return b.addPoint(r)
	}
	if p.Entry.Loops() || slices.ContainsFunc(p.Exits, plan.Site.Loops) {
		return b.addNamedCalls(halves{entry: r, params: params})
	}
	// If the first instruction can be probed, a later site only saves time. So it is not taken if it
	// would lose the caller from the stack, or let another point of this call come first.
	overtaken := func(other *selection.Request) bool {
		return !other.Call() && !other.Spec.Return && r.Addr <= other.Addr && other.Addr < p.Entry.Addr
	}
	if _, refused := b.checkPoint(r); !r.Func.Go && refused == nil && (p.Entry.Pushed != 0 || slices.ContainsFunc(b.choice.Requests, overtaken)) {
		return b.addPoint(r)
	}
	if params.Args, err = movedBy(params.Args, p.Entry.Addr-r.Addr); err != nil {
		return b.addPoint(r)
	}
	params.Args = atSite(params.Args, p.Entry)
	site, probe := b.point(r, p.Entry, params)
	probe.Context = append(probe.Context, callerField(p.Entry.Pushed))
	b.add(site, probe)
	return nil
}

// addReturn adds a point at each of a function's ends.
func (b *builder) addReturn(r *selection.Request) error {
	results, err := b.choice.ValuesOf(r)
	if err != nil {
		return err
	}
	way, _ := b.returns(r.Func)
	p, err := b.planner.Func(r.Func, plan.Request{Returns: way})
	if err != nil {
		return err
	}
	ends, err := p.Ends()
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(ends, plan.Site.MayStay):
		// Whether such a jump leaves is decided when calls are paired.
		return b.addNamedCalls(halves{ret: r, results: results})
	}
	if results.Args, err = p.AtEnds(r.Func, results.Args); err != nil {
		return err
	}
	for _, end := range ends {
		values := results
		if end.Exit == probetab.ExitTail {
			values = place.Values{} // the result is yet to be computed
		}
		site, probe := b.point(r, end, values)
		if !probe.Uretprobe {
			probe.Context = append(probe.Context, callerField(0))
		}
		b.add(site, probe)
	}
	return nil
}

// movedBy prepares fetches for an entry probe that sits some bytes into its
// function. atSite does the rest: registers that have moved, and the stack.
func movedBy(args []fetch.Arg, distance addr.Virt) ([]fetch.Arg, error) {
	if distance == 0 {
		return args, nil
	}
	args, ok := fetch.Rebased(args, x86.IP, -int64(distance))
	if !ok || slices.ContainsFunc(args, func(arg fetch.Arg) bool { return arg.Is(x86.SP) || arg.Is(x86.Flags) }) {
		return nil, errors.New("a value holds only at the first instruction")
	}
	return args, nil
}
