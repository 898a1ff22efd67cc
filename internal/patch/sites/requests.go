package sites

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// outcome says, once the windows are planned, why a request has no site.
type outcome func() error

func failed(err error) outcome { return func() error { return err } }

// addRequests wishes for the places of -e. It returns what marks those that have got no site.
func (s *Set) addRequests(choice *selection.Choice) (conclude func()) {
	returns, outcomes := map[*objfile.Func]*selection.Request{}, map[*selection.Request]outcome{}
	for _, r := range choice.Requests {
		if err := s.checkRequest(r); err != nil {
			outcomes[r] = failed(err)
		} else if r.Spec.Return && r.Entry() && returns[r.Func] == nil {
			returns[r.Func] = r
		}
	}
	for _, r := range choice.Requests {
		if ret := returns[r.Func]; ret != nil && outcomes[r] == nil && r.Call() && !r.Func.IFunc && s.wishFor(r.Func).calls == nil {
			if both, ok := s.addNamedCalls(choice, r, ret); ok {
				outcomes[r], outcomes[ret] = s.entryOutcome(r), both
			}
		}
	}
	for _, r := range choice.Requests {
		switch {
		case outcomes[r] != nil:
		case r.Spec.Return && r.Entry():
			outcomes[r] = s.addReturn(choice, r)
		case r.Call() && r.Spec.Kind == spec.Function && !r.Spec.Offset.Given():
			outcomes[r] = s.addEntry(choice, r)
		default:
			outcomes[r] = s.addPoint(choice, r)
		}
	}
	return func() {
		for _, r := range choice.Requests {
			r.Failure = outcomes[r]()
		}
	}
}

func (s *Set) checkRequest(r *selection.Request) error {
	if r.Refused != nil {
		return r.Refused
	}
	b, _, err := s.code.InstAt(r.Addr)
	if err != nil {
		return err
	}
	r.Func = b.Func
	return s.checkStack(r.Func)
}

// valuesOf plans the values of a request. Those of a return are restated for its ret instructions.
func valuesOf(choice *selection.Choice, r *selection.Request) (values, error) {
	planned, err := choice.ValuesOf(r)
	v := values{Capture: planned.Capture, ip: r.Addr, byABI: len(r.Spec.Values) == 0 && r.Entry()}
	if err != nil || !r.Spec.Return || r.Func.Go {
		return v, err
	}
	var ok bool
	if v.Args, ok = fetch.Rebased(v.Args, x86.SP, 8); !ok || slices.ContainsFunc(v.Args, func(a fetch.Arg) bool { return a.Is(x86.IP) }) {
		return v, errors.New("%sp and %ip cannot be shown, because its returns are observed at its ret instructions")
	}
	return v, nil
}

// addNamedCalls traces a function's calls, with the names and the values of the requests. entry may be nil.
func (s *Set) addNamedCalls(choice *selection.Choice, entry, ret *selection.Request) (_ outcome, ok bool) {
	c := &calls{symbol: ret.Symbol, exitName: ret.Event, timed: true}
	var params values
	results, err := valuesOf(choice, ret)
	if err == nil && entry != nil {
		c.entryName = entry.Event
		params, err = valuesOf(choice, entry)
	}
	if err != nil {
		return failed(err), false
	}
	c.params, c.results = func() values { return params }, func() values { return results }
	s.addCalls(ret.Func, c)
	return s.exitOutcome(ret), true
}

// pointAction returns the action for a site that is neither half of a call.
func (s *Set) pointAction(r *selection.Request, kind stub.Kind, v values) action {
	shape := fixedStack(kind, s.opts.Stack)
	if s.opts.AutoStack {
		shape = fixedStack(kind, fetch.Stack{Bytes: fetch.DefaultSlice, Chain: r.Func.Go})
	}
	if fetch.NeedsHidden(v.Args) {
		v.Args = nil // no entry has noted the result's address, so the layout decodes as unknown
	}
	return func(at window.Site) hook {
		v := v
		if at.Exit == probetab.ExitTail {
			v = values{} // the result is yet to be computed
		}
		return s.addSite(s.wishFor(r.Func), r.Symbol, probetab.Site{Addr: at.Addr, Name: r.Event}, shape, v)
	}
}

// addEntry adds a point that is hit once for each call, even where the first instruction heads a loop.
func (s *Set) addEntry(choice *selection.Choice, r *selection.Request) outcome {
	v, err := valuesOf(choice, r)
	if err != nil {
		return failed(err)
	}
	s.wishFor(r.Func).addEntry(s.pointAction(r, stub.Entry, v))
	return s.entryOutcome(r)
}

func (s *Set) entryOutcome(r *selection.Request) outcome {
	return func() error { return s.wishFor(r.Func).Result.Err }
}

// addReturn adds a point at each of a function's ends.
func (s *Set) addReturn(choice *selection.Choice, r *selection.Request) outcome {
	w := s.wishFor(r.Func)
	b, err := s.code.Body(r.Func)
	switch {
	case err != nil:
		return failed(err)
	case w.Exits == window.MaxExits-1:
		return failed(fmt.Errorf("a function can have %d events for its returns", window.MaxExits-1))
	case !slices.ContainsFunc(b.Insts, func(in flow.Inst) bool { return in.Role != flow.Stays && in.Role != flow.Calls }):
		return failed(errors.New("it never returns"))
	case slices.ContainsFunc(b.Insts, func(in flow.Inst) bool { return window.ExitOf(&in) == probetab.ExitIndirect }):
		// Whether such a jump leaves is decided when calls are paired.
		if w.calls != nil {
			return failed(errors.New("only its traced calls can tell its jumps from its returns"))
		}
		o, _ := s.addNamedCalls(choice, nil, r)
		return o
	}
	v, err := valuesOf(choice, r)
	if err != nil {
		return failed(err)
	}
	w.addExit(s.pointAction(r, stub.Entry, v))
	return s.exitOutcome(r)
}

func (s *Set) exitOutcome(r *selection.Request) outcome {
	return func() error {
		result := s.wishFor(r.Func).Result
		if result.Err == nil && result.Untimed != "" {
			return errors.New("its returns cannot be observed: " + result.Untimed)
		}
		return result.Err
	}
}

// addPoint adds a site at the request's very address.
func (s *Set) addPoint(choice *selection.Choice, r *selection.Request) outcome {
	v, err := valuesOf(choice, r)
	if err == nil && r.Func.Go {
		err = checkRoom(s.code.GoRoomOfCallers(r.Func)) // the point may come before the function's own check
	}
	if err != nil {
		return failed(err)
	}
	w := s.wishFor(r.Func)
	record := s.pointAction(r, stub.Point, v)
	i := w.addPoint(r.Addr, func(at window.Site) hook {
		if r.Marker != nil && r.Marker.Semaphore != 0 && !slices.Contains(s.semaphores, r.Marker.Semaphore) {
			s.semaphores = append(s.semaphores, r.Marker.Semaphore)
		}
		return record(at)
	})
	return func() error { return w.Result.PointErrs[i] }
}
