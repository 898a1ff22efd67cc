package scope

// items is a list that grows and shrinks in chunks. Growing a slice to this size would leave several times
// as much garbage.
type items struct {
	chunks []*[chunkItems]item
	len    int
}

const chunkItems = 1 << 10

func (l *items) at(i int) *item { return &l.chunks[i/chunkItems][i%chunkItems] }

// push appends a zero item.
func (l *items) push() *item {
	if l.len == len(l.chunks)*chunkItems {
		l.chunks = append(l.chunks, new([chunkItems]item))
	}
	l.len++
	it := l.at(l.len - 1)
	*it = item{}
	return it
}

// trim frees the chunks that a number of items does not need.
func (l *items) trim(room int) {
	if needed := room/chunkItems + 1; needed < len(l.chunks) {
		clear(l.chunks[needed:])
		l.chunks = l.chunks[:needed]
	}
}
