// Package table sums a recording up by function.
package table

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// Options adjust a table.
type Options struct {
	Sort      string // one of SortKeys
	Rows      int    // the most rows of a view that is bounded; 0 for its default
	FullNames bool
	JSON      bool
	Terminal  output.Terminal
}

// arrange labels and sorts the rows.
func (t *tally) arrange(o Options) error {
	label(t.Functions, o)
	labelEvents(t.Events, o)
	key := o.sortFigure()
	slices.SortStableFunc(t.Functions, func(a, b *row) int {
		return cmp.Or(cmp.Compare(key.of(b), key.of(a)), cmp.Compare(a.label, b.label))
	})
	return o.checkSort(t.hasOffCPU)
}

// Functions writes a row for each function, and for each other event.
func Functions(w io.Writer, src stream.Source, o Options) error {
	src.Options.NoStacks, src.Needs = true, onlyFigures
	t := newTally()
	if err := t.read(src, t.funcRow, nil); err != nil {
		return err
	}
	return t.write(w, o)
}

func (t *tally) write(w io.Writer, o Options) error {
	if err := t.arrange(o); err != nil {
		return err
	}
	return write(w, o, t, func(p *page) {
		p.figures(t.Functions, o, functionLabels(t.Functions))
		p.events(t.Events)
		p.notes(t)
	})
}

func functionLabels(rows []*row) labels {
	return labels{title: "function", texts: cells(rows, (*row).name)}
}

// write writes data as JSON, or else the page that draw makes.
func write(w io.Writer, o Options, data any, draw func(*page)) (err error) {
	p := newPage(o)
	if o.JSON {
		p.text, err = output.MarshalJSON(data)
	} else {
		draw(p)
	}
	if err == nil {
		_, err = w.Write(p.text)
	}
	return err
}

func (p *page) figures(rows []*row, o Options, l labels) {
	if len(rows) > 0 {
		p.grid(columnsOf(rows, figuresOf(rows[0].offCPU != nil), o), l)
	}
}

// events adds a table for each event.
func (p *page) events(rows []*eventRow) {
	for _, group := range groupBy(rows, func(r *eventRow) string { return r.Event }) {
		p.blankLine()
		p.grid(eventColumns(group), labels{title: names.Escape(group[0].Event), texts: cells(group, place)})
	}
}

// eventColumns returns the counts, and their shares of the periods, as in perf report.
func eventColumns(rows []*eventRow) []column {
	var period uint64
	for _, r := range rows {
		period += r.Period
	}
	return []column{
		{title: "count", cells: cells(rows, func(r *eventRow) string { return strconv.FormatUint(r.Count, 10) })},
		{title: "share", cells: cells(rows, func(r *eventRow) string { return percent(r.Period, period, 1) })},
	}
}

// place returns where the events of a row occurred.
func place(r *eventRow) string {
	name := cmp.Or(r.label, "[unknown]")
	if r.Object != "" {
		name += " (" + strings.Trim(path.Base(r.Object), "[]") + ")"
	}
	return names.Escape(name)
}
