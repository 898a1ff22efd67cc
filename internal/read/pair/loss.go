package pair

// A full ring drops samples, and perf_output_begin says so only when it next has room and
// something to write. A call that was open meanwhile may have ended, and another
// may have taken its place on the stack, so it is given up as unseen.

// moment is when and where a sample was taken.
type moment struct {
	time uint64
	cpu  int
}

// Gap is a time in which one CPU's ring may have dropped samples.
type Gap struct {
	From, To uint64
	CPU      int
	// TID, if it is set, is the one thread that has dropped them. That concerns the others only through fibers and goroutines.
	TID uint32
}

// losses knows the gaps of a recording.
type losses struct {
	any bool
	// find searches the recording for gaps. It is nil once it has.
	find     func() ([]Gap, bool)
	searched bool
	coming   []Gap // those found that have not begun, by their start

	begun   map[int]uint64 // the end of the latest gap that has begun, by CPU
	horizon uint64         // the latest of those
	// threadHorizon is the same for the gaps of single threads.
	threadHorizon uint64
}

// Lost reports that samples were lost on the present CPU, up to now.
func (p *Pairer) Lost(pid, tid uint32) *Step {
	if !p.losses.searched {
		p.losses.begin(Gap{To: p.now, CPU: p.cpu})
	}
	if p.Patched {
		p.gaps.until = p.now
	}
	return p.LostPoints(pid, tid)
}

// LostByThread reports that a thread has dropped hits since its last one, up to now.
func (p *Pairer) LostByThread(pid, tid uint32) *Step {
	if !p.losses.searched {
		p.losses.begin(Gap{To: p.now, TID: tid})
	}
	if t := p.threads[tid]; t != nil {
		p.giveUp(t.home)
	}
	return p.LostPoints(pid, tid)
}

// LostPoints is like Lost for samples among which is no entry and no exit. The open calls go on.
func (p *Pairer) LostPoints(pid, tid uint32) *Step {
	t := p.threads[tid]
	if t == nil || t.process.pid != pid {
		t = &Thread{tid: tid, process: &process{pid: pid}}
	}
	return p.emit(KindLost, t)
}

// GiveUp gives up the open calls of a thread, because its next hits could not be read.
// Fibers may have run on it, so theirs are given up too.
func (p *Pairer) GiveUp(t *Thread) {
	p.giveUp(t.home)
	for proc := t.process; len(proc.fibers) > 0; {
		p.giveUp(proc.fibers[len(proc.fibers)-1])
	}
}

func (l *losses) begin(g Gap) {
	if l.begun == nil {
		l.begun = map[int]uint64{}
	}
	if g.TID != 0 {
		l.any, l.threadHorizon = true, max(l.threadHorizon, g.To)
		return
	}
	l.any, l.begun[g.CPU], l.horizon = true, max(l.begun[g.CPU], g.To), max(l.horizon, g.To)
}

// spans reports whether samples of a thread may be lost between two of its moments.
func (l *losses) spans(last, now moment) bool {
	for len(l.coming) > 0 && l.coming[0].From < now.time {
		l.begin(l.coming[0])
		l.coming = l.coming[1:]
	}
	if last.time >= l.horizon {
		return false
	}
	// No thread moves to another CPU and back in this many nanoseconds.
	const roundTrip = 20_000
	if last.cpu == now.cpu && now.cpu >= 0 && now.time-last.time < roundTrip {
		return last.time < max(l.begun[now.cpu], l.begun[-1])
	}
	return true
}

// checkLosses gives up the calls that t could go on with, if samples may be lost since its last.
func (p *Pairer) checkLosses(t *Thread) {
	l, proc := &p.losses, t.process
	if !l.any {
		return
	}
	if l.spans(t.seen, moment{p.now, p.cpu}) {
		t.pending = pendingReturns{slots: t.pending.slots[:0], unsure: true}
		p.endSyscall(t.syscall, EndUnseen)
		p.giveUp(t.home)
	} else if t.home != nil {
		t.home.seen = moment{p.now, p.cpu}
	}
	if proc.checked < max(l.horizon, l.threadHorizon) {
		for i := len(proc.fibers) - 1; i >= 0; i-- {
			p.checkTrack(proc.fibers[i])
		}
		proc.checked = p.now
	}
}

func (p *Pairer) checkTrack(k *track) {
	if l := &p.losses; l.any && (l.spans(k.seen, moment{p.now, p.cpu}) || k.seen.time < l.threadHorizon) {
		p.giveUp(k)
	}
}

func (p *Pairer) giveUp(k *track) {
	for k != nil && k.top != nil {
		p.pop(k, EndUnseen, untimed, 0)
	}
}

// lookAhead learns of the gaps before they begin: a thread that has moved
// to another CPU is seen there before its loss is reported.
func (l *losses) lookAhead() {
	l.coming, l.searched = l.find()
	l.any, l.find = l.any || len(l.coming) > 0, nil
}
