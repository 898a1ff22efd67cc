package cost

import "testing"

func TestBothClocksAreMeasured(t *testing.T) {
	for _, tsc := range []bool{true, false} {
		hit, ok := OfHit(tsc)
		if t.Log(hit); !ok || hit <= 0 {
			t.Errorf("with tsc %v, a hit takes %v (%v)", tsc, hit, ok)
		}
	}
}
