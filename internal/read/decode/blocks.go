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

// blocks are those that have hits left. A sound recording has at most one for each thread.
type blocks struct {
	heap   []*openBlock // by the time of the next hit
	free   []*openBlock
	opened uint64
	memory int // a bound on what the heap's decoders need
}

type openBlock struct {
	packed.Decoder // its Hit is the next one
	pid, tid       uint32
	number         uint64 // orders hits of equal time
	memory         int
}

const (
	maxBlockMemory = 1 << 30 // enough for 800 full blocks at one moment, or for 13,000 small ones
	maxFreeBlocks  = 64
)

func (b *openBlock) before(other *openBlock) bool {
	return b.Hit.Time < other.Hit.Time || b.Hit.Time == other.Hit.Time && b.number < other.number
}

// blockOf returns the block in a sample, which follows the common fields of a tracepoint.
func blockOf(rec *perfdata.Record) []byte { return rec.Sample.Raw[min(8, len(rec.Sample.Raw)):] }

// addBlock opens the block in a sample.
func (d *Decoder) addBlock(rec *perfdata.Record) error {
	bs := &d.blocks
	var b *openBlock
	if n := len(bs.free); n > 0 {
		b, bs.free = bs.free[n-1], bs.free[:n-1]
	} else {
		b = new(openBlock)
	}
	header, _ := b.Reset(blockOf(rec))
	bs.opened++
	b.pid, b.tid, b.number, b.memory = rec.PID, rec.TID, bs.opened, packed.MaxMemory(header.Size)
	if !b.Next() {
		return d.closeBlock(b)
	}
	i := len(bs.heap)
	for bs.heap = append(bs.heap, b); i > 0 && b.before(bs.heap[(i-1)/2]); i = (i - 1) / 2 {
		bs.heap[i] = bs.heap[(i-1)/2]
	}
	bs.heap[i], bs.memory = b, bs.memory+b.memory
	return nil
}

// closeBlock deals with the end of a block that is not in the heap.
func (d *Decoder) closeBlock(b *openBlock) error {
	if bs := &d.blocks; len(bs.free) < maxFreeBlocks {
		bs.free = append(bs.free, b)
	}
	switch err := b.Err(); {
	case errors.Is(err, packed.ErrTooNew):
		return fmt.Errorf("%w: %w; upgrade gouprobe", probetab.ErrTooNew, err)
	case err != nil:
		d.opts.Warn(fmt.Sprintf("%v; calls of thread %d are missing, so counts and totals are too low", err, b.tid))
		d.pairer.GiveUp(d.pairer.Running(b.pid, b.tid))
	}
	return nil
}

// unpackBefore handles the hits that are not later than a record, or all if that is nil.
// It reports whether it got to their end before the batch was full.
func (d *Decoder) unpackBefore(rec *perfdata.Record) (finished bool, err error) {
	bs, until := &d.blocks, uint64(math.MaxUint64)
	switch {
	case bs.memory > maxBlockMemory:
		d.opts.Warn("too many blocks of hits overlap in time, so some hits are shown later than they happened")
	case rec != nil:
		until = rec.Time // a note has none
	}
	for len(bs.heap) > 0 && bs.heap[0].Hit.Time <= until {
		if len(d.batch.Steps) >= batchSize {
			return false, nil
		}
		b := bs.heap[0]
		d.batch.countSample()
		d.pairer.Advance(b.Hit.Time, -1)
		d.patchHit(d.pairer.Running(b.pid, b.tid), &b.Hit)
		if !b.Next() {
			last := len(bs.heap) - 1
			bs.heap[0], bs.heap[last] = bs.heap[last], nil
			bs.heap, bs.memory = bs.heap[:last], bs.memory-b.memory
			if err := d.closeBlock(b); err != nil {
				return true, err
			}
		}
		if len(bs.heap) > 1 {
			bs.siftDown()
		}
	}
	return true, nil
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
