// Package sites decides which uprobes serve a selection, and what each of them
// samples. It reads object files and never touches the kernel.
package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// Options say how the calls in one object are to be observed.
type Options struct {
	// Returns is the way to observe returns, unless AutoReturns is set.
	Returns     probetab.Returns
	AutoReturns bool
	// Stack is the sampling at every entry, unless AutoStack is set.
	Stack     fetch.Stack
	AutoStack bool
	// MidRun says that the entries of some open calls will not be in the recording.
	MidRun bool

	// NoUretprobes is why the processes that run this code must have no uretprobe at all, or "".
	NoUretprobes string
	Shadow       plan.ShadowStacks
	// SeesFaults says that the recording can have samples of probetab.FaultEvent.
	SeesFaults bool
	// Libraries are the other objects of the process.
	Libraries []*flow.Object
}

// Set is the sites chosen in one object.
type Set struct {
	File *objfile.File
	// Table lacks what only attaching decides: FirstSite, and the sites' field names.
	Table  probetab.Table
	Probes []Probe // one for each of Table.Sites
	// MovesPages says that the program may discard or replace pages of the file's code.
	MovesPages bool

	// reasons says for each of Table.Funcs why its returns are observed as they are.
	reasons []string
	untimed []selection.Skip
	// risky counts the uretprobes that the user forced where they may do harm.
	risky int
}

// Probe is what must be sampled at one site. Its fetches are in terms of the
// state at that site.
type Probe struct {
	Offset    addr.Off
	Semaphore addr.Off // the USDT reference counter, or 0
	Uretprobe bool
	Stack     fetch.Stack
	Context   []fetch.Field // the fields of probetab that the site needs, but for FieldSite
	Values    []fetch.Arg   // for Site.Values; the zero Arg stands for one that is not made
	Results   []fetch.Arg   // for Site.Results
	// Names are the field names for Values where the site has a Name. All sites
	// of one Name and kind make one event, for perf to show as it would its own.
	Names []string
}

// Place gives sites to a choice, and marks in it what can have none.
func Place(choice *selection.Choice, o Options) *Set {
	b := newBuilder(choice, o)
	withReturns := map[*objfile.Func]bool{}
	for _, fn := range choice.Funcs {
		withReturns[fn.Func] = b.wantsReturns
	}
	for _, r := range choice.Requests {
		withReturns[r.Func] = withReturns[r.Func] || r.Spec.Return
	}
	b.prover = b.planner.Prover(withReturns)

	b.addFuncs()
	b.addRequests()
	b.addImports(b.addHelpers())
	b.chooseStacks()
	b.set.Table.Types = choice.Capture.Types()
	return &b.set
}

// builder collects the sites of one object.
type builder struct {
	opts         Options
	wantsReturns bool // false with --returns none
	choice       *selection.Choice
	file         *objfile.File
	planner      *plan.Planner
	prover       *plan.Prover
	set          Set
	// entries holds the index of each traced function's entry site.
	entries map[*objfile.Func]int
	traced  []*objfile.Func
	timed   []ends.Timed // those of them whose returns are observed
	// holders has the index in Table.Funcs of each other function that holds a point.
	holders map[*objfile.Func]int
}

func newBuilder(choice *selection.Choice, o Options) *builder {
	b := &builder{
		opts: o, wantsReturns: o.AutoReturns || o.Returns != probetab.ReturnsNone,
		choice: choice, file: choice.File, planner: plan.Of(choice.Code),
		set:     Set{File: choice.File, Table: probetab.Table{Object: selection.Identify(choice.File)}},
		entries: map[*objfile.Func]int{}, holders: map[*objfile.Func]int{},
	}
	b.planner.Shadow = o.Shadow
	return b
}
