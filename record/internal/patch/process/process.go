// Package process changes a stopped process in such a way that it runs on rightly if the recorder is killed at any moment.
//
// All that uses ptrace must be called on the one thread that is the tracer.
package process

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/host/ptrace"
	"github.com/gouprobe/gouprobe/record/internal/patch/seccomp"
)

// Stopped is an address space in which no thread runs.
type Stopped struct {
	Threads []*ptrace.Thread
	Memory  *os.File
	Regions procfs.Regions
	// Filters are those of all its threads. If they cannot be known, there is one that allows nothing.
	Filters seccomp.Filters

	frozen *ptrace.Frozen
}

// OpenMemory opens that of a thread, in which even code can be written.
func OpenMemory(tid int) (*os.File, error) { return os.OpenFile(procfs.Path(tid, "mem"), os.O_RDWR, 0) }

// Stop stops a process, and all others that share its memory. seen are the filters that it is known to have installed.
func Stop(pid int, seen seccomp.Filters, stopped func(time.Duration)) (s *Stopped, err error) {
	// While one thread does not stop, as in vfork or on a slow disk, the others should not wait long.
	const firstPatience, lastPatience = 25 * time.Millisecond, 2 * time.Second
	var frozen *ptrace.Frozen
	for patience := firstPatience; ; patience = patience * 3 / 2 {
		everyone := procfs.Processes()
		sharers := sharing(pid, everyone)
		list := func() []int {
			fresh := slices.DeleteFunc(procfs.Processes(), func(other int) bool { _, old := slices.BinarySearch(everyone, other); return old })
			return append([]int{pid}, sharing(pid, append(fresh, sharers...))...)
		}
		began := time.Now()
		if frozen, err = ptrace.Freeze(list, patience); !errors.Is(err, os.ErrDeadlineExceeded) || patience > lastPatience {
			break
		}
		stopped(time.Since(began))
		time.Sleep(patience / 2)
	}
	if err != nil {
		return nil, err
	}
	// A child may have execed just before it stopped.
	threads := slices.DeleteFunc(slices.Clone(frozen.Threads), func(t *ptrace.Thread) bool {
		differs, known := compareMemory(frozen.Threads[0].TID, t.TID)
		return known && differs
	})
	if s, err = Of(threads, seen); err != nil {
		stopped(frozen.Thaw())
		return nil, err
	}
	s.frozen = frozen
	if !s.Filters.Allow([]uint64{unix.SYS_RESTART_SYSCALL}) {
		for _, t := range s.Threads {
			t.AvoidRestartSyscall()
		}
	}
	return s, nil
}

// sharing returns those of some other processes that have the memory of one, as after vfork.
func sharing(pid int, others []int) (sharers []int) {
	tid, _ := procfs.LiveThread(pid)
	for _, other := range others {
		if differs, known := compareMemory(tid, other); known && !differs && other != pid {
			sharers = append(sharers, other)
		}
	}
	return sharers
}

func compareMemory(a, b int) (differs, known bool) {
	const kcmpVM = 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM)
	return order != 0, errno == 0
}

// Of describes an address space whose threads have all stopped.
func Of(threads []*ptrace.Thread, seen seccomp.Filters) (s *Stopped, err error) {
	s = &Stopped{Threads: threads}
	if s.Filters, err = seccomp.Of(threads, seen); err != nil {
		s.Filters = seccomp.Filters{nil}
	}
	if s.Regions, err = procfs.Memory(threads[0].TID); err == nil {
		s.Memory, err = OpenMemory(threads[0].TID)
	}
	return s, err
}

// Resume lets the threads go, and returns for how long [Stop] has held them.
func (s *Stopped) Resume() time.Duration {
	_ = s.Memory.Close()
	if s.frozen != nil {
		return s.frozen.Thaw()
	}
	for _, t := range s.Threads {
		t.Detach()
	}
	return 0
}
