package pair

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
)

// call is one activation of a traced function, while it is open.
type call struct {
	slot   Slot
	depth  int32
	fn     *Func
	track  *track
	parent *call // the innermost open call around it on its track, or nil
	start  uint64
	stack  *stackwalk.Stack
	// pos is where its return address is on the stack. Outer calls have higher ones.
	pos  uint64
	ret  uint64 // its real return address, or 0
	bias uint64 // run-time less link-time addresses
	// leaps counts the changes of stack, as to an alternate signal stack, from
	// the outermost call to this one. Positions compare only between two of them.
	leaps               int32
	inherited, headless bool // as in Step
	hijacked            bool // the kernel has replaced its return address
	dropped             bool // the kernel had no room to do so
	unsure              bool // its return may be another call's
	looping             bool // it is jumping back to its first instruction
	ended               bool
	tail

	waitedBefore uint64 // its track's waited, at its entry
	inside       uint64 // the durations of the timed calls inside it
	// The probes' cost in all of it, and in the timed calls inside it.
	cost, insideCost uint64
}

// track is the open calls on one stack.
type track struct {
	id        int32
	kind      stackKind
	top, root *call   // the innermost and the outermost, or nil
	thread    *Thread // the last to run on it
	seen      moment  // when that was
	hidden    bool    // its calls are inherited, and have not been reported
	trackWaits
	syscall *syscall // the one that is open inside top, or nil
	shift   uint64   // of a goroutine's latest hit
	trackSplit
}

type stackKind uint8

const (
	ownStack stackKind = iota // a thread's
	fiberStack
	goStack
)

const (
	// maxGap is the farthest that a call is taken to be from its parent on
	// one stack, where only positions tell. It is the usual size of a stack.
	maxGap = 8 << 20
	// minStack is the least room that a fiber's stack is taken to have.
	minStack = 16 << 10
)

func (p *Pairer) newTrack(t *Thread, kind stackKind) *track {
	if proc := t.process; kind == fiberStack && len(proc.spare) > 0 {
		k := proc.spare[len(proc.spare)-1]
		proc.spare = proc.spare[:len(proc.spare)-1]
		return k
	}
	p.tracks++
	return &track{id: p.tracks, kind: kind, thread: t, seen: moment{p.now, p.cpu}, trackWaits: trackWaits{counted: t.waits.total}}
}

func (p *Pairer) homeTrack(t *Thread) *track {
	if t.home == nil {
		t.home = p.newTrack(t, ownStack)
	}
	return t.home
}

func (p *Pairer) goroutineTrack(t *Thread, g uint64) *track {
	proc := t.process
	k := proc.goroutines[g]
	if k == nil {
		if proc.goroutines == nil {
			proc.goroutines = map[uint64]*track{}
		}
		k = p.newTrack(t, goStack)
		proc.goroutines[g] = k
	}
	p.checkTrack(k)
	return k
}

// use notes that t is running on k.
func (p *Pairer) use(t *Thread, k *track) {
	k.seen = moment{p.now, p.cpu}
	if k.thread != t || k.counted != t.waits.total || k.hidden || p.watches {
		p.catchUp(t, k)
	}
	k.usedAt = p.now
	if k.kind != goStack && t.running != k {
		t.running = k
	}
}

// catchUp accounts for what has happened to k and t since their latest hits.
func (p *Pairer) catchUp(t *Thread, k *track) {
	p.endSyscall(t.syscall, EndUnseen)
	p.endSyscall(k.syscall, EndUnseen)
	if k.hidden {
		p.reveal(k)
	}
	if waited := k.countWaits(t, p.now); p.splits {
		p.countOff(t, k, waited)
	}
	k.thread, k.inSyscalls = t, 0
}

func (p *Pairer) newCall(fn *Func, pos, bias uint64) *call {
	var c *call
	if n := len(p.free); n > 0 {
		c, p.free = p.free[n-1], p.free[:n-1]
		*c = call{slot: c.slot}
	} else {
		p.slots++
		c = &call{slot: p.slots}
	}
	c.start, c.fn, c.pos, c.bias = p.now, fn, pos, bias
	return c
}

// push opens a call on top of k.
func (p *Pairer) push(t *Thread, k *track, fn *Func, pos, bias uint64) *call {
	if p.losses.find != nil {
		p.losses.lookAhead() // only calls need it
	}
	c := p.newCall(fn, pos, bias)
	c.track = k
	p.use(t, k)
	if c.waitedBefore = k.waited; p.splits {
		*p.splitOf(c) = callSplit{before: k.off}
	}
	if parent := k.top; parent != nil {
		c.parent, c.depth, c.leaps = parent, parent.depth+1, parent.leaps
		if parent.pos <= pos || parent.pos-pos > maxGap {
			c.leaps++
		}
	} else if k.root = c; k.kind == fiberStack {
		t.process.park(k)
	}
	k.top = c
	return c
}

