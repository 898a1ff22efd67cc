package record

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/bpfprobe"
	"github.com/gouprobe/gouprobe/record/internal/ring"
)

// probes attaches sites to the target through tracefs and perf events.
type probes struct {
	opts    *Options
	fs      *tracefs.FS
	lease   *tracefs.Lease
	target  *target
	drainer *drainer
	linker  *linker
	// linkObstacle returns why new processes could not be given their links, or nil.
	linkObstacle func() error

	sites     uint32                 // how many have been numbered
	taken     map[string]int         // how often each public name has been given
	hasFaults bool                   // the event for faults is defined
	watched   map[tracefs.Event]bool // the tracepoints that serve the code watch

	mu      sync.Mutex
	sources []*source
	keeper  *keeper // nil on kernels that need none
}

// source is one event of the file, with its descriptors for each task and CPU.
type source struct {
	name    string
	attr    perf.Attr
	format  *tracepoint.Format
	filter  string          // in the syntax of tracefs, or ""
	program *bpfprobe.Event // nil unless it is attached by links
	ring    ringKind
	uprobe  bool
	exits   bool // it samples only the ends of calls
	// countsMore says that its count is not the number of its samples.
	countsMore bool
	open       []descriptor
}

type descriptor struct {
	*perf.Event
	cpu int // an index in drainer.cpus
}

// attachment is events that are attached together.
type attachment struct {
	sets    []*selection.Set
	sources []*source
	onExec  bool // the kernel enables them at the command's exec
	// echoes says that some thread may have the events twice.
	echoes bool
}

// sideband returns the event that reports mappings, names, forks and exits.
func (p *probes) sideband() *attachment {
	s := &source{name: "dummy:u", ring: sidebandRing, attr: baseAttr(perf.SoftwareEvent, perfdata.ConfigDummy)}
	o := &s.attr.Options
	o.Mmap, o.Mmap2, o.Comm, o.CommExec, o.Task = true, true, true, true, true
	if p.target.inherits() && !pinToTasks(&s.attr) {
		p.keeper = newKeeper(p)
	}
	p.drainer.forked = func(pid int) {
		if p.linker.forked(pid); p.keeper != nil {
			p.keeper.add(pid)
		}
	}
	return &attachment{sources: []*source{s}}
}

// maxPasses bounds the search for threads in a process that never stops making them.
const maxPasses = 8

// open opens the attachment's events, disabled, on all of the target's threads.
func (p *probes) open(a *attachment) error {
	p.mu.Lock()
	p.sources = append(p.sources, a.sources...)
	p.mu.Unlock()
	for _, s := range a.sources {
		if s.program == nil {
			continue
		}
		if err := p.openOutputs(s); err != nil {
			return explainOpen(err, 1, len(p.drainer.cpus))
		}
	}
	// A thread that is born meanwhile inherits none, some or all of the events.
	// It gets all, and what it then reports twice is filtered out.
	done := map[int]bool{}
	for pass := range maxPasses {
		tids, beforeExec := p.target.tasks()
		a.onExec = beforeExec
		if tids = slices.DeleteFunc(tids, func(tid int) bool { return done[tid] }); len(tids) == 0 {
			break
		}
		a.echoes = pass > 0
		for _, tid := range tids {
			done[tid] = true
			if err := p.openOn(tid, a); err != nil && !errors.Is(err, unix.ESRCH) {
				return explainOpen(err, len(done)+len(tids), len(p.drainer.cpus))
			}
		}
	}
	return nil
}

func (p *probes) openOn(tid int, a *attachment) error {
	for _, s := range a.sources {
		if s.program != nil {
			continue
		}
		attr := s.attr
		attr.Options.Inherit, attr.Options.EnableOnExec = p.target.inherits(), a.onExec
		if err := p.openOnEachCPU(s, &attr, tid); err != nil {
			return err
		}
	}
	return nil
}

// openOutputs opens the events to which a BPF program writes. They are the
// CPUs' and not the threads', since the links see to whose hits arrive.
func (p *probes) openOutputs(s *source) error {
	attr := s.attr
	attr.Type, attr.Config = perf.SoftwareEvent, unix.PERF_COUNT_SW_BPF_OUTPUT
	err := p.openOnEachCPU(s, &attr, everyTask)
	for _, d := range s.open {
		fd, _ := d.FD()
		err = errors.Join(err, s.program.SetOutput(p.drainer.cpus[d.cpu].samples.CPU, fd))
	}
	return err
}

