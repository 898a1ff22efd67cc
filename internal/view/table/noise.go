package table

import (
	"math"
	"math/bits"

	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// verdict says whether the spread of the durations can explain a change. The level of each test is 99%.
type verdict string

const (
	verdictChanged verdict = "changed"
	verdictNoise   verdict = "noise"
	verdictTooFew  verdict = "too_few"
)

const (
	maxBatches = 16
	minBatches = 5
	// tail is how often a true percentile may lie beyond each end of its interval.
	tail = 0.005
	// clockStep is how many ns two readings of one duration can be apart: some CPUs count time in steps of 10 ns.
	clockStep = 20
	sizeBits  = 4 // durations have 1<<sizeBits sizes to a power of two
)

// student holds the 99.5th percentile of Student's t, for minBatches to maxBatches batches.
var student = [maxBatches - minBatches + 1]float64{4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169, 3.106, 3.055, 3.012, 2.977, 2.947}

// batches sums values in runs of equal length, which doubles as more values come. Calls that follow each
// other share the state of the caches and of the machine, so they are no independent samples. Long runs nearly are.
type batches struct {
	sums   [maxBatches]float64
	count  uint64
	halved uint // a run has 1<<halved values
}

func (b *batches) add(v uint64) {
	if b.count>>b.halved == maxBatches {
		halve(&b.sums)
		b.halved++
	}
	b.sums[b.count>>b.halved] += float64(v)
	b.count++
}

// halve merges each two runs.
func halve[T uint32 | float64](runs *[maxBatches]T) {
	var merged [maxBatches]T
	for i, sum := range runs {
		merged[i/2] += sum
	}
	*runs = merged
}

// variance estimates that of the sum of all values, and returns the number of runs. The last may be short.
func (b *batches) variance() (variance float64, runs int) {
	length, total := uint64(1)<<b.halved, 0.0
	if runs = int((b.count + length - 1) / length); runs < 2 {
		return 0, runs
	}
	for _, sum := range b.sums {
		total += sum
	}
	for i, sum := range b.sums[:runs] {
		miss := sum - total*float64(min(length, b.count-uint64(i)*length))/float64(b.count)
		variance += miss * miss
	}
	return variance * float64(runs) / float64(runs-1), runs
}

// sizes counts the durations of each size in each run, which shows how a percentile drifts.
type sizes struct {
	runs   batches               // only their lengths matter
	counts []*[maxBatches]uint32 // by sizeOf
}

func sizeOf(dur uint64) int {
	shift := max(bits.Len64(dur)-1-sizeBits, 0)
	return shift<<sizeBits + int(dur>>shift)
}

func (s *sizes) add(dur uint64) {
	halved, size := s.runs.halved, sizeOf(dur)
	if s.runs.add(0); s.runs.halved > halved {
		for _, counts := range s.counts {
			if counts != nil {
				halve(counts)
			}
		}
	}
	for size >= len(s.counts) {
		s.counts = append(s.counts, nil)
	}
	if s.counts[size] == nil {
		s.counts[size] = new([maxBatches]uint32)
	}
	s.counts[size][(s.runs.count-1)>>s.runs.halved]++
}

// drift returns by how many ranks the number of durations below dur is uncertain. There must be minBatches runs.
func (s *sizes) drift(dur uint64) (ranks float64) {
	below, own := s.runs, sizeOf(dur)
	for size, counts := range s.counts[:own+1] {
		if counts != nil {
			for run, n := range counts {
				below.sums[run] += float64(n)
			}
		}
		if size >= own-1 { // dur is between these two bounds
			variance, runs := below.variance()
			ranks = max(ranks, student[runs-minBatches]*math.Sqrt(variance))
		}
	}
	return ranks
}

// spread holds what is needed to judge each figure of a row.
type spread struct {
	total, self, offCPU, blocked, preempted batches
	durations                               sizes
}

// add takes a call that has been added to its row. A recursion is one term of the total.
func (s *spread) add(c *stream.Call, call *openCall) {
	if c.Timed {
		s.durations.add(c.Dur)
	}
	if c.Timed || c.Folded {
		s.self.add(c.Self)
	}
	if t := call.counted; call.around == nil && (c.Timed || t.dur > 0) {
		s.total.add(t.dur)
		s.offCPU.add(t.blocked + t.preempted)
		s.blocked.add(t.blocked)
		s.preempted.add(t.preempted)
	}
}

func (s *spread) of(f figure) *batches {
	switch f.name {
	case keySelf:
		return &s.self
	case keyOffCPU:
		return &s.offCPU
	case keyBlocked:
		return &s.blocked
	case keyPreempted:
		return &s.preempted
	}
	return &s.total
}

// judge compares a figure that both rows have.
func judge(f figure, before, after *row) verdict {
	distance := math.Abs(float64(f.of(after)) - float64(f.of(before)))
	switch f.kind {
	case kindCount: // it is exact
		return verdictOf(distance > 0)
	case kindExtreme: // it is one call
		return verdictTooFew
	case kindPercentile:
		share := 0.5
		if f.name == keyP99 {
			share = 0.99
		}
		return judgePercentile(share, before, after)
	}
	return judgeSum(distance, before.spread.of(f), after.spread.of(f))
}

func verdictOf(changed bool) verdict {
	if changed {
		return verdictChanged
	}
	return verdictNoise
}

// judgeSum is Welch's t-test, with the degrees of freedom of the side that has fewer.
func judgeSum(distance float64, before, after *batches) verdict {
	varianceBefore, runsBefore := before.variance()
	varianceAfter, runsAfter := after.variance()
	runs := min(runsBefore, runsAfter)
	if runs < minBatches {
		return verdictTooFew
	}
	return verdictOf(distance > student[runs-minBatches]*math.Sqrt(varianceBefore+varianceAfter))
}

// judgePercentile tests whether the confidence intervals of a percentile are apart.
func judgePercentile(share float64, before, after *row) verdict {
	lowBefore, highBefore, okBefore := before.interval(share)
	lowAfter, highAfter, okAfter := after.interval(share)
	if !okBefore || !okAfter {
		return verdictTooFew
	}
	return verdictOf(highBefore+clockStep < lowAfter || highAfter+clockStep < lowBefore)
}

// interval returns two of the durations between which the true percentile lies, whatever their distribution.
// It is the one for independent samples, or a wider one if the percentile drifts.
func (r *row) interval(share float64) (low, high uint64, ok bool) {
	h := &r.durations
	from, fromTop := safeRank(h.count, share), safeRank(h.count, 1-share)
	if from == 0 || fromTop == 0 {
		return 0, 0, false
	}
	rank := math.Ceil(share * float64(h.count))
	drift := r.spread.durations.drift(h.nth(uint64(rank)))
	low = h.nth(min(from, uint64(max(rank-drift, 1))))
	high = h.nth(max(h.count+1-fromTop, min(uint64(rank+drift), h.count)))
	return low - h.slack(low), high + h.slack(high), true
}

// safeRank returns the greatest rank among n values that is above the true percentile with a probability
// of at most tail, or 0 if none is. The number of values below that percentile is binomial.
func safeRank(n uint64, share float64) uint64 {
	logFactorial := func(k uint64) float64 {
		v, _ := math.Lgamma(float64(k + 1))
		return v
	}
	const deviations = 8 // what is further from the mean has no weight
	mean := float64(n) * share
	k, below := uint64(max(mean-deviations*(math.Sqrt(mean*(1-share))+1), 0)), 0.0
	for ; k < n; k++ {
		below += math.Exp(logFactorial(n) - logFactorial(k) - logFactorial(n-k) + float64(k)*math.Log(share) + float64(n-k)*math.Log1p(-share))
		if below > tail {
			break
		}
	}
	return k
}
