package uprobe

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// Allowed returns why this process cannot record with uprobes, or nil. It defines no probe.
// The error's first line is the cause, and the rest the remedy.
func Allowed() error {
	fs, err := tracefs.Open()
	if err != nil {
		return explainTracefs(err)
	}
	defer func() { _ = fs.Close() }()
	list, err := fs.Uprobes()
	if err != nil {
		return explainTracefs(err)
	}
	_ = list.Close()
	if f := checkPerfEvents(); f.Fatal {
		return fmt.Errorf("perf events are %s\n%s", f.Found, f.Remedy)
	}
	return nil
}
