package ring

import (
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Deduplicator removes the second copy of each sample and switch in a thread that has an event twice.
//
// That happens to a thread that inherits an event and is then found and given
// its own. The kernel writes both copies in a row, and they differ in their ids.
type Deduplicator struct {
	id, task uint64 // of the last sample kept
	event    int
}

// Filter appends to dst the records that are no duplicates. eventOf says
// which ids are of the same event.
func (d *Deduplicator) Filter(dst []byte, s records.Span, eventOf map[uint64]int) []byte {
	for at := 0; at < s.Len(); {
		kind, size := s.Header(at)
		keep := true
		if kind == unix.PERF_RECORD_SAMPLE || records.IsSwitch(kind) {
			next := Deduplicator{id: s.Word(at + 8), task: s.Word(at + 24)}
			if kind != unix.PERF_RECORD_SAMPLE {
				next = Deduplicator{id: s.Word(at + size - 8), task: s.Word(at + size - 32)}
			}
			next.event = eventOf[next.id]
			if keep = next.task != d.task || next.event != d.event || next.id == d.id; keep {
				*d = next
			}
		}
		if keep {
			dst = s.Slice(at, at+size).AppendTo(dst)
		}
		at += size
	}
	return dst
}
