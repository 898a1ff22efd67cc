package output

import (
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// writer gives items to the sink.
type writer struct {
	sink   *sink.Sink
	opts   Options
	packs  bool // blocks are written as they are
	events *events
	tables *tables
	kernel kernelSamples

	stacks    bool // the user wants stacks
	keepsLast bool
	calls     map[int]*openCalls // by thread
	decoder   packed.Decoder
	chain     []uint64
	buffer    []byte
	declared  int // how many tables declareAhead has been through

	// The times of the latest record or hit so far, and of the latest before the last end of a round.
	latest, latestBefore uint64
	// unread is the last block that a live reader may not have read to its end.
	unread *item
}

func newWriter(s *sink.Sink, t *tables, o Options) *writer {
	_, keepLast := s.Bounds()
	return &writer{
		sink: s, opts: o, events: newEvents(s, o.Values), tables: t,
		stacks: o.AutoStack || o.Stack != fetch.Stack{}, keepsLast: keepLast > 0, calls: map[int]*openCalls{},
	}
}

func (w *writer) write(it *item) {
	switch it.kind {
	case roundItem:
		w.finishRound(it.time)
		return
	case kernelItem:
		w.declareAhead()
		w.addKernel(it.kernel)
	case blockItem:
		w.declareAhead()
		w.writeKernel(it.tid, it.time)
		if w.packs || w.events.exhausted() {
			w.writeSwitchesAhead(it.tid, it.header.Last)
			w.writeBlock(it)
		} else {
			w.writeSamples(it)
		}
	case lostItem:
		w.writeLoss(it)
	case crashItem:
		w.writeKernel(it.tid, it.time)
		w.writeCrash(it)
	case forkItem:
		w.calls[it.tid] = w.calls[it.parent].clone()
		w.writeSideband(it)
	case endItem:
		delete(w.calls, it.tid)
		fallthrough
	default:
		w.writeSideband(it)
	}
	w.latest = max(w.latest, it.time, it.header.Last)
}

func (w *writer) writeSideband(it *item) {
	if len(it.bytes) > 0 {
		w.sink.SidebandInOrder(it.bytes)
	}
}

func (w *writer) writeBlock(it *item) {
	id := w.events.forBlocks()
	b := beginSample(w.buffer[:0], id, 0, it, it.time)
	b, start := beginRaw(b, id, it.tid)
	w.buffer = sealRecord(endRaw(append(b, it.bytes...), start), 0)
	w.sink.Block(w.buffer, it.header.Hits)
	if delete(w.calls, it.tid); w.opts.Live && (w.unread == nil || it.header.Last > w.unread.time) {
		w.unread = &item{pid: it.pid, tid: it.tid, time: it.header.Last}
	}
}

// finishRound ends a round, given that no later record is earlier than time.
func (w *writer) finishRound(time uint64) {
	w.writeAllKernel(time)
	// A reader shows a block's hits once a later record has come. If the program falls silent, none would.
	if last := w.unread; last != nil && last.time <= time {
		last.time = time
		last.bytes, last.header = packed.Empty(time)
		w.writeBlock(last)
		w.unread, w.latest = nil, max(w.latest, time)
	}
	// The mark promises that nothing follows which is earlier than what preceded the previous mark.
	// Hits can be ahead of their round, so that may not hold yet.
	if time >= w.latestBefore {
		w.sink.FinishRound()
		w.latestBefore = w.latest
	}
}

func beginSample(b []byte, id, ip uint64, thread *item, time uint64) []byte {
	return appendWords(beginRecord(b, perfdata.RecordSample, uint16(perfdata.ModeUser)), id, ip, halves(thread.pid, thread.tid), time)
}

// beginRaw starts a tracepoint's data with the common fields. endRaw takes the offset that it returns.
func beginRaw(b []byte, id uint64, tid int) (_ []byte, start int) {
	return le.AppendUint64(le.AppendUint32(b, 0), halves(int(id), tid)), len(b)
}

func endRaw(b []byte, start int) []byte {
	b = pad(b)
	le.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}
