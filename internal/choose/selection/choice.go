package selection

import (
	"cmp"
	"errors"
	"slices"
	"syscall"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Choice is what the selection asks for in one object. An engine goes through its
// Funcs, Requests and Imports, and sets Failure in those that it cannot give their sites.
// [Choice.Conclude] then tells what has come of it all.
type Choice struct {
	place.Finder
	Funcs    []*Func
	Requests []*Request
	Imports  []*Import // see [Choice.ChooseImports]
	// WholeProgram says that all functions in the program's own objects are chosen.
	WholeProgram bool

	selector *Selector
	skipped  []Skip
	sources  map[*objfile.Func]string // lazy; see Source
}

// Func is a function whose calls are to be traced.
type Func struct {
	*objfile.Func
	Name    string // the one of its symbols by which it was chosen
	Failure error
}

// Request is a place that a spec of -e asks for.
type Request struct {
	Spec *spec.Spec
	place.Place
	Event   string // GROUP:NAME
	Failure error
}

// ErrNoRoom is wrapped by the Failure of a Request that the patch engine has no window for, and that a uprobe
// at its very address would serve. No patch overwrites or moves the instruction there.
var ErrNoRoom = errors.New("there is no room for a jump")

// Call reports whether the request is for a function's entry, and not just for a line that starts there.
func (r *Request) Call() bool { return r.Entry() && !r.Spec.Return && r.Spec.Line.Value == 0 }

// Skip is something selected that is left out.
type Skip struct {
	Symbol string
	Why    error
}

// Few is the most functions that a user is taken to have picked one by one.
const Few = 16

// Choose applies the selection to the code of one object.
func (s *Selector) Choose(code *flow.Object) (*Choice, error) {
	s.seen = append(s.seen, code.File())
	c := &Choice{
		Finder: place.NewFinder(code, s.opts.Values), selector: s,
		WholeProgram: len(s.opts.Objects) == 0 && slices.Contains(s.opts.Funcs, everything) && !s.opts.Own,
	}
	c.Funcs, c.skipped = s.match(code)
	var err error
	c.Requests, err = s.events.find(c.Finder, s.exclude)
	return c, err
}

// ValuesOf plans the values that a request's spec names, or else the usual ones for its place.
func (c *Choice) ValuesOf(r *Request) (place.Values, error) {
	switch {
	case len(r.Spec.Values) > 0 || r.Marker != nil:
		return c.Values(r.Spec, r.Place)
	case r.Spec.Return:
		return place.Values{Capture: c.Capture.Results(r.Func)}, nil
	case r.Call():
		return place.Values{Capture: c.Capture.Params(r.Func)}, nil
	case r.Inlined && c.selector.opts.Values.Mode != capture.ModeNone:
		// It is no error if the copy has no parameters.
		params, _ := c.Values(&spec.Spec{Values: []spec.Part{{Text: "$params"}}}, r.Place)
		return params, nil
	}
	return place.Values{}, nil
}

// Outcome is what the user should know about a choice.
type Outcome struct {
	Skipped []Skip
	// Caveats say why counts may surprise, and why functions or values are missing.
	Caveats []string
	// SkippedCalls are library calls that are left out, and UntimedCalls some that have no return.
	SkippedCalls, UntimedCalls []Skip
	// Pointed are the imports that may be called through pointers, and Unsure are as in [Import].
	Pointed, Unsure []string
}

// Conclude is called once the engine has planned the choice. It is an error if
// a spec names something in this object and none of that can have a site.
func (c *Choice) Conclude() (Outcome, error) {
	o := Outcome{Skipped: c.skipped}
	byName := len(c.Funcs) <= Few && !slices.Contains(c.selector.opts.Funcs, everything)
	for _, fn := range c.Funcs {
		if fn.Failure != nil {
			o.Skipped = append(o.Skipped, Skip{fn.Name, fn.Failure})
		} else if byName {
			o.Caveats = append(o.Caveats, caveats(c.Info, fn)...)
		}
	}
	for _, r := range c.Requests {
		if r.Failure != nil {
			o.Skipped = append(o.Skipped, Skip{cmp.Or(r.Symbol, r.Base), place.Reason(r.Place, r.Failure)})
		}
	}
	o.Caveats = append(o.Caveats, c.omissions()...)
	c.concludeImports(&o)
	return o, c.selector.events.conclude(c.Requests)
}

// omissions says what the debug data shows to be missing. It reads that only if the values need it anyway.
func (c *Choice) omissions() []string {
	mode := c.selector.opts.Values.Mode
	if mode == capture.ModeNone || mode == capture.ModeRegs || len(c.Funcs)+len(c.Requests) == 0 {
		return nil
	}
	texts := []string{c.missingDebugFiles()}
	if slices.Contains(c.selector.opts.Funcs, everything) {
		texts = append(texts, c.inlinedAway())
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Identify returns what a reader needs to tell f from a rebuilt file.
func Identify(f *objfile.File) probetab.Object {
	o := probetab.Object{Path: f.Path, BuildID: f.BuildID()}
	if st, err := f.OSFile().Stat(); err == nil {
		o.Size, o.ModTime = st.Size(), st.ModTime().UnixNano()
		o.Inode = st.Sys().(*syscall.Stat_t).Ino
	}
	return o
}

// ChosenIn reports whether the selection also asks for the calls of a function in a library.
func (c *Choice) ChosenIn(library *objfile.File, fn *objfile.Func) bool {
	if !c.selector.Wants(library, Library) {
		return false
	}
	_, ok := c.selector.choose(library, fn)
	return ok
}

// WantsValues reports whether arguments and results may be recorded at all.
func (c *Choice) WantsValues() bool { return c.selector.opts.Values.Mode != capture.ModeNone }
