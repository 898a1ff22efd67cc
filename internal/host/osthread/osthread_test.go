package osthread

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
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
