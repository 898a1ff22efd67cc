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

	Calls   uint64 `json:"calls"`
	Untimed uint64 `json:"untimed"`
	Total   uint64 `json:"total_ns"`
	Self    uint64 `json:"self_ns"`
	Min     uint64 `json:"min_ns"`
	P50     uint64 `json:"p50_ns"`
	P99     uint64 `json:"p99_ns"`
	Max     uint64 `json:"max_ns"`

	Overhead     uint64 `json:"overhead_ns"`
	SelfOverhead uint64 `json:"self_overhead_ns"`
	Histogram    []bin  `json:"histogram,omitempty"`

	label     string // tells it from other rows of the same name
	durations histogram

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
	Event  string `json:"event"`
	Func   string `json:"func"`
	Object string `json:"object"`
	Count  uint64 `json:"count"`
	Period uint64 `json:"period"` // the sum of the periods; a tracepoint's is 1
}

type eventKey struct {
	name, object string
	fn           *report.Func
}

type openCall struct {
	row *row
	// around is the innermost call of the same row around this one.
	around *openCall
	// The time that nested calls of the same row have already added to the row.
	counted, countedOverhead uint64
}

// tally sums up one recording. Its exported members are the JSON.
type tally struct {
	Lost      uint64      `json:"lost"`
	Dropped   uint64      `json:"dropped_returns"`
	Functions []*row      `json:"functions"`
	Events    []*eventRow `json:"events,omitempty"`

	gaps     []string
	ends     [report.EndOpen + 1]uint64 // of the untimed calls
	headless uint64
	folded   uint64
	byFunc   []*row
	byEvent  map[eventKey]*eventRow
	open     stream.Slots[openCall]
	finish   func() // if set, it runs after the last event, while the recording is still open
}

func newTally() *tally { return &tally{Functions: []*row{}, byEvent: map[eventKey]*eventRow{}} }

// read adds each call to the row that rowOf gives it, if any. It passes all events to also, which may be nil.
func (t *tally) read(src stream.Source, rowOf func(*stream.Call) *row, also func(*stream.Event)) error {
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	events.Opened = func(c *stream.Call) { t.enter(c, rowOf(c)) }
	err = events.Each(func(e *stream.Event) error {
		switch e.Type {
		case report.TypeReturn:
			t.leave(e.Selected)
		case report.TypeEvent:
			t.addEvent(e)
		}
		if also != nil {
			also(e)
		}
		return nil
	})
	if t.finish != nil {
		t.finish()
	}
	t.Lost, t.Dropped, t.gaps = events.Lost(), events.Dropped(), events.Gaps()
	for _, r := range t.Functions {
		d := &r.durations
		r.Min, r.P50, r.P99, r.Max = d.min, d.percentile(50), d.percentile(99), d.max
	}
	slices.SortStableFunc(t.Events, func(a, b *eventRow) int {
		return cmp.Or(cmp.Compare(a.Event, b.Event), cmp.Compare(b.Period, a.Period))
	})
	return err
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
	if *call = (openCall{row: r}); r != nil {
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
	if c.Timed {
		r.Total += c.Dur - min(call.counted, c.Dur)
		r.Overhead += c.Overhead - min(call.countedOverhead, c.Overhead)
		r.Self += c.Self
		r.SelfOverhead += c.SelfOverhead
		call.counted, call.countedOverhead = c.Dur, max(c.Overhead, call.countedOverhead)
	} else if c.Folded {
		r.Self += c.Self
		r.SelfOverhead += c.SelfOverhead
	}
	if call.around != nil {
		call.around.counted += call.counted
		call.around.countedOverhead += call.countedOverhead
	}
	switch {
	case c.Headless:
		t.headless++
	case c.Inherited: // the parent process counts and times it
	case c.Timed:
		r.Calls++
		r.durations.add(c.Dur)
	case c.Folded:
		r.Calls++
		r.Untimed++
		t.folded++
	default:
		r.Calls++
		r.Untimed++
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

func (t *tally) addEvent(e *stream.Event) {
	key := eventKey{name: e.Name, fn: e.Func}
	if e.Func == nil && e.Stack != nil && e.Stack.Loc.Mapping != nil {
		key.object = e.Stack.Loc.Mapping.Path
	}
	r := t.byEvent[key]
	if r == nil {
		r = &eventRow{Event: e.Name, Object: key.object}
		if e.Func != nil {
			r.Func, r.Object = e.Func.Name, e.Func.Object
		}
		t.byEvent[key], t.Events = r, append(t.Events, r)
	}
	r.Count++
	r.Period += max(e.Count, 1)
}
