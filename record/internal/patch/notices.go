package patch

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
)

// The methods here are how the rest of the engine talks to the drain. Each takes its lock.

func (d *drain) lock() (unlock func()) {
	d.mu.Lock()
	return d.mu.Unlock
}

// addTable numbers the sites of an object, and stores them.
func (d *drain) addTable(t *probetab.Table) {
	defer d.lock()()
	t.FirstSite, d.nextSite = d.nextSite, d.nextSite+uint32(len(t.Sites))
	d.out.AddTable(t)
}

// number returns the number in a program's records for the first site of a mapped object.
func (d *drain) number(p *program, set *sites.Set, bias uint64) int32 {
	defer d.lock()()
	first := len(p.sites)
	p.sites = slices.Grow(p.sites, len(set.Records))
	for i, r := range set.Records {
		s := &set.Table.Sites[i]
		p.sites = append(p.sites, packed.NewSite(set.Table.FirstSite+uint32(i), uint64(s.Addr)+bias, r.Kind.HeaderSize(), s.DataSize))
		p.chains = append(p.chains, r.Chain)
	}
	return int32(first)
}

// addProgram takes the arena that a program has mapped.
func (d *drain) addProgram(p *program, a *arena.Arena) error {
	defer d.lock()()
	d.left.arenas[a.Inode] = true
	if err := d.owner.Add(a); err != nil {
		a.Close()
		return err
	}
	p.Arena, d.programs = a, append(d.programs, p)
	return nil
}

// abandon gives up a program whose process could not be prepared.
func (d *drain) abandon(p *program) {
	defer d.lock()()
	if p.Arena == nil {
		return
	}
	for _, s := range p.streams {
		s.slot.Shut()
		d.retire(s, false)
	}
	d.left.any, d.programs = true, slices.DeleteFunc(d.programs, func(other *program) bool { return other == p })
	d.owner.Remove(p.Arena)
}

// register notes an area that a process is about to map.
func (d *drain) register(p *program, start, size uint64) error {
	defer d.lock()()
	return p.Register(arena.Area{Start: start, Size: size})
}

// ownCode says that the system calls from some addresses are not the program's.
func (d *drain) ownCode(pid int, start, end uint64) {
	defer d.lock()()
	d.out.OwnCode(pid, start, end)
}

// open gives a slot to a stopped thread, and returns the base for its gs.
func (d *drain) open(m *memory, tid int, from stub.Inherited) (base uint64, ok bool) {
	status := procfs.ReadStatus(tid)
	t, ids := task{status.Int("Tgid"), tid}, status.IDs()
	if len(ids) == 0 {
		ids = []int{tid} // it has been killed
	} else if len(ids) > 1 {
		from.Foreign = 1
	}
	defer d.lock()()
	slot := m.program.NewThread(ids[len(ids)-1], from)
	if slot == nil {
		return 0, false
	}
	c := child{task: t, memory: m, time: d.clock.Now()}
	if t.pid == tid {
		c.name = procfs.Comm(tid) // that is in the recording
	}
	d.addStream(slot, c, d.env.Target.Includes(tid)).depth = len(ids) - 1
	return slot.Base, true
}

// knows reports whether a thread has a stream.
func (d *drain) knows(tid int) bool {
	defer d.lock()()
	for _, p := range d.programs {
		d.addNewThreads(p)
	}
	return d.byTID[tid] != nil
}

// named records the name of a running process.
func (d *drain) named(pid int) {
	defer d.lock()()
	d.out.Comm(d.clock.Now(), pid, pid, procfs.Comm(pid), false)
}

// execed records that a process has a new program. Its old threads are gone.
func (d *drain) execed(pid int) {
	defer d.lock()()
	for _, p := range d.programs {
		d.addNewThreads(p)
	}
	for _, s := range d.streams {
		if s.pid != pid || s.closed {
			continue
		}
		if s.nameDue = never; s.tid != pid {
			d.close(s, true)
		} else if d.read(s); !s.closed {
			s.closed = true
			if delete(d.byTID, pid); s.out != nil {
				s.lost += s.slot.Lost() - s.noted.Lost
				s.tellOfLoss(d.clock.Now())
				s.out.Close()
			}
		}
	}
	d.out.Comm(d.clock.Now(), pid, pid, procfs.Comm(pid), true)
}

// expectExec notes why a thread's exec will not be followed, or "" if it has failed.
func (d *drain) expectExec(s *stream, unfollowed string) {
	defer d.lock()()
	s.unfollowed = unfollowed
}

// mapped records code that a process has mapped. s is the thread that waits meanwhile, or nil.
func (d *drain) mapped(s *stream, t task, m procfs.Mapping) {
	defer d.lock()()
	now := d.clock.Now()
	if s != nil {
		d.read(s)
		now = s.notBefore(now)
	}
	d.out.Mapped(now, t.pid, t.tid, m)
}

// crashed records the crash of a thread that waits meanwhile.
func (d *drain) crashed(s *stream, c output.Crash) {
	defer d.lock()()
	if d.read(s); !s.closed && s.out != nil {
		now := d.clock.Now()
		s.lost, s.noted.Lost = s.lost+s.slot.Lost()-s.noted.Lost, s.slot.Lost()
		s.tellOfLoss(now)
		s.out.Crashed(now, c)
		s.hit.Time = max(s.hit.Time, now)
		d.env.Sink.Crashed(1)
	}
}

// with runs f on the slot of a thread that is being served.
func (d *drain) with(s *stream, f func(*arena.Thread)) error {
	defer d.lock()()
	switch {
	case s.closed:
		return unix.ESRCH
	case d.closing:
		return errClosing
	}
	f(s.slot)
	return nil
}

// hasUnwatched reports whether some thread of a program can load code without waiting.
func (d *drain) hasUnwatched(m *memory) bool {
	defer d.lock()()
	return m.program.broken || m.program.SlotlessHits() > 0
}

// restrict takes away from the threads of an address space what their routines must no longer do.
func (d *drain) restrict(m *memory, rights stub.Inherited) {
	defer d.lock()()
	d.addNewThreads(m.program)
	for _, s := range streamsOf(m) {
		s.slot.Restrict(rights)
	}
}

// endTracing takes the last records of an address space, and lets its waiting threads go.
func (d *drain) endTracing(m *memory) {
	defer d.lock()()
	d.addNewThreads(m.program)
	for _, s := range streamsOf(m) {
		if d.read(s); !s.closed {
			s.slot.Shut()
			d.retire(s, false)
		}
	}
}
