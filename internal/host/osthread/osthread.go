// Package osthread runs code on a thread that ends with it.
package osthread

import (
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Run runs f on a thread of its own, and returns once that thread is gone.
func Run(f func()) {
	finished := make(chan int)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine ends locked
		if tid := unix.Gettid(); tid != os.Getpid() {
			f()
			finished <- tid
			return
		}
		// This is the main thread, which Go never ends. While it is locked here, the next try gets
		// another thread.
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
