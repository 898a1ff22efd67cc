package output

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

func TestPaddingIsAsInFmt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, width := rapid.IntMin(0).Draw(t, "n"), rapid.IntRange(0, 40).Draw(t, "width")
		got := AppendPaddedDuration(AppendSpaces(AppendInt(nil, n, width), width), uint64(n), width)
		if want := fmt.Sprintf("%*d%*s%*s", width, n, width, "", width, AppendDuration(nil, uint64(n))); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestDurationsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ns := rapid.Uint64Max(1e15).Draw(t, "ns")
		for text, tolerance := range map[string]uint64{string(AppendDuration(nil, ns)): ns / 1000, Duration(ns): ns / 199} {
			d, err := time.ParseDuration(text)
			if err != nil || (d-time.Duration(ns)).Abs() > time.Duration(tolerance) {
				t.Fatalf("%d ns is shown as %s: %v", ns, text, err)
			}
		}
	})
	for ns, want := range map[uint64]string{999: "999ns", 9996: "10.0us", 999_600: "1.00ms", 5e12: "5000s"} {
		if got := Duration(ns); got != want {
			t.Errorf("%d ns: got %s, want %s", ns, got, want)
		}
	}
}

func TestBufferKeepsOrder(t *testing.T) {
	var got, want bytes.Buffer
	b := NewBuffer(&got)
	for i := range 300_000 {
		b.B = fmt.Appendln(b.B, i)
		_, _ = fmt.Fprintln(&want, i)
		if err := b.Spill(); err != nil {
			t.Fatal(err)
		}
	}
	if err := b.Close(); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("got %d bytes and %v, want %d", got.Len(), err, want.Len())
	}
}

// longestWrite is a bytes.Buffer that knows the size of its largest write.
type longestWrite struct {
	bytes.Buffer
	most int
}

func (w *longestWrite) Write(b []byte) (int, error) {
	w.most = max(w.most, len(b))
	return w.Buffer.Write(b)
}

func TestBufferExpandsShorthandInPieces(t *testing.T) {
	var (
		got   longestWrite
		want  bytes.Buffer
		texts Table[string]
	)
	b := NewBuffer(&got)
	b.Expand = func(dst, src []byte) (_, rest []byte) {
		for items := texts.Items(); len(src) > 0 && len(dst) < ChunkSize; src = src[1:] {
			dst = append(dst, items[src[0]]...)
		}
		return dst, src
	}
	const size = 20_000
	for i := range 250 {
		text := strings.Repeat(string(rune('a'+i%26)), size)
		want.WriteString(text)
		if b.B = append(b.B, byte(texts.Add(text))); i%40 == 0 {
			b.Flush()
		}
	}
	if err := b.Close(); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) || got.most > ChunkSize+size {
		t.Errorf("got %d bytes, up to %d at once, and %v; want %d", got.Len(), got.most, err, want.Len())
	}
}

func TestBufferReportsAFailedWrite(t *testing.T) {
	for _, chunks := range []int{1, 5} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		_ = r.Close()
		b := NewBuffer(w)
		for range chunks {
			b.B = append(b.B, make([]byte, ChunkSize)...)
			err = b.Spill()
		}
		if chunks > 1 && err == nil {
			t.Error("Spill lets the caller go on")
		}
		if err := b.Close(); err == nil || IgnoreClosedPipe(err) != nil {
			t.Errorf("after %d chunks: got %v, want a broken pipe", chunks, err)
		}
		_ = w.Close()
	}
}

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
