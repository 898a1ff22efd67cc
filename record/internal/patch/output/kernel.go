package output

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// The kernel's samples wait in the queue with the blocks, and are then written in between the hits of
// their threads. So --max-size and --keep-last cut both at about the same time, and no sample is in the
// file without the calls that are open around it. The records of context switches go the same way.

// The kernel's samples begin with their id, ip, task, time and CPU. Its other records end in task, time, CPU and id.
const (
	atSampleID   = 8
	atSamplePID  = 24
	atSampleTID  = 28
	atSampleRest = 48
	trailerSize  = 32
)

// takeKernel queues the kernel's records up to the present time.
func (o *Output) takeKernel() {
	if o.kernel == nil {
		return
	}
	batch := o.kernel.Take()
	o.ownCalls.remove(&batch)
	batch.Samples = o.withoutWakings(batch.Samples)
	for _, data := range batch.Data {
		o.addSideband(mappingItem(data.Time, int(data.PID), int(data.TID), data.Mapping, unix.PERF_RECORD_MISC_MMAP_DATA, perfdata.ProtRead))
	}
	for record := range eachRecord(batch.Sideband) {
		body, trailer := record[:len(record)-trailerSize], record[len(record)-trailerSize:]
		o.addSideband(item{kind: sidebandItem, pid: int(le.Uint32(trailer)), tid: int(le.Uint32(trailer[4:])), time: le.Uint64(trailer[8:]), bytes: body})
	}
	if len(batch.Events)+len(batch.Samples)+len(batch.Losses)+len(batch.Gaps) > 0 {
		batch.Data, batch.Sideband = nil, nil
		o.queue.add(item{kind: kernelItem, kernel: &batch})
	}
}

