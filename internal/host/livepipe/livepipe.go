// Package livepipe serves the code that reads a recording in the very process that makes it.
package livepipe

import (
	"fmt"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// New returns a pipe that is large enough for the recorder to go on while the reader is busy.
func New() (r, w *os.File, err error) {
	const size = 1 << 20 // the most that an ordinary user may have
	if r, w, err = os.Pipe(); err == nil {
		_, _ = unix.FcntlInt(w.Fd(), unix.F_SETPIPE_SZ, size) // a small pipe only costs more switches
	}
	return r, w, err
}

// CatchPanic runs f, and turns a panic into an error that begins with prefix. The recorder
// must outlive a fault in the reader, in order to take its probes and patches out.
func CatchPanic(prefix string, f func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%s: %v; please report it", prefix, fault)
		}
	}()
	debug.SetPanicOnFault(true) // a mapped file may be cut short while it is read
	return f()
}
