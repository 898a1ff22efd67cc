package patch

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
)

// This file follows the lives of threads and processes. A birth is told twice, in either order: by
// the parent, in a note among its records, and by the child, which takes a slot.

// child is a new thread or process whose birth is in the recording.
type child struct {
	task
	memory *memory
	time   uint64
	name   string
}

// cloned takes a parent's note of its child.
func (d *drain) cloned(parent *stream, n stub.Note) {
	tid := int(n.Child)
	if parent.depth > 0 {
		tid = findTask(parent.memory.program, parent.pid, func(ids []int) bool { return len(ids) > parent.depth && ids[parent.depth] == int(n.Child) }).tid
	}
	early := parent.early
	if parent.early = 0; tid == early || tid == 0 {
		return
	}
	t := task{tid, tid}
	if n.CloneFlags&unix.CLONE_THREAD != 0 {
		t.pid = parent.pid
	}
	p := parent.memory.program
	p.announced[tid] = append(p.announced[tid], d.announce(parent, t, uint64(n.CloneFlags), n.CloneTime))
}

// takeAnnounced returns the latest child with an id that was made before a time. Any before it was killed before it ran.
func (p *program) takeAnnounced(tid int, time uint64) (c child, told bool) {
	list := p.announced[tid]
	for len(list) > 0 && list[0].time <= time {
		c, told, list = list[0], true, list[1:]
	}
	if p.announced[tid] = list; len(list) == 0 {
		delete(p.announced, tid)
	}
	return c, told
}

// closePredecessor closes the stream of an earlier thread with a child's id.
func (d *drain) closePredecessor(c child) {
	if old := d.byTID[c.tid]; old != nil && old.born < c.time && !old.reading {
		old.replaced = c.time - 1
		d.close(old, true)
	}
}

// announce records a birth, at a time of the routines' clock.
func (d *drain) announce(parent *stream, t task, flags, time uint64) child {
	c := child{task: t, memory: parent.memory, time: d.clock.Time(time)}
	d.closePredecessor(c)
	if t.pid != parent.pid && flags&unix.CLONE_VM == 0 {
		c.memory = parent.memory.forked()
	}
	if !d.env.Target.Inherits() {
		return c
	}
	if t.pid != parent.pid {
		d.env.Target.Adopt(t.pid)
	}
	if !parent.closed {
		parent.nameDue = 0
		d.checkName(parent)
	}
	c.name = parent.name
	d.out.Fork(c.time, t.pid, t.tid, parent.pid, parent.tid)
	return c
}

// addNewThreads gives a stream to each thread that has taken a slot.
func (d *drain) addNewThreads(p *program) {
	for _, slot := range p.Newborn() {
		parent := p.streams[slot.Parent]
		if parent == nil {
			slot.Shut()
			d.warn("thread %d is not traced, because it was started unseen", slot.TID)
			continue
		}
		if slot.Stray {
			d.warn("%s has started a thread or a process in a way that could not be watched, so some of its calls may be shown as its parent's",
				names.Escape(procfs.Comm(parent.pid)))
		}
		flags, time := parent.slot.LastClone()
		d.read(parent)
		t := task{slot.PID, slot.TID}
		if slot.Foreign {
			t = findTask(p, parent.pid, func(ids []int) bool { return len(ids) > 1 && ids[len(ids)-1] == slot.TID && d.byTID[ids[0]] == nil })
		}
		if t.tid <= 0 {
			slot.Shut()
			d.warn("a thread in another PID namespace is not traced, because it could not be found")
			continue
		}
		c, told := p.takeAnnounced(t.tid, d.clock.Time(slot.Time))
		if !told {
			if slot.Stray {
				flags, time = 0, slot.Time
			}
			c = d.announce(parent, t, flags, min(time, slot.Time))
			parent.early = t.tid
		}
		d.closePredecessor(c)
		slot.Restrict(c.memory.get().rights)
		s := d.addStream(slot, c, d.env.Target.Inherits())
		if slot.Foreign {
			s.depth = max(len(procfs.ReadStatus(t.tid).IDs())-1, 1)
		}
	}
}

// findTask looks for a task of a program by its ids in all PID namespaces, first among the threads of one process.
func findTask(p *program, pid int, wanted func(ids []int) bool) task {
	for _, tid := range slices.Backward(procfs.Threads(pid)) {
		if wanted(procfs.ReadStatus(tid).IDs()) {
			return task{pid, tid}
		}
	}
	for _, other := range slices.Backward(procfs.Processes()) {
		if wanted(procfs.ReadStatus(other).IDs()) && hasArena(other, func(inode uint64) bool { return inode == p.Inode }, false) {
			return task{other, other}
		}
	}
	return task{}
}

