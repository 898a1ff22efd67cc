package listing

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/gouprobe/gouprobe/internal/view/output"
)

func TestSpoolKeepsTextsApart(t *testing.T) {
	var (
		s     spool
		texts [5]spooled
		want  [len(texts)][]byte
	)
	defer s.close()
	random := rand.NewChaCha8([32]byte{})
	for s.size < 2*spoolMemory || s.held < 1<<20 {
		i, piece := random.Uint64()%uint64(len(texts)), make([]byte, random.Uint64()%5000)
		_, _ = random.Read(piece)
		want[i] = append(want[i], piece...)
		if err := s.add(&texts[i], piece); err != nil {
			t.Fatal(err)
		}
	}
	for i := range texts {
		var got []byte
		err := s.replay(&texts[i], func(piece []byte) error {
			if got = append(got, piece...); len(piece) > output.ChunkSize+5000 {
				t.Errorf("a piece has %d bytes", len(piece))
			}
			return nil
		})
		if err != nil || !bytes.Equal(got, want[i]) {
			t.Errorf("text %d: got %d bytes and %v, want %d", i, len(got), err, len(want[i]))
		}
	}
}
