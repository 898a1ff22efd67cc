package pair

// A recorder that filters calls has paired them itself. Its steps only pass through the batch.

// Replay appends a step of a thread from [Pairer.Named] at the present time, for the decoder to fill in.
func (p *Pairer) Replay(kind Kind, t *Thread) *Step { return p.emit(kind, t) }

// Named returns a thread that has a name and the memory of its process, but no calls.
func (p *Pairer) Named(pid, tid uint32, comm string) *Thread {
	return &Thread{tid: tid, comm: comm, process: &process{pid: pid, space: p.unwinder.Process(pid)}}
}

// SetDepth says how many calls are open around a call that is entered, if they are not all in the recording.
// To keep steps small, it takes the place of Self, which only a call that is left has.
func (s *Step) SetDepth(depth int) { s.Self = uint64(depth) }

// Depth returns what SetDepth was given, or 0.
func (s *Step) Depth() int { return int(s.Self) }
