package stream

import (
	"io"
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/report"
)

// OpenOnce reads a recording in one pass, for a recorder that filters it as it is made.
//
// A call that is judged by its duration or its result is selected for the time being, with all that depends on
// it; see Call.Pending. A crash is always selected.
func OpenOnce(in io.Reader, src Source, triggers []*Trigger, fired Fired) (_ *Stream, err error) {
	s := newStream(src)
	s.pass, s.fired = onlyPass, fired
	for _, t := range triggers {
		s.triggers = append(s.triggers, trigger{Trigger: t, funcs: NewMatcher(t.Func)})
	}
	src.Options.Waits = true
	if s.reader, err = report.NewReader(in, src.Options); err != nil {
		return nil, err
	}
	s.decoder = decode.OfReader(s.reader)
	return s, nil
}

// Calls returns how many calls there have been so far, selected or not.
func (s *Stream) Calls() uint64 { return s.calls }

// NeedsResult reports whether the filter has a condition on results.
func (f *Filter) NeedsResult() bool { return f.Where.results != 0 }

// TriggerDoubts returns a sentence for each comparison of the triggers that seems to be a mistake.
func (s *Stream) TriggerDoubts() (list []string) {
	for _, t := range s.triggers {
		list = slices.Concat(list, t.where.doubts())
	}
	return list
}
