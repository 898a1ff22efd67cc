// Package sites decides which patches serve a selection, and what each site records.
// It reads object files and never touches a process.
package sites

import (
	"errors"
	"math/bits"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/choose/stacksize"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Options say how the calls in one object are to be observed.
type Options struct {
	Returns bool
	// Stack is the sampling at every entry, unless AutoStack is set.
	Stack     fetch.Stack
	AutoStack bool
	// MidRun says that the entries of some open calls will not be in the recording.
	MidRun bool
	// Listing makes Explain show each patch as assembly.
	Listing bool

	TSC          bool // time may be read from the CPU
	ShadowStacks bool // the code may run with them
	// NoPointers is why memory behind pointers cannot be read, or "".
	NoPointers string
}

// Set is the patches of one object.
type Set struct {
	File *objfile.File
	// Table lacks what only attaching decides: FirstSite, and the sites' field names.
	Table    probetab.Table
	Routines *stub.Routines
	// Kinds has the kind of record for each of Table.Sites.
	Kinds []stub.Kind
	// WatchesLoader says that the object has a loader, which waits at each change of the process's objects.
	WatchesLoader bool
	// ReadsPointers says that some site's values may take a system call.
	ReadsPointers bool

	opts    Options
	plan    *window.Plan
	hooks   []hook   // one for each of plan.Sites
	traced  []traced // one for each of Table.Funcs
	callers callers
	untimed []selection.Skip
	unread  bool // some values are left out because of Options.NoPointers
}

// hook is what a site of the plan does.
type hook struct {
	routine int // its offset in Routines
	site    int // its index in Table.Sites
}

// traced is a function that is patched.
type traced struct {
	fn      *objfile.Func
	planned int // its index in the plan
	entry   stub.Shape
}

// loaderHook is the function that a loader calls for debuggers, before and after each change of its objects.
const loaderHook = "_dl_debug_state"

var (
	errGo     = errors.New("the patch engine cannot trace Go; use --engine uprobe")
	errLoader = errors.New("the patch engine uses it to follow the loader")
)

// Place gives sites to a choice, and marks in it what can have none.
func Place(choice *selection.Choice, o Options) *Set {
	var requests []window.Request
	var chosen []*selection.Func
	for _, fn := range choice.Funcs {
		switch {
		case choice.File.IsGo():
			fn.Failure = errGo
		case fn.Named(loaderHook):
			fn.Failure = errLoader
		default:
			requests, chosen = append(requests, window.Request{Func: fn.Func, Exits: o.Returns}), append(chosen, fn)
		}
	}
	s := newSet(choice.Code, requests, o)

	var funcs []*objfile.Func
	for i, fn := range chosen {
		if fn.Failure = s.plan.Funcs[i].Err; fn.Failure == nil {
			funcs, s.traced = append(funcs, fn.Func), append(s.traced, traced{fn: fn.Func, planned: i})
		}
	}
	var needs []stacksize.Need
	if o.AutoStack && len(funcs) > 0 {
		needs = stacksize.Needs(choice.Code, funcs, stacksize.Options{HostTraced: choice.WholeProgram, MidRun: o.MidRun})
		s.callers = callersOf(funcs)
	}
	for i := range s.traced {
		t := &s.traced[i]
		if t.entry = fixedStack(o.Stack); needs != nil {
			t.entry = autoStack(needs[i], o.MidRun)
		}
		s.addFunc(t, chosen[t.planned].Name, choice.Capture)
	}
	s.Table.Types = choice.Capture.Types()
	return s
}

// ForLoader returns a set that traces nothing, and only watches the object's loader. It is nil if there is none.
func ForLoader(code *flow.Object, o Options) *Set {
	if s := newSet(code, nil, o); s.WatchesLoader {
		return s
	}
	return nil
}

// newSet plans the windows.
func newSet(code *flow.Object, requests []window.Request, o Options) *Set {
	f := code.File()
	s := &Set{File: f, Table: probetab.Table{Object: selection.Identify(f)}, Routines: stub.New(o.TSC), opts: o}
	watched := code.Lookup(loaderHook)
	if watched != nil {
		requests = append(requests, window.Request{Func: watched})
	}
	s.plan = window.New(code, requests, window.Options{ShadowStacks: o.ShadowStacks})
	s.hooks = make([]hook, len(s.plan.Sites))
	if watched != nil {
		planned := s.plan.Funcs[len(requests)-1]
		s.WatchesLoader = planned.Err == nil
		for i := range planned.Count {
			s.hooks[planned.First+i].routine = s.Routines.ForLoader()
		}
	}
	return s
}

// addFunc adds a function and its sites to the table, and gives each site a routine.
func (s *Set) addFunc(t *traced, symbol string, values *capture.Planner) {
	planned, info := s.plan.Funcs[t.planned], probetab.Func{Symbol: symbol, Ranges: t.fn.Ranges}
	if planned.Untimed != "" {
		s.untimed = append(s.untimed, selection.Skip{Symbol: symbol, Why: errors.New(planned.Untimed)})
	} else if s.opts.Returns {
		info.Returns = probetab.ReturnsInsn
	}
	var results *capture.Capture
	for i := planned.First; i < planned.First+planned.Count; i++ {
		at := s.plan.Sites[i]
		var shape stub.Shape
		var fetched capture.Capture
		switch at.Exit {
		case "":
			shape, fetched = t.entry, values.Params(t.fn)
		case probetab.ExitRet:
			if results == nil {
				results = new(values.Results(t.fn))
			}
			fetched = *results
		case probetab.ExitIndirect:
			shape.Kind = stub.IndirectExit
		}
		if shape.Data = stub.Lay(fetched.Args, true); shape.Data.ReadsPointers() && s.opts.NoPointers != "" {
			shape.Data, s.unread = stub.Lay(fetched.Args, false), true
		}
		s.ReadsPointers = s.ReadsPointers || shape.Data.ReadsPointers()
		s.hooks[i], s.Kinds = hook{s.Routines.For(shape), len(s.Table.Sites)}, append(s.Kinds, shape.Kind)
		s.Table.Sites = append(s.Table.Sites, probetab.Site{
			Addr: at.Addr, Func: len(s.Table.Funcs), Entry: at.Exit == "", Exit: at.Exit,
			Values: fetched.Layout, DataSize: shape.Data.Size, Spans: shape.Data.Spans,
		})
	}
	s.Table.Funcs = append(s.Table.Funcs, info)
}

func fixedStack(stack fetch.Stack) stub.Shape {
	return stub.Shape{Kind: stub.Entry, Chain: stack.Chain, Slice: min((stack.Bytes+7)&^7, stub.MaxSlice), AlwaysSlice: true}
}

// autoStack copies the stack only for a caller that is not traced, and can then afford to be generous.
func autoStack(need stacksize.Need, midRun bool) stub.Shape {
	const least = 1024
	s := stub.Shape{Kind: stub.Entry, AlwaysSlice: midRun}
	switch {
	case need.CallersTraced && !midRun:
	case need.Chain && !need.CallersTraced: // the stack has no known bound
		s.Slice = stub.MaxSlice
	default:
		s.Slice = min(1<<bits.Len(uint(max(need.Bytes, least)-1)), stub.MaxSlice) // few sizes make few routines
	}
	return s
}
