// Package stackdelta shortens a sample's slice, which is its copy of the stack. The outer part of
// the slice is left out if it is unchanged since earlier samples of the same CPU. The recorder and
// the reader each keep an [Image] for each CPU, and change it in the same way.
package stackdelta

import "bytes"

// A Step is a sample's sequence number among the shortened slices of its CPU, or 0 for any other
// sample. It counts from 1 to lastStep and wraps around, so that a reader notices a missing sample.
// The bit whole is set for a slice that depends on no earlier one.
type Step uint16

const (
	lastStep Step = 1<<9 - 1
	whole    Step = 1 << 9
	// miscShift puts a Step into bits of a record header's misc that the kernel and perf do not use.
	miscShift = 3
)

// StepOf returns the step in a sample's misc.
func StepOf(misc uint16) Step { return Step(misc>>miscShift) & (whole | lastStep) }

// Misc returns the bits that the step adds to a sample's misc.
func (s Step) Misc() uint16 { return uint16(s) << miscShift }

func (s Step) next() Step { return s&lastStep%lastStep + 1 }

// MaxCPUs bounds the CPUs that have an image, and so a reader's memory.
const MaxCPUs = 1024

// Copy is a sample's copy of the stack.
type Copy struct {
	TID   uint32
	SP    uint64
	Bytes []byte
	Asked int // the size that the event copies where the stack is deep enough
}

// Image is the contents of one thread's stack, as far as a series of samples has shown them.
type Image struct {
	step     Step
	tid      uint32
	low, end uint64 // the addresses that it knows
	memory   []byte // ends at end
}

// span returns the part of the image that c's whole slice would cover, or nil if c cannot continue
// the series.
func (im *Image) span(c Copy) []byte {
	depth := im.end - c.SP
	if im.step == 0 || c.TID != im.tid || depth > uint64(len(im.memory)) {
		return nil
	}
	rest := im.memory[len(im.memory)-int(depth):]
	return rest[:min(len(rest), c.Asked)]
}

// unknown returns how many of the bytes from sp upwards the image lacks.
func (im *Image) unknown(sp uint64) int { return int(im.low - min(sp, im.low)) }

func (im *Image) start(c Copy, step Step) {
	size := 2 * len(c.Bytes) // room to grow deeper
	if cap(im.memory) < size {
		im.memory = make([]byte, size)
	}
	im.memory = im.memory[:size]
	copy(im.memory[len(c.Bytes):], c.Bytes)
	im.step, im.tid, im.low, im.end = step, c.TID, c.SP, c.SP+uint64(len(c.Bytes))
}

func (im *Image) advance(span []byte, sp uint64, changed []byte) {
	copy(span, changed)
	im.step, im.low = im.step.next(), min(im.low, sp)
}

// Shorten returns how many leading bytes of a whole copy must be stored, and its step.
func (im *Image) Shorten(c Copy) (int, Step) {
	span := im.span(c)
	if span == nil || len(span) != len(c.Bytes) || len(span)%8 != 0 || im.step&lastStep == lastStep || im.unknown(c.SP) > len(span) {
		im.start(c, im.step.next()|whole)
		return len(c.Bytes), im.step
	}
	kept, least := len(span), im.unknown(c.SP)
	for _, stride := range []int{256, 32, 8} {
		for kept-stride >= least && bytes.Equal(span[kept-stride:kept], c.Bytes[kept-stride:kept]) {
			kept -= stride
		}
	}
	im.advance(span, c.SP, c.Bytes[:kept])
	return kept, im.step
}

// Restore returns the whole slice for a stored one, valid until the next call. If a sample of the
// series is missing, it returns only the stored bytes.
func (im *Image) Restore(c Copy, step Step) []byte {
	span := im.span(c)
	switch {
	case step&whole != 0:
		im.start(c, step)
	case step != im.step.next() || len(c.Bytes) > len(span) || len(c.Bytes) < im.unknown(c.SP):
		im.step = 0
	default:
		im.advance(span, c.SP, c.Bytes)
		return span
	}
	return c.Bytes
}
