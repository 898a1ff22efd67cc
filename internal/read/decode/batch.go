package decode

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// Batch is steps, with what their samples say beyond pairing.
type Batch struct {
	*pair.Batch
	// Labels is indexed by the Label of a step that enters or leaves. It only ever grows.
	Labels []Label
	// Points is indexed by the Label of any other step.
	Points []Point
	// Current is the step that is being read. Whoever reads them sets it, for a [Tap].
	Current *pair.Step

	// Stretch has the calls of a step of pair.KindStretch. Such a step is the last of its batch.
	Stretch Stretch

	details []detail // a step's Detail, less one, indexes them
	raw     []byte
	// handling is the hit of an unpacked block that is being handled, if any.
	handling wholeHit
	// told is set if all steps are from one stretch of that block. The Detail of each, less one, is then its hit.
	told *wholeBlock

	samples uint64 // in this batch and all before
	// stepsBefore has, for each sample of this batch, the number of steps before its own.
	stepsBefore []int32

	values  []value.Value
	fetched [][]byte
}

// Point describes a step that is no part of a call. Its fields are those of report.Event.
type Point struct {
	Name  string
	Func  *Func
	Count uint64
}

// detail is where a step's values are.
type detail struct {
	source     *valueSource
	start, end int32 // of its sample's data in Batch.raw
	wholeHit         // takes their place if it is set
}

func (b *Batch) reset() {
	b.Points, b.details, b.raw, b.stepsBefore = b.Points[:0], b.details[:0], b.raw[:0], b.stepsBefore[:0]
	if b.Stretch.block = nil; b.told != nil && !b.told.hasMoreToTell {
		b.told = nil
	}
}

func (b *Batch) countSample() {
	b.samples++
	b.stepsBefore = append(b.stepsBefore, int32(len(b.Steps)))
}

// isClosed reports whether no step may be added, because the steps so far depend on the latest scan.
func (b *Batch) isClosed() bool { return b.told != nil || b.Stretch.block != nil }

// IsStretch reports whether pairing has taken the hits of the steps as a whole.
func (b *Batch) IsStretch() bool { return b.told != nil }

// Samples returns how many samples it took to get to the end of the batch's first steps.
func (b *Batch) Samples(steps int) uint64 {
	if b.told != nil && len(b.Steps) > 0 {
		return b.told.samplesBefore + uint64(b.Steps[min(max(steps, 1), len(b.Steps))-1].Detail)
	}
	read, _ := slices.BinarySearch(b.stepsBefore, int32(steps))
	return b.samples - uint64(len(b.stepsBefore)-read)
}

func (b *Batch) describe(step *pair.Step, p Point) {
	step.Label = int32(len(b.Points))
	b.Points = append(b.Points, p)
}

// keepValues copies a sample's data for a step, which may be nil. It is decoded only if someone asks.
func (b *Batch) keepValues(step *pair.Step, source *valueSource, raw []byte) {
	if step == nil || source == nil {
		return
	}
	start := len(b.raw)
	if b.handling.block == nil {
		b.raw = append(b.raw, raw...)
	}
	b.details = append(b.details, detail{source, int32(start), int32(len(b.raw)), b.handling})
	step.Detail = int32(len(b.details))
}

// Values returns the arguments, results or fields of a step, or nil. They are valid until the next call.
func (b *Batch) Values(step *pair.Step) []value.Value {
	source, raw := b.sourceOf(step)
	return b.decode(source, raw, b.Threads[step.Thread])
}

// Results is Values for a step that leaves. A single result is named "ret".
func (b *Batch) Results(step *pair.Step) []value.Value { return nameResult(b.Values(step)) }

func nameResult(values []value.Value) []value.Value {
	if returned, _ := value.SplitOutputs(values); len(returned) == 1 {
		values[0].Name = "ret"
	}
	return values
}

// Integers returns the values of the current step undecoded, if they are plain integers: their decoder, and the
// data that it needs. If the step has no values, the decoder is nil. For other values, ok is false.
func (b *Batch) Integers() (d *value.Integers, data []byte, ok bool) {
	return integersOf(b.sourceOf(b.Current))
}

func integersOf(source *valueSource, raw []byte) (d *value.Integers, data []byte, ok bool) {
	switch {
	case source == nil:
		return nil, nil, true
	case !source.integers.Fits(raw):
		return nil, nil, false
	}
	return source.integers, raw[:source.integers.Size()], true
}

// sourceOf returns how to decode the values of a step, or nil, and from what.
func (b *Batch) sourceOf(step *pair.Step) (*valueSource, []byte) {
	switch {
	case step.Detail == 0:
		return nil, nil
	case b.told != nil:
		return b.told.sourceOf(int(step.Detail-1), step.Label, step.End == pair.EndTail)
	}
	at := &b.details[step.Detail-1]
	if at.block != nil {
		return at.source, at.block.Data(at.index)
	}
	return at.source, b.raw[at.start:at.end:at.end]
}

func (b *Batch) decode(source *valueSource, raw []byte, t *pair.Thread) []value.Value {
	if source == nil {
		return nil
	}
	if source.integers.Fits(raw) {
		b.values = source.integers.Decode(b.values, raw)
	} else if source.given != nil {
		b.values = append(b.values[:0], source.given...)
	} else if source.decode != nil {
		b.values = source.decode(b.values[:0], raw)
	} else if source.layout == nil {
		b.values = appendFields(b.values[:0], source.format, raw)
	} else {
		b.fetched = source.appendFetched(b.fetched[:0], raw)
		b.values = source.layout.Decode(b.values[:0], source.types, b.fetched, t.Space())
	}
	if len(b.values) == 0 {
		return nil
	}
	return b.values
}
