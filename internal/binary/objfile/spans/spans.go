// Package spans maps ranges of addresses, which may nest or overlap, to values.
package spans

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// maxNested bounds the search in a damaged file, where all ranges may lie inside each other.
const maxNested = 1024

// Map is filled by Add and then sorted. After that it is safe for concurrent use.
type Map[T any] struct{ list []span[T] }

type span[T any] struct {
	addr.Range
	outer int // the nearest span before this one that ends later, or -1
	value T
}

// Grow makes room for n more ranges.
func (m *Map[T]) Grow(n int) { m.list = slices.Grow(m.list, n) }

// Add maps each of the ranges to value.
func (m *Map[T]) Add(value T, ranges ...addr.Range) {
	for _, r := range ranges {
		m.list = append(m.list, span[T]{Range: r, value: value})
	}
}

// Sort prepares for the methods that search.
func (m *Map[T]) Sort() {
	list := m.list
	byStart := func(a, b span[T]) int { return cmp.Compare(a.Start, b.Start) }
	if !slices.IsSortedFunc(list, byStart) {
		slices.SortStableFunc(list, byStart)
	}
	// Find searches backwards. So among spans with the same start, the one that was added first
	// must come last.
	for first, i := 0, 1; i <= len(list); i++ {
		if i == len(list) || list[i].Start != list[first].Start {
			slices.Reverse(list[first:i])
			first = i
		}
	}
	for i := range list {
		outer := i - 1
		for outer >= 0 && list[outer].End <= list[i].End {
			outer = list[outer].outer
		}
		list[i].outer = outer
	}
}

func (m *Map[T]) after(v addr.Virt) int {
	return sort.Search(len(m.list), func(i int) bool { return m.list[i].Start > v })
}

// Find returns the value whose range holds v and starts last, or the zero value.
// Among equals the first added wins.
func (m *Map[T]) Find(v addr.Virt) (value T) {
	for i, depth := m.after(v)-1, 0; i >= 0 && depth < maxNested; i, depth = m.list[i].outer, depth+1 {
		if m.list[i].Contains(v) {
			return m.list[i].value
		}
	}
	return value
}

// Next returns the start of the first range that starts after v.
func (m *Map[T]) Next(v addr.Virt) (addr.Virt, bool) {
	if i := m.after(v); i < len(m.list) {
		return m.list[i].Start, true
	}
	return 0, false
}

// Gaps yields, in order, the stretches of all addresses that no range holds.
func (m *Map[T]) Gaps() iter.Seq[addr.Range] {
	return func(yield func(addr.Range) bool) {
		var covered addr.Virt
		for i := range m.list {
			s := &m.list[i]
			if covered < s.Start && !yield(addr.Range{Start: covered, End: s.Start}) {
				return
			}
			covered = max(covered, s.Start, s.End)
		}
		yield(addr.Range{Start: covered, End: ^addr.Virt(0)})
	}
}
