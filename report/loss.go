package report

import (
	"cmp"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/perfdata"
)

// A full ring drops samples, and says so only when it next has room and
// something to write. A call that was open meanwhile may have ended, and another
// may have taken its place on the stack, so it is given up as unseen.

// moment is when and where a sample was taken.
type moment struct {
	time uint64
	cpu  int
}

// gap is a time in which one CPU's ring may have dropped samples.
type gap struct {
	from, to uint64
	cpu      int
}

// losses knows the gaps of a recording.
type losses struct {
	any bool
	// path is the recording, until it has been searched for gaps.
	path     string
	searched bool
	coming   []gap // those found that have not begun, by their start

	begun   map[int]uint64 // the end of the latest gap that has begun, by CPU
	horizon uint64         // the latest of those
}

// loss handles a LOST record.
func (r *Reader) loss() {
	rec := r.rec
	if rec.Lost == 0 {
		return
	}
	r.lost += rec.Lost
	if ofSideband(rec) {
		r.warn("records of mappings and threads may have been lost, so names may be missing")
	}
	if !r.losses.searched {
		r.losses.begin(gap{to: r.now, cpu: r.cpu})
	}
	t := r.threads[rec.TID]
	if t == nil || t.process.pid != rec.PID {
		t = &thread{tid: rec.TID, process: &process{pid: rec.PID}}
	}
	r.emit(TypeLost, t, "").Count = rec.Lost
}

// ofSideband reports whether the kernel wrote rec for the event that carries
// mappings and threads. Records that a recorder makes up have no thread.
func ofSideband(rec *perfdata.Record) bool {
	e := rec.Event
	return e != nil && rec.TID != 0 && e.Attr.Type == perfdata.TypeSoftware && e.Attr.Config == perfdata.ConfigDummy
}

func (l *losses) begin(g gap) {
	if l.begun == nil {
		l.begun = map[int]uint64{}
	}
	l.any, l.begun[g.cpu], l.horizon = true, max(l.begun[g.cpu], g.to), max(l.horizon, g.to)
}

// spans reports whether samples of a thread may be lost between two of its moments.
func (l *losses) spans(last, now moment) bool {
	for len(l.coming) > 0 && l.coming[0].from < now.time {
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
func (r *Reader) checkLosses(t *thread) {
	l, p := &r.losses, t.process
	if !l.any {
		return
	}
	if l.spans(t.seen, moment{r.now, r.cpu}) {
		t.pending = pendingReturns{slots: t.pending.slots[:0], unsure: true}
		r.giveUp(t.home)
	} else if t.home != nil {
		t.home.seen = moment{r.now, r.cpu}
	}
	if p.checked < l.horizon {
		for i := len(p.fibers) - 1; i >= 0; i-- {
			r.checkTrack(p.fibers[i])
		}
		p.checked = r.now
	}
}

func (r *Reader) checkTrack(k *track) {
	if r.losses.any && r.losses.spans(k.seen, moment{r.now, r.cpu}) {
		r.giveUp(k)
	}
}

func (r *Reader) giveUp(k *track) {
	for k != nil && k.top != nil {
		r.pop(k, EndUnseen, 0)
	}
}

// lookAhead reads the recording once more, to learn of its gaps before they begin:
// a thread that has moved to another CPU is seen there before its loss is reported.
func (l *losses) lookAhead() {
	path := l.path
	l.path = ""
	if st, err := os.Stat(path); err != nil || !st.Mode().IsRegular() {
		return
	}
	src, err := perfdata.Open(path, perfdata.ReaderOptions{FileOrder: true, Skim: true})
	if err != nil {
		return
	}
	defer func() { _ = src.Close() }()
	l.coming, l.searched = findGaps(src), true
	l.any = l.any || len(l.coming) > 0
}

// findGaps reads src to its end, or to the first error, and returns its gaps by their start.
func findGaps(src *perfdata.Reader) []gap {
	// ring is a CPU's latest sample. The recorder drained it in some round, which
	// made room; every record of the next round but one was written after that.
	type ring struct {
		time, roomAt uint64
		round        int
	}
	const maxCPUs = 1 << 13
	var (
		gaps  []gap
		rings []ring
		round int
		first bool // no sample of this round has been seen
	)
	for {
		rec, err := src.Next()
		if err != nil {
			slices.SortStableFunc(gaps, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
			return gaps
		}
		cpu := cpuOf(rec)
		switch rec.Type {
		case perfdata.RecordRound:
			round, first = round+1, true
		case perfdata.RecordSample:
			for i := 0; first && i < len(rings); i++ {
				if rings[i].roomAt == 0 && rings[i].round+2 <= round {
					rings[i].roomAt = rec.Time
				}
			}
			if first = false; cpu >= 0 && cpu < maxCPUs {
				for len(rings) <= cpu {
					rings = append(rings, ring{})
				}
				rings[cpu] = ring{time: rec.Time, round: round}
			}
		case perfdata.RecordLost, perfdata.RecordLostSamples:
			if rec.Lost == 0 {
				continue
			}
			g := gap{from: max(rec.Time, 1) - 1, to: rec.Time, cpu: cpu}
			if cpu >= 0 && cpu < len(rings) && rings[cpu].time != 0 {
				g.from = min(g.from, rings[cpu].time)
				if room := rings[cpu].roomAt; room > g.from {
					g.to = min(g.to, room)
				}
			} else if cpu >= 0 && !ofSideband(rec) {
				g.from = 0 // a ring too small for any sample so far
			}
			gaps = append(gaps, g)
		}
	}
}
