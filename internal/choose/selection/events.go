package selection

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// events is the part of a selection that is written in perf probe's syntax.
type events struct {
	user   []*event
	kernel []KernelEvent
	// owners says whose each event name is, so that no two specs share one.
	owners map[string]*spec.Spec
	// markersOnly holds the system libraries in which no spec is looked for but a marker.
	markersOnly map[*objfile.File]bool
}

// event is a user-space spec, and what has come of it in the objects so far.
type event struct {
	*spec.Spec
	placed  bool
	home    string // for an address: the one object that it is taken to lie in
	failure error  // the first reason why a place got no probe
}

func (e *events) parse(texts []string, limits fetch.Limits) error {
	e.owners, e.markersOnly = map[string]*spec.Spec{}, map[*objfile.File]bool{}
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
			k, err := kernelEvent(s, limits)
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

// find returns the places that the specs name in the finder's object.
func (e *events) find(finder place.Finder, exclude []*pattern) ([]*Request, error) {
	var requests []*Request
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
		places = slices.DeleteFunc(places, func(p place.Place) bool {
			return place.Wild(ev.Name.Text) && slices.ContainsFunc(exclude, func(x *pattern) bool { return x.MatchFunc(p.Base) })
		})
		if err := tooMany(ev.Spec, places); err != nil {
			return nil, err
		}
		for _, p := range places {
			requests = append(requests, &Request{Spec: ev.Spec, Place: p, Event: e.name(ev.Spec, finder.File.Path, p)})
		}
	}
	return requests, nil
}

// tooMany bounds the wildcards. Each name is an event of its own, which takes a
// descriptor on each CPU and tens of milliseconds to close.
func tooMany(s *spec.Spec, places []place.Place) error {
	const most = 500
	bases := map[string]bool{}
	for _, p := range places {
		bases[p.Base] = true
	}
	if len(bases) > most && !s.Event.Given() && place.Wild(s.Name.Text) {
		return s.Errorf(s.Name, "this would make over %d events; narrow it, make them one with NAME=, or trace the functions with -f", most)
	}
	return nil
}

// name returns the name of a place's event. Of specs that would share a name, the first gets it, and the others a number.
func (e *events) name(s *spec.Spec, object string, p place.Place) string {
	for serial := 0; ; serial++ {
		name := place.Event(s, object, p, serial).String()
		if owner := e.owners[name]; owner == nil || owner == s {
			e.owners[name] = s
			return name
		}
	}
}

// conclude notes which specs have got a site, and returns the failure of one that can get none any more.
func (e *events) conclude(requests []*Request) error {
	for _, ev := range e.user {
		for _, r := range requests {
			switch {
			case r.Spec != ev.Spec:
			case r.Failure == nil:
				ev.placed = true
			case ev.failure == nil:
				ev.failure = place.Failure(ev.Spec, r.Place, r.Failure)
			}
		}
	}
	for _, ev := range e.user {
		// A wildcard, or a line of a header, may still find places in another object.
		header := ev.Kind == spec.Line && strings.HasPrefix(path.Ext(ev.File.Text), ".h")
		if !ev.placed && ev.failure != nil && !header && !place.Wild(ev.Name.Text+ev.File.Text) {
			return ev.failure
		}
	}
	return nil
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
