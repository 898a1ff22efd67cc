// Package sites decides which patches serve a selection, and what each site records.
// It reads object files and never touches a process.
package sites

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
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
	// DropsOld says that even the routines cannot tell which, since old records are dropped later.
	DropsOld bool
	// Listing makes Explain show each patch as assembly.
	Listing bool

	TSC          bool // time may be read from the CPU
	FSBase       bool // so may the base of fs
	ShadowStacks bool // the code may run with them
	// NoPointers is why memory behind pointers cannot be read, or "".
	NoPointers string
	// Libraries are the other objects of the process.
	Libraries []*flow.Object
}

// Set is the patches of one object.
type Set struct {
	File *objfile.File
	// Table lacks what only attaching decides: FirstSite, and the sites' field names.
	Table probetab.Table
	// Records has the form of the records for each of Table.Sites.
	Records []Record
	// WatchesLoader says that the object has a loader, which waits at each change of the process's objects.
	WatchesLoader bool
	// WatchesSyscalls says that it has hooks without which new threads and processes would go unnoticed.
	WatchesSyscalls bool
	// Unwatched is why a process with this object may make threads, children or programs unseen, or "".
	Unwatched string
	// ReadsPointers says that some site's values may take a system call.
	ReadsPointers bool

	opts     Options
	code     *flow.Object
	routines *stub.Routines
	layouts  stub.Layouts
	wishes   []*wish // one for each of plan.Funcs
	byFunc   map[*objfile.Func]*wish
	plan     *window.Plan
	hooks    []hook // one for each of plan.Sites
	offsets  offsets

	callers      callers
	errno        survey.Errno
	hasImports   bool
	semaphores   []addr.Virt
	watched      []func() // each notes what has come of a system call
	crashHandler int      // its offset in the routines, or 0
	goSignals    bool     // Go's runtime is told about the stubs
	untimed      []selection.Skip
	unread       bool // some values are left out because of Options.NoPointers
}

// Record is the form of a site's records.
type Record struct {
	Kind  stub.Kind
	Chain bool // the extra part is a chain of frame pointers, and not a slice
}

// Place gives sites to a choice, and marks in it what can have none.
func Place(choice *selection.Choice, o Options) *Set {
	s := newSet(choice.Code, o)
	s.preload(choice)
	defer s.code.Unload()
	s.addFuncs(choice)
	conclude := s.addRequests(choice)
	helpers, concludeHelpers := s.addHelpers(choice)
	concludeImports := s.addImports(choice, helpers)
	s.planWindows()
	if err := s.checkGoSignals(); err != nil {
		return refuse(choice, o, err)
	}
	s.concludeCalls(choice)
	s.makeHooks()
	conclude()
	concludeImports()
	concludeHelpers()
	s.layOut()
	s.Table.Types = choice.Capture.Types()
	for _, w := range s.wishes {
		if w.index >= 0 {
			s.Table.Funcs[w.index].Source = choice.Source(w.Func)
		}
	}
	return s
}

// preload analyses the chosen functions once, since several steps need each of them.
func (s *Set) preload(choice *selection.Choice) {
	if len(choice.Funcs) <= selection.Few {
		return
	}
	funcs := make([]*objfile.Func, len(choice.Funcs))
	for i, fn := range choice.Funcs {
		funcs[i] = fn.Func
	}
	s.code.Preload(funcs)
}

func refuse(choice *selection.Choice, o Options, why error) *Set {
	for _, fn := range choice.Funcs {
		fn.Failure = why
	}
	for _, r := range choice.Requests {
		r.Failure = why
	}
	for _, im := range choice.Imports {
		for _, e := range im.Entries {
			e.Failure = why
		}
	}
	return &Set{File: choice.File, opts: o}
}

// Watch returns a set that traces nothing, and has only the hooks that tracing a process takes. It is nil if
// the object needs none.
func Watch(code *flow.Object, o Options) *Set {
	s := newSet(code, o)
	if len(s.wishes) == 0 {
		return nil
	}
	s.planWindows()
	s.makeHooks()
	s.layOut()
	return s
}

func newSet(code *flow.Object, o Options) *Set {
	f := code.File()
	s := &Set{
		File: f, Table: probetab.Table{Object: selection.Identify(f)},
		opts: o, code: code, routines: stub.New(o.TSC), byFunc: map[*objfile.Func]*wish{}, errno: survey.ErrnoOf(code),
	}
	s.addWatches()
	return s
}

func (s *Set) planWindows() {
	requests := make([]window.Request, len(s.wishes))
	for i, w := range s.wishes {
		requests[i] = w.Request
	}
	s.plan = window.New(s.code, requests, window.Options{ShadowStacks: s.opts.ShadowStacks})
	for i, w := range s.wishes {
		w.Result = &s.plan.Funcs[i]
	}
	s.concludeWatches()
}

func (s *Set) makeHooks() {
	count := len(s.plan.Sites)
	s.hooks, s.Table.Sites, s.Records = make([]hook, count), slices.Grow(s.Table.Sites, count), slices.Grow(s.Records, count)
	for i, site := range s.plan.Sites {
		switch w := s.wishes[site.Func]; {
		case site.Point:
			s.hooks[i] = w.points[site.Index](site)
		case site.Branch:
			s.hooks[i] = w.branches[site.Index](site)
		case site.Exit != "":
			s.hooks[i] = w.exits[site.Index](site)
		default:
			s.hooks[i] = w.entries[site.Index](site)
		}
	}
}

// values is what a site fetches.
type values struct {
	capture.Capture
	byABI bool      // as in stub.Source
	ip    addr.Virt // the address that they are planned for
}

// addSite adds a site of a function to the table, and gives it a routine.
func (s *Set) addSite(w *wish, symbol string, site probetab.Site, shape stub.Shape, v values) hook {
	fn := w.Func
	if w.index < 0 {
		w.index = len(s.Table.Funcs)
		s.Table.Funcs = append(s.Table.Funcs, probetab.Func{Symbol: symbol, Ranges: fn.Ranges, Go: inGoroutine(fn)})
	}
	site.Func = w.index
	return s.addRecord(site, shape, v, inGoroutine(fn))
}

// addRecord is the rest of addSite, for a site that has its function.
func (s *Set) addRecord(site probetab.Site, shape stub.Shape, v values, goroutine bool) hook {
	from := stub.Source{ByABI: v.byABI, Goroutine: goroutine, Site: v.ip, NoErrno: !s.opts.FSBase || s.opts.NoPointers != ""}
	from.Returned = site.Exit == probetab.ExitResume
	if shape.Data = s.layouts.Lay(v.Args, from); shape.Data.ReadsPointers() && s.opts.NoPointers != "" {
		from.NoPointers = true
		shape.Data, s.unread = s.layouts.Lay(v.Args, from), true
	}
	s.ReadsPointers = s.ReadsPointers || shape.Data.ReadsPointers()
	site.Values, site.DataSize, site.Spans = v.Layout, shape.Data.Size, shape.Data.Spans
	s.Table.Sites, s.Records = append(s.Table.Sites, site), append(s.Records, Record{shape.Kind, shape.Chain})
	return hook{s.routines.For(shape), len(s.Table.Sites) - 1}
}
