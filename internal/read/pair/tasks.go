package pair

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/perfdata"
)

// tasks are the recording's live threads and processes.
type tasks struct {
	threads   map[uint32]*Thread
	processes map[uint32]*process
	current   *Thread // that of the latest sample
	// gone holds the latest threads to exit. perf_event_exit_task reports an exit before
	// the thread has stopped, so a few more samples may follow.
	gone   []*Thread
	tracks int32 // how many have been made

	switches map[uint32]*switches // by thread
}

type process struct {
	pid     uint32
	space   *stackwalk.Process
	threads map[uint32]*Thread // the live ones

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

// Thread is a thread of the recording. Its name changes only between batches.
type Thread struct {
	tid     uint32
	comm    string
	process *process
	seen    moment // its latest sample

	home    *track // its own stack, or nil
	running *track // the stack of its latest call or return, goroutines apart, or nil
	pending pendingReturns
	// jumpedAt is the position of a call without an entry that has just ended in a jump, or 0.
	jumpedAt uint64
	waits    waits

	switches   *switches // or nil
	latest     *track    // that of its latest hit or system call, where switches are recorded
	syscall    *syscall  // ownSyscall while that is open, and otherwise nil
	ownSyscall syscall
	aside      *track // for its system calls outside the open calls of home, or nil
}

// IDs returns the ids of the process and the thread.
func (t *Thread) IDs() (pid, tid uint32) { return t.process.pid, t.tid }

// Comm returns the thread's name.
func (t *Thread) Comm() string { return t.comm }

// Space returns the code in the memory of its process.
func (t *Thread) Space() *stackwalk.Process { return t.process.space }

// Running notes that a thread is running at the present time, and returns it for its hits.
func (p *Pairer) Running(pid, tid uint32) *Thread {
	t := p.current
	if t == nil || t.tid != tid || t.process.pid != pid {
		t = p.thread(pid, tid)
		p.current = t
	}
	if p.losses.any {
		p.checkLosses(t)
	}
	t.seen = moment{p.now, p.cpu}
	if len(t.process.orphans) > 0 {
		p.endOrphans(t.process, EndUnwound)
	}
	return t
}

func (p *Pairer) process(pid uint32) *process {
	proc := p.processes[pid]
	if proc == nil {
		proc = &process{pid: pid, space: p.unwinder.Process(pid), threads: map[uint32]*Thread{}}
		p.processes[pid] = proc
	}
	return proc
}

func (p *Pairer) thread(pid, tid uint32) *Thread {
	if t := p.threads[tid]; t != nil && t.process == p.processes[pid] {
		return t
	}
	return p.newThread(pid, tid)
}

func (p *Pairer) newThread(pid, tid uint32) *Thread {
	if old := p.threads[tid]; old != nil {
		p.retire(old)
	}
	proc := p.process(pid)
	t := &Thread{tid: tid, process: proc, seen: moment{p.now, p.cpu}, comm: ":" + strconv.Itoa(int(int32(tid)))}
	if tid == 0 {
		t.comm = "swapper"
	}
	t.pending.unsure = p.Partial
	p.threads[tid], proc.threads[tid], p.current = t, t, nil
	return t
}

// Comm handles a new name of a thread, which may come from an exec.
func (p *Pairer) Comm(c *perfdata.Comm) {
	if c.Exec {
		p.endSwitches(c.TID)
	}
	if proc := p.processes[c.PID]; proc != nil && c.Exec {
		p.endProcess(proc, EndUnwound)
		// The thread that called exec goes on alone, under the id of the process.
		clear(proc.threads)
		p.newThread(c.PID, c.TID)
	}
	p.thread(c.PID, c.TID).comm = c.Name
}

// Fork handles the birth of a thread. A new process gets copies of the open calls.
func (p *Pairer) Fork(task *perfdata.Task) {
	if task.Existing {
		p.thread(task.PID, task.TID)
		return
	}
	parent, newProcess := p.threads[task.ParentTID], task.PID != task.ParentPID
	if old := p.processes[task.PID]; old != nil && newProcess {
		p.endProcess(old, EndOpen)
		delete(p.processes, task.PID)
	}
	child := p.newThread(task.PID, task.TID)
	if parent == nil {
		return
	}
	child.comm = parent.comm
	if !newProcess || parent.process.pid != task.ParentPID {
		return
	}
	p.checkLosses(parent)
	child.pending = pendingReturns{slices.Clone(parent.pending.slots), parent.pending.unsure}
	if parent.home != nil {
		child.home = p.inherit(child, parent.home, ownStack)
		child.running = child.home
	}
	if k := parent.running; k != nil && k != parent.home && k.top != nil {
		child.running = p.inherit(child, k, fiberStack)
	}
}

// inherit gives a forked child a copy of a track. The child may have been started on a stack of its own, by
// clone or posix_spawn, so the copy stays hidden until a hit is found to be inside one of its calls.
func (p *Pairer) inherit(child *Thread, from *track, kind stackKind) *track {
	k := p.newTrack(child, kind)
	var calls []*call
	for c := from.top; c != nil; c = c.parent {
		calls = append(calls, c)
	}
	for _, old := range slices.Backward(calls) {
		c := p.push(child, k, old.fn, old.pos, old.bias)
		if c.tail = old.tail; c.links > 0 {
			c.leaps = c.parent.leaps
		}
		c.inherited, c.stack, c.ret = true, old.stack, old.ret
		c.hijacked, c.dropped, c.looping = old.hijacked, old.dropped, old.looping
	}
	k.hidden = k.top != nil
	return k
}

// HasHidden reports whether some calls may yet be reported as entered at a fork that is past.
func (p *Pairer) HasHidden() bool {
	for _, t := range p.threads {
		if t.home != nil && t.home.hidden || t.running != nil && t.running.hidden {
			return true
		}
	}
	return false
}

// reveal reports the calls of a hidden track, as entered at the fork.
func (p *Pairer) reveal(k *track) {
	k.hidden = false
	var calls []*call
	for c := k.top; c != nil; c = c.parent {
		calls = append(calls, c)
	}
	for _, c := range slices.Backward(calls) {
		p.emitEnter(k.thread, c).Time = c.start
	}
}

// Exit handles the end of a thread.
func (p *Pairer) Exit(task *perfdata.Task) {
	const maxGone = 256
	p.endSwitches(task.TID)
	t := p.threads[task.TID]
	if t == nil || t.process.threads[t.tid] != t {
		return
	}
	p.retire(t)
	if p.gone = append(p.gone, t); len(p.gone) > maxGone {
		p.forget(p.gone[0])
		p.gone = p.gone[1:]
	}
}

// retire ends a thread, and with the last one its process.
func (p *Pairer) retire(t *Thread) {
	// The threads that an exiting process kills are gone well within this time.
	const dying = 50e6
	proc := t.process
	if p.endSyscall(t.syscall, EndOpen); proc.threads[t.tid] != t {
		p.endTrack(t.home, EndOpen)
		return
	}
	if p.now-proc.orphanedAt > dying {
		p.endOrphans(proc, EndUnwound)
	}
	delete(proc.threads, t.tid)
	if t.home != nil && t.home.top != nil {
		proc.orphans, proc.orphanedAt = append(proc.orphans, t.home), p.now
	}
	t.home, t.running = nil, nil
	if len(proc.threads) == 0 {
		p.endProcess(proc, EndOpen)
	}
}

func (p *Pairer) forget(t *Thread) {
	p.endSyscall(t.syscall, EndOpen)
	p.endTrack(t.home, EndOpen)
	if p.threads[t.tid] == t {
		delete(p.threads, t.tid)
		p.endSwitches(t.tid) // a thread may leave its CPU after the record of its exit
	}
	p.current = nil
	if proc := t.process; len(proc.threads) == 0 && p.processes[proc.pid] == proc {
		p.endProcess(proc, EndOpen)
		delete(p.processes, proc.pid)
		p.unwinder.Forget(proc.pid)
	}
}

func (p *Pairer) endOrphans(proc *process, end End) {
	for _, k := range proc.orphans {
		p.endTrack(k, end)
	}
	proc.orphans = nil
}

// endProcess ends all calls of a process, in an order that is the same on each reading.
func (p *Pairer) endProcess(proc *process, end End) {
	p.endOrphans(proc, end)
	for _, tid := range slices.Sorted(maps.Keys(proc.threads)) {
		p.endSyscall(proc.threads[tid].syscall, end)
		p.endTrack(proc.threads[tid].home, end)
	}
	for len(proc.fibers) > 0 {
		p.endTrack(proc.fibers[len(proc.fibers)-1], end)
	}
	for _, g := range slices.Sorted(maps.Keys(proc.goroutines)) {
		p.endTrack(proc.goroutines[g], end)
	}
	proc.goroutines = nil
}

// EndAll ends the calls that are open at the end of the recording.
func (p *Pairer) EndAll() {
	p.now = max(p.now, p.taken)
	for _, pid := range slices.Sorted(maps.Keys(p.processes)) {
		p.endProcess(p.processes[pid], EndOpen)
	}
	// Samples after an exit can leave calls on threads that are gone.
	for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
		p.endSyscall(p.threads[tid].syscall, EndOpen)
		p.endTrack(p.threads[tid].home, EndOpen)
	}
}
