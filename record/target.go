package record

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// everyTask stands for all tasks in perf_event_open.
const everyTask = -1

// target is the tasks to trace, and the command.
type target struct {
	all     bool
	tids    []int // of -t
	pids    []int // of -p, or the processes of tids
	command *launch.Command
	process *launch.Process
	waiting bool // the command is the target, and has not been released

	exited chan struct{}
	status int

	mu   sync.Mutex
	tree map[int]bool // the processes whose threads are traced
}

func findTarget(o *Options) (*target, error) {
	t := &target{all: o.All, tids: o.TIDs, exited: make(chan struct{}), tree: map[int]bool{}}
	for _, id := range slices.Concat(o.PIDs, o.TIDs) {
		status := procfs.ReadStatus(id)
		pid := status.Int("Tgid")
		switch {
		case id <= 0 || !alive(pid):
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
	path, err := exec.LookPath(o.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		hint := ""
		if _, statErr := os.Stat(o.Command[0]); statErr == nil && errors.Is(err, exec.ErrNotFound) {
			hint = "; for the file in this folder, write ./ before its name"
		}
		return nil, fmt.Errorf("cannot run %q: %w%s", o.Command[0], errors.Unwrap(err), hint)
	}
	t.command = &launch.Command{Path: path, Args: o.Command, Stdio: [3]*os.File{o.Stdin, o.Stdout, o.Stderr}}
	t.command.User, t.command.Env, err = o.identity()
	t.waiting = !o.attaches()
	return t, err
}

// prepare creates the command's process.
func (t *target) prepare() (err error) {
	if t.command == nil {
		return nil
	}
	if t.process, err = launch.Prepare(*t.command); err != nil {
		if t.command.User != nil && errors.Is(err, unix.EPERM) {
			return fmt.Errorf("%w; --user needs root", err)
		}
		return err
	}
	if t.waiting {
		t.adopt(t.process.PID)
	}
	return nil
}

// release lets the command run.
func (t *target) release() error {
	if t.process == nil {
		return nil
	}
	t.mu.Lock()
	t.waiting = false
	t.mu.Unlock()
	if err := t.process.Release(); err != nil {
		return err
	}
	go func() {
		t.status = t.process.Wait()
		close(t.exited)
	}()
	return nil
}

func (t *target) abort() { t.withProcess((*launch.Process).Abort) }

func (t *target) withProcess(f func(*launch.Process)) {
	if t.process != nil {
		f(t.process)
	}
}

// launching reports whether the target is a command that has yet to exec.
func (t *target) launching() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting
}

// inherits reports whether new threads and children are traced too.
func (t *target) inherits() bool { return !t.all && len(t.tids) == 0 }

// tasks returns the tasks on which to open events now. beforeExec says that
// the one task has yet to exec the command.
func (t *target) tasks() (tids []int, beforeExec bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.all:
		return []int{everyTask}, false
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

// running returns the processes that ran before the recording.
func (t *target) running() []int {
	if t.all {
		return procfs.Processes()
	}
	return t.pids
}

// processes returns the traced processes that are known by id.
func (t *target) processes() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.tree))
}

// adopt notes a process that a traced one has forked.
func (t *target) adopt(pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tree[pid] = true
}

// prune forgets the processes that are gone, before their ids can be used again.
func (t *target) prune() {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.tree, func(pid int, _ bool) bool { return gone(pid) })
}

func gone(pid int) bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

// ended returns a channel that is closed when there is nothing more to wait for.
func (t *target) ended(stop <-chan struct{}) <-chan struct{} {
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

func (t *target) anyAlive() bool {
	if len(t.tids) > 0 {
		return slices.ContainsFunc(t.tids, func(tid int) bool { return procfs.ReadStatus(tid).Alive() })
	}
	return slices.ContainsFunc(t.pids, alive)
}

// survivors returns the descendants of the target that still run.
func (t *target) survivors() []int {
	return slices.DeleteFunc(t.processes(), func(pid int) bool { return slices.Contains(t.pids, pid) || !alive(pid) })
}

func alive(pid int) bool {
	_, ok := procfs.LiveThread(pid)
	return ok
}
