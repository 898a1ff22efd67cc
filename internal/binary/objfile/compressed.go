package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	// A compressed section may expand to at most maxInflated bytes, and at most maxRatio times.
	// Real debug data grows 3 to 30 times.
	maxInflated = 4 << 30
	maxRatio    = 1000
	// inflateStep is the least that is inflated at a time.
	inflateStep = 128 << 10
)

// contents returns at least the first n bytes of a section, or all of a shorter
// one, decompressed. It returns nil if s is nil or is seen to be damaged.
func (f *File) contents(s *section, n uint64) []byte {
	raw := f.raw(s)
	var h elf.Chdr64
	switch {
	case raw == nil || uint64(len(raw)) != s.Size:
		return nil
	case s.has(elf.SHF_COMPRESSED):
		size, err := binary.Decode(raw, le, &h)
		if err != nil {
			return nil
		}
		raw = raw[size:]
	case strings.HasPrefix(s.name, ".zdebug") && len(raw) >= 12 && string(raw[:4]) == "ZLIB":
		h.Type, h.Size = uint32(elf.COMPRESS_ZLIB), binary.BigEndian.Uint64(raw[4:])
		raw = raw[12:]
	default:
		return raw
	}
	z := s.inflater.get(func() *inflater { return newInflater(elf.CompressionType(h.Type), raw, h.Size) })
	data, grew := z.inflate(n)
	if grew {
		f.evict(s)
	}
	return data
}

// evict takes a section's pages out of the process. Reading them brings them back.
func (f *File) evict(s *section) {
	if f.osFile != nil { // else the data is not a mapping
		_ = unix.Madvise(f.data[s.Off&^uint64(unix.Getpagesize()-1):s.Off+s.Size], unix.MADV_DONTNEED)
	}
}

// inflater decompresses a section as far as it is read. A stack often needs only
// the first units of the C library's DWARF, which is several megabytes in all.
type inflater struct {
	mu   sync.Mutex
	rest io.Reader // nil after the end, and after damage
	// data has its full capacity from the start, so that it never moves. Pages cost nothing until
	// they are written.
	data []byte
}

func newInflater(kind elf.CompressionType, packed []byte, size uint64) *inflater {
	if size > maxInflated || size > uint64(len(packed))*maxRatio+1<<20 {
		return new(inflater)
	}
	var r io.Reader
	var err error
	switch kind {
	case elf.COMPRESS_ZLIB:
		r, err = zlib.NewReader(bytes.NewReader(packed))
	case elf.COMPRESS_ZSTD: // without concurrency it starts no goroutine, and needs no Close
		r, err = zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	}
	if r == nil || err != nil {
		return new(inflater)
	}
	return &inflater{rest: r, data: make([]byte, 0, size)}
}

// inflate returns at least the first n bytes, or all, and whether that took any work.
func (z *inflater) inflate(n uint64) (data []byte, grew bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	have, size := uint64(len(z.data)), uint64(cap(z.data))
	if grew = z.rest != nil && n > have; grew {
		more := z.data[:min(max(n, have+inflateStep), size)]
		_, err := io.ReadFull(z.rest, more[have:])
		switch {
		case err == nil && len(more) < cap(more):
			z.data = more
		case err == nil && endsCleanly(z.rest):
			z.rest, z.data = nil, more
		default:
			z.rest, z.data = nil, nil
		}
	}
	return slices.Clip(z.data), grew
}

// endsCleanly reads on at the end of a stream, which is where its checksum is verified.
func endsCleanly(r io.Reader) bool {
	_, err := io.ReadFull(r, make([]byte, 1))
	return err == io.EOF
}
