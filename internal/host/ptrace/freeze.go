package ptrace

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// Frozen is all the threads of some processes, stopped.
type Frozen struct {
	Threads []*Thread
	began   time.Time
}

// Seize makes the calling thread the tracer of another, with some options. It may be that already.
func Seize(tid int, options uintptr) error {
	err := Request(unix.PTRACE_SEIZE, tid, options|unix.PTRACE_O_TRACESYSGOOD)
	if errors.Is(err, unix.EPERM) {
		switch status := procfs.ReadStatus(tid); {
		case !status.Alive():
			return unix.ESRCH
		case status.Int("TracerPid") == unix.Gettid():
			return nil
		}
	}
	return err
}

// Freeze stops all threads of the processes that list returns. It calls that again until no new thread shows.
//
// If it fails, or a thread takes longer than patience, all run on. One that stops later is still the caller's tracee.
func Freeze(list func() (pids []int), patience time.Duration) (*Frozen, error) {
	f := &Frozen{began: time.Now()}
	stopped := map[int]bool{}
	for {
		var fresh []int
		for _, pid := range list() {
			fresh = append(fresh, slices.DeleteFunc(procfs.Threads(pid), func(tid int) bool { return stopped[tid] })...)
		}
		fresh, err := f.interrupt(fresh)
		for _, tid := range fresh {
			t := new(Thread)
			var failed error
			if t.Stop, failed = await(tid, f.began.Add(patience)); failed == nil {
				if t.Event == unix.PTRACE_EVENT_EXEC {
					Collect(tid) // see Handler.Step
				}
				failed = unix.PtraceGetRegs(tid, &t.Regs)
			}
			if failed == nil {
				t.hideInterruption()
				f.Threads, stopped[tid] = append(f.Threads, t), true
			} else if !errors.Is(failed, unix.ESRCH) {
				err = fmt.Errorf("thread %d does not stop: %w", tid, failed)
			}
		}
		if err == nil && len(fresh) == 0 && len(f.Threads) == 0 {
			err = unix.ESRCH
		}
		if err != nil {
			f.Thaw()
			return nil, err
		} else if len(fresh) == 0 {
			return f, nil
		}
	}
}

// interrupt asks threads to stop, and returns those that will.
func (f *Frozen) interrupt(tids []int) (asked []int, err error) {
	// PTRACE_SEIZE waits for an exec, and that for its tracer to reap the other threads (de_thread).
	others := slices.Clone(tids)
	for _, t := range f.Threads {
		others = append(others, t.TID)
	}
	done := make(chan struct{})
	var reaper sync.WaitGroup
	defer reaper.Wait()
	defer close(done)
	reaper.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; reapThreads(others) {
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})

	for _, tid := range tids {
		if err = Seize(tid, 0); err == nil {
			_ = Request(unix.PTRACE_INTERRUPT, tid, 0)
			asked = append(asked, tid)
		} else if !errors.Is(err, unix.ESRCH) {
			return asked, err
		}
	}
	return asked, nil
}

// reapThreads collects those that have ended, but for main threads, whose status others wait for.
func reapThreads(tids []int) {
	for _, tid := range tids {
		if status := procfs.ReadStatus(tid); !status.Alive() && status.Int("Tgid") != tid {
			_, _ = unix.Wait4(tid, nil, unix.WALL|unix.WNOHANG, nil)
		}
	}
}

// Release detaches from one of the caller's tracees, which is running.
func Release(tid int) {
	if Request(unix.PTRACE_INTERRUPT, tid, 0) != nil {
		return
	}
	// A stop that takes longer, or is at an exec, is left to the caller's [Handler].
	if s, err := await(tid, time.Now().Add(time.Second)); err == nil && s.Event != unix.PTRACE_EVENT_EXEC {
		s.Detach()
	}
}

// Thaw lets the threads go, and returns how long the first has been stopped.
func (f *Frozen) Thaw() time.Duration {
	for _, t := range f.Threads {
		t.Detach()
	}
	f.Threads = nil
	return time.Since(f.began)
}
