package window

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
)

// effort says which means may be used to make room. Each includes those before it.
type effort uint8

const (
	plain      effort = iota // a long jump over instructions that no branch from elsewhere leads to
	redirects                // short jumps to relays in free bytes, and branches led to the stub
	evictions                // other instructions move, only to make room for a relay
	movedCalls               // a call becomes a push and a jump, which upsets the return predictor
)

// window is a run of instructions that could move.
type window struct {
	first, last int
	patch       uint8 // the size of the jump at its start; 0 if all that leads there is redirected
	cost        int
}

// Costs rank the windows for a site. They stand for the time taken, and for what a program might notice.
const (
	costInst        = 2
	costMayFault    = 3
	costJump        = 4
	costLongBranch  = 5
	costRelay       = 8
	costShortBranch = 14
	costCall        = 100
)

// Limits of the search.
const (
	maxBefore  = 12 // instructions in a window before its site
	maxRetries = 4
)

// coverAll puts each of the given instructions in a window, and returns -1. If it fails it changes
// nothing, and returns an instruction for which there was no room.
func (l *layout) coverAll(sites []int) (failed int) {
	// Easy sites go first, so that relays do not take their padding. But an easy window can be in the
	// way of a hard one, which then goes first in another round.
	var hard []int
	for {
		failed = l.coverInOrder(hard)
		if failed < 0 {
			failed = l.coverInOrder(sites)
		}
		if failed < 0 && (!l.counted || l.redirectAll(l.head, evictions)) {
			return -1
		}
		l.undo(0)
		if failed < 0 {
			return l.head
		}
		if len(hard) == maxRetries || slices.Contains(hard, failed) {
			return failed
		}
		hard = append(hard, failed)
	}
}

func (l *layout) coverInOrder(sites []int) (failed int) {
	failed = -1
	for e := plain; e <= movedCalls; e++ {
		failed = -1
		for _, i := range sites {
			if !l.cover(i, e) {
				failed = i
			}
		}
		if failed < 0 {
			break
		}
	}
	return failed
}

// cover puts insts[site] in the cheapest window that works.
func (l *layout) cover(site int, e effort) bool {
	if l.state[site].moved || l.state[site].led {
		return true
	}
	if l.insts[site].Syscall() && !l.isHead(site) {
		return l.lead(site, e)
	}
	if l.state[site].branch && l.insts[site].Calls() && l.lead(site, e) {
		return true
	}
	var buffer [8]window
	found := buffer[:0]
	for first := site; first >= max(0, site-maxBefore) && l.canMove(first); first-- {
		before := len(found)
		found = l.windowsFrom(found, first, site, e)
		at := l.arrivals.At[first]
		if at.Pinned || !at.FallsIn || l.isHead(first) || e == plain && len(found) > before {
			break
		}
	}
	slices.SortStableFunc(found, func(a, b window) int { return cmp.Compare(a.cost, b.cost) })
	for _, w := range found {
		mark := len(l.journal)
		if l.open(w, e) {
			return true
		}
		l.undo(mark)
	}
	return false
}

// lead takes all that leads to an instruction through the stub, which then jumps to it.
func (l *layout) lead(i int, e effort) bool {
	at, mark := l.arrivals.At[i], len(l.journal)
	if !at.Pinned && !at.Fixed && l.owns(&l.insts[i]) {
		l.decide(i, decision{led: true})
		if (!at.FallsIn || !l.insts[i-1].Syscall() && l.cover(i-1, e)) && l.redirectAll(i, e) {
			return true
		}
	}
	l.undo(mark)
	return false
}

// windowsFrom adds the shortest window for each size of patch that starts at first and holds site.
func (l *layout) windowsFrom(found []window, first, site int, e effort) []window {
	add := func(last int, patch uint8) {
		if w := (window{first: first, last: last, patch: patch}); l.allows(w, e) && l.price(&w, e) {
			found = append(found, w)
		}
	}
	if !l.needsPatch(first) {
		add(site, 0)
	}
	start, short := l.insts[first].Addr, e == plain
	for last := site; last >= 0; last = l.successor(last) {
		room := l.free.runEnd(l.insts[last].Next(), start+longJump) - start
		if room >= longJump {
			add(last, longJump)
			break
		}
		if room >= shortJump && !short {
			add(last, shortJump)
			short = true
		}
	}
	return found
}

