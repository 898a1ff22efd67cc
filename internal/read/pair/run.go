package pair

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
)

// Nearly all hits are usual: the innermost open call calls a function, jumps to one or returns. A Run matches
// those in a tight loop, ahead of the Pairer and without changing it. Calls that begin and end with only usual
// hits in between make up stretches, which the Pairer takes as a whole. It is given all other hits one by one,
// also the usual entries of the calls that stay open. The outcome is the same as if it had been given each.

// Run finds the stretches in one unpacked block.
type Run struct {
	rules [packed.Templates]rule // first, so that each lies in one line of the cache

	// Stretches are those that [Pairer.Scan] has found, in order.
	Stretches []Stretch

	hits   []packed.Brief
	first  uint64 // the time of the block's first hit
	formOf func(template int) Form
	forms  []described
	groups map[[2]uint64]uint16

	calls     []nested // in the order of their entries. The first stands for the call that was open before
	innermost int32
	sp        uint64
}

// clock is the time of a hit since its block's first, above its index. So one subtraction gives a call's duration and its hits.
type clock uint64

func (c clock) ns() uint64 { return uint64(c >> packed.TimeShift) }
func (c clock) hits() int  { return int(c % (1 << packed.TimeShift)) }

// nested is a call that a Run has found.
type nested struct {
	start, end clock // end is 0 while it is open
	inside     clock // the sum of the calls directly inside it
	pos        uint64
	key        funcKey
	parent     int32
	after      int32 // the first call that is not inside it, once it has ended
	sum        int32 // see summer
	template   uint16
	jump       uint16 // the template of its latest jump, or 0
	links      uint8  // as in tail
	returned   bool   // it has ended at its own ret
}

// Stretch is calls that follow each other inside one open call, with all that they call.
type Stretch struct {
	First, Last int    // its hits
	SP          uint64 // at the last

	from, to int32 // its calls
	parent   int32
	inside   clock // the sum of the outermost
}

// maxNested keeps the calls of a scan within the CPU's cache.
const maxNested = 1 << 13

// Reset starts on a block whose first hit is at a time. It must also be called when mappings or tables have changed.
// formOf is asked for each template once.
func (r *Run) Reset(hits []packed.Brief, first uint64, formOf func(template int) Form) {
	if r.groups == nil {
		r.groups, r.calls = map[[2]uint64]uint16{}, make([]nested, 0, maxNested)
	}
	clear(r.rules[:len(r.forms)])
	clear(r.groups)
	r.hits, r.first, r.formOf, r.forms, r.Stretches = hits, first, formOf, r.forms[:0], r.Stretches[:0]
}

// CanScan reports whether the hits of the running thread, from one at a time on, can depend only on its innermost call, for as long
// as no record comes from the kernel. That is so on its own stack, where nothing has been lost or is being timed apart.
func (p *Pairer) CanScan(t *Thread, time uint64) bool {
	k := t.running
	if k == nil || k.top == nil || k != t.home || k.hidden || k.counted != t.waits.total || p.watches || p.losses.any || time != p.now {
		return false
	}
	c := k.top
	return !c.jumped && !c.headless && c.leaps == 0 && (c.stack != nil || !p.Stacks) && len(t.process.fibers) == 0
}

// Scan finds the stretches among some hits of a thread for which CanScan holds. sp is rsp at the first of them.
// Calls that last for limit ns are in none, unless that is 0. It returns the first hit that it has not got past.
func (p *Pairer) Scan(r *Run, t *Thread, from, to int, sp, limit uint64) int {
	root, space := t.home.top, t.process.space
	r.calls, r.innermost = append(r.calls[:0], nested{pos: root.pos, key: p.keyOf(root.fn, root.bias)}), 0
	if first := r.hits[from].Template(); r.rules[first].action == undescribed {
		r.describe(p, space, first)
	}
	r.sp = sp - r.rules[r.hits[from].Template()].spChange
	at := from
	for at = r.match(at, to); at < to; at = r.match(at, to) {
		template := r.hits[at].Template()
		if r.rules[template].action == undescribed {
			r.describe(p, space, template)
		} else if !r.prove(template, &r.calls[r.innermost], root) {
			break
		}
	}
	if r.Stretches = r.Stretches[:0]; limit == 0 {
		r.findStretches()
	} else {
		r.findShortStretches(limit)
	}
	return at
}

