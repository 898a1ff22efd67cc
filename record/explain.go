package record

import (
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/record/internal/engine"
)

// tell says what falls short in an object and, if asked, how each function is traced.
func (c *catalog) tell(outcome selection.Outcome, sites engine.Sites) {
	path := names.Escape(sites.Path())
	c.warnList("functions that cannot be traced in "+path, outcome.Skipped)
	c.warnList("functions that have calls but no returns in "+path, sites.Untimed())
	c.warnList("library calls that cannot be traced in "+path, outcome.SkippedCalls)
	c.warnList("library calls whose returns can be missed in "+path, outcome.UntimedCalls)
	if len(outcome.Pointed) > 0 {
		c.sink.Advise(fmt.Sprintf("library calls through pointers are not traced, and %s has pointers to %s; -x LIBRARY -f NAME traces all calls of a function",
			path, c.listNames(outcome.Pointed)))
	}
	for _, caveat := range outcome.Caveats {
		c.sink.Advise(names.Escape(caveat))
	}
	for _, text := range sites.Warnings() {
		c.sink.Advise(text)
	}
	if c.opts.Explain != nil {
		for _, line := range sites.Explain() {
			c.opts.Explain(line)
		}
		if len(outcome.Unsure) > 0 {
			c.opts.Explain(fmt.Sprintf("%s: tail calls of these may return to code without a site, and then end unseen: %s", path, c.listNames(outcome.Unsure)))
		}
	}
}

func (c *catalog) listNames(symbols []string) string {
	var list []string
	for _, symbol := range symbols {
		list = append(list, names.Escape(names.Short(symbol)))
	}
	return strings.Join(c.shorten(list), ", ")
}

func (c *catalog) warnList(what string, funcs []selection.Skip) {
	if len(funcs) == 0 {
		return
	}
	var lines []string
	for _, s := range funcs {
		lines = append(lines, names.Escape(names.Short(s.Symbol))+": "+names.Escape(s.Why.Error()))
	}
	c.sink.Advise(what + ":\n  " + strings.Join(c.shorten(lines), "\n  "))
}

// shorten cuts a long list in a warning down to its first items, unless -v is given.
func (c *catalog) shorten(list []string) []string {
	const most = 5
	if more := len(list) - most; more > 1 && c.opts.Explain == nil {
		return append(list[:most], fmt.Sprintf("and %d more, which -v lists", more))
	}
	return list
}
