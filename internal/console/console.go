// Package console is the recorder's terminal interface. It prints messages, the live status line
// and the summary, and handles signals.
package console

import (
	"fmt"
	"io"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// Say prints a message under the program's name. It escapes all control characters except newlines.
func Say(w io.Writer, text string) {
	_, _ = fmt.Fprintf(w, "gouprobe: %s\n", escapeLines(text, "\n"))
}

func escapeLines(text, newline string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = names.Escape(line)
	}
	return strings.Join(lines, newline)
}
