package ring

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

func switchRecord(id, task, time uint64) []byte {
	return record(unix.PERF_RECORD_SWITCH, task, time, 0, id)
}

func TestEveryDroppedRecordIsInAGap(t *testing.T) {
	const size, largest = 4096, 128
	random := rand.New(rand.NewPCG(1, 2))
	r := &Ring{meta: new(unix.PerfEventMmapPage), data: make([]byte, size)}
	var time uint64
	gaps := 0
	for range 500 {
		var firstDrop, lastSure uint64
		for range 1 + random.IntN(120) {
			time++
			b := switchRecord(1, 7, time)
			if random.IntN(4) == 0 {
				b = record(unix.PERF_RECORD_SAMPLE, append([]uint64{1, 0, 7, time}, make([]uint64, random.IntN(11))...)...)
			}
			if used := r.Peek().Len(); used+len(b) >= size { // as in perf_output_begin
				if firstDrop == 0 {
					firstDrop = time
				}
				continue
			} else if used <= size-largest {
				lastSure = time
			}
			for _, c := range b {
				r.data[r.meta.Data_head%size] = c
				r.meta.Data_head++
			}
		}
		span := r.Peek()
		gap, full := r.ConsumeWatching(span, largest)
		if full != (span.Len() > size-largest) || firstDrop != 0 && (!full || gap.From >= firstDrop) || full && gap.From != lastSure || r.Peek().Len() > 0 {
			t.Fatalf("with %d bytes, the last of them sure at %d and a drop at %d: %v, %+v", span.Len(), lastSure, firstDrop, full, gap)
		}
		if full {
			gaps++
		}
	}
	if gaps < 50 || gaps > 450 {
		t.Errorf("%d gaps", gaps)
	}
}
