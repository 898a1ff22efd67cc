package capture

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// evaluator evaluates expressions at one address. It holds the function and the variables in scope there.
type evaluator struct {
	*Planner
	pc       addr.Virt
	at       Point
	symbol   *objfile.Func       // the function that starts at pc, or nil
	function *debuginfo.Function // whose names are in scope, or nil
	vars     []scopedVar
	operands []request // of a USDT marker
}

type scopedVar struct {
	variable
	param bool
}

// rank puts parameters before local variables.
func (v scopedVar) rank() int {
	if v.param {
		return 0
	}
	return 1
}

// Var is a variable in scope.
type Var struct {
	Name, Type string
	Available  bool // some of it can be fetched
}

// Vars lists the parameters and the local variables at pc.
func (p *Planner) Vars(pc addr.Virt, at Point) (vars []Var) {
	for _, v := range p.newEvaluator(pc, at).vars {
		vars = append(vars, Var{Name: v.name, Type: v.typ.String(), Available: len(v.storage) > 0})
	}
	return vars
}

func (p *Planner) newEvaluator(pc addr.Virt, at Point) *evaluator {
	ev := &evaluator{Planner: p, pc: pc, at: at, function: p.scope}
	if p.file == nil {
		return ev
	}
	if fn := p.file.FuncAt(pc); fn != nil && fn.Entry() == pc {
		ev.symbol = fn
	}
	outer := p.describe(ev.symbol)
	switch {
	case p.info == nil || ev.function != nil:
	case outer != nil:
		ev.function = outer
	default:
		ev.function = p.info.InnermostAt(pc)
	}
	if ev.function == nil || at == AtReturn {
		return ev
	}

	entry := outer != nil && !ev.function.Inlined
	if entry {
		for _, v := range p.params(ev.symbol, outer) {
			ev.vars = append(ev.vars, scopedVar{v, true})
		}
	}
	for _, v := range ev.function.Scope(pc) {
		hidden := slices.ContainsFunc(ev.vars, func(have scopedVar) bool { return have.name == v.Name })
		if v.Name != "" && !hidden && (!entry || !v.Param || v.Result) {
			ev.vars = append(ev.vars, scopedVar{variable{v.Name, v.Type, ev.locate(v)}, v.Param && !v.Result})
		}
	}
	slices.SortStableFunc(ev.vars, func(a, b scopedVar) int { return cmp.Compare(a.rank(), b.rank()) })
	return ev
}

// locate turns a variable's location at ev.pc into its storage.
func (ev *evaluator) locate(v *debuginfo.Variable) (st storage) {
	loc := v.LocationAt(ev.pc)
	start := int64(0)
	for _, p := range loc.Pieces {
		size := p.Size
		if size <= 0 || size > whole {
			size = whole
		}
		base, ok := ev.base(p, loc.List)
		for _, offset := range p.Derefs {
			base = base.plus(offset).load()
		}
		switch {
		case p.Kind == debuginfo.Constant:
			st = append(st, constant(start, p.Bytes[:min(size, int64(len(p.Bytes)))])...)
		case !ok || p.Kind == debuginfo.Unavailable:
		case v.Param && (mayBeCxxAddress(p, v.Type) || ev.mayBeRustAddress(p, base, v.Type)):
		case p.Kind == debuginfo.InMemory:
			st = append(st, piece{start: start, size: size, memory: true, at: base.plus(p.Offset)})
		case p.Kind == debuginfo.Sliced:
			if p.Bits >= 8 {
				st = append(st, piece{start: start, size: min(size, p.Bits/8), at: base.plus(p.Offset), skip: p.Shift / 8})
			}
		default:
			st = append(st, piece{start: start, size: min(size, 8), at: base.plus(p.Offset)})
		}
		start += size
	}
	return st
}

// mayBeCxxAddress reports whether a parameter that is passed by address is described as being on the
// stack. clang describes it so when only its address is on the stack.
func mayBeCxxAddress(p debuginfo.Piece, t *debuginfo.Type) bool {
	onStack := p.Base == debuginfo.BaseCFA || p.Reg == int(x86.SP) || p.Reg == int(x86.BP)
	return onStack && len(p.Derefs) == 0 && t.Language == debuginfo.LangCPlusPlus && classify(t).reference
}

// base returns the number that a piece of a location starts from.
func (ev *evaluator) base(p debuginfo.Piece, exact bool) (expr, bool) {
	if p.Kind == debuginfo.InRegister || p.Base == debuginfo.BaseEntry && ev.symbol != nil {
		return expr{reg: x86.Reg(p.Reg)}, p.Reg >= 0 && p.Reg < int(x86.IP)
	}
	if p.Base == debuginfo.BaseStatic {
		return ev.static(0)
	}
	rule, hasRule := ev.file.CFI().Rule(ev.pc)
	if !exact && (p.Base == debuginfo.BaseCFA || p.Reg == int(x86.SP) || p.Reg == int(x86.BP)) && !ev.frameIsSetUp(p, rule) {
		return expr{}, false
	}
	switch {
	case p.Base == debuginfo.BaseRegister:
		return expr{reg: x86.Reg(p.Reg)}, p.Reg >= 0 && p.Reg < int(x86.IP)
	case p.Base == debuginfo.BaseCFA && hasRule && rule.CFAReg < cfi.RIP:
		return expr{reg: x86.Reg(rule.CFAReg), offset: rule.CFAOffset}, true
	}
	return expr{}, false
}

// frameIsSetUp reports whether the frame at ev.pc is the one that a location for the whole function
// assumes.
func (ev *evaluator) frameIsSetUp(p debuginfo.Piece, rule *cfi.Rule) bool {
	outer := ev.info.FunctionAt(ev.pc)
	if outer == nil {
		return false
	}
	if end, ok := outer.PrologueEnd(); ev.pc == outer.Entry || ok && outer.Entry < ev.pc && ev.pc < end {
		return false
	}
	switch {
	case rule == nil || p.Base == debuginfo.BaseCFA:
		return true
	case p.Reg == int(x86.BP):
		return rule.CFAReg != cfi.RSP
	case rule.CFAReg != cfi.RSP:
		return true
	}
	// A location relative to rsp is right only where the frame has its full size and no arguments
	// are pushed. That state is taken to be the one that covers most of the function's code.
	lengths := map[int64]addr.Virt{}
	for _, row := range ev.file.CFI().Rows(ev.pc) {
		if row.Rule.CFAReg != cfi.RSP {
			return false
		}
		if !row.Rule.AtEntry() {
			lengths[row.Rule.CFAOffset] += row.End - row.Start
		}
	}
	for _, length := range lengths {
		if length > lengths[rule.CFAOffset] {
			return false
		}
	}
	return true
}

// static returns the run-time address of a link-time one. A uretprobe has no
// register that tells where a position-independent object was loaded.
func (ev *evaluator) static(v addr.Virt) (expr, bool) {
	if ev.file.Type == elf.ET_EXEC {
		return expr{absolute: true, offset: int64(v)}, true
	}
	return expr{reg: x86.IP, offset: int64(v - ev.pc)}, ev.at != AtReturn
}
