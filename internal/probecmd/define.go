package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/names"
	"github.com/gouprobe/gouprobe/internal/objfile"
	"github.com/gouprobe/gouprobe/internal/place"
	"github.com/gouprobe/gouprobe/internal/plan"
	"github.com/gouprobe/gouprobe/internal/spec"
	"github.com/gouprobe/gouprobe/internal/tracefs"
)

// definer turns specs into the definitions of lasting probes in one object.
type definer struct {
	Command
	finder place.Finder
	taken  map[tracefs.Event]bool // defined before this command
	probes []tracefs.Probe
	used   map[tracefs.Event]bool // by this command
	// serials has the next number to try after each plain name.
	serials map[tracefs.Event]int

	program   *plan.Program // surveyed for the first uretprobe
	libraries []*objfile.File
	missing   string // a library that the survey lacks
}

// Definitions prints the lines that Add would write to uprobe_events.
func (c Command) Definitions(texts []string) error {
	return c.with(func(f place.Finder) error {
		c.Force = true // a risk is told, and harms nobody here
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
	d := &definer{Command: c, finder: f, taken: taken, used: map[tracefs.Event]bool{}, serials: map[tracefs.Event]int{}}
	defer func() {
		for _, library := range d.libraries {
			_ = library.Close()
		}
	}()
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
	for _, p := range places {
		probe, err := d.probe(s, p)
		if err != nil {
			failure = cmp.Or(failure, place.Failure(s, p, err))
			skipped = append(skipped, fmt.Sprintf("left out %s: %v", names.Escape(names.Short(p.Symbol)), place.Reason(p, err)))
			continue
		}
		if s.Return {
			if err := d.checkRisk(s, p); err != nil {
				return err
			}
		}
		if probe.Event, err = d.event(s, p); err != nil {
			return err
		}
		d.probes = append(d.probes, probe)
	}
	if len(skipped) == len(places) {
		return failure
	}
	for _, line := range skipped {
		d.Warn(line)
	}
	return nil
}

// probe returns the definition at p, but for its event.
func (d *definer) probe(s *spec.Spec, p place.Place) (tracefs.Probe, error) {
	f := d.finder.File
	probe := tracefs.Probe{Return: s.Return, Place: f.Path}
	if p.Refused != nil {
		return probe, p.Refused
	}
	if s.Return {
		if why := d.finder.Planner.Harmful(p.Func); why != "" {
			return probe, fmt.Errorf(`a uretprobe would harm the program: %s; "gouprobe record -e" sees returns without one`, why)
		}
	}
	if !tracefs.Spellable(f.Path) {
		probe.Place = tracefs.Through(f.OSFile())
	}
	probe.Offset, _ = f.Offset(p.Addr) // the planner has read the instruction there
	if p.Marker != nil && p.Marker.Semaphore != 0 {
		probe.Semaphore, _ = f.Offset(p.Marker.Semaphore)
	}
	if len(s.Values) == 0 && p.Marker == nil {
		return probe, nil
	}
	values, err := d.finder.Values(s, p)
	if err != nil {
		return probe, err
	}
	probe.Fields = values.Fields()
	for _, v := range s.Values {
		alone := *s
		alone.Values = []spec.Part{v}
		if values, err := d.finder.Values(&alone, p); err == nil && len(values.Fields()) == 0 {
			return probe, s.Errorf(v, "no field can hold this: it is optimised out, or more than a number or a string")
		}
	}
	return probe, nil
}

// event names the probe at p. Each gets an event of its own, because only then
// does the kernel refuse to remove it while it is being recorded.
func (d *definer) event(s *spec.Spec, p place.Place) (tracefs.Event, error) {
	plain := place.Event(s, d.finder.File.Path, p, 0)
	if tracefs.Leased(plain) {
		return plain, s.Errorf(s.Group, "groups of this name belong to running recorders")
	}
	if d.taken[plain] && !d.Force {
		return plain, s.Errorf(cmp.Or(s.Event, s.Place),
			"%s exists already; remove it with --del, choose a name with NAME=, or let --force number it", plain)
	}
	for {
		e := place.Event(s, d.finder.File.Path, p, d.serials[plain])
		if d.serials[plain]++; !d.taken[e] && !d.used[e] {
			d.used[e] = true
			return e, nil
		}
	}
}

// checkRisk refuses a uretprobe that an unwinder or a stack switch could meet.
func (d *definer) checkRisk(s *spec.Spec, p place.Place) error {
	if d.program == nil {
		d.survey()
	}
	safe, why := d.program.Uretprobe(d.finder.File, p.Func)
	if safe && d.missing != "" {
		safe, why = false, "its library "+strconv.Quote(d.missing)+" was not found, and may throw exceptions"
	}
	switch {
	case safe:
		return nil
	case d.Force:
		d.Warn(fmt.Sprintf("a uretprobe on %s may crash the program: %s", p, why))
		return nil
	}
	return s.Errorf(s.Place, `a uretprobe on %s may crash the program: %s; "gouprobe record -e" sees returns safely, and --force adds it all the same`, p, why)
}

// survey looks at the object with all that it needs. Any program may come to run into a lasting probe.
func (d *definer) survey() {
	objects := []*objfile.File{d.finder.File}
	home := filepath.Dir(d.finder.File.Path)
	dirs := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), home, filepath.Join(home, "../lib"))
	seen := map[string]bool{}
	for i := 0; i < len(objects); i++ {
		for _, name := range objects[i].Needed() {
			if seen[name] {
				continue
			}
			seen[name] = true
			path, found := name, filepath.IsAbs(name)
			if !found {
				path, _ = findLibrary(name, dirs)
			}
			if library, err := objfile.Open(path); err == nil {
				objects = append(objects, library)
			} else {
				d.missing = name
			}
		}
	}
	d.libraries = objects[1:]
	d.program = plan.Survey(objects)
	d.program.Strangers = true
}

// Add defines the probes of all specs, or of none.
func (c Command) Add(texts []string) error {
	return c.with(func(f place.Finder) error {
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
