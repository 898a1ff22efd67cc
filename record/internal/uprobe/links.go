package uprobe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/bpfprobe"
)

// everyProcess stands for all processes in a link.
const everyProcess = 0

// linker attaches the events that are BPF programs.
//
// A link serves one process, and is not inherited. One for all processes would
// slow down untraced ones that run the same file. So each new process is held at its
// birth, and gets links of its own.
type linker struct {
	warn func(string)
	// expectsHold is set while a process that is not held would go without links.
	expectsHold atomic.Bool

	mu     sync.Mutex
	loaded []*bpfprobe.Event
	events []*bpfprobe.Event // those of loaded that are to be linked by now
	linked map[int]*linkedProcess
	spent  []io.Closer // those of processes that have ended

	closing sync.WaitGroup
}

func newLinker(warn func(string)) *linker {
	return &linker{warn: warn, linked: map[int]*linkedProcess{}}
}

type linkedProcess struct {
	events int // how many of them it has
	links  []io.Closer
}

func (l *linker) load(format *tracepoint.Format, probes []tracefs.Probe) (*bpfprobe.Event, error) {
	e, err := bpfprobe.Load(format, probes)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.loaded = append(l.loaded, e)
	}
	return e, err
}

// cover adds events and processes, and links each to each.
func (l *linker) cover(events []*bpfprobe.Event, pids []int) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events = append(l.events, events...); len(events) == 0 {
		return nil
	}
	l.expectsHold.Store(true)
	for _, pid := range pids {
		if l.linked[pid] == nil && (pid == everyProcess || procfs.Alive(pid)) {
			l.linked[pid] = &linkedProcess{}
		}
	}
	for pid := range l.linked {
		err = errors.Join(err, l.link(pid))
	}
	return err
}

func (l *linker) link(pid int) error {
	p := l.linked[pid]
	for ; p.events < len(l.events); p.events++ {
		links, err := l.events[p.events].Attach(pid)
		if p.links = append(p.links, links...); errors.Is(err, os.ErrNotExist) {
			return nil // it has been killed
		} else if err != nil {
			p.events = len(l.events)
			return err
		}
	}
	return nil
}

// forked is told of each process that the kernel reports, by the drainer, which must not wait for a link.
func (l *linker) forked(pid int) {
	if !l.expectsHold.Load() {
		return
	}
	if status := procfs.ReadStatus(pid); status.Alive() && status.Int("TracerPid") == 0 && l.expectsHold.Load() {
		l.warn(fmt.Sprintf("process %d could not be held at its birth, and is not traced; use --attach tracefs", pid))
	}
}

// born gives links to a process that waits, and has a new main thread.
func (l *linker) born(pid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.linked[pid]; old != nil {
		closeLinks(old.links) // those of a replaced main thread would sample beside the new ones
	}
	l.linked[pid] = &linkedProcess{}
	if err := l.link(pid); err != nil {
		l.warn(fmt.Sprintf("process %d is not traced whole: %v; use --attach tracefs", pid, err))
	}
}

// ended lets go of the links of a task, if it was a process. Each hit pays for all links that remain.
func (l *linker) ended(pid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.linked[pid]
	if p == nil {
		return
	}
	delete(l.linked, pid)
	if l.spent = append(l.spent, p.links...); len(l.spent) == 0 || l.anyLacksMainThread() {
		return
	}
	spent := l.spent
	l.spent = nil
	l.closing.Go(func() { closeLinks(spent) })
}

// anyLacksMainThread reports whether a linked process lives on without its main thread.
// uprobe_multi_link_filter then no longer recognises the process's memory. So the kernel leaves
// out the breakpoints of new mappings, and removes the others when any link is closed.
func (l *linker) anyLacksMainThread() bool {
	for pid := range l.linked {
		if lacksMainThread(pid) {
			return true
		}
	}
	return false
}

func lacksMainThread(pid int) bool {
	tid, alive := procfs.LiveThread(pid)
	return alive && tid != pid
}

// changed is told that a thread has changed the libraries of its process.
func (l *linker) changed(tid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.events) == 0 {
		return
	}
	if pid := procfs.ReadStatus(tid).Int("Tgid"); lacksMainThread(pid) {
		l.warn(fmt.Sprintf("the main thread of process %d has exited, so libraries that it loads now may not be traced; use --attach tracefs", pid))
	}
}

// active reports whether any event is attached by links, or will be.
func (l *linker) active() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.loaded) > 0
}

func (l *linker) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	links := l.spent
	for _, p := range l.linked {
		links = append(links, p.links...)
	}
	closeLinks(links)
	l.closing.Wait()
	for _, e := range l.loaded {
		e.Close()
	}
}

// closeLinks closes the links in parallel, since each close waits for a grace period (uprobe_unregister_sync).
func closeLinks(links []io.Closer) {
	var closing sync.WaitGroup
	for _, link := range links {
		closing.Go(func() { _ = link.Close() })
	}
	closing.Wait()
}
