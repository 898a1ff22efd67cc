package kept

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
)

// Encoder builds one block at a time. The zero value is ready for the first.
type Encoder struct {
	body    []byte
	threads map[Thread]uint64
	labels  map[Label]uint64
	frames  uint64
	time    uint64
	steps   int

	blocks     uint32
	compressor *zstd.Encoder
	compressed []byte
}

// Thread returns the number of a thread in this block.
func (e *Encoder) Thread(t Thread) uint64 {
	n := e.threads[t]
	if n == 0 {
		if e.threads == nil {
			e.threads = map[Thread]uint64{}
		}
		n = uint64(len(e.threads) + 1)
		e.threads[t] = n
		e.numbers(tagThread, uint64(t.PID), uint64(t.TID))
		e.texts(t.Comm)
	}
	return n
}

// Label returns the number of a label in this block.
func (e *Encoder) Label(l Label) uint64 {
	n := e.labels[l]
	if n == 0 {
		if e.labels == nil {
			e.labels = map[Label]uint64{}
		}
		n = uint64(len(e.labels) + 1)
		e.labels[l] = n
		e.numbers(tagLabel, l.Func, l.Addr)
		e.texts(l.Symbol, l.Object, l.Source, l.Event)
	}
	return n
}

// AddFrame returns the number of a new frame.
func (e *Encoder) AddFrame(f Frame) uint64 {
	e.numbers(tagFrame, f.Caller, f.Addr, f.Flags, f.Linked)
	e.texts(f.Syscall)
	e.frames++
	return e.frames
}

// Add appends a step.
func (e *Encoder) Add(s *Step) {
	numbers := s.numbers()
	var present uint64
	for i, n := range numbers {
		if *n != 0 {
			present |= 1 << i
		}
	}
	e.numbers(tagStep, present)
	for _, n := range numbers {
		if *n != 0 {
			e.numbers(*n)
		}
	}
	e.body = binary.AppendVarint(e.body, int64(s.Time-e.time))
	e.body = append(binary.AppendUvarint(e.body, uint64(len(s.Values))), s.Values...)
	e.time = s.Time
	e.steps++
}

func (e *Encoder) numbers(list ...uint64) {
	for _, n := range list {
		e.body = binary.AppendUvarint(e.body, n)
	}
}

func (e *Encoder) texts(list ...string) {
	for _, s := range list {
		e.body = append(binary.AppendUvarint(e.body, uint64(len(s))), s...)
	}
}

// Len returns the size of the block so far, before compression.
func (e *Encoder) Len() int { return len(e.body) }

// Steps returns how many steps the block has.
func (e *Encoder) Steps() int { return e.steps }

// Finish ends the block and starts the next. It returns the pieces, each of which fits in a sample.
func (e *Encoder) Finish() (pieces [][]byte) {
	if e.compressor == nil {
		// Only options can make it fail.
		e.compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	}
	e.compressed = e.compressor.EncodeAll(e.body, e.compressed[:0])
	for at := 0; at < len(e.compressed); at += maxPiece {
		part := e.compressed[at:min(at+maxPiece, len(e.compressed))]
		h := header{Block: e.blocks, Steps: uint32(e.steps), Total: uint32(len(e.compressed)), Offset: uint32(at), Size: uint32(len(part))}
		piece, _ := binary.Append(nil, binary.LittleEndian, h)
		pieces = append(pieces, append(piece, part...))
	}
	clear(e.threads)
	clear(e.labels)
	e.body, e.frames, e.time, e.steps = e.body[:0], 0, 0, 0
	e.blocks++
	return pieces
}
