package output

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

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
