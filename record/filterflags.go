package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/scope"
)

// scopeFlags returns the options that filter the recording as flags, or nil if there are none.
func (o *Options) scopeFlags() *probetab.Scope {
	filter := slices.Concat(flagWords("--under", o.Under), flagWords("--root", o.Root), flagWords("--where", o.Where))
	if o.Depth != 0 {
		filter = append(filter, "--depth", strconv.Itoa(o.Depth))
	}
	if o.MinDuration != 0 {
		filter = append(filter, "--min-duration", strings.Replace(o.MinDuration.String(), "µ", "u", 1))
	}
	if len(filter)+len(o.Triggers) == 0 {
		return nil
	}
	return &probetab.Scope{Filter: strings.Join(filter, " "), Triggers: strings.Join(flagWords("--trigger", o.Triggers), " ")}
}

// forScope checks those options. It returns nil if there are none.
func (o *Options) forScope() (*scope.Options, error) {
	if o.scopeFlags() == nil {
		return nil, nil
	}
	s := &scope.Options{
		Filter: stream.Filter{Under: o.Under, Root: o.Root, Depth: o.Depth, MinDuration: o.MinDuration},
		Live:   o.Output == "-", Inform: o.Inform,
	}
	for _, text := range o.Where {
		if err := s.Filter.Where.Set(text); err != nil {
			return nil, fmt.Errorf("--where %q: %w", text, err)
		}
	}
	for _, text := range o.Triggers {
		t, err := stream.ParseTrigger(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--trigger %q: %w", text, err)
		case t.HasCondition() && o.Args == "none":
			return nil, fmt.Errorf("--trigger %q needs the values that --args none leaves out", text)
		case t.Func != "" && o.Returns == "none":
			return nil, fmt.Errorf("--trigger %q fires at a return, and --returns none leaves those out", text)
		}
		s.Triggers = append(s.Triggers, t)
	}
	switch {
	case o.Depth < 0 || o.MinDuration < 0:
		return nil, errors.New("--depth and --min-duration cannot be negative")
	case len(o.Triggers) > 0 && o.KeepLast == 0:
		return nil, errors.New("--trigger writes what --keep-last has kept; add a size, such as --keep-last 64M")
	case o.Pack == engine.PackNever:
		return nil, errors.New(`a recording with a filter or a trigger is always packed; leave --pack out, and use "gouprobe export --format perf"`)
	case len(o.Where) > 0 && o.Args == "none":
		return nil, errors.New("--where needs the values that --args none leaves out")
	case (o.MinDuration > 0 || s.Filter.NeedsResult()) && o.Returns == "none":
		return nil, errors.New("--min-duration and conditions on ret need the returns that --returns none leaves out")
	}
	return s, nil
}

// forFilteredEngine adjusts the options of an engine that writes to a filter. The bounds apply to what that keeps.
func (o *Options) forFilteredEngine(how engine.Options) engine.Options {
	how.Pack, how.Live, how.KeepsLast, how.MidRun = engine.PackAlways, true, false, o.attaches()
	return how
}

// scopeName is a glob without whose functions nothing would be kept.
type scopeName struct{ flag, glob string }

func (o *Options) scopeNames() (list []scopeName) {
	for _, glob := range o.Root {
		list = append(list, scopeName{"--root", glob})
	}
	for _, text := range o.Triggers {
		if t, err := stream.ParseTrigger(text); err == nil && t.Func != "" {
			list = append(list, scopeName{"--trigger", t.Func})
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
func (o *Options) tracedFuncs() []string {
	globs := slices.Clone(o.Funcs)
	for _, name := range o.scopeNames() {
		if o.narrows() && !o.mayBeNoFunction(name.glob) && !slices.Contains(globs, name.glob) {
			globs = append(globs, name.glob)
		}
	}
	return globs
}

// matchScope takes the functions that are chosen in one object.
func (c *catalog) matchScope(choice *selection.Choice) {
	c.unmatched = slices.DeleteFunc(c.unmatched, func(name scopeName) bool {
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

// checkScope refuses a root or a trigger that names no traced function, so that no recording runs in vain.
func (c *catalog) checkScope(openEnded bool) error {
	have := func(yield func(string) bool) {
		_ = slices.ContainsFunc(c.traced, func(symbol string) bool { return !yield(names.Short(symbol)) })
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
