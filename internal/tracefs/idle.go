package tracefs

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/procfs"
)

// removeIdle removes events whose perf descriptors are all closed.
//
// The kernel checks only for an event's last uprobe whether the event is in use
// (unregister_trace_uprobe), and frees the others even while they are
// registered. So it must never be asked too early. A closed event stays in use
// for as long as a task that had inherited it is in the middle of its exit.
func (t *FS) removeIdle(events map[Event]*Definitions) error {
	if len(events) == 0 {
		return nil
	}
	if err := awaitExits(); err != nil {
		return err
	}
	var errs []error
	for e, d := range events {
		if state, _ := t.read(path.Join("events", e.Group, e.Name, "enable")); strings.HasPrefix(state, "1") {
			errs = append(errs, fmt.Errorf("cannot remove %s: someone has enabled it in tracefs", e))
		} else if err := d.Remove(e); !errors.Is(err, unix.ENOENT) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// exitPatience is how long the exits may take; freeing much memory is slow.
const exitPatience = 20 * time.Second

// awaitExits waits for the tasks that are exiting now to have let go of their events.
func awaitExits() error {
	var tasks []int
	for _, pid := range procfs.Processes() {
		tasks = append(tasks, procfs.Threads(pid)...)
	}
	for deadline := time.Now().Add(exitPatience); ; time.Sleep(time.Millisecond) {
		tasks = slices.DeleteFunc(tasks, func(tid int) bool { return !procfs.Exiting(tid) })
		if len(tasks) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("task %d is stuck in its exit, so the probes stay defined, and idle, until the next run", tasks[0])
		}
	}
}
