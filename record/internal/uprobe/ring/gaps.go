package ring

import "github.com/gouprobe/gouprobe/record/internal/records"

// The kernel drops a record that does not fit, and says so only with the next one that does.
// But the reader of a ring can tell from how full it was that something may have been dropped.

// Gap is a time in which a ring may have dropped records.
type Gap struct{ From, To uint64 }

// ConsumeWatching is like [Ring.Consume]. It also reports whether the ring has come to
// lack room for a record of the largest size since the previous call, and when.
func (r *Ring) ConsumeWatching(s records.Span, largest int) (gap Gap, full bool) {
	// The records up to here were written before any was dropped.
	sure := max(len(r.data)-largest, 0)
	if unread := r.Peek(); unread.Len() > sure {
		before, _ := unread.Prefix(sure)
		gap.From = unread.Slice(before.Len(), unread.Len()).Time()
	} else {
		gap.From = s.Time() // in case it fills up just now
	}
	r.Consume(s)
	if full = s.Len()+r.Peek().Len() > sure; full {
		gap.To = records.Now()
	}
	return gap, full
}
