package window

import "github.com/gouprobe/gouprobe/internal/binary/addr"

// The writer of the patches may be killed at any moment, and the program then runs on with those that
// are written. The kernel writes a page whole or not at all. So a patch may rely only on others in
// its own page, and on those of an earlier phase.

// PageSize is the unit in which patches are written.
const PageSize = 4096

// The phases. Each pair has first the long branches, which need only their stubs, and then all else.
const (
	earlyBranches = iota
	earlyJumps
	// FirstOrdinaryPhase is the first of the requests that are not Early.
	FirstOrdinaryPhase
)

func firstPhase(r Request) uint8 {
	if r.Early {
		return earlyBranches
	}
	return FirstOrdinaryPhase
}

func samePage(a, b addr.Virt) bool { return a/PageSize == b/PageSize }

// withinPage reports whether all that keeps execution out of a window's middle is written with it, or before.
func (l *layout) withinPage(w window) bool {
	start := l.insts[w.first].Addr
	if !samePage(start, max(start+addr.Virt(w.patch), l.insts[w.last].Next())-1) ||
		w.patch == 0 && l.arrivals.At[w.first].FallsIn && !samePage(start, l.insts[w.first-1].Addr) {
		return false
	}
	for i := w.first; i <= w.last; i++ {
		// A branch that moves is no longer redirected in an earlier phase.
		if to := l.target(i); to >= 0 && to < len(l.insts) && l.state[to].moved && l.state[to].patch == 0 && !samePage(start, l.insts[to].Addr) {
			return false
		}
		if i == w.first && w.patch > 0 {
			continue
		}
		for j := int(l.state[i].firstJump); j >= 0; j = int(l.state[j].nextJump) {
			in := &l.insts[j]
			if (l.state[j].moved || isShort(in)) && (!samePage(start, in.Addr) || !samePage(start, in.Next()-1)) {
				return false
			}
		}
	}
	return true
}
