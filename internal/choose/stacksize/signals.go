package stacksize

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
)

// signalHandlers is the functions that an object seems to install as signal handlers. It is a
// guess, and serves only to size their slices.
type signalHandlers struct{ funcs []*objfile.Func }

// maxWrappers bounds the wrapper functions through which a handler is followed to sigaction.
const maxWrappers = 2

func (o *object) signalHandlers() *signalHandlers {
	if o.signals != nil {
		return o.signals
	}
	o.signals = &signalHandlers{}
	seen := map[installer]bool{}
	for _, name := range survey.HandlerInstallers {
		for _, ref := range o.code.RefsByName(name) {
			o.findHandlers(installer{fn: ref.From}, 0, seen)
		}
	}
	return o.signals
}

func isRustOverflow(symbol string) bool {
	return strings.Contains(symbol, "3std3sys") && strings.Contains(symbol, "14stack_overflow3imp14signal_handler")
}

// installer is a function that calls sigaction or a similar function. If wrapper is not nil, fn
// does so by calling wrapper.
type installer struct{ fn, wrapper *objfile.Func }

// findHandlers looks for handlers among the functions whose addresses at.fn takes. If there is none,
// at.fn may be a wrapper that takes the handler as an argument, so its callers are searched next.
func (o *object) findHandlers(at installer, depth int, seen map[installer]bool) {
	if at.fn == nil || seen[at] || at.fn.Symbol == "abort" || at.fn.Named(survey.HandlerInstallers...) || isRustOverflow(at.fn.Symbol) {
		return
	}
	seen[at] = true
	b, err := o.code.Body(at.fn)
	if err != nil || at.wrapper == nil && o.addPlainHandlers(b) || o.addCandidates(at, b.Addresses()) {
		return
	}
	for _, ref := range o.code.Refs(at.fn) {
		if depth < maxWrappers && ref.From != nil && ref.Kind != flow.ByAddress {
			o.findHandlers(installer{ref.From, at.fn}, depth+1, seen)
		}
	}
}

// addCandidates adds the addresses that are not plainly meant for something else, and reports whether there are any.
func (o *object) addCandidates(at installer, addresses []flow.Address) (found bool) {
	// Rust's runtime installs a handler for stack overflows, which returns at once or aborts.
	if slices.ContainsFunc(addresses, func(a flow.Address) bool { return isRustOverflow(a.Name()) }) && survey.Boilerplate(o.file, at.fn) {
		return true
	}
	likely := slices.DeleteFunc(slices.Clone(addresses), func(a flow.Address) bool {
		to := a.PassedTo
		return to != nil && !slices.ContainsFunc(survey.HandlerInstallers, to.Is) && (at.wrapper == nil || o.code.Definition(to) != at.wrapper)
	})
	if len(likely) == 0 && at.wrapper == nil { // a helper may fill in the struct sigaction
		likely = slices.DeleteFunc(addresses, func(a flow.Address) bool { return o.code.Definition(a.PassedTo) == nil })
	}
	for _, a := range likely {
		if fn := o.code.Definition(a.Callee); fn != nil {
			o.signals.add(fn)
			found = true
		}
	}
	return found
}

// addPlainHandlers reports whether b installs handlers only by signal(n, constant), and adds those.
func (o *object) addPlainHandlers(b *flow.Body) bool {
	found := false
	for i := range b.Insts {
		c := b.Insts[i].Callee
		if c == nil || !slices.ContainsFunc(survey.HandlerInstallers, c.Is) {
			continue
		}
		handler, known := b.Value(i, x86.SI)
		if !known || !slices.ContainsFunc(survey.SignalAndItsLike, c.Is) {
			return false
		}
		const ignore = 1 // SIG_IGN; SIG_DFL is 0
		if fn := o.file.FuncAt(handler); handler > ignore && fn != nil && !fn.PLT {
			o.signals.add(fn)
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
