package record

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/elastic/go-perf"

	"github.com/gouprobe/gouprobe/internal/selection"
	"github.com/gouprobe/gouprobe/internal/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/layout"
)

const manySites = 25_000

// define gives the sites of the sets to the kernel, which does nothing with them yet.
func (p *probes) define(sets []*selection.Set) (*attachment, error) {
	events := layout.Arrange(sets, p.sites)
	for _, set := range sets {
		p.sites += uint32(len(set.Probes))
		p.drainer.guard.add(set.File)
	}
	if p.sites > manySites {
		p.opts.Warn(fmt.Sprintf("%d probes take long to define, because the kernel compares each with all others: "+
			"20,000 take seconds, 100,000 minutes; -f, --exclude and --returns none make them fewer", p.sites))
	}
	private := make([]tracefs.Event, len(events))
	// The kernel finds an event by walking the list of all probes to its first.
	// So each event gets one before any gets a second.
	for round := range 2 {
		for i, e := range events {
			probes := e.Probes[1:]
			if round == 0 {
				private[i], probes = p.lease.NewEvent(), e.Probes[:1]
			}
			for _, probe := range probes {
				probe.Event = private[i]
				if err := cmp.Or(p.opts.cancelled(), p.lease.Add(probe)); err != nil {
					return nil, err
				}
			}
		}
	}
	faults, err := p.defineFaults(sets)
	if err != nil {
		return nil, err
	}
	a := &attachment{sets: sets}
	for i, e := range events {
		s, err := p.newSource(private[i], p.publicName(e), e.Stack)
		if err != nil {
			return nil, err
		}
		if s.exits, s.uprobe = e.Exits, true; !e.Exits {
			sampleFrame(&s.attr) // even without stacks, calls must nest rightly after a longjmp
		}
		s.attr.Options.ExcludeKernelCallchain = s.attr.SampleFormat.Callchain
		a.sources = append(a.sources, s)
	}
	a.sources = append(a.sources, faults...)
	return a, nil
}

// publicName returns the name that perf will show for an event.
func (p *probes) publicName(e *layout.Event) string {
	if e.Name != "" {
		return e.Name
	}
	name := "call"
	if e.Exits {
		name = "return"
	}
	if p.taken == nil {
		p.taken = map[string]int{}
	}
	if p.taken[name]++; p.taken[name] > 1 {
		name += "_" + strconv.Itoa(p.taken[name])
	}
	return "gouprobe:" + name
}

// newSource samples an event of tracefs. The file knows it by a public name, GROUP:NAME.
func (p *probes) newSource(e tracefs.Event, public string, stack selection.Stack) (*source, error) {
	format, err := p.fs.Format(e)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, tracefsRemedy(err))
	}
	group, name, _ := strings.Cut(public, ":")
	s := &source{name: public, format: format.Renamed(group, name, format.ID)}
	s.attr = baseAttr(perf.TracepointEvent, format.ID)
	s.attr.SampleFormat.Raw = true
	sampleStack(&s.attr, stack, p.opts.Args != "none")
	return s, nil
}
