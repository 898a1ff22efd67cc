package perfdata

import (
	"errors"
	"io"
)

// streamBufferSize holds the largest record and the header after it.
const streamBufferSize = 256 << 10

// stream is a window on bytes that are read in order. Unlike bufio.Reader it
// is cheap enough to call twice per record, and it carries on after io.EOF.
type stream struct {
	reader io.Reader
	buffer []byte
	rest   []byte // the unread part of buffer, or of mapping
	offset int64  // of rest
	err    error  // other than the end

	// These are set by resetTo. While there is a mapping, it is used instead of reader.
	file    *io.SectionReader
	end     int64
	mapping *mapping
}

func newStream(reader io.Reader) *stream {
	return &stream{reader: reader, buffer: make([]byte, streamBufferSize)}
}

// resetTo makes the stream start afresh on a part of a file; m may be nil.
func (s *stream) resetTo(file *io.SectionReader, start, end int64, m *mapping) {
	*s = stream{reader: io.NewSectionReader(file, start, end-start), buffer: s.buffer, offset: start, file: file, end: end, mapping: m}
}

// has reports whether n bytes are available in rest. It waits for no more than n, and may move rest.
func (s *stream) has(n int) bool { return len(s.rest) >= n || s.fill(n) }

func (s *stream) fill(n int) bool {
	if s.mapping != nil {
		return s.remap(n)
	}
	if s.err != nil {
		return false
	}
	if cap(s.rest) < max(n, len(s.buffer)/4) {
		s.rest = s.buffer[:copy(s.buffer, s.rest)]
	}
	got, err := io.ReadAtLeast(s.reader, s.rest[len(s.rest):cap(s.rest)], n-len(s.rest))
	s.rest = s.rest[:len(s.rest)+got]
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		s.err = err
	}
	return err == nil
}

func (s *stream) remap(n int) bool {
	if s.offset+int64(len(s.rest)) == s.end {
		return false
	}
	var err error
	if s.rest, err = s.mapping.move(s.offset, s.end); err != nil {
		s.resetTo(s.file, s.offset, s.end, nil) // not every file system can map
		return s.fill(n)
	}
	return len(s.rest) >= n
}

// take consumes n bytes, which must be available. They are valid until the next call of has.
func (s *stream) take(n int) []byte {
	b := s.rest[:n:n]
	s.rest = s.rest[n:]
	s.offset += int64(n)
	return b
}

func (s *stream) Read(p []byte) (int, error) {
	if !s.has(1) {
		if s.err != nil {
			return 0, s.err
		}
		return 0, io.EOF
	}
	return copy(p, s.take(min(len(p), len(s.rest)))), nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
