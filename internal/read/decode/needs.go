package decode

import (
	"math"
	"sort"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// OfReader returns the Decoder of a *report.Reader. Package report sets it, so that the views can state
// their [Needs] although those are not public.
var OfReader func(reader any) *Decoder

// Needs say which steps a consumer can do without. It may get them all the same. The zero value needs all.
type Needs struct {
	// Spans, unless it is nil, has the times at which the calls that it needs begin. They are in order and
	// do not overlap. No sum has calls of two.
	Spans []Span
	// MinDuration is the least, in ns, of the timed calls that it needs.
	MinDuration uint64
	// Sums says that it takes a pair.Sum for calls, and Durations that it needs that of each call even so.
	Sums, Durations bool
	// Stretches says that it takes one step of pair.KindStretch for many calls, and goes through those with [Batch.Stretch].
	Stretches bool
	// ThreadsApart says that it needs only each thread's steps in the order of time.
	ThreadsApart bool
	// FewValues says that it asks for the values of few steps, if any.
	FewValues bool
	// NoMore says that it needs no more hits.
	NoMore bool
	// HitByHit takes no short cut at all, so that tests can compare the two ways.
	HitByHit bool
}

// Span is the times from From to To, both included.
type Span struct{ From, To uint64 }

// at reports whether calls that begin at a time are needed, and until when that stays so.
func (n *Needs) at(time uint64) (needed bool, until uint64) {
	if n.Spans == nil {
		return true, math.MaxUint64
	}
	i := sort.Search(len(n.Spans), func(i int) bool { return n.Spans[i].To >= time })
	switch {
	case i == len(n.Spans):
		return false, math.MaxUint64
	case n.Spans[i].From > time:
		return false, n.Spans[i].From - 1
	}
	return true, n.Spans[i].To
}

// valuesIn reports whether the values of a block are likely to be asked for.
func (n *Needs) valuesIn(h packed.Header) bool {
	needed, until := n.at(h.First)
	return !n.FewValues && (needed || until < h.Last)
}
