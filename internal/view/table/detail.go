package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

var errOnlyEvents = errors.New(`this needs calls, and there are only single events; "gouprobe record -f FUNC" traces calls`)

// readMatching is like read for the functions that match a glob, and fails if none does.
func (t *tally) readMatching(src stream.Source, glob string, rowOf func(*stream.Call) *row) error {
	matcher, others := stream.NewMatcher(glob), newTally()
	src.Needs = onlyFigures
	err := t.read(src, func(c *stream.Call) *row {
		if matcher.Func(c.Func) {
			return rowOf(c)
		}
		others.funcRow(c)
		return nil
	}, nil)
	if err != nil || len(t.Functions) > 0 {
		t.Events = nil
		return err
	}
	if len(others.Functions) == 0 && len(t.Events) > 0 {
		return errOnlyEvents
	}
	hint := names.Suggest(glob, slices.Values(cells(others.Functions, func(r *row) string { return r.Func })))
	return fmt.Errorf("no call of %q%s", glob, cmp.Or(hint, `; "gouprobe report" lists the functions`))
}

// Histogram draws the durations of each function that matches a glob.
func Histogram(w io.Writer, src stream.Source, glob string, o Options) error {
	src.Options.NoStacks = true
	t := newTally()
	if err := t.readMatching(src, glob, t.funcRow); err != nil {
		return err
	}
	if err := t.arrange(o); err != nil {
		return err
	}
	for _, r := range t.Functions {
		r.Histogram = r.durations.bins()
	}
	return write(w, o, t, func(p *page) {
		for _, r := range t.Functions {
			p.blankLine()
			p.figures([]*row{r}, o, functionLabels([]*row{r}))
			p.bars(r.Histogram)
		}
		p.notes(t)
	})
}

func (p *page) bars(bins []bin) {
	if len(bins) == 0 {
		return
	}
	columns := []column{
		{title: "from", cells: cells(bins, func(b bin) string { return output.Duration(b.From) })},
		{title: "to", cells: cells(bins, func(b bin) string { return output.Duration(b.To) })},
		{title: "calls", cells: cells(bins, func(b bin) string { return strconv.FormatUint(b.Count, 10) })},
	}
	_, _, room := fit(columns, min(cmp.Or(p.Width, 80), 80), 0)
	most := slices.MaxFunc(bins, func(a, b bin) int { return cmp.Compare(a.Count, b.Count) }).Count
	p.blankLine()
	p.grid(columns, labels{texts: cells(bins, func(b bin) string { // rounded up, so that a single outlier shows
		return strings.Repeat("#", int((b.Count*uint64(room)+most-1)/most))
	})})
}

// Callers writes a row for each source line that calls a function that matches a glob.
func Callers(w io.Writer, src stream.Source, glob string, o Options) error {
	type key struct {
		fn     *report.Func
		caller callerPos
	}
	t, rows := newTally(), map[key]*row{}
	err := t.readMatching(src, glob, func(c *stream.Call) *row {
		k := key{c.Func, callerOf(c.Call)}
		if rows[k] == nil {
			rows[k] = t.newRow(c.Func)
			rows[k].Caller = new(k.caller)
		}
		return rows[k]
	})
	if err != nil {
		return err
	}
	slices.SortFunc(t.Functions, func(a, b *row) int { // this settles ties
		return cmp.Or(cmp.Compare(a.Caller.Func, b.Caller.Func), cmp.Compare(a.Caller.File, b.Caller.File), cmp.Compare(a.Caller.Line, b.Caller.Line))
	})
	if err := t.arrange(o); err != nil {
		return err
	}
	return write(w, o, t, func(p *page) {
		shown := o.briefNames(cells(t.Functions, func(r *row) string { return r.Caller.Func }))
		for _, group := range groupBy(t.Functions, (*row).name) {
			p.blankLine()
			p.paragraph(output.Plain, "Calls of "+group[0].name()+":")
			p.figures(group, o, labels{title: "from", texts: cells(group, func(r *row) string {
				return (&callerPos{shown[r.Caller.Func], r.Caller.File, r.Caller.Line}).String()
			})})
		}
		p.notes(t)
	})
}

// callerOf returns where c was called. Without a stack, only the traced call around it is known.
func callerOf(c *report.Call) callerPos {
	switch {
	case c.Stack != nil && c.Stack.Caller != nil:
		f := c.Stack.Caller.Loc.Frames()[0]
		return callerPos{f.Func, f.File, f.Line}
	case c.Parent != nil:
		return callerPos{Func: "[inside " + c.Parent.Func.Name + "]"}
	}
	return callerPos{}
}

func (s *callerPos) String() string {
	text := cmp.Or(s.Func, "[unknown]")
	if s.File != "" {
		text += fmt.Sprintf(" %s:%d", path.Base(s.File), s.Line)
	}
	return names.Escape(text)
}
