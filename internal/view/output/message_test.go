package output

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

func TestMessageIsAsInProtowire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		field := protowire.Number(rapid.IntRange(1, 5000).Draw(t, "field"))
		n, text := rapid.Uint64().Draw(t, "n"), strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "size"))
		want := protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n)
		for range 2 {
			want = protowire.AppendString(protowire.AppendTag(want, field, protowire.BytesType), text)
		}
		if got := (Message{}).Uint(field, n).Text(field, text).Bytes(field, []byte(text)); !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}

func TestMessageOfUnknownLength(t *testing.T) {
	for _, size := range []int{0, 1, 127, 128, 16383, 16384, 1 << 21} {
		contents := bytes.Repeat([]byte("abc"), size)[:size]
		m, start := Message("before").Begin(60)
		if !bytes.Equal(append(m, contents...).End(start), Message("before").Bytes(60, contents)) {
			t.Errorf("%d bytes come out wrong", size)
		}
	}
}
