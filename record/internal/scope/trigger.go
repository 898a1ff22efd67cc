package scope

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// fired marks the place of a trigger in the timeline, and has the flight recorder written up to there.
func (s *Scope) fired(t *stream.Trigger, e *report.Event, around *stream.Call) {
	const mostToTell = 3
	values, cause := []value.Value{value.String("trigger", t.Text)}, e.Name
	if e.Type == report.TypeReturn {
		if cause = e.Func.Name; e.Call.Timed {
			values = append(values, value.Uint("dur", e.Call.Dur))
			cause += " took " + output.Duration(e.Call.Dur)
		}
	}
	s.queue.addMark(report.TriggerEvent, e, around, values)
	s.queue.addDump()
	s.queue.release()
	if s.triggers.Add(1) <= mostToTell {
		s.opts.Inform(names.Escape(fmt.Sprintf("trigger %s: %s in thread %d", t.Text, cause, e.TID)))
	}
}
