package kept

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/klauspost/compress/zstd"
)

// header starts each piece of a block.
type header struct {
	Block        uint32 // counts the recording's blocks from 0
	Steps, Total uint32 // of the whole block; Total is its compressed size
	Offset, Size uint32 // of this piece in the block
}

// AtSteps is the offset in a piece of the number of steps in its block, which has 32 bits.
const AtSteps = 4

const (
	maxPiece = 60 << 10
	// maxBlock bounds a block before compression. Only a stack of millions of frames comes near it.
	maxBlock = 128 << 20
)

// ErrDamaged is the error for a block that cannot be read.
var ErrDamaged = errors.New("a block of calls is damaged")

// Decoder reads the blocks of one recording. The zero value is ready for use.
type Decoder struct {
	// Step is the result of Next. Its Values are valid until the next piece.
	Step Step
	// The definitions so far. Each starts with a zero value, so that the numbers in a step index them.
	Threads []Thread
	Labels  []Label
	Frames  []Frame

	next       uint32 // the block that should come next
	pieces     []byte
	assembling header
	zstd       *zstd.Decoder
	body, rest []byte
	failed     bool
}

// AddPiece takes a piece, which padding may follow. If that completes a block, Next then returns its steps.
// gap says that blocks are missing before that one.
func (d *Decoder) AddPiece(piece []byte) (complete, gap bool, err error) {
	var h header
	n, err := binary.Decode(piece, binary.LittleEndian, &h)
	if d.rest, d.failed = nil, false; err != nil || int(h.Size) > len(piece)-n || h.Total > maxBlock {
		return false, false, ErrDamaged
	}
	if h.Offset == 0 {
		d.pieces, d.assembling = d.pieces[:0], h
	} else if h.Block != d.assembling.Block || int(h.Offset) != len(d.pieces) {
		return false, false, nil // its start has been dropped, which the next block shows
	}
	if d.pieces = append(d.pieces, piece[n:n+int(h.Size)]...); len(d.pieces) < int(d.assembling.Total) {
		return false, false, nil
	}
	if d.zstd == nil {
		// Only options can make it fail.
		d.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlock))
	}
	d.body, err = d.zstd.DecodeAll(d.pieces, d.body[:0])
	if d.pieces = d.pieces[:0]; err != nil {
		return false, false, ErrDamaged
	}
	gap, d.next = h.Block != d.next, h.Block+1
	d.rest, d.Step.Time = d.body, 0
	d.Threads, d.Labels, d.Frames = append(d.Threads[:0], Thread{}), append(d.Labels[:0], Label{}), append(d.Frames[:0], Frame{})
	return true, gap, nil
}

// Next decodes the next step, and reports whether there is one. Its numbers of definitions are in range.
func (d *Decoder) Next() bool {
	for len(d.rest) > 0 {
		switch d.number() {
		case tagStep:
			return d.step()
		case tagThread:
			d.Threads = append(d.Threads, Thread{uint32(d.number()), uint32(d.number()), string(d.bytes())})
		case tagLabel:
			d.Labels = append(d.Labels, Label{d.number(), d.number(), string(d.bytes()), string(d.bytes()), string(d.bytes()), string(d.bytes())})
		case tagFrame:
			f := Frame{d.number(), d.number(), d.number(), d.number(), string(d.bytes())}
			d.require(f.Caller < uint64(len(d.Frames)))
			d.Frames = append(d.Frames, f)
		default:
			d.require(false)
		}
	}
	return false
}

// Err returns why Next has stopped before the block's end, or nil.
func (d *Decoder) Err() error {
	if d.failed {
		return ErrDamaged
	}
	return nil
}

func (d *Decoder) step() bool {
	s := &d.Step
	*s = Step{Time: s.Time}
	numbers := s.numbers()
	for present := d.number(); present != 0; present &= present - 1 {
		// A later release may add numbers.
		if i, n := bits.TrailingZeros64(present), d.number(); i < len(numbers) {
			*numbers[i] = n
		}
	}
	change := d.number()
	s.Time += change>>1 ^ -(change & 1)
	s.Values = d.bytes()
	return d.require(s.Thread < uint64(len(d.Threads)) && s.Label < uint64(len(d.Labels)) && s.Frame < uint64(len(d.Frames)))
}

// require ends the block unless a condition holds. It reports whether all is well so far.
func (d *Decoder) require(ok bool) bool {
	if !ok {
		d.failed, d.rest = true, nil
	}
	return !d.failed
}

func (d *Decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if !d.require(size > 0) {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *Decoder) bytes() (b []byte) {
	if n := d.number(); d.require(n <= uint64(len(d.rest))) {
		b, d.rest = d.rest[:n], d.rest[n:]
	}
	return b
}
