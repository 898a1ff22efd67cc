package pair

// With the patch engine, a thread whose ring is full waits for the recorder. That is no function's
// time, so each track sums up the waits of the threads that run on it, and a call leaves out its share.

// waits is how long a thread has waited, in ns.
type waits struct {
	total          uint64
	latest, endsAt uint64 // its latest wait
	notBefore      uint64 // the end of its latest system call
}

// trackWaits is how long the calls on a track have been held up, in ns.
type trackWaits struct {
	waited  uint64
	counted uint64 // the total of the track's thread when waited was brought up to date
	usedAt  uint64 // when that was
	// inSyscalls is how long the system calls on it have taken since.
	inSyscalls uint64
}

// unclaimed returns the time since the latest hit on the track, less that in system calls.
func (w *trackWaits) unclaimed(now uint64) uint64 { return now - w.usedAt - w.inSyscalls }

// Waited notes that a thread has waited for the recorder until the present time.
func (p *Pairer) Waited(t *Thread, ns uint64) {
	p.endSyscall(t.syscall, EndUnseen)
	t.waits.total, t.waits.latest, t.waits.endsAt = t.waits.total+ns, ns, p.now
	if !p.Waits {
		return
	}
	step := p.emit(KindWait, t)
	step.Waited = min(ns, p.now-t.waits.notBefore)
	if k := t.running; k != nil && k.top != nil && k.thread == t && !k.hidden {
		step.Call, step.Waited = k.top.slot, min(step.Waited, p.now-k.usedAt)
	}
}

// countWaits brings a track up to date before t runs on it, and returns what it has added.
func (k *track) countWaits(t *Thread, now uint64) uint64 {
	more := k.thread.waits.total - k.counted
	if k.thread != t && t.waits.endsAt == now {
		more += t.waits.latest
	}
	// The bound keeps each duration at least as long as those inside it, whatever a file claims.
	more = min(more, k.unclaimed(now))
	k.waited, k.counted = k.waited+more, t.waits.total
	return more
}
