package hold

import (
	"unsafe"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
)

// trigger signals one thread when it passes the loader's breakpoint.
type trigger struct {
	loader uint64
	event  *perf.Event // nil for a program without a loader
	signal unix.Signal
}

// sigSetXID is glibc's own signal, which its sigprocmask never blocks and its
// handler drops unless glibc sent it.
const sigSetXID = unix.Signal(33)

// harmlessSignal picks a signal that a thread will not block, if there is one.
// SIGURG is ignored by default. sigSetXID is fatal without its handler, which
// an exec removes; but only the main thread keeps its id through an exec.
func harmlessSignal(tid int) unix.Signal {
	status := procfs.ReadStatus(tid)
	if status.Int("Tgid") != tid && status.Bit("SigCgt", int(sigSetXID)-1) {
		return sigSetXID
	}
	return unix.SIGURG
}

// arm gives a thread its trigger. Where that fails the thread is not held, and
// its libraries are found a moment later through the kernel's mmap records.
func (t *Tracer) arm(tid int, newborn bool) {
	next := trigger{loader: t.hooks.Loader(tid), signal: harmlessSignal(tid)}
	if old, ok := t.triggers[tid]; ok && old.loader == next.loader && old.signal == next.signal {
		return
	}
	if next.loader != 0 {
		next.event = openTrigger(tid, next, newborn)
	}
	t.drop(tid)
	t.triggers[tid] = next
}

func openTrigger(tid int, tr trigger, newborn bool) *perf.Event {
	attr := &perf.Attr{Label: "loader", Type: perf.TracepointEvent, Config: tr.loader, Sample: 1}
	// With this flag, trace_uprobe_filter_add skips the slow search for places to put
	// the breakpoint. A new task has the breakpoint from its parent already.
	attr.Options.EnableOnExec = newborn
	event, err := perf.Open(attr, tid, perf.AnyCPU, nil)
	if err != nil {
		return nil
	}
	fd, _ := event.FD()
	owner := [2]int32{0 /* F_OWNER_TID */, int32(tid)}
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner)))
	// Without F_SETSIG the signal would be SIGIO, which kills.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(tr.signal)); err == nil && errno == 0 {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	}
	return event
}

// triggered reports whether the signal at which a thread has stopped is its trigger's.
func (t *Tracer) triggered(tid int, sig unix.Signal) bool {
	if sig != t.triggers[tid].signal {
		return false
	}
	const pollIn, siSigIO = 1, -5
	info, ok := ptrace.SignalOf(tid)
	// send_sigio_to_task turns POLL_IN into SI_SIGIO for signals with codes of their own.
	return ok && (info.Code == pollIn || info.Code == siSigIO)
}

func (t *Tracer) drop(tid int) {
	if event := t.triggers[tid].event; event != nil {
		_ = event.Close()
	}
	delete(t.triggers, tid)
}

func (t *Tracer) disarm() {
	// Disable all triggers first. Closing one can take a while, and no stopped thread is resumed meanwhile.
	for _, tr := range t.triggers {
		if tr.event != nil {
			_ = tr.event.Disable()
		}
	}
	// A thread that has just been signalled should not get that signal.
	t.hooks.Changed, t.hooks.Born = func(int) {}, func(int) {}
	t.hooks.Loader = func(int) uint64 { return 0 }
	for range 2 * len(t.triggers) {
		if !t.handler().Step() {
			break
		}
	}
	for _, tr := range t.triggers {
		if tr.event != nil {
			t.spent = append(t.spent, tr.event)
		}
	}
}
