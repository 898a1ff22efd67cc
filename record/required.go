package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/record/internal/scope"
)

// requiredFunc is a glob of --root or --trigger. Unless it matches a traced function, the recording keeps nothing.
type requiredFunc struct{ flag, glob string }

// requiredFuncs returns those of a scope, which may be nil.
func requiredFuncs(s *scope.Options) (list []requiredFunc) {
	if s == nil {
		return nil
	}
	for _, glob := range s.Filter.Root {
		list = append(list, requiredFunc{"--root", glob})
	}
	for _, t := range s.Triggers {
		if t.Func != "" {
			list = append(list, requiredFunc{"--trigger", t.Func})
		}
	}
	return list
}

// mayBeNoFunction reports whether a glob may be meant for an event of -e or for a system call.
func (o *Options) mayBeNoFunction(glob string) bool {
	return len(o.Events) > 0 && (strings.Contains(strings.ReplaceAll(glob, "::", ""), ":") || strings.ContainsAny(glob, "*?")) ||
		o.Syscalls && strings.HasPrefix(glob, "sys_")
}

// tracedFuncs returns the globs of -f. If those or other flags narrow the selection, it has the roots and triggers too.
func (o *Options) tracedFuncs(required []requiredFunc) []string {
	globs := slices.Clone(o.Funcs)
	for _, name := range required {
		if o.narrows() && !o.mayBeNoFunction(name.glob) && !slices.Contains(globs, name.glob) {
			globs = append(globs, name.glob)
		}
	}
	return globs
}

// matchRequired crosses off the required functions that are traced in one object.
func (c *catalog) matchRequired(choice *selection.Choice) {
	c.unmatched = slices.DeleteFunc(c.unmatched, func(name requiredFunc) bool {
		pattern := names.Glob(name.glob)
		for _, fn := range choice.Funcs {
			if fn.Failure != nil {
				continue
			}
			if pattern.MatchFunc(fn.Name) {
				return true
			}
			c.traced = append(c.traced, fn.Name)
		}
		return slices.ContainsFunc(choice.Imports, func(im *selection.Import) bool { return im.Traced() && pattern.MatchFunc(im.Name) })
	})
}

// checkRequired refuses a root or a trigger that names no traced function, so that no recording runs in vain.
func (c *catalog) checkRequired(openEnded bool) error {
	have := func(yield func(string) bool) {
		for _, symbol := range c.traced {
			if !yield(names.Short(symbol)) {
				return
			}
		}
	}
	var errs []error
	for _, name := range c.unmatched {
		if c.opts.mayBeNoFunction(name.glob) {
			continue
		}
		hint := "; -x says in which program or library to look"
		if name.flag == "--trigger" {
			hint = "; " + stream.TriggerExamples
		}
		errs = append(errs, fmt.Errorf("%s: no traced function matches %q%s", name.flag, name.glob, cmp.Or(names.Suggest(name.glob, have), hint)))
	}
	c.unmatched, c.traced = nil, nil
	return c.refuseUnmatched(errs, openEnded)
}
