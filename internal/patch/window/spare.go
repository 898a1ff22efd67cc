package window

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
)

// A spare point gets a hook only if that costs no other site its own.

// findSpares returns the instruction for each spare point, or -1.
func (l *layout) findSpares(points []addr.Virt) (spares []int) {
	for _, v := range points {
		i := l.body.Index(v)
		if i >= 0 && (l.arrivals.At[i].Dead || l.insts[i].Syscall()) {
			i = -1
		}
		spares = append(spares, i)
	}
	return spares
}

// coverWithSpares is like coverAll, and also puts as many spare points in windows as it can.
func (l *layout) coverWithSpares(sites, spares []int) (failed int) {
	spares = slices.DeleteFunc(slices.Clone(spares), func(i int) bool { return i < 0 || l.divertsSpare(i) || !l.canMove(i) && !l.state[i].branch })
	if failed = l.coverAll(sites); failed >= 0 || l.coverInOrder(spares) < 0 {
		return failed
	}
	// A site's window may be in the way of a spare point just before it, where one window would hold both.
	l.undo(0)
	rest := slices.Clone(spares)
	for range maxRetries {
		if failed = l.coverAll(slices.Concat(rest, sites)); failed < 0 {
			return -1
		}
		if !slices.Contains(rest, failed) {
			break
		}
		rest = slices.DeleteFunc(rest, func(i int) bool { return i == failed })
	}
	if failed = l.coverAll(sites); failed < 0 {
		l.coverInOrder(spares)
	}
	return failed
}

// grantSpares fills in the instruction or the error of each spare point, and reports whether any has a hook.
func (l *layout) grantSpares(spares, granted []int, errs []error) (some bool) {
	for n, i := range spares {
		if i >= 0 && !l.state[i].moved && l.divertsSpare(i) {
			l.decide(i, decision{diverted: true})
		}
		if i >= 0 && (l.state[i].moved || l.state[i].diverted) {
			granted[n], some = i, true
		} else {
			errs[n] = selection.ErrNoRoom
		}
	}
	return some
}
