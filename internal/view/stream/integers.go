package stream

import "github.com/gouprobe/gouprobe/internal/schema/value"

// Integers is a faster way to the present event's arguments or results, for a view that formats them on another
// goroutine; see [decode.Batch.Integers]. The data is valid as long as the event. If ok is false, ask the event.
func (s *Stream) Integers() (d *value.Integers, data []byte, ok bool) {
	if s.decoder == nil {
		return nil, nil, false
	}
	return s.decoder.Batch().Integers()
}
