package plan

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// summary is what questions about the call graph need to know of a function.
// Its reasons are phrases that follow "it".
type summary struct {
	callees, tails []*flow.Callee // callees includes tails
	loops          bool           // it jumps back to its first instruction

	// escapes is as from [flow.Body.Escapes].
	escapes string
	// needsReturn says why the return address that it is entered with must be the true one.
	needsReturn string
}

func (p *Planner) summary(fn *objfile.Func) *summary {
	s := p.summaries[fn]
	if s == nil {
		s = p.summarize(fn)
		p.summaries[fn] = s
	}
	return s
}

func (p *Planner) summarize(fn *objfile.Func) *summary {
	b, err := p.code.Body(fn)
	if err != nil {
		const why = "cannot be analysed"
		return &summary{escapes: why, needsReturn: why}
	}
	s := &summary{escapes: b.Escapes(), loops: b.Insts[0].Targeted}
	seen := map[*flow.Callee]bool{}
	for i := range b.Insts {
		in := &b.Insts[i]
		tail := in.Role == flow.Leaves || in.Role == flow.MayLeave
		if in.Callee == nil || !tail && in.Role != flow.Calls {
			continue
		}
		if !seen[in.Callee] {
			seen[in.Callee], s.callees = true, append(s.callees, in.Callee)
		}
		if tail {
			s.tails = append(s.tails, in.Callee)
		}
	}
	switch {
	case fn.Named(usesCaller...):
		s.needsReturn = "returns twice or looks at who called it"
	case b.ReadsReturn:
		s.needsReturn = "uses its return address"
	case b.Doubt != "":
		s.needsReturn = "cannot be followed to all its exits"
	case b.SwitchesStack:
		s.needsReturn = "switches stacks"
	case b.WalksFrames:
		s.needsReturn = "may read its callers' return addresses"
	}
	return s
}

// display returns a symbol as a message shows it.
func display(symbol string) string { return names.Escape(names.Short(symbol)) }

// usesCaller is the functions that return twice, or act on the address they are called from.
var usesCaller = strings.Fields(`setjmp _setjmp __setjmp sigsetjmp __sigsetjmp getcontext swapcontext savectx
	vfork __vfork clone __clone clone3 __clone3 syscall
	dlopen dlmopen dlsym dlvsym dl_iterate_phdr mcount _mcount __fentry__`)
