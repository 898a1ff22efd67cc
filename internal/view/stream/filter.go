package stream

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// Filter selects calls and events. All of its conditions must hold; the zero value selects everything.
type Filter struct {
	Funcs, Exclude []string // globs on functions and event names
	Under          []string // globs: these functions and what runs inside them
	Root           []string // globs: MinDuration and Where choose among their calls, and all inside those is selected
	Own            bool     // the standard libraries' calls are left out, and their time is their callers' own
	Comms          []string // globs
	PIDs, TIDs     []int
	Time           Window
	Depth          int // how many levels of calls; 0 for all
	MinDuration    time.Duration
	Where          Where
}

// Empty reports whether the filter selects everything.
func (f *Filter) Empty() bool { return reflect.ValueOf(*f).IsZero() }

// onlyOnTime reports whether it selects all calls that begin in its span of time.
func (f Filter) onlyOnTime() bool {
	f.Time = Window{}
	return f.Empty()
}

func (f *Filter) needsReturn() bool { return f.MinDuration > 0 || f.Where.results != 0 }

// selector applies a Filter to one pass over a recording.
type selector struct {
	filter                       Filter
	all                          bool // the filter is the zero value
	funcs, exclude, under, comms *Matcher
	root                         *Matcher
	own                          ownCode
	from, to                     uint64
	underLocations               map[*unwind.Location]bool
	undecided                    undecided
	seen                         []*report.Func // by Func.Index; for the method hint
}

func newSelector(f Filter) selector {
	s := selector{
		filter: f, all: f.Empty(),
		funcs: NewMatcher(f.Funcs...), exclude: NewMatcher(f.Exclude...),
		under: NewMatcher(f.Under...), root: NewMatcher(f.Root...), comms: NewMatcher(f.Comms...),
		underLocations: map[*unwind.Location]bool{},
	}
	s.setStart(0)
	return s
}

func (s *selector) setStart(start uint64) {
	s.from, s.to = s.filter.Time.from.resolve(start, 0), s.filter.Time.to.resolve(start, math.MaxUint64)
}

func (s *selector) selectsThread(e *report.Event) bool {
	f := &s.filter
	return (len(f.PIDs) == 0 || slices.Contains(f.PIDs, e.PID)) &&
		(len(f.TIDs) == 0 || slices.Contains(f.TIDs, e.TID)) &&
		(s.comms.empty() || s.comms.text(e.Comm))
}

// place notes in a new call what it is inside of.
func (s *selector) place(c *Call) {
	s.noteFunc(c.Func)
	c.standard = s.filter.Own && s.own.isStandard(c.Func)
	p := c.parent
	if p == nil || !p.under {
		c.under = s.under.empty() || s.under.Func(c.Func) || s.stackIsUnder(c.Stack)
	} else {
		c.under, c.inRoot, c.depth = true, p.inRoot, p.depth+1
	}
	if c.standard {
		c.depth-- // it is no level
	}
}

// shows applies the conditions that also hold inside a call of Filter.Root.
func (s *selector) shows(c *Call) bool {
	return !c.standard && (s.filter.Depth == 0 || c.depth < s.filter.Depth) &&
		(s.funcs.empty() || s.funcs.Func(c.Func)) && !s.exclude.Func(c.Func)
}

// chooses applies the conditions that are known at the entry, and notes in c what its return needs.
func (s *selector) chooses(c *Call, e *report.Event) bool {
	start := c.Start
	if c.Headless {
		start = e.Time
	}
	switch {
	case s.root.empty() && !s.shows(c), !s.root.empty() && !s.root.Func(c.Func), start < s.from || start > s.to || !s.selectsThread(e):
		return false
	case !c.under:
		s.undecided.add(c.Stack, c.Count())
		return false
	}
	where := &s.filter.Where
	if where.root == nil {
		return true
	}
	if e.Type == report.TypeCall && e.Call == c.Call {
		c.args = where.test(verdicts{}, ^where.results, e.Args())
	}
	verdict := where.root.eval(c.args)
	return verdict == yes || verdict == unknown && where.results != 0
}

// selectsEvent judges an event that is neither a call nor a return. The call around it may be nil.
func (s *selector) selectsEvent(e *report.Event, around *Call) bool {
	s.noteFunc(e.Func)
	f := &s.filter
	inside := around != nil && around.under
	switch {
	case !s.funcs.empty() && !s.funcs.Func(e.Func) && !s.funcs.text(e.Name),
		s.exclude.Func(e.Func) || s.exclude.text(e.Name),
		inside && f.Depth > 0 && around.depth >= f.Depth:
		return false
	case !s.root.empty():
		return around != nil && around.inRoot
	case e.Time < s.from || e.Time > s.to || !s.selectsThread(e), f.MinDuration > 0 && !around.ownsSelected():
		return false
	case !inside && !s.under.empty() && !s.under.Func(e.Func) && !s.stackIsUnder(e.Stack):
		s.undecided.add(e.Stack, 1)
		return false
	}
	return f.Where.holdsOfEvent(e)
}

func (s *selector) noteFunc(fn *report.Func) {
	if fn == nil {
		return
	}
	for fn.Index >= len(s.seen) {
		s.seen = append(s.seen, nil)
	}
	s.seen[fn.Index] = fn
}

// hint returns the end of a message that points at a name in the filter which may be mistyped, or "".
func (s *selector) hint() string {
	var have []string
	for _, fn := range s.seen {
		if fn != nil {
			have = append(have, fn.Name)
		}
	}
	for _, glob := range slices.Concat(s.filter.Funcs, s.filter.Under, s.filter.Root) {
		if near := names.Suggest(glob, slices.Values(have)); near != "" && !slices.ContainsFunc(s.seen, NewMatcher(glob).Func) {
			return near
		}
	}
	if doubts := s.filter.Where.doubts(); len(doubts) > 0 {
		return "; " + strings.Join(doubts, "; ")
	}
	return ""
}
