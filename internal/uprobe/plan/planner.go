package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Planner plans the sites of one object. It is not safe for concurrent use.
type Planner struct {
	// Shadow says whether the code runs with shadow stacks.
	Shadow ShadowStacks

	file      *objfile.File
	code      *flow.Object
	summaries map[*objfile.Func]*summary
	// outsideSites says which function has a site at an address outside its own ranges.
	outsideSites map[addr.Virt]*objfile.Func
	markers      map[addr.Virt]bool
}

// ShadowStacks says how likely a process is to have them. A probe on a call is fatal there on most
// kernels: branch_emulate_op pushes the return address only on the ordinary stack, so the callee's ret faults.
type ShadowStacks uint8

// The likelihoods.
const (
	ShadowOff      ShadowStacks = iota
	ShadowPossible              // no entry site is put on a call
	ShadowOn                    // also, a site that the user asks for on a call is refused
)

// New returns a planner for f. It reads only what later calls need.
func New(f *objfile.File) *Planner { return Of(flow.New(f)) }

// Of returns a planner for code that others analyse too.
func Of(code *flow.Object) *Planner {
	return &Planner{
		file: code.File(), code: code,
		summaries: map[*objfile.Func]*summary{}, outsideSites: map[addr.Virt]*objfile.Func{},
	}
}

// Func plans the probes that trace fn's calls. An error says why it cannot be traced.
func (p *Planner) Func(fn *objfile.Func, req Request) (Plan, error) {
	if err := p.code.Callable(fn); err != nil {
		return Plan{}, err
	}
	b, err := p.code.Body(fn)
	if err != nil {
		return Plan{}, err
	}
	head, err := b.Head()
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Returns: req.Returns}
	if plan.Exits, err = loopSites(b, head); err != nil {
		return Plan{}, err
	}

	if plan.Returns == probetab.ReturnsUretprobe {
		if plan.Why = p.Harmful(fn); plan.Why == "" {
			if plan.Entry, err = p.entrySite(b, head, req); err == nil {
				return plan, nil
			}
			plan.Why = "no instruction before it moves rsp can take a uretprobe"
		}
		plan.Returns = probetab.ReturnsInsn
	}
	if plan.Returns == probetab.ReturnsInsn {
		exits, err := p.exitSites(b)
		if err != nil {
			plan.Returns, plan.Why = probetab.ReturnsNone, err.Error()
		}
		plan.Exits = append(plan.Exits, exits...)
	}
	req.Returns = plan.Returns
	if plan.Entry, err = p.entrySite(b, head, req); err != nil {
		return Plan{}, err
	}
	if i := slices.IndexFunc(plan.Exits, func(s Site) bool { return s.Addr == plan.Entry.Addr }); i >= 0 {
		exit := plan.Exits[i]
		plan.Entry.Exit, plan.Entry.Cond, plan.Entry.Aux = exit.Exit, exit.Cond, exit.Aux
		plan.Exits = slices.Delete(plan.Exits, i, i+1)
	}
	return plan, nil
}

// Spare is like Point, for a site in fn that is only nice to have. It reports false if there can be none.
func (p *Planner) Spare(fn *objfile.Func, v addr.Virt) (Site, bool) {
	b, err := p.code.Body(fn)
	if err != nil {
		return Site{}, false
	}
	i := b.Index(v)
	if i < 0 {
		return Site{}, false
	}
	in := &b.Insts[i]
	return Site{Addr: v, Stepped: !emulated(&in.Inst)},
		unprobeable(&in.Inst) == "" && (!in.Calls() || p.Shadow == ShadowOff) && (!in.Nop() || !p.isMarker(v))
}

// Branch is like Point, for a call or a jump in fn, which may be a PLT stub.
func (p *Planner) Branch(fn *objfile.Func, v addr.Virt) (stepped bool, err error) {
	b, err := p.code.Body(fn)
	if err != nil {
		return false, err
	}
	i := b.Index(v)
	switch {
	case i < 0:
		return false, errors.New("no instruction of its function starts there")
	case b.Insts[i].Calls() && p.Shadow != ShadowOff:
		return false, errors.New("a probe on a call would crash a program with shadow stacks")
	}
	return !emulated(&b.Insts[i].Inst), probeable(b, &b.Insts[i])
}

// Point checks that a probe may go at v, and reports whether the kernel single-steps it there.
func (p *Planner) Point(v addr.Virt) (stepped bool, err error) {
	b, in, err := p.code.InstAt(v)
	switch {
	case err != nil:
		return false, err
	case p.Shadow == ShadowOn && in.Calls():
		return false, fmt.Errorf("the instruction at %#x is a call, where a probe would crash a program with shadow stacks; probe the callee or another instruction", v)
	}
	return !emulated(&in.Inst), probeable(b, in)
}

func probeable(b *flow.Body, in *flow.Inst) error {
	if why := unprobeable(&in.Inst); why != "" {
		return fmt.Errorf("the instruction at %#x (%s) cannot be probed: %s", in.Addr, b.Text(in), why)
	}
	return nil
}
