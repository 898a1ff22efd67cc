package report

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

// tasks are the recording's live threads and processes.
type tasks struct {
	threads   map[uint32]*thread
	processes map[uint32]*process
	current   *thread // that of the latest sample
	// gone holds the latest threads to exit. The kernel reports an exit before
	// the thread has stopped, so a few more samples may follow.
	gone   []*thread
	tracks int // how many have been made
}

type process struct {
	pid     uint32
	space   *stackwalk.Process
	threads map[uint32]*thread // the live ones

	// Fibers and goroutines move between threads.
	fibers     []*track // those with open calls, by the position of the outermost
	spare      []*track // emptied ones, for reuse
	goroutines map[uint64]*track
	checked    uint64 // when fibers were last checked for losses

	// orphans are the tracks of threads that have exited. Whether they were
	// unwound, or killed with their process, shows only in what comes next.
	orphans    []*track
	orphanedAt uint64
}

type thread struct {
	tid     uint32
	comm    string
	process *process
	seen    moment // its latest sample

	home    *track // its own stack, or nil
	running *track // the stack of its latest call or return, goroutines apart, or nil
	pending pendingReturns
	// jumpedAt is the position of the call that has just ended in a jump, or 0.
	jumpedAt uint64
}

func (r *Reader) process(pid uint32) *process {
	p := r.processes[pid]
	if p == nil {
		p = &process{pid: pid, space: r.unwinder.Process(pid), threads: map[uint32]*thread{}}
		r.processes[pid] = p
	}
	return p
}

func (r *Reader) thread(pid, tid uint32) *thread {
	if t := r.threads[tid]; t != nil && t.process == r.processes[pid] {
		return t
	}
	return r.newThread(pid, tid)
}

func (r *Reader) newThread(pid, tid uint32) *thread {
	if old := r.threads[tid]; old != nil {
		r.retire(old)
	}
	p := r.process(pid)
	t := &thread{tid: tid, process: p, seen: moment{r.now, r.cpu}, comm: ":" + strconv.Itoa(int(int32(tid)))}
	if tid == 0 {
		t.comm = "swapper"
	}
	t.pending.unsure = r.session != nil && r.session.Partial
	r.threads[tid], p.threads[tid], r.current = t, t, nil
	return t
}

func (r *Reader) comm(c *perfdata.Comm) {
	if p := r.processes[c.PID]; p != nil && c.Exec {
		r.endProcess(p, EndUnwound)
		// The thread that called exec goes on alone, under the id of the process.
		clear(p.threads)
		r.newThread(c.PID, c.TID)
	}
	r.thread(c.PID, c.TID).comm = c.Name
}

func (r *Reader) fork(task *perfdata.Task) {
	if task.Existing {
		r.thread(task.PID, task.TID)
		return
	}
	parent, newProcess := r.threads[task.ParentTID], task.PID != task.ParentPID
	if old := r.processes[task.PID]; old != nil && newProcess {
		r.endProcess(old, EndOpen)
		delete(r.processes, task.PID)
	}
	child := r.newThread(task.PID, task.TID)
	if parent == nil {
		return
	}
	child.comm = parent.comm
	if !newProcess || parent.process.pid != task.ParentPID {
		return
	}
	r.checkLosses(parent)
	child.pending = pendingReturns{slices.Clone(parent.pending.slots), parent.pending.unsure}
	if parent.home != nil {
		child.home = r.inherit(child, parent.home, ownStack)
		child.running = child.home
	}
	if k := parent.running; k != nil && k != parent.home && k.top != nil {
		child.running = r.inherit(child, k, fiberStack)
	}
}

// inherit gives a forked child a copy of a track.
func (r *Reader) inherit(child *thread, from *track, kind stackKind) *track {
	k := r.newTrack(child, kind)
	var calls []*Call
	for c := from.top; c != nil; c = c.Parent {
		calls = append(calls, c)
	}
	for _, old := range slices.Backward(calls) {
		c := r.push(child, k, old.fn, old.pos, old.bias)
		c.Inherited, c.Stack, c.ret = true, old.Stack, old.ret
		c.hijacked, c.dropped, c.looping = old.hijacked, old.dropped, old.looping
	}
	return k
}

func (r *Reader) exit(task *perfdata.Task) {
	const maxGone = 256
	t := r.threads[task.TID]
	if t == nil || t.process.threads[t.tid] != t {
		return
	}
	r.retire(t)
	if r.gone = append(r.gone, t); len(r.gone) > maxGone {
		r.forget(r.gone[0])
		r.gone = r.gone[1:]
	}
}

// retire ends a thread, and with the last one its process.
func (r *Reader) retire(t *thread) {
	// The threads that an exiting process kills are gone well within this time.
	const dying = 50e6
	p := t.process
	if p.threads[t.tid] != t {
		r.endTrack(t.home, EndOpen)
		return
	}
	if r.now-p.orphanedAt > dying {
		r.endOrphans(p, EndUnwound)
	}
	delete(p.threads, t.tid)
	if t.home != nil && t.home.top != nil {
		p.orphans, p.orphanedAt = append(p.orphans, t.home), r.now
	}
	t.home, t.running = nil, nil
	if len(p.threads) == 0 {
		r.endProcess(p, EndOpen)
	}
}

func (r *Reader) forget(t *thread) {
	r.endTrack(t.home, EndOpen)
	if r.threads[t.tid] == t {
		delete(r.threads, t.tid)
	}
	r.current = nil
	if p := t.process; len(p.threads) == 0 && r.processes[p.pid] == p {
		r.endProcess(p, EndOpen)
		delete(r.processes, p.pid)
		r.unwinder.Forget(p.pid)
	}
}

func (r *Reader) endOrphans(p *process, end End) {
	for _, k := range p.orphans {
		r.endTrack(k, end)
	}
	p.orphans = nil
}

// endProcess ends all calls of a process, in an order that is the same on each reading.
func (r *Reader) endProcess(p *process, end End) {
	r.endOrphans(p, end)
	for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
		r.endTrack(p.threads[tid].home, end)
	}
	for len(p.fibers) > 0 {
		r.endTrack(p.fibers[len(p.fibers)-1], end)
	}
	for _, g := range slices.Sorted(maps.Keys(p.goroutines)) {
		r.endTrack(p.goroutines[g], end)
	}
	p.goroutines = nil
}

// endAll ends the calls that are open at the end of the recording.
func (r *Reader) endAll() {
	for _, pid := range slices.Sorted(maps.Keys(r.processes)) {
		r.endProcess(r.processes[pid], EndOpen)
	}
	// Samples after an exit can leave calls on threads that are gone.
	for _, tid := range slices.Sorted(maps.Keys(r.threads)) {
		r.endTrack(r.threads[tid].home, EndOpen)
	}
}
