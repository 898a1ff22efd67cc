package uprobe

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/elastic/go-perf"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/codewatch"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/layout"
)

// definer tells the kernel of probes through tracefs, and makes the events that sample them.
// It is not safe for concurrent use.
type definer struct {
	env    engine.Env
	fs     *tracefs.FS
	group  *tracefs.PrivateGroup
	linker *linker
	// whyNoLinks returns why new processes could not be given their links, or nil.
	whyNoLinks func() error
	watch      *codewatch.Watch
	leases     *writeLeases
	cpus       int

	firstSite  uint32
	sites      uint32         // how many have been numbered
	taken      map[string]int // how often each public name has been given
	hasCrashes bool
	hasFaults  bool                   // the event for faults is defined
	watched    map[tracefs.Event]bool // the tracepoints that serve the code watch
}

// tracefs takes seconds for this many probes, and k² times as long for k times as many.
const manySites = 20_000

// wantsLinks decides how the calls and returns in some sets are attached.
func (d *definer) wantsLinks(sets []*sites.Set) (bool, error) {
	if d.env.Attach == engine.AttachBPF {
		if why := cmp.Or(d.whyNoLinks(), bpfprobe.Supported()); why != nil {
			return false, fmt.Errorf("--attach bpf: %w", why)
		}
		return true, nil
	}
	sites := int(d.sites)
	for _, set := range sets {
		sites += len(set.Probes)
	}
	if sites > manySites && d.sites <= manySites {
		d.env.Sink.Advise(fmt.Sprintf("%d probes take long to attach (20,000 take seconds, 100,000 minutes); "+
			"-f, --exclude and --returns none make them fewer, and the experimental --attach bpf takes any number fast", sites))
	}
	return false, nil
}

// define gives the sites of the sets to the kernel, which does nothing with them yet.
func (d *definer) define(sets []*sites.Set) (*eventBatch, error) {
	links, err := d.wantsLinks(sets)
	if err != nil {
		return nil, err
	}
	events := layout.Arrange(sets, d.firstSite+d.sites, links)
	for _, set := range sets {
		d.sites += uint32(len(set.Probes))
		d.leases.add(set.File)
	}
	private := make([]tracefs.Event, len(events))
	// find_probe_event finds an event by walking the list of all probes to its first. So each event gets
	// one before any gets a second. A linked event has that one only, for its format and its id.
	for round := range 2 {
		for i, e := range events {
			probes := e.Probes[1:]
			if round == 0 {
				private[i], probes = d.group.NewEvent(), e.Probes[:1]
			} else if e.Linked {
				continue
			}
			for _, probe := range probes {
				probe.Event = private[i]
				if err := cmp.Or(d.env.Cancelled(), d.group.Add(probe)); err != nil {
					return nil, explainOpen(err, 1, d.cpus)
				}
			}
		}
	}
	batch := &eventBatch{sets: sets}
	for i, e := range events {
		event, err := d.uprobeEvent(private[i], e)
		if err != nil {
			return nil, err
		}
		batch.events = append(batch.events, event)
	}
	faults, err := d.defineFaults(sets)
	batch.events = slices.Concat(batch.events, faults, d.defineCodeEvents(sets))
	return batch, err
}

func (d *definer) uprobeEvent(private tracefs.Event, e *layout.Event) (*perfEvent, error) {
	if !e.Linked {
		if _, err := d.group.Activate(private); err != nil {
			return nil, explainOpen(fmt.Errorf("cannot open the probes: %w", err), 1, d.cpus)
		}
	}
	event, err := d.newEvent(private, d.publicName(e), e.Stack)
	if err != nil {
		return nil, err
	}
	event.format = e.WithText(event.format)
	if event.startsFirst, event.uprobe = e.Exits, true; !e.Exits {
		sampleFrame(&event.attr) // even without stacks, calls must nest rightly after a longjmp
	}
	event.attr.Options.ExcludeKernelCallchain = event.attr.SampleFormat.Callchain
	if e.Linked {
		if event.program, err = d.linker.load(event.format, e.Probes); err != nil {
			return nil, fmt.Errorf("%w; use --attach tracefs", err)
		}
	}
	return event, nil
}

// publicName returns the name that perf will show for an event.
func (d *definer) publicName(e *layout.Event) string {
	if e.Name != "" {
		return e.Name
	}
	name := "call"
	if e.Exits {
		name = "return"
	}
	if d.taken[name]++; d.taken[name] > 1 {
		name += "_" + strconv.Itoa(d.taken[name])
	}
	return "gouprobe:" + name
}

// newEvent samples an event of tracefs. The file knows it by a public name, GROUP:NAME.
func (d *definer) newEvent(e tracefs.Event, public string, stack fetch.Stack) (*perfEvent, error) {
	format, err := d.fs.Format(e)
	if err != nil {
		return nil, explainTracefs(err)
	}
	group, name, _ := strings.Cut(public, ":")
	event := &perfEvent{name: public, format: format.Renamed(group, name, format.ID)}
	event.attr = baseAttr(perf.TracepointEvent, format.ID)
	event.attr.SampleFormat.Raw = true
	sampleStack(&event.attr, stack, d.env.Values)
	return event, nil
}

// defineFirst defines all that is known before the recording starts.
func (d *definer) defineFirst(sets []*sites.Set, wanted []selection.KernelEvent) (*eventBatch, error) {
	crashes, err := d.defineCrashes()
	if err != nil {
		return nil, err
	}
	batch, err := d.define(sets)
	if err != nil {
		return nil, err
	}
	kernel, err := d.defineKernel(wanted)
	if err != nil {
		return nil, err
	}
	syscalls, err := d.defineSyscalls()
	batch.events = slices.Concat(batch.events, crashes, kernel, syscalls)
	return batch, err
}
