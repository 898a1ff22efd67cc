package pair

// Each stretch of time between two hits on a track is split as its thread's was. That holds only if one thread
// has stayed on the track. A goroutine can be parked with no hit at all, so its time is never split.
// A system call keeps its thread, so its time always is.

// OffCPU has the fields of report.OffCPU.
type OffCPU struct{ Blocked, Preempted, Unknown uint64 }

// Split is the time off the CPU of a call that is left, as in report.Call.
type Split struct{ Total, Self OffCPU }

func (o OffCPU) plus(more OffCPU) OffCPU {
	return OffCPU{o.Blocked + more.Blocked, o.Preempted + more.Preempted, o.Unknown + more.Unknown}
}

// less takes each part from its like, down to 0.
func (o OffCPU) less(part OffCPU) OffCPU {
	return OffCPU{o.Blocked - min(o.Blocked, part.Blocked), o.Preempted - min(o.Preempted, part.Preempted), o.Unknown - min(o.Unknown, part.Unknown)}
}

// within cuts the sum of the parts down to ns.
func (o OffCPU) within(ns uint64) OffCPU {
	o.Blocked = min(o.Blocked, ns)
	o.Preempted = min(o.Preempted, ns-o.Blocked)
	o.Unknown = min(o.Unknown, ns-o.Blocked-o.Preempted)
	return o
}

// withoutWait leaves out a wait for the recorder, beside which there were ns. A thread sleeps through most of
// a wait, but not all. So of what is left, only the time off the CPU that exceeds the whole wait is certain.
func (o OffCPU) withoutWait(wait, ns uint64) OffCPU {
	const negligible = 50_000 // as between two hits of a thread that fills its ring
	least := o.less(OffCPU{Blocked: wait, Preempted: wait - min(wait, o.Blocked)}).within(ns)
	if doubt := min(o.Blocked+o.Preempted, ns) - least.Blocked - least.Preempted; doubt > negligible {
		least.Unknown = doubt
	}
	return least
}

// trackSplit is the time off the CPU of the calls on a track.
type trackSplit struct {
	off       OffCPU // up to its latest hit
	threadOff OffCPU // its thread's, at that hit
	// These are about the time since.
	syscallsOff OffCPU
	strayed     bool // a system call has shown that its thread was elsewhere meanwhile
}

// callSplit is kept apart from its call, which other recordings would otherwise pay for.
type callSplit struct {
	before OffCPU // its track's, at its entry
	inside OffCPU // that of the timed calls inside it
}

// Watch says which of the kernel's reports the recording has beside its hits. It must come before those.
func (p *Pairer) Watch(switches, syscalls bool) { p.splits, p.watches = switches, switches || syscalls }

func (p *Pairer) splitOf(c *call) *callSplit {
	if more := int(c.slot) + 1 - len(p.callSplits); more > 0 {
		p.callSplits = append(p.callSplits, make([]callSplit, more)...)
	}
	return &p.callSplits[c.slot]
}

// countOff brings a track up to date before t runs on it. waited is the track's wait for the recorder since its latest hit.
func (p *Pairer) countOff(t *Thread, k *track, waited uint64) {
	threadOff, sure := p.offSoFar(t, k.usedAt)
	if k.top != nil {
		ns := k.unclaimed(p.now) - waited
		more := OffCPU{Unknown: ns}
		if sure && k.holds(t) && !k.strayed && k.kind != goStack {
			more = threadOff.less(k.threadOff).less(k.syscallsOff).withoutWait(waited, ns)
		}
		k.off = k.off.plus(more).plus(k.syscallsOff)
	}
	k.trackSplit, t.latest = trackSplit{off: k.off, threadOff: threadOff}, k
}

// holds reports whether t was the last to run on k, and has been seen on no other track since.
func (k *track) holds(t *Thread) bool { return k.thread == t && t.latest == k }

// endSplit completes the step of a call that is left. dur counts only if it is timed or folded.
func (p *Pairer) endSplit(c *call, step *Step, dur uint64) {
	own := p.splitOf(c)
	counted := own.inside
	if step.Timed || step.Folded {
		counted = c.track.off.less(own.before).within(dur)
		p.batch.SetSplit(step, Split{Total: counted, Self: counted.less(own.inside).within(step.Self)})
	}
	if c.parent != nil {
		outer := p.splitOf(c.parent)
		outer.inside = outer.inside.plus(counted)
	}
}

// SetSplit gives a split to the batch's last step.
func (b *Batch) SetSplit(last *Step, s Split) {
	if s == (Split{}) {
		return
	}
	if more := len(b.Steps) - len(b.Splits); more > 0 {
		b.Splits = append(b.Splits, make([]Split, more)...)
	}
	b.Splits[len(b.Steps)-1], last.HasSplit = s, true
}
