package pair

import (
	"reflect"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

func TestStepsAreSmallAndHaveNoPointers(t *testing.T) {
	step := reflect.TypeFor[Step]()
	for _, f := range reflect.VisibleFields(step) {
		if f.Type.Kind() > reflect.Uint64 {
			t.Errorf("%s is a %v", f.Name, f.Type)
		}
	}
	if step.Size() > 96 {
		t.Errorf("a step has %d bytes", step.Size())
	}
}

// Pairing needs no record of perf's, where a hit tells all.
func TestStepsOfNestedCalls(t *testing.T) {
	p := New(stackwalk.New(nil, stackwalk.Options{}), nil)
	outer, inner := &Func{Label: 1, Returns: ReturnsInsn}, &Func{Label: 2, Returns: ReturnsInsn}
	for i, fn := range []*Func{outer, inner, inner, outer} {
		p.Advance(uint64(100*i*i), 0)
		h := &Hit{Thread: p.Running(1, 1), Func: fn}
		if i < 2 {
			p.EnterInOrder(h, nil, false)
		} else {
			p.LeaveInOrder(h)
		}
	}
	want := []Step{
		{Kind: KindEnter, Label: 1, Call: 1, Track: 1},
		{Kind: KindEnter, Label: 2, Call: 2, Track: 1, Parent: 1, Time: 100},
		{Kind: KindLeave, Label: 2, Call: 2, Time: 400, Timed: true, Self: 300},
		{Kind: KindLeave, Label: 1, Call: 1, Time: 900, Timed: true, Self: 600},
	}
	if got := p.Batch().Steps; !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
