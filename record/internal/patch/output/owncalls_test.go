package output

import (
	"math"
	"testing"
)

func TestAChildHasRoutinesBeforeItsForkIsSeen(t *testing.T) {
	const parent, child, unpatched = 1, 2, 3
	c := ownCalls{areas: map[int][]ownArea{parent: {{0x1000, 0x2000, math.MaxUint64}}, unpatched: nil}}
	if !c.hasRoutinesAt(parent, 0x1800, 5) || !c.hasRoutinesAt(child, 0x1800, 5) || c.hasRoutinesAt(child, 0x2800, 5) || c.hasRoutinesAt(unpatched, 0x1800, 5) {
		t.Error("only the parent and its child have routines, and only in that area")
	}
}
