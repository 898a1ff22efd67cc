package scope

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/kept"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

const (
	// eventID is above any that the kernel or the patch engine gives the event of the sideband.
	eventID      = 1 << 62
	tracepointID = 1
	atPiece      = 8 // in a sample's raw data, after the common fields
)

// writer puts the items that are kept into blocks, and those into the sink.
type writer struct {
	sink     *sink.Sink
	batch    *decode.Batch
	declared bool

	encoder   kept.Encoder
	blockSize int // before compression
	limit     int // the same for this block
	frames    map[*unwind.Stack]uint64
	first     kept.Thread // that of the block's first step
	firstTime uint64
	latest    uint64 // the time of the latest record
	events    int    // in the block

	// These spare most steps the encoder's maps.
	thread       kept.Thread
	threadNumber uint64
	labels       [1 << 11]recentLabel

	free    []uint64 // numbers for calls
	numbers uint64
	calls   uint64 // how many have been written
	buffer  []byte
	path    []*unwind.Stack
}

type recentLabel struct {
	fn     *report.Func
	addr   uint64
	name   string
	number uint64
}

func newWriter(s *sink.Sink, b *decode.Batch) *writer {
	w := &writer{sink: s, batch: b, blockSize: 256 << 10, frames: map[*unwind.Stack]uint64{}}
	maxSize, keepLast := s.Bounds()
	// The sink keeps or drops whole blocks, so they must be small beside its bounds.
	if bound := max(maxSize, keepLast); bound > 0 {
		w.blockSize = int(min(int64(w.blockSize), bound/4))
	}
	return w
}

func (w *writer) write(it *item, data []byte) {
	switch it.kind {
	case sidebandItem:
		w.finishBlock()
		w.sink.SidebandInOrder(data)
		w.latest = max(w.latest, it.time)
	case dumpItem:
		w.dump()
	default:
		w.writeStep(it, data)
	}
}

func (w *writer) writeStep(it *item, data []byte) {
	s := kept.Step{Time: it.time, Kind: uint64(it.kind), Flags: uint64(it.flags), CPU: uint64(it.cpu + 1), Return: it.ret}
	switch c := it.call; report.Type(it.kind) {
	case report.TypeCall:
		c.number = w.newNumber()
		s.Call, s.Parent, s.Depth, s.Track = c.number, c.outer.innermostWritten(), uint64(c.depth), uint64(c.track)
		if it.flags == 0 {
			w.calls++
			w.events++
		}
	case report.TypeReturn:
		s.Call, s.Depth, s.Track, s.End, s.Waited = c.number, uint64(c.depth), uint64(c.track), uint64(it.end), it.count
		s.Self, s.Overhead, s.SelfOverhead = it.self, it.overhead, it.selfOverhead
		s.Blocked, s.Preempted, s.Unknown = it.offCPU.Blocked, it.offCPU.Preempted, it.offCPU.Unknown
		s.SelfBlocked, s.SelfPreempted, s.SelfUnknown = it.selfOffCPU.Blocked, it.selfOffCPU.Preempted, it.selfOffCPU.Unknown
		w.free = append(w.free, c.number)
		w.events++
	case report.TypeEvent:
		s.Call, s.Count = c.innermostWritten(), it.count
		w.events++
	default:
		if s.Call, s.Count = c.innermostWritten(), it.count; s.Call == 0 && report.Type(it.kind) != report.TypeLost {
			return
		}
	}
	thread := kept.Thread{Comm: it.comm}
	thread.PID, thread.TID = it.thread.IDs()
	if thread != w.thread || w.threadNumber == 0 {
		w.thread, w.threadNumber = thread, w.encoder.Thread(thread)
	}
	s.Thread, s.Label, s.Frame = w.threadNumber, w.label(it), w.frame(it.stack)
	_, w.buffer = w.batch.AppendStored(w.buffer[:0], it.values, data, it.thread)
	s.Values = w.buffer
	if w.encoder.Add(&s); w.encoder.Steps() == 1 {
		// Each block repeats the stack that it starts in, which may be very deep.
		w.first, w.firstTime, w.limit = thread, max(w.latest, it.time), max(w.blockSize, 2*w.encoder.Len())
	}
	if w.encoder.Len() >= w.limit {
		w.finishRound()
	}
}

