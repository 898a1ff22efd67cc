package plan

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// signalHandlers is the functions that an object seems to install as signal handlers.
// It is a guess, and serves only to size their stack samples.
type signalHandlers struct{ funcs []*objfile.Func }

// maxWrappers is through how many functions a handler is followed on its way to sigaction.
const maxWrappers = 2

// refsByName returns the places that name a library function, be it imported or linked in.
func (p *Planner) refsByName(name string) []flow.Ref {
	if slices.Contains(p.file.Imports(), name) {
		if refs := p.code.ImportRefs(name); len(refs) > 0 {
			return refs
		}
		return []flow.Ref{{Kind: flow.ByAddress}} // from data
	}
	if isStatic(p.file) {
		if fn := p.lookup(name); fn != nil {
			return p.code.Refs(fn)
		}
	}
	return nil
}

func (p *Planner) signalHandlers() *signalHandlers {
	if p.signals != nil {
		return p.signals
	}
	p.signals = &signalHandlers{}
	seen := map[installation]bool{}
	for _, name := range installers {
		for _, ref := range p.refsByName(name) {
			p.findHandlers(installation{fn: ref.From}, 0, seen)
		}
	}
	return p.signals
}

func isRustOverflow(symbol string) bool {
	return strings.Contains(symbol, "3std3sys") && strings.Contains(symbol, "14stack_overflow3imp14signal_handler")
}

// installation is a function that calls sigaction or its like, through a wrapper unless that is nil.
type installation struct{ fn, wrapper *objfile.Func }

func isInstaller(name string) bool { return slices.Contains(installers, name) }

// findHandlers looks for handlers among the functions whose addresses at.fn takes.
// If there is none, at.fn may be a wrapper that is given one, so its callers are next.
func (p *Planner) findHandlers(at installation, depth int, seen map[installation]bool) {
	if at.fn == nil || seen[at] || at.fn.Symbol == "abort" || named(at.fn, isInstaller) || isRustOverflow(at.fn.Symbol) {
		return
	}
	seen[at] = true
	b, err := p.code.Body(at.fn)
	if err != nil || at.wrapper == nil && p.addPlainHandlers(b) || p.addCandidates(at, b.Addresses()) {
		return
	}
	for _, ref := range p.code.Refs(at.fn) {
		if depth < maxWrappers && ref.From != nil && ref.Kind != flow.ByAddress {
			p.findHandlers(installation{ref.From, at.fn}, depth+1, seen)
		}
	}
}

// addCandidates adds the addresses that are not plainly meant for something else, and reports whether there are any.
func (p *Planner) addCandidates(at installation, addresses []flow.Address) (found bool) {
	// Rust's runtime installs a handler for stack overflows, which returns at once or aborts.
	if slices.ContainsFunc(addresses, func(a flow.Address) bool { return isRustOverflow(a.Name()) }) && Boilerplate(p.file, at.fn) {
		return true
	}
	likely := slices.DeleteFunc(slices.Clone(addresses), func(a flow.Address) bool {
		to := a.PassedTo
		return to != nil && !slices.ContainsFunc(installers, to.Is) && (at.wrapper == nil || p.definition(to) != at.wrapper)
	})
	if len(likely) == 0 && at.wrapper == nil { // a helper may fill in the struct sigaction
		likely = slices.DeleteFunc(addresses, func(a flow.Address) bool { return p.definition(a.PassedTo) == nil })
	}
	for _, a := range likely {
		if fn := p.definition(a.Callee); fn != nil {
			p.signals.add(fn)
			found = true
		}
	}
	return found
}

// addPlainHandlers reports whether b installs handlers only by signal(n, constant), and adds those.
func (p *Planner) addPlainHandlers(b *flow.Body) bool {
	found := false
	for i := range b.Insts {
		c := b.Insts[i].Callee
		if c == nil || !slices.ContainsFunc(installers, c.Is) {
			continue
		}
		handler, known := b.Value(i, fetch.SI)
		if !known || !slices.ContainsFunc(takesHandler, c.Is) {
			return false
		}
		const ignore = 1 // SIG_IGN; SIG_DFL is 0
		if fn := p.file.FuncAt(handler); handler > ignore && fn != nil && !fn.PLT {
			p.signals.add(fn)
		}
		found = true
	}
	return found
}

func (h *signalHandlers) add(fn *objfile.Func) {
	if !slices.Contains(h.funcs, fn) {
		h.funcs = append(h.funcs, fn)
	}
}
