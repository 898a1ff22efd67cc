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

// packer makes compressed records. Each is a whole zstd frame with a checksum, so that damage stays
// within one record. Also, perf fails on a record that yields no bytes
// (perf_session__process_compressed_event).
type packer struct {
	encoder *zstd.Encoder
	size    int // how much input is likely to fit in a record
	record  []byte
}

func newPacker() (*packer, error) {
	e, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(maxFrame))
	return &packer{encoder: e, size: maxFrame}, err
}

// pack appends to dst the compressed form of whole records.
func (p *packer) pack(dst, records []byte) []byte {
	for len(records) > 0 {
		n := wholeRecords(records[:min(p.size, len(records))])
		if n == 0 {
			n = min(max(recordSize(records), headerSize), len(records))
		}
		switch {
		case p.compress(records[:n]):
			if len(p.record) < maxRecordSize/3 {
				p.size = min(2*p.size, maxFrame)
			}
		case n > maxRecordSize:
			p.size = max(n/2, maxRecordSize/2)
			continue
		default: // incompressible, and too large for the frame's overhead
			p.record = append(p.record[:0], records[:n]...)
		}
		dst, records = append(dst, p.record...), records[n:]
	}
	return dst
}

// compress reports whether b fits in one record.
func (p *packer) compress(b []byte) bool {
	p.record = sealRecord(p.encoder.EncodeAll(b, beginRecord(p.record, recordCompressed, 0)))
	return len(p.record) <= maxRecordSize
}

// unpacker expands compressed records. perf writes one endless frame and cuts it anywhere
// (zstd_compress_stream_to_records), with plain records between the pieces. The decoder only pulls
// its input, so it runs as a coroutine that pauses when a piece is used up.
type unpacker struct {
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
func (u *unpacker) feed(piece []byte, whole bool) {
	u.in += int64(len(piece))
	switch {
	case whole:
		u.output, u.err = u.expandFrame(piece)
	case u.broken && !bytes.HasPrefix(piece, []byte(zstdMagic)):
		u.err = errors.New("it continues a damaged one")
	default:
		if u.resume == nil {
			u.resume, u.stop = iter.Pull(u.expandStream)
		}
		u.piece = append(u.piece[:0], piece...)
		u.input, u.broken = u.piece, false
	}
}

func (u *unpacker) expandFrame(piece []byte) (b []byte, err error) {
	if u.frames == nil {
		u.frames, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
		if err != nil {
			return nil, err
		}
	}
	if u.frame, err = u.frames.DecodeAll(piece, u.frame[:0]); err != nil {
		return nil, err
	}
	return u.frame, nil
}

// expandStream yields output, and nil when it needs the next piece.
func (u *unpacker) expandStream(yield func([]byte) bool) {
	stopped := false
	pieces := readerFunc(func(p []byte) (int, error) {
		for len(u.input) == 0 {
			if stopped = stopped || !yield(nil); stopped {
				return 0, io.EOF
			}
		}
		n := copy(p, u.input)
		u.input = u.input[n:]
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
	u.err = err
}

// Read returns io.EOF at the end of each piece.
func (u *unpacker) Read(p []byte) (int, error) {
	if len(u.output) == 0 && u.resume != nil {
		var running bool
		if u.output, running = u.resume(); !running {
			u.resume, u.input, u.broken = nil, nil, true
		}
	}
	n := copy(p, u.output)
	u.output = u.output[n:]
	if u.out += int64(n); u.out > maxFreeBytes+maxRatio*u.in {
		return 0, errBomb
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (u *unpacker) close() {
	if u.resume != nil {
		u.stop()
	}
	if u.frames != nil {
		u.frames.Close()
	}
	*u = unpacker{}
}
