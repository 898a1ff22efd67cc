package uprobe

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/sites"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/target"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// eventSet holds the recording's perf events, and attaches them to the target's tasks.
type eventSet struct {
	env       engine.Env
	rings     *rings
	drainer   *drainer
	linker    *linker
	swapGuard *contextSwapGuard // nil on kernels that need none

	mu     sync.Mutex
	events []*perfEvent
}

// perfEvent is one event of the file, with its descriptors for each task and CPU.
type perfEvent struct {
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
	cpu int // an index in rings.cpus
}

// eventBatch is events that are attached together.
type eventBatch struct {
	sets   []*sites.Set
	events []*perfEvent
	onExec bool // the kernel enables them at the command's exec
	// duplicates says that some thread may have the events twice.
	duplicates bool
}

// maxPasses bounds the search for threads in a process that never stops making them.
const maxPasses = 8

// open opens the batch's events, disabled, on all of the target's threads.
func (s *eventSet) open(batch *eventBatch) error {
	s.mu.Lock()
	s.events = append(s.events, batch.events...)
	s.mu.Unlock()
	for _, e := range batch.events {
		if e.program == nil {
			continue
		}
		if err := s.openOutputs(e); err != nil {
			return explainOpen(err, 1, len(s.rings.cpus))
		}
	}
	// A thread that is born meanwhile inherits none, some or all of the events.
	// It gets all, and what it then reports twice is filtered out.
	done := map[int]bool{}
	for pass := range maxPasses {
		tids, beforeExec := s.env.Target.Tasks()
		batch.onExec = beforeExec
		if tids = slices.DeleteFunc(tids, func(tid int) bool { return done[tid] }); len(tids) == 0 {
			break
		}
		batch.duplicates = pass > 0
		for _, tid := range tids {
			done[tid] = true
			if err := s.openOn(tid, batch); err != nil && !errors.Is(err, unix.ESRCH) {
				return explainOpen(err, len(done)+len(tids), len(s.rings.cpus))
			}
		}
	}
	return nil
}

func (s *eventSet) openOn(tid int, batch *eventBatch) error {
	for _, e := range batch.events {
		if e.program != nil {
			continue
		}
		attr := e.attr
		attr.Options.Inherit, attr.Options.EnableOnExec = s.env.Target.Inherits(), batch.onExec
		if err := s.openOnEachCPU(e, &attr, tid); err != nil {
			return err
		}
	}
	return nil
}

// openOutputs opens the events to which a BPF program writes. They are the
// CPUs' and not the threads', since the links see to whose hits arrive.
func (s *eventSet) openOutputs(e *perfEvent) error {
	attr := e.attr
	attr.Type, attr.Config = perf.SoftwareEvent, unix.PERF_COUNT_SW_BPF_OUTPUT
	err := s.openOnEachCPU(e, &attr, target.EveryTask)
	for _, d := range e.open {
		fd, _ := d.FD()
		err = errors.Join(err, e.program.SetOutput(s.rings.cpus[d.cpu].number, fd))
	}
	return err
}

func (s *eventSet) openOnEachCPU(e *perfEvent, attr *perf.Attr, tid int) error {
	for i, cpu := range s.rings.cpus {
		buffer := cpu.ring(e.ring)
		event, err := perf.Open(attr, tid, buffer.CPU, nil)
		if err == nil {
			e.open = append(e.open, descriptor{event, i})
			err = event.SetOutput(buffer.Owner)
		}
		if err == nil && e.filter != "" {
			err = setFilter(event, e.filter)
		}
		if err != nil {
			return fmt.Errorf("cannot open %s: %w", e.name, err)
		}
	}
	return nil
}

