package decode

import (
	"io"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Tap is an input that belongs to a recorder which filters its own recording. It needs more than the events say.
type Tap interface {
	io.Reader
	// Opened is given the batch and the unwinder before the first record.
	Opened(*Batch, *stackwalk.Unwinder)
	// Sideband is given each record that is no sample and no note. It comes after the earlier steps have
	// been read, and before it takes effect.
	Sideband(*perfdata.Record)
}

// HeldValues stands for the values of a step, which are decoded only if they turn out to be needed.
// The zero value has none.
type HeldValues struct{ source *valueSource }

// Hold returns the values of the current step, and appends their data to raw.
func (b *Batch) Hold(raw []byte) (HeldValues, []byte) {
	if b.Current.Detail == 0 {
		return HeldValues{}, raw
	}
	at := &b.details[b.Current.Detail-1]
	return HeldValues{at.source}, append(raw, b.raw[at.start:at.end]...)
}

// AppendStored appends held values of a thread as value.AppendStored does. It also returns what stands for them in that form.
func (b *Batch) AppendStored(dst []byte, held HeldValues, raw []byte, t *pair.Thread) (HeldValues, []byte) {
	switch held.source {
	case nil:
		return held, dst
	case storedValues:
		return held, append(dst, raw...)
	}
	return StoredValues(), value.AppendStored(dst, b.decode(held.source, raw, t))
}

// StoredValues stands for data that value.AppendStored has written.
func StoredValues() HeldValues { return HeldValues{storedValues} }
