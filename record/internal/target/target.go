// Package target knows the processes to trace: it starts the command, follows
// forks, tells when all have ended, and opens the objects that they map.
package target

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// EveryTask stands for all tasks, as in perf_event_open.
const EveryTask = -1

// Options name the target. They mean what the fields of record.Options do.
type Options struct {
	Command    []string
	Stdio      [3]*os.File
	User       string
	PIDs, TIDs []int
	All        bool
}

// Target is the tasks to trace, and the command. Its methods may be called from any goroutine.
type Target struct {
	All     bool            // all tasks are traced
	Command *launch.Command // or nil

	tids     []int // of -t
	pids     []int // of -p, or the processes of tids
	process  *launch.Process
	released bool

	exited chan struct{}
	status int

	mu      sync.Mutex
	waiting bool         // the command is the target, and has not been released
	tree    map[int]bool // the processes whose threads are traced
}

// New finds the target. It creates the command's process, which waits for [Target.Release].
func New(o Options, undo *cleanup.Stack) (_ *Target, err error) {
	t := &Target{All: o.All, tids: o.TIDs, exited: make(chan struct{}), tree: map[int]bool{}}
	for _, id := range slices.Concat(o.PIDs, o.TIDs) {
		pid := procfs.ReadStatus(id).Int("Tgid")
		switch {
		case id <= 0 || !procfs.Alive(pid):
			return nil, fmt.Errorf("there is no running process or thread %d", id)
		case pid == os.Getpid():
			return nil, fmt.Errorf("%d is the recorder itself", id)
		case !t.tree[pid]:
			t.tree[pid] = true
			t.pids = append(t.pids, pid)
		}
	}
	if len(o.Command) == 0 {
		close(t.exited)
		return t, nil
	}
	if t.Command, err = findCommand(o); err != nil {
		return nil, err
	}
	if t.process, err = launch.Prepare(*t.Command); err != nil {
		if t.Command.User != nil && errors.Is(err, unix.EPERM) {
			return nil, fmt.Errorf("%w; --user needs root", err)
		}
		return nil, err
	}
	undo.Push(func() {
		if !t.released {
			t.process.Abort()
		}
	})
	if t.waiting = !o.All && len(t.pids) == 0; t.waiting {
		t.tree[t.process.PID] = true
	}
	return t, nil
}

// Release lets the command run.
func (t *Target) Release() error {
	if t.process == nil {
		return nil
	}
	t.mu.Lock()
	t.waiting = false
	t.mu.Unlock()
	if err := t.process.Release(); err != nil {
		return err
	}
	t.released = true
	go func() {
		t.status = t.process.Wait()
		close(t.exited)
	}()
	return nil
}

// Signal sends a signal to the command, if there is one.
func (t *Target) Signal(s syscall.Signal) {
	if t.process != nil {
		t.process.Signal(s)
	}
}

// Reaped takes the status of a task from a ptracer in this process, which has collected it.
func (t *Target) Reaped(tid int, status syscall.WaitStatus) {
	if t.process != nil && tid == t.process.PID {
		t.process.Reaped(status)
	}
}

// Exited is closed once the command has ended, and at once if there is none.
func (t *Target) Exited() <-chan struct{} { return t.exited }

// ExitStatus waits for the command and returns its status.
func (t *Target) ExitStatus() int {
	<-t.exited
	return t.status
}

// Launching reports whether the target is a command that has yet to exec.
func (t *Target) Launching() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting
}

// Inherits reports whether new threads and children are traced too.
func (t *Target) Inherits() bool { return !t.All && len(t.tids) == 0 }

// Includes reports whether a thread of a traced process is to be traced.
func (t *Target) Includes(tid int) bool { return len(t.tids) == 0 || slices.Contains(t.tids, tid) }

// Tasks returns the tasks on which to open events now. beforeExec says that
// the one task has yet to exec the command.
func (t *Target) Tasks() (tids []int, beforeExec bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.All:
		return []int{EveryTask}, false
	case t.waiting:
		return []int{t.process.PID}, true
	case len(t.tids) > 0:
		return slices.Compact(slices.Sorted(slices.Values(t.tids))), false
	}
	for pid := range t.tree {
		tids = append(tids, procfs.Threads(pid)...)
	}
	return tids, false
}

// Running returns the processes that ran before the recording.
func (t *Target) Running() []int {
	if t.All {
		return procfs.Processes()
	}
	return t.pids
}

// Processes returns the traced processes that are known by id.
func (t *Target) Processes() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.tree))
}

// Adopt notes a process that a traced one has forked.
func (t *Target) Adopt(pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tree[pid] = true
}

// Prune forgets the processes that are gone, before their ids can be used again.
func (t *Target) Prune() {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.tree, func(pid int, _ bool) bool { return procfs.Gone(pid) })
}

// Ended returns a channel that is closed when there is nothing more to wait for.
func (t *Target) Ended(stop <-chan struct{}) <-chan struct{} {
	ended := make(chan struct{})
	var exited <-chan struct{}
	if t.process != nil {
		exited = t.exited
	}
	var tick <-chan time.Time
	if len(t.pids) > 0 {
		tick = time.Tick(50 * time.Millisecond)
	}
	go func() {
		defer close(ended)
		for {
			select {
			case <-stop:
				return
			case <-exited:
				return
			case <-tick:
				if !t.anyAlive() {
					return
				}
			}
		}
	}()
	return ended
}

func (t *Target) anyAlive() bool {
	if len(t.tids) > 0 {
		return slices.ContainsFunc(t.tids, func(tid int) bool { return procfs.ReadStatus(tid).Alive() })
	}
	return slices.ContainsFunc(t.pids, procfs.Alive)
}

// Survivors returns the descendants of the target that still run.
func (t *Target) Survivors() []int {
	return slices.DeleteFunc(t.Processes(), func(pid int) bool { return slices.Contains(t.pids, pid) || !procfs.Alive(pid) })
}
