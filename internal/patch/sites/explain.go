package sites

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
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
	for i, w := range s.wishes {
		symbol := w.Func.Symbol
		if w.index >= 0 {
			symbol = s.Table.Funcs[w.index].Symbol
		}
		if w.index < 0 && len(w.Branches) == 0 || (w.Last || w.index < 0) && !s.opts.Listing {
			continue
		}
		name := names.Escape(names.Short(symbol))
		if w.traced() {
			lines = append(lines, fmt.Sprintf("%s: entry patched, %s; returns: %s", name, s.explainStack(w.calls.entry), s.explainReturns(w)))
		} else {
			lines = append(lines, fmt.Sprintf("%s: patched (sites: %d)", name, w.Result.Count))
		}
		if s.opts.Listing {
			for _, line := range s.plan.Listing(i) {
				lines = append(lines, "  "+names.Escape(line))
			}
		}
	}
	return append(lines, ends.Explain(&s.Table)...)
}

func (s *Set) explainStack(e stub.Shape) string {
	when := [...]string{stub.CallerUntraced: " if its caller is not traced", stub.CallerUnseen: " if its caller's entry is not recorded"}[e.When]
	switch {
	case e.Chain:
		return "frame-pointer chain" + when
	case e.Slice > 0:
		return fmt.Sprintf("%d stack bytes%s", e.Slice, when)
	case s.opts.AutoStack:
		return "stack known from its callers"
	}
	return "no stack"
}

func (s *Set) explainReturns(w *wish) string {
	switch {
	case !w.calls.timed:
		return "none (as asked)"
	case w.Result.Untimed != "":
		return "none (" + names.Escape(w.Result.Untimed) + ")"
	}
	exits := 0
	for _, site := range s.plan.Sites[w.Result.First:][:w.Result.Count] {
		if site.Exit != "" && site.Index == 0 {
			exits++
		}
	}
	return fmt.Sprintf("patched (sites: %d)", exits)
}
