package selection

import (
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// KernelEvent is a part of the selection that lies in the kernel.
type KernelEvent struct {
	Text string // as typed
	// Group and Name are globs for tracepoints, and for probes that are defined already.
	Group, Name string
	// Kprobe, if set, is a glob for the functions that get a new kprobe.
	Kprobe string
	Return bool
	Fields []Field
	// Explain returns the error for a Group and Name that match none of the kernel's events.
	Explain func(have []tracefs.Event) error
}

// KernelEvents returns the kernel events, in the order given.
func (s *Selector) KernelEvents() []KernelEvent { return s.events.kernel }

func kernelEvent(s *spec.Spec) (KernelEvent, error) {
	e := KernelEvent{Text: s.Place.Text, Return: s.Return}
	if s.Kind == spec.Tracepoint {
		e.Group, e.Name = s.Provider.Text, s.Name.Text
		e.Explain = func(have []tracefs.Event) error { return noTracepoint(s, have) }
		return e, nil
	}
	e.Kprobe = s.Name.Text
	fields, err := place.KernelValues(s)
	for _, f := range fields {
		e.Fields = append(e.Fields, Field(f))
	}
	return e, err
}

func noTracepoint(s *spec.Spec, have []tracefs.Event) error {
	group := names.Glob(s.Provider.Text)
	var groups, members []string
	for _, e := range have {
		if tracefs.Leased(e) {
			continue
		}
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
