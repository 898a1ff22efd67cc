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
	source io.Reader
	buffer []byte
	rest   []byte // the unread part of buffer
	offset int64  // of rest
	err    error  // other than the end
}

func newStream(source io.Reader) *stream {
	return &stream{source: source, buffer: make([]byte, streamBufferSize)}
}

// has reports whether n bytes are there. It waits for no more than that, and may move rest.
func (s *stream) has(n int) bool { return len(s.rest) >= n || s.fill(n) }

func (s *stream) fill(n int) bool {
	if s.err != nil {
		return false
	}
	if cap(s.rest) < max(n, len(s.buffer)/4) {
		s.rest = s.buffer[:copy(s.buffer, s.rest)]
	}
	got, err := io.ReadAtLeast(s.source, s.rest[len(s.rest):cap(s.rest)], n-len(s.rest))
	s.rest = s.rest[:len(s.rest)+got]
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		s.err = err
	}
	return err == nil
}

// take consumes n bytes that are there. They are valid until the next call of has.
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
