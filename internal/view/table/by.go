package table

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// defaultValues is how many values of each function get a row.
const defaultValues = 30

const absentText = "(none)"

// grouped says which values a row stands for. Its exported members are the JSON.
type grouped struct {
	By json.RawMessage `json:"by"`
	// ByPretty is set where it differs. The row's calls then share only this form, and By is that of the first.
	ByPretty json.RawMessage `json:"by_pretty,omitempty"`
	Rest     *rest           `json:"rest,omitempty"`

	subject                 *subject
	text                    string
	number                  float64 // of the first value, or 0; it orders numbers by size
	absent, uncaptured, cut bool    // of some value
}

// rest describes the row of all values that have none of their own.
type rest struct {
	Values  int  `json:"values"`
	AtLeast bool `json:"at_least"` // there were too many values to count them
}

// parseFields reads the names of --by. Each item may have several, with commas between them.
func parseFields(lists []string) (fields []*stream.Field, err error) {
	const maxFields = 8
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		f, err := stream.ParseField(strings.TrimSpace(name))
		if err != nil {
			return nil, fmt.Errorf("in --by, %w", err)
		}
		if !slices.ContainsFunc(fields, func(have *stream.Field) bool { return have.String() == f.String() }) {
			fields = append(fields, f)
		}
	}
	if len(fields) > maxFields {
		return nil, fmt.Errorf("--by takes at most %d names", maxFields)
	}
	return fields, nil
}

// By writes a row for each function and each of its values of some fields, and the same for other events.
func By(w io.Writer, src stream.Source, lists []string, o Options) error {
	fields, err := parseFields(lists)
	if err != nil {
		return err
	}
	src.Options.NoStacks, src.Reread = true, true
	events, err := stream.Open(src)
	if err != nil {
		return err
	}
	defer events.Close()
	g := newGrouping(fields, cmp.Or(o.Rows, defaultValues), o.Sort)
	if err := cmp.Or(g.whole.scan(events, g.opened, g.take), g.doubts(), o.checkSort(events.HasOffCPU())); err != nil {
		return err
	}
	if g.overflow {
		if events, err = events.Again(); err != nil {
			return err
		}
		defer events.Close()
		g = g.again()
		if err := g.whole.scan(events, g.opened, g.take); err != nil {
			return err
		}
	}
	g.conclude(events)
	data := struct {
		*tally
		LeftOut uint64 `json:"left_out"`
	}{g.tally, g.dropUnnamed()}
	g.arrangeGroups(o)
	return write(w, o, data, func(p *page) { p.groups(g, data.LeftOut, o) })
}

// doubts returns an error for each name that no call or event had.
func (g *grouping) doubts() error {
	var list []error
	for _, f := range g.fields {
		if doubt := f.Doubt(); doubt != "" {
			if !strings.Contains(doubt, "; ") {
				doubt += `; "gouprobe script" shows the values that were recorded`
			}
			list = append(list, errors.New("in --by, "+doubt))
		}
	}
	return errors.Join(list...)
}

func describe(fields []*stream.Field, operands []operand) *grouped {
	by, texts := &grouped{}, make([]string, len(fields))
	by.number, _ = operands[0].value.Pretty().Float64()
	var present []report.Value
	for i, o := range operands {
		if !o.present {
			by.absent, texts[i] = true, absentText
			continue
		}
		o.value.Name = fields[i].String()
		present = append(present, o.value)
		v := o.value.Pretty()
		texts[i] = string(v.AppendText(nil)) + lengthIfCut(v)
		by.uncaptured, by.cut = by.uncaptured || v.Kind() == report.KindUnknown, by.cut || v.Cut()
	}
	by.By, by.ByPretty = listing.AppendBothForms(nil, nil, listing.AppendJSONValues, present)
	by.text = strings.Join(texts, ", ")
	return by
}

// lengthIfCut tells apart the rows of cut values that begin alike. Only the JSON has their lengths.
func lengthIfCut(v report.Value) string {
	var whole struct{ Len uint64 }
	if !v.Cut() || json.Unmarshal(v.AppendJSON(nil), &whole) != nil || whole.Len == 0 {
		return ""
	}
	return fmt.Sprintf(" (length %d)", whole.Len)
}

// dropUnnamed removes the functions and events that never had any of the names, and returns how often they occurred.
func (g *grouping) dropUnnamed() (count uint64) {
	g.Functions = slices.DeleteFunc(g.Functions, func(r *row) bool {
		if !r.subject.named {
			count += r.Calls
		}
		return !r.subject.named
	})
	g.Events = slices.DeleteFunc(g.Events, func(r *eventRow) bool {
		if !r.subject.named {
			count += r.Count
		}
		return !r.subject.named
	})
	return count
}

