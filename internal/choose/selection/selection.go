// Package selection turns what the user asked for into the sites to probe in
// each object. It decides only; how the sites are attached is not its concern.
package selection

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
)

// Options say what to trace, and how.
type Options struct {
	Funcs   []string // globs; with neither Funcs nor Events, every function
	Exclude []string // globs
	Events  []string // in perf probe's syntax
	Objects []string // paths and globs; with none, the user's own code

	// Returns is the way to observe returns, unless AutoReturns is set.
	Returns     probetab.Returns
	AutoReturns bool
	// Stack is the sampling at every entry, unless AutoStack is set.
	Stack     Stack
	AutoStack bool
	// MidRun says that the entries of some open calls will not be in the recording.
	MidRun bool
	Values capture.Options
}

// Selector applies one selection to each object as it becomes known.
type Selector struct {
	// NoUretprobes is why the objects that follow must have no uretprobe at all, or "".
	NoUretprobes string
	// SeesFaults says that the recording can have samples of probetab.FaultEvent.
	SeesFaults bool

	opts    Options
	funcs   []*pattern
	exclude []*pattern
	objects []*pattern
	paths   []string
	seen    []*objfile.File // the objects searched so far, for suggestions
	events  events
}

// pattern is a glob that remembers whether it was of use.
type pattern struct {
	*names.Pattern
	text    string
	matched bool
}

func patterns(texts []string) []*pattern {
	list := make([]*pattern, len(texts))
	for i, text := range texts {
		list[i] = &pattern{Pattern: names.Glob(text), text: text}
	}
	return list
}

// New checks the options' syntax and returns their selector.
func New(o Options) (*Selector, error) {
	if len(o.Funcs) == 0 && len(o.Events) == 0 {
		o.Funcs = []string{everything}
	}
	s := &Selector{opts: o, funcs: patterns(o.Funcs), exclude: patterns(o.Exclude)}
	var globs []string
	for _, object := range o.Objects {
		st, err := os.Stat(object)
		if err == nil && !st.IsDir() || strings.Contains(object, "/") && !strings.ContainsAny(object, "*?[") {
			s.paths = append(s.paths, object)
		} else {
			globs = append(globs, object)
		}
	}
	s.objects = patterns(globs)
	return s, s.events.parse(o.Events)
}

// Paths returns the objects that the user named as files. They are selected
// whether or not the target has mapped them.
func (s *Selector) Paths() []string { return s.paths }

// ObjectGlobs returns the objects that the user named in any other way.
func (s *Selector) ObjectGlobs() []string {
	var texts []string
	for _, p := range s.objects {
		texts = append(texts, p.text)
	}
	return texts
}

// NeedsObjects reports whether anything is asked of user space at all.
func (s *Selector) NeedsObjects() bool { return len(s.funcs) > 0 || s.events.needObjects() }

// OpenEnded reports whether an object that is not known yet could be selected.
func (s *Selector) OpenEnded() bool {
	return s.NeedsObjects() && (len(s.opts.Objects) == 0 || len(s.objects) > 0)
}

// Role is what an object is to the traced processes.
type Role int

// The roles.
const (
	Main    Role = iota // the executable of the command, or of a process given by its id
	Library             // a shared object
	Execed              // a program that a traced process starts
)

// Wants reports whether a mapped object is among those to search.
func (s *Selector) Wants(f *objfile.File, role Role) bool {
	if !s.NeedsObjects() {
		return false
	}
	if len(s.opts.Objects) == 0 {
		return role == Main || role == Library && (!System(f.Path) || s.events.reachesSystem(f))
	}
	wanted := false
	for _, p := range s.objects {
		if p.Match(f.Path) || p.Match(filepath.Base(f.Path)) || f.Soname() != "" && p.Match(f.Soname()) {
			p.matched, wanted = true, true
		}
	}
	return wanted
}

// System reports whether path is in one of the system's library folders.
func System(path string) bool {
	rest := strings.TrimPrefix(path, "/usr")
	for _, dir := range []string{"/lib/", "/lib64/", "/lib32/", "/libx32/"} {
		if strings.HasPrefix(rest, dir) {
			return true
		}
	}
	return false
}

// Select plans the sites in f, which is one of the program's objects.
func (s *Selector) Select(f *objfile.File, program *plan.Program) (*Set, error) {
	s.seen = append(s.seen, f)
	b := newBuilder(s, f, program)
	b.planner.HostTraced = len(s.opts.Objects) == 0 && slices.Contains(s.opts.Funcs, everything)
	var chosen []choice
	if !s.events.markersOnly[f] {
		chosen = s.match(b)
	}
	finder := place.Finder{File: f, Info: b.info, Planner: b.planner, Capture: b.values}
	targets := s.events.find(finder, s.exclude)

	withReturns := map[*objfile.Func]bool{}
	for _, c := range chosen {
		withReturns[c.fn] = s.opts.AutoReturns || s.opts.Returns != probetab.ReturnsNone
	}
	for _, t := range targets {
		withReturns[t.Func] = withReturns[t.Func] || t.event.Return
	}
	b.prover = b.planner.Prover(withReturns)

	b.addFuncs(chosen)
	if err := s.events.add(b, finder, targets); err != nil {
		return nil, err
	}
	return b.finish(), nil
}
