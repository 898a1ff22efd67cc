// Package selection finds what the user asked for in each object: the functions
// whose calls to trace, and the places that -e names. An engine then gives them sites.
package selection

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
)

// Options say what to trace.
type Options struct {
	Funcs   []string // globs; every function if nothing at all is asked for
	Exclude []string // globs
	Own     bool     // leave out the standard libraries of C++, Go and Rust
	Events  []string // in perf probe's syntax
	Objects []string // paths and globs; with none, the user's own code
	// LibCalls asks for the calls that the objects make into other libraries, and LibFuncs for those that match some globs.
	LibCalls bool
	LibFuncs []string
	Values   capture.Options
	// Kprobes are what a kprobe can fetch, whichever engine Values is for.
	Kprobes fetch.Limits
}

// Selector applies one selection to each object as it becomes known.
type Selector struct {
	opts    Options
	funcs   []*pattern
	imports []*pattern
	exclude []*pattern
	objects []*pattern
	paths   []string
	seen    []*objfile.File // the objects searched so far, for suggestions
	// importers are those of them that have been searched for library calls.
	importers []*objfile.File
	events    events
	// widened has, for each system library that [Selector.Widen] has searched, the globs that apply to it.
	widened map[*objfile.File][]*pattern
}

// pattern is a glob that remembers whether it was of use.
type pattern struct {
	*names.Pattern
	text    string
	matched bool
	atHome  bool // it has matched in an object that was selected in any case
	// standard is a function that it matches, but that Options.Own leaves out.
	standard string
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
	if o.LibCalls && len(o.LibFuncs) == 0 {
		o.LibFuncs = []string{everything}
	}
	if len(o.Funcs)+len(o.Events)+len(o.LibFuncs) == 0 {
		o.Funcs = []string{everything}
	}
	s := &Selector{opts: o, funcs: patterns(o.Funcs), imports: patterns(o.LibFuncs), exclude: patterns(o.Exclude), widened: map[*objfile.File][]*pattern{}}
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
	return s, s.events.parse(o.Events, o.Kprobes)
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
func (s *Selector) NeedsObjects() bool {
	return len(s.funcs)+len(s.imports) > 0 || s.events.needObjects()
}

// OpenEnded reports whether an object that is not known yet could be selected.
func (s *Selector) OpenEnded() bool {
	if len(s.opts.Objects) == 0 {
		return len(s.funcs) > 0 || s.events.needObjects() // library calls are then the program's alone
	}
	return s.NeedsObjects() && len(s.objects) > 0
}

// Role is what an object is to the traced processes.
type Role int

// The roles.
const (
	Main    Role = iota // the executable of the command, or of a process given by its id
	Library             // a shared object
	Execed              // a program that a traced process starts
)

// Wants reports whether a mapped object is among those to search. [Selector.Widen] may add others.
func (s *Selector) Wants(f *objfile.File, role Role) bool {
	if !s.NeedsObjects() {
		return false
	}
	if len(s.opts.Objects) == 0 {
		return role == Main || role == Library && !System(f.Path)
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
