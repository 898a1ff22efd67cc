package scope

import (
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/schema/kept"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// item is an event that waits to be written, or something to do in its turn.
type item struct {
	kind       itemKind
	flags, end uint8 // as in kept.Step
	cpu        int32
	time       uint64
	// call is that of an entry or a return, and otherwise the one around the event, or nil.
	call *call
	// follows is the call with which the item is kept or left out. If it is nil, the item is kept.
	follows *call

	thread     *pair.Thread
	comm, name string
	fn         *report.Func
	stack      *unwind.Stack
	addr, ret  uint64
	count      uint64 // as in report.Event; for a return, Call.Waited

	self, overhead, selfOverhead uint64
	offCPU, selfOffCPU           report.OffCPU

	values   decode.HeldValues
	from, to uint32 // of its data in queue.data
}

// itemKind is a report.Type, or one of these.
type itemKind uint8

const (
	sidebandItem itemKind = 100 + iota // its data is a record
	dumpItem
)

// The most that may wait. Beyond that, the call that holds the others up is kept unjudged.
const (
	maxItems = 1 << 20
	maxData  = 64 << 20
	// leastToTidy is how many items make it worth looking for those that can go.
	leastToTidy = 1 << 12
)

// queue keeps the events in their order until it is known which of them are kept.
type queue struct {
	judge
	batch  *decode.Batch
	writer *writer
	// eventsFollow says that an event is kept only with the call around it.
	eventsFollow bool

	items       items
	first       int // the items before it are gone
	undecoded   int // the values of the items before it do not depend on the mappings any more
	data, spare []byte
	// The sizes at which to tidy next.
	itemMark, dataMark int

	calls stream.Slots[*call]
	free  []*call
	now   uint64
}

func newQueue(f stream.Filter, b *decode.Batch, w *writer) *queue {
	return &queue{judge: newJudge(f), batch: b, writer: w, eventsFollow: len(f.Root) > 0 || f.MinDuration > 0}
}

// advance says that no event will come that is earlier than a time.
func (q *queue) advance(time uint64) { q.now = max(q.now, time) }

func (q *queue) callOf(c *stream.Call) *call {
	if c == nil {
		return nil
	}
	return *q.calls.Of(c)
}

// open takes a new call, before any of its events.
func (q *queue) open(from *stream.Call) {
	var c *call
	if n := len(q.free); n > 0 {
		c, q.free = q.free[n-1], q.free[:n-1]
		*c = call{}
	} else {
		c = new(call)
	}
	c.root, c.start, c.depth, c.track = c, from.Start, int32(from.Depth), int32(from.Track)
	if c.outer = q.callOf(from.Outer); c.outer != nil {
		c.root, c.levels = c.outer.root, c.depth-c.outer.depth
	}
	if from.Pending {
		c.verdict = pending
	} else if from.Root || !q.byRoot {
		c.verdict = chosen
	}
	if *q.calls.Of(from) = c; !from.Entered() {
		it := q.push(itemKind(report.TypeCall), from.Start)
		it.call, it.follows, it.fn, it.stack = c, c, from.Func, from.Stack
		it.flags = flagIf(from.Inherited, kept.Inherited) | flagIf(from.Headless, kept.Headless)
	}
}

func flagIf(set bool, flag uint8) uint8 {
	if set {
		return flag
	}
	return 0
}

// push appends an item for the thread of the current step.
func (q *queue) push(kind itemKind, time uint64) *item {
	it := q.pushBare(kind, time)
	step := q.batch.Current
	it.thread, it.cpu = q.batch.Threads[step.Thread], step.CPU
	it.comm = it.thread.Comm()
	return it
}

func (q *queue) pushBare(kind itemKind, time uint64) *item {
	if q.items.len >= q.itemMark || len(q.data) >= q.dataMark {
		q.tidy()
	}
	it := q.items.push()
	it.kind, it.time, it.from, it.to = kind, time, uint32(len(q.data)), uint32(len(q.data))
	return it
}

// add takes an event that the stream has selected.
func (q *queue) add(e *stream.Event) {
	q.advance(e.Time)
	c := q.callOf(e.Selected)
	if e.Type == report.TypeReturn && e.Call.Timed {
		c.root.ranUntil = e.Time
	}
	if e.Type == report.TypeReturn && e.Selected.Pending {
		if q.conclude(c, e.Selected.Passes); q.isLeftOut(c) {
			q.dropNewest()
			return
		}
	}
	it := q.push(itemKind(e.Type), e.Time)
	it.call, it.name, it.fn, it.stack, it.addr, it.ret, it.count = c, e.Name, e.Func, e.Stack, e.Addr, e.ReturnAddr, e.Count
	it.values, q.data = q.batch.Hold(q.data)
	it.to = uint32(len(q.data))
	switch e.Type {
	case report.TypeCall:
		it.follows = c
	case report.TypeReturn:
		from := e.Call
		it.follows, it.end, it.count = c, uint8(from.End), from.Waited
		it.flags = flagIf(from.Timed, kept.Timed) | flagIf(from.Folded, kept.Folded) | flagIf(q.batch.Current.Dropped, kept.Dropped)
		it.self, it.overhead, it.selfOverhead, it.offCPU, it.selfOffCPU = from.Self, from.Overhead, from.SelfOverhead, from.OffCPU, from.SelfOffCPU
	case report.TypeEvent:
		if q.eventsFollow && e.Name != report.CrashEvent {
			it.follows = c
		}
	}
}

// addWait takes a wait for the recorder. The writer leaves it out if no call around it is kept.
func (q *queue) addWait(e *stream.Event) {
	for c := q.callOf(e.Selected); c != nil; c = c.outer {
		c.waited += e.Count
	}
	q.add(e)
}

// addMark appends an event of the recorder's own, at the time and the place of e.
func (q *queue) addMark(name string, e *report.Event, around *stream.Call, values []value.Value) {
	it := q.push(itemKind(report.TypeEvent), e.Time)
	it.call, it.name, it.fn, it.addr, it.stack = q.callOf(around), name, e.Func, e.Addr, e.Stack
	if e.Type == report.TypeReturn {
		it.stack = e.Call.Stack
	}
	it.values, q.data = decode.StoredValues(), value.AppendStored(q.data, values)
	it.to = uint32(len(q.data))
}

func (q *queue) addDump() { q.pushBare(dumpItem, q.now) }

// addSideband takes a record before it takes effect.
func (q *queue) addSideband(rec *perfdata.Record) {
	// A pointer to a function is named by what was mapped at the time.
	for i := max(q.first, q.undecoded); i < q.items.len; i++ {
		if it := q.items.at(i); it.thread != nil && !q.isLeftOut(it.follows) {
			from := len(q.data)
			it.values, q.data = q.batch.AppendStored(q.data, it.values, q.data[it.from:it.to], it.thread)
			it.from, it.to = uint32(from), uint32(len(q.data))
		}
	}
	it := q.pushBare(sidebandItem, rec.Time)
	q.data = append(q.data, rec.Bytes...)
	it.to, q.undecoded = uint32(len(q.data)), q.items.len
}

// dropNewest removes the items at the end that are left out. With one busy thread, that is nearly all.
func (q *queue) dropNewest() {
	// It stops at a sideband item at the latest, so their data is at the end too.
	for ; q.items.len > q.first; q.items.len-- {
		it := q.items.at(q.items.len - 1)
		if !q.isLeftOut(it.follows) {
			return
		}
		if q.data = q.data[:it.from]; it.kind == itemKind(report.TypeCall) {
			q.recycle(it.call) // all that refers to it came later
		}
	}
}

func (q *queue) recycle(c *call) {
	if len(q.free) < leastToTidy {
		q.free = append(q.free, c)
	}
}

// release writes or drops the oldest items, up to the first that must still wait.
func (q *queue) release() {
	for q.first < q.items.len {
		it := q.items.at(q.first)
		switch {
		case q.isKept(it.follows):
			q.writer.write(it, q.data[it.from:it.to])
		case q.isLeftOut(it.follows):
		case q.stopWaiting(it.follows, q.now, false):
			continue
		default:
			return
		}
		if q.first++; it.kind == itemKind(report.TypeReturn) {
			q.recycle(it.call) // all that refers to it came earlier
		}
	}
}

// tidy keeps only the items that must wait, and no more than the limits allow.
func (q *queue) tidy() {
	q.release()
	q.compact()
	if q.items.len > maxItems || len(q.data) > maxData {
		for q.first < (q.items.len+1)/2 {
			q.stopWaiting(q.items.at(q.first).follows, q.now, true)
			q.release()
		}
		q.compact()
	}
	q.itemMark = q.items.len + min(max(q.items.len, leastToTidy), maxItems/4)
	q.dataMark = len(q.data) + min(max(len(q.data), 64*leastToTidy), maxData/4)
	q.items.trim(q.itemMark)
}

func (q *queue) compact() {
	data, count, undecoded := q.spare[:0], 0, 0
	for i := q.first; i < q.items.len; i++ {
		it := q.items.at(i)
		if q.isLeftOut(it.follows) {
			continue
		}
		from := len(data)
		data = append(data, q.data[it.from:it.to]...)
		it.from, it.to = uint32(from), uint32(len(data))
		*q.items.at(count) = *it
		if count++; i < q.undecoded {
			undecoded = count
		}
	}
	q.items.len, q.first, q.undecoded, q.data, q.spare = count, 0, undecoded, data, q.data
}
