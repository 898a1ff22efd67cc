package record

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/elastic/go-perf"

	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/bpfprobe"
	"github.com/gouprobe/gouprobe/record/internal/layout"
)

// tracefs takes seconds for this many probes, and k² times as long for k times as many.
const manySites = 20_000

// wantsLinks decides how the calls and returns in some sets are attached.
func (p *probes) wantsLinks(sets []*selection.Set) (bool, error) {
	if p.opts.Attach == attachBPF {
		if why := cmp.Or(p.linkObstacle(), bpfprobe.Supported()); why != nil {
			return false, fmt.Errorf("--attach bpf: %w", why)
		}
		return true, nil
	}
	sites := int(p.sites)
	for _, set := range sets {
		sites += len(set.Probes)
	}
	if sites > manySites && p.sites <= manySites {
		p.opts.Warn(fmt.Sprintf("%d probes take long to attach (20,000 take seconds, 100,000 minutes); "+
			"-f, --exclude and --returns none make them fewer, and the experimental --attach bpf takes any number fast", sites))
	}
	return false, nil
}

// define gives the sites of the sets to the kernel, which does nothing with them yet.
func (p *probes) define(sets []*selection.Set) (*attachment, error) {
	links, err := p.wantsLinks(sets)
	if err != nil {
		return nil, err
	}
	events := layout.Arrange(sets, p.sites, links)
	for _, set := range sets {
		p.sites += uint32(len(set.Probes))
		p.drainer.guard.add(set.File)
	}
	private := make([]tracefs.Event, len(events))
	// The kernel finds an event by walking the list of all probes to its first. So each event gets
	// one before any gets a second. A linked event has that one only, for its format and its id.
	for round := range 2 {
		for i, e := range events {
			probes := e.Probes[1:]
			if round == 0 {
				private[i], probes = p.lease.NewEvent(), e.Probes[:1]
			} else if e.Linked {
				continue
			}
			for _, probe := range probes {
				probe.Event = private[i]
				if err := cmp.Or(p.opts.cancelled(), p.lease.Add(probe)); err != nil {
					return nil, explainOpen(err, 1, len(p.drainer.cpus))
				}
			}
		}
	}
	a := &attachment{sets: sets}
	for i, e := range events {
		s, err := p.uprobeSource(private[i], e)
		if err != nil {
			return nil, err
		}
		a.sources = append(a.sources, s)
	}
	faults, err := p.defineFaults(sets)
	a.sources = slices.Concat(a.sources, faults, p.defineCodeEvents(sets))
	return a, err
}

func (p *probes) uprobeSource(private tracefs.Event, e *layout.Event) (*source, error) {
	if !e.Linked {
		if _, err := p.lease.Activate(private); err != nil {
			return nil, explainOpen(fmt.Errorf("cannot open the probes: %w", err), 1, len(p.drainer.cpus))
		}
	}
	s, err := p.newSource(private, p.publicName(e), e.Stack)
	if err != nil {
		return nil, err
	}
	s.format = e.WithText(s.format)
	if s.exits, s.uprobe = e.Exits, true; !e.Exits {
		sampleFrame(&s.attr) // even without stacks, calls must nest rightly after a longjmp
	}
	s.attr.Options.ExcludeKernelCallchain = s.attr.SampleFormat.Callchain
	if e.Linked {
		if s.program, err = p.linker.load(s.format, e.Probes); err != nil {
			return nil, fmt.Errorf("%w; use --attach tracefs", err)
		}
	}
	return s, nil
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
