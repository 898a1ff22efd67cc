package tracefs

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// closerName is the argv[0] by which this program knows that it only has to hold descriptors and exit.
const closerName = "gouprobe:close"

func init() {
	if len(os.Args) == 1 && os.Args[0] == closerName {
		_, _ = io.Copy(io.Discard, os.Stdin)
		syscall.Exit(0)
	}
}

// closeAnchors closes the last descriptors of some events, in a way that SIGKILL cannot interrupt.
//
// That close takes the breakpoints out of the traced processes. If SIGKILL arrives
// meanwhile, get_user_pages fails, and uprobe_unregister leaves the rest there for
// good. No signal is pending for a process that is exiting. So the descriptors
// are handed to a process of their own, whose exit closes them.
func closeAnchors(anchors []*os.File) {
	if len(anchors) == 0 {
		return
	}
	closer := exec.Cmd{
		Path: "/proc/self/exe", Args: []string{closerName}, Env: []string{}, ExtraFiles: anchors,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	input, err := closer.StdinPipe()
	if err == nil {
		err = closer.Start()
	}
	// If it could not be started, these closes are the last.
	for _, anchor := range slices.Backward(anchors) {
		_ = anchor.Close() // nil after an error
	}
	if err == nil {
		_ = input.Close()
		_ = closer.Wait()
	}
}
