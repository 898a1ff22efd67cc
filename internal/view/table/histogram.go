package table

import (
	"math/bits"
	"slices"
)

const (
	exactValues = 256
	stepBits    = 6
	steps       = 1 << stepBits // buckets to a power of two; a bucket's middle is within 1/128 of its values
)

// histogram holds durations in bounded memory. It keeps the first few exactly. Once there are more,
// it moves all into buckets.
type histogram struct {
	count, min, max uint64
	exact           []uint64
	// octaves[0] has the values below steps, and octaves[i] those from steps<<(i-1) to below steps<<i.
	octaves []*[steps]uint64
}

func (h *histogram) add(v uint64) {
	if h.count == 0 || v < h.min {
		h.min = v
	}
	h.max = max(h.max, v)
	if h.count++; h.count <= exactValues {
		h.exact = append(h.exact, v)
		return
	}
	for _, kept := range h.exact {
		h.addToBucket(kept)
	}
	h.exact = nil
	h.addToBucket(v)
}

// addAll is add for many values, in a tighter loop.
func (h *histogram) addAll(values []uint64) {
	for ; len(values) > 0 && h.count <= exactValues; values = values[1:] {
		h.add(values[0])
	}
	least, most, octaves := h.min, h.max, h.octaves
	for _, v := range values {
		least, most = min(least, v), max(most, v)
		if octave := bits.Len64(v >> stepBits); octave < len(octaves) && octaves[octave] != nil {
			octaves[octave][v>>(max(octave-1, 0)&63)%steps]++
		} else {
			h.addToBucket(v)
			octaves = h.octaves
		}
	}
	h.count, h.min, h.max = h.count+uint64(len(values)), least, most
}

func (h *histogram) addToBucket(v uint64) {
	octave := bits.Len64(v >> stepBits)
	for octave >= len(h.octaves) {
		h.octaves = append(h.octaves, nil)
	}
	if h.octaves[octave] == nil {
		h.octaves[octave] = new([steps]uint64)
	}
	h.octaves[octave][v>>max(octave-1, 0)%steps]++
}

// all yields each value, or the middle of its bucket, and how often it occurs, in rising order.
func (h *histogram) all(yield func(v, count uint64) bool) {
	slices.Sort(h.exact)
	for _, v := range h.exact {
		if !yield(v, 1) {
			return
		}
	}
	for octave, buckets := range h.octaves {
		if buckets == nil {
			continue
		}
		for step, count := range buckets {
			v := uint64(step)
			if octave > 0 {
				width := uint64(1) << (octave - 1)
				v = (steps+v)*width + width/2
			}
			if count > 0 && !yield(min(max(v, h.min), h.max), count) {
				return
			}
		}
	}
}

// percentile returns the least value that p percent of the values do not exceed.
func (h *histogram) percentile(p uint64) uint64 { return h.nth((h.count*p + 99) / 100) }

// nth returns the value of a rank, which counts from 1.
func (h *histogram) nth(rank uint64) uint64 {
	var seen uint64
	for v, count := range h.all {
		if seen += count; seen >= rank {
			return v
		}
	}
	return 0
}

// slack returns how far a value from nth can be from the true one.
func (h *histogram) slack(v uint64) uint64 {
	if h.count <= exactValues {
		return 0
	}
	return v / (2 * steps)
}

// bin counts the values from From to below To.
type bin struct {
	From  uint64 `json:"from_ns"`
	To    uint64 `json:"to_ns"`
	Count uint64 `json:"count"`
}

// bins returns exact counts between the powers of two, from the least value to the greatest.
func (h *histogram) bins() []bin {
	if h.count == 0 {
		return nil
	}
	first := bits.Len64(h.min)
	var bins []bin
	for n := first; n <= bits.Len64(h.max); n++ {
		bins = append(bins, bin{From: 1 << n >> 1, To: 1 << n})
	}
	for v, count := range h.all {
		bins[bits.Len64(v)-first].Count += count
	}
	return bins
}
