package plan

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// A uretprobe replaces a call's return address, and the kernel keeps the true one on a single list for
// the thread (prepare_uretprobe). Whatever reads the stack or switches to another meanwhile can make
// the program go wrong. There are too many ways of doing that to look for each one. So a uretprobe is
// used only if all code that can run before the return is known, and does neither. The conditions are:
//
//   - The process has no signal handler, since one could run on top of any function.
//     See survey.Program.SignalHandlers.
//   - The function, and all that it calls, make only direct calls within their
//     object, make no system call, and keep to frames of a fixed size.
//   - None of those callees is traced. Each new uretprobe of a thread prolongs the
//     lock that its pending ones hold (ri_timer), and while it is held, no tracer
//     on the machine can close a uprobe event.

// A Prover proves uretprobes safe in a process that has no signal handlers.
type Prover struct {
	planner *Planner
	traced  map[*objfile.Func]bool

	verdicts map[*objfile.Func]string
	// open holds the functions of cycles whose verdict is not yet known, as in Tarjan's algorithm.
	open  []*objfile.Func
	index map[*objfile.Func]int
}

// Prover returns a prover for a recording that observes the returns of the traced functions.
func (p *Planner) Prover(traced map[*objfile.Func]bool) *Prover {
	return &Prover{planner: p, traced: traced, verdicts: map[*objfile.Func]string{}, index: map[*objfile.Func]int{}}
}

// Unproved returns why a uretprobe on fn is not known to be safe, or "".
func (r *Prover) Unproved(fn *objfile.Func) string {
	if why := r.planner.Harmful(fn); why != "" {
		return why
	}
	if why := r.planner.summary(fn).escapes; why != "" {
		return "it " + why
	}
	why, _ := r.visit(fn)
	r.setVerdicts(0, why)
	return why
}

// setVerdicts gives the verdict why to the functions in r.open[from:]. They all reach the code that
// caused it.
func (r *Prover) setVerdicts(from int, why string) {
	for _, fn := range r.open[from:] {
		r.verdicts[fn] = why
		delete(r.index, fn)
	}
	r.open = r.open[:from]
}

// visit judges all that fn calls. It also returns the lowest index in r.open that fn reaches.
func (r *Prover) visit(fn *objfile.Func) (why string, low int) {
	if why, ok := r.verdicts[fn]; ok {
		return why, len(r.open)
	}
	if index, ok := r.index[fn]; ok {
		return "", index
	}
	index := len(r.open)
	r.open, r.index[fn], low = append(r.open, fn), index, index
	for _, c := range r.planner.summary(fn).callees {
		switch {
		case c.Import != "":
			return fmt.Sprintf("it reaches %s, which the loader looks up", display(c.Import)), low
		case !c.AtEntry():
			return fmt.Sprintf("it reaches %#x, where no known function starts", c.Addr), low
		case r.traced[c.Func]:
			return fmt.Sprintf("it reaches %s, which is traced too", display(c.Func.Symbol)), low
		}
		if why := r.planner.summary(c.Func).escapes; why != "" {
			return fmt.Sprintf("it reaches %s, which %s", display(c.Func.Symbol), why), low
		}
		why, reached := r.visit(c.Func)
		if why != "" {
			return why, low
		}
		low = min(low, reached)
	}
	if low == index {
		r.setVerdicts(index, "")
	}
	return "", low
}

// Harmful returns why a uretprobe on fn is sure to go wrong, so that not even the user may ask for it, or "".
func (p *Planner) Harmful(fn *objfile.Func) string {
	if err := p.code.Callable(fn); err != nil {
		return err.Error()
	}
	if fn.Go {
		return "Go reads return addresses when it moves a stack"
	}
	s := p.summary(fn)
	switch {
	case s.needsReturn != "":
		return "it " + s.needsReturn
	case s.loops:
		return "a loop starts at its first instruction"
	}
	return p.checkTails(fn)
}

// maxTails bounds the functions that are followed through tail calls.
const maxTails = 256

// checkTails follows start's tail calls, which inherit its return address. It returns why one of
// those functions needs the true address, or "".
func (p *Planner) checkTails(start *objfile.Func) string {
	queue := []*objfile.Func{start}
	for i := 0; i < len(queue); i++ {
		s := p.summary(queue[i])
		switch {
		case len(queue) > maxTails:
			return "it makes too many tail calls to follow"
		case i > 0 && s.needsReturn != "":
			return fmt.Sprintf("it ends in %s, which %s", display(queue[i].Symbol), s.needsReturn)
		}
		for _, c := range s.tails {
			if slices.Contains(usesCaller, c.Import) {
				return fmt.Sprintf("it ends in %s, which needs its true caller", c.Import)
			}
			if fn := p.code.Definition(c); fn != nil && !slices.Contains(queue, fn) {
				queue = append(queue, fn)
			}
		}
	}
	return ""
}
