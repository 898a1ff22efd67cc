package console

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// The escape sequences of a VT100 that a pane needs.
const (
	saveCursor    = "\x1b7" // and the colours
	restoreCursor = "\x1b8"
	nextLine      = "\x1bD" // in the same column; at the bottom it scrolls
	scrollAll     = "\x1b[r"
	eraseBelow    = "\x1b[J"
	eraseLine     = "\x1b[2K"
	plainText     = "\x1b[m"
	wrapOff       = "\x1b[?7l"
	wrapOn        = "\x1b[?7h"
)

// pane is the bottom lines of a terminal. The lines above it scroll as usual, and have the cursor. So the traced
// command keeps the terminal, and nothing that it prints is drawn over. Each change is a single write,
// which the kernel does not interleave with the command's.
type pane struct {
	terminal *os.File
	shown    paneSize // zero while it is hidden
}

type paneSize struct {
	width, height int // of the terminal
	lines         int // of the pane
}

// terminalSize returns the size of the terminal, or the usual one if it has none.
func terminalSize(terminal *os.File) (width, height int) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// draw replaces the contents of the pane. It must leave at least two lines of the terminal.
func (p *pane) draw(size paneSize, lines []string) error {
	var b strings.Builder
	if size != p.shown {
		if p.shown != (paneSize{}) {
			b.WriteString(giveBack)
		}
		fmt.Fprintf(&b, "%s\x1b[%dA", strings.Repeat(nextLine, size.lines), size.lines)
	}
	above := size.height - size.lines
	fmt.Fprintf(&b, "%s\x1b[1;%dr%s%s", saveCursor, above, plainText, wrapOff)
	for i := range size.lines {
		if fmt.Fprintf(&b, "\x1b[%dH%s", above+1+i, eraseLine); i < len(lines) {
			b.WriteString(lines[i])
		}
	}
	p.shown = size
	_, err := p.terminal.WriteString(b.String() + wrapOn + restoreCursor)
	return err
}

const giveBack = saveCursor + scrollAll + restoreCursor + eraseBelow

// hide erases the pane, and lets the whole terminal scroll again.
func (p *pane) hide() {
	if p.shown != (paneSize{}) {
		p.shown = paneSize{}
		_, _ = p.terminal.WriteString(giveBack)
	}
}

// keyboard reads single keys from the controlling terminal. Ctrl-C and its like still send signals.
// A nil keyboard has no keys.
type keyboard struct {
	tty   int
	saved *unix.Termios // nil while the terminal is as it was found
}

// openKeyboard returns nil unless terminal is the controlling one.
func openKeyboard(terminal *os.File) *keyboard {
	if _, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP); err != nil {
		return nil
	}
	// A descriptor of its own keeps O_NONBLOCK from the shell's.
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &keyboard{tty: tty}
}

// keys returns those that were pressed. The process must be in the foreground, or it would be stopped.
func (k *keyboard) keys() []byte {
	if k == nil {
		return nil
	}
	if k.saved == nil {
		mode, err := unix.IoctlGetTermios(k.tty, unix.TCGETS)
		if err != nil {
			return nil
		}
		k.saved = new(*mode)
		mode.Lflag &^= unix.ICANON | unix.ECHO
		mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
		_ = unix.IoctlSetTermios(k.tty, unix.TCSETS, mode)
	}
	typed := make([]byte, 64)
	n, _ := unix.Read(k.tty, typed)
	return typed[:max(n, 0)]
}

// release puts the terminal back in its mode, until the next call of keys.
func (k *keyboard) release() {
	if k != nil && k.saved != nil {
		_ = unix.IoctlSetTermios(k.tty, unix.TCSETS, k.saved)
		k.saved = nil
	}
}

// abandon is like release, for when the terminal has gone to another job, which has set its own mode.
func (k *keyboard) abandon() {
	if k != nil {
		k.saved = nil
	}
}

func (k *keyboard) close() {
	if k != nil {
		_ = unix.Close(k.tty)
	}
}
