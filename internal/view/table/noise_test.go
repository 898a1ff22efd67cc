package table

import (
	"math"
	"math/rand/v2"
	"testing"
)

func rowOfDurations(n int, draw func() float64) *row {
	r := &row{spread: &spread{}}
	for range n {
		dur := uint64(draw())
		r.Calls, r.Total = r.Calls+1, r.Total+dur
		r.durations.add(dur)
		r.spread.total.add(dur)
		r.spread.durations.add(dur)
	}
	r.conclude(false)
	return r
}

func TestNoiseIsRarelyAChangeAndAChangeRarelyNoise(t *testing.T) {
	var random *rand.Rand
	var level float64
	for name, c := range map[string]struct {
		draw func() float64
		keys []string
	}{
		"skewed": {func() float64 { return 1e4 * math.Exp(random.NormFloat64()/2) }, []string{keyTotal, keyP50, keyP99}},
		"with outliers": {func() float64 {
			return 1e4*(1+random.Float64()) + 1e5*float64(random.IntN(500)/499)
		}, []string{keyTotal, keyP50}},
		"in phases": {func() float64 {
			level = 0.95*level + random.NormFloat64()
			return 1e5 + 3e3*level
		}, []string{keyTotal, keyP50}},
	} {
		const trials, calls = 200, 2000
		random, level = rand.New(rand.NewPCG(3, 4)), 0
		alarms, misses := map[string]int{}, map[string]int{}
		for range trials {
			before, same := rowOfDurations(calls, c.draw), rowOfDurations(calls, c.draw)
			slower := rowOfDurations(calls, func() float64 { return 2 * c.draw() })
			for _, key := range c.keys {
				f := Options{Sort: key}.sortFigure()
				if judge(f, before, same) != verdictNoise {
					alarms[key]++
				}
				if judge(f, before, slower) != verdictChanged {
					misses[key]++
				}
			}
		}
		for _, key := range c.keys {
			if alarms[key] > trials/40 || misses[key] > trials/20 {
				t.Errorf("%s, %s: %d false alarms and %d misses in %d trials", name, key, alarms[key], misses[key], trials)
			}
		}
	}
}

func TestTooFewCallsToTell(t *testing.T) {
	for key, least := range map[string]int{keyTotal: 5, keyP50: 8, keyP99: 528} {
		for calls, want := range map[int]verdict{least - 1: verdictTooFew, least: verdictChanged} {
			before, after := rowOfDurations(1000, func() float64 { return 100 }), rowOfDurations(calls, func() float64 { return 1e6 })
			if got := judge(Options{Sort: key}.sortFigure(), before, after); got != want {
				t.Errorf("%s of %d calls: %s", key, calls, got)
			}
		}
	}
}

// The ranks are those in tables of the sign test, at a two-sided level of 1%.
func TestRanksAroundTheMedian(t *testing.T) {
	for n, want := range map[uint64]uint64{7: 0, 8: 1, 12: 2, 20: 4, 50: 16, 100: 37} {
		if got := safeRank(n, 0.5); got != want {
			t.Errorf("of %d values: rank %d, want %d", n, got, want)
		}
	}
}
