package selection

import (
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
)

// KernelEvent is a part of the selection that lies in the kernel.
type KernelEvent struct {
	Text string // as typed
	// Group and Name are globs for tracepoints, and for probes that are defined already.
	Group, Name string
	// Kprobe, if set, is a glob for the functions that get a new kprobe.
	Kprobe string
	Return bool
	Fields []fetch.Field
	// Explain returns the error for a Group and Name that match none of the kernel's events.
	Explain func(have []place.EventName) error
}

// KernelEvents returns the kernel events, in the order given.
func (s *Selector) KernelEvents() []KernelEvent { return s.events.kernel }

func kernelEvent(s *spec.Spec, limits fetch.Limits) (KernelEvent, error) {
	e := KernelEvent{Text: s.Place.Text, Return: s.Return}
	if s.Kind == spec.Tracepoint {
		e.Group, e.Name = s.Provider.Text, s.Name.Text
		e.Explain = func(have []place.EventName) error { return noTracepoint(s, have) }
		return e, nil
	}
	e.Kprobe = s.Name.Text
	var err error
	e.Fields, err = place.KernelValues(s, limits)
	return e, err
}

func noTracepoint(s *spec.Spec, have []place.EventName) error {
	group := names.Glob(s.Provider.Text)
	var groups, members []string
	for _, e := range have {
		groups = append(groups, e.Group)
		if group.Match(e.Group) {
			members = append(members, e.Name)
		}
	}
	if len(members) == 0 {
		return s.Errorf(s.Provider, "the kernel has no events in a group %q%s", s.Provider.Text, place.Offer(s.Provider.Text, groups))
	}
	return s.Errorf(s.Name, "the kernel has no event %q%s", s.Place.Text, place.Offer(s.Name.Text, members))
}
