package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Planner plans the sites of one object. It is not safe for concurrent use.
type Planner struct {
	// HostTraced says that the program which uses this library has most of its functions traced.
	HostTraced bool
	// Shadow says whether the code runs with shadow stacks.
	Shadow ShadowStacks

	file      *objfile.File
	code      *flow.Object
	summaries map[*objfile.Func]*summary
	// borrowed says which function has a site at an address outside its own ranges.
	borrowed map[addr.Virt]*objfile.Func
	markers  map[addr.Virt]bool
	signals  *signalHandlers
}

// ShadowStacks says how likely a process is to have them. A probe on a call is fatal there on most
// kernels: branch_emulate_op pushes the return address only on the ordinary stack, so the callee's ret faults.
type ShadowStacks uint8

// The likelihoods.
const (
	ShadowOff      ShadowStacks = iota
	ShadowPossible              // no entry site is put on a call
	ShadowOn                    // nor any that the user asks for
)

// New returns a planner for f. It reads only what later calls need.
func New(f *objfile.File) *Planner {
	return &Planner{
		file: f, code: flow.New(f),
		summaries: map[*objfile.Func]*summary{}, borrowed: map[addr.Virt]*objfile.Func{},
	}
}

// Alter tells the planner of code that is not the file's in some process. Call it before anything else.
func (p *Planner) Alter(altered ...objfile.Alteration) { p.code.Alter(altered...) }

// Func plans the probes that trace fn's calls. An error says why it cannot be traced.
func (p *Planner) Func(fn *objfile.Func, req Request) (Plan, error) {
	if err := p.callable(fn); err != nil {
		return Plan{}, err
	}
	b, err := p.code.Body(fn)
	if err != nil {
		return Plan{}, err
	}
	head, err := headOf(b)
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

var errNotCalled = errors.New("it is not entered by a call: there is no return address on top of the stack")

// callable refuses code whose runs are not calls.
func (p *Planner) callable(fn *objfile.Func) error {
	if err := p.patchable(fn); err != nil {
		return err
	}
	switch {
	case fn.PLT:
		return errors.New("it is a PLT stub")
	case fn.Fragment, isColdName(fn.Symbol), p.code.Parent(fn) != nil:
		return errors.New("it is a cold part of another function")
	case fn.Entry() == p.file.Entry(), named(fn, notCalled.has):
		return errNotCalled
	case p.code.IsThunk(fn):
		return errors.New("it is a retpoline thunk")
	case fn.Go:
		return nil
	}
	if rule, ok := p.file.CFI().Rule(fn.Entry()); ok && !returnAddressAt(rule, 0) {
		return errNotCalled
	}
	return nil
}

// patchable refuses code that a breakpoint harms wherever it is put.
func (p *Planner) patchable(fn *objfile.Func) error {
	if len(fn.Ranges) == 0 {
		return errors.New("it has no code")
	}
	if strings.HasPrefix(fn.Symbol, "Builtins_") {
		if _, compiled := p.file.CFI().FDE(fn.Entry()); !compiled {
			return errors.New("it is a V8 builtin, which V8 may copy elsewhere, breakpoint and all")
		}
	}
	return nil
}

func isColdName(symbol string) bool {
	return strings.HasSuffix(symbol, ".cold") || strings.Contains(symbol, ".cold.")
}

// returnAddressAt reports whether rule finds the return address at rsp+pushed.
func returnAddressAt(rule *cfi.Rule, pushed int64) bool {
	ra := rule.Reg(cfi.RIP)
	return !rule.Signal && rule.CFAReg == cfi.RSP && rule.CFAOffset == pushed+8 && ra.Kind == cfi.Offset && ra.Offset == -8
}

// Point checks that a probe may go at v, and reports whether the kernel single-steps it there.
func (p *Planner) Point(v addr.Virt) (stepped bool, err error) {
	if !p.file.Executable(v) {
		return false, fmt.Errorf("%#x is not in executable code", v)
	}
	fn := p.file.FuncAt(v)
	if fn == nil {
		return false, fmt.Errorf("no symbol or unwind entry covers %#x, so it cannot be proved to start an instruction", v)
	}
	var b *flow.Body
	if err = p.patchable(fn); err == nil {
		b, err = p.code.Body(fn)
	}
	if err != nil {
		return false, fmt.Errorf("%#x is in a function that cannot be probed: %w", v, err)
	}
	var before, after *flow.Inst
	for i := range b.Insts {
		switch in := &b.Insts[i]; {
		case in.Addr == v && p.Shadow == ShadowOn && in.Calls():
			return false, fmt.Errorf("the instruction at %#x is a call, where a probe would crash a program with shadow stacks; probe the callee or another instruction", v)
		case in.Addr == v:
			return !in.Emulated(), probeable(b, in)
		case in.Addr < v && (before == nil || in.Addr > before.Addr):
			before = in
		case in.Addr > v && (after == nil || in.Addr < after.Addr):
			after = in
		}
	}
	if before != nil && v < before.Next() {
		return false, fmt.Errorf("%#x is inside an instruction; the boundaries on either side are %#x and %#x",
			v, before.Addr, before.Next())
	}
	var near []string
	for _, in := range []*flow.Inst{before, after} {
		if in != nil {
			near = append(near, fmt.Sprintf("%#x", in.Addr))
		}
	}
	return false, fmt.Errorf("no path through the function reaches %#x, so it may be padding or data; the nearest instructions are at %s",
		v, strings.Join(near, " and "))
}

func probeable(b *flow.Body, in *flow.Inst) error {
	if why := in.Unprobeable(); why != "" {
		return fmt.Errorf("the instruction at %#x (%s) cannot be probed: %s", in.Addr, b.Text(in), why)
	}
	return nil
}

// Implementations returns the functions among which an IFUNC's resolver chooses.
func (p *Planner) Implementations(ifunc *objfile.Func) []*objfile.Func {
	found := p.addressesIn(ifunc, nil)
	if len(found) == 0 { // the choice is left to a helper
		for _, c := range p.summary(ifunc).callees {
			if c.AtEntry() {
				found = p.addressesIn(c.Func, found)
			}
		}
	}
	return slices.DeleteFunc(found, func(fn *objfile.Func) bool { return fn.IFunc })
}

// addressesIn adds to found the functions whose addresses fn takes.
func (p *Planner) addressesIn(fn *objfile.Func, found []*objfile.Func) []*objfile.Func {
	b, err := p.code.Body(fn)
	if err != nil {
		return found
	}
	for _, c := range b.Addresses() {
		if target := p.definition(c.Callee); target != nil && !slices.Contains(found, target) {
			found = append(found, target)
		}
	}
	return found
}

// definition returns the function of this object that c names, directly or through the PLT, or nil.
func (p *Planner) definition(c *flow.Callee) *objfile.Func {
	if c.Import == "" {
		return c.Func
	}
	return p.lookup(c.Import)
}

func (p *Planner) lookup(name string) *objfile.Func {
	if symbol, ok := p.file.Lookup(name); ok {
		if fn := p.file.FuncAt(symbol.Addr); fn != nil && !fn.PLT {
			return fn
		}
	}
	return nil
}
