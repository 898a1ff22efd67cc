package selection

import (
	"errors"
	"slices"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// builder collects the sites of one object.
type builder struct {
	selector *Selector
	opts     *Options
	file     *objfile.File
	info     *debuginfo.Info
	prover   *plan.Prover
	planner  *plan.Planner
	values   *capture.Planner
	set      Set
	// entries holds the index of each traced function's entry site.
	entries map[*objfile.Func]int
	traced  []*objfile.Func
}

func newBuilder(s *Selector, f *objfile.File, program *plan.Program) *builder {
	info := debuginfo.Open(f)
	return &builder{
		selector: s, opts: &s.opts, file: f, info: info,
		planner: program.Planner(f),
		values:  capture.New(f, info, s.opts.Values),
		set:     Set{File: f, Table: probetab.Table{Object: Identify(f)}, MovesPages: program.MovesPages()},
		entries: map[*objfile.Func]int{},
	}
}

// Identify returns what a reader needs to tell f from a rebuilt file.
func Identify(f *objfile.File) probetab.Object {
	o := probetab.Object{Path: f.Path, BuildID: f.BuildID()}
	if st, err := f.OSFile().Stat(); err == nil {
		o.Size, o.ModTime = st.Size(), st.ModTime().UnixNano()
		o.Inode = st.Sys().(*syscall.Stat_t).Ino
	}
	return o
}

func (b *builder) skip(symbol string, why error) {
	b.set.Skipped = append(b.set.Skipped, Skip{symbol, why})
}

func (b *builder) addFuncs(chosen []choice) {
	for _, c := range chosen {
		// Who names a few functions wants the page faults of their first reads in their
		// durations. And in Go, a read through nil is no crash but an everyday panic.
		c.thrifty = b.selector.SeesFaults && len(chosen) > fewFunctions && !c.fn.Go
		if err := b.addCalls(c, b.values.Params(c.fn), b.values.Results(c.fn)); err != nil {
			b.skip(c.symbol, err)
		} else if len(chosen) <= fewFunctions && !slices.Contains(b.opts.Funcs, everything) {
			b.addCaveats(c)
		}
	}
}

// addCalls adds the sites that trace a function's calls: its entry, then its exits.
func (b *builder) addCalls(c choice, params, results capture.Capture) error {
	request, why := b.request(c.fn, params)
	request.PastLoads = c.thrifty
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
	if c.thrifty && b.opts.AutoReturns && p.Returns == probetab.ReturnsUretprobe && p.Entry.Stepped {
		request.Returns = probetab.ReturnsInsn
		if one, err := b.planner.Func(c.fn, request); err == nil && one.Entry.Exit == probetab.ExitRet {
			p, why = one, "it is so short that one probe serves both ends"
		}
	}
	index := len(b.set.Table.Funcs)
	b.set.Table.Funcs = append(b.set.Table.Funcs,
		probetab.Func{Symbol: c.symbol, Ranges: c.fn.Ranges, Returns: p.Returns, Go: c.fn.Go && !c.fn.GoAsm})
	b.set.Reasons = append(b.set.Reasons, why)
	b.entries[c.fn] = len(b.set.Probes)
	b.traced = append(b.traced, c.fn)

	site, probe := b.site(index, p.Entry)
	site.Entry, site.Values, probe.Values = true, params.Layout, atSite(params.Args, p.Entry)
	probe.Context = append(probe.Context, Field{probetab.FieldCaller, fetch.Memory(fetch.SP, p.Entry.Pushed)})
	if b.selector.SeesFaults {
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
		bytes += arg.Size()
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
			if arg.Is(arg.Reg) && arg.Reg < fetch.IP && arg.Reg != fetch.SP && arg.Type == fetch.Word {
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
		if arg.Source == fetch.FromReg && arg.Reg < fetch.IP && arg.Reg != fetch.SP {
			r.Need |= fetch.Regs(arg.Reg)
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
	if why = b.selector.NoUretprobes; why == "" {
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
	b.set.Risky++
	return probetab.ReturnsUretprobe, "as asked, although " + why
}

// site returns the parts that all sites of a function have in common.
func (b *builder) site(function int, at plan.Site) (probetab.Site, Probe) {
	site := probetab.Site{
		Addr: at.Addr, Func: function, Exit: at.Exit, Cond: at.Cond, Pushed: at.Pushed, Stepped: at.Stepped,
	}
	probe := Probe{
		Uretprobe: at.Exit == probetab.ExitUretprobe,
		Context:   []Field{{probetab.FieldSP, fetch.Register(fetch.SP)}},
	}
	if at.Aux != nil {
		probe.Context = append(probe.Context, Field{probetab.FieldAux, *at.Aux})
	}
	if function >= 0 && b.set.Table.Funcs[function].Go {
		// Go keeps g in r14, and g starts with its stack's bounds: lo, hi.
		probe.Context = append(probe.Context,
			Field{probetab.FieldG, fetch.Register(fetch.R14)},
			Field{probetab.FieldStackTop, fetch.Memory(fetch.R14, 8)})
	}
	return site, probe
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
		case arg.Source != fetch.FromReg || arg.Reg >= fetch.IP:
		case arg.Reg != fetch.SP:
			arg.Reg = entry.Holder[arg.Reg]
		case len(arg.Derefs) > 0:
			arg.Derefs = slices.Clone(arg.Derefs)
			arg.Derefs[0] += entry.Pushed
		}
	}
	return moved
}

// finish chooses how each entry samples its stack, which depends on all that is traced.
func (b *builder) finish() *Set {
	var needs []plan.StackNeed
	if b.opts.AutoStack && len(b.traced) > 0 {
		needs = b.stackNeeds()
	}
	for i, fn := range b.traced {
		entry := b.entries[fn]
		stack := b.opts.Stack
		switch {
		case needs == nil:
		case needs[i].Chain:
			stack = Stack{Chain: true}
		default:
			stack = Stack{Bytes: needs[i].Bytes + int(b.set.Table.Sites[entry].Pushed)}
		}
		b.set.Probes[entry].Stack = stack
	}
	b.set.Table.Types = b.values.Types()
	return &b.set
}

// Where a traced caller's entry may be missing, a sample cannot count on it for
// the rest of the stack. A few functions then each get all that they need by
// themselves; many get what covers the outer frames of a usual program.
const (
	fewFunctions = 16
	midRunSlice  = 2048
)

func (b *builder) stackNeeds() []plan.StackNeed {
	if b.opts.MidRun && len(b.traced) <= fewFunctions {
		var needs []plan.StackNeed
		for alone := range slices.Chunk(b.traced, 1) {
			needs = append(needs, b.planner.StackNeeds(alone)...)
		}
		return needs
	}
	needs := b.planner.StackNeeds(b.traced)
	for i := range needs {
		if b.opts.MidRun {
			needs[i].Bytes = max(needs[i].Bytes, midRunSlice)
		}
	}
	return needs
}
