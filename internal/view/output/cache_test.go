package output

import (
	"fmt"
	"strings"
	"testing"
)

func TestCacheIsBounded(t *testing.T) {
	text := func(key int) string { return strings.Repeat(fmt.Sprint(key), 1000) }
	renders := 0
	c := Cache[int]{Render: func(dst []byte, key int) []byte {
		renders++
		return append(dst, text(key)...)
	}}
	const keys = 10_000
	for key := range keys {
		for range 2 {
			if got := c.Append([]byte(">"), key, key/3); string(got) != ">"+text(key) {
				t.Fatalf("key %d: got %.20s", key, got)
			}
		}
	}
	if renders != keys || len(c.texts) > cacheBytes/1000 {
		t.Errorf("%d renders and %d entries for %d keys", renders, len(c.texts), keys)
	}
}
