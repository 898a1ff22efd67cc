package selection

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// events is the part of a selection that is written in perf probe's syntax.
type events struct {
	user   []*event
	kernel []KernelEvent
	// owners says whose each event name is, so that no two specs share one.
	owners map[string]*event
	// markersOnly holds the system libraries that are searched for nothing but markers.
	markersOnly map[*objfile.File]bool
}

// event is a user-space spec, and what has come of it in the objects so far.
type event struct {
	*spec.Spec
	placed  bool
	home    string // for an address: the one object that it is taken to lie in
	failure error  // the first reason why a place got no probe
}

// target is a place that an event asks for.
type target struct {
	event *event
	place.Place
	err error // why it got no probe
}

// call reports whether the target is a function's entry, and not just a line that starts there.
func (t *target) call() bool { return t.Entry() && !t.event.Return && t.event.Line.Value == 0 }

func (e *events) parse(texts []string) error {
	e.owners, e.markersOnly = map[string]*event{}, map[*objfile.File]bool{}
	for _, text := range texts {
		specs, err := spec.Parse(text)
		if err != nil {
			return err
		}
		for _, s := range specs {
			if !s.Kernel() {
				e.user = append(e.user, &event{Spec: s})
				continue
			}
			k, err := kernelEvent(s)
			if err != nil {
				return err
			}
			e.kernel = append(e.kernel, k)
		}
	}
	return nil
}

func (e *events) needObjects() bool { return len(e.user) > 0 }

// reachesSystem reports whether a system library has one of the markers. A
// marker names its provider, so unlike a function it is not found by accident.
func (e *events) reachesSystem(f *objfile.File) bool {
	if slices.ContainsFunc(e.user, func(ev *event) bool { return ev.Kind == spec.Marker && len(place.Markers(f, ev.Spec)) > 0 }) {
		e.markersOnly[f] = true
	}
	return e.markersOnly[f]
}

// add adds the sites of all specs in the builder's object.
func (e *events) add(b *builder, finder place.Finder, targets []*target) error {
	if !b.opts.AutoReturns && b.opts.Returns == probetab.ReturnsNone {
		// A return that the user names is observed in any case.
		opts := *b.opts
		opts.AutoReturns, b.opts = true, &opts
	}
	a := &adder{builder: b, events: e, finder: finder, targets: targets, holders: map[*objfile.Func]int{}}
	if err := tooMany(a.targets); err != nil {
		return err
	}
	a.addTargets()

	for _, t := range a.targets {
		if t.err == nil {
			t.event.placed = true
		} else {
			t.event.failure = cmp.Or(t.event.failure, place.Failure(t.event.Spec, t.Place, t.err))
			b.skip(cmp.Or(t.Symbol, t.Base), place.Reason(t.Place, t.err))
		}
	}
	for _, ev := range e.user {
		// What a wildcard or a header's line cannot have in this object, it may find in the next.
		header := ev.Kind == spec.Line && strings.HasPrefix(path.Ext(ev.File.Text), ".h")
		if !ev.placed && ev.failure != nil && !header && !place.Wild(ev.Name.Text+ev.File.Text) {
			return ev.failure
		}
	}
	return nil
}

func (e *events) find(finder place.Finder, exclude []*pattern) []*target {
	var targets []*target
	for _, ev := range e.user {
		if e.markersOnly[finder.File] && ev.Kind != spec.Marker || ev.home != "" && ev.home != finder.File.Path {
			continue
		}
		places, err := finder.Find(ev.Spec)
		ev.failure = cmp.Or(ev.failure, err)
		// Every position-independent object has code at the same low addresses.
		if len(places) > 0 && (ev.Kind == spec.Address || ev.Kind == spec.FileOffset) {
			ev.home = finder.File.Path
		}
		for _, p := range places {
			if place.Wild(ev.Name.Text) && slices.ContainsFunc(exclude, func(x *pattern) bool { return x.MatchFunc(p.Base) }) {
				continue
			}
			targets = append(targets, &target{event: ev, Place: p})
		}
	}
	return targets
}

// tooMany bounds the wildcards. Each name is an event of its own, which takes a
// descriptor on each CPU and tens of milliseconds to close.
func tooMany(targets []*target) error {
	const most = 500
	bases := map[*event]map[string]bool{}
	for _, t := range targets {
		ev := t.event
		if bases[ev] == nil {
			bases[ev] = map[string]bool{}
		}
		if bases[ev][t.Base] = true; len(bases[ev]) > most && !ev.Event.Given() && place.Wild(ev.Name.Text) {
			return ev.Errorf(ev.Name, "this would make over %d events; narrow it, make them one with NAME=, or trace the functions with -f", most)
		}
	}
	return nil
}

// name returns the name of the target's event.
func (e *events) name(t *target, object string) string {
	for serial := 0; ; serial++ {
		name := place.Event(t.event.Spec, object, t.Place, serial).String()
		if owner := e.owners[name]; owner == nil || owner == t.event {
			e.owners[name] = t.event
			return name
		}
	}
}

func (e *events) unmatched(s *Selector, mapped []*objfile.File) []error {
	var errs []error
	for _, ev := range e.user {
		if ev.placed {
			continue
		}
		if ev.failure != nil {
			errs = append(errs, ev.failure)
			continue
		}
		searched := slices.DeleteFunc(slices.Clone(s.seen), func(f *objfile.File) bool {
			return e.markersOnly[f] && ev.Kind != spec.Marker
		})
		others := slices.DeleteFunc(slices.Clone(mapped), func(f *objfile.File) bool { return slices.Contains(searched, f) })
		errs = append(errs, place.Absent(ev.Spec, searched, others))
	}
	return errs
}
