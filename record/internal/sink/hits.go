package sink

import (
	"slices"

	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// The methods here are for an engine that has a buffer for each thread, not for each CPU.
// Their records stay in the order in which they are given. None keeps its argument.

// noCPU stands for the CPU of those records.
const noCPU = -1

// Bounds returns Options.MaxSize and Options.KeepLast.
func (s *Sink) Bounds() (maxSize, keepLast int64) { return s.opts.MaxSize, s.opts.KeepLast }

// DumpAtRounds makes Dump wait for the end of a round, or for Close. Only then are the hits of
// all threads in, up to the same time.
func (s *Sink) DumpAtRounds() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight != nil {
		s.flight.dumpsAtRounds = true
	}
}

// SidebandInOrder is like Sideband, but the record also stays behind the samples of its round that came before it.
func (s *Sink) SidebandInOrder(record []byte) {
	record = slices.Clone(record)
	if s.flight == nil {
		s.Sideband(record)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flight.add(flightRun{cpu: noCPU, records: record, kind: sidebandRun})
}

// Loss takes the record of hits that were dropped for want of room. It stays when older samples are dropped.
func (s *Sink) Loss(record []byte, count uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight == nil {
		s.samples(noCPU, records.Span{record}, records.Tally{Lost: count})
		return
	}
	s.counts.Lost += count
	s.flight.add(flightRun{cpu: noCPU, records: slices.Clone(record), kind: sidebandRun})
}

// Hits takes samples of one thread, one for each hit.
func (s *Sink) Hits(samples []byte, hits int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hits(samples, hits); s.flight != nil {
		s.fit() // one round can hold many times the limit
	}
}

// Block takes one sample that holds a block of hits. It is kept or left out as a whole.
func (s *Sink) Block(sample []byte, hits int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight != nil {
		s.flight.add(flightRun{cpu: noCPU, records: slices.Clone(sample), samples: uint64(hits), kind: blockRun})
		s.fit()
		return
	}
	before := s.counts.Samples
	s.hits(sample, hits)
	s.counts.Packed = s.counts.Packed || s.counts.Samples > before
}

func (s *Sink) hits(samples []byte, hits int) {
	// The writer's size leaves out what it has not compressed yet, which is less than this.
	const unflushed = 2 << 20
	if s.opts.Compress && s.opts.MaxSize > 0 && s.room() < unflushed {
		s.do((*perfdata.Writer).Flush)
	}
	s.samples(noCPU, records.Span{samples}, records.Tally{Samples: uint64(hits)})
}
