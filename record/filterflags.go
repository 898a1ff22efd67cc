package record

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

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
