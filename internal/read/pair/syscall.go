package pair

import "github.com/gouprobe/gouprobe/internal/read/stackwalk"

// A system call is a call with nothing traced inside it: a signal's handler runs only after its exit. So
// a thread has at most one open, and that is kept beside the calls of its track, not on top of them.

// syscall is a system call that is open.
type syscall struct {
	*call
	thread    *Thread
	threadOff OffCPU // at its entry
}

// OnGoroutine moves a system call to the track of the goroutine g, if there is one with open calls.
func (p *Pairer) OnGoroutine(h *Hit, g uint64) {
	if k := h.Thread.process.goroutines[g]; k != nil {
		if p.checkTrack(k); k.top != nil {
			h.goroutine, h.shift = k, k.shift
			h.Pos += h.shift
		}
	}
}

// EnterSyscall opens a system call. The hit's Pos is rsp, and its Sample is at the instruction after the call.
func (p *Pairer) EnterSyscall(h *Hit, entry *stackwalk.Location) *Step {
	if p.losses.find != nil {
		p.losses.lookAhead()
	}
	t := h.Thread
	p.endSyscall(t.syscall, EndUnseen)
	found := p.walk(h, &stackwalk.Probe{}, h.Pos, p.Stacks)
	c := p.newCall(h.Func, 0, h.Bias)
	if c.parent = p.callerOfSyscall(h, &found); c.parent != nil {
		k := c.parent.track
		c.track, c.depth = k, c.parent.depth+1
		k.strayed, t.latest = k.strayed || !k.holds(t), k
	} else {
		c.track = p.emptyTrack(t)
	}
	if s := found.stack; s != nil {
		c.stack = p.unwinder.Call(entry, s.Loc, s)
	}
	c.ret = h.Caller
	p.endSyscall(c.track.syscall, EndUnseen)
	s := &t.ownSyscall
	s.call, s.thread = c, t
	s.threadOff, _ = p.offSoFar(t, p.now)
	t.syscall, c.track.syscall = s, s
	return p.emitEnter(t, c)
}

// callerOfSyscall returns the innermost call around a system call, or nil. It first ends those that the finding shows to be over.
func (p *Pairer) callerOfSyscall(h *Hit, found *finding) *call {
	c := found.parent
	switch {
	case c != nil:
		p.endAbove(c)
	case h.goroutine != nil: // positions say little, since its stack may have moved after its latest hit
		c = p.innermostRunning(h.goroutine, nil)
	case found.ending == stackwalk.ThreadRoot:
		p.innermostRunning(h.Thread.home, nil)
	case found.ending == stackwalk.CutSignal:
		c = h.top()
	case found.ending == stackwalk.Cut:
		if c = h.above(found.reach); c != nil {
			c = p.innermostRunning(c.track, c)
		}
	}
	if c != nil && c.track.hidden {
		p.reveal(c.track)
	}
	return c
}

// innermostRunning ends the calls of k inside outer that may have returned without a hit, and returns the
// innermost that is left. k, outer and the result may be nil.
func (p *Pairer) innermostRunning(k *track, outer *call) *call {
	if k == nil {
		return nil
	}
	for k.top != outer && !k.top.wasRunning(nil) {
		p.abandon(k, EndUnwound)
	}
	return k.top
}

// emptyTrack returns the track for a system call that is inside no traced call.
func (p *Pairer) emptyTrack(t *Thread) *track {
	if home := p.homeTrack(t); home.top == nil {
		return home
	}
	if t.aside == nil {
		t.aside = p.newTrack(t, ownStack)
	}
	return t.aside
}

// InSyscall returns the function of the thread's open system call, or nil.
func (t *Thread) InSyscall() *Func {
	if t.syscall == nil {
		return nil
	}
	return t.syscall.fn
}

// LeaveSyscall handles the exit of a system call. It is the open one only if no record can be missing in between.
func (p *Pairer) LeaveSyscall(h *Hit) *Step {
	t := h.Thread
	s := t.syscall
	if s == nil || s.fn != h.Func || p.gaps.after(s.start) {
		return p.leaveHeadlessSyscall(h)
	}
	c, dur := s.call, p.now-s.start
	step := p.endSyscall(s, EndReturn)
	step.Timed, step.Self = true, dur
	var off OffCPU
	if p.splits {
		threadOff, sure := p.offSoFar(t, c.start)
		if off = threadOff.less(s.threadOff).within(dur); !sure {
			off = OffCPU{Unknown: dur}
		}
		p.batch.SetSplit(step, Split{Total: off, Self: off})
	}
	if k := c.track; c.parent != nil {
		c.parent.inside += dur
		k.inSyscalls, k.syscallsOff = k.inSyscalls+dur, k.syscallsOff.plus(off)
		outer := p.splitOf(c.parent)
		outer.inside = outer.inside.plus(off)
	}
	return step
}

// leaveHeadlessSyscall reports an exit whose entry was not seen. It has no stack, so only its position tells what it is in.
func (p *Pairer) leaveHeadlessSyscall(h *Hit) *Step {
	t := h.Thread
	p.endSyscall(t.syscall, EndUnseen)
	c := p.newCall(h.Func, 0, h.Bias)
	if c.parent = p.callerOfSyscall(h, &finding{reach: h.Pos}); c.parent != nil {
		c.track, c.depth = c.parent.track, c.parent.depth+1
	} else {
		c.track = p.emptyTrack(t)
	}
	p.endSyscall(c.track.syscall, EndUnseen)
	c.headless, c.ret = true, h.Caller
	p.emitEnter(t, c)
	return p.emitLeave(t, c, EndReturn)
}

// UnwindSyscall ends the thread's open system call, which will not return.
func (p *Pairer) UnwindSyscall(t *Thread) { p.endSyscall(t.syscall, EndUnwound) }

// endSyscall ends s, which may be nil, without a time.
func (p *Pairer) endSyscall(s *syscall, end End) *Step {
	if s == nil {
		return nil
	}
	s.thread.syscall, s.track.syscall, s.thread.waits.notBefore = nil, nil, p.now
	return p.emitLeave(s.thread, s.call, end)
}