// match goes through hits for as long as their rules are proven, and returns the index of the next.
func (r *Run) match(i, to int) int {
	hits, calls := r.hits[:to], (*[maxNested]nested)(r.calls[:maxNested])
	count, innermost, sp := int32(len(r.calls)), r.innermost, r.sp
	c := &calls[innermost]
	for ; i < len(hits); i++ {
		template := hits[i].Template()
		rule, now := &r.rules[template], clock(hits[i])-clock(template)+clock(i)
		pos := sp + rule.toPos
		if rule.action == opens {
			links := uint8(0)
			if c.jump == 0 {
				if rule.in != c.key || pos+rule.frame != c.pos {
					break
				}
			} else if links = c.links + 1; rule.afterJump != c.jump || pos != c.pos || links == maxLinks ||
				rule.returnsTo != r.rules[c.template%packed.Templates].returnsTo {
				break
			}
			if uint32(count) >= maxNested {
				break
			}
			made := &calls[count]
			made.start, made.end, made.inside, made.pos, made.key = now, 0, 0, pos, rule.key
			made.parent, made.template, made.jump, made.links, made.returned = innermost, uint16(template), 0, links, false
			count++
			if i+1 < len(hits) && links == 0 { // most calls return at once
				template := hits[i+1].Template()
				if ret := &r.rules[template]; ret.in == rule.key && ret.action == closes && rule.spChange+ret.toPos == rule.toPos {
					i++
					made.end, made.after, made.returned = clock(hits[i])-clock(template)+clock(i), count, true
					c.inside += made.end - now
					sp += rule.spChange + ret.spChange
					continue
				}
			}
			c, innermost = made, count-1
		} else if pos != c.pos || rule.action == passes {
			// A call at this position could only be a fiber's, and no fiber has so small a stack.
			if rule.action != passes && (!rule.passesBelow || rule.action == unusual || c.pos-pos >= minStack) {
				break
			}
		} else {
			own := rule.in == c.key
			if innermost == 0 || !own && (c.jump == 0 || rule.afterJump != c.jump &&
				(rule.action != resumes || rule.returnsTo != r.rules[c.template%packed.Templates].returnsTo)) {
				break
			}
			if rule.action == jumps {
				c.jump = uint16(template)
			} else {
				c.returned = own
				for linked := true; linked; {
					took := now - c.start
					c.end, c.after, linked, innermost = now, count, c.links > 0, c.parent
					c = &calls[uint32(innermost)%maxNested]
					c.inside += took
				}
			}
		}
		sp += rule.spChange
	}
	r.calls, r.innermost, r.sp = r.calls[:count], innermost, sp
	return i
}

// findStretches finds one inside each open call at most: its calls before the next that is open.
func (r *Run) findStretches() {
	for open, to := r.innermost, int32(len(r.calls)); to > 0; open, to = r.calls[open].parent, open {
		if last := to - 1; last > open {
			for r.calls[last].parent != open {
				last = r.calls[last].parent
			}
			r.addStretch(open+1, last, r.calls[open].inside)
		}
	}
	slices.Reverse(r.Stretches)
}

// findShortStretches is findStretches for calls that last for less than so many ns.
func (r *Run) findShortStretches(limit uint64) {
	// A link ends with the call around it, so it can be in a stretch only with that.
	fits := func(c *nested) bool { return c.end != 0 && c.links == 0 && (c.end-c.start).ns() < limit }
	for i := int32(1); int(i) < len(r.calls); {
		from, last, inside := i, i, clock(0)
		for int(i) < len(r.calls) && r.calls[i].parent == r.calls[from].parent && fits(&r.calls[i]) {
			last, inside, i = i, inside+r.calls[i].end-r.calls[i].start, r.calls[i].after
		}
		if i == from {
			i++
		} else {
			r.addStretch(from, last, inside)
		}
	}
}

// addStretch adds the one whose outermost calls go from one to another.
func (r *Run) addStretch(from, last int32, inside clock) {
	first, c := &r.calls[from], &r.calls[last]
	end := &r.rules[r.hits[c.end.hits()].Template()]
	r.Stretches = append(r.Stretches, Stretch{
		First: first.start.hits(), Last: c.end.hits(), SP: c.pos - end.toPos + end.spChange,
		from: from, to: c.after, parent: c.parent, inside: inside,
	})
}

// CanTake reports whether a stretch whose first hit has come still fits. Since the scan, another
// thread may have made a fiber, or damage may have ended the calls around it.
func (p *Pairer) CanTake(r *Run, s *Stretch, t *Thread, time uint64) bool {
	return p.CanScan(t, time) && t.home.top.pos == r.calls[s.parent].pos
}

// take accounts for a stretch in the call around it, at the time of its first hit. Each hit has cost so many ns.
// It returns that call.
func (p *Pairer) take(r *Run, s *Stretch, t *Thread, cost uint64) *call {
	k := t.home
	around, end := k.top, r.endOf(s)
	p.taken = max(p.taken, end)
	around.inside += s.inside.ns()
	around.insideCost += uint64(s.inside.hits()) * cost
	around.cost += uint64(s.Last-s.First+1) * cost
	t.jumpedAt, t.seen.time, k.seen, k.usedAt = 0, end, moment{end, p.cpu}, end
	return around
}

// endOf returns the time of a stretch's last hit.
func (r *Run) endOf(s *Stretch) uint64 { return r.first + r.hits[s.Last].Since() }

// Skip takes a stretch without steps for its calls. A step of KindSkipped says until when they ran.
func (p *Pairer) Skip(r *Run, s *Stretch, t *Thread, cost uint64) {
	step := p.emit(KindSkipped, t)
	step.Call, step.Time = p.take(r, s, t, cost).slot, r.endOf(s)
}
