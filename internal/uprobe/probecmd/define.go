package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/place"
	"github.com/gouprobe/gouprobe/internal/choose/spec"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/plan"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// definer turns specs into the definitions of lasting probes in one object.
type definer struct {
	Command
	finder  place.Finder
	planner *plan.Planner
	taken   map[tracefs.Event]bool // defined before this command
	probes  []tracefs.Probe
	used    map[tracefs.Event]bool // by this command
	// serials has the next number to try after each plain name.
	serials map[tracefs.Event]int
}

// Definitions prints the lines that Add would write to uprobe_events.
func (c Command) Definitions(texts []string) error {
	return c.withFinder(func(f place.Finder) error {
		probes, err := c.define(f, texts, nil)
		if err != nil {
			return err
		}
		if !tracefs.Spellable(f.File.Path) {
			c.Warn(fmt.Sprintf("uprobe_events cannot spell %q; these lines name it by a descriptor, which only --add has open", f.File.Path))
		}
		var text strings.Builder
		for _, p := range probes {
			text.WriteString(p.String() + "\n")
		}
		_, err = fmt.Fprint(c.Out, text.String())
		return err
	})
}

func (c Command) define(f place.Finder, texts []string, taken map[tracefs.Event]bool) ([]tracefs.Probe, error) {
	d := &definer{Command: c, finder: f, planner: plan.Of(f.Code), taken: taken, used: map[tracefs.Event]bool{}, serials: map[tracefs.Event]int{}}
	for _, text := range texts {
		if err := d.spec(text); err != nil {
			return nil, err
		}
	}
	return d.probes, nil
}

func (d *definer) spec(text string) error {
	s, places, err := find(d.finder, text)
	if err != nil {
		return err
	}
	var failure error
	var skipped []string
	before := len(d.probes)
	for _, p := range places {
		probes, err := d.probesAt(s, p)
		if err != nil {
			failure = cmp.Or(failure, place.Failure(s, p, err))
			skipped = append(skipped, fmt.Sprintf("left out %s: %v", names.Escape(names.Short(p.Symbol)), place.Reason(p, err)))
			continue
		}
		for _, probe := range probes {
			if probe.Event, err = d.event(s, p); err != nil {
				return err
			}
			d.probes = append(d.probes, probe)
		}
	}
	if len(skipped) == len(places) {
		return failure
	}
	for _, line := range skipped {
		d.Warn(line)
	}
	if slices.ContainsFunc(d.probes[before:], tracefs.Probe.Unbounded) {
		d.Warn(fmt.Sprintf("%q: %s", text, tracefs.UnboundedWarning))
	}
	return nil
}

// probesAt returns the definitions for p, but for their events.
func (d *definer) probesAt(s *spec.Spec, p place.Place) ([]tracefs.Probe, error) {
	if p.Refused != nil {
		return nil, p.Refused
	}
	values, err := d.values(s, p)
	switch {
	case err != nil:
		return nil, err
	case s.Return && !d.Force:
		return d.probesAtExits(p, values)
	}
	probe := d.probe(p.Addr, values)
	if p.Marker != nil && p.Marker.Semaphore != 0 {
		probe.Semaphore, _ = d.finder.File.Offset(p.Marker.Semaphore)
	}
	if probe.Return = s.Return; s.Return {
		if why := d.planner.Harmful(p.Func); why != "" {
			return nil, fmt.Errorf("a uretprobe would harm the program: %s; leave out --force", why)
		}
		d.Warn(fmt.Sprintf("a uretprobe on %s may crash the program, if that throws or switches stacks during a call", p))
	}
	return []tracefs.Probe{probe}, nil
}

