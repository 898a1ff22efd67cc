package patch

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// The routines wake nobody, so the drain looks at the threads again and again: the less it finds, the more seldom.
const (
	shortestPause = 100 * time.Microsecond
	longestPause  = 4 * time.Millisecond
	roundTime     = uint64(50 * time.Millisecond)
)

// drain takes the records from the arenas to the output, and puts what else the recorder sees in between them.
// The methods in this file and in tasks.go expect its lock to be held, unless they take it. Those in notices.go all do.
type drain struct {
	*Engine

	mu       sync.Mutex
	out      *output.Output
	owner    *arena.Owner
	programs []*program
	streams  []*stream // the open ones
	byTID    map[int]*stream
	nextSite uint32
	left     survivors

	busy             bool // something has happened since the last look, so more is likely to
	closing, stopped bool // no more requests are served; no more records are read
	done, servers    sync.WaitGroup
}

func newDrain(e *Engine, out *output.Output) *drain {
	return &drain{
		Engine: e, out: out, byTID: map[int]*stream{},
		left: survivors{before: procfs.Processes(), arenas: map[uint64]bool{}, filters: map[int]seccomp.Filters{}},
	}
}

// start begins to drain.
func (d *drain) start() {
	d.done.Go(func() {
		var roundEnd uint64
		for pause := shortestPause; ; {
			d.mu.Lock()
			if d.stopped {
				d.mu.Unlock()
				return
			}
			now := d.clock.Now()
			behind := d.look()
			if now >= roundEnd {
				d.tidy()
				d.out.FinishRound(now)
				d.clock.Adjust()
				roundEnd = now + roundTime
			}
			if pause = min(pause*9/8, longestPause); d.busy {
				pause, d.busy = shortestPause, false
			}
			d.mu.Unlock()
			if !behind {
				sleep(pause)
			}
		}
	})
}

// sleep is time.Sleep for less than the millisecond to which Go's runtime rounds an idle wait.
func sleep(d time.Duration) {
	t := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&t, nil)
}

// look reads every thread once. It reports whether one had so much that there is no time for a pause.
func (d *drain) look() (behind bool) {
	for _, p := range d.programs {
		d.addNewThreads(p)
	}
	for _, s := range d.streams {
		if s.closed {
			continue
		}
		request, waits := s.slot.Request()
		ending := s.slot.Ended() != 0
		size := d.read(s)
		behind, d.busy = behind || size > d.ringSize/4, d.busy || size > d.ringSize/64
		if waits && !s.serving && !s.closed && !d.closing {
			d.beginServing(s, request)
		}
		if ending && !s.closed && !s.isAlive() {
			d.close(s, true)
		}
	}
	d.forgetClosed()
	return behind
}

func (d *drain) beginServing(s *stream, r arena.Request) {
	s.serving, d.busy = true, true
	tid := s.tid
	d.out.Hold(tid, d.clock.Now())
	d.servers.Go(func() {
		d.serve(s, r)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.out.Release(tid, d.clock.Now())
		if s.serving, d.busy = false, true; !s.closed {
			s.slot.Withdraw()
			s.slot.Release(r)
		}
	})
}

// read takes a thread's new records, and returns their size.
func (d *drain) read(s *stream) int {
	if s.closed || !s.slot.Pending() {
		return 0
	}
	d.checkName(s)
	s.reading = true
	size, ok := s.slot.Read(func(memory []byte, count int) bool { return d.take(s, memory, count) })
	if s.reading = false; !ok {
		s.memory.program.broken = true
		s.slot.Shut()
		d.retire(s, false)
		d.warn("the tracing of thread %d ends early: the program has overwritten its records", s.tid)
	}
	return size
}

// tidy does what need not be done at every look.
func (d *drain) tidy() {
	for _, s := range d.streams {
		switch {
		case s.closed:
		case !s.isAlive():
			d.close(s, true)
		case s.slot.IsShut():
			d.close(s, false)
		}
	}
	d.forgetClosed()
	for _, p := range d.programs {
		d.freeChunks(p)
	}
}

// freeChunks takes back those that routines have left behind, when signal handlers jumped away from them.
func (d *drain) freeChunks(p *program) {
	const few = 16
	p.Sweep(func() bool {
		d.addNewThreads(p)
		for _, s := range p.streams {
			d.read(s)
		}
		return !p.broken
	})
	pinned := 0
	for _, s := range p.streams {
		if s.slot.Pinned() > few {
			s.slot.Unpin(func(at, word uint64) bool { return noLongerHolds(s.tid, at, word) })
		}
		pinned += s.slot.Pinned()
	}
	if pinned > p.Chunks/4 {
		p.GiveUpWaiting() // or the threads might wait for ever
	}
}

// noLongerHolds reports whether a thread's memory is known not to have a word at an address.
func noLongerHolds(tid int, at, word uint64) bool {
	var now [8]byte
	_, err := unix.ProcessVMReadv(tid, []unix.Iovec{{Base: &now[0], Len: 8}}, []unix.RemoteIovec{{Base: uintptr(at), Len: 8}}, 0)
	return err == unix.EFAULT || err == nil && le.Uint64(now[:]) != word //nolint:errorlint // a bare errno
}

// stopServing returns once no request is being served. Threads that make one go on when the drain stops.
func (d *drain) stopServing() {
	d.mu.Lock()
	d.closing = true
	d.mu.Unlock()
	d.servers.Wait()
}

// stop takes the last records, and then lets the routines know. Some hits of a call would otherwise be stored, and others not.
func (d *drain) stop() survivors {
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	d.done.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.programs {
		d.addNewThreads(p)
	}
	for _, s := range d.streams {
		if !s.closed {
			d.close(s, !s.isAlive())
		}
	}
	if d.owner != nil {
		d.owner.Disown()
	}
	for _, p := range slices.Clone(d.programs) {
		d.left.any = d.left.any || len(p.announced) > 0 || len(p.streams) == 0
		for slot := range p.streams {
			d.left.any = d.left.any || slot.Cloning()
		}
		d.reportSlotlessHits(p)
	}
	d.out.Close()
	return d.left
}

// closeArenas frees the arenas, once the tracer has ended.
func (d *drain) closeArenas() {
	if d.owner != nil {
		d.owner.Close()
	}
}
