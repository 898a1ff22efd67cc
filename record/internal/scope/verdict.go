package scope

import (
	"math"

	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// call is a call that may be kept.
type call struct {
	outer  *call // the innermost such call around it, or nil
	levels int32 // how much deeper than outer it is
	// verdict is the filter's on this very call. With --root, a call that is not chosen may be kept for an outer one.
	verdict verdict

	start, waited uint64
	// root is the outermost such call around it, or itself. There, ranUntil is the latest time at which
	// the open calls inside are known to have been running.
	root     *call
	ranUntil uint64
	// These remember how far it is from a chosen call, at best and at worst.
	nearest, farthest distance

	// What follows is the writer's.
	number, around uint64 // in the file: its own, and that of the innermost written call around it
	knowsAround    bool
	depth, track   int32
}

type verdict uint8

const (
	notChosen verdict = iota
	pending
	chosen
)

// distance is a number of levels, which holds until the next verdict.
type distance struct {
	levels   int32
	verdicts uint64
}

const unrelated = math.MaxInt32 / 2

// judge says which calls are kept. The stream has left out those that could not be, whatever the verdicts.
type judge struct {
	byRoot      bool
	depth       int32 // with byRoot, how many levels are kept from a chosen call on
	minDuration uint64
	needsResult bool
	verdicts    uint64 // how many have been given, plus one
	// misjudged counts the calls that were chosen before their return, and wrongly.
	misjudged uint64
}

func newJudge(f stream.Filter) judge {
	j := judge{byRoot: len(f.Root) > 0, depth: unrelated, minDuration: uint64(max(f.MinDuration, 0)), needsResult: f.NeedsResult(), verdicts: 1}
	if j.byRoot && f.Depth > 0 {
		j.depth = int32(min(f.Depth, unrelated))
	}
	return j
}

// isKept reports whether c is kept whatever verdicts are yet to come. nil stands for what depends on no call.
func (j *judge) isKept(c *call) bool { return c == nil || j.levelsFrom(chosen, c) < j.depth }

// isLeftOut reports whether c is left out whatever verdicts are yet to come.
func (j *judge) isLeftOut(c *call) bool { return c != nil && j.levelsFrom(pending, c) >= j.depth }

// levelsFrom returns how deep c is in the innermost call whose verdict is at least as given.
func (j *judge) levelsFrom(least verdict, c *call) int32 {
	switch {
	case c.verdict >= least:
		return 0
	case !j.byRoot || c.outer == nil:
		return unrelated
	}
	known := &c.nearest
	if least == chosen {
		known = &c.farthest
	}
	if known.verdicts != j.verdicts {
		*known = distance{min(j.levelsFrom(least, c.outer)+c.levels, unrelated), j.verdicts}
	}
	return known.levels
}

// conclude takes the verdict at the return of a call that was pending at its entry.
func (j *judge) conclude(c *call, passes bool) {
	j.verdicts++
	switch {
	case !passes && c.verdict == chosen:
		j.misjudged++
	case !passes:
		c.verdict = notChosen
	default:
		c.verdict = chosen
		// The calls around it last at least as long.
		for c = c.outer; c != nil && c.verdict != chosen && !j.needsResult; c = c.outer {
			if c.verdict == pending {
				c.verdict = chosen
			}
		}
	}
}

// stopWaiting chooses the pending call on which c depends, if force is set or that call has lasted long enough.
// It reports whether it did.
func (j *judge) stopWaiting(c *call, now uint64, force bool) bool {
	// A thread that has been silent may be waiting for the recorder, which shows only afterwards.
	const margin = 2e9
	for c.verdict != pending {
		c = c.outer
	}
	if enough := c.start + c.waited + j.minDuration; force || !j.needsResult && (c.root.ranUntil >= enough || now > enough+margin) {
		c.verdict = chosen
		j.verdicts++
		return true
	}
	return false
}
