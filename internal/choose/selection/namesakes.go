package selection

import (
	"fmt"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// Source returns what tells fn from the other chosen functions of its symbol: FILE:LINE, or else its
// address. It returns "" if there are no others.
func (c *Choice) Source(fn *objfile.Func) string {
	if c.sources == nil {
		c.sources = map[*objfile.Func]string{}
		for _, group := range c.bySymbol() {
			if len(group) > 1 {
				c.addSources(group)
			}
		}
	}
	return c.sources[fn]
}

func (c *Choice) bySymbol() map[string][]*objfile.Func {
	groups := make(map[string][]*objfile.Func, len(c.Funcs))
	for _, fn := range c.Funcs {
		groups[fn.Name] = append(groups[fn.Name], fn.Func)
	}
	for _, r := range c.Requests {
		if r.Func != nil && !slices.Contains(groups[r.Symbol], r.Func) {
			groups[r.Symbol] = append(groups[r.Symbol], r.Func)
		}
	}
	return groups
}

func (c *Choice) addSources(namesakes []*objfile.Func) {
	uses := map[string]int{}
	for _, fn := range namesakes {
		if d := c.Info.FunctionAt(fn.Entry()); d != nil && d.DeclFile != "" {
			c.sources[fn] = fmt.Sprintf("%s:%d", d.DeclFile, d.DeclLine)
			uses[c.sources[fn]]++
		}
	}
	// Each unit that includes a header has its own copy of a static function in it.
	for _, fn := range namesakes {
		if source := c.sources[fn]; source == "" {
			c.sources[fn] = fmt.Sprintf("%#x", uint64(fn.Entry()))
		} else if uses[source] > 1 {
			c.sources[fn] = fmt.Sprintf("%s@%#x", source, uint64(fn.Entry()))
		}
	}
}
