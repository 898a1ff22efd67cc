package table

import (
	"cmp"
	"slices"
)

// The ways in which a value can earn a row. The first is a maximum, and the others are sums.
const (
	byLongest = iota
	byTime
	byCount
	bySortKey // the sum that the rows are sorted by, if it is another
	merits
)

// candidate is a value that may get a row. Only a hash of it is kept: two values that share one both get a row.
type candidate struct {
	hash   uint64
	merits [merits]uint64
}

// census finds the values of one function or event that deserve a row, in bounded memory.
type census struct {
	candidates []candidate // in the order in which they came, which settles ties
	index      map[uint64]int32
	most       int // the most candidates that there have been at one time
	pruned     bool
}

// add counts an occurrence of a value, and reports whether that is a new candidate.
func (c *census) add(hash uint64, merit [merits]uint64) bool {
	i, ok := c.index[hash]
	if !ok {
		if c.index == nil {
			c.index = map[uint64]int32{}
		}
		c.index[hash] = int32(len(c.candidates))
		c.candidates = append(c.candidates, candidate{hash, merit})
		c.most = max(c.most, len(c.candidates))
		return true
	}
	have := &c.candidates[i].merits
	have[byLongest] = max(have[byLongest], merit[byLongest])
	for m := byLongest + 1; m < merits; m++ {
		have[m] += merit[m]
	}
	return false
}

// prune keeps the best n candidates by each merit. That is exact for the maximum. The sums of those that
// stay lose as much as the best that goes, as in the Misra-Gries summary, so that a value which comes late
// can catch up. No value with more than 1/n of a sum is then missing at the end.
func (c *census) prune(n int) {
	if len(c.candidates) <= n*merits {
		return
	}
	var cutoffs [merits]uint64
	column := make([]uint64, len(c.candidates))
	for m := range cutoffs {
		for i := range column {
			column[i] = c.candidates[i].merits[m]
		}
		slices.Sort(column)
		cutoffs[m] = column[len(column)-1-n]
	}
	var kept []candidate
	c.index, c.pruned = map[uint64]int32{}, true
	ties := n // where all are alike, some must stay
	for _, k := range c.candidates {
		stays := false
		for m, cutoff := range cutoffs {
			if stays = stays || k.merits[m] > cutoff; m != byLongest {
				k.merits[m] -= min(k.merits[m], cutoff)
			}
		}
		if !stays && ties > 0 && k.merits[byLongest] == cutoffs[byLongest] {
			stays, ties = true, ties-1
		}
		if stays {
			c.index[k.hash], kept = int32(len(kept)), append(kept, k)
		}
	}
	c.candidates = kept
}

// choose returns the hashes of n values. The merits take turns to name their best.
func (c *census) choose(n int) map[uint64]bool {
	var rankings [merits][]candidate
	for m := range rankings {
		rankings[m] = slices.Clone(c.candidates)
		slices.SortStableFunc(rankings[m], func(a, b candidate) int { return cmp.Compare(b.merits[m], a.merits[m]) })
	}
	least := [merits]uint64{byCount: 1} // what has no merit
	chosen := map[uint64]bool{}
	for place := range c.candidates {
		for m, ranking := range rankings {
			if k := ranking[place]; len(chosen) < n && k.merits[m] > least[m] {
				chosen[k.hash] = true
			}
		}
	}
	for _, k := range rankings[byCount] {
		if len(chosen) < n {
			chosen[k.hash] = true
		}
	}
	return chosen
}