func eachRecord(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := b; len(rest) > 0; {
			size := le.Uint16(rest[6:])
			if !yield(rest[:size:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// kernelSamples are the kernel's samples that wait for the hits before them.
type kernelSamples struct {
	events   map[uint64]kernelEvent // by the kernel's ids
	anyID    uint64                 // the file's id of one of them
	byThread map[int][][]byte       // each in the order of time
}

// kernelEvent is an event of the kernel under a new id. The kernel's own ids, both of its
// descriptors and of its tracepoint, may be those of made-up events.
type kernelEvent struct {
	id         uint64
	sampleType uint64
}

func sampleTime(sample []byte) uint64 { return records.Span{sample}.Time() }

func isSwitch(record []byte) bool { return records.IsSwitch(le.Uint32(record)) }

func switchThread(record []byte) int { return int(le.Uint32(record[len(record)-trailerSize+4:])) }

// addKernel declares a batch's events, writes its losses, and keeps its samples until they are due.
func (w *writer) addKernel(batch *inbox.Batch) {
	k := &w.kernel
	if k.events == nil {
		k.events, k.byThread = map[uint64]kernelEvent{}, map[int][][]byte{}
	}
	for _, e := range batch.Events {
		if e.Format == nil && e.Name != probetab.SwitchEvent {
			continue // the sideband's, whose records have become those of the first event
		}
		k.anyID = w.events.adopt(e)
		for _, id := range e.IDs {
			k.events[id] = kernelEvent{k.anyID, e.Attr.SampleType}
		}
	}
	var samples [][]byte
	for record := range eachRecord(batch.Samples) {
		switch perfdata.RecordType(le.Uint32(record)) {
		case perfdata.RecordSample, unix.PERF_RECORD_SWITCH:
			samples = append(samples, record)
		case perfdata.RecordLost:
			trailer := record[len(record)-trailerSize:]
			w.writeKernelLoss(le.Uint64(trailer), inbox.Loss{CPU: int(le.Uint32(trailer[16:])), Time: le.Uint64(trailer[8:]), Count: le.Uint64(record[16:])})
		}
	}
	for _, loss := range batch.Losses {
		w.writeKernelLoss(0, loss)
	}
	for _, gap := range batch.Gaps {
		w.writeRingMark(probetab.MiscRingFull, gap.CPU, gap.From)
		w.writeRingMark(probetab.MiscRingHasRoom, gap.CPU, gap.To)
	}
	slices.SortStableFunc(samples, func(a, b []byte) int { return cmp.Compare(sampleTime(a), sampleTime(b)) })
	for _, sample := range samples {
		var tid int
		if id := sample[len(sample)-8:]; isSwitch(sample) {
			le.PutUint64(id, k.events[le.Uint64(id)].id)
			tid = switchThread(sample)
		} else {
			k.events[le.Uint64(sample[atSampleID:])].renumber(sample)
			tid = int(le.Uint32(sample[atSampleTID:]))
		}
		k.byThread[tid] = append(k.byThread[tid], sample)
	}
}

// renumber puts the new id in a sample. libtraceevent finds the format by common_type, with which the raw data starts.
func (e kernelEvent) renumber(sample []byte) {
	le.PutUint64(sample[atSampleID:], e.id)
	le.PutUint16(sample[atRawSize(sample, e.sampleType)+4:], uint16(e.id))
}

// atRawSize returns the offset of the four bytes that precede a sample's raw data, and hold its size.
func atRawSize(sample []byte, sampleType uint64) int {
	at := atSampleRest
	if sampleType&perfdata.SamplePeriod != 0 {
		at += 8
	}
	if sampleType&perfdata.SampleCallchain != 0 {
		at += 8 + 8*int(le.Uint64(sample[at:]))
	}
	return at
}

// writeKernelLoss writes a loss under an event that has CPUs, which tells a reader that no hit of a patch is missing.
func (w *writer) writeKernelLoss(task uint64, loss inbox.Loss) {
	id := w.kernel.anyID
	b := appendWords(beginRecord(nil, perfdata.RecordLost, 0), id, loss.Count, task, loss.Time, uint64(loss.CPU), id)
	w.sink.Loss(sealRecord(b, 0), loss.Count)
	w.latest = max(w.latest, loss.Time)
}

// writeRingMark writes the start or the end of a gap.
func (w *writer) writeRingMark(misc uint16, cpu int, time uint64) {
	id := w.kernel.anyID
	w.sink.Loss(sealRecord(appendWords(beginRecord(nil, perfdata.RecordLost, misc), id, 0, 0, time, uint64(cpu), id), 0), 0)
	w.latest = max(w.latest, time)
}

// writeSwitchesAhead writes a thread's switches up to the end of its next block, which they would otherwise
// follow. If --max-size then ended the file in between, the block's calls would seem never to have waited.
func (w *writer) writeSwitchesAhead(tid int, until uint64) {
	waiting := w.kernel.byThread[tid]
	if maxSize, _ := w.sink.Bounds(); maxSize == 0 || len(waiting) == 0 {
		return
	}
	var switches, rest [][]byte
	for _, record := range waiting {
		if isSwitch(record) && sampleTime(record) <= until {
			switches = append(switches, record)
		} else {
			rest = append(rest, record)
		}
	}
	w.kernel.byThread[tid] = switches
	w.writeKernel(tid, until)
	if delete(w.kernel.byThread, tid); len(rest) > 0 {
		w.kernel.byThread[tid] = rest
	}
}

// appendKernel appends a thread's kernel samples up to a time to b, which has a number of samples, and
// returns the new number. It passes full pieces on to the sink.
func (w *writer) appendKernel(b []byte, count, tid int, until uint64) ([]byte, int) {
	waiting := w.kernel.byThread[tid]
	if len(waiting) == 0 || sampleTime(waiting[0]) > until {
		return b, count
	}
	for ; len(waiting) > 0 && sampleTime(waiting[0]) <= until; waiting = waiting[1:] {
		b, w.latest = append(b, waiting[0]...), max(w.latest, sampleTime(waiting[0]))
		if count++; len(b) >= piece {
			w.sink.Hits(b, count)
			b, count = b[:0], 0
		}
	}
	if w.kernel.byThread[tid] = waiting; len(waiting) == 0 {
		delete(w.kernel.byThread, tid)
	}
	return b, count
}

// writeKernel writes a thread's kernel samples up to a time.
func (w *writer) writeKernel(tid int, until uint64) {
	b, count := w.appendKernel(w.buffer[:0], 0, tid, until)
	if w.buffer = b; count > 0 {
		w.sink.Hits(b, count)
	}
}

// writeAllKernel writes the kernel samples of all threads up to a time.
func (w *writer) writeAllKernel(until uint64) {
	for _, tid := range slices.Sorted(maps.Keys(w.kernel.byThread)) {
		w.writeKernel(tid, until)
	}
}

// close writes the kernel samples that are later than the last round.
func (w *writer) close() {
	w.writeAllKernel(math.MaxUint64)
	w.sink.FinishRound()
}
