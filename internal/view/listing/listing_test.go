package listing

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/unwind"
)

func TestFields(t *testing.T) {
	for list, want := range map[string]string{
		"time,comm": "comm,time", "+pid,-cpu,-period,-dso,-symoff": "comm,pid,tid,time,event,trace,ip,sym",
		"": "", "tme": "", "+pid,cpu": "", "pid,-cpu": "", "time,sym": "",
	} {
		f := DefaultFields
		if err := f.Set(list); (err != nil) != (want == "") || err == nil && f.String() != want {
			t.Errorf("%q: got %q and %v, want %q", list, &f, err, want)
		}
	}
}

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

func TestStackWriterAgainstPlainAppends(t *testing.T) {
	frame := func(b []byte, loc *unwind.Location, _ unwind.Frame) []byte { return fmt.Appendln(b, loc.Addr) }
	w, random := newStackWriter(Options{}, false, frame), rand.New(rand.NewPCG(1, 2))
	w.locations.Render = func(b []byte, loc *unwind.Location) []byte { return frame(b, loc, unwind.Frame{}) }
	stacks := []*unwind.Stack{nil}
	for range 3000 {
		s := &unwind.Stack{Loc: &unwind.Location{Addr: random.Uint64() >> random.IntN(64)}, Len: 1}
		if s.Caller = stacks[random.IntN(len(stacks))]; s.Caller != nil {
			s.Len += s.Caller.Len
		}
		stacks = append(stacks, s)
		s = stacks[1+random.IntN(len(stacks)-1)]
		got, _ := w.append(nil, s, random.IntN(20))
		var want []byte
		for ; s != nil; s = s.Caller {
			want = frame(want, s.Loc, unwind.Frame{})
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
	}
}
