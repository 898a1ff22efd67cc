// Package osthread runs code on a thread that ends with it.
package osthread

import (
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Run runs f on a thread of its own, and returns once that thread is gone. The thread has no children,
// so a tracer that waits there cannot collect a process that other code has started.
func Run(f func()) {
	finished := make(chan int)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine ends locked
		if tid := unix.Gettid(); tid != os.Getpid() && !hasChildren() {
			f()
			finished <- tid
			return
		}
		// Go never ends the main thread. While this one is locked here, the next try gets another.
		defer runtime.UnlockOSThread()
		Run(f)
		close(finished)
	}()
	if tid, ok := <-finished; ok {
		for unix.Tgkill(os.Getpid(), tid, 0) == nil {
			time.Sleep(20 * time.Microsecond)
		}
	}
}

// hasChildren reports whether the calling thread has started a process that has not been collected.
func hasChildren() bool {
	const justLook = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL | unix.WNOTHREAD
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), justLook, nil) == nil
}
