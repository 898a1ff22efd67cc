// Package export writes a recording, event by event, in the formats of other tools.
package export

import (
	"cmp"
	"fmt"
	"io"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// track is a row of the timeline. Tracks and slices in this file are Perfetto's: a slice is the bar
// of one call.
type track struct {
	uuid uint64
	tid  int
	comm string
	used bool // by the calls of one stack

	pid    int
	name   string // of a track that is not a thread's
	deeper *track // where the levels go on, or nil
	outer  *track // the reverse
	base   *track // the first track of the stack, if that is another
}

// levelsPerTrack leaves room for waits and instants. Perfetto drops a slice that is 512 deep, and its
// end then closes an outer slice (kMaxDepth in trace_processor's SliceTracker).
const levelsPerTrack = 500

type timeline struct {
	*packetWriter
	processes map[int]*track
	threads   map[[2]int]*track
	stacks    map[int]*track       // by Call.Track
	open      stream.Slots[*track] // nil until the call's slice has begun
	losses    uint64               // the uuid of their track
	values    []value.Value        // room for those of a slice's end
}

// Perfetto writes a trace for ui.perfetto.dev: a slice for each call, and an instant for each other event.
func Perfetto(w io.Writer, events *stream.Stream) error {
	t := &timeline{
		packetWriter: newPacketWriter(w),
		processes:    map[int]*track{}, threads: map[[2]int]*track{}, stacks: map[int]*track{},
	}
	events.Opened = func(c *stream.Call) { *t.open.Of(c) = nil }
	events.Waited = t.wait
	events.Need(stream.Needs{Stretches: true})
	err := cmp.Or(events.Each(t.add), t.out.Close())
	events.WarnOfGaps()
	return err
}

func (t *timeline) add(e *stream.Event) error {
	c := e.Selected
	switch e.Type {
	case report.TypeCall:
		t.enter(c.Start, t.place(c, e), c.Func, e)
	case report.TypeReturn:
		t.end(c, e)
	case stream.TypeStretch:
		t.addStretch(e)
	case report.TypeEvent:
		if c == nil {
			t.event(instant, e.Time, t.thread(e).uuid, t.named(e.Name), e.Args())
		} else {
			t.event(instant, e.Time, t.begin(c, e).uuid, t.named(e.Name), e.Args())
		}
	case report.TypeLost:
		if t.losses == 0 {
			t.losses = t.describe(0, message{}.Text(trackName, "lost samples"))
		}
		t.event(instant, e.Time, t.losses, t.named("lost"), []value.Value{value.Uint("count", e.Count)})
	}
	return t.out.Spill()
}

// wait gives a wait for the recorder a slice of its own, so that it is in no call's self time.
// The slices around it keep their true ends, to line up with other threads.
func (t *timeline) wait(e *stream.Event) {
	uuid := t.begin(e.Selected, e).uuid
	t.event(sliceBegin, e.Time-e.Count, uuid, t.named("[waiting for the recorder]"), nil)
	t.event(sliceEnd, e.Time, uuid, t.named(""), nil)
}

// enter starts the slice of a call.
func (t *timeline) enter(time uint64, on *track, fn *report.Func, from stream.Values) {
	names := &t.namesOf(fn).begin
	if d, data, ok := from.Integers(); !ok || !t.shortEvent(sliceBegin, time, on.uuid, names.id, d, data) {
		t.event(sliceBegin, time, on.uuid, names, from.Args())
	}
}

// begin returns the track of c. If c had no call event, it starts its slice first.
func (t *timeline) begin(c *stream.Call, e *stream.Event) *track {
	if on := *t.open.Of(c); on != nil {
		return on
	}
	on := t.place(c, e)
	if !c.Headless {
		t.event(sliceBegin, c.Start, on.uuid, &t.namesOf(c.Func).begin, nil)
	}
	return on
}

// place gives a call its track, after it has started the slices around it that have not begun.
func (t *timeline) place(c *stream.Call, e *stream.Event) (on *track) {
	if on = t.trackInside(c.Outer, c.Track, e); startsTrack(c.Level) {
		on = t.deeper(on, c.Level)
	}
	*t.open.Of(c) = on
	return on
}

// trackInside returns the track of a call whose slice it starts if need be, or that of a stack if the call is nil.
func (t *timeline) trackInside(c *stream.Call, stack int, e *stream.Event) (on *track) {
	if c == nil {
		on = t.stack(stack, e)
	} else {
		on = t.begin(c, e)
	}
	if on.tid == e.TID && on.comm != e.Comm {
		t.thread(e)
	}
	return on
}

func startsTrack(level int) bool { return level > 0 && level%levelsPerTrack == 0 }

// addStretch writes the slices that the events of a stretch's calls would give.
func (t *timeline) addStretch(e *stream.Event) {
	on, level := t.trackInside(e.Selected, e.Call.Track, e), 0
	if e.Selected != nil {
		level = e.Selected.Level + 1
	}
	for s := e.Stretch(); s.Next(); {
		if !s.Leaves {
			if startsTrack(level) {
				on = t.deeper(on, level)
			}
			t.enter(s.Time, on, s.Func(), s.Stretch)
			level++
			continue
		}
		if s.Ending() != report.EndReturn || !t.endBriefly(s.Time, on, s.Stretch) {
			t.values = appendEnd(append(t.values[:0], s.Results()...), s.Ending())
			t.event(sliceEnd, s.Time, on.uuid, &t.namesOf(s.Func()).end, t.values)
		}
		if level--; startsTrack(level) {
			on = on.outer
		}
	}
}

// endBriefly ends a slice that has nothing to add to its results, and reports whether those were simple enough.
func (t *timeline) endBriefly(time uint64, on *track, from stream.Values) bool {
	d, data, ok := from.Integers()
	return ok && t.shortEvent(sliceEnd, time, on.uuid, 0, d, data)
}

func (t *timeline) end(c *stream.Call, e *stream.Event) {
	on := t.begin(c, e)
	if c.Timed && !c.Headless && c.End == report.EndReturn && c.Waited == 0 && c.OffCPU == (report.OffCPU{}) && t.endBriefly(e.Time, on, e) {
		return
	}
	values := append(t.values[:0], e.Results()...)
	switch {
	case c.Headless:
		t.event(instant, e.Time, on.uuid, t.named(e.Name), values)
		return
	case c.End == report.EndOpen: // Perfetto shows a slice without an end as such
		return
	case !c.Timed:
		values = append(values, value.Bool("untimed", true))
	}
	if c.Waited > 0 {
		values = append(values, value.Uint("waited_for_recorder_ns", c.Waited))
	}
	if c.OffCPU != (report.OffCPU{}) {
		values = appendOffCPU(values, c.Call)
	}
	t.values = appendEnd(values, c.End)
	t.event(sliceEnd, e.Time, on.uuid, &t.namesOf(c.Func).end, t.values)
}

// appendEnd appends how a call has ended, unless it has returned.
func appendEnd(values []value.Value, end report.End) []value.Value {
	if end == report.EndReturn {
		return values
	}
	return append(values, value.Enum("end", int64(end), end.String()))
}

// appendOffCPU appends how the time of a call that was not always running divides.
func appendOffCPU(values []value.Value, c *report.Call) []value.Value {
	off := c.OffCPU
	values = append(values, value.Uint("running_ns", c.Dur-off.Blocked-off.Preempted-off.Unknown), value.Uint("off_cpu_ns", off.Blocked+off.Preempted),
		value.Uint("blocked_ns", off.Blocked), value.Uint("preempted_ns", off.Preempted))
	if off.Unknown > 0 {
		values = append(values, value.Uint("off_cpu_unknown_ns", off.Unknown))
	}
	return values
}

// stack returns the track of a stack. A thread's first stack uses the thread's own track, and each
// further fiber or goroutine gets a track beside it.
func (t *timeline) stack(id int, e *stream.Event) *track {
	if t.stacks[id] == nil {
		on := t.thread(e)
		if on.used {
			name := fmt.Sprintf("%s stack %d", e.Comm, id)
			on = t.processTrack(e.PID, name)
		}
		on.used, t.stacks[id] = true, on
	}
	return t.stacks[id]
}

// deeper returns the track on which the calls of another go on, from a level.
func (t *timeline) deeper(outer *track, level int) *track {
	if outer.deeper == nil {
		base := cmp.Or(outer.base, outer)
		name := cmp.Or(base.name, fmt.Sprint(base.comm, " ", base.tid))
		outer.deeper = t.processTrack(base.pid, fmt.Sprintf("%s, from level %d", name, level))
		outer.deeper.outer, outer.deeper.base = outer, base
	}
	return outer.deeper
}

// processTrack adds a track beside those of a process's threads.
func (t *timeline) processTrack(pid int, name string) *track {
	uuid := t.describe(0, message{}.Uint(trackParent, t.processes[pid].uuid).Text(trackName, name))
	return &track{uuid: uuid, pid: pid, tid: -1, name: name}
}

// thread returns the track of e's thread, which it describes again when the thread has a new name.
func (t *timeline) thread(e *stream.Event) *track {
	key := [2]int{e.PID, e.TID}
	thread := t.threads[key]
	if thread != nil && thread.comm == e.Comm {
		return thread
	}
	if t.processes[e.PID] == nil || e.PID == e.TID {
		process := cmp.Or(t.processes[e.PID], &track{})
		about := message{}.Uint(processPID, uint64(e.PID)).Text(processName, e.Comm)
		process.uuid, t.processes[e.PID] = t.describe(process.uuid, message{}.Bytes(trackProcess, about)), process
	}
	thread = cmp.Or(thread, &track{pid: e.PID, tid: e.TID})
	about := message{}.Uint(threadPID, uint64(e.PID)).Uint(threadTID, uint64(e.TID)).Text(threadName, e.Comm)
	thread.uuid, thread.comm = t.describe(thread.uuid, message{}.Bytes(trackThread, about)), e.Comm
	t.threads[key] = thread
	return thread
}
