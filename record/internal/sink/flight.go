package sink

import (
	"slices"

	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// flight holds the latest rounds in memory. Only samples are ever dropped:
// the mappings and names of old rounds are needed to read the new ones.
type flight struct {
	limit   int64
	size    int64
	rounds  []*flightRound // oldest first
	current flightRound
	// Once the file has samples, those that are dropped leave a gap in it.
	gaps   map[int]uint64 // samples dropped since the last dump, by CPU; nil before the first
	gapEnd uint64         // the time of the last of them

	dumpsAtRounds bool          // see [Sink.DumpAtRounds]
	dumped        chan struct{} // closed at the next dump; nil if nobody waits for it
}

type flightRound struct {
	sideband []byte
	runs     []flightRun
}

// flightRun is what one CPU or one thread gave.
type flightRun struct {
	cpu     int
	records []byte
	samples uint64
	kind    runKind
}

type runKind uint8

const (
	samplesRun  runKind = iota
	blockRun            // one sample that holds many hits
	sidebandRun         // it is never dropped
)

func (f *flight) add(run flightRun) {
	f.current.runs = append(f.current.runs, run)
	f.size += int64(len(run.records))
}

func (f *flight) addSideband(record []byte) {
	f.current.sideband = append(f.current.sideband, record...)
	f.size += int64(len(record))
}

func (f *flight) addSamples(cpu int, span records.Span, tally records.Tally) {
	f.add(flightRun{cpu: cpu, records: span.AppendTo(make([]byte, 0, span.Len())), samples: tally.Samples})
}

func (s *Sink) finishFlightRound() {
	f := s.flight
	if round := f.current; len(round.sideband)+len(round.runs) > 0 {
		f.rounds, f.current = append(f.rounds, &round), flightRound{}
	}
	if s.fit(); f.dumped != nil {
		s.dump()
	}
}

// fit drops the oldest samples until the rest are within the limit.
func (s *Sink) fit() {
	f := s.flight
	for len(f.rounds) > 0 && !s.trim(f.rounds[0]) {
		s.retire()
	}
	s.trim(&f.current)
}

// trim drops a round's samples, the earliest first, until the rest fit. It
// reports whether they do.
func (s *Sink) trim(round *flightRound) bool {
	f := s.flight
	for f.size > f.limit {
		first, firstSize, firstTime := round.earliest()
		if first == nil {
			return false
		}
		_, tally := records.Span{first.records}.Prefix(firstSize)
		if first.kind == blockRun {
			tally.Samples = first.samples
		}
		first.records = first.records[firstSize:]
		first.samples -= tally.Samples
		f.size -= int64(firstSize)
		s.counts.Omitted += tally.Samples
		if f.gaps != nil {
			f.gaps[first.cpu] += tally.Samples + tally.Lost
			f.gapEnd = max(f.gapEnd, firstTime)
		}
		if len(first.records) == 0 {
			round.runs = slices.DeleteFunc(round.runs, func(run flightRun) bool { return len(run.records) == 0 })
		}
	}
	return true
}

// earliest returns the run that starts with the round's earliest sample, or nil, and that sample's size and time.
func (r *flightRound) earliest() (first *flightRun, firstSize int, firstTime uint64) {
	for i := range r.runs {
		if run := &r.runs[i]; len(run.records) > 0 && run.kind != sidebandRun {
			if size, time := (records.Span{run.records}).First(); first == nil || time < firstTime {
				first, firstSize, firstTime = run, size, time
			}
		}
	}
	return first, firstSize, firstTime
}

// retire moves what is left of the oldest round to the file.
func (s *Sink) retire() {
	f := s.flight
	round := f.rounds[0]
	f.rounds[0], f.rounds = nil, f.rounds[1:]
	parts := [][]byte{round.sideband}
	size, samples := len(round.sideband), uint64(0)
	for _, run := range round.runs {
		parts = append(parts, run.records)
		size, samples = size+len(run.records), samples+run.samples
		s.counts.Packed = s.counts.Packed || run.kind == blockRun && run.samples > 0
	}
	if f.size -= int64(size); size == 0 {
		return
	}
	if s.do(func(w *perfdata.Writer) error { return w.WriteRaw(parts...) }) {
		s.counts.Samples += samples
	} else {
		s.counts.Omitted += samples
	}
	s.do((*perfdata.Writer).FinishRound)
}

// endOfGap returns the time for the record of the samples that were dropped since the last dump.
func (f *flight) endOfGap(cpu int) uint64 {
	if cpu != noCPU {
		return f.gapEnd
	}
	// A reader cannot tell whose hits are missing, so the record must precede those of all threads.
	// Only neighbouring rounds overlap in time.
	end := f.gapEnd
	for _, round := range f.rounds[:min(2, len(f.rounds))] {
		if first, _, time := round.earliest(); first != nil {
			end = min(end, time)
		}
	}
	return end
}

// Discard drops the samples that are kept in memory, so that the file ends with the last dump.
func (s *Sink) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.flight; f != nil {
		for _, round := range append(f.rounds, &f.current) {
			for _, run := range round.runs {
				s.counts.Omitted += run.samples
			}
		}
		s.flight = &flight{limit: f.limit}
	}
}

// Dump writes the samples that are kept in memory, if any.
func (s *Sink) Dump() {
	s.mu.Lock()
	f := s.flight
	if f == nil || s.closed || !f.dumpsAtRounds {
		s.dump()
		s.mu.Unlock()
		return
	}
	if f.dumped == nil {
		f.dumped = make(chan struct{})
	}
	dumped := f.dumped
	s.mu.Unlock()
	<-dumped
}

func (s *Sink) dump() {
	f := s.flight
	if f == nil || s.closed {
		return
	}
	for cpu, count := range f.gaps {
		s.writeLost(cpu, f.endOfGap(cpu), count)
	}
	f.gaps = map[int]uint64{}
	for len(f.rounds) > 0 {
		s.retire()
	}
	if s.do((*perfdata.Writer).Flush); f.dumped != nil {
		close(f.dumped)
		f.dumped = nil
	}
}