func (proc *process) fiberIndex(pos uint64) int {
	i, _ := slices.BinarySearchFunc(proc.fibers, pos, func(k *track, pos uint64) int { return cmp.Compare(k.root.pos, pos) })
	return i
}

// park files a fiber's track where any thread can find it.
func (proc *process) park(k *track) {
	proc.fibers = slices.Insert(proc.fibers, proc.fiberIndex(k.root.pos), k)
}

func (proc *process) unpark(k *track) {
	i := proc.fiberIndex(k.root.pos)
	i += slices.Index(proc.fibers[i:], k)
	proc.fibers = slices.Delete(proc.fibers, i, i+1)
	proc.spare = append(proc.spare, k)
}

// timing says what is known of the time of a call that ends.
type timing uint8

const (
	untimed   timing = iota
	timed            // it ends now
	selfTimed        // it goes on, but only in its tail call
)

// pop ends the innermost call of k. If the sample is that end, hit is what the
// sample's own probe cost.
func (p *Pairer) pop(k *track, end End, known timing, hit uint64) *Step {
	if k.syscall != nil {
		p.endSyscall(k.syscall, EndUnseen)
	}
	c := k.top
	step := p.emitLeave(k.thread, c, end)
	inside, insideCost := c.inside, c.insideCost
	step.Waited = k.waited - c.waitedBefore
	if known != untimed && !c.inherited && !c.headless && !c.unsure {
		dur := p.now - c.start - step.Waited
		step.Timed, step.Folded, step.Self = known == timed, known == selfTimed, dur-min(c.inside, dur)
		step.Overhead, step.SelfOverhead = min(c.cost, dur), min(c.cost-c.insideCost, step.Self)
		inside, insideCost = dur, c.cost
	}
	if p.splits {
		p.endSplit(c, step, inside)
	}
	if parent := c.parent; parent != nil {
		parent.inside += inside
		parent.insideCost += insideCost
		parent.cost += c.cost + hit
	} else {
		if k.kind == fiberStack {
			k.thread.process.unpark(k)
		}
		k.root, k.hidden = nil, false
	}
	k.top = c.parent
	return step
}

// abandon ends the innermost call of k, whose return was not sampled. The end is
// as given, unless the call may have returned without a sample.
func (p *Pairer) abandon(k *track, end End) {
	c, dropped := k.top, false
	switch {
	case c.fn.Library:
		if end == EndUnwound && !c.endIsSeen(nil) {
			end = EndUnseen
		}
	case c.jumped && !c.hijacked && !c.dropped && !c.stillRan && (end == EndUnseen || !c.endIsSeen(nil)):
		end = EndTail
	case c.jumped && c.stillRan:
	case c.fn.Returns == ReturnsUnseen:
		end = EndUnseen
	case end == EndOpen && !c.dropped:
	case c.dropped:
		end, dropped = EndUnseen, true
	case c.hijacked && k.thread.pending.unsure:
		end = EndUnseen
	}
	if c.links > 0 {
		c.parent.stillRan = end == EndUnwound || end == EndOpen
	}
	p.pop(k, end, untimed, 0).Dropped = dropped
}

// endAbove ends the calls inside c, whose frames are gone.
func (p *Pairer) endAbove(c *call) {
	if c.track.top != c {
		p.unwindTo(c)
	}
}

func (p *Pairer) unwindTo(c *call) {
	k := c.track
	if k.hidden {
		p.reveal(k)
	}
	for k.top != c {
		p.abandon(k, EndUnwound)
	}
}

// endTrack ends all calls of k, which may be nil.
func (p *Pairer) endTrack(k *track, end End) {
	if k == nil {
		return
	}
	p.checkTrack(k)
	p.endSyscall(k.syscall, end)
	for k.top != nil {
		p.abandon(k, end)
	}
}

// nearest returns the call on k with the lowest position that is at least pos,
// or best if that is nearer. Both k and best may be nil.
func (k *track) nearest(pos uint64, best *call) *call {
	if k == nil || k.top == nil || k.top.leaps == 0 && k.root.pos < pos {
		return best
	}
	for c := k.top; c != nil; c = c.parent {
		if c.pos < pos {
			continue
		}
		if best == nil || c.pos < best.pos {
			best = c
		}
		if c.leaps == 0 {
			break
		}
	}
	return best
}
