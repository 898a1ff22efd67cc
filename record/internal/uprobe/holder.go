package uprobe

import (
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/hold"
)

// holder makes the target's threads wait where they need probes first: after
// they have loaded code and, where events are BPF links, at a process's birth.
type holder struct {
	env       engine.Env
	group     *tracefs.PrivateGroup
	linker    *linker
	follower  engine.Follower // or nil
	attaching *sync.Mutex     // the session's

	whyNot  string // why no thread can be held, or ""
	started bool
	tracer  *hold.Tracer
	// loaders has the tracepoint for each program and loader by device and inode, or 0.
	loaders map[[2]uint64]uint64
	files   []*objfile.File // kept open, so that their inode numbers cannot pass to others
}

func newHolder(env engine.Env, group *tracefs.PrivateGroup, links *linker, first engine.Initial, attaching *sync.Mutex) *holder {
	return &holder{
		env: env, group: group, linker: links, follower: first.Follower, attaching: attaching,
		whyNot: whyNoHolding(env, first.NoPtrace), loaders: map[[2]uint64]uint64{},
	}
}

// whyNoHolding returns why the target must not be made to wait, or "".
func whyNoHolding(env engine.Env, noPtrace string) string {
	switch {
	case env.Late != engine.LateHold:
		return "--late " + env.Late + " does not make the program wait"
	case !env.Target.Inherits():
		return "with -a and -t the program is not made to wait"
	case noPtrace != "":
		return noPtrace
	case !procfs.Capable(unix.CAP_SYS_PTRACE):
		// Under a tracer without it, cap_bprm_creds_from_file would ignore set-user-id bits.
		return "making the program wait needs CAP_SYS_PTRACE"
	}
	return ""
}

// whyNoLinks returns why the target's processes cannot all be given links, or nil.
func (h *holder) whyNoLinks() error {
	if h.env.Target.All {
		return nil
	}
	why := h.whyNot
	for _, pid := range h.env.Target.Processes() {
		if lacksMainThread(pid) {
			return fmt.Errorf("a BPF link needs the main thread, and that of process %d has exited", pid)
		}
		if !h.started && procfs.ReadStatus(pid).Int("TracerPid") != 0 {
			why = fmt.Sprintf("process %d is under a debugger", pid)
		}
	}
	if why != "" {
		return fmt.Errorf("each new process would have to wait for its BPF links, but %s", why)
	}
	return nil
}

// start begins to hold threads, if there is a need. It returns why it cannot, or "".
func (h *holder) start() string {
	h.started = true
	if h.whyNot != "" || h.follower == nil && !h.linker.active() {
		return h.whyNot
	}
	var err error
	h.tracer, err = hold.Start(h.env.Target.Processes(), hold.Hooks{Loader: h.loader, Changed: h.changed, Exited: h.exited, Born: h.linker.born})
	if err != nil {
		h.whyNot = err.Error()
		missed := "the first calls of libraries that it loads later"
		if h.linker.active() {
			missed = "its children, and " + missed + ","
		}
		h.env.Sink.Advise(h.whyNot + ", so " + missed + " may be missed")
	}
	return h.whyNot
}

// stop ends the ptrace. It may be called again.
func (h *holder) stop() {
	h.linker.expectsHold.Store(false)
	if h.tracer != nil {
		h.tracer.Close()
	}
	for _, f := range h.files {
		_ = f.Close()
	}
	h.tracer, h.files = nil, nil
}

func (h *holder) changed(tid int) {
	if h.linker.changed(tid); h.follower != nil {
		h.follower.Waiting(tid)
	}
}

func (h *holder) exited(tid int, status syscall.WaitStatus) {
	h.linker.ended(tid)
	h.env.Target.Reaped(tid, status)
}

// loader returns the tracepoint on the function that a task's loader calls at
// each change of its libraries, or 0.
func (h *holder) loader(tid int) uint64 {
	if h.env.Target.Launching() {
		return 0
	}
	return h.oncePerFile(procfs.Path(tid, "exe"), func(exe *objfile.File) uint64 {
		if exe.Interp() == "" {
			return h.defineLoader(exe) // a static program can have dlopen too
		}
		return h.oncePerFile(procfs.Path(tid, "root")+exe.Interp(), h.defineLoader)
	})
}

// oncePerFile returns what find gives for the object at path, and remembers it.
func (h *holder) oncePerFile(path string, find func(*objfile.File) uint64) uint64 {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return 0
	}
	key := [2]uint64{st.Dev, st.Ino}
	if id, known := h.loaders[key]; known {
		return id
	}
	f, err := objfile.OpenWith(path, objfile.Options{DebugDirs: h.env.DebugDirs, Debuginfod: true})
	if err != nil {
		return 0
	}
	h.files = append(h.files, f)
	h.loaders[key] = find(f)
	return h.loaders[key]
}

func (h *holder) defineLoader(f *objfile.File) uint64 {
	symbol, ok := f.Lookup("_dl_debug_state")
	offset, inFile := f.Offset(symbol.Addr)
	if !ok || !inFile || !f.Executable(symbol.Addr) {
		return 0
	}
	h.attaching.Lock()
	defer h.attaching.Unlock()
	probe := tracefs.Probe{Event: h.group.NewEvent(), Place: tracefs.Through(f.OSFile()), Offset: offset}
	if h.group.Add(probe) != nil {
		return 0
	}
	format, err := h.group.Activate(probe.Event)
	if err != nil {
		return 0
	}
	return format.ID
}
