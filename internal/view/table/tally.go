package table

import (
	"cmp"
	"slices"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// row is the figures of one function, or of its calls from one source line. Its exported members
// are the JSON.
type row struct {
	Func   string     `json:"func"`
	Symbol string     `json:"symbol"`
	Object string     `json:"object"`
	Source string     `json:"source,omitempty"`
	Caller *callerPos `json:"caller,omitempty"`

	*grouped // with --by

	sums
	Min       uint64 `json:"min_ns"`
	P50       uint64 `json:"p50_ns"`
	P99       uint64 `json:"p99_ns"`
	Max       uint64 `json:"max_ns"`
	Histogram []bin  `json:"histogram,omitempty"`

	label     string // tells it from other rows of the same name
	durations histogram
	spread    *spread // only for a comparison

	// The innermost open call on each track. One track is kept outside the map, so that the usual
	// case needs none.
	track     int
	innermost *openCall
	others    map[int]*openCall
}

// callerPos is the function and source line that made a call.
type callerPos struct {
	Func string `json:"func"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// eventRow counts the samples of one event in one function.
type eventRow struct {
	Event    string `json:"event"`
	Func     string `json:"func"`
	Object   string `json:"object"`
	Count    uint64 `json:"count"`
	Period   uint64 `json:"period"` // the sum of the periods; a tracepoint's is 1
	*grouped        // with --by

	label string
}

type eventKey struct {
	name, object string
	fn           *report.Func
}

type openCall struct {
	row   *row // nil once the call has ended
	slot  int
	start uint64
	// around is the innermost call of the same row around this one.
	around *openCall
	// The time that nested calls of the same row have already added to the row.
	counted times
	entered bool
}

// tally sums up a stream. Its exported members are the JSON.
type tally struct {
	Lost       uint64              `json:"lost"`
	Dropped    uint64              `json:"dropped_returns"`
	Functions  []*row              `json:"functions"`
	Events     []*eventRow         `json:"events,omitempty"`
	Recordings []*stream.Recording `json:"recordings,omitempty"` // nil if there is only one

	hasOffCPU bool
	gaps      []string
	ends      [report.EndOpen + 1]uint64 // of the untimed calls
	headless  uint64
	folded    uint64
	byFunc    []*row
	byEvent   map[eventKey]*eventRow
	open      stream.Slots[openCall]
}

// onlyFigures is what a table needs of the calls if it looks at none of them singly.
var onlyFigures = stream.Needs{Sums: true, Durations: true, FewValues: true}

func newTally() *tally { return &tally{Functions: []*row{}, byEvent: map[eventKey]*eventRow{}} }

// read adds each call to the row that rowOf gives it, if any. It passes all events to also, which may be nil.
func (t *tally) read(src stream.Source, rowOf func(*stream.Call) *row, also func(*stream.Event)) error {
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	return t.scan(events, rowOf, also)
}

// scan is like read, for a recording that is open.
func (t *tally) scan(events *stream.Stream, rowOf func(*stream.Call) *row, also func(*stream.Event)) error {
	events.Opened = func(c *stream.Call) { t.enter(c, rowOf(c)) }
	err := events.Each(func(e *stream.Event) error {
		if t.add(e); also != nil {
			also(e)
		}
		return nil
	})
	t.conclude(events)
	return err
}

func (t *tally) add(e *stream.Event) {
	switch e.Type {
	case report.TypeReturn:
		t.leave(e.Selected)
	case report.TypeEvent:
		t.eventRow(e).add(e)
	}
}

// conclude works out the figures that are not kept up to date.
func (t *tally) conclude(events *stream.Stream) {
	t.Lost, t.Dropped, t.gaps, t.hasOffCPU = events.Lost(), events.Dropped(), events.Gaps(), events.HasOffCPU()
	if events.Several() {
		t.Recordings = events.Recordings()
	}
	for _, r := range t.Functions {
		r.conclude(t.hasOffCPU)
	}
	sortEvents(t.Events)
}

func (r *row) conclude(hasOffCPU bool) {
	d := &r.durations
	if r.Min, r.P50, r.P99, r.Max = d.min, d.percentile(50), d.percentile(99), d.max; hasOffCPU {
		r.exposeOffCPU()
	}
}

func sortEvents(rows []*eventRow) {
	slices.SortStableFunc(rows, func(a, b *eventRow) int {
		return cmp.Or(cmp.Compare(a.Event, b.Event), cmp.Compare(b.Period, a.Period))
	})
}

func (t *tally) newRow(fn *report.Func) *row {
	r := &row{Func: fn.Name, Symbol: fn.Symbol, Object: fn.Object, Source: fn.Source}
	t.Functions = append(t.Functions, r)
	return r
}

// funcRow returns the row of c's function.
func (t *tally) funcRow(c *stream.Call) *row {
	for c.Func.Index >= len(t.byFunc) {
		t.byFunc = append(t.byFunc, nil)
	}
	if t.byFunc[c.Func.Index] == nil {
		t.byFunc[c.Func.Index] = t.newRow(c.Func)
	}
	return t.byFunc[c.Func.Index]
}

func (t *tally) enter(c *stream.Call, r *row) {
	call := t.open.Of(c)
	if *call = (openCall{row: r, slot: c.Slot, start: c.Start, entered: c.Entered()}); r != nil {
		call.around = r.setInnermost(c.Track, call)
	}
}

func (t *tally) leave(c *stream.Call) {
	call := t.open.Of(c)
	r := call.row
	if r == nil {
		return
	}
	r.setInnermost(c.Track, call.around)
	call.row = nil
	r.add(c, &call.counted)
	if call.around != nil {
		call.around.counted.add(call.counted)
	}
	if r.spread != nil {
		r.spread.add(c, call)
	}
	if !c.Timed {
		t.noteUntimed(c)
	}
}

// add is like [sums.add].
func (r *row) add(c *stream.Call, counted *times) {
	if r.sums.add(c, counted); c.Sum != nil {
		r.durations.addAll(c.Sum.Durations)
	} else if c.Timed {
		r.durations.add(c.Dur)
	}
}

// noteUntimed counts why a call has no duration.
func (t *tally) noteUntimed(c *stream.Call) {
	switch {
	case c.Headless:
		t.headless++
	case c.Inherited:
	case c.Folded:
		t.folded++
	default:
		t.ends[c.End]++
	}
}

// setInnermost returns the call that was the innermost before. Either may be nil.
func (r *row) setInnermost(track int, call *openCall) (old *openCall) {
	if r.innermost != nil && r.track == track || r.innermost == nil && len(r.others) == 0 {
		old, r.track, r.innermost = r.innermost, track, call
		return old
	}
	if r.others == nil {
		r.others = map[int]*openCall{}
	}
	if old = r.others[track]; call == nil {
		delete(r.others, track)
	} else {
		r.others[track] = call
	}
	return old
}

func keyOfEvent(e *stream.Event) eventKey {
	key := eventKey{name: e.Name, fn: e.Func}
	if e.Func == nil {
		key.object = e.Object()
	}
	return key
}

func (t *tally) newEventRow(key eventKey) *eventRow {
	r := &eventRow{Event: key.name, Object: key.object}
	if key.fn != nil {
		r.Func, r.Object = key.fn.Name, key.fn.Object
	}
	t.Events = append(t.Events, r)
	return r
}

// eventRow returns the row of e's name and function.
func (t *tally) eventRow(e *stream.Event) *eventRow {
	key := keyOfEvent(e)
	r := t.byEvent[key]
	if r == nil {
		r = t.newEventRow(key)
		t.byEvent[key] = r
	}
	return r
}

func (r *eventRow) add(e *stream.Event) {
	r.Count++
	r.Period += max(e.Count, 1)
}
