// Package stream narrows a recording's events to those that a user's filters
// select. Every view reads from it.
package stream

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/report"
)

// Event is a selected event. It is valid until the next one.
type Event struct {
	*report.Event
	// Selected is the call of a call or a return event. For other events it is
	// the innermost selected call around them, or nil.
	Selected *Call
}

// Plain tells a counter's sample from a probe's or a tracepoint's.
func (e *Event) Plain() bool { return e.Type == report.TypeEvent && e.Count > 0 }

// Stream is the selected events of one recording.
type Stream struct {
	// Path is where the recording can be read again, with Source.Reread.
	Path string
	// Start is the time of the recording's first event, selected or not.
	Start uint64
	// Opened, if set, is told of each selected call before any event refers to
	// it. That includes the calls that have no call event.
	Opened func(*Call)
	// Waited, if set, is told of each wait for the recorder inside a selected call.
	Waited func(*Event)

	source Source
	reader *report.Reader
	selector
	started bool
	warn    func(string)
	spool   *os.File
	free    []*Call
	slots   int

	pass    pass
	pending uint64   // how many calls so far are judged at their return
	passed  []uint64 // a bit for each such call

	calls    uint64 // how many have been entered, selected or not
	triggers []trigger
	fired    Fired
}

// pass says how a stream deals with a filter that needs the calls' durations or results.
type pass uint8

const (
	lastPass  pass = iota // a first pass has judged the calls
	firstPass             // it only judges them
	onlyPass              // see [OpenOnce]
)

// Open opens a recording. If the filter needs durations or results, it reads it through once.
func Open(src Source) (*Stream, error) {
	s := &Stream{Path: src.Path, source: src, selector: newSelector(src.Filter), warn: src.Options.Warn}
	if len(src.Filter.Under) > 0 {
		src.Options.NoStacks = false
	}
	src.Options.Waits = true
	var err error
	if src.Live() && (src.Reread || src.Filter.needsReturn()) {
		s.Warn("this needs two passes, so nothing is shown before the input ends")
		if s.spool, err = src.copyPipe(); err != nil {
			return nil, err
		}
		s.Path = fmt.Sprintf("/proc/self/fd/%d", s.spool.Fd())
	}
	if src.Filter.needsReturn() {
		err = s.readAhead(src)
	}
	if err == nil {
		s.reader, err = report.Open(s.Path, src.Options)
	}
	if err != nil {
		s.Close()
		return nil, explainOpen(src.Path, err)
	}
	return s, nil
}

// explainOpen adds advice where it is the recording itself that cannot be opened.
func explainOpen(path string, err error) error {
	switch failed, ok := errors.AsType[*fs.PathError](err); {
	case !ok || failed.Path != path:
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf(`there is no recording %q; "gouprobe record" makes one`, path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; a recording can hold secrets, so at first only its owner may read it", err)
	}
	return err
}

// readAhead makes the first pass.
func (s *Stream) readAhead(src Source) (err error) {
	src.Options.Warn, src.Options.Idle = nil, nil
	first := &Stream{selector: newSelector(src.Filter), pass: firstPass}
	if first.reader, err = report.Open(s.Path, src.Options); err != nil {
		return err
	}
	defer first.Close()
	// Ignore errors. The second pass finds the same damage, and reports it after showing the events
	// before it.
	_ = first.Each(func(*Event) error { return nil })
	s.passed, s.filter.Where.found = first.passed, first.filter.Where.found
	return nil
}

// Close releases the recording.
func (s *Stream) Close() {
	if s.reader != nil {
		_ = s.reader.Close()
	}
	if s.spool != nil {
		_ = s.spool.Close()
	}
}

// Each calls f for each selected event, in time order, until f fails. A call and its return are
// selected together. Events for lost samples are always selected.
func (s *Stream) Each(f func(*Event) error) error {
	var out Event
	matched := false
	for {
		e, err := s.reader.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				s.warnIfEmpty(matched)
				for _, text := range s.undecidedWarnings() {
					s.Warn(text)
				}
				return nil
			}
			return err
		}
		if !s.started && e.Time != 0 {
			s.started, s.Start = true, e.Time
			s.setStart(e.Time)
		}
		c := stateOf(e.Call)
		if c == nil && e.Call != nil {
			c = s.openCall(e.Call, e)
		}
		selected := true
		switch e.Type {
		case report.TypeCall:
			selected = c.selected
			s.calls++
		case report.TypeReturn:
			if selected = c.selected; s.pass != lastPass {
				s.conclude(c, e)
			} else if s.filter.Own {
				c.passSelfTime()
			}
		case report.TypeEvent:
			selected = s.all || s.selectsEvent(e, c) || s.pass == onlyPass && e.Name == report.CrashEvent
			if selected && s.filter.Own && e.Name != report.CrashEvent {
				e.Stack = s.own.callers(e.Stack)
			}
		case report.TypeWait:
			if out.Event, out.Selected = e, c.innermostSelected(); out.Selected != nil && s.Waited != nil {
				s.Waited(&out)
			}
			continue
		}
		if selected {
			matched = matched || e.Type != report.TypeLost
			out.Event, out.Selected = e, c.innermostSelected()
			if err := f(&out); err != nil {
				return err
			}
		}
		if s.triggers != nil {
			s.testTriggers(c, e)
		}
		if e.Type == report.TypeReturn {
			s.closeCall(c)
		}
	}
}

func (s *Stream) warnIfEmpty(matched bool) {
	switch {
	case s.reader.Samples() == 0:
		s.Warn("the recording has no samples")
	case !matched:
		s.Warn("nothing matches the filters" + s.hint())
	default:
		for _, doubt := range s.filter.Where.doubts() {
			s.Warn("in --where, " + doubt)
		}
	}
}

// Command returns the command that was traced, or nil.
func (s *Stream) Command() []string { return s.reader.Command() }

// HasOffCPU reports whether the calls have their time off the CPU. It is false before the first event.
func (s *Stream) HasOffCPU() bool { return s.reader.HasOffCPU() }

// Lost returns how many samples the kernel has dropped so far.
func (s *Stream) Lost() uint64 { return s.reader.Lost() }

// Dropped returns how many returns so far were past the kernel's limit on pending uretprobes
// (prepare_uretprobe).
func (s *Stream) Dropped() uint64 { return s.reader.Dropped() }

// Gaps returns warnings about missing samples, for a view that shows counts or totals.
func (s *Stream) Gaps() []string {
	var notes []string
	if n := s.Lost(); n > 0 {
		remedy := "record with a larger -m or fewer functions"
		if s.reader.Engine() == probetab.EnginePatch {
			remedy = "they did not fit in --max-size or --keep-last, or a ring was full without --on-full wait"
		}
		notes = append(notes, fmt.Sprintf("%d samples were lost, so counts and totals are too low; %s", n, remedy))
	}
	if n := s.Dropped(); n > 0 {
		notes = append(notes, fmt.Sprintf("the kernel dropped %d returns nested deeper than 64; record with --returns insn", n))
	}
	return notes
}

// Warn passes a warning to the user.
func (s *Stream) Warn(text string) {
	if s.warn != nil {
		s.warn(text)
	}
}

// WarnOfGaps passes the [Stream.Gaps] to the user.
func (s *Stream) WarnOfGaps() {
	for _, gap := range s.Gaps() {
		s.Warn(gap)
	}
}
