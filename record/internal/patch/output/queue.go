package output

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
)

const (
	// maxOrdinaryCalls is the most calls that "auto" leaves unpacked.
	maxOrdinaryCalls = 200_000
	// maxOrdinaryLibraryCalls takes its place with library calls, each of which copies kilobytes of the stack.
	maxOrdinaryLibraryCalls = 20_000
	// Until a recording has more, its records are held back for a while, in case that it soon will.
	holdTime     = 2e9 // ns
	liveHoldTime = 1e8
	maxHeld      = 32 << 20 // bytes
	itemSize     = 128      // about what an item takes beside its bytes
)

// item is a step in writing the file.
type item struct {
	kind     itemKind
	pid, tid int
	parent   int // the thread that has forked
	time     uint64
	bytes    []byte // a block, or a whole record
	header   packed.Header
	lost     uint64
	crash    *Crash
	kernel   *inbox.Batch // of a kernelItem, which owns it
}

func (it *item) size() int {
	if it.kernel != nil {
		return itemSize + len(it.kernel.Samples)
	}
	return itemSize + len(it.bytes)
}

type itemKind uint8

const (
	blockItem itemKind = iota
	roundItem
	sidebandItem
	forkItem // a sideband record that starts a process
	endItem  // one that ends a thread's open calls
	kernelItem
	lostItem
	crashItem
)

// queue decides whether blocks are written packed. It holds all kinds of items back alike,
// so they reach the file in their order, and each round keeps its promise.
type queue struct {
	writer   *writer
	auto     bool   // it is still open whether the recording will be packed
	holdTime uint64 // 0 if nothing is held back
	calls    int

	held []item
	size int
}

func newQueue(w *writer, o Options, keepsLast bool) *queue {
	q := &queue{writer: w, auto: o.Pack != "always" && o.Pack != "never"}
	switch w.packs = o.Pack == "always"; {
	case !q.auto || keepsLast: // a dump may come at any round, and must find the latest hits in the sink
	case o.Live:
		q.holdTime = liveHoldTime
	default:
		q.holdTime = holdTime
	}
	return q
}

// add takes an item. It keeps nothing of its bytes.
func (q *queue) add(it item) {
	most := maxOrdinaryCalls
	if q.writer.tables.haveImports {
		most = maxOrdinaryLibraryCalls
	}
	if q.calls += it.header.Entries; q.auto && q.calls > most {
		q.auto, q.holdTime, q.writer.packs = false, 0, true
		q.release(len(q.held))
	}
	if q.holdTime == 0 {
		q.writer.write(&it)
		return
	}
	it.bytes = slices.Clone(it.bytes)
	q.held, q.size = append(q.held, it), q.size+it.size()
	for q.size > maxHeld {
		q.release(1)
	}
	if it.kind == roundItem {
		q.release(q.roundsUpTo(it.time - min(it.time, q.holdTime)))
	}
}

// roundsUpTo returns how many of the held items belong to rounds that had ended by a time.
func (q *queue) roundsUpTo(time uint64) (count int) {
	for i := range q.held {
		if it := &q.held[i]; it.kind == roundItem {
			if it.time > time {
				break
			}
			count = i + 1
		}
	}
	return count
}

// release writes the oldest items.
func (q *queue) release(count int) {
	for i := range q.held[:count] {
		q.writer.write(&q.held[i])
		q.size -= q.held[i].size()
	}
	clear(q.held[:count])
	q.held = q.held[count:]
}

func (q *queue) close() {
	q.release(len(q.held))
	q.writer.close()
}
