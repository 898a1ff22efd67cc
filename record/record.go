// Package record traces programs with uprobes or by patching them, and writes a perf.data file.
//
// To start a command, and to remove the probes, a program that imports this package
// runs itself again for a moment. An init function takes over that process.
package record

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// Recording is a recording in progress. Its methods may be called from any goroutine.
type Recording struct {
	opts    *Options
	cleanup *cleanup.Stack
	target  *target.Target
	sink    *sink.Sink // the engine's
	file    *sink.Sink // the same, unless there is a filter between them
	filter  *filter    // or nil
	pick    pick
	engine  engine.Engine
	catalog *catalog
	late    *lateObjects // nil where no object can join later
	ending  *ending

	done chan struct{}
	// These are set once done is closed.
	err              error
	elapsed, hitCost time.Duration
	canPatch         bool
}

// Stats are a recording's figures so far.
type Stats struct {
	Functions int    // traced, with their calls and returns
	Sites     int    // probes in user space
	Samples   uint64 // in the file
	Lost      uint64 // dropped, because a ring was full
	Omitted   uint64 // left out because of MaxSize, KeepLast or a write error
	Size      int64  // of the file
	RingSize  int64  // for each CPU, or with patches for each thread
	Reason    Reason
	Engine    string // EngineUprobe or EnginePatch
	Packed    bool   // some calls are in blocks, which perf cannot look into
	Crashes   uint64 // of traced processes. Each is a report.CrashEvent
	// These are 0 unless a filter or a trigger was given.
	Seen     uint64 // the samples that they have been applied to
	LeftOut  uint64 // the calls that the filter has left out
	Triggers uint64 // how often a trigger has fired
	// LongestStop is the longest time for which a process was stopped, to patch it or to restore it.
	LongestStop time.Duration
	// Elapsed is how long the recording ran. It is 0 until that is done.
	Elapsed time.Duration

	hints recordextra.Hints
}

// Start attaches the probes and starts the command. If it fails, the command
// has not run and no probe is left.
func Start(o Options) (*Recording, error) {
	if err := o.normalize(); err != nil {
		return nil, err
	}
	undo := new(cleanup.Stack)
	r, err := open(&o, undo)
	if err == nil {
		err = r.begin()
	}
	if err != nil {
		undo.Run()
		return nil, err
	}
	go r.run()
	return r, nil
}

// open plans the first sites and gets the engine ready for them. It leaves the old file alone.
func open(o *Options, undo *cleanup.Stack) (*Recording, error) {
	how, err := o.forEngine()
	if err != nil {
		return nil, err
	}
	scoped, err := o.forScope()
	if err != nil {
		return nil, err
	}
	picked, err := pickEngine(o)
	if err != nil {
		return nil, err
	}
	required := requiredFuncs(scoped)
	selector, err := picked.newSelector(o, required)
	if err != nil {
		return nil, err
	}
	if how.UserSpace = selector.NeedsObjects(); !how.UserSpace {
		picked = pick{Kind: engines[EngineUprobe], name: EngineUprobe} // kernel events alone leave nothing to patch
	}
	t, err := target.New(o.forTarget(), undo)
	if err != nil {
		return nil, err
	}
	// Before the engine, so that they are closed after it.
	objects, file := target.NewObjectCache(o.DebugDirs, undo), sink.New(o.forSink(), undo)
	file.Note(probetab.Note{Session: o.session(picked.name)})
	out := file
	var between *filter
	if scoped != nil {
		if between, err = newFilter(o, *scoped, picked.name, file, undo); err != nil {
			return nil, err
		}
		out, how = between.in, o.forFilteredEngine(how)
	}

	end := newEnding()
	e, err := picked.New(engine.Env{
		Options: how, Target: t, Sink: out, Cleanup: undo,
		Cancelled: o.cancelled, EndForWriter: func() { end.because(Overwritten) },
	})
	if err != nil {
		return nil, picked.explain(err)
	}
	c := newCatalog(o, required, selector, t, objects, e, out)
	first, openEnded, err := c.first()
	if err != nil {
		return nil, err
	}
	if err := c.checkRequired(openEnded); err != nil {
		return nil, err
	}
	var late *lateObjects
	if openEnded {
		late = newLateObjects(c)
		first.Follower = late
	}
	if err := e.Open(first); err != nil {
		return nil, picked.explain(err)
	}
	return &Recording{
		opts: o, cleanup: undo, target: t, sink: out, file: file, filter: between, pick: picked, engine: e, catalog: c, late: late,
		ending: end, done: make(chan struct{}),
	}, o.cancelled()
}

