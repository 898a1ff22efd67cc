package decode

import (
	"errors"
	"fmt"
	"math"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// A block comes at the time of its first hit. So when any record comes, all hits
// up to its time are in the blocks that are open, and can be merged.

// blocks are those that have hits left. A sound recording has at most one open for each thread.
type blocks struct {
	heap   []*block // the open ones, by the time of the next hit
	free   []*block
	opened uint64
	memory int // a bound on what the heap's decoders need
	readAhead
}

type block struct {
	hit      *packed.Hit     // the next one
	decoder  *packed.Decoder // own, or that of whole
	whole    *wholeBlock     // or nil
	isWhole  bool            // it has been unpacked there. Otherwise it is read hit by hit
	pid, tid uint32
	time     uint64 // of its record
	header   packed.Header
	number   uint64 // orders hits of equal time
	own      packed.Decoder
}

const (
	maxBlockMemory = 1 << 30 // enough for 800 full blocks at one moment, or for 13,000 small ones
	maxFreeBlocks  = 64
)

func (b *block) before(other *block) bool {
	return b.hit.Time < other.hit.Time || b.hit.Time == other.hit.Time && b.number < other.number
}

// next moves on to the block's next hit, and reports whether it has one.
func (b *block) next() bool {
	if b.isWhole {
		return b.whole.next()
	}
	return b.decoder.Next()
}

// blockOf returns the block in a sample, which follows the common fields of a tracepoint.
func blockOf(rec *perfdata.Record) []byte { return rec.Sample.Raw[min(8, len(rec.Sample.Raw)):] }

// openBlock starts to merge the hits of the first block that has been read ahead.
func (d *Decoder) openBlock() error {
	bs := &d.blocks
	b := bs.takeQueued()
	bs.opened++
	if b.number = bs.opened; !b.next() {
		return d.closeBlock(b)
	}
	i := len(bs.heap)
	for bs.heap = append(bs.heap, b); i > 0 && b.before(bs.heap[(i-1)/2]); i = (i - 1) / 2 {
		bs.heap[i] = bs.heap[(i-1)/2]
	}
	bs.heap[i], bs.memory = b, bs.memory+packed.MaxMemory(b.header.Size)
	return nil
}

// closeBlock deals with the end of a block that is not in the heap.
func (d *Decoder) closeBlock(b *block) error {
	d.blocks.release(b)
	switch err := b.decoder.Err(); {
	case errors.Is(err, packed.ErrTooNew):
		return fmt.Errorf("%w: %w; upgrade gouprobe", probetab.ErrTooNew, err)
	case err != nil:
		d.opts.Warn(fmt.Sprintf("%v; calls of thread %d are missing, so counts and totals are too low", err, b.tid))
		d.pairer.Advance(b.time, -1)
		d.pairer.GiveUp(d.pairer.Running(b.pid, b.tid))
	}
	return nil
}

// mergeBlocks handles the hits that are not later than the next record.
// It reports whether it got to their end before the batch had to be read.
func (d *Decoder) mergeBlocks() (finished bool, err error) {
	bs, until := &d.blocks, d.nextRecordTime()
	if bs.memory > maxBlockMemory {
		d.opts.Warn("too many blocks of hits overlap in time, so some hits are shown later than they happened")
		until = math.MaxUint64
	}
	for len(bs.heap) > 0 && bs.heap[0].hit.Time <= until {
		if len(d.batch.Steps) >= batchSize || d.batch.isClosed() {
			return false, nil
		}
		b := bs.heap[0]
		d.pairer.Advance(b.hit.Time, -1)
		if t := d.pairer.Running(b.pid, b.tid); !b.isWhole {
			d.batch.countSample()
			d.patchHit(t, b.hit)
		} else if !d.wholeHit(b.whole, t, until) {
			return false, nil
		}
		if !b.next() {
			last := len(bs.heap) - 1
			bs.heap[0], bs.heap[last] = bs.heap[last], nil
			bs.heap, bs.memory = bs.heap[:last], bs.memory-packed.MaxMemory(b.header.Size)
			if err := d.closeBlock(b); err != nil {
				return true, err
			}
		}
		if len(bs.heap) > 1 {
			bs.siftDown()
		}
	}
	return !d.batch.isClosed(), nil
}

func (bs *blocks) siftDown() {
	h := bs.heap
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if child >= len(h) || !h[child].before(h[i]) {
			return
		}
		h[i], h[child], i = h[child], h[i], child
	}
}
