package sites

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/ends"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// Path returns the name of the object.
func (s *Set) Path() string { return s.File.Path }

// Len returns the number of sites.
func (s *Set) Len() int { return len(s.Probes) }

// Untimed returns the functions whose returns were wanted and cannot be observed.
func (s *Set) Untimed() []selection.Skip { return s.untimed }

// Warnings tells of risks that the user has asked for.
func (s *Set) Warnings() []string {
	if s.risky == 0 {
		return nil
	}
	return []string{fmt.Sprintf("--returns uretprobe may crash the program, or stall other tracers, in %d functions of %s; --returns auto is safe",
		s.risky, names.Escape(s.File.Path))}
}

// Explain says for each function how it is traced, and why.
func (s *Set) Explain() (lines []string) {
	for i := range s.Table.Sites {
		if site := &s.Table.Sites[i]; site.Entry && !s.Table.Funcs[site.Func].Import {
			lines = append(lines, s.describe(i))
		}
	}
	return append(lines, ends.Explain(&s.Table)...)
}

// describe describes the function whose entry is the i-th site.
func (s *Set) describe(i int) string {
	site, stack := s.Table.Sites[i], s.Probes[i].Stack
	f := s.Table.Funcs[site.Func]
	kind := "emulated"
	if site.Stepped {
		kind = "single-stepped"
	}
	sampling := "no stack"
	if stack.Chain {
		sampling = "frame-pointer chain"
	} else if stack.Bytes > 0 {
		sampling = fmt.Sprintf("%d stack bytes", stack.Bytes)
	}
	returns := string(f.Returns)
	if f.Returns == probetab.ReturnsNone {
		returns = "none"
	}
	return fmt.Sprintf("%s: entry at +%#x (%s), %s; returns: %s (%s)",
		names.Escape(names.Short(f.Symbol)), uint64(site.Addr-f.Ranges[0].Start), kind, sampling, returns, names.Escape(s.reasons[site.Func]))
}
