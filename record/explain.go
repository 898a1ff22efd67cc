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

// most is how many functions a warning names, without -v.
const most = 5

func (c *catalog) listNames(symbols []string) string {
	var list []string
	for _, symbol := range symbols {
		list = append(list, names.Escape(names.Short(symbol)))
	}
	if more := len(list) - most; more > 1 && c.opts.Explain == nil {
		list = append(list[:most], fmt.Sprintf("and %d more, which -v lists", more))
	}
	return strings.Join(list, ", ")
}

func (c *catalog) warnList(what string, funcs []selection.Skip) {
	if len(funcs) == 0 {
		return
	}
	var lines []string
	for _, s := range funcs {
		lines = append(lines, names.Escape(names.Short(s.Symbol))+": "+names.Escape(s.Why.Error()))
	}
	if more := len(lines) - most; more > 1 && c.opts.Explain == nil {
		lines = append(lines[:most], fmt.Sprintf("and %d more, which -v lists", more))
	}
	c.sink.Advise(what + ":\n  " + strings.Join(lines, "\n  "))
}
