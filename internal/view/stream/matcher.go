package stream

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/report"
)

// Matcher matches functions against globs, as -f does.
type Matcher struct {
	patterns []*names.Pattern
	funcs    []truth // by Func.Index
}

// NewMatcher returns a Matcher that matches what any of the globs does.
func NewMatcher(globs ...string) *Matcher {
	m := &Matcher{}
	for _, g := range globs {
		m.patterns = append(m.patterns, names.Glob(g))
	}
	return m
}

// Func reports whether fn, which may be nil, matches.
func (m *Matcher) Func(fn *report.Func) bool {
	if fn == nil || m.empty() {
		return false
	}
	for fn.Index >= len(m.funcs) {
		m.funcs = append(m.funcs, unknown)
	}
	if m.funcs[fn.Index] == unknown {
		m.funcs[fn.Index] = truthOf(m.symbol(fn.Name, fn.Symbol))
	}
	return m.funcs[fn.Index] == yes
}

func (m *Matcher) empty() bool { return len(m.patterns) == 0 }

func (m *Matcher) symbol(name, symbol string) bool {
	return m.text(name) || slices.ContainsFunc(m.patterns, func(p *names.Pattern) bool { return p.MatchFunc(symbol) })
}

func (m *Matcher) text(s string) bool {
	return slices.ContainsFunc(m.patterns, func(p *names.Pattern) bool { return p.Match(s) })
}
