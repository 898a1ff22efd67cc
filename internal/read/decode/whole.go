package decode

import (
	"slices"
	"sort"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

// wholeBlock is a block that is unpacked all at once, so that pairing can take stretches of its hits.
type wholeBlock struct {
	packed.Unpacked
	d        *Decoder
	unpacked chan bool // says whether that has worked
	first    uint64    // the time of its first hit
	index    int       // of hit
	hit      packed.Hit

	run       *pair.Run        // nil until it is scanned
	changes   int              // the Decoder's, when the run was reset; or -1
	sources   []templateSource // for the templates that the run has had described
	scanned   int              // the first hit after those that the latest scan has got to
	stretches []pair.Stretch
	use       use // of those

	hasMoreToTell bool
	samplesBefore uint64 // the batch's samples at the end of the stretch that is told, less the hits up to there
}

// templateSource says how to decode the values of a template's hits.
type templateSource struct {
	site   *site
	values *valueSource // the site's inData
	size   int          // of the data
	// integers are those of values, if the data fits them. They need so much of it.
	integers    *value.Integers
	integerSize int
}

// wholeHit is a hit of a wholeBlock.
type wholeHit struct {
	block *wholeBlock
	index int
}

// use is what becomes of a stretch.
type use uint8

const (
	told use = iota
	walked
	summed
	skipped
)

// start has another goroutine unpack the block, if its header is sound.
func (w *wholeBlock) start(d *Decoder, h packed.Header, sound, withData bool) {
	w.d, w.unpacked, w.first, w.index, w.hit = d, make(chan bool, 1), h.First, -1, packed.Hit{}
	w.changes, w.scanned, w.stretches = -1, 0, nil
	go func() { w.unpacked <- sound && w.Unpack(withData) }()
}

func (w *wholeBlock) next() bool {
	if w.index++; w.index == len(w.Hits) {
		return false
	}
	w.Load(w.index, &w.hit)
	return true
}

// wholeHit handles the next hit of a block, or the stretch that starts with it. until is the time of the
// next record. It reports false if it has done nothing, because the stretch needs a batch to itself.
func (d *Decoder) wholeHit(w *wholeBlock, t *pair.Thread, until uint64) bool {
	b := d.batch
	if w.index >= w.scanned && w.hit.Entry && d.pairer.CanScan(t, w.hit.Time) && !d.blocks.overlap {
		d.scan(w, t, until)
	}
	begins := len(w.stretches) > 0 && w.stretches[0].First == w.index
	if begins && !d.pairer.CanTake(w.run, &w.stretches[0], t, w.hit.Time) {
		w.stretches, begins = nil, false
	}
	if !begins {
		if d.tables.haveGo {
			w.hit.Data = w.Data(w.index)
		}
		b.countSample()
		b.handling = wholeHit{w, w.index}
		d.patchHit(t, &w.hit)
		b.handling = wholeHit{}
		return true
	}
	if w.use == told && len(b.Steps) > 0 {
		return false
	}
	s, cost := &w.stretches[0], uint64(d.cost.Emulated)
	b.samples += uint64(s.Last - s.First + 1)
	switch w.use {
	case told:
		b.told, w.samplesBefore = w, b.samples-uint64(s.Last+1)
		d.pairer.Tell(w.run, s, t, cost)
		d.tellMore()
	case walked:
		b.Stretch = Stretch{d.pairer.Walk(w.run, s, t, cost), w, t}
	case summed:
		d.pairer.Sum(w.run, s, t, cost, d.Needs.Durations)
	case skipped:
		d.pairer.Skip(w.run, s, t, cost)
	}
	w.index, w.hit.SP, w.stretches = s.Last, s.SP, w.stretches[1:]
	return true
}

func (d *Decoder) tellMore() { d.batch.told.hasMoreToTell = d.pairer.TellMore(batchSize) }

// scan finds the stretches from the next hit of a block on, for as long as they have one use.
func (d *Decoder) scan(w *wholeBlock, t *pair.Thread, nextRecord uint64) {
	needed, until := d.Needs.at(w.hit.Time)
	until, limit := min(until, d.horizon()), uint64(0)
	switch {
	case !needed:
		w.use = skipped
	case d.Needs.MinDuration > 0:
		w.use, limit = skipped, d.Needs.MinDuration
	case d.Needs.Sums:
		w.use = summed
	case d.Needs.Stretches:
		w.use = walked
	default:
		w.use = told
	}
	if w.use == told || w.use == walked && !d.Needs.ThreadsApart { // the steps of all threads must stay in the order of time
		until = min(until, nextRecord, max(d.blocks.heap.SecondTime(), 1)-1)
	}
	const fewestHits = 8
	end := len(w.Hits)
	if next, _ := slices.BinarySearch(w.Waits, w.index); next < len(w.Waits) {
		end = w.Waits[next]
	}
	isLate := func(i int) bool { return w.first+w.Hits[w.index+i].Since() > until }
	if end-w.index < fewestHits || isLate(fewestHits-1) {
		return
	}
	if w.run == nil {
		w.run = pop(&d.blocks.spareRuns)
	}
	if w.changes != d.changes {
		w.changes = d.changes
		w.run.Reset(w.Hits, w.first, func(template int) pair.Form { return d.formOf(w, t, template) })
	}
	w.scanned = max(d.pairer.Scan(w.run, t, w.index, w.index+sort.Search(end-w.index, isLate), w.hit.SP, limit), w.index+1)
	w.stretches = w.run.Stretches
}

// formOf describes the hits of a template as patchHit would handle them.
func (d *Decoder) formOf(w *wholeBlock, t *pair.Thread, template int) (f pair.Form) {
	const anywhere = 1 << 40
	hit := packed.Hit{SP: anywhere}
	size := w.Template(template, &hit)
	s := d.site(hit.Site)
	if f.SPChange = hit.SP - anywhere; s == nil || s.fn == nil || s.isGo {
		return f
	}
	if more := template + 1 - len(w.sources); more > 0 {
		w.sources = append(w.sources, make([]templateSource, more)...)
	}
	w.sources[template] = templateSource{site: s, values: s.inData, size: size}
	if s.inData != nil && s.inData.integers != nil && s.inData.integers.Size() <= size {
		w.sources[template].integers, w.sources[template].integerSize = s.inData.integers, s.inData.integers.Size()
	}
	h := &f.Hit
	h.Thread, h.Func, h.Pos, h.SP, h.Bias, h.Helper = t, &s.fn.traced, hit.SP+s.pushed, hit.SP, hit.IP-s.addr, s.helper
	switch {
	case s.entry:
		if !h.Func.Library {
			f.Kind, f.Entry, h.Caller, h.BP = pair.FormEnter, d.locate(h, s, h.Func.Start), hit.Word, hit.BP
		}
	case s.exit == exitRet:
		f.Kind = pair.FormLeave
	case s.exit == exitTail:
		f.Kind = pair.FormJumped
		f.Jump, f.Target = d.jumpOf(h, s, hit.Word)
	case s.exit == exitIndirect:
		f.Kind = pair.FormMayHaveJumped
		f.Jump, f.Target = d.jumpOf(h, s, hit.Word)
	case s.exit == exitResume:
		f.Kind, h.Caller = pair.FormResumed, hit.IP
	}
	return f
}

// sourceOf is Batch.sourceOf for a hit in a stretch. With endsTail, it ends a call that has jumped to another function, and label is that call's.
func (w *wholeBlock) sourceOf(index int, label int32, endsTail bool) (*valueSource, []byte) {
	s := &w.sources[w.Hits[index].Template()]
	source := s.values
	if endsTail {
		source = w.d.lentResults(s.site, &w.d.funcs.byIndex[w.d.batch.Labels[label].Func.Index].traced)
	}
	if source == nil {
		return nil, nil
	}
	return source, w.DataOfSize(index, s.size)
}
