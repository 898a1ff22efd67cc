package sites

import (
	"errors"
	"math/bits"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/choose/stacksize"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// calls says how the calls of a function are traced.
type calls struct {
	symbol string
	// entryName and exitName are the names of the events, where -e has asked for them.
	entryName, exitName string
	params, results     func() values
	timed               bool
	entry               stub.Shape
}

// addFuncs wishes for the calls of the functions that -f chose.
func (s *Set) addFuncs(choice *selection.Choice) {
	for _, fn := range choice.Funcs {
		if fn.Failure = s.checkStack(fn.Func); fn.Failure != nil {
			continue
		}
		var results *values
		s.addCalls(fn.Func, &calls{
			symbol: fn.Name, timed: s.opts.Returns,
			params: func() values { return values{Capture: choice.Capture.Params(fn.Func), byABI: true} },
			results: func() values {
				if results == nil {
					results = &values{Capture: choice.Capture.Results(fn.Func), byABI: true}
				}
				return *results
			},
		})
	}
}

func (s *Set) addCalls(fn *objfile.Func, c *calls) {
	w := s.wishFor(fn)
	w.calls = c
	w.addEntry(func(at window.Site) hook {
		c.entry.NotesHidden = c.timed && fetch.NeedsHidden(c.results().Args)
		h := s.addSite(w, c.symbol, probetab.Site{Addr: at.Addr, Entry: true, Name: c.entryName}, c.entry, c.params())
		if c.timed && w.Result.Untimed == "" {
			s.Table.Funcs[w.index].Returns = probetab.ReturnsInsn
		}
		return h
	})
	if !c.timed {
		return
	}
	w.addExit(func(at window.Site) hook {
		var shape stub.Shape
		var v values
		switch at.Exit {
		case probetab.ExitRet:
			v = c.results()
		case probetab.ExitIndirect:
			shape.Kind = stub.IndirectExit
		}
		return s.addSite(w, c.symbol, probetab.Site{Addr: at.Addr, Exit: at.Exit, Name: c.exitName}, shape, v)
	})
}

// concludeCalls notes which functions have no room, and chooses how the others take their stacks.
func (s *Set) concludeCalls(choice *selection.Choice) {
	for _, fn := range choice.Funcs {
		if fn.Failure == nil {
			fn.Failure = s.byFunc[fn.Func].Result.Err
		}
	}
	var funcs []*objfile.Func
	for _, w := range s.wishes {
		if !w.traced() {
			continue
		}
		w.calls.entry, funcs = fixedStack(stub.Entry, s.opts.Stack), append(funcs, w.Func)
		if w.calls.timed && w.Result.Untimed != "" {
			s.untimed = append(s.untimed, selection.Skip{Symbol: w.calls.symbol, Why: errors.New(w.Result.Untimed)})
		}
	}
	if !s.opts.AutoStack || len(funcs) == 0 {
		return
	}
	s.callers = callersOf(funcs)
	for i, need := range stacksize.Needs(s.code, funcs, stacksize.Options{HostTraced: choice.WholeProgram, MidRun: s.opts.MidRun}) {
		s.byFunc[funcs[i]].calls.entry = s.autoStack(funcs[i], need)
	}
}

func (w *wish) traced() bool { return w.calls != nil && w.Result.Err == nil }

func fixedStack(kind stub.Kind, stack fetch.Stack) stub.Shape {
	return stub.Shape{Kind: kind, Chain: stack.Chain, Slice: min((stack.Bytes+7)&^7, stub.MaxSlice)}
}

// autoStack takes the stack only where the caller's entry has not shown it, and can then afford to be generous.
func (s *Set) autoStack(fn *objfile.Func, need stacksize.Need) stub.Shape {
	const least = 1024
	shape, midRun := stub.Shape{Kind: stub.Entry, When: stub.CallerUntraced}, s.opts.MidRun
	switch {
	case s.opts.DropsOld, midRun && fn.Go: // a thread cannot tell what is known of each goroutine
		shape.When = stub.Always
	case midRun:
		shape.When = stub.CallerUnseen
	}
	switch {
	case fn.Go:
		shape.Chain = true
	case need.CallersTraced && !midRun:
	case need.Chain && !need.CallersTraced: // the stack has no known bound
		shape.Slice = stub.MaxSlice
	default:
		shape.Slice = min(1<<bits.Len(uint(max(need.Bytes, least)-1)), stub.MaxSlice) // few sizes make few routines
	}
	return shape
}
