// Package table sums a recording up by function.
package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// Options adjust a table.
type Options struct {
	Sort     string // one of SortKeys
	JSON     bool
	Terminal output.Terminal
}

// figure is a number that each row has.
type figure struct {
	name     string
	of       func(*row) uint64
	dropRank int // as in column
}

const (
	keyCalls = "calls"
	keyName  = "name"
)

var figures = []figure{
	{keyCalls, func(r *row) uint64 { return r.Calls }, 0},
	{"total", func(r *row) uint64 { return r.Total }, 0},
	{"self", func(r *row) uint64 { return r.Self }, 1},
	{"min", func(r *row) uint64 { return r.Min }, 6},
	{"p50", func(r *row) uint64 { return r.P50 }, 3},
	{"p99", func(r *row) uint64 { return r.P99 }, 4},
	{"max", func(r *row) uint64 { return r.Max }, 5},
}

// SortKeys returns what a table can be sorted by.
func SortKeys() []string {
	var keys []string
	for _, f := range figures {
		keys = append(keys, f.name)
	}
	return append(keys, keyName)
}

// known reports whether r has the figure: a row of untimed calls has no times.
func (f figure) known(r *row) bool {
	return f.name == keyCalls || r.durations.count > 0
}

func (f figure) format(n uint64) string {
	if f.name == keyCalls {
		return strconv.FormatUint(n, 10)
	}
	return output.Duration(n)
}

func (f figure) text(r *row) string {
	if !f.known(r) {
		return "-"
	}
	return f.format(f.of(r))
}

func (f figure) column(rows []*row, o Options) column {
	c := column{title: f.name, dropRank: f.dropRank, cells: cells(rows, f.text)}
	if f.name == o.Sort {
		c.dropRank = 0
	}
	return c
}

func cells[T any](rows []T, text func(T) string) []string {
	list := make([]string, len(rows))
	for i, r := range rows {
		list[i] = text(r)
	}
	return list
}

// sortFigure returns what rows are sorted by, the greatest first. When sorting by name, it returns
// a figure that is 0 for every row.
func (o Options) sortFigure() figure {
	if i := slices.Index(SortKeys(), o.Sort); i >= 0 && i < len(figures) {
		return figures[i]
	}
	return figure{of: func(*row) uint64 { return 0 }}
}

// arrange labels and sorts the rows.
func (t *tally) arrange(o Options) {
	for _, r := range t.Functions {
		r.label = r.Func
	}
	relabel(t.Functions, func(r *row) string { return names.Full(r.Symbol) })
	relabel(t.Functions, func(r *row) string { return r.label + " (" + path.Base(r.Object) + ")" })
	relabel(t.Functions, func(r *row) string { return r.label + " (" + path.Base(r.Source) + ")" })
	relabel(t.Functions, func(r *row) string { return r.Func + " (" + r.Source + ")" })
	key := o.sortFigure()
	slices.SortStableFunc(t.Functions, func(a, b *row) int {
		return cmp.Or(cmp.Compare(key.of(b), key.of(a)), cmp.Compare(a.label, b.label))
	})
}

// relabel gives a longer label to rows that share theirs, where that tells some of them apart.
func relabel(rows []*row, longer func(*row) string) {
	groups := map[string][]*row{}
	for _, r := range rows {
		groups[r.label] = append(groups[r.label], r)
	}
	for _, group := range groups {
		if len(group) == 1 {
			continue
		}
		if labels := cells(group, longer); slices.Min(labels) != slices.Max(labels) {
			for i, r := range group {
				r.label = labels[i]
			}
		}
	}
}

func (r *row) name() string { return names.Escape(r.label) }

// Functions writes a row for each function, and for each other event.
func Functions(w io.Writer, src stream.Source, o Options) error {
	src.Options.NoStacks = true
	t := newTally()
	if err := t.read(src, t.funcRow, nil); err != nil {
		return err
	}
	t.arrange(o)
	return write(w, o, t, func(p *page) {
		p.figures(t.Functions, o, "function", cells(t.Functions, (*row).name))
		p.events(t.Events)
		p.notes(t)
	})
}

// write writes data as JSON, or else the page that draw makes.
func write(w io.Writer, o Options, data any, draw func(*page)) (err error) {
	p := page{Terminal: o.Terminal}
	if o.JSON {
		p.text, err = marshal(data)
	} else {
		draw(&p)
	}
	if err == nil {
		_, err = w.Write(p.text)
	}
	return err
}

// marshal returns a line of JSON that is safe on a terminal: encoding/json lets some control characters pass.
func marshal(data any) ([]byte, error) {
	text, err := json.Marshal(data)
	safe := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if unicode.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return append(safe, '\n'), err
}

func (p *page) figures(rows []*row, o Options, title string, labels []string) {
	if len(rows) == 0 {
		return
	}
	var columns []column
	for _, f := range figures {
		columns = append(columns, f.column(rows, o))
	}
	if slices.ContainsFunc(rows, func(r *row) bool { return r.Overhead > 0 }) {
		columns = append(columns, column{title: "probe", dropRank: 2, cells: cells(rows, func(r *row) string {
			if r.Total == 0 {
				return "-"
			}
			return percent(r.Overhead, r.Total, 0)
		})})
	}
	p.grid(columns, title, labels)
}

func percent(part, whole uint64, decimals int) string {
	return strconv.FormatFloat(100*float64(min(part, whole))/float64(max(whole, 1)), 'f', decimals, 64) + "%"
}

// events adds a table for each event. Shares are of the periods, as in perf report.
func (p *page) events(rows []*eventRow) {
	for len(rows) > 0 {
		n, period := 0, uint64(0)
		for ; n < len(rows) && rows[n].Event == rows[0].Event; n++ {
			period += rows[n].Period
		}
		group := rows[:n]
		rows = rows[n:]
		p.blankLine()
		p.grid([]column{
			{title: "count", cells: cells(group, func(r *eventRow) string { return strconv.FormatUint(r.Count, 10) })},
			{title: "share", cells: cells(group, func(r *eventRow) string { return percent(r.Period, period, 1) })},
		}, names.Escape(group[0].Event), cells(group, func(r *eventRow) string {
			name := cmp.Or(r.Func, "[unknown]")
			if r.Object != "" {
				name += " (" + strings.Trim(path.Base(r.Object), "[]") + ")"
			}
			return names.Escape(name)
		}))
	}
}
