package launch

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// stubName is the argv[0] by which this program knows that it is the stub.
const stubName = "gouprobe:launch"

// Go cannot fork without exec, yet events must be opened on the command's
// process before its exec. So the process first runs this program again, as a
// stub that waits. It does that in init, which is on the main thread, so the
// command keeps the thread id on which the events were opened.
func init() {
	if len(os.Args) > 4 && os.Args[0] == stubName {
		stub(os.Args[1], os.Args[2], os.Args[3], os.Args[4:])
	}
}

// ignoredAtStart is read before anyone installs a handler. Go keeps an
// inherited SIG_IGN for these two signals only.
var ignoredAtStart = func() (signals []byte) {
	for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signals = append(signals, '0'+byte(s))
		}
	}
	return signals
}()

func stub(control, ignored, path string, argv []string) {
	fd, _ := strconv.Atoi(control)
	syscall.CloseOnExec(fd)
	for _, s := range []byte(ignored) {
		signal.Ignore(syscall.Signal(s - '0'))
	}
	if _, ok := receive(fd); ok {
		errno, _ := syscall.Exec(path, argv, os.Environ()).(syscall.Errno) //nolint:errorlint // Exec returns a bare errno
		_, _ = syscall.Write(fd, []byte{byte(errno)})
	}
	syscall.Exit(127)
}

// receive reads one byte; ok is false once the other end is closed.
func receive(fd int) (b byte, ok bool) {
	var buf [1]byte
	for {
		if n, err := syscall.Read(fd, buf[:]); err != syscall.EINTR { //nolint:errorlint // a bare errno
			return buf[0], n == 1
		}
	}
}