func (p *probes) openOnEachCPU(s *source, attr *perf.Attr, tid int) error {
	for i, cpu := range p.drainer.cpus {
		buffer := cpu.ring(s.ring)
		event, err := perf.Open(attr, tid, buffer.CPU, nil)
		if err == nil {
			s.open = append(s.open, descriptor{event, i})
			err = event.SetOutput(buffer.Owner)
		}
		if err == nil && s.filter != "" {
			err = setFilter(event, s.filter)
		}
		if err != nil {
			return fmt.Errorf("cannot open %s: %w", s.name, err)
		}
	}
	return nil
}

// enable describes the attachment in the file, and then lets it sample.
func (p *probes) enable(a *attachment) error {
	out := p.drainer.out
	for _, set := range a.sets {
		out.note(probetab.Note{Table: &set.Table})
	}
	for _, s := range a.sources {
		if s.ring == codeRing {
			continue
		}
		e := perfdata.Event{Name: s.name, Attr: fileAttr(&s.attr), Format: s.format}
		for _, d := range s.open {
			id, _ := d.ID() // go-perf has it since the open
			e.IDs = append(e.IDs, id)
		}
		// The flight recorder drops samples on which later ones would depend.
		delta := s.uprobe && p.opts.CallGraph == "auto" && p.opts.KeepLast == 0
		p.drainer.expect(e.IDs, ring.Slice{Size: int(s.attr.SampleStackUser), Regs: s.attr.SampleRegistersUser, Delta: delta}, a.echoes)
		out.addEvent(e)
	}
	if p.keeper != nil {
		p.keeper.cover(a.sources)
	}
	if err := errors.Join(out.flush(), p.link(a)); err != nil {
		return err
	}
	sources := slices.DeleteFunc(slices.Clone(a.sources), func(s *source) bool { return a.onExec && s.program == nil })
	// Returns come on before calls and go off after them, so that every call that
	// is seen has its return seen. A thread that is born during the first
	// enabling can miss it.
	for _, exits := range []bool{true, true, false, false} {
		if err := each(sources, exits, (*perf.Event).Enable); err != nil {
			return err
		}
	}
	return nil
}

func (p *probes) link(a *attachment) error {
	var programs []*bpfprobe.Event
	for _, s := range a.sources {
		if s.program != nil {
			programs = append(programs, s.program)
		}
	}
	pids := []int{everyProcess}
	if !p.target.all {
		pids = p.target.processes()
	}
	if err := p.linker.cover(programs, pids); err != nil {
		return explainOpen(err, len(pids), len(p.drainer.cpus))
	}
	return nil
}

func each(sources []*source, exits bool, f func(*perf.Event) error) (err error) {
	for _, s := range sources {
		for _, d := range s.open {
			if s.exits == exits {
				err = errors.Join(err, f(d.Event))
			}
		}
	}
	return err
}

func (p *probes) disable() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, exits := range []bool{false, true} {
		_ = each(p.sources, exits, (*perf.Event).Disable) // it fails only for a bad descriptor
	}
}

// hits returns how many samples the kernel has tried to write on each CPU, or
// nil if the events' counts do not tell.
func (p *probes) hits() []uint64 {
	hits := make([]uint64, len(p.drainer.cpus))
	for _, s := range p.sources {
		if s.ring != sampleRing {
			continue
		}
		if s.program != nil {
			byNumber, err := s.program.Hits()
			if err != nil {
				return nil
			}
			for i, cpu := range p.drainer.cpus {
				hits[i] += byNumber[cpu.samples.CPU]
			}
			continue
		}
		for _, d := range s.open {
			count, err := d.ReadCount()
			if err != nil || s.countsMore {
				return nil
			}
			hits[d.cpu] += count.Value
		}
	}
	return hits
}

func (p *probes) close() {
	if p.keeper != nil {
		p.keeper.close()
	}
	// A child between fork and exec would keep the events open.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var closing sync.WaitGroup
	closing.Go(p.linker.close)
	for _, s := range p.sources {
		closing.Go(func() { // much of the time is spent waiting, which can overlap
			for _, d := range s.open {
				_ = d.Close()
			}
		})
	}
	closing.Wait()
}

// pinToTasks sets an inherited event up so that the kernel leaves each task its
// own events, and reports whether it can. See [keeper] for the reason.
func pinToTasks(attr *perf.Attr) bool {
	trial := ring.Dummy()
	trial.Options.Inherit, trial.Options.Disabled = true, true
	trial.SampleFormat = perf.SampleFormat{Tid: true, Count: true}
	event, err := perf.Open(trial, os.Getpid(), perf.AnyCPU, nil)
	if err != nil {
		return false
	}
	_ = event.Close()
	attr.SampleFormat.Count = true
	return true
}
