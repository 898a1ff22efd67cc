package output

const (
	cacheBytes    = 8 << 20
	cacheOverhead = 64 // what an entry costs beside its text
)

// Cache keeps the text that Render makes of each key. It starts afresh when it is full.
type Cache[K comparable] struct {
	Render func(dst []byte, key K) []byte

	texts  map[K]string
	size   int
	recent [1024]struct {
		key  K
		text string
		set  bool
	}
}

// Append appends the text of key. The hint saves hashing the key. It should always be the same for
// one key, and its low bits should differ between keys.
func (c *Cache[K]) Append(dst []byte, key K, hint int) []byte {
	slot := &c.recent[uint(hint)%uint(len(c.recent))]
	if slot.set && slot.key == key {
		return append(dst, slot.text...)
	}
	text, ok := c.texts[key]
	if !ok {
		start := len(dst)
		dst = c.Render(dst, key)
		text, dst = string(dst[start:]), dst[:start]
		if c.size += len(text) + cacheOverhead; c.texts == nil || c.size > cacheBytes {
			c.texts, c.size = map[K]string{}, len(text)
			clear(c.recent[:])
		}
		c.texts[key] = text
	}
	slot.key, slot.text, slot.set = key, text, true
	return append(dst, text...)
}
