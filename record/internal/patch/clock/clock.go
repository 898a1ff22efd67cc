// Package clock turns the times in the records of stubs into those of the recording.
package clock

import (
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

func rdtsc() uint64

// HasTSC reports whether the CPU's time stamp counter runs evenly and alike on all CPUs.
// The kernel takes it off its list of clock sources when it finds otherwise (mark_tsc_unstable).
func HasTSC() bool {
	list, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource")
	return slices.Contains(strings.Fields(string(list)), "tsc")
}

// Clock follows records.Clock from readings of the time stamp counter. It never jumps:
// it makes up for an error by running a little faster or slower. It is not safe for concurrent use.
type Clock struct {
	// TSC says that the stubs read the counter. Otherwise they read records.Clock itself.
	TSC bool

	// Scale has the present rate, and where that began.
	packed.Scale

	previous reading // the latest of both clocks
}

// reading is one instant on both clocks.
type reading struct{ counts, ns uint64 }

// read takes the best of a few tries, since the thread may be interrupted between the clocks.
func read() (best reading) {
	shortest := uint64(math.MaxUint64)
	for range 8 {
		before, ns, after := rdtsc(), records.Now(), rdtsc()
		if after-before < shortest {
			shortest, best = after-before, reading{before + (after-before)/2, ns}
		}
	}
	return best
}

// New starts to measure the counter's rate.
func New(tsc bool) *Clock {
	if !tsc {
		return &Clock{Scale: packed.Scale{Rate: 1 << 32}}
	}
	return &Clock{TSC: true, previous: read()}
}

const (
	// A reading is right to about 100 ns, so these intervals give the rate to 1 part in 20,000, and in a million.
	firstInterval = 2 * time.Millisecond
	interval      = 100 * time.Millisecond
	// maxCorrection bounds the change of rate that makes up for an error.
	maxCorrection = 1e-4
)

// Adjust compares the clocks, if that is due. It must be called once before the other methods.
func (c *Clock) Adjust() {
	if !c.TSC {
		return
	}
	elapsed := time.Duration(records.Now() - c.previous.ns)
	if c.Rate == 0 {
		time.Sleep(firstInterval - elapsed)
	} else if elapsed < interval {
		return
	}
	now := read()
	rate := float64(now.ns-c.previous.ns) / float64(now.counts-c.previous.counts)
	if c.previous = now; c.Rate == 0 {
		c.Scale = packed.Scale{Counts: now.counts, NS: now.ns, Rate: uint64(rate * (1 << 32))}
		return
	}
	c.Counts, c.NS = now.counts, c.Time(now.counts)
	behind := float64(int64(now.ns-c.NS)) / float64(4*interval)
	c.Rate = uint64(rate * (1 + max(-maxCorrection, min(behind, maxCorrection))) * (1 << 32))
}

// Time converts a stub's time.
func (c *Clock) Time(counts uint64) uint64 {
	if counts < c.Counts {
		return c.NS - c.Duration(c.Counts-counts)
	}
	return c.NS + c.Duration(counts-c.Counts)
}

// Now returns the time that a stub's record would get.
func (c *Clock) Now() uint64 {
	if !c.TSC {
		return records.Now()
	}
	return c.Time(rdtsc())
}
