package stream

import (
	"math"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/report"
)

// The reader is many times faster with calls that it may sum up or skip. This file tells it
// which those are, from what the view needs and what the filter looks at.

// Needs say what a view can do without. It may get that all the same. The zero value needs every event.
type Needs struct {
	// Sums says that a Call may stand for several, and Durations that its Sum must then have the duration of each.
	Sums, Durations bool
	// Stretches says that the view takes events of [TypeStretch]. With ThreadsApart, those of one thread may
	// reach past the later events of others.
	Stretches, ThreadsApart bool
	// FewValues says that the view asks for the values of few events, if any.
	FewValues bool
	// Spans, unless it is nil, has the times at which the calls that it needs begin, in order and apart.
	// It goes with no filter on time.
	Spans []Span

	atLeast uint64 // see [Stream.NeedAtLeast]
}

// Span is the times from From to To, both included.
type Span = decode.Span

// typeSkipped is the type of an event that says until when skipped calls ran inside its Call.
const typeSkipped = report.Type(pair.KindSkipped)

// Need replaces Source.Needs. It must come before the first event.
func (s *Stream) Need(n Needs) { s.source.Needs = n }

// NeedAtLeast says that from now on the view needs no timed call that lasts for less than so many ns.
func (s *Stream) NeedAtLeast(ns uint64) {
	s.source.Needs.atLeast = ns
	s.stateNeeds()
}

// takesShortCuts reports whether the reader may do anything but pass on each event.
func (s *Stream) takesShortCuts() bool { return s.pass != onlyPass && !s.source.HitByHit }

// stateNeeds passes them on to the present recording's reader, once its start is known.
func (s *Stream) stateNeeds() {
	if !s.takesShortCuts() {
		return
	}
	view, f := &s.source.Needs, &s.filter
	n := decode.Needs{
		Sums: view.Sums && f.Where.root == nil && f.MinDuration <= 0, Durations: view.Durations,
		Stretches: view.Stretches && f.onlyOnTime() && !s.Several(), ThreadsApart: view.ThreadsApart,
		FewValues: view.FewValues && f.Where.root == nil, Spans: view.Spans, NoMore: s.decoder.Needs.NoMore,
	}
	// A call that is left out may still matter: it is inside a root, gives its time to its caller, or is counted in a warning.
	inside := len(f.Root) > 0 || f.Own
	if !inside && f.Where.root == nil && len(f.Under) == 0 {
		// Both passes must count the same pending calls, and only the last has a view.
		if n.MinDuration = view.atLeast; f.MinDuration > 0 {
			n.MinDuration, n.FewValues = uint64(f.MinDuration), true
		}
	}
	if s.from > 0 || s.to < math.MaxUint64 {
		if n.Spans = []Span{{From: s.from, To: s.to}}; inside && s.to < math.MaxUint64 {
			n.Spans = append(n.Spans, Span{From: s.to + 1, To: math.MaxUint64})
		}
	}
	s.decoder.Needs = n
}

// pastTheEnd is called where no selected call is open and no more can begin. The rest of the recording then
// matters only for its losses, unless a warning would need to know its functions.
func (s *Stream) pastTheEnd() {
	s.decoder.Needs.NoMore = s.started && s.matched && s.under.empty() && s.takesShortCuts()
}

// noteSkippedFuncs makes the hints know the functions all of whose calls were skipped.
func (s *Stream) noteSkippedFuncs() {
	for _, label := range s.decoder.Batch().Labels {
		fn := (*report.Func)(label.Func)
		if s.merger != nil {
			fn = s.merger.funcs.of(fn)
		}
		s.noteFunc(fn)
	}
}