// probesAtExits does without a uretprobe. Any process may run into a lasting probe, so none can be proved safe.
func (d *definer) probesAtExits(p place.Place, values place.Values) ([]tracefs.Probe, error) {
	planned, err := d.planner.Func(p.Func, plan.Request{Returns: probetab.ReturnsInsn})
	if err != nil {
		return nil, err
	}
	ends, err := planned.Ends()
	if err == nil && slices.ContainsFunc(ends, plan.Site.MayStay) {
		err = errors.New(`it has a jump that is only sometimes a return, which "gouprobe record -e" can tell`)
	}
	if err == nil {
		values.Args, err = planned.AtEnds(p.Func, values.Args)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; --force adds a uretprobe, which may crash the program", err)
	}
	var probes []tracefs.Probe
	for _, end := range ends {
		probe := d.probe(end.Addr, values)
		if end.Exit == probetab.ExitTail {
			probe.Fields = nil // the result is yet to be computed
			d.Warn(fmt.Sprintf("%s ends in a jump to another function, at %#x; that event comes early and has no values", p, end.Addr))
		}
		probes = append(probes, probe)
	}
	if len(ends) > 1 {
		d.Warn(fmt.Sprintf("%s has %d exits, and each is an event of its own; record them all to see every return", p, len(ends)))
	}
	return probes, nil
}

func (d *definer) probe(at addr.Virt, values place.Values) tracefs.Probe {
	f := d.finder.File
	probe := tracefs.Probe{Place: f.Path, Fields: values.Fields()}
	if !tracefs.Spellable(f.Path) {
		probe.Place = tracefs.Through(f.OSFile())
	}
	probe.Offset, _ = f.Offset(at) // the planner has read the instruction there
	return probe
}

// values plans what the spec names, each of which must have a field.
func (d *definer) values(s *spec.Spec, p place.Place) (place.Values, error) {
	if len(s.Values) == 0 && p.Marker == nil {
		return place.Values{}, nil
	}
	values, err := d.finder.Values(s, p)
	if err != nil {
		return values, err
	}
	for _, v := range s.Values {
		alone := *s
		alone.Values = []spec.Part{v}
		if values, err := d.finder.Values(&alone, p); err == nil && len(values.Fields()) == 0 {
			return values, s.Errorf(v, "no field can hold this: it is optimised out, or more than a number or a string")
		}
	}
	return values, nil
}

// event names the probe at p. Each gets an event of its own, because only then
// does the kernel refuse to remove it while it is being recorded.
func (d *definer) event(s *spec.Spec, p place.Place) (tracefs.Event, error) {
	plain := tracefs.Event(place.Event(s, d.finder.File.Path, p, 0))
	if tracefs.Private(plain) {
		return plain, s.Errorf(s.Group, "groups of this name belong to running recorders")
	}
	if d.taken[plain] && !d.Force {
		return plain, s.Errorf(cmp.Or(s.Event, s.Place),
			"%s exists already; remove it with --del, choose a name with NAME=, or let --force number it", plain)
	}
	for {
		e := tracefs.Event(place.Event(s, d.finder.File.Path, p, d.serials[plain]))
		if d.serials[plain]++; !d.taken[e] && !d.used[e] {
			d.used[e] = true
			return e, nil
		}
	}
}

// Add defines the probes of all specs, or of none.
func (c Command) Add(texts []string) error {
	return c.withFinder(func(f place.Finder) error {
		return withKernel(func(k kernel) error {
			taken := map[tracefs.Event]bool{}
			events, err := k.fs.Events()
			if err != nil {
				return err
			}
			for _, e := range events {
				taken[e] = true
			}
			probes, err := c.define(f, texts, taken)
			if err != nil {
				return err
			}
			added, err := addAll(k.uprobes, probes)
			if err != nil {
				return err
			}
			return c.announce(k, added)
		})
	})
}

func addAll(list *tracefs.Definitions, probes []tracefs.Probe) ([]tracefs.Event, error) {
	var added []tracefs.Event
	for _, p := range probes {
		if err := list.Add(p); err != nil {
			for _, e := range added {
				err = errors.Join(err, list.Remove(e))
			}
			return nil, err
		}
		added = append(added, p.Event)
	}
	return added, nil
}

func (c Command) announce(k kernel, added []tracefs.Event) error {
	probes, err := k.lasting(func(p lasting) bool { return slices.Contains(added, p.Event) })
	if err != nil {
		return err
	}
	plural, all := "", added[0].String()
	if len(added) > 1 {
		plural, all = "s", "'"+added[0].Group+":*'"
	}
	_, err = fmt.Fprintf(c.Out, "Added new event%s:\n%s\nTo record: gouprobe record -e %s -a -- sleep 1, or the same with perf\n",
		plural, c.describe(probes), all)
	return err
}
