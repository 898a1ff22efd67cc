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
	// startsFirst is set for the ends of calls, and for what tells the fate of a call. These events start
	// before the others and stop after them, so that every call that is seen is seen whole.
	startsFirst bool
	// countsMore says that its count is not the number of its samples.
	countsMore bool
	open       []*descriptor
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

// open opens the batch's events on all of the target's threads. They write nothing yet.
// findProcesses must bring the target's list of processes up to date.
func (s *eventSet) open(batch *eventBatch, findProcesses func()) error {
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
	// A thread or process that is born meanwhile inherits none, some or all of the events.
	// It gets all, and what it then reports twice is filtered out.
	done := map[int]bool{}
	for pass := range maxPasses {
		findProcesses()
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
		attr.Options.Disabled = !attr.Options.Inherit || batch.onExec // see descriptor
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
		d, err := openDescriptor(attr, tid, cpu.ring(e.ring))
		if err == nil {
			d.cpu, e.open = i, append(e.open, d)
		}
		if err == nil && e.filter != "" {
			err = setFilter(d.Event, e.filter)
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
		s.drainer.expect(description.IDs, ring.Slice{Size: int(e.attr.SampleStackUser), Regs: e.attr.SampleRegistersUser, Delta: delta}, largestRecord(&e.attr), batch.duplicates)
		outputOf(&s.env).AddEvent(description)
	}
	s.swapGuard.cover(batch.events)
	if err := errors.Join(out.Flush(), s.link(batch)); err != nil {
		return err
	}
	return batch.start()
}

// start lets the events write to their rings.
func (b *eventBatch) start() error {
	events := slices.DeleteFunc(slices.Clone(b.events), func(e *perfEvent) bool { return b.onExec && e.program == nil })
	if err := eachDescriptor(events, true, (*descriptor).start); err != nil {
		return err
	}
	return eachDescriptor(events, false, (*descriptor).start)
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

// eachDescriptor calls f for the descriptors of the events that start first, or of the others.
func eachDescriptor(events []*perfEvent, startsFirst bool, f func(*descriptor) error) (err error) {
	for _, e := range events {
		for _, d := range e.open {
			if e.startsFirst == startsFirst {
				err = errors.Join(err, f(d))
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
	for _, startsFirst := range []bool{false, true} {
		_ = eachDescriptor(events, startsFirst, (*descriptor).Disable) // it fails only for a bad descriptor
	}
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
