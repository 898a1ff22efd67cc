package sites

import (
	"errors"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// addFuncs traces the calls of the functions that -f chose.
func (b *builder) addFuncs() {
	for _, fn := range b.choice.Funcs {
		// Cheap sites leave a function's first reads, and so their page faults, out of its time.
		// That is not done where the user named a few functions, nor in Go, where a read through nil is an ordinary panic.
		preferCheap := b.opts.SeesFaults && len(b.choice.Funcs) > selection.Few && !fn.Go
		fn.Failure = b.addCalls(calls{fn.Func, fn.Name, preferCheap}, b.choice.Capture.Params(fn.Func), b.choice.Capture.Results(fn.Func))
	}
}

// calls is a function to trace.
type calls struct {
	fn     *objfile.Func
	symbol string
	// preferCheap says that cheaper sites matter more than timing its first instructions.
	preferCheap bool
}

// addCalls adds the sites that trace a function's calls: its entry, then its exits.
func (b *builder) addCalls(c calls, params, results capture.Capture) error {
	request, why := b.request(c.fn, params)
	request.PastLoads = c.preferCheap
	p, err := b.planner.Func(c.fn, request)
	if errors.Is(err, plan.ErrValues) {
		params = capture.Capture{} // the calls without their arguments are better than none
		request.Need, request.NeedStack = 0, false
		p, err = b.planner.Func(c.fn, request)
	}
	if err != nil {
		return err
	}
	if p.Returns != request.Returns || why == "" {
		why = p.Why
	}
	if c.preferCheap && b.opts.AutoReturns && p.Returns == probetab.ReturnsUretprobe && p.Entry.Stepped {
		request.Returns = probetab.ReturnsInsn
		if one, err := b.planner.Func(c.fn, request); err == nil && one.Entry.Exit == probetab.ExitRet {
			p, why = one, "it is so short that one probe serves both ends"
		}
	}
	index := len(b.set.Table.Funcs)
	b.set.Table.Funcs = append(b.set.Table.Funcs,
		probetab.Func{Symbol: c.symbol, Source: b.choice.Source(c.fn), Ranges: c.fn.Ranges, Returns: p.Returns, Go: c.fn.Go && !c.fn.GoAsm})
	b.set.reasons = append(b.set.reasons, why)
	if p.Returns != probetab.ReturnsNone {
		b.timed = append(b.timed, ends.Timed{Func: c.fn, Results: results, Uretprobe: p.Returns == probetab.ReturnsUretprobe})
	}
	if p.Returns == probetab.ReturnsNone && b.wantsReturns && why != "" {
		b.set.untimed = append(b.set.untimed, selection.Skip{Symbol: c.symbol, Why: errors.New(why)})
	}
	b.entries[c.fn] = len(b.set.Probes)
	b.traced = append(b.traced, c.fn)

	site, probe := b.site(index, p.Entry)
	site.Entry, site.Values, probe.Values = true, params.Layout, atSite(params.Args, p.Entry)
	probe.Context = append(probe.Context, callerField(p.Entry.Pushed))
	if b.opts.SeesFaults {
		site.Faults = b.faults(p.Entry, params.Args)
	}
	if site.Exit == probetab.ExitRet {
		site.Results, probe.Results = results.Layout, results.Args
		if size(params.Args)+size(results.Args) > maxValueBytes {
			site.Results, probe.Results = &value.Layout{Nodes: []value.Node{{Name: "ret"}}}, nil // shown as unknown
		}
	}
	b.add(site, probe)

	for _, exit := range p.AllExits() {
		site, probe := b.site(index, exit)
		if exit.Exit == probetab.ExitRet || exit.Exit == probetab.ExitUretprobe {
			site.Values, probe.Values = results.Layout, results.Args
		}
		b.add(site, probe)
	}
	return nil
}

// maxValueBytes keeps a sample with both arguments and results under PERF_MAX_TRACE_SIZE, which is 2048 on older kernels.
const maxValueBytes = 1920

func size(args []fetch.Arg) (bytes int) {
	for _, arg := range args {
		bytes += arg.Type.Room()
	}
	return bytes
}

// faults says where a call can crash before its entry site, and where its arguments are then.
func (b *builder) faults(entry plan.Site, args []fetch.Arg) []probetab.Fault {
	var faults []probetab.Fault
	for _, at := range entry.Faults {
		f := probetab.Fault{Addr: at.Addr, Pushed: at.Pushed, Regs: make([]string, len(args))}
		f.Offset, _ = b.file.Offset(at.Addr)
		for i, arg := range atSite(args, at) {
			if arg.Is(arg.Reg) && arg.Reg < x86.IP && arg.Reg != x86.SP && arg.Type == fetch.Word {
				f.Regs[i] = arg.Reg.String()
			}
		}
		faults = append(faults, f)
	}
	return faults
}

// request decides how to observe fn's returns, and says why.
func (b *builder) request(fn *objfile.Func, params capture.Capture) (r plan.Request, why string) {
	for _, arg := range params.Args {
		if arg.From == fetch.FromReg && arg.Reg < x86.IP && arg.Reg != x86.SP {
			r.Need |= x86.Regs(arg.Reg)
		}
		r.NeedStack = r.NeedStack || len(arg.Derefs) > 0
	}
	r.Returns, why = b.returns(fn)
	return r, why
}

func (b *builder) returns(fn *objfile.Func) (way probetab.Returns, why string) {
	if !b.opts.AutoReturns && b.opts.Returns != probetab.ReturnsUretprobe {
		return b.opts.Returns, "as asked"
	}
	if why = b.opts.NoUretprobes; why == "" {
		why = b.prover.Unproved(fn)
	}
	switch {
	case why == "":
		return probetab.ReturnsUretprobe, "all that can run before it returns is known and harmless"
	case b.opts.AutoReturns:
		return probetab.ReturnsInsn, why
	}
	if certain := b.planner.Harmful(fn); certain != "" {
		return probetab.ReturnsInsn, certain
	}
	b.set.risky++
	return probetab.ReturnsUretprobe, "as asked, although " + why
}

// site returns the parts that all sites of a function have in common.
func (b *builder) site(function int, at plan.Site) (probetab.Site, Probe) {
	site := probetab.Site{
		Addr: at.Addr, Func: function, Exit: at.Exit, Cond: at.Cond, Pushed: at.Pushed, Stepped: at.Stepped,
		NoTarget: at.Exit == probetab.ExitIndirect && at.Aux == nil,
	}
	probe := Probe{
		Uretprobe: at.Exit == probetab.ExitUretprobe,
		Context:   []fetch.Field{{Name: probetab.FieldSP, Arg: fetch.Register(x86.SP)}},
	}
	if at.Aux != nil {
		probe.Context = append(probe.Context, fetch.Field{Name: probetab.FieldAux, Arg: *at.Aux})
	}
	if function >= 0 && b.set.Table.Funcs[function].Go {
		// Go keeps g in r14, and g starts with its stack's bounds: lo, hi.
		probe.Context = append(probe.Context,
			fetch.Field{Name: probetab.FieldG, Arg: fetch.Register(x86.R14)},
			fetch.Field{Name: probetab.FieldStackTop, Arg: fetch.Memory(x86.R14, 8)})
	}
	return site, probe
}

// callerField fetches the return address at a site where the function has pushed so many bytes.
func callerField(pushed int64) fetch.Field {
	return fetch.Field{Name: probetab.FieldCaller, Arg: fetch.Memory(x86.SP, pushed)}
}

func (b *builder) add(site probetab.Site, probe Probe) {
	// The planner has read the instruction from the file, so it has an offset.
	probe.Offset, _ = b.file.Offset(site.Addr)
	b.set.Table.Sites = append(b.set.Table.Sites, site)
	b.set.Probes = append(b.set.Probes, probe)
}

// atSite restates fetches that hold at a function's first instruction for its moved entry site.
func atSite(args []fetch.Arg, entry plan.Site) []fetch.Arg {
	moved := slices.Clone(args)
	for i := range moved {
		arg := &moved[i]
		switch {
		case arg.From != fetch.FromReg || arg.Reg >= x86.IP:
		case arg.Reg != x86.SP:
			arg.Reg = entry.Holder[arg.Reg]
		case len(arg.Derefs) > 0:
			arg.Derefs = slices.Clone(arg.Derefs)
			arg.Derefs[0] += entry.Pushed
		}
	}
	return moved
}
