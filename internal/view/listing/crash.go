package listing

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// maxCrashFrames keeps an endless recursion readable.
const maxCrashFrames = 20

// Crash describes an event named [report.CrashEvent]: what has happened where, and then a line for each caller.
// The text is safe to print.
func Crash(e *report.Event) (headline string, callers []string) {
	return describeCrash(e, names.Escape)
}

// describeCrash shows the names of functions with show, which must escape them.
func describeCrash(e *report.Event, show func(string) string) (headline string, callers []string) {
	var frames []string
	for s := e.Stack; s != nil && len(frames) <= maxCrashFrames; s = s.Caller {
		for _, f := range s.Loc.Frames() {
			frames = append(frames, describeFrame(s.Loc, f, show))
		}
		if s.Caller == nil && s.Truncated {
			frames = append(frames, "a caller that is not known")
		}
	}
	if len(frames) > maxCrashFrames {
		frames = append(frames[:maxCrashFrames], "more")
	}
	args := e.Args()
	if len(args) == 0 {
		return "a signal", nil // the event is not one of gouprobe's
	}
	number, _ := args[0].Int64()
	headline = names.Escape(cmp.Or(args[0].Text(), fmt.Sprint("signal ", number)))
	if len(frames) > 0 {
		headline, frames = headline+" in "+frames[0], frames[1:]
	}
	if len(args) > 1 {
		if address, known := args[1].Uint64(); known {
			headline += fmt.Sprintf(", address %#x", address)
		}
	}
	for _, frame := range frames {
		callers = append(callers, "from "+frame)
	}
	return headline, callers
}

func describeFrame(loc *unwind.Location, f unwind.Frame, show func(string) string) string {
	text := show(f.Func)
	if text == "" {
		text = fmt.Sprintf("%#x", loc.Addr)
	}
	switch {
	case f.File != "":
		text += fmt.Sprintf(" at %s:%d", filepath.Base(f.File), f.Line)
	case loc.Mapping != nil:
		text += " (" + filepath.Base(loc.Mapping.Path) + ")"
	}
	return names.Escape(text)
}
