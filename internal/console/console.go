// Package console is the recorder's terminal interface. It prints messages, the live status line
// and the summary, and handles signals.
package console

import (
	"fmt"
	"io"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/record"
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

// Findings prints a diagnosis, and reports whether it allows a recording.
func Findings(w io.Writer, findings []record.Finding) bool {
	const indent = "\n                     "
	usable := true
	for _, f := range findings {
		mark, text := "ok", f.Found
		if f.Remedy != "" {
			mark, text = "note", text+"\n"+f.Remedy
		}
		if f.Fatal {
			mark, usable = "FAIL", false
		}
		_, _ = fmt.Fprintf(w, "%-5s %-14s %s\n", mark, f.Topic, escapeLines(text, indent))
	}
	verdict := "\nThis user can record."
	if !usable {
		verdict = "\nThis user cannot record. To record without root, a user needs:\n" +
			"  sudo setcap cap_perfmon,cap_ipc_lock+ep \"$(command -v gouprobe)\"\n" +
			"  sudo mount -t tracefs tracefs /sys/kernel/tracing    # if it is not mounted\n" +
			"  sudo chgrp -R GROUP /sys/kernel/tracing && sudo mount -o remount,gid=GROUP,mode=750 /sys/kernel/tracing\n" +
			"  sudo chmod g+w /sys/kernel/tracing/uprobe_events\n" +
			"Reading a recording needs no privileges."
	}
	_, _ = fmt.Fprintln(w, verdict)
	return usable
}
