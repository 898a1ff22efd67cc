package console

import (
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/record"
	"github.com/gouprobe/gouprobe/report"
)

// mostToReread is the most events that are read again for the place of a crash, which takes a few seconds.
const mostToReread = 5_000_000

// tellOfCrashes says where traced processes have crashed. status is that of the command, or 0.
func tellOfCrashes(screen *screen, o record.Options, s record.Stats, status int) {
	told := 0
	if s.Crashes > 0 && s.Samples <= mostToReread && canReread(o.Output) {
		told = tellFromFile(screen, o.Output)
	}
	switch signal := syscall.Signal(status - 128); {
	case uint64(told) < s.Crashes:
		more := ""
		if told > 0 {
			more = " more"
		}
		screen.say(fmt.Sprintf(`%d%s of the traced processes crashed; "gouprobe script --tree" shows where`, s.Crashes-uint64(told), more))
	case told == 0 && slices.Contains(probetab.CrashSignals, signal):
		screen.say(fmt.Sprintf("the command's status is that of a crash by %s, but the recording does not show where", unix.SignalName(signal)))
	}
}

// tellFromFile describes the first few crashes in a recording, and returns their number.
func tellFromFile(screen *screen, path string) (told int) {
	const most = 3
	r, err := report.Open(path, report.Options{})
	if err != nil {
		return 0
	}
	defer func() { _ = r.Close() }()
	for told < most {
		e, err := r.Next()
		if err != nil {
			break
		}
		if e.Type == report.TypeEvent && e.Name == report.CrashEvent {
			text, callers := listing.Crash(e)
			for _, line := range callers {
				text += "\n  " + line
			}
			screen.say(fmt.Sprintf("%s (pid %d) crashed: %s", names.Escape(e.Comm), e.PID, text))
			told++
		}
	}
	return told
}