// begin replaces the file, starts the engine, and lets the command run.
func (r *Recording) begin() error {
	path := r.opts.Output
	if st, err := os.Stat(path); err == nil && slices.ContainsFunc(r.catalog.objects.Files(), func(f *objfile.File) bool { return f.Is(st) }) {
		return fmt.Errorf("%q is part of the program to trace; choose another file with -o", path)
	}
	if err := r.file.Create(); err != nil {
		return err
	}
	if r.filter != nil {
		if err := r.filter.start(); err != nil {
			return err
		}
	}
	noWaiting, err := r.engine.Start()
	if err != nil {
		return r.pick.explain(err)
	}
	r.pick.announce(r.opts.Inform)
	if r.late != nil {
		r.late.start(noWaiting)
		r.cleanup.Push(r.late.stop)
	}
	return r.target.Release()
}

func (r *Recording) run() {
	defer close(r.done)
	began := time.Now()
	r.waitForEnd()
	r.elapsed = time.Since(began)

	var nothingTraced error
	if r.late != nil {
		r.late.stop()
	}
	r.engine.Stop()
	r.catalog.warnOfReplaced()
	if r.late != nil {
		nothingTraced = r.late.finish()
	}
	if left := r.target.Survivors(); r.ending.reason() == TargetEnded && len(left) > 0 {
		r.sink.Warn("the recording ends with its target, but processes that it started run on untraced; to trace them use -p " + commaList(left))
	}
	if e, ok := r.engine.(engine.Calibrated); ok {
		r.hitCost = e.HitCost()
	}
	r.canPatch = r.opts.uprobeFlag() == ""
	r.err = errors.Join(r.finishFilter(), r.file.Close(), nothingTraced)
	r.cleanup.Run()
}

// waitForEnd returns once the recording has a reason to end.
func (r *Recording) waitForEnd() {
	var timeout <-chan time.Time
	if r.opts.Duration > 0 {
		timeout = time.After(r.opts.Duration)
	}
	targetEnded, tick := r.target.Ended(r.ending.decided), time.Tick(100*time.Millisecond)
	for r.ending.reason() == Running {
		select {
		case <-tick:
			r.target.Prune()
			r.catalog.warnOfReplaced()
		case <-targetEnded:
			r.ending.because(TargetEnded)
		case <-timeout:
			r.ending.because(TimeIsUp)
		case <-r.filter.failed():
			r.ending.because(WriteFailed)
		case <-r.file.Done():
			if r.file.Failed() {
				r.ending.because(WriteFailed)
			}
			r.ending.because(FileIsFull)
		case <-r.ending.decided:
		}
	}
}

// reason returns why the recording ended. If the last samples of a target that has ended
// fill the file, the recording ends before the target does.
func (r *Recording) reason() Reason {
	why := r.ending.reason()
	select {
	case <-r.file.Done():
		if why == TargetEnded && !r.file.Failed() {
			return FileIsFull
		}
	default:
	}
	return why
}

func commaList(ids []int) string {
	return strings.Trim(strings.ReplaceAll(fmt.Sprint(ids), " ", ","), "[]")
}

// Stop ends the recording. The target runs on.
func (r *Recording) Stop() { r.ending.because(Stopped) }

// Dump writes the samples that Options.KeepLast has kept so far.
func (r *Recording) Dump() {
	if r.filter != nil {
		r.filter.Dump()
	} else {
		r.file.Dump()
	}
}

// Done is closed once the file is complete and the probes are gone.
func (r *Recording) Done() <-chan struct{} { return r.done }

// Wait waits for Done. After an error the file still holds all that could be written.
func (r *Recording) Wait() (Stats, error) {
	<-r.done
	return r.Stats(), r.err
}

// Stats returns the figures so far.
func (r *Recording) Stats() Stats {
	c, file := r.sink.Counts(), r.file.Counts()
	s := Stats{
		Functions: c.Functions, Sites: c.Sites, Samples: file.Samples, Lost: c.Lost, Omitted: file.Omitted, Size: file.Size,
		RingSize: r.engine.BufferSize(), Reason: r.reason(), Engine: r.pick.name, Packed: file.Packed, LongestStop: c.LongestStop, Crashes: c.Crashes,
	}
	if r.filter != nil {
		counts := r.filter.Counts()
		s.Seen, s.LeftOut, s.Triggers = c.Samples, counts.LeftOut, counts.Triggers
	}
	select {
	case <-r.done:
		s.Elapsed, s.hints.CanPatch = r.elapsed, r.canPatch
		s.hints.Standard = c.Standard
		s.hints.ProbeTime = time.Duration(c.Samples+c.Lost+c.Omitted) * r.hitCost
	default:
	}
	return s
}

// Signal sends a signal to the command, if there is one.
func (r *Recording) Signal(s syscall.Signal) { r.target.Signal(s) }

// Exited is closed once the command has ended, and at once if there is none.
func (r *Recording) Exited() <-chan struct{} { return r.target.Exited() }

// ExitStatus waits for the command and returns its status, or 128+N if signal
// N ended it. It is 0 if there is no command.
func (r *Recording) ExitStatus() int { return r.target.ExitStatus() }
