package stream

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/unwind"
)

const maxCachedLocations = 1 << 18

// undecided counts the calls and events that Filter.Under alone has left out, and whose stacks do not
// prove it right.
type undecided struct{ cut, stackless uint64 }

func (u *undecided) add(stack *unwind.Stack, n uint64) {
	if stack == nil {
		u.stackless += n
	} else if stack.Truncated {
		u.cut += n
	}
}

// stackIsUnder lets Filter.Under name functions that were not traced.
func (s *selector) stackIsUnder(stack *unwind.Stack) bool {
	for ; stack != nil; stack = stack.Caller {
		under, ok := s.underLocations[stack.Loc]
		if !ok {
			under = slices.ContainsFunc(stack.Loc.Frames(), func(f unwind.Frame) bool {
				return f.Func != "" && s.under.symbol(f.Func, f.Symbol)
			})
			if len(s.underLocations) >= maxCachedLocations {
				clear(s.underLocations)
			}
			s.underLocations[stack.Loc] = under
		}
		if under {
			return true
		}
	}
	return false
}

// undecidedWarnings says what Filter.Under may have left out wrongly.
func (s *selector) undecidedWarnings() (texts []string) {
	if n := s.undecided.cut; n > 0 {
		texts = append(texts, fmt.Sprintf("--under could not decide %d calls or events, and left them out: their stacks are truncated; "+
			"record more of the stack, as with --call-graph dwarf,32768, or trace the callers too", n))
	}
	// A traced function needs no stacks to show what runs inside it.
	untraced := func(glob string) bool { return !slices.ContainsFunc(s.seen, NewMatcher(glob).Func) }
	if n := s.undecided.stackless; n > 0 && slices.ContainsFunc(s.filter.Under, untraced) {
		texts = append(texts, fmt.Sprintf("--under could not decide %d calls or events, and left them out: they have no stacks; "+
			"record with stacks, or trace the function that it names", n))
	}
	return texts
}
