package osthread

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheThreadIsGoneAfterwards(t *testing.T) {
	for range 200 {
		tid := 0
		Run(func() { tid = unix.Gettid() })
		if err := unix.Tgkill(os.Getpid(), tid, 0); !errors.Is(err, unix.ESRCH) {
			t.Fatalf("thread %d: %v", tid, err)
		}
		if _, err := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/comm", tid)); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
			t.Fatalf("thread %d is still listed: %v", tid, err)
		}
	}
}

func TestThreadCollectsNoChildOfOtherCode(t *testing.T) {
	const threads = 8
	var children [threads]*exec.Cmd
	var started, done sync.WaitGroup
	started.Add(threads)
	for i := range children {
		done.Go(func() {
			runtime.LockOSThread() // until all have started, so that each child has another thread
			defer runtime.UnlockOSThread()
			children[i] = exec.Command("true")
			if err := children[i].Start(); err != nil {
				t.Error(err)
			}
			started.Done()
			started.Wait()
		})
	}
	done.Wait()
	for range 2 * threads {
		Run(func() { _, _ = unix.Wait4(-1, nil, unix.WNOTHREAD, nil) })
	}
	for _, child := range children {
		if err := child.Wait(); err != nil {
			t.Error(err)
		}
	}
}
