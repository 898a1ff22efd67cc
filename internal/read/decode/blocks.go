package decode

import (
	"errors"
	"fmt"
	"math"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/timeheap"
	"github.com/gouprobe/gouprobe/perfdata"
)

// A block comes at the time of its first hit. So when any record comes, all hits
// up to its time are in the blocks that are open, and can be merged.

// blocks are those that have hits left. A sound recording has at most one open for each thread.
type blocks struct {
	heap   timeheap.Heap[*block] // the open ones, by the time of the next hit
	free   []*block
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
	own      packed.Decoder
}

const (
	maxBlockMemory = 1 << 30 // enough for 800 full blocks at one moment, or for 13,000 small ones
	maxFreeBlocks  = 64
)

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
	if !b.next() {
		return d.closeBlock(b)
	}
	bs.heap.Push(b, b.hit.Time)
	bs.memory += packed.MaxMemory(b.header.Size)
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
	for bs.heap.Due(until) {
		if len(d.batch.Steps) >= batchSize || d.batch.isClosed() {
			return false, nil
		}
		b := bs.heap.First()
		d.pairer.Advance(b.hit.Time, -1)
		if t := d.pairer.Running(b.pid, b.tid); !b.isWhole {
			d.batch.countSample()
			d.patchHit(t, b.hit)
		} else if !d.wholeHit(b.whole, t, until) {
			return false, nil
		}
		if b.next() {
			bs.heap.Delay(b.hit.Time)
			continue
		}
		bs.heap.Pop()
		bs.memory -= packed.MaxMemory(b.header.Size)
		if err := d.closeBlock(b); err != nil {
			return true, err
		}
	}
	return !d.batch.isClosed(), nil
}
