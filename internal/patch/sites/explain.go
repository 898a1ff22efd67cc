package sites

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Path returns the name of the object.
func (s *Set) Path() string { return s.File.Path }

// Len returns the number of sites.
func (s *Set) Len() int { return len(s.Table.Sites) }

// Untimed returns the functions whose returns were wanted and cannot be observed.
func (s *Set) Untimed() []selection.Skip { return s.untimed }

// Warnings returns what else the user must know.
func (s *Set) Warnings() []string {
	if !s.unread {
		return nil
	}
	return []string{"the memory behind pointers is not shown: " + s.opts.NoPointers + "; to see it, use --engine uprobe"}
}

// Explain says for each function how it is traced.
func (s *Set) Explain() (lines []string) {
	for i, t := range s.traced {
		f, planned := s.Table.Funcs[i], s.plan.Funcs[t.planned]
		stack := "no stack"
		switch e := t.entry; {
		case e.Chain:
			stack = "frame-pointer chain"
		case e.Slice > 0 && e.AlwaysSlice:
			stack = fmt.Sprintf("%d stack bytes", e.Slice)
		case e.Slice > 0:
			stack = fmt.Sprintf("%d stack bytes if its caller is not traced", e.Slice)
		case s.opts.AutoStack:
			stack = "stack known from its callers"
		}
		returns := "none (as asked)"
		if planned.Untimed != "" {
			returns = "none (" + names.Escape(planned.Untimed) + ")"
		} else if f.Returns == probetab.ReturnsInsn {
			returns = fmt.Sprintf("patched (sites: %d)", planned.Count-1)
		}
		lines = append(lines, fmt.Sprintf("%s: entry patched, %s; returns: %s", names.Escape(names.Short(f.Symbol)), stack, returns))
		if s.opts.Listing {
			for _, line := range s.plan.Listing(t.planned) {
				lines = append(lines, "  "+names.Escape(line))
			}
		}
	}
	return lines
}
