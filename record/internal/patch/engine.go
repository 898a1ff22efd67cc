// Package patch is the engine that writes jumps into processes. They lead to routines
// that store records in shared memory, and the recorder drains those.
//
// The recorder uses ptrace only for moments: to patch a running process (attach.go) or a new program
// (exec.go), and to restore the code (detach.go). The tracer's thread does that (tracer.go). The drain reads
// the records (drain.go, stream.go), and learns from them of threads and children (tasks.go). A thread
// that loads a library or execs waits in a routine until it has been served (requests.go).
package patch

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/patch/clock"
	"github.com/gouprobe/gouprobe/record/internal/patch/cost"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// Kind describes the engine.
var Kind = engine.Kind{Limits: stub.Limits, New: newEngine, Diagnose: diagnose}

const defaultRingSize = 4 << 20

// Engine implements [engine.Engine].
type Engine struct {
	env      engine.Env
	options  sites.Options
	ringSize int // the most bytes of a thread's records that wait for the drain
	clock    *clock.Clock
	objects  *objects
	command  *target.Image // nil if the command has nothing to trace
	warned   sync.Map

	// These are set by Open.
	follower engine.Follower // or nil
	drain    *drain
	tracer   *tracer
	stop     func()
}

func newEngine(env engine.Env) (engine.Engine, error) {
	tsc := clock.HasTSC()
	options := sites.Options{
		Returns: env.AutoReturns || env.Returns == probetab.ReturnsInsn,
		Stack:   env.Stack, AutoStack: env.AutoStack, MidRun: env.MidRun || env.Drop, DropsOld: env.KeepsLast, Listing: env.Listing,
		TSC: tsc, FSBase: allowsFSBase(), ShadowStacks: procfs.OffersShadowStacks(),
	}
	if err := tryReadingMemory(); err != nil {
		options.NoPointers = err.Error()
	}
	ringSize := max(int(cmp.Or(env.RingSize, defaultRingSize)), 2*stub.ChunkSize) &^ (stub.ChunkSize - 1)
	e := &Engine{env: env, options: options, ringSize: ringSize, clock: clock.New(tsc), objects: newObjects(env, options)}
	return e, e.checkRunning()
}

// allowsFSBase reports whether the kernel lets programs use rdfsbase.
func allowsFSBase() bool {
	const hwcap2, fsgsbase = 26, 1 << 1
	vector, _ := unix.Auxv()
	return slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == hwcap2 && entry[1]&fsgsbase != 0 })
}

// warn tells of something that the recording lacks, once.
func (e *Engine) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, again := e.warned.LoadOrStore(text, true); !again {
		e.env.Sink.Warn(text)
	}
}

// Plan implements [engine.Engine].
func (e *Engine) Plan(o engine.Object) engine.Sites {
	options := e.options
	options.Libraries = o.Image.Libraries()
	for _, f := range o.Image.Objects {
		if e.objects.habitsOf(o.Image.Program().Code(f)).MaySandbox {
			options.NoPointers = names.Escape(f.Path) + " may install a seccomp filter, which could forbid reading it"
		}
	}
	if e.drain == nil {
		if e.command == nil {
			e.command = o.Image
		}
		for _, pid := range e.env.Target.Running() {
			o.Choice.Code.Alter(target.Breakpoints(o.Choice.File, pid))
		}
	}
	return sites.Place(o.Choice, options)
}

// Open implements [engine.Engine].
func (e *Engine) Open(first engine.Initial) error {
	if err := e.checkCommand(); err != nil {
		return err
	}
	if err := trySharedMemory(); err != nil {
		return err
	}
	if hit, ok := cost.OfHit(e.options.TSC); ok {
		e.env.Sink.Note(probetab.Note{Cost: &probetab.Cost{Emulated: hit.Nanoseconds()}})
	}
	e.planWatches(first.Sites)
	e.clock.Adjust()
	out := output.New(e.env.Sink, output.Options{
		Pack: e.env.Pack, Live: e.env.Live, Stack: e.env.Stack, AutoStack: e.env.AutoStack, Values: e.env.Values,
		Kernel: e.env.Inbox,
	})
	e.follower, e.drain, e.tracer = first.Follower, newDrain(e, out), newTracer(e)
	e.stop = sync.OnceFunc(e.detach)
	e.env.Cleanup.Push(e.stop)
	if err := e.tracer.start(); err != nil {
		return err
	}
	if err := e.Attach(first.Sites); err != nil {
		return err
	}
	return e.checkRunningCode()
}

// planWatches begins to plan the hooks of the command's system libraries, but for those that have sites.
// It does that beside the writing of the probe table.
func (e *Engine) planWatches(planned []engine.Sites) {
	if !e.env.Target.Launching() || e.command == nil {
		return
	}
	var paths []string
	for _, f := range e.command.Objects {
		if selection.System(f.Path) && !slices.ContainsFunc(planned, func(s engine.Sites) bool { return s.Path() == f.Path }) {
			paths = append(paths, f.Path)
		}
	}
	var planning sync.WaitGroup
	planning.Go(func() {
		for _, path := range paths {
			e.objects.planWatch(path)
		}
	})
	e.env.Cleanup.Push(planning.Wait) // before the files are closed
}

// checkCommand returns why the command must not be patched. Its own exec finds the rest.
func (e *Engine) checkCommand() error {
	if !e.env.Target.Launching() {
		return nil
	}
	why := ""
	if losesPrivileges(e.env.Target.Command.Path) {
		why = errPrivileged.Error()
	} else if e.command != nil {
		for _, f := range e.command.Objects {
			why = cmp.Or(why, whyUnpatchable(f.Path, e.objects.habitsOf(e.command.Program().Code(f)), e.options.TSC))
		}
	}
	if why != "" {
		return fmt.Errorf("the patch engine cannot trace %s: %s; use --engine uprobe", names.Escape(e.env.Target.Command.Path), why)
	}
	return nil
}

// Start implements [engine.Engine].
func (e *Engine) Start() (noWaiting string, err error) {
	if err := e.env.Sink.Flush(); err != nil {
		return "", err
	}
	e.drain.start()
	return "", e.attachAll()
}

// Attach implements [engine.Engine]. A process gets the patches when it has mapped the object.
func (e *Engine) Attach(planned []engine.Sites) error {
	for _, s := range planned {
		set := s.(*sites.Set)
		e.drain.addTable(&set.Table)
		e.objects.add(set)
	}
	return nil
}

// Stop implements [engine.Engine].
func (e *Engine) Stop() { e.stop() }

// BufferSize implements [engine.Engine].
func (e *Engine) BufferSize() int64 { return int64(e.ringSize) }
