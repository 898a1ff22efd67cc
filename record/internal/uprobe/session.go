package uprobe

import (
	"slices"
	"sync"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/target"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/codewatch"
)

// session is the engine's part of a recording, from the first definition to the last record.
type session struct {
	env     engine.Env
	rings   *rings
	drainer *drainer
	definer *definer
	events  *eventSet
	holder  *holder

	sideband, first *eventBatch
	hasKernelEvents bool
	// newborn follows the forks until the sideband does.
	newborn *target.Newborn
	// attaching lets one goroutine at a time define and attach.
	attaching *sync.Mutex
}

// openSession defines the first events and opens them. Without fs and group, there are only switches.
func openSession(env engine.Env, fs *tracefs.FS, group *tracefs.PrivateGroup, first engine.Initial) (*session, error) {
	sets := ownSets(first.Sites)
	var rings *rings
	var err error
	if fs == nil {
		rings, err = openRingsForSwitches(int(env.RingSize), env.Sink.Advise)
	} else {
		rings, err = openRings(int(env.RingSize), largestSlice(sets, env.Options), env.Sink.Advise)
	}
	if err != nil {
		return nil, err
	}
	env.Cleanup.Push(rings.close)

	attaching, links, watch, leases := new(sync.Mutex), newLinker(env.Sink.Warn), codewatch.New(), new(writeLeases)
	sideband, swapGuard := sidebandEvent(env.Target)
	reader := newSidebandReader(env, watch, first.Follower, func(pid int) {
		links.forked(pid)
		swapGuard.add(pid)
	})
	drainer, err := newDrainer(env, rings, reader, leases)
	if err != nil {
		return nil, err
	}
	holder := newHolder(env, group, links, first, attaching)
	s := &session{
		env: env, rings: rings, drainer: drainer, holder: holder, attaching: attaching,
		definer: &definer{
			env: env, fs: fs, group: group, linker: links, whyNoLinks: holder.whyNoLinks, watch: watch, leases: leases,
			cpus: len(rings.cpus), taken: map[string]int{}, watched: map[tracefs.Event]bool{},
		},
		events:   &eventSet{env: env, rings: rings, drainer: drainer, linker: links, swapGuard: swapGuard},
		sideband: &eventBatch{events: []*perfEvent{sideband}}, hasKernelEvents: len(first.Kernel) > 0 || env.Syscalls,
	}
	env.Cleanup.Push(s.events.close)
	if env.Inbox != nil {
		s.definer.firstSite = firstSiteBeside
	}

	if fs == nil {
		s.sideband, s.first = new(eventBatch), new(eventBatch) // the patch engine has its own sideband
	} else if s.first, err = s.definer.defineFirst(sets, first.Kernel); err != nil {
		return nil, err
	}
	if env.OffCPU {
		s.first.events = append(s.first.events, switchEvent())
	}
	if env.Inbox == nil { // the patch engine decides which processes are traced
		s.newborn = env.Target.WatchBirths()
	}
	if err := s.events.open(s.sideband, s.newborn.Adopt); err != nil {
		return nil, err
	}
	return s, s.events.open(s.first, s.newborn.Adopt)
}

// Start implements [engine.Engine].
func (s *session) Start() (noWaiting string, err error) {
	if err := s.events.enable(s.sideband); err != nil {
		return "", err
	}
	if s.hasKernelEvents {
		s.env.Sink.DescribeKernel()
	}
	s.newborn.Adopt()
	s.drainer.sideband.describeRunning(slices.Concat(s.env.Target.Running(), s.newborn.Adopted()))
	if err := s.env.Sink.Flush(); err != nil {
		return "", err
	}
	s.drainer.start()
	s.env.Cleanup.Push(s.drainer.stop)
	if in := s.env.Inbox; in != nil {
		in.Connect(s.drainer.round)
	}
	noWaiting = s.holder.start()
	s.env.Cleanup.Push(s.holder.stop)
	return noWaiting, s.events.enable(s.first)
}

// Attach implements [engine.Engine].
func (s *session) Attach(late []engine.Sites) error {
	s.attaching.Lock()
	defer s.attaching.Unlock()
	batch, err := s.definer.define(ownSets(late))
	if err != nil {
		return err
	}
	if err := s.events.open(batch, s.drainer.round); err != nil {
		return err
	}
	return s.events.enable(batch)
}

// Stop implements [engine.Engine].
func (s *session) Stop() {
	s.holder.stop()
	s.events.disable()
	hits := s.events.hits() // before the last round, since a thread that was being born may still have an event on
	s.drainer.stop()
	s.drainer.settle(hits, s.events.startedBusy())
	s.env.Sink.Crashed(s.events.count(probetab.CrashEvent))
}

// BufferSize implements [engine.Engine].
func (s *session) BufferSize() int64 { return int64(s.rings.size) }
