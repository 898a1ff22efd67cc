package output

import "sync"

// Table holds what the shorthand in a [Buffer] refers to by number. One goroutine adds to it while the other reads.
type Table[T any] struct {
	mu    sync.Mutex
	items []T
}

// Add returns the index of the new item, which is never 0. The item must not change afterwards.
func (t *Table[T]) Add(item T) uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = make([]T, 1)
	}
	t.items = append(t.items, item)
	return uint32(len(t.items) - 1)
}

// Items returns those so far.
func (t *Table[T]) Items() []T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.items
}
