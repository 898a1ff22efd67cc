package listing

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gouprobe/gouprobe/unwind"
)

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
