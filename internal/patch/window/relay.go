package window

import (
	"math"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// A relay is a long jump to a stub, in bytes that have no other use. It serves a short jump, which
// cannot reach the stub itself.

// reach returns where the relay of a short jump that ends at from can start. The two share a page.
func reach(from addr.Virt) addr.Range {
	page := (from - 1) &^ (PageSize - 1)
	return addr.Range{Start: max(from-min(from, -math.MinInt8), page), End: min(from+math.MaxInt8, page+PageSize-longJump) + 1}
}

// sharedRelay returns the relay of another branch to the same target, if the short branch
// insts[jump] reaches one, and else 0.
func (l *layout) sharedRelay(jump int) addr.Virt {
	within := reach(l.insts[jump].Next())
	for j := l.state[l.target(jump)].firstJump; j >= 0; j = l.state[j].nextJump {
		if s := &l.state[j]; s.retargeted && s.relay != 0 && within.Contains(s.relay) {
			return s.relay
		}
	}
	return 0
}

// takeRelay returns room for the relay of a short jump that ends at from, near insts[near], or 0.
func (l *layout) takeRelay(near int, from addr.Virt, e effort) addr.Virt {
	within := reach(from)
	relay := l.findFree(within)
	if relay == 0 {
		l.surveyBefore(within.Start, from)
		relay = l.findFree(within)
	}
	if relay == 0 && e >= evictions && l.evict(near, within, e) {
		relay = l.findFree(within)
	}
	if relay != 0 {
		l.setFree(addr.Range{Start: relay, End: relay + longJump}, false)
	}
	return relay
}

// findFree returns the last place in a range where a relay can start, or 0. The start of some padding
// is of more use to the instruction before it.
func (l *layout) findFree(within addr.Range) addr.Virt {
	run := 0
	for v := within.End + longJump - 2; v >= within.Start && v > 0; v-- {
		if run++; !l.free.has(v) {
			run = 0
		} else if run == longJump {
			return v
		}
	}
	return 0
}

// surveyBefore finds the padding of the functions that lie from start to end.
func (l *layout) surveyBefore(start, end addr.Virt) {
	const step = 8 // a function that is missed costs only its padding
	for v := start; v < end; v += step {
		fn := l.code.File().FuncAt(v)
		if fn == nil || l.surveyed[fn] {
			continue
		}
		var arrivals flow.Arrivals
		if b, err := patchableBody(l.code, fn, true); err == nil {
			b.FindArrivals(&arrivals)
		}
		l.addPadding(fn, arrivals.Padding)
	}
}

func (l *layout) addPadding(fn *objfile.Func, padding []addr.Range) {
	if l.surveyed == nil {
		l.surveyed = map[*objfile.Func]bool{}
	}
	l.surveyed[fn] = true
	for _, r := range padding {
		if !l.claimed.hasAny(r) {
			l.claimed.set(r, true)
			l.free.set(r, true)
		}
	}
}

// evict moves the cheapest instructions near insts[near] that leave room for a relay within a range.
// They widen a window, or make a new one.
func (l *layout) evict(near int, within addr.Range, e effort) bool {
	low := near
	for low > 0 && within.Contains(l.insts[low-1].Addr) {
		low--
	}
	best := window{cost: math.MaxInt}
	for first := low; first < len(l.insts) && (first <= near || within.Contains(l.insts[first].Addr)); first++ {
		if l.arrivals.At[first].Dead || !l.canMove(first) {
			continue
		}
		for _, patch := range []uint8{0, longJump} {
			if patch == 0 && l.needsPatch(first) {
				continue
			}
			if w, ok := l.roomyWindow(first, patch, within); ok && l.price(&w, plain) && w.cost < best.cost && l.allows(w, e) {
				best = w
			}
		}
	}
	return best.cost < math.MaxInt && l.open(best, plain)
}

// roomyWindow returns the shortest window from insts[first] on that has room for its patch and for a
// relay within a range.
func (l *layout) roomyWindow(first int, patch uint8, within addr.Range) (window, bool) {
	relay := l.insts[first].Addr + addr.Virt(patch)
	for patch == 0 && relay > within.Start && l.free.has(relay-1) {
		relay--
	}
	for last := first; last >= 0 && within.Contains(relay); last = l.successor(last) {
		if l.free.runEnd(l.insts[last].Next(), relay+longJump) >= relay+longJump {
			return window{first: first, last: last, patch: patch}, true
		}
	}
	return window{}, false
}
