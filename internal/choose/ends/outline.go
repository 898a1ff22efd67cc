package ends

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// outline is what must be known of a function's code. It is much smaller than the code's analysis.
type outline struct {
	jumps    []jump
	calls    []call
	landings []flow.Landing
	whole    bool // nothing is missing
}

// jump is a tail call.
type jump struct {
	at     addr.Virt
	callee *flow.Callee    // nil if it is indirect
	table  []*objfile.Func // where an indirect one may lead, if that is known
}

type call struct {
	returnsTo addr.Virt
	callee    *flow.Callee // nil if it is indirect
}

func (p *Plan) outlineOf(fn *objfile.Func) *outline {
	if p.outline[fn] == nil {
		p.outline[fn] = outlineOf(p.code, fn)
	}
	return p.outline[fn]
}

func outlineOf(code *flow.Object, fn *objfile.Func) *outline {
	o := &outline{}
	if code.NotCopied(fn) != nil {
		return o
	}
	b, err := code.Body(fn)
	if err != nil {
		return o
	}
	o.landings, o.whole = b.Landings()
	for i := range b.Insts {
		switch in := &b.Insts[i]; {
		case in.Role == flow.Leaves || in.Role == flow.MayLeave:
			o.jumps = append(o.jumps, jump{in.Addr, in.Callee, b.TableCallees(i)})
		case in.Role == flow.Calls && in.Calls() && b.Doubt == "" && i+1 < len(b.Insts) && b.Insts[i+1].Addr == in.Next():
			o.calls = append(o.calls, call{in.Next(), in.Callee})
		}
	}
	return o
}

// refsTo returns the references to a function, and whether it can be entered in other ways too.
func (p *Plan) refsTo(fn *objfile.Func) (refs []flow.Ref, more bool) {
	refs = p.code.Refs(fn)
	if fn.Exported {
		for _, name := range append([]string{fn.Symbol}, fn.Aliases...) {
			refs = append(refs, p.code.ImportRefs(name)...)
		}
	}
	_, inData := slices.BinarySearch(p.code.File().Pointers(), fn.Entry())
	return refs, inData || fn.Exported || slices.ContainsFunc(refs, func(r flow.Ref) bool { return r.Kind == flow.ByAddress || r.From == nil })
}
