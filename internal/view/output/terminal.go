package output

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// Terminal describes where text is shown. The zero value stands for a file or a pipe.
type Terminal struct {
	Width int // in columns; 0 for no limit
	Color bool
}

// Describe returns what w can show.
func Describe(w io.Writer) Terminal {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return Terminal{}
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return Terminal{Width: cmp.Or(max(width, 0), 80), Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Style is a terminal's escape sequence.
type Style string

// The styles that the views use.
const (
	Plain  Style = ""
	Bold   Style = "\x1b[1m"
	Dim    Style = "\x1b[2m"
	Red    Style = "\x1b[31m"
	Green  Style = "\x1b[32m"
	Yellow Style = "\x1b[33m"
	Cyan   Style = "\x1b[36m"
	Reset  Style = "\x1b[m"
)

// Set appends the switch to a style, if t has colour.
func (t Terminal) Set(dst []byte, s Style) []byte {
	if !t.Color {
		return dst
	}
	return append(dst, s...)
}

// Page runs write with a writer that leads to w: through the user's pager, if w is a terminal.
func Page(w io.Writer, write func(io.Writer) error) error {
	command := pagerCommand()
	if command == "" || Describe(w).Width == 0 {
		return write(w)
	}
	pager := exec.Command("/bin/sh", "-c", command)
	pager.Stdout, pager.Stderr = w, os.Stderr
	// Quit on a short text, pass colours, and leave the text on the screen.
	pager.Env = append([]string{"LESS=FRX"}, os.Environ()...)
	pipe, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	if err := pager.Start(); err != nil {
		return write(w)
	}
	// Leave Ctrl-C to the pager. If gouprobe exited first, the pager and the shell would both use
	// the terminal.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	err = write(pipe)
	_ = pipe.Close()
	const notFound = 127 // the shell's status
	if exit, ok := errors.AsType[*exec.ExitError](pager.Wait()); ok && exit.ExitCode() == notFound {
		return fmt.Errorf("cannot run the pager %q; set PAGER or use --no-pager", command)
	}
	return err
}

func pagerCommand() string {
	if command, ok := os.LookupEnv("PAGER"); ok {
		return command
	}
	if _, err := exec.LookPath("less"); err != nil || os.Getenv("TERM") == "dumb" {
		return ""
	}
	return "less"
}

// IgnoreClosedPipe returns err, unless it only says that the reader has closed the pipe.
func IgnoreClosedPipe(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
