package console

import (
	"fmt"
	"os"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/record"
)

func whatIsTraced(s record.Stats) string {
	switch {
	case s.Functions > 0:
		return counted(uint64(s.Functions), "function")
	case s.Sites > 0:
		return counted(uint64(s.Sites), "probe")
	}
	return "kernel events"
}

func summarize(screen *screen, o record.Options, s record.Stats, terse bool) {
	if s.Lost > 0 {
		waiting := ""
		if s.Engine == record.EnginePatch && o.OnFull != "wait" && (o.OnFull == "drop" || len(o.PIDs)+len(o.TIDs) > 0) {
			waiting = " --on-full wait,"
		}
		screen.say(fmt.Sprintf("warning: %s lost (%s); try larger rings (-m %dM),%s fewer functions, or --call-graph none",
			counted(s.Lost, "event"), lostShare(s), max(4*s.RingSize>>20, 1), waiting))
	}
	if s.Reason == record.FileIsFull {
		screen.say("the recording ended at --max-size")
	}
	if len(o.Triggers) > 0 && s.Triggers == 0 && s.Samples == 0 {
		screen.say("warning: no trigger fired, so the file has no calls")
	}
	if terse {
		return
	}
	file := o.Output
	if file == "-" {
		file = "standard output"
	}
	text := fmt.Sprintf("wrote %s from %s to %s (%s, %s lost)",
		counted(s.Samples, "event"), whatIsTraced(s), file, formatSize(s.Size), grouped(s.Lost))
	if s.LeftOut > 0 {
		text += "; the filter left out " + counted(s.LeftOut, "call")
	}
	if s.Omitted > 0 && len(o.Triggers) > 0 {
		text += fmt.Sprintf("; %s more events did not lead up to a trigger", grouped(s.Omitted))
	} else if s.Omitted > 0 {
		text += fmt.Sprintf("; %s more did not fit", grouped(s.Omitted))
	}
	screen.say(text)
	if s.Triggers > 0 {
		screen.say(counted(s.Triggers, "trigger") + " fired")
	}
	if s.LongestStop > 0 {
		screen.say(fmt.Sprintf("the target was stopped for at most %.1f ms at a time", s.LongestStop.Seconds()*1000))
	}
	if s.Packed {
		screen.say(packedHint(o.Output))
	}
	if hint := costHint(recordextra.HintsOf(s), s.Elapsed); hint != "" {
		screen.say(hint)
	}
	if hint := ownHint(o, s); hint != "" {
		screen.say(hint)
	}
	if o.Output != "-" && s.Samples > 0 {
		screen.say(fmt.Sprintf("next: gouprobe script%[1]s, gouprobe report%[1]s, or gouprobe pprof%[1]s", inputFlag(o.Output)))
	}
}

func packedHint(path string) string {
	if path == "-" {
		return `the calls are packed; for stock perf, save them and unpack the file with "gouprobe export --format perf"`
	}
	return fmt.Sprintf(`the calls are packed; for stock perf, unpack them with "gouprobe export --format perf%s"`, inputFlag(path))
}

// costHint suggests the patch engine where uprobes took a quarter of the time, and long enough to be noticed.
func costHint(h recordextra.Hints, elapsed time.Duration) string {
	if !h.CanPatch || h.ProbeTime < 100*time.Millisecond || 4*h.ProbeTime < elapsed {
		return ""
	}
	return fmt.Sprintf("uprobes took about %.2f s of CPU time in a run of %.2f s; --engine patch costs far less for each call",
		h.ProbeTime.Seconds(), elapsed.Seconds())
}

func inputFlag(path string) string {
	if path == "perf.data" {
		return ""
	}
	return " -i " + names.ShellWord(path)
}

// lostShare returns the share of the lost events in all, whether or not a filter or a limit has kept the others.
func lostShare(s record.Stats) string { return share(s.Lost, s.Lost+max(s.Seen, s.Samples+s.Omitted)) }

// canReread reports whether a recording has gone to a regular file.
func canReread(output string) bool {
	st, err := os.Stat(output)
	return output != "-" && err == nil && st.Mode().IsRegular()
}
