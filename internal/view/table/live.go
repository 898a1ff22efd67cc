package table

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

const (
	// eventsPerTurn is how many events the reader takes before it lets others see the table.
	eventsPerTurn = 4096
	// recorderLag is how long a recorder may hold back an event. Only a longer silence shows that a call still runs.
	recorderLag = 500 * time.Millisecond
)

// Live is the table of a recording that is still being made. While Read runs, the other methods
// may be called from any goroutine.
type Live struct {
	mu      sync.Mutex
	tally   *tally
	latest  uint64    // the time of the latest event
	idle    time.Time // since when the reader has had nothing to do; zero if it has
	labeled int       // how many of the rows have a label
	earlier map[*row]pace
	paced   time.Time // when the paces were measured
}

// pace is how often a function was called between the last two frames.
type pace struct {
	calls     uint64 // so far, then
	perSecond float64
}

// NewLive returns an empty table.
func NewLive() *Live { return &Live{tally: newTally(), earlier: map[*row]pace{}} }

// Read sums up a recording until it ends.
func (l *Live) Read(src stream.Source) error {
	// A lock for each event would cost as much as the rest of the work, so the reader keeps it for a while.
	var taken int
	release := func() {
		if taken > 0 {
			taken = 0
			l.mu.Unlock()
		}
	}
	take := func() {
		if taken == 0 {
			l.mu.Lock()
			l.idle = time.Time{}
		}
		taken++
	}
	defer release()
	src.Options.NoStacks = true
	src.Options.Idle = func() {
		if taken > 0 {
			l.idle = time.Now()
		}
		release()
	}
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	t := l.tally
	events.Opened = func(c *stream.Call) {
		take()
		t.enter(c, t.funcRow(c))
	}
	err = events.Each(func(e *stream.Event) error {
		if take(); l.latest == 0 {
			t.hasOffCPU = events.HasOffCPU()
		}
		l.latest = max(l.latest, e.Time)
		if t.add(e); taken >= eventsPerTurn {
			release()
		}
		return nil
	})
	take()
	t.conclude(events)
	return err
}

// Begin tells that the recording has just begun. The first rates are measured from now.
func (l *Live) Begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paced = time.Now()
}

// Reset forgets the calls that have ended. Those that are open will count whole.
func (l *Live) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tally
	for _, r := range t.Functions {
		r.sums, r.durations = sums{}, histogram{}
	}
	for _, call := range t.open {
		call.counted = times{}
	}
	t.Events, t.ends, t.headless, t.folded = nil, [len(t.ends)]uint64{}, 0, 0
	clear(t.byEvent)
	clear(l.earlier)
	l.paced = time.Now()
}

// now returns a time that the recording has surely reached.
func (l *Live) now() uint64 {
	if l.idle.IsZero() {
		return l.latest
	}
	return l.latest + uint64(max(time.Since(l.idle)-recorderLag, 0))
}

// liveRow is a row with its calls that have not ended.
type liveRow struct {
	*row
	open      uint64
	age       uint64 // of the oldest open call
	perSecond string
}

// key returns what the row is sorted by. A call that hangs must not wait for its end to be seen.
func (r liveRow) key(f figure) uint64 {
	switch f.name {
	case keyCalls:
		return r.Calls + r.open
	case keyTotal:
		return r.Total + r.age
	case keyMax:
		return max(r.Max, r.age)
	}
	return f.of(r.row)
}

// rows returns the functions that have calls, sorted.
func (l *Live) rows(o Options) []liveRow {
	t, now := l.tally, l.now()
	if l.labeled != len(t.Functions) {
		label(t.Functions, o)
		l.labeled = len(t.Functions)
	}
	open := map[*row]liveRow{}
	for _, call := range t.open {
		if call.row != nil && call.entered {
			open[call.row] = liveRow{open: open[call.row].open + 1, age: max(open[call.row].age, now-min(call.start, now))}
		}
	}
	// A frame that a key asks for may come too soon to measure a rate.
	const shortestSpan = 50 * time.Millisecond
	span, key := time.Since(l.paced), o.sortFigure()
	var rows []liveRow
	for _, r := range t.Functions {
		live := open[r]
		if live.row = r; r.Calls+live.open == 0 {
			continue
		}
		if key.ofSpread() {
			r.conclude(t.hasOffCPU)
		}
		if calls := r.Calls + live.open; span >= shortestSpan {
			l.earlier[r] = pace{calls, float64(calls-min(l.earlier[r].calls, calls)) / span.Seconds()}
		}
		if live.perSecond = "-"; l.earlier[r].calls > 0 {
			live.perSecond = rate(l.earlier[r].perSecond)
		}
		rows = append(rows, live)
	}
	if span >= shortestSpan {
		l.paced = l.paced.Add(span)
	}
	slices.SortStableFunc(rows, func(a, b liveRow) int {
		return cmp.Or(cmp.Compare(b.key(key), a.key(key)), cmp.Compare(a.label, b.label))
	})
	return rows
}

