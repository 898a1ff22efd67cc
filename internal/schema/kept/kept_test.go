package kept

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestStepsComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e Encoder
		var d Decoder
		for range 2 {
			thread, label, frame := rapid.Make[Thread]().Draw(t, "thread"), rapid.Make[Label]().Draw(t, "label"), rapid.Make[Frame]().Draw(t, "frame")
			frame.Caller = 0
			steps := rapid.SliceOfN(rapid.Make[Step](), 1, 5).Draw(t, "steps")
			for i := range steps {
				s := &steps[i]
				s.Thread, s.Label, s.Frame, s.Values = e.Thread(thread), e.Label(label), e.AddFrame(frame), append([]byte{}, s.Values...)
				e.Add(s)
			}
			if complete, gap, err := d.AddPiece(e.Finish()[0]); !complete || gap || err != nil {
				t.Fatal(complete, gap, err)
			}
			for _, want := range steps {
				if !d.Next() || !reflect.DeepEqual(d.Step, want) || d.Threads[want.Thread] != thread || d.Labels[want.Label] != label || d.Frames[want.Frame] != frame {
					t.Fatalf("got %+v, want %+v", d.Step, want)
				}
			}
			if d.Next() || d.Err() != nil {
				t.Fatal("the block does not end:", d.Err())
			}
		}
	})
}

func TestALargeBlockNeedsAllItsPieces(t *testing.T) {
	noise := uint64(1)
	var e Encoder
	block := func() [][]byte {
		for range 30_000 {
			noise *= 0x9e3779b97f4a7c15
			e.Add(&Step{Self: noise})
		}
		return e.Finish()
	}
	first, second := block(), block()
	if len(first) < 3 {
		t.Fatalf("only %d pieces", len(first))
	}
	var d Decoder
	for _, piece := range first[1:] {
		if complete, _, err := d.AddPiece(piece); complete || err != nil {
			t.Fatal(complete, err)
		}
	}
	for i, piece := range second {
		last := i == len(second)-1
		if complete, gap, err := d.AddPiece(piece); complete != last || gap != last || err != nil {
			t.Fatal(i, complete, gap, err)
		}
	}
	steps := 0
	for ; d.Next(); steps++ {
	}
	if steps != 30_000 || d.Step.Self != noise {
		t.Errorf("%d steps, the last %+v", steps, d.Step)
	}
}
