package perfdata

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/klauspost/compress/zstd"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxFrame is the most that a Writer puts in one compressed record.
	maxFrame = 256 << 10
	// maxWindow is that of perf's highest level, 22.
	maxWindow = 128 << 20
	// Samples of 64 KiB of unchanged stack shrink about 1,500 times.
	maxRatio     = 4096
	maxFreeBytes = 64 << 20 // expanded before maxRatio applies
)

// compressedFeature tells perf how much room a compressed record needs.
func compressedFeature() feature {
	const version, zstdType, level, ratio = 0, 1, 1, 1
	return feature{featCompressed, le.AppendUint32(appendWords(nil, pair(version, zstdType), pair(level, ratio)), 2*maxFrame)}
}

// compressor makes compressed records. Each is a whole zstd frame with a checksum, so that damage stays
// within one record. Also, perf fails on a record that yields no bytes
// (perf_session__process_compressed_event).
type compressor struct {
	encoder *zstd.Encoder
	size    int // how much input is likely to fit in a record
	record  []byte
}

func newCompressor() (*compressor, error) {
	e, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(maxFrame))
	return &compressor{encoder: e, size: maxFrame}, err
}

// compress appends to dst the compressed form of whole records.
func (c *compressor) compress(dst, records []byte) []byte {
	for len(records) > 0 {
		n := wholeRecords(records[:min(c.size, len(records))])
		if n == 0 {
			n = min(max(recordSize(records), headerSize), len(records))
		}
		switch {
		case c.makeRecord(records[:n]):
			if len(c.record) < maxRecordSize/3 {
				c.size = min(2*c.size, maxFrame)
			}
		case n > maxRecordSize:
			c.size = max(n/2, maxRecordSize/2)
			continue
		default: // incompressible, and too large for the frame's overhead
			c.record = append(c.record[:0], records[:n]...)
		}
		dst, records = append(dst, c.record...), records[n:]
	}
	return dst
}

// makeRecord compresses b into c.record, and reports whether it fits in one.
func (c *compressor) makeRecord(b []byte) bool {
	c.record = sealRecord(c.encoder.EncodeAll(b, beginRecord(c.record, recordCompressed, 0)))
	return len(c.record) <= maxRecordSize
}

// expander expands compressed records. perf writes one endless frame and cuts it anywhere
// (zstd_compress_stream_to_records), with plain records between the pieces. The decoder only pulls
// its input, so it runs as a coroutine that pauses when a piece is used up.
type expander struct {
	piece   []byte // a copy of the current one, as catchFault does not cover the coroutine
	input   []byte // the rest of it
	output  []byte
	in, out int64
	err     error // why the current piece was given up
	broken  bool  // pieces are useless until a frame starts

	resume func() ([]byte, bool)
	stop   func()

	frames *zstd.Decoder // for a Writer's records
	frame  []byte
}

var errBomb = errors.New("it expands beyond any real recording")

// feed starts on the payload of a compressed record; whole says that it is one frame.
func (e *expander) feed(piece []byte, whole bool) {
	e.in += int64(len(piece))
	switch {
	case whole:
		e.output, e.err = e.expandFrame(piece)
	case e.broken && !bytes.HasPrefix(piece, []byte(zstdMagic)):
		e.err = errors.New("it continues a damaged one")
	default:
		if e.resume == nil {
			e.resume, e.stop = iter.Pull(e.expandStream)
		}
		e.piece = append(e.piece[:0], piece...)
		e.input, e.broken = e.piece, false
	}
}

func (e *expander) expandFrame(piece []byte) (b []byte, err error) {
	if e.frames == nil {
		e.frames, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
		if err != nil {
			return nil, err
		}
	}
	if e.frame, err = e.frames.DecodeAll(piece, e.frame[:0]); err != nil {
		return nil, err
	}
	return e.frame, nil
}

// expandStream yields output, and nil when it needs the next piece.
func (e *expander) expandStream(yield func([]byte) bool) {
	stopped := false
	pieces := readerFunc(func(p []byte) (int, error) {
		for len(e.input) == 0 {
			if stopped = stopped || !yield(nil); stopped {
				return 0, io.EOF
			}
		}
		n := copy(p, e.input)
		e.input = e.input[n:]
		return n, nil
	})
	d, err := zstd.NewReader(pieces, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err == nil {
		defer d.Close()
	}
	// The decoder returns after each block, without asking for the next.
	for buf := make([]byte, 128<<10); err == nil; {
		var n int
		if n, err = d.Read(buf); stopped || n > 0 && !yield(buf[:n]) {
			return
		}
	}
	e.err = err
}

// Read returns io.EOF at the end of each piece.
func (e *expander) Read(p []byte) (int, error) {
	if len(e.output) == 0 && e.resume != nil {
		var running bool
		if e.output, running = e.resume(); !running {
			e.resume, e.input, e.broken = nil, nil, true
		}
	}
	n := copy(p, e.output)
	e.output = e.output[n:]
	if e.out += int64(n); e.out > maxFreeBytes+maxRatio*e.in {
		return 0, errBomb
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (e *expander) close() {
	if e.resume != nil {
		e.stop()
	}
	if e.frames != nil {
		e.frames.Close()
	}
	*e = expander{}
}
