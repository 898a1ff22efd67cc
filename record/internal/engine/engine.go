// Package engine is the seam between a recording and the way in which calls are caught.
//
// The recording finds the target, chooses functions and values, and owns the
// file. An engine turns each choice into sites, and their hits into records.
package engine

import (
	"time"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/record/internal/target"
)

// Kind is what is known of an engine before it has any privileges.
type Kind struct {
	// Limits are what it can fetch at one site.
	Limits fetch.Limits
	// New gets what takes privileges, so that their lack shows before any time is spent on planning.
	New func(Env) (Engine, error)
	// Diagnose checks, by trying them, the things that the engine needs.
	Diagnose func() []Finding
}

// Engine traces one target. Its methods are called in the order in which they
// stand here, but Plan and Attach also for each object that joins later.
// Whatever it acquires, it releases through Env.Cleanup.
type Engine interface {
	// Plan gives sites to a choice, and marks in it what can have none. It changes nothing else.
	Plan(Object) Sites
	// Open does all that may fail for the first sites, but takes no sample yet.
	// The old file is replaced only after it has succeeded.
	Open(Initial) error
	// Start begins to send records to the sink. It returns why threads that
	// load code will not wait for Follower.Waiting, or "" if they will.
	Start() (noWaiting string, err error)
	// Attach adds the sites of objects that have joined. They work when it returns.
	Attach([]Sites) error
	// Stop ends the tracing, and sends the last records and losses to the sink.
	Stop()
	// BufferSize returns the size of each buffer in which records wait, once Open has succeeded.
	BufferSize() int64
}

// Calibrated is an Engine that has measured what it costs on this machine.
type Calibrated interface {
	// HitCost estimates the mean time of a hit at the sites that were planned. It is called after Stop.
	HitCost() time.Duration
}

// Env is what an engine works with.
type Env struct {
	Options
	Target  *target.Target
	Sink    *sink.Sink
	Cleanup *cleanup.Stack
	// Inbox is set where two engines may share the recording. The uprobe engine then
	// writes its records to it, and the patch engine takes them from it.
	Inbox *inbox.Inbox
	// Cancelled returns an error once the user has given up on the start.
	Cancelled func() error
	// EndForWriter ends the recording because someone waits to write to a traced file.
	EndForWriter func()
}

// Options are the user's wishes that concern an engine. See record.Options.
type Options struct {
	Attach, Late, Pack string
	RingSize           int64
	DebugDirs          []string
	// Returns is the way to observe returns, unless AutoReturns is set.
	Returns     probetab.Returns
	AutoReturns bool
	// Stack is the sampling at every entry, unless AutoStack is set.
	Stack     fetch.Stack
	AutoStack bool

	Values    bool // arguments and results may be recorded
	OffCPU    bool // the threads' context switches are recorded
	Syscalls  bool // so are their system calls
	Events    bool // something is selected with -e
	UserSpace bool // something is selected outside the kernel
	KeepsLast bool // the sink drops old samples
	MidRun    bool // the entries of some open calls will not be in the recording
	Drop      bool // a patched thread drops the hits for which it has no room, and does not wait
	Live      bool // the output is a pipe
	Listing   bool // Sites.Explain also gives each patch as assembly
}

// The values of Options.Late.
const (
	LateHold  = "hold"
	LateWatch = "watch"
	LateOff   = "off"
)

// The values of Options.Pack.
const (
	PackAuto   = "auto"
	PackAlways = "always"
	PackNever  = "never"
)

// The values of Options.Attach.
const (
	AttachTracefs = "tracefs"
	AttachBPF     = "bpf"
)

// Object is a file to plan, with what is known of the processes that run it.
type Object struct {
	Choice *selection.Choice
	Image  *target.Image
	// UnknownProcesses says that traced processes may run it of which Image tells nothing.
	UnknownProcesses bool
}

// Sites is an engine's plan for one object. Only that engine can attach it.
type Sites interface {
	// Path returns the name of the object.
	Path() string
	// Len returns the number of sites.
	Len() int
	// Untimed returns the functions whose returns were wanted and cannot be observed.
	Untimed() []selection.Skip
	// Warnings returns what else the user must know. The text is safe to print.
	Warnings() []string
	// Explain says for each function how it is traced. The text is safe to print.
	Explain() []string
}

// Initial is what is known before the recording starts.
type Initial struct {
	Sites  []Sites
	Kernel []selection.KernelEvent
	// Follower is nil if no object can join later.
	Follower Follower
	// NoPtrace is why the target must not be traced with ptrace, or "".
	NoPtrace string
}

// Follower is told of code that the target loads or execs. It may call Plan and Attach.
type Follower interface {
	// Waiting says that a thread has changed the objects of its process, and waits until the call returns.
	Waiting(tid int)
	// Execed is like Waiting, for an engine that needs a new program's sites before its libraries are mapped.
	Execed(tid int)
	// Mapped says that a thread has mapped code and has run on. It must not block.
	Mapped(tid int, m procfs.Mapping)
}

// Finding is the result of one check of the machine, as in record.Finding.
type Finding struct {
	Topic, Found, Remedy string
	Fatal                bool
}
