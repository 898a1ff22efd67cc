package timeheap

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMergingIsAStableSort(t *testing.T) {
	type record struct {
		source int
		time   uint64
	}
	rapid.Check(t, func(t *rapid.T) {
		sources := rapid.SliceOf(rapid.SliceOfN(rapid.Uint64Range(0, 20), 1, 5)).Draw(t, "times")
		var h Heap[int]
		var got, want []record
		for i, times := range sources {
			slices.Sort(times)
			h.Push(i, times[0])
			for _, time := range times {
				want = append(want, record{i, time})
			}
		}
		slices.SortStableFunc(want, func(a, b record) int { return cmp.Compare(a.time, b.time) })
		for h.Due(math.MaxUint64) {
			i, second := h.First(), uint64(math.MaxUint64)
			for other := range h.All {
				if other != i {
					second = min(second, sources[other][0])
				}
			}
			time := sources[i][0]
			if h.SecondTime() != second || !h.Due(time) || time > 0 && h.Due(time-1) {
				t.Fatalf("the first two times are not %d and %d", time, second)
			}
			if got, sources[i] = append(got, record{i, time}), sources[i][1:]; len(sources[i]) == 0 {
				h.Pop()
			} else {
				h.Delay(sources[i][0])
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