// enable describes the batch in the file, and then lets it sample.
func (s *eventSet) enable(batch *eventBatch) error {
	out := s.env.Sink
	for _, set := range batch.sets {
		out.Note(probetab.Note{Table: &set.Table})
	}
	for _, e := range batch.events {
		if e.ring == codeRing {
			s.drainer.expectCodeEvent(e.format)
			continue
		}
		description := perfdata.Event{Name: e.name, Attr: fileAttr(&e.attr), Format: e.format}
		for _, d := range e.open {
			id, _ := d.ID() // go-perf has it since the open
			description.IDs = append(description.IDs, id)
		}
		// The flight recorder drops samples on which later ones would depend. Among patched calls, --max-size does too.
		delta := e.uprobe && s.env.AutoStack && !s.env.KeepsLast && s.env.Inbox == nil
		s.drainer.expect(description.IDs, ring.Slice{Size: int(e.attr.SampleStackUser), Regs: e.attr.SampleRegistersUser, Delta: delta}, batch.duplicates)
		s.drainer.expectSize(largestRecord(&e.attr))
		outputOf(&s.env).AddEvent(description)
	}
	s.swapGuard.cover(batch.events)
	if err := errors.Join(out.Flush(), s.link(batch)); err != nil {
		return err
	}
	events := slices.DeleteFunc(slices.Clone(batch.events), func(e *perfEvent) bool { return batch.onExec && e.program == nil })
	// Returns come on before calls and go off after them, so that every call that
	// is seen has its return seen. A thread that is born during the first
	// enabling can miss it.
	for _, exits := range []bool{true, true, false, false} {
		if err := each(events, exits, (*perf.Event).Enable); err != nil {
			return err
		}
	}
	return nil
}

func (s *eventSet) link(batch *eventBatch) error {
	var programs []*bpfprobe.Event
	for _, e := range batch.events {
		if e.program != nil {
			programs = append(programs, e.program)
		}
	}
	pids := []int{everyProcess}
	if !s.env.Target.All {
		pids = s.env.Target.Processes()
	}
	if err := s.linker.cover(programs, pids); err != nil {
		return explainOpen(err, len(pids), len(s.rings.cpus))
	}
	return nil
}

func each(events []*perfEvent, exits bool, f func(*perf.Event) error) (err error) {
	for _, e := range events {
		for _, d := range e.open {
			if e.exits == exits {
				err = errors.Join(err, f(d.Event))
			}
		}
	}
	return err
}

func (s *eventSet) disable() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The patch engine stops later, and its last calls need their switches too.
	events := slices.DeleteFunc(slices.Clone(s.events), func(e *perfEvent) bool { return s.env.Inbox != nil && e.name == probetab.SwitchEvent })
	for _, exits := range []bool{false, true} {
		_ = each(events, exits, (*perf.Event).Disable) // it fails only for a bad descriptor
	}
}

// hits returns how many samples the kernel has tried to write on each CPU, or
// nil if the events' counts do not tell.
func (s *eventSet) hits() []uint64 {
	hits := make([]uint64, len(s.rings.cpus))
	for _, e := range s.events {
		if e.ring != sampleRing || e.name == probetab.SwitchEvent {
			continue
		}
		if e.program != nil {
			byNumber, err := e.program.Hits()
			if err != nil {
				return nil
			}
			for i, cpu := range s.rings.cpus {
				hits[i] += byNumber[cpu.number]
			}
			continue
		}
		for _, d := range e.open {
			count, err := d.ReadCount()
			if err != nil || e.countsMore {
				return nil
			}
			hits[d.cpu] += count.Value
		}
	}
	return hits
}

// count returns how often an event has been hit.
func (s *eventSet) count(name string) (n uint64) {
	for _, e := range s.events {
		for i := 0; e.name == name && i < len(e.open); i++ {
			count, _ := e.open[i].ReadCount()
			n += count.Value
		}
	}
	return n
}

func (s *eventSet) close() {
	s.swapGuard.close()
	// A child between fork and exec would keep the events open.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var closing sync.WaitGroup
	closing.Go(s.linker.close)
	for _, e := range s.events {
		closing.Go(func() { // much of the time is spent waiting, which can overlap
			for _, d := range e.open {
				_ = d.Close()
			}
		})
	}
	closing.Wait()
}
