// Package timeheap merges sources that are each in the order of time. It is asked once for each record of a
// recording, so it compares plain numbers where container/heap would call methods through an interface.
package timeheap

import "math"

// Heap orders sources by the time of their next record, and those of equal time as they were pushed.
// The zero value is empty.
type Heap[T any] struct {
	entries []entry[T]
	pushed  uint64
}

type entry[T any] struct {
	key
	source T
}

type key struct{ time, number uint64 }

func (k key) before(other key) bool {
	return k.time < other.time || k.time == other.time && k.number < other.number
}

// Len returns the number of sources.
func (h *Heap[T]) Len() int { return len(h.entries) }

// All yields the sources, in no particular order.
func (h *Heap[T]) All(yield func(T) bool) {
	for _, e := range h.entries {
		if !yield(e.source) {
			return
		}
	}
}

// Push adds a source.
func (h *Heap[T]) Push(source T, time uint64) {
	h.pushed++
	i, e := len(h.entries), entry[T]{key{time, h.pushed}, source}
	for h.entries = append(h.entries, e); i > 0 && e.before(h.entries[(i-1)/2].key); i = (i - 1) / 2 {
		h.entries[i] = h.entries[(i-1)/2]
	}
	h.entries[i] = e
}

// First returns the first source. There must be one.
func (h *Heap[T]) First() T { return h.entries[0].source }

// Due reports whether there is a source whose time is not after limit.
func (h *Heap[T]) Due(limit uint64) bool { return len(h.entries) > 0 && h.entries[0].time <= limit }

// SecondTime returns the time of the source that follows the first, or the highest time if there is none.
func (h *Heap[T]) SecondTime() uint64 {
	time := uint64(math.MaxUint64)
	for i := 1; i < min(3, len(h.entries)); i++ {
		time = min(time, h.entries[i].time)
	}
	return time
}

// Delay gives the first source a new time.
func (h *Heap[T]) Delay(time uint64) {
	if h.entries[0].time = time; len(h.entries) > 1 {
		h.siftDown()
	}
}

// Pop removes the first source.
func (h *Heap[T]) Pop() {
	last := len(h.entries) - 1
	h.entries[0], h.entries[last] = h.entries[last], entry[T]{}
	h.entries = h.entries[:last]
	h.siftDown()
}

func (h *Heap[T]) siftDown() {
	all := h.entries
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(all) && all[child+1].before(all[child].key) {
			child++
		}
		if child >= len(all) || !all[child].before(all[i].key) {
			return
		}
		all[i], all[child], i = all[child], all[i], child
	}
}
