package pair

import (
	"math/bits"
	"slices"
)

// Sum says that the steps of a call stand for several: those of a stretch that have the same function, the same
// stack and the same path of calls around them. The steps' durations and overheads are sums, and the last
// of the calls ends at the time of the leaving step.
type Sum struct {
	Durations []uint64 // of each call, if they were asked for
	calls     uint64
}

// Count returns how many calls s stands for. That is one if it is nil.
func (s *Sum) Count() uint64 {
	if s == nil {
		return 1
	}
	return s.calls
}

// SumOf returns what the entering step of a call stands for, or nil if that is one call.
// To keep steps small, its index takes the place of Waited, which only a call that is left has.
func (b *Batch) SumOf(s *Step) *Sum {
	if s.Kind != KindEnter || s.Waited == 0 {
		return nil
	}
	return &b.Sums[s.Waited-1]
}

// summer merges the calls of a stretch by their paths.
type summer struct {
	paths     []sumPath // the first stands for the call around the stretch
	durations []uint64
	// index has the paths by the hash of their keys, with linear probing. It is never cleared: a
	// place is in use only if the path that it names says so.
	index [2 * maxNested]uint16
}

// sumPath is the calls of one Sum.
type sumPath struct {
	dur, self, overhead, selfOverhead uint64
	end                               clock // of its last call

	key   uint32 // its upper half is the path around it
	calls uint32
	at    uint32 // where its next duration goes
	first uint16 // its first call
	place uint16 // in the index
	// follower is the path of the call after its latest one. Most likely that comes next again.
	follower uint16
	// These make a tree, with children in the order of their first calls. 0 is none.
	firstChild, lastChild, next uint16
}

// Sum takes a stretch, and makes the steps of one call for each [Sum].
func (p *Pairer) Sum(r *Run, s *Stretch, t *Thread, cost uint64, withDurations bool) {
	p.takeForSteps(r, s, t, cost)
	m, b := &p.summer, &p.batch
	m.merge(r, s, cost)
	var durations []uint64
	if withDurations {
		durations = m.sortDurations(r.calls[s.from:s.to])
	}
	for i := m.paths[0].firstChild; i != 0; {
		own := &m.paths[i]
		sum := Sum{calls: uint64(own.calls)}
		if withDurations {
			sum.Durations = durations[own.at-own.calls : own.at]
		}
		b.Sums = append(b.Sums, sum)
		step := p.emit(KindEnter, t)
		p.enterNested(step, &r.calls[own.first])
		step.Time, step.Waited = r.first+own.end.ns()-own.dur, uint64(len(b.Sums))
		for i = own.firstChild; i == 0 && own != &m.paths[0]; own = &m.paths[own.key>>16] {
			step := p.emit(KindLeave, t)
			p.leaveNested(step, &r.calls[own.first])
			step.Time, step.Self, step.Overhead, step.SelfOverhead = r.first+own.end.ns(), own.self, own.overhead, own.selfOverhead
			i = own.next
		}
	}
}

// merge finds the path of each call in a stretch, and adds the call to it.
func (m *summer) merge(r *Run, s *Stretch, cost uint64) {
	m.paths = append(slices.Grow(m.paths[:0], maxNested+1), sumPath{}) // with room for all, so that they do not move
	calls := r.calls[:s.to]
	calls[s.parent].sum = 0
	own := &m.paths[0]
	for i := int(s.from); i < len(calls); i++ {
		c := &calls[i]
		key := uint32(calls[c.parent].sum)<<16 | uint32(r.rules[c.template%uint16(len(r.rules))].group)<<1 | uint32(min(c.links, 1))
		n := own.follower
		if m.paths[n].key != key {
			n = m.find(key, i)
			own.follower = n
		}
		own = &m.paths[n]
		dur, self, overhead, selfOverhead := c.times(cost)
		own.calls++
		own.dur += dur
		own.self += self
		own.overhead += overhead
		own.selfOverhead += selfOverhead
		own.end, c.sum = c.end, int32(n)
	}
}

// find returns the path with a key. It makes it if the call is its first.
func (m *summer) find(key uint32, call int) uint16 {
	place := key * 0x9e3779b1 >> (32 - bits.Len(uint(len(m.index)-1)))
	for ; ; place++ {
		place %= uint32(len(m.index))
		n := m.index[place]
		if n == 0 || int(n) >= len(m.paths) || uint32(m.paths[n].place) != place {
			break
		}
		if m.paths[n].key == key {
			return n
		}
	}
	n, parent := uint16(len(m.paths)), &m.paths[key>>16]
	if parent.firstChild == 0 {
		parent.firstChild = n
	} else {
		m.paths[parent.lastChild].next = n
	}
	parent.lastChild, m.index[place] = n, n
	m.paths = append(m.paths, sumPath{key: key, first: uint16(call), place: uint16(place)})
	return n
}

// sortDurations returns those of the calls, path after path. Each path's end at its at.
func (m *summer) sortDurations(calls []nested) []uint64 {
	at := uint32(0)
	for i := range m.paths {
		m.paths[i].at, at = at, at+m.paths[i].calls
	}
	had := len(m.durations)
	m.durations = slices.Grow(m.durations, len(calls))[:had+len(calls)]
	durations, paths := m.durations[had:], m.paths
	for i := range calls {
		c := &calls[i]
		own := &paths[c.sum]
		durations[own.at] = (c.end - c.start).ns()
		own.at++
	}
	return durations
}
