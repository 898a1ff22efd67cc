package console

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// screen shares standard error with the traced program.
type screen struct {
	mu       sync.Mutex
	w        io.Writer
	terminal *os.File // nil if w is none
	column   int      // where the live line starts, or 0
}

func newScreen(w io.Writer) *screen {
	s := &screen{w: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		s.terminal = f
	}
	return s
}

func (s *screen) say(text string) {
	s.status("")
	s.mu.Lock()
	defer s.mu.Unlock()
	Say(s.w, text)
}

// status replaces the live line. It stands at the right edge and leaves the
// cursor where it was, so that the program's prompts stay readable.
func (s *screen) status(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.column > 0 {
		_, _ = fmt.Fprintf(s.w, "\x1b7\x1b[%dG\x1b[K\x1b8", s.column)
		s.column = 0
	}
	if text == "" {
		return
	}
	// A program that has taken the terminal out of line mode draws the screen itself.
	mode, err := unix.IoctlGetTermios(int(s.terminal.Fd()), unix.TCGETS)
	if err != nil || mode.Lflag&unix.ICANON == 0 || inBackground(s.terminal) {
		return
	}
	width, _, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || width == 0 {
		width = 80
	}
	if width > len(text) {
		s.column = width - len(text)
		_, _ = fmt.Fprintf(s.w, "\x1b7\x1b[%dG%s\x1b8", s.column, text)
	}
}

func inBackground(terminal *os.File) bool {
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) != unix.Getpgrp()
}

// getsKeyboardSignals reports whether keys such as Ctrl-C signal this process's group.
func getsKeyboardSignals() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	return !inBackground(tty)
}