func (d *drain) addStream(slot *arena.Thread, c child, recorded bool) *stream {
	s := &stream{task: c.task, slot: slot, memory: c.memory, name: c.name, born: c.time, replaced: never}
	if s.hit.Time = c.time; recorded {
		s.out = d.out.Thread(c.pid, c.tid)
	}
	d.streams, d.byTID[c.tid], c.memory.program.streams[slot], d.busy = append(d.streams, s), s, s, true
	return s
}

// checkName records a thread's new name before its pending hits. Nothing tells of
// a change, and threads mostly get their names when they are young.
func (d *drain) checkName(s *stream) {
	now, name := d.clock.Now(), ""
	switch _, waits := s.slot.Request(); {
	case s.out == nil:
	case s.slot.Ended() != 0:
		name = s.slot.Name()
	case now >= s.nameDue || waits && s.nameDue != never:
		s.nameDue = now + min((now-min(s.born, now))/4, roundTime)
		name = procfs.Comm(s.tid)
	}
	if name != s.name && name != "" {
		s.name = name
		d.out.Comm(s.hit.Time, s.pid, s.tid, name, false)
	}
}

// never is a time that does not come.
const never = ^uint64(0)

// isAlive reports whether the thread can still run.
func (s *stream) isAlive() bool {
	if s.tid == s.pid {
		return procfs.ReadStatus(s.tid).Alive() // it may be a zombie
	}
	return !errors.Is(unix.Tgkill(s.pid, s.tid, 0), unix.ESRCH)
}

// close takes the last records of a thread. Unless it has exited, it may go on running patched code.
func (d *drain) close(s *stream, exited bool) {
	lost := s.slot.Lost()
	s.nameDue = 0
	if d.read(s); s.closed {
		return
	}
	if s.out != nil {
		s.lost += max(lost, s.noted.Lost) - s.noted.Lost
	}
	if s.slot.IsShut() && s.memory.get().rights.MayCall == 0 && !d.stopped {
		d.warn("the tracing of a thread of %s ends where it starts another: its seccomp filter forbids the system calls that tell them apart; "+
			"use --engine uprobe", names.Escape(s.name))
	}
	d.retire(s, exited)
}

// retire ends a thread's part of the recording.
func (d *drain) retire(s *stream, exited bool) {
	if s.closed = true; d.byTID[s.tid] == s {
		delete(d.byTID, s.tid)
	}
	if !exited || s.slot.IsShut() {
		d.left.any, d.left.filters[s.pid] = true, s.memory.get().filters
	}
	if s.unfollowed != "" {
		d.warn("a program is not traced, nor what it starts, because it was execed by %s", names.Escape(s.unfollowed))
	}
	if s.out == nil {
		return
	}
	end := d.clock.Now()
	if ended := s.slot.Ended(); ended != 0 {
		end = d.clock.Time(ended)
	}
	end = max(min(end, s.replaced), s.hit.Time)
	s.tellOfLoss(end)
	if s.out.Close(); exited {
		d.out.Exit(end, s.pid, s.tid)
	}
}

// forgetClosed frees the slots of closed streams, and the arenas that no thread uses any more.
func (d *drain) forgetClosed() {
	d.streams = slices.DeleteFunc(d.streams, func(s *stream) bool { return s.closed })
	d.programs = slices.DeleteFunc(d.programs, func(p *program) bool {
		var done []*arena.Thread
		for slot, s := range p.streams {
			if s.closed && !s.serving && !slot.Cloning() {
				done = append(done, slot)
			}
		}
		if len(done) == 0 {
			return false
		}
		d.addNewThreads(p) // their children have taken slots by now, and need them to be known
		for _, slot := range done {
			delete(p.streams, slot)
			slot.Free()
		}
		if len(p.streams) > 0 {
			return false
		}
		d.reportSlotlessHits(p)
		d.owner.Remove(p.Arena)
		return true
	})
}

func (d *drain) reportSlotlessHits(p *program) {
	if hits := p.SlotlessHits(); hits > 0 {
		d.left.any = true
		d.out.Lost(d.clock.Now(), hits)
		d.warn("some threads are not traced: %d at once are the most for one program and its forked children", p.Threads)
	}
}

// streamsOf returns the open streams of an address space.
func streamsOf(m *memory) []*stream {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.program.streams)), func(s *stream) bool { return s.closed || s.memory != m })
}
