package console

import (
	"fmt"
	"io"

	"github.com/gouprobe/gouprobe/record"
)

const uprobesWithoutRoot = `To use uprobes without root, a user needs:
  sudo setcap cap_perfmon,cap_ipc_lock+ep "$(command -v gouprobe)"
  sudo mount -t tracefs tracefs /sys/kernel/tracing    # if it is not mounted
  sudo chgrp -R GROUP /sys/kernel/tracing && sudo mount -o remount,gid=GROUP,mode=750 /sys/kernel/tracing
  sudo chmod g+w /sys/kernel/tracing/uprobe_events`

// Findings prints a diagnosis, and reports whether it allows a recording with either engine.
func Findings(w io.Writer, findings []record.Finding) bool {
	const indent = "\n                     "
	failed, heading := map[string]bool{}, ""
	for _, f := range findings {
		if f.Engine != heading {
			heading = f.Engine
			_, _ = fmt.Fprintf(w, "\n--engine %s\n", heading)
		}
		mark, text := "ok", f.Found
		if f.Remedy != "" {
			mark, text = "note", text+"\n"+f.Remedy
		}
		if f.Fatal {
			mark, failed[f.Engine] = "FAIL", true
		}
		_, _ = fmt.Fprintf(w, "%-5s %-14s %s\n", mark, f.Topic, escapeLines(text, indent))
	}
	uprobes, patches := !failed[record.EngineUprobe], !failed[record.EnginePatch]
	_, _ = fmt.Fprintf(w, "\n%s\n", verdict(uprobes, patches))
	return uprobes || patches
}

func verdict(uprobes, patches bool) string {
	switch {
	case uprobes && patches:
		return "This user can record with both engines."
	case uprobes:
		return "This user can record with uprobes, but not with the patch engine."
	case patches:
		return "This user can record with the patch engine, which traces commands and the user's own processes.\n" +
			"-a and kernel events need uprobes. " + uprobesWithoutRoot
	}
	return "This user cannot record. " + uprobesWithoutRoot + "\nReading a recording needs no privileges."
}
