// Package records handles perf records in bulk, on their way from an engine to the file.
package records

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Clock stamps all records. Events can share a ring only if they share the clock.
const Clock = unix.CLOCK_MONOTONIC

// Now returns the time on [Clock].
func Now() uint64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(Clock, &ts)
	return uint64(ts.Nano())
}

// Span is whole records, in two parts where they wrap around a buffer's end.
// Records are made of eight-byte words, so no word is split.
type Span [2][]byte

// Len returns the number of bytes.
func (s Span) Len() int { return len(s[0]) + len(s[1]) }

// Word returns the eight bytes at an offset.
func (s Span) Word(at int) uint64 {
	if at < len(s[0]) {
		return binary.LittleEndian.Uint64(s[0][at:])
	}
	return binary.LittleEndian.Uint64(s[1][at-len(s[0]):])
}

// Header returns the type and the size of the record at an offset.
func (s Span) Header(at int) (kind uint32, size int) {
	w := s.Word(at)
	return uint32(w), max(int(w>>48), 8)
}

// Slice returns the bytes between two offsets.
func (s Span) Slice(from, to int) Span {
	n := len(s[0])
	return Span{s[0][min(from, n):min(to, n)], s[1][max(from-n, 0):max(to-n, 0)]}
}

// AppendTo appends the records to dst.
func (s Span) AppendTo(dst []byte) []byte { return append(append(dst, s[0]...), s[1]...) }

// Tally is what some records stand for.
type Tally struct {
	Samples, Lost uint64
	// Switches is how many of Samples are records of context switches, which are kept and dropped as samples are.
	Switches uint64
}

// Add adds u to t.
func (t *Tally) Add(u Tally) {
	t.Samples, t.Lost, t.Switches = t.Samples+u.Samples, t.Lost+u.Lost, t.Switches+u.Switches
}

// IsSwitch reports whether a type of record is that of a context switch.
func IsSwitch(kind uint32) bool {
	return kind == unix.PERF_RECORD_SWITCH || kind == unix.PERF_RECORD_SWITCH_CPU_WIDE
}

// Prefix returns the leading records that fit in limit bytes, and counts them.
// It only steps from header to header.
func (s Span) Prefix(limit int) (Span, Tally) {
	var t Tally
	at := 0
	for limit = min(limit, s.Len()); at < limit; {
		kind, size := s.Header(at)
		if at+size > limit {
			break
		}
		switch kind {
		case unix.PERF_RECORD_SAMPLE:
			t.Samples++
		case unix.PERF_RECORD_SWITCH, unix.PERF_RECORD_SWITCH_CPU_WIDE:
			t.Samples, t.Switches = t.Samples+1, t.Switches+1
		case unix.PERF_RECORD_LOST:
			t.Lost += s.Word(at + 16)
		}
		at += size
	}
	return s.Slice(0, at), t
}

// First returns the size of the first record, and its time if it is a sample or a switch.
func (s Span) First() (size int, time uint64) {
	kind, size := s.Header(0)
	if kind == unix.PERF_RECORD_SAMPLE || IsSwitch(kind) {
		time = s.Time()
	}
	return size, time
}

// Time returns the time of the first record. Samples must begin
// with their id, ip, task and time, and other records end in their task, time, CPU and id.
func (s Span) Time() uint64 {
	kind, size := s.Header(0)
	if kind == unix.PERF_RECORD_SAMPLE {
		return s.Word(32)
	}
	return s.Word(size - 24)
}
