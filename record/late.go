package record

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/hold"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// latecomers attaches to the objects that the target loads or execs later.
//
// There are two ways to hear of one. A [hold.Tracer] keeps the thread waiting,
// so nothing is missed. The kernel's mmap records come in any case, but the
// thread does not wait, and so the user is told that calls may be missing.
type latecomers struct {
	*Recording
	tracer *hold.Tracer
	noHold string // why there is no tracer

	attaching sync.Mutex // guards the catalog and all below
	closed    bool
	loaders   map[*objfile.File]uint64

	sightings *sightings
	quit      chan struct{}
	watcher   sync.WaitGroup
}

func newLatecomers(r *Recording) *latecomers {
	l := &latecomers{Recording: r, loaders: map[*objfile.File]uint64{}, sightings: newSightings(), quit: make(chan struct{})}
	r.drainer.mapped = l.sightings.add
	return l
}

// holdObstacle returns why the target must not be made to wait, or "".
func (r *Recording) holdObstacle() string {
	switch {
	case r.opts.Late != lateHold:
		return "--late " + r.opts.Late + " does not make the program wait"
	case !r.target.inherits():
		return "with -a and -t the program is not made to wait"
	case r.catalog.shunsPtrace != "":
		return r.catalog.shunsPtrace
	case !procfs.Capable(unix.CAP_SYS_PTRACE):
		// The kernel would ignore set-user-id bits under a tracer without it.
		return "making the program wait needs CAP_SYS_PTRACE"
	}
	return ""
}

// linkObstacle returns why the target's processes cannot all be given links, or nil.
func (r *Recording) linkObstacle() error {
	if r.target.all {
		return nil
	}
	why := r.holdObstacle()
	if r.late != nil {
		why = r.late.noHold
	}
	for _, pid := range r.target.processes() {
		if headless(pid) {
			return fmt.Errorf("a BPF link needs the main thread, and that of process %d has exited", pid)
		}
		if r.late == nil && procfs.ReadStatus(pid).Int("TracerPid") != 0 {
			why = fmt.Sprintf("process %d is under a debugger", pid)
		}
	}
	if why != "" {
		return fmt.Errorf("each new process would have to wait for its BPF links, but %s", why)
	}
	return nil
}

func (l *latecomers) start() {
	defer l.watcher.Go(l.watch)
	if l.noHold = l.holdObstacle(); l.noHold != "" {
		return
	}
	var err error
	l.tracer, err = hold.Start(l.target.processes(), hold.Hooks{
		Loader: l.loader, Changed: l.held, Exited: l.exited, Born: l.probes.linker.born,
	})
	if err != nil {
		l.noHold = err.Error()
		missed := "the first calls of libraries that it loads later"
		if l.probes.linker.active() {
			missed = "its children, and " + missed + ","
		}
		l.opts.Warn(l.noHold + ", so " + missed + " may be missed")
		return
	}
	if !l.target.launching() {
		l.heldAll()
	}
}

// heldAll catches up with what running processes loaded while the first probes were attached.
func (l *latecomers) heldAll() {
	for _, pid := range l.target.processes() {
		if tid, alive := procfs.LiveThread(pid); alive {
			l.held(tid)
		}
	}
}

func (l *latecomers) exited(tid int, status syscall.WaitStatus) {
	l.probes.linker.ended(tid)
	l.target.withProcess(func(p *launch.Process) {
		if tid == p.PID {
			p.Reaped(status)
		}
	})
}

// held is called while a thread waits.
func (l *latecomers) held(tid int) {
	l.attaching.Lock()
	defer l.attaching.Unlock()
	l.probes.linker.changed(tid)
	im, err := l.catalog.ofTask(tid, selection.Execed)
	if err != nil {
		return // it has been killed, or is a program that cannot be traced
	}
	if im.main != nil && im.main.Interp() != "" && len(im.objects) <= 2 {
		return // just after an exec; the loader stops again when it has the libraries
	}
	l.attach(im)
}

// attach attaches to what is new and selected in an image, and returns that.
func (l *latecomers) attach(im *image) []*selection.Set {
	sets, err := l.catalog.plan(im)
	if len(sets) > 0 && !l.closed {
		l.drainer.round() // brings the list of processes up to date
		a, attachErr := l.probes.define(sets)
		if attachErr == nil {
			attachErr = l.probes.open(a)
		}
		if attachErr == nil {
			attachErr = l.probes.enable(a)
		}
		err = errors.Join(err, attachErr)
	}
	if err != nil {
		l.drainer.warn("an object that was loaded later is not traced: " + names.Escape(err.Error()))
		return nil
	}
	return sets
}

// loader returns the tracepoint on the function that a task's loader calls at
// each change of its libraries.
func (l *latecomers) loader(tid int) uint64 {
	if l.target.launching() {
		return 0
	}
	l.attaching.Lock()
	defer l.attaching.Unlock()
	exe, err := l.catalog.openPath(procfs.Path(tid, "exe"))
	if err != nil {
		return 0
	}
	id, known := l.loaders[exe]
	if known {
		return id
	}
	f := exe // a static program can have dlopen too
	if exe.Interp() != "" {
		if f, err = l.catalog.openPath(procfs.Path(tid, "root") + exe.Interp()); err != nil {
			return 0
		}
	}
	if id, known = l.loaders[f]; !known {
		id = l.defineLoader(f)
	}
	l.loaders[exe], l.loaders[f] = id, id
	return id
}

func (l *latecomers) defineLoader(f *objfile.File) uint64 {
	symbol, ok := f.Lookup("_dl_debug_state")
	offset, inFile := f.Offset(symbol.Addr)
	if !ok || !inFile || !f.Executable(symbol.Addr) {
		return 0
	}
	probe := tracefs.Probe{Event: l.lease.NewEvent(), Place: tracefs.Through(f.OSFile()), Offset: offset}
	if l.lease.Add(probe) != nil {
		return 0
	}
	format, err := l.lease.Activate(probe.Event)
	if err != nil {
		return 0
	}
	return format.ID
}

// letGo stops all attaching, and ends the ptrace.
func (l *latecomers) letGo() {
	l.probes.linker.expectsHold.Store(false)
	if l.tracer != nil {
		l.tracer.Close()
	}
	l.attaching.Lock()
	l.closed = true
	l.attaching.Unlock()
	close(l.quit)
	l.watcher.Wait()
}

// finish reports what has never matched. That is an error if nothing at all was traced.
func (l *latecomers) finish() error {
	l.catchUp(l.sightings.take())
	for _, f := range l.catalog.overlooked() {
		l.opts.Warn(fmt.Sprintf("the command ran %[1]s, which is not traced; to trace it, add -x %[1]s", names.Escape(f.Path)))
	}
	problems := l.catalog.problems()
	if !l.catalog.found && l.drainer.out.stats().Samples == 0 {
		return errors.Join(problems...)
	}
	for _, err := range problems {
		l.opts.Warn(err.Error())
	}
	return nil
}
