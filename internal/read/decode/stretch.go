package decode

import (
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Stretch goes through the calls that a step of pair.KindStretch stands for.
type Stretch struct {
	pair.Walker
	block  *wholeBlock
	thread *pair.Thread
}

// Func returns the function of the present call.
func (s *Stretch) Func() *Func { return s.block.d.batch.Labels[s.Label].Func }

// Args is [Batch.Values] at an entry.
func (s *Stretch) Args() []value.Value {
	source, raw := s.source()
	return s.block.d.batch.decode(source, raw, s.thread)
}

// Results is [Batch.Results] at an end.
func (s *Stretch) Results() []value.Value { return nameResult(s.Args()) }

// Integers is like [Batch.Integers].
func (s *Stretch) Integers() (d *value.Integers, data []byte, ok bool) {
	w := s.block
	if own := &w.sources[w.Hits[s.Hit].Template()]; !s.borrowsResults() {
		if own.integers != nil {
			return own.integers, w.DataOfSize(s.Hit, own.integerSize), true
		} else if own.values == nil {
			return nil, nil, true
		}
	}
	return integersOf(s.source())
}

func (s *Stretch) borrowsResults() bool { return s.Leaves && s.End == pair.EndTail }

func (s *Stretch) source() (*valueSource, []byte) {
	return s.block.sourceOf(s.Hit, s.Label, s.borrowsResults())
}