// needsPatch reports whether execution gets to insts[i] in a way that cannot be redirected.
func (l *layout) needsPatch(i int) bool {
	at := l.arrivals.At[i]
	return l.isHead(i) || at.Pinned || at.FallsIn && !l.state[i-1].moved
}

// successor returns the instruction by which a window that ends with insts[i] can grow, or -1.
func (l *layout) successor(i int) int {
	next := i + 1
	for next < len(l.insts) && l.arrivals.At[next].Dead {
		next++
	}
	if next == len(l.insts) || l.arrivals.At[next].Pinned || l.isHead(next) || !l.canMove(next) {
		return -1
	}
	if start := l.insts[next].Addr; l.free.runEnd(l.insts[i].Next(), start) != start {
		return -1
	}
	return next
}

// allows reports whether a window may end as it does. Nothing else in it can be a call.
func (l *layout) allows(w window, e effort) bool { return e == movedCalls || !l.insts[w.last].Calls() }

// price sets the window's cost, and reports whether this effort can deal with the branches into it.
func (l *layout) price(w *window, e effort) bool {
	switch w.patch {
	case longJump:
		w.cost = costJump
	case shortJump:
		w.cost = costJump + costRelay
	}
	for i := w.first; i <= w.last; i++ {
		in := &l.insts[i]
		if l.arrivals.At[i].Dead {
			continue
		}
		if w.cost += costInst; l.mayFault(in) {
			w.cost += costMayFault
		}
		if in.Calls() {
			w.cost += costCall
		}
		if i == w.first && w.patch > 0 {
			continue
		}
		for j := int(l.state[i].firstJump); j >= 0; j = int(l.state[j].nextJump) {
			switch {
			case l.redirected(j), w.first <= j && j <= w.last:
			case e == plain, !l.canMove(j):
				return false
			case isShort(&l.insts[j]):
				w.cost += costShortBranch
			default:
				w.cost += costLongBranch
			}
		}
	}
	return true
}

// isShort reports whether a direct jump has a displacement of one byte.
func isShort(in *flow.Inst) bool { return in.Map == 0 && in.Op != opJump }

func (l *layout) redirected(jump int) bool { return l.state[jump].moved || l.state[jump].retargeted }

// open moves a window's instructions, and sees to all that leads to them. If it fails, its changes
// must be undone.
func (l *layout) open(w window, e effort) bool {
	if !l.withinPage(w) {
		return false
	}
	for i := w.first; i <= w.last; i++ {
		if !l.arrivals.At[i].Dead {
			l.decide(i, decision{moved: true})
			l.setFree(extent(&l.insts[i]), true)
		}
	}
	start := l.insts[w.first].Addr
	patch := addr.Range{Start: start, End: start + addr.Virt(w.patch)}
	l.setFree(patch, false)
	d := decision{moved: true, patch: w.patch}
	if w.patch == shortJump {
		if d.relay = l.takeRelay(w.first, patch.End, e); d.relay == 0 {
			return false
		}
	}
	l.decide(w.first, d)
	for i := w.first; i <= w.last; i++ {
		if (i > w.first || w.patch == 0) && !l.redirectAll(i, e) {
			return false
		}
	}
	return true
}

// redirectAll leads all the body's jumps to insts[i] to its copy.
func (l *layout) redirectAll(i int, e effort) bool {
	for j := int(l.state[i].firstJump); j >= 0; j = int(l.state[j].nextJump) {
		if !l.redirected(j) && !l.redirect(j, e) {
			return false
		}
	}
	return true
}

func (l *layout) redirect(jump int, e effort) bool {
	in := &l.insts[jump]
	if !l.canMove(jump) {
		return false
	}
	if !isShort(in) {
		if !samePage(in.Next()-longBranch, in.Next()-1) {
			return false
		}
		l.decide(jump, decision{retargeted: true})
		return true
	}
	// A relay costs nothing when the branch is not taken, so it is better than a window.
	relay := l.sharedRelay(jump)
	if relay == 0 {
		relay = l.takeRelay(jump, in.Next(), redirects)
	}
	if relay == 0 {
		if l.cover(jump, plain) {
			return true
		}
		relay = l.takeRelay(jump, in.Next(), e)
	}
	if relay != 0 && !l.state[jump].moved {
		l.decide(jump, decision{retargeted: true, relay: relay})
	}
	return relay != 0
}
