package record

import (
	"fmt"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// tell says what of a set falls short and, if asked, how each function is traced.
func (c *catalog) tell(set *selection.Set) {
	path := names.Escape(set.File.Path)
	var untraced, untimed []string
	for _, s := range set.Skipped {
		untraced = append(untraced, shortName(s.Symbol)+": "+names.Escape(s.Why.Error()))
	}
	for i, f := range set.Table.Funcs {
		if f.Returns == probetab.ReturnsNone && c.opts.Returns != "none" && i < len(set.Reasons) && set.Reasons[i] != "" {
			untimed = append(untimed, shortName(f.Symbol)+": "+names.Escape(set.Reasons[i]))
		}
	}
	c.warnList("cannot be traced in "+path, untraced)
	c.warnList("have calls but no returns in "+path, untimed)
	for _, caveat := range set.Caveats {
		c.opts.Warn(names.Escape(caveat))
	}
	if set.Risky > 0 {
		c.opts.Warn(fmt.Sprintf("--returns uretprobe may crash the program, or stall other tracers, in %d functions of %s; --returns auto is safe", set.Risky, path))
	}
	if c.opts.Explain != nil {
		for i := range set.Table.Sites {
			if set.Table.Sites[i].Entry {
				c.opts.Explain(describeCalls(set, i))
			}
		}
	}
}

func shortName(symbol string) string { return names.Escape(names.Short(symbol)) }

func (c *catalog) warnList(what string, lines []string) {
	const most = 5
	if len(lines) == 0 {
		return
	}
	if more := len(lines) - most; more > 1 && c.opts.Explain == nil {
		lines = append(lines[:most], fmt.Sprintf("and %d more, which -v lists", more))
	}
	c.opts.Warn("functions that " + what + ":\n  " + strings.Join(lines, "\n  "))
}

// describeCalls describes the function whose entry is the set's i-th site.
func describeCalls(set *selection.Set, i int) string {
	site, stack := set.Table.Sites[i], set.Probes[i].Stack
	f := set.Table.Funcs[site.Func]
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
		shortName(f.Symbol), uint64(site.Addr-f.Ranges[0].Start), kind, sampling, returns, names.Escape(set.Reasons[site.Func]))
}