// arrangeGroups puts the rows of each subject together, with its rest last. The functions are in the order of the plain table.
func (g *grouping) arrangeGroups(o Options) {
	_ = g.whole.arrange(o) // the sort key has been checked
	place := map[*row]int{}
	for i, r := range g.whole.Functions {
		place[r] = i
	}
	whole, key := func(r *row) *row { return g.whole.byFunc[r.subject.fn.Index] }, o.sortFigure()
	for _, r := range g.Functions {
		r.label = whole(r).label
		r.describeRest()
	}
	slices.SortStableFunc(g.Functions, func(a, b *row) int {
		return cmp.Or(place[whole(a)]-place[whole(b)], a.compare(b.grouped, key.of(a), key.of(b)))
	})
	labelEvents(g.Events, o)
	var events []*eventRow
	for _, rows := range groupBy(g.Events, func(r *eventRow) *subject { return r.subject }) {
		for _, r := range rows {
			r.describeRest()
		}
		slices.SortStableFunc(rows, func(a, b *eventRow) int {
			if o.Sort == keyName {
				return a.compare(b.grouped, 0, 0)
			}
			return a.compare(b.grouped, a.Period, b.Period)
		})
		events = append(events, rows...)
	}
	g.Events = events
}

// compare orders two rows of one subject, given their figures.
func (by *grouped) compare(other *grouped, figure, otherFigure uint64) int {
	switch {
	case by.Rest == nil && other.Rest != nil:
		return -1
	case by.Rest != nil && other.Rest == nil:
		return 1
	}
	return cmp.Or(cmp.Compare(otherFigure, figure), cmp.Compare(by.number, other.number), cmp.Compare(by.text, other.text))
}

func (by *grouped) describeRest() {
	if by.Rest == nil {
		return
	}
	s := by.subject
	*by.Rest = rest{Values: max(s.census.most-s.values, 1), AtLeast: s.census.pruned}
	switch by.text = fmt.Sprintf("(%d other values)", by.Rest.Values); {
	case by.Rest.AtLeast:
		by.text = fmt.Sprintf("(%d+ other values)", by.Rest.Values)
	case by.Rest.Values == 1:
		by.text = "(1 other value)"
	}
}

func (p *page) groups(g *grouping, leftOut uint64, o Options) {
	title := strings.Join(cells(g.fields, (*stream.Field).String), ", ")
	var all []*grouped
	for _, rows := range groupBy(g.Functions, func(r *row) *subject { return r.subject }) {
		p.blankLine()
		p.paragraph(output.Plain, "Calls of "+rows[0].name()+":")
		p.figures(rows, o, labels{title: title, values: true, texts: cells(rows, func(r *row) string {
			all = append(all, r.grouped)
			return r.text
		})})
	}
	for _, rows := range groupBy(g.Events, func(r *eventRow) *subject { return r.subject }) {
		p.blankLine()
		p.paragraph(output.Plain, eventHeading(rows[0]))
		p.grid(eventColumns(rows), labels{title: title, values: true, texts: cells(rows, func(r *eventRow) string {
			all = append(all, r.grouped)
			return r.text
		})})
	}
	p.notes(g.whole, groupNotes(all, leftOut)...)
}

func eventHeading(r *eventRow) string {
	if r.Func == "" && r.Object == "" {
		return "Events " + names.Escape(r.Event) + ":"
	}
	return "Events " + names.Escape(r.Event) + " in " + place(r) + ":"
}

// groupNotes explains the rows that are not those of one whole value.
func groupNotes(all []*grouped, leftOut uint64) (notes []string) {
	for _, note := range []struct {
		applies func(*grouped) bool
		text    string
	}{
		{func(by *grouped) bool { return by.Rest != nil }, "The values with the longest calls, the most time and the most calls have rows; --rows N shows more."},
		{func(by *grouped) bool { return by.uncaptured }, "? is a value that could not be captured."},
		{func(by *grouped) bool { return by.absent }, absentText + " is for calls or events that have no value of that name."},
		{func(by *grouped) bool { return by.cut }, "A value that ends in ... was cut, so its row may hold several; record with a larger --string-len."},
	} {
		if slices.ContainsFunc(all, note.applies) {
			notes = append(notes, note.text)
		}
	}
	if leftOut > 0 {
		notes = append(notes, fmt.Sprintf("Calls and events of other functions, which never have such a value and are left out: %d.", leftOut))
	}
	return notes
}
