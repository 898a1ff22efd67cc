package table

import "testing"

func TestOnlyWhatTheProbesDominateIsToBeExcluded(t *testing.T) {
	const calls, us = 10_000, 1000
	for name, c := range map[string]struct {
		row
		advised bool
	}{
		"all probe":         {row{sums: sums{Total: 1.2 * us * calls, Self: 1.2 * us * calls}, P50: 1.2 * us, Max: 2 * us}, true},
		"on a busy CPU":     {row{sums: sums{Total: 3 * us * calls, Self: 3 * us * calls}, P50: 1.2 * us, Max: 4000 * us}, true},
		"a third is probe":  {row{sums: sums{Total: 3 * us * calls, Self: 3 * us * calls}, P50: 3 * us, Max: 4 * us}, false},
		"calls a slow one":  {row{sums: sums{Total: 50 * us * calls, Self: 1.2 * us * calls}, P50: 50 * us, Max: 60 * us}, false},
		"slow now and then": {row{sums: sums{Total: 20 * us * calls, Self: 20 * us * calls}, P50: 1.2 * us, Max: 200_000 * us}, false},
	} {
		r := &c.row
		r.Func, r.Calls, r.durations.count, r.Overhead, r.SelfOverhead = "f", calls, calls, us*calls, us*calls
		if _, remedy := (&tally{Functions: []*row{r}}).overheadNote(); (remedy == "--exclude f") != c.advised {
			t.Errorf("%s: the advice is %q", name, remedy)
		}
	}
}
