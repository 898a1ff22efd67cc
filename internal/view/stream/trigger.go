package stream

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/units"
	"github.com/gouprobe/gouprobe/report"
)

// Trigger describes the calls or events at which a flight recorder is written.
type Trigger struct {
	Text string // as it was typed
	// Func is a glob on functions and event names. It is empty for a crash.
	Func string

	longerThan time.Duration
	where      Where
}

var (
	triggerCondition = regexp.MustCompile(`(?s)^(.*?)(?:^|\s)if(?:\s|$)(.*)$`)
	// A C++ name may end in ">" too, or in "> >", but no number follows that.
	triggerDuration = regexp.MustCompile(`(?s)^(.*?)\s*>=?\s*([-+.\d][^<>]*)$`)
)

// TriggerExamples ends a message about a trigger that is not understood.
const TriggerExamples = `a trigger looks like 'handle>50ms', 'handle if ret < 0' or 'crash'`

// ParseTrigger reads "crash", or FUNC[>TIME][ if CONDITION].
func ParseTrigger(text string) (_ *Trigger, err error) {
	t := &Trigger{Text: strings.TrimSpace(text)}
	if t.Func = t.Text; t.Text == "crash" {
		t.Func = ""
		return t, nil
	}
	if m := triggerCondition.FindStringSubmatch(t.Func); m != nil {
		if t.Func = strings.TrimSpace(m[1]); t.Func != "" {
			if err := t.where.Set(m[2]); err != nil {
				return nil, err
			}
		}
	}
	if m := triggerDuration.FindStringSubmatch(t.Func); m != nil {
		t.Func = m[1]
		if t.longerThan, err = units.Duration(m[2]); err != nil || t.longerThan < 0 {
			return nil, fmt.Errorf("%q is no duration; %s", m[2], TriggerExamples)
		}
	}
	if t.Func == "" {
		return nil, errors.New("it must start with a function; " + TriggerExamples)
	}
	return t, nil
}

// HasCondition reports whether the trigger looks at values.
func (t *Trigger) HasCondition() bool { return t.where.root != nil }

// Fired is told of each return or other event that meets a trigger, whether it is selected or not.
// around is the innermost selected call that goes on, or nil.
type Fired func(t *Trigger, e *report.Event, around *Call)

// trigger applies a Trigger to one stream.
type trigger struct {
	*Trigger
	funcs *Matcher
	args  Slots[verdicts]
}

// testTriggers tests a call at its return, so that all of it has been recorded by then. c is e's call, or nil.
func (s *Stream) testTriggers(c *Call, e *report.Event) {
	for i := range s.triggers {
		t := &s.triggers[i]
		where := &t.where
		switch {
		case e.Type == report.TypeEvent:
			if t.Func != "" && t.longerThan == 0 && t.funcs.text(e.Name) && where.holdsOfEvent(e) {
				s.fired(t.Trigger, e, c.innermostSelected())
			}
		case t.Func == "" || !t.funcs.Func(e.Func):
		case e.Type == report.TypeCall:
			if where.root != nil {
				*t.args.Of(c) = where.test(verdicts{}, ^where.results, e.Args())
			}
		case e.Type == report.TypeReturn:
			args := t.args.Of(c)
			if c.lasted() >= uint64(t.longerThan) && where.holds(*args, e) {
				s.fired(t.Trigger, e, c.Outer)
			}
			*args = verdicts{} // the slot's next call may have no call event
		}
	}
}
