package stream

import (
	"cmp"
	"math"
	"slices"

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
	// FewValues says that the view asks for the values of few events, if any.
	FewValues bool
	// Spans, unless it is nil, has the times at which the calls that it needs begin. It goes with no filter on time.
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

// stateNeeds passes them on to the present recording's reader, once its start is known.
func (s *Stream) stateNeeds() {
	if s.pass == onlyPass || s.source.HitByHit {
		return
	}
	view, f := &s.source.Needs, &s.filter
	n := decode.Needs{
		Sums: view.Sums && f.Where.root == nil && f.MinDuration <= 0, Durations: view.Durations,
		FewValues: view.FewValues && f.Where.root == nil, Spans: union(view.Spans), NoMore: s.decoder.Needs.NoMore,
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

// union returns the times of some spans as spans that are in order and apart.
func union(spans []Span) (merged []Span) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.From, b.From) }) {
		if last := len(merged) - 1; last >= 0 && s.From <= merged[last].To {
			merged[last].To = max(merged[last].To, s.To)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// pastTheEnd is called where no selected call is open and no more can begin. The rest of the recording then
// matters only for its losses, unless a warning would need to know its functions.
func (s *Stream) pastTheEnd() {
	s.decoder.Needs.NoMore = s.started && s.matched && s.under.empty() && s.pass != onlyPass && !s.source.HitByHit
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
