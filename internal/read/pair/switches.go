package pair

// The kernel reports each time that a thread leaves a CPU or gets one. Each thread sums up
// its time off the CPU from those records, and split.go shares that out among the calls.

// switches is what the records of context switches say of one thread.
type switches struct {
	off   OffCPU // until since; none of it is Unknown
	state runState
	since uint64
	// doubtedAt is the latest time at which a record is known to have been missing.
	doubtedAt uint64
	ended     bool // no more records will come
}

type runState uint8

const (
	assumedRunning runState = iota // no record says so
	running
	blocked
	preempted
)

// kernelGaps are the times in which a ring of the kernel may have dropped records, where that ends no traced call.
type kernelGaps struct {
	open  int    // how many rings are full
	until uint64 // the end of the latest gap
}

// after reports whether records that are later than a time may be missing.
func (g *kernelGaps) after(time uint64) bool { return g.open > 0 || g.until > time }

// RingFull says that a ring of the kernel may drop switches and system calls from now on.
func (p *Pairer) RingFull() { p.gaps.open++ }

// RingHasRoom ends what one call of RingFull has begun.
func (p *Pairer) RingHasRoom() { p.gaps = kernelGaps{open: max(p.gaps.open-1, 0), until: p.now} }

// SwitchedOut notes that a thread has left its CPU at the present time.
func (p *Pairer) SwitchedOut(tid uint32, wasPreempted bool) {
	s := p.switchesOf(tid)
	if s.state == blocked || s.state == preempted {
		s.doubtedAt = p.now
	}
	if s.off, s.since, s.state = s.offAt(p.now), p.now, blocked; wasPreempted {
		s.state = preempted
	}
}

// SwitchedIn notes that a thread has got a CPU at the present time.
func (p *Pairer) SwitchedIn(tid uint32) {
	s := p.switchesOf(tid)
	if s.state == running {
		s.doubtedAt = p.now
	}
	s.off, s.since, s.state = s.offAt(p.now), p.now, running
}

// switchesOf makes no Thread, since records also come for threads that are not traced.
func (p *Pairer) switchesOf(tid uint32) *switches {
	s := p.switches[tid]
	if s == nil {
		if s = new(switches); p.expectsSwitch() {
			s.doubtedAt = p.now
		}
		p.switches[tid] = s
	}
	return s
}

// expectsSwitch reports whether each thread has a record before its first hit. The patch engine stops a program
// to patch it, and a new thread begins with a switch. So a thread without any has lost its perf
// events, as at the exec of a set-user-id program (begin_new_exec).
func (p *Pairer) expectsSwitch() bool { return p.Patched && !p.Partial }

// endSwitches forgets a thread that has exited or execed.
func (p *Pairer) endSwitches(tid uint32) {
	if s := p.switches[tid]; s != nil {
		s.ended = true
		delete(p.switches, tid)
	}
}

func (s *switches) offAt(now uint64) OffCPU {
	off := s.off
	switch s.state {
	case blocked:
		off.Blocked += now - s.since
	case preempted:
		off.Preempted += now - s.since
	}
	return off
}

// offSoFar returns the time that a running thread has been off the CPU. It reports
// whether that sum is sure to lack nothing after a time.
func (p *Pairer) offSoFar(t *Thread, after uint64) (off OffCPU, sure bool) {
	if t.switches == nil || t.switches.ended {
		t.switches = p.switches[t.tid]
	}
	s := t.switches
	if s == nil {
		return off, !p.expectsSwitch() && !p.gaps.after(after)
	}
	// A thread that runs cannot be off the CPU. But a patch's hit, whose time is converted
	// from another clock, may seem to be just on the wrong side of a switch.
	if (s.state == blocked || s.state == preempted) && (!p.Patched || p.gaps.after(s.since)) {
		s.state, s.doubtedAt = assumedRunning, p.now
	}
	return s.offAt(p.now), s.doubtedAt <= after && !p.gaps.after(after)
}
