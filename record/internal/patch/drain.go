package patch

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/clock"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
)

// The routines wake nobody, so the drain looks at the rings again and again: the less it finds, the more seldom.
const (
	shortestPause = 100 * time.Microsecond
	longestPause  = 4 * time.Millisecond
	roundTime     = uint64(50 * time.Millisecond)
)

// drain takes the records from the rings to the output, and puts what the tracer sees in between them.
// Its methods may be called from any goroutine.
type drain struct {
	warn   func(string)
	chains bool // entries have chains of frame pointers

	mu       sync.Mutex
	out      *output.Output
	clock    *clock.Clock
	streams  []*stream
	nextSite uint32
	busy     bool // something has happened since the last look, so more is likely to
	stopped  bool
	done     sync.WaitGroup
}

func newDrain(out *output.Output, c *clock.Clock, chains bool, warn func(string)) *drain {
	return &drain{out: out, chains: chains, clock: c, warn: warn}
}

// start begins to drain. held is called for each thread that has begun to wait in its loader's routine.
func (d *drain) start(held func(*stream)) {
	d.done.Go(func() {
		var roundEnd uint64
		for pause := shortestPause; ; {
			d.mu.Lock()
			if d.stopped {
				d.mu.Unlock()
				return
			}
			now := d.clock.Now()
			behind := d.look(held)
			if now >= roundEnd {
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

// look reads every ring once. It reports whether one was so full that there is no time for a pause.
func (d *drain) look(held func(*stream)) (behind bool) {
	for _, s := range d.streams {
		waits := !s.serving && s.ring.Held()
		size := d.read(s)
		behind, d.busy = behind || size > s.ring.Size()/4, d.busy || waits || size > s.ring.Size()/64
		if waits {
			s.serving = true
			held(s)
		}
	}
	return behind
}

// read takes what is in a thread's ring, and returns its size. s may be nil.
func (d *drain) read(s *stream) uint64 {
	if s == nil || s.broken || s.ring.Pending() == 0 {
		return 0
	}
	d.checkName(s)
	size, ok := s.read(d.clock)
	if !ok {
		s.broken, s.program.broken = true, true
		s.ring.Shut()
		d.warn(fmt.Sprintf("the tracing of thread %d ends early: the program has overwritten its records", s.tid))
	}
	return size
}

// checkName records a thread's new name before its pending hits. Nothing tells of
// a change, and threads mostly get their names when they are young.
func (d *drain) checkName(s *stream) {
	now := d.clock.Now()
	if now < s.nameDue {
		return
	}
	s.nameDue = now + min((now-s.born)/4, roundTime)
	if name := procfs.Comm(s.tid); name != s.name && name != "" {
		s.name = name
		d.out.Comm(s.hit.Time, s.pid, s.tid, name, false)
	}
}

// shutAll makes all threads stop recording.
func (d *drain) shutAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.streams {
		s.ring.Shut()
	}
}

// stop takes the last records, once the tracer has stopped. It may be called again.
func (d *drain) stop() {
	d.mu.Lock()
	again := d.stopped
	d.stopped = true
	d.mu.Unlock()
	if d.done.Wait(); again {
		return
	}
	for _, s := range slices.Clone(d.streams) {
		d.close(s, s.pid, s.tid, !procfs.ReadStatus(s.tid).Alive())
	}
	d.out.Close()
}

// addTable numbers the sites of an object, and stores them.
func (d *drain) addTable(t *probetab.Table) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t.FirstSite, d.nextSite = d.nextSite, d.nextSite+uint32(len(t.Sites))
	d.out.AddTable(t)
}

// number returns the number in a program's records for the first site of a mapped object.
func (d *drain) number(p *program, set *sites.Set, bias uint64) int32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	first := len(p.sites)
	p.sites = slices.Grow(p.sites, len(set.Kinds))
	for i, kind := range set.Kinds {
		s := &set.Table.Sites[i]
		p.sites = append(p.sites, packed.NewSite(set.Table.FirstSite+uint32(i), uint64(s.Addr)+bias, kind.HeaderSize(), s.DataSize))
	}
	return int32(first)
}

// open gives a thread a ring. It returns nil if there is none left.
func (d *drain) open(p *program, pid, tid int, c stub.Control) *stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	ring := p.NewRing(c)
	if ring == nil {
		return nil
	}
	s := &stream{ring: ring, program: p, out: d.out.Thread(pid, tid), pid: pid, tid: tid, name: procfs.Comm(tid), born: d.clock.Now(), chains: d.chains}
	s.hit.Time = s.born
	d.streams, d.busy = append(d.streams, s), true
	return s
}

// close takes the last records of a thread, and its ring. s may be nil.
func (d *drain) close(s *stream, pid, tid int, exited bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s != nil {
		if s.nameDue = 0; !exited {
			s.nameDue = ^uint64(0) // the name is the new program's already
		}
		d.read(s)
		s.out.Close()
		s.program.Free(s.ring)
		s.closed = true
		d.streams = slices.DeleteFunc(d.streams, func(other *stream) bool { return other == s })
	}
	if exited {
		d.out.Exit(d.timeAfter(s), pid, tid)
	}
}

// timeAfter takes a thread's hits so far, and returns a time between them and the next. s may be nil.
func (d *drain) timeAfter(s *stream) uint64 {
	if s == nil {
		return d.clock.Now()
	}
	if !s.closed {
		d.read(s)
	}
	s.hit.Time = max(s.hit.Time, d.clock.Now())
	return s.hit.Time
}

// forked records the birth of a thread or a process, while its parent waits.
func (d *drain) forked(parent *stream, parentPID, parentTID, pid, tid int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if parent != nil {
		parent.nameDue = 0
		d.checkName(parent)
	}
	d.out.Fork(d.timeAfter(parent), pid, tid, parentPID, parentTID)
}

// execed records that a process has a new program.
func (d *drain) execed(pid int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.out.Comm(d.clock.Now(), pid, pid, procfs.Comm(pid), true)
}

// mapped records code that a waiting thread has mapped.
func (d *drain) mapped(s *stream, pid, tid int, m procfs.Mapping) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.out.Mapped(d.timeAfter(s), pid, tid, m)
}

// with runs f on a thread's ring, and reports false if the thread no longer has it.
func (d *drain) with(s *stream, f func(*arena.Ring)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.closed || s.broken {
		return false
	}
	f(s.ring)
	return true
}

// anyBroken reports whether a thread of a program has lost its ring, and so no longer waits for its loader.
func (d *drain) anyBroken(p *program) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return p.broken
}

// release lets a thread that waits in its loader's routine go on.
func (d *drain) release(s *stream) {
	d.with(s, func(r *arena.Ring) {
		r.Release()
		s.serving, d.busy = false, true
	})
}

// restrict tells a thread's routines what they must not do in their memory.
func (d *drain) restrict(s *stream, m *memory) {
	d.with(s, func(r *arena.Ring) {
		if m.sandboxed {
			r.ForbidSyscalls()
		}
		if m.protects {
			r.DistrustStack()
		}
		if m.givenUp {
			r.Shut()
		}
	})
}
