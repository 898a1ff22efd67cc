package spans

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

func TestAgreesWithLinearSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var m Map[int]
		ranges := make([]addr.Range, random.IntN(12))
		for i := range ranges {
			start := addr.Virt(random.IntN(30))
			ranges[i] = addr.Range{Start: start, End: start + addr.Virt(random.IntN(12))}
			m.Add(i+1, ranges[i])
		}
		m.Sort()
		gaps := slices.Collect(m.Gaps())
		for v := range addr.Virt(45) {
			var want int
			var next addr.Virt
			for i, r := range ranges {
				if r.Contains(v) && (want == 0 || r.Start > ranges[want-1].Start) {
					want = i + 1
				}
				if r.Start > v && (next == 0 || r.Start < next) {
					next = r.Start
				}
			}
			gotNext, _ := m.Next(v)
			inGap := slices.ContainsFunc(gaps, func(r addr.Range) bool { return r.Contains(v) })
			if got := m.Find(v); got != want || gotNext != next || inGap != (want == 0) {
				t.Fatalf("%d in %v: found %d, want %d; next %d, want %d; gaps %v", v, ranges, got, want, gotNext, next, gaps)
			}
		}
	}
}

func TestOneRangeAroundMany(t *testing.T) {
	var m Map[string]
	m.Add("outer", addr.Range{End: 1 << 20})
	for v := addr.Virt(2); v < 4*maxNested; v += 2 {
		m.Add("inner", addr.Range{Start: v, End: v + 1})
	}
	m.Sort()
	if got := m.Find(1 << 19); got != "outer" {
		t.Errorf("found %q", got)
	}
}
