// Package mixed is the patch engine with the uprobe engine beside it. That one records the kernel's
// events, switches and system calls, and the places of -e that have no room for a jump. It is started only if there are any.
package mixed

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
	"github.com/gouprobe/gouprobe/record/internal/patch"
	"github.com/gouprobe/gouprobe/record/internal/uprobe"
)

// Kind describes the engine.
var Kind = engine.Kind{Limits: patch.Kind.Limits, New: newEngine, Diagnose: patch.Kind.Diagnose}

// The patch engine measures its clock's rate between New and Open. A system call can follow an entry
// within 100 ns, so to keep the two in order, that must take this long.
const clockInterval = 50 * time.Millisecond

// Engine implements [engine.Engine].
type Engine struct {
	env     engine.Env
	patches engine.Engine
	made    time.Time // when patches was
	// probes returns the uprobe engine, which it makes at the first call.
	probes func() (*uprobe.Engine, error)
	// switches makes one that needs no privileges, and can have no sites.
	switches func() (*uprobe.Engine, error)

	mu      sync.Mutex     // guards running and failure
	running *uprobe.Engine // nil until it has been opened
	failure error          // why it could not be started for a late object
	// probeRingSize is 0 until then. It is read while an Attach may hold mu.
	probeRingSize atomic.Int64
}

func newEngine(env engine.Env) (engine.Engine, error) {
	env.Inbox = inbox.New(env.Sink)

	// The patch engine reads the kernel's rings until it has stopped, so these must be released after it.
	forProbes := env
	forProbes.Cleanup = new(cleanup.Stack)
	env.Cleanup.Push(forProbes.Cleanup.Run)

	patches, err := patch.Kind.New(env)
	if err != nil {
		return nil, err
	}
	probes := sync.OnceValues(func() (*uprobe.Engine, error) { return uprobe.Beside(forProbes) })
	switches := func() (*uprobe.Engine, error) { return uprobe.ForSwitches(forProbes), nil }
	return &Engine{env: env, patches: patches, made: time.Now(), probes: probes, switches: switches}, nil
}

// Open implements [engine.Engine].
func (e *Engine) Open(first engine.Initial) error {
	patched, probed := split(first.Sites)
	sampled := len(probed)+len(first.Kernel) > 0 || e.env.Syscalls
	if sampled {
		// The kernel's sideband has exact times, and covers the processes that cannot be patched too.
		e.env.Inbox.UseSideband()
	}
	if sampled || e.env.OffCPU {
		beside := e.probes
		// One engine has all the kernel's records. With -e, an object that joins later may need it for a uprobe.
		if !sampled && (!e.env.Events || uprobe.Allowed() != nil) {
			beside = e.switches
		}
		e.mu.Lock()
		err := e.open(beside, engine.Initial{Sites: probed, Kernel: first.Kernel})
		if e.mu.Unlock(); err != nil {
			return err
		}
		time.Sleep(clockInterval - time.Since(e.made))
	}
	first.Sites, first.Kernel = patched, nil
	return e.patches.Open(first)
}

// open gives the uprobe engine no Follower, so it never uses ptrace. The caller has the lock.
func (e *Engine) open(beside func() (*uprobe.Engine, error), first engine.Initial) error {
	probes, err := beside()
	if err != nil {
		return err
	}
	if err := probes.Open(first); err != nil {
		return err
	}
	e.running = probes
	e.probeRingSize.Store(probes.BufferSize())
	return nil
}

// Start implements [engine.Engine].
func (e *Engine) Start() (noWaiting string, err error) {
	if probes := e.opened(); probes != nil {
		if _, err := probes.Start(); err != nil {
			return "", err
		}
	}
	return e.patches.Start()
}

func (e *Engine) opened() *uprobe.Engine {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.running
}

// Attach implements [engine.Engine]. An object gets its patches even if it cannot have its uprobes.
func (e *Engine) Attach(planned []engine.Sites) error {
	patched, probed := split(planned)
	if len(probed) > 0 {
		if err := e.attachProbes(probed); err != nil {
			e.env.Sink.Warn(fmt.Sprintf("the places in %s that need uprobes are not traced: %s", names.Escape(probed[0].Path()), names.Escape(err.Error())))
		}
	}
	return e.patches.Attach(patched)
}

func (e *Engine) attachProbes(probed []engine.Sites) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.failure != nil:
		return e.failure
	case e.running != nil:
		return e.running.Attach(probed)
	}
	if e.failure = e.open(e.probes, engine.Initial{Sites: probed}); e.failure != nil {
		return e.failure
	}
	if _, e.failure = e.running.Start(); e.failure != nil {
		e.running = nil // only an engine that has started can be stopped
	}
	return e.failure
}

// Stop implements [engine.Engine]. The patch engine comes last, since it writes the records of both.
func (e *Engine) Stop() {
	if probes := e.opened(); probes != nil {
		probes.Stop()
	}
	e.patches.Stop()
}

// BufferSize implements [engine.Engine]. The kernel's rings take precedence, since it is they that drop samples.
func (e *Engine) BufferSize() int64 {
	if size := e.probeRingSize.Load(); size > 0 {
		return size
	}
	return e.patches.BufferSize()
}