// Frame returns the table as it is now, in at most so many lines, of which there must be two.
func (l *Live) Frame(o Options, height int) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, rows, events := newPage(o), l.rows(o), l.eventTotals()
	forEvents := 0
	if len(events) > 0 {
		forEvents = min(len(events)+1, max(height/3, height-len(rows)-1))
	}
	if forEvents < 2 {
		forEvents = 0
	}
	if len(rows) > 0 {
		shown := min(fitting(len(rows), height-forEvents), cmp.Or(o.Rows, height))
		p.liveRows(rows[:shown], l.tally.hasOffCPU, o)
		p.more(len(rows)-shown, height-forEvents)
	}
	if forEvents > 0 {
		shown := fitting(len(events), forEvents)
		p.grid(eventColumns(events[:shown])[:1], labels{title: "event", texts: cells(events[:shown], func(r *eventRow) string { return names.Escape(r.Event) })})
		p.more(len(events)-shown, forEvents)
	}
	if len(p.text) == 0 {
		return []string{"no calls so far"}
	}
	return strings.Split(strings.TrimSuffix(string(p.text), "\n"), "\n")
}

// fitting returns how many of n rows fit in some lines, beside their title and the line that counts the others.
func fitting(n, lines int) int {
	if n < lines {
		return n
	}
	return max(lines-2, 1)
}

func (p *page) more(n, lines int) {
	if n > 0 && lines > 2 {
		p.line(output.Dim, fmt.Sprintf("and %d more", n))
	}
}

// eventTotals returns a row for each event that is no call, the most frequent first.
func (l *Live) eventTotals() (totals []*eventRow) {
	for _, group := range groupBy(l.tally.Events, func(r *eventRow) string { return r.Event }) {
		total := &eventRow{Event: group[0].Event}
		for _, r := range group {
			total.Count += r.Count
		}
		totals = append(totals, total)
	}
	slices.SortStableFunc(totals, func(a, b *eventRow) int { return cmp.Compare(b.Count, a.Count) })
	return totals
}

func (p *page) liveRows(live []liveRow, hasOffCPU bool, o Options) {
	rows := make([]*row, len(live))
	for i, r := range live {
		r.conclude(hasOffCPU)
		rows[i] = r.row
	}
	// The rate and the open calls need the room of the minimum.
	list := slices.DeleteFunc(figuresOf(hasOffCPU), func(f figure) bool { return f.name == keyCalls || f.name == keyMin && o.Sort != keyMin })
	columns := append([]column{
		{title: keyCalls, cells: cells(live, func(r liveRow) string { return strconv.FormatUint(r.Calls+r.open, 10) })},
		{title: "per s", dropRank: 5, cells: cells(live, func(r liveRow) string { return r.perSecond })},
	}, columnsOf(rows, list, o)...)
	columns = append(columns, column{title: "open", cells: cells(live, func(r liveRow) string {
		switch {
		case r.open == 0:
			return ""
		case r.age < uint64(time.Millisecond): // it was merely caught in the act
			return strconv.FormatUint(r.open, 10)
		}
		return fmt.Sprintf("%d >%s", r.open, output.Duration(r.age))
	})})
	p.grid(columns, functionLabels(rows))
}

func rate(n float64) string {
	switch {
	case n >= 999_500:
		return fmt.Sprintf("%.3gM", n/1e6)
	case n >= 9_999.5:
		return fmt.Sprintf("%.3gk", n/1e3)
	case n > 0 && n < 1:
		return "<1"
	}
	return fmt.Sprintf("%.0f", n)
}

// Write writes the table as [Functions] does. Read must have returned.
func (l *Live) Write(w io.Writer, o Options) error {
	t := l.tally
	t.Functions = slices.DeleteFunc(t.Functions, func(r *row) bool { return r.Calls == 0 })
	if len(t.Functions) == 0 {
		o.Sort = keyName // without a single event it is not known whether the key was recorded
	}
	return t.write(w, o)
}
