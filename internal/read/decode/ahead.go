package decode

import (
	"math"
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Blocks are read some way ahead, up to the first other record. That lets other cores unpack them
// meanwhile, and it shows how far nothing but hits will come.

// readAhead is the blocks that have been read and are not open yet.
type readAhead struct {
	queue []*block
	// ends has the time of the last hit of each thread whose latest block is not closed.
	ends map[uint32]uint64
	// overlap says that two blocks of one thread have overlapped in time, which no recorder writes.
	overlap bool
	dropped bool // no more hits are needed

	wholes      int // how many there are, in use or not
	spareWholes []*wholeBlock
	spentWholes []*wholeBlock // the batch's values may still be in them
	spareRuns   []*pair.Run
}

const (
	blocksAhead = 8
	// maxWholes bounds the blocks that are unpacked at one moment, each of which takes one or two megabytes.
	maxWholes = 32
	// minWhole is the size from which a block is worth a goroutine.
	minWhole = 1 << 10
)

// readRecords reads on until it holds a record that is no block, or enough blocks wait.
func (d *Decoder) readRecords() {
	most := blocksAhead
	if d.live {
		most = 1
	}
	for d.held == nil && d.heldErr == nil && len(d.blocks.queue) < most {
		rec, err := d.src.Next()
		switch {
		case err != nil || !d.patched || d.kept != nil || rec.Type != perfdata.RecordSample || !d.event(rec.Event).isBlock:
			d.held, d.heldErr = rec, err
		case !d.blocks.dropped:
			d.queueBlock(rec)
		}
	}
}

// nextRecordTime returns the time of the first record that has been read and not handled. A note has none.
func (d *Decoder) nextRecordTime() uint64 {
	switch {
	case len(d.blocks.queue) > 0:
		return d.blocks.queue[0].time
	case d.held != nil:
		return d.held.Time
	}
	return math.MaxUint64
}

// horizon returns a time up to which the hits come before all records but blocks.
func (d *Decoder) horizon() (time uint64) {
	if d.heldErr != nil {
		return math.MaxUint64
	}
	if d.held != nil {
		time = d.held.Time
	}
	if queue := d.blocks.queue; len(queue) > 0 {
		time = max(time, queue[len(queue)-1].time)
	}
	return time
}

func (d *Decoder) queueBlock(rec *perfdata.Record) {
	bs, data := &d.blocks, blockOf(rec)
	b := pop(&bs.free)
	b.pid, b.tid, b.time, b.decoder, b.whole, b.isWhole = rec.PID, rec.TID, rec.Time, &b.own, nil, false
	if !d.live && !d.Needs.HitByHit && len(data) >= minWhole && (len(bs.spareWholes) > 0 || bs.wholes < maxWholes) {
		if len(bs.spareWholes) == 0 {
			bs.wholes++
		}
		b.whole = pop(&bs.spareWholes)
		b.decoder = &b.whole.Decoder
	}
	header, err := b.decoder.Reset(data)
	b.header, b.hit, bs.queue = header, &b.decoder.Hit, append(bs.queue, b)
	if header.Hits > 0 {
		bs.overlap = bs.overlap || min(header.First, rec.Time) < bs.ends[b.tid]
		bs.ends[b.tid] = header.Last
	}
	if w := b.whole; w != nil {
		w.start(d, header, err == nil, d.tables.haveGo || d.Needs.valuesIn(header))
	}
}

// pop takes the last of a list, or else makes one.
func pop[T any](list *[]*T) *T {
	n := len(*list)
	if n == 0 {
		return new(T)
	}
	last := (*list)[n-1]
	*list = (*list)[:n-1]
	return last
}

// takeQueued returns the first block of the queue, once it is ready to be read.
func (bs *blocks) takeQueued() *block {
	b := bs.queue[0]
	bs.queue = slices.Delete(bs.queue, 0, 1)
	if w := b.whole; w != nil {
		if b.isWhole = <-w.unpacked; b.isWhole {
			b.hit = &w.hit
		}
	}
	return b
}

// release frees a block that has ended.
func (bs *blocks) release(b *block) {
	if bs.ends[b.tid] == b.header.Last {
		delete(bs.ends, b.tid)
	}
	if b.whole != nil {
		bs.spentWholes = append(bs.spentWholes, b.whole)
	}
	if len(bs.free) < maxFreeBlocks {
		bs.free = append(bs.free, b)
	}
}

// recycle is called when no step refers to the blocks that have ended.
func (bs *blocks) recycle() {
	for _, w := range bs.spentWholes {
		if w.run != nil {
			bs.spareRuns, w.run = append(bs.spareRuns, w.run), nil
		}
	}
	bs.spareWholes, bs.spentWholes = append(bs.spareWholes, bs.spentWholes...), bs.spentWholes[:0]
}

// drop forgets all blocks, and those to come.
func (bs *blocks) drop() { *bs = blocks{readAhead: readAhead{dropped: true}} }
