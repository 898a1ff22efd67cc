// Package patch is the engine that writes jumps into a started command. They lead to routines
// that store records in shared memory, and the recorder drains those.
//
// Three parts work side by side. The tracer follows threads with ptrace, and alone writes to their
// processes (tracer.go, exec.go, install.go). The drain reads the rings (drain.go, stream.go). A thread
// whose loader has changed the process's objects waits in a routine until they are patched (loader.go).
package patch

import (
	"fmt"
	"math/bits"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/patch/sites"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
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
	ringSize int
	clock    *clock.Clock
	objects  *objects
	command  *target.Image // nil if the command has nothing to trace

	// These are set by Open.
	drain  *drain
	tracer *tracer
}

func newEngine(env engine.Env) (engine.Engine, error) {
	tsc := clock.HasTSC()
	options := sites.Options{
		Returns: env.AutoReturns || env.Returns == probetab.ReturnsInsn,
		Stack:   env.Stack, AutoStack: env.AutoStack, MidRun: env.MidRun, Listing: env.Listing,
		TSC: tsc, ShadowStacks: procfs.OffersShadowStacks(),
	}
	if err := tryReadingMemory(); err != nil {
		options.NoPointers = err.Error()
	}
	ringSize := defaultRingSize
	if env.RingSize > 0 {
		ringSize = 1 << bits.Len(uint(max(env.RingSize, arena.MinRing)-1))
	}
	return &Engine{env: env, options: options, ringSize: ringSize, clock: clock.New(tsc), objects: newObjects(env, options)}, nil
}

// Plan implements [engine.Engine].
func (e *Engine) Plan(o engine.Object) engine.Sites {
	options := e.options
	for _, f := range o.Image.Objects {
		if e.objects.habitsOf(o.Image.Program().Code(f)).MaySandbox {
			options.NoPointers = names.Escape(f.Path) + " may install a seccomp filter, which could forbid reading it"
		}
	}
	if e.drain == nil && e.command == nil {
		e.command = o.Image
	}
	return sites.Place(o.Choice, options)
}

// Open implements [engine.Engine].
func (e *Engine) Open(first engine.Initial) error {
	pids := e.env.Target.Processes()
	if why := e.whyNotCommand(first.NoPtrace); why != "" {
		return fmt.Errorf("the patch engine cannot trace %s: %s; use --engine uprobe", names.Escape(e.env.Target.Command.Path), why)
	}
	if err := trySharedMemory(); err != nil {
		return err
	}
	if hit, ok := cost.OfHit(e.options.TSC); ok {
		e.env.Sink.Note(probetab.Note{Cost: &probetab.Cost{Emulated: hit.Nanoseconds()}})
	}
	e.clock.Adjust()
	out := output.New(e.env.Sink, output.Options{
		Pack: e.env.Pack, Live: e.env.Live, Stack: e.env.Stack, AutoStack: e.env.AutoStack, Values: e.env.Values,
		Kernel: e.env.Inbox,
	})
	e.drain = newDrain(out, e.clock, e.env.Stack.Chain, e.env.Sink.Warn)
	e.tracer = newTracer(e, first.Follower)
	e.env.Cleanup.Push(sync.OnceFunc(e.release))
	if err := e.tracer.start(pids[0]); err != nil {
		return err
	}
	return e.Attach(first.Sites)
}

// whyNotCommand returns why the command must not be patched, or "". Its own exec finds the rest.
func (e *Engine) whyNotCommand(noPtrace string) string {
	switch {
	case noPtrace != "":
		return noPtrace
	case losesPrivileges(e.env.Target.Command.Path):
		return errPrivileged.Error()
	case e.command != nil:
		for _, f := range e.command.Objects {
			if why := whyIntolerant(f.Path, e.objects.habitsOf(e.command.Program().Code(f)), e.options.TSC); why != "" {
				return why
			}
		}
	}
	return ""
}

// Start implements [engine.Engine].
func (e *Engine) Start() (noWaiting string, err error) {
	if err := e.env.Sink.Flush(); err != nil {
		return "", err
	}
	e.drain.start(e.tracer.serveLoader)
	return "", nil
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
func (e *Engine) Stop() {
	e.tracer.stop()
	e.drain.stop()
	e.tracer.loaders.Wait()
}

func (e *Engine) release() {
	e.Stop()
	e.tracer.closeArenas()
}

// BufferSize implements [engine.Engine].
func (e *Engine) BufferSize() int64 { return int64(e.ringSize) }
