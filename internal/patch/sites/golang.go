package sites

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// This file has what Go's small stacks and its runtime demand of the hooks.

func inGoroutine(fn *objfile.Func) bool { return fn.Go && !fn.GoAsm }

// checkStack returns an error if a hook in a function could overflow a goroutine's stack.
func (s *Set) checkStack(fn *objfile.Func) error {
	if !fn.Go {
		return nil
	}
	return checkRoom(s.code.GoStackRoom(fn))
}

func checkRoom(room int) error {
	if room < stub.StackUse {
		return fmt.Errorf("it may run with %d bytes left on its goroutine's stack, and a hook needs %d", room, stub.StackUse)
	}
	return nil
}

// checkGoSignals returns an error if there are stubs of Go code that its runtime would not be told about.
func (s *Set) checkGoSignals() error {
	if !s.goSignals && slices.ContainsFunc(s.plan.Sites, func(at window.Site) bool { return s.wishes[at.Func].Func.Go }) {
		return errors.New("Go's runtime could not be told about the patches, since " + stub.GoSignals + " is missing or has no room; use --engine uprobe") //nolint:staticcheck // a name
	}
	return nil
}
