package stream

import (
	"math"
	"testing"
)

func TestWindow(t *testing.T) {
	const start = 1000
	for text, want := range map[string][2]uint64{
		"168688.905746001,168689": {168688905746001, 168689e9}, ",2s": {0, start + 2e9}, "1.5ms,": {start + 15e5, math.MaxUint64},
	} {
		var f Filter
		if err := f.Time.Set(text); err != nil {
			t.Fatal(err)
		}
		s := newSelector(f)
		if s.setStart(start); [2]uint64{s.from, s.to} != want {
			t.Errorf("%s: got %d to %d, want %v", text, s.from, s.to, want)
		}
	}
	for _, text := range []string{"5", "2,1", "x,", "-1s,", "1,2,3", "99999999999999,"} {
		if new(Window).Set(text) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
