package console

import (
	"fmt"

	"github.com/gouprobe/gouprobe/record"
)

// tellOfFilter says what a filter has left out, and what the triggers have done.
func tellOfFilter(screen *screen, o record.Options, s record.Stats, quiet bool) {
	if s.LeftOut > 0 && !quiet {
		screen.say("the filter left out " + counted(s.LeftOut, "call"))
	}
	switch {
	case len(o.Triggers) == 0:
	case s.Triggers == 0 && s.Samples == 0:
		screen.say("warning: no trigger fired, so the file has no calls")
	case s.Triggers > 0 && !quiet:
		screen.say(fmt.Sprintf("a trigger fired %s; the file has what led up to each", counted(s.Triggers, "time")))
	}
}
