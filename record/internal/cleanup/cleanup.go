// Package cleanup undoes the steps of a recording's start, in reverse order.
package cleanup

import "slices"

// Stack holds what must be undone. The zero value is empty. It is not safe for concurrent use.
type Stack struct{ steps []func() }

// Push adds a step, which runs before all that were added earlier.
func (s *Stack) Push(undo func()) { s.steps = append(s.steps, undo) }

// Run runs each step once, the last first.
func (s *Stack) Run() {
	for _, undo := range slices.Backward(s.steps) {
		undo()
	}
	s.steps = nil
}
