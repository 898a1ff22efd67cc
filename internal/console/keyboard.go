package console

import (
	"os"

	"golang.org/x/sys/unix"
)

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
