// Package stream narrows a recording's events to those that a user's filters
// select. Every view reads from it.
package stream

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/report"
)

// Event is a selected event. It is valid until the next one.
type Event struct {
	*report.Event
	// Selected is the call of a call or a return event. For other events it is
	// the innermost selected call around them, or nil.
	Selected *Call
	// Recording is the one that the event is from.
	Recording *Recording

	merger *merger       // or nil
	batch  *decode.Batch // or nil
}

// Plain tells a counter's sample from a probe's or a tracepoint's.
func (e *Event) Plain() bool { return e.Type == report.TypeEvent && e.Count > 0 }

// Stream is the selected events of one recording, or of several in turn.
type Stream struct {
	// Path is where the first recording can be read again, with Source.Reread.
	Path string
	// Start is the time of the present recording's first event, selected or not.
	Start uint64
	// Opened, if set, is told of each selected call before any event refers to
	// it. That includes the calls that have no call event.
	Opened func(*Call)
	// Waited, if set, is told of each wait for the recorder inside a selected call.
	Waited func(*Event)
	// Ended, if set, is told of the end of each recording. Names that are not looked up by then stay unknown.
	Ended func()

	source       Source
	options      report.Options
	recordings   []*Recording
	index        int     // of the present one
	merger       *merger // nil if there is only one
	samples      uint64  // in those that have ended
	lackedOffCPU bool    // one of those has no time off the CPU
	reader       *report.Reader
	decoder      *decode.Decoder // the reader's
	selector
	started bool
	matched bool // some event has been selected
	warn    func(string)
	spools  []*os.File
	free    []*Call
	slots   int
	open    int // how many selected calls are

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

// Open opens a source. If the filter needs durations or results, it reads it through once.
func Open(src Source) (*Stream, error) {
	paths, err := src.distinctPaths()
	if err != nil {
		return nil, err
	}
	src.Path, src.More = paths[0], paths[1:]
	s := newStream(src)
	if src.Reread || src.Filter.needsReturn() {
		err = s.copyPipes()
	}
	if s.Path = s.source.readPath(src.Path); err == nil && src.Filter.needsReturn() {
		err = s.readAhead()
	}
	if err == nil {
		err = s.openRecording(0)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func newStream(src Source) *Stream {
	s := &Stream{source: src, options: src.Options, selector: newSelector(src.Filter), warn: src.Options.Warn}
	s.options.Waits = true
	if len(src.Filter.Under) > 0 {
		s.options.NoStacks = false
	}
	for _, path := range src.Paths() {
		s.recordings = append(s.recordings, &Recording{Path: path})
	}
	if len(src.More) > 0 {
		s.merger = newMerger()
	}
	return s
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
func (s *Stream) readAhead() error {
	src := s.source
	src.Options.Warn, src.Options.Idle = nil, nil
	first := newStream(src)
	first.pass = firstPass
	if err := first.openRecording(0); err != nil {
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
	for _, f := range s.spools {
		_ = f.Close()
	}
}

// Each calls f for each selected event, in time order, until f fails. A call and its return are
// selected together. Events for lost samples are always selected.
func (s *Stream) Each(f func(*Event) error) error {
	for more := true; more; {
		err := s.eachOfRecording(f)
		if err == nil {
			more, err = s.endRecording()
		}
		if err != nil {
			return err
		}
	}
	if s.Several() {
		s.warnOfMerging()
	}
	s.warnIfEmpty()
	for _, text := range s.undecidedWarnings() {
		s.Warn(text)
	}
	return nil
}

func (s *Stream) eachOfRecording(f func(*Event) error) error {
	out := Event{Recording: s.recordings[s.index], merger: s.merger, batch: s.decoder.Batch()}
	for {
		e, err := s.reader.Next()
		if err == nil && !s.started {
			err = s.begin(e)
		}
		if err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if s.merger != nil {
			e.Func = s.merger.funcs.of(e.Func)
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
		case typeSkipped:
			c.lastRunning = max(c.lastRunning, e.Time)
			selected = false
		}
		if selected {
			s.matched = s.matched || e.Type != report.TypeLost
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
		if e.Time > s.to && s.open == 0 {
			s.pastTheEnd()
		}
	}
}

func (s *Stream) warnIfEmpty() {
	switch {
	case s.samples == 0: // each recording has said so
	case !s.matched:
		s.Warn("nothing matches the filters" + s.hint())
	default:
		for _, doubt := range s.filter.Where.doubts() {
			s.Warn("in --where, " + doubt)
		}
	}
}

// Commands returns the commands that were traced, each once.
func (s *Stream) Commands() (list []string) {
	for _, r := range s.soFar() {
		if command := strings.Join(r.command, " "); command != "" && !slices.Contains(list, command) {
			list = append(list, command)
		}
	}
	return list
}

// HasOffCPU reports whether the calls of all recordings so far have their time off the CPU. It is false before the first event.
func (s *Stream) HasOffCPU() bool { return s.reader.HasOffCPU() && !s.lackedOffCPU }

// Lost returns how many samples the kernel has dropped so far.
func (s *Stream) Lost() (n uint64) {
	for _, r := range s.soFar() {
		n += r.Lost
	}
	return n
}

// Dropped returns how many returns so far were past the kernel's limit on pending uretprobes
// (prepare_uretprobe).
func (s *Stream) Dropped() (n uint64) {
	for _, r := range s.soFar() {
		n += r.Dropped
	}
	return n
}

// Gaps returns warnings about missing samples, for a view that shows counts or totals.
func (s *Stream) Gaps() (notes []string) {
	for _, r := range s.soFar() {
		if r.Lost > 0 {
			remedy := "record with a larger -m or fewer functions"
			if r.engine == probetab.EnginePatch {
				remedy = "they did not fit in --max-size or --keep-last, or a ring was full without --on-full wait"
			}
			notes = append(notes, s.about(r, fmt.Sprintf("%d samples were lost, so counts and totals are too low; %s", r.Lost, remedy)))
		}
		if r.Dropped > 0 {
			notes = append(notes, s.about(r, fmt.Sprintf("the kernel dropped %d returns nested deeper than 64; record with --returns insn", r.Dropped)))
		}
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
