package clock

import (
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

func TestCounterFollowsTheKernelsClock(t *testing.T) {
	if !HasTSC() {
		testenv.Missing(t, "the kernel does not trust the time stamp counter")
	}
	const slack = uint64(time.Millisecond)
	c := New(true)
	var previous uint64
	for range 5 {
		c.Adjust()
		before, now, after := records.Now(), c.Now(), records.Now()
		if now+slack < before || now > after+slack || now < previous {
			t.Fatalf("the time is %d, between readings of %d and %d, and after %d", now, before, after, previous)
		}
		previous = now
		time.Sleep(interval / 2)
	}
}