// label returns the number of an item's label in this block.
func (w *writer) label(it *item) uint64 {
	fn := it.fn
	if fn == nil {
		return w.encoder.Label(kept.Label{Addr: it.addr, Event: it.name})
	}
	recent := &w.labels[(2*fn.Index+int(it.kind))%len(w.labels)]
	if recent.fn != fn || recent.addr != it.addr || recent.name != it.name {
		*recent = recentLabel{fn, it.addr, it.name, w.encoder.Label(kept.Label{
			Func: uint64(fn.Index) + 1, Addr: it.addr, Symbol: fn.Symbol, Object: fn.Object, Source: fn.Source, Event: it.name,
		})}
	}
	return recent.number
}

func (w *writer) newNumber() uint64 {
	if n := len(w.free); n > 0 {
		number := w.free[n-1]
		w.free = w.free[:n-1]
		return number
	}
	w.numbers++
	return w.numbers
}

// innermostWritten returns the number of c, which may be nil, or of the innermost written call around it, or 0.
func (c *call) innermostWritten() uint64 {
	switch {
	case c == nil:
		return 0
	case c.number != 0:
		return c.number
	case !c.knowsAround:
		c.around, c.knowsAround = c.outer.innermostWritten(), true
	}
	return c.around
}

// frame returns the number of a stack's innermost frame in this block, or 0 for nil.
func (w *writer) frame(stack *unwind.Stack) (number uint64) {
	for w.path = w.path[:0]; stack != nil; stack = stack.Caller {
		if number = w.frames[stack]; number != 0 {
			break
		}
		w.path = append(w.path, stack)
	}
	for _, s := range slices.Backward(w.path) {
		number = w.encoder.AddFrame(stackwalk.Store(s, number))
		w.frames[s] = number
	}
	return number
}

func (w *writer) finishBlock() {
	if w.encoder.Steps() == 0 {
		return
	}
	if !w.declared {
		w.declared = true
		w.sink.AddEvent(blockEvent())
	}
	pieces := w.encoder.Finish()
	for i, piece := range pieces {
		events := 0
		if i == len(pieces)-1 {
			events = w.events
		}
		w.sink.Block(w.sample(piece), events)
	}
	clear(w.frames)
	clear(w.labels[:])
	w.events, w.threadNumber, w.latest = 0, 0, w.firstTime
}

// finishRound passes all on to the sink.
func (w *writer) finishRound() {
	w.finishBlock()
	w.sink.FinishRound()
}

func (w *writer) dump() {
	w.finishRound()
	w.sink.Dump()
}

func blockEvent() perfdata.Event {
	format := &tracepoint.Format{
		ID: tracepointID,
		Fields: append(tracepoint.CommonFields(),
			tracepoint.Field{Name: "steps", Type: "u32", Kind: tracepoint.Scalar, Offset: atPiece + kept.AtSteps, Size: 4}),
		Print: `"steps=%u (gouprobe export --format perf unpacks them)", REC->steps`,
	}
	format.System, format.Name, _ = strings.Cut(kept.Event, ":")
	return perfdata.Event{Name: kept.Event, IDs: []uint64{eventID}, Format: format, Attr: perfdata.Attr{
		Type: perfdata.TypeTracepoint, Config: tracepointID, SamplePeriod: 1, ClockID: records.Clock,
		SampleType: perfdata.SampleIdentifier | perfdata.SampleIP | perfdata.SampleTID | perfdata.SampleTime | perfdata.SampleRaw,
		Flags:      perfdata.FlagSampleIDAll | perfdata.FlagUseClockID,
	}}
}

// sample returns the record for a piece of the block, in the order of perf_output_sample.
func (w *writer) sample(piece []byte) []byte {
	const beforeRaw = 8 + 32 + 4
	size := (beforeRaw + atPiece + len(piece) + 7) &^ 7
	b, _ := binary.Append(make([]byte, 0, size), binary.LittleEndian, struct {
		Type                  uint32
		Misc, Size            uint16
		ID, IP                uint64
		PID, TID              uint32
		Time                  uint64
		RawSize               uint32
		CommonType, CommonPID uint32
	}{
		uint32(perfdata.RecordSample), uint16(perfdata.ModeUser), uint16(size), eventID, 0, w.first.PID, w.first.TID, w.firstTime,
		uint32(size - beforeRaw), tracepointID, w.first.TID,
	})
	return append(b, piece...)[:size]
}
