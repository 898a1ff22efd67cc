package decode

import (
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Integers returns the values of the current step undecoded, if they are plain integers: their decoder, and the
// data that it needs. If the step has no values, the decoder is nil. For other values, ok is false.
func (b *Batch) Integers() (d *value.Integers, data []byte, ok bool) {
	if b.Current.Detail == 0 {
		return nil, nil, true
	}
	if w := b.told; w != nil && b.Current.End != pair.EndTail { // the same as below, with fewer loads
		index := int(b.Current.Detail - 1)
		if s := &w.sources[w.Hits[index].Template()]; s.integers != nil {
			return s.integers, w.DataOfSize(index, s.integerSize), true
		} else if s.values == nil {
			return nil, nil, true
		}
	}
	source, raw := b.sourceOf(b.Current)
	switch {
	case source == nil:
		return nil, nil, true
	case !source.integers.Fits(raw):
		return nil, nil, false
	}
	return source.integers, raw[:source.integers.Size()], true
}
