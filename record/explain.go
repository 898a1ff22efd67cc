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
	c.warnList("cannot be traced in "+path, outcome.Skipped)
	c.warnList("have calls but no returns in "+path, sites.Untimed())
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
	}
}

func (c *catalog) warnList(what string, funcs []selection.Skip) {
	const most = 5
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
	c.sink.Advise("functions that " + what + ":\n  " + strings.Join(lines, "\n  "))
}
