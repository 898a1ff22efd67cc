package console

import (
	"fmt"
	"os"
	"strings"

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
