package export

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/report"
)

const (
	// A sample's data has the common fields, the locations of two strings, 8 bytes for each column, and then the strings.
	textOffset    = 8
	inexactOffset = 12
	columnsOffset = 16

	// maxColumns keeps a Python handler's arguments within the 64 that perf has room for (MAX_FIELDS in trace-event-python.c).
	maxColumns = 50

	// A record has 64 KiB. The call chain takes up to 32, and the names in the field "inexact" up to 10.
	maxText        = 16 << 10
	maxColumnTexts = 4 << 10 // together

	// noNumber fills a numeric field whose value is not known. Unlike 0, it cannot pass for a real value.
	noNumber = 1 << 63
)

// perfEvent is an event of the export. perf gives all samples of an event the same fields, so its
// columns are those that any of its samples has.
type perfEvent struct {
	name      string
	plain     bool
	id        uint64 // 0 until it is declared; its columns are then fixed
	columns   []perfColumn
	missing   []string // the fields that lack their value in some sample
	overflows bool     // it has values that got no column
}

type perfColumn struct {
	name string
	fieldType
}

// perfShape places the fields of samples that have the same shape.
type perfShape struct {
	event  *perfEvent
	fields map[string]int // their indexes, by name
	source []int          // for each column the index of its field, or -1; nil until it is needed
}

// perfFields lays out and fills the data of samples.
type perfFields struct {
	events  []*perfEvent // in the order of their first samples
	byName  map[string]*perfEvent
	shapes  map[string]*perfShape
	fields  fieldList
	inexact []byte
}

func newPerfFields() *perfFields {
	// Any other character makes perf pass the field as a bytearray from then on (is_printable_array).
	return &perfFields{byName: map[string]*perfEvent{}, shapes: map[string]*perfShape{}, fields: fieldList{fieldRules: fieldRules{ascii: true}}}
}

// survey reads the recording once more, to learn its events and their columns.
func (p *perfFields) survey(events *stream.Stream) error {
	again, err := events.Again()
	if err != nil {
		return err
	}
	defer again.Close()
	_ = again.Each(func(e *stream.Event) error { // the export itself reports damage, after what precedes it
		if hasSample(e) {
			p.setSample(e, again.HasOffCPU())
		}
		return nil
	})
	for _, e := range p.events {
		e.addMissingColumns()
	}
	if i := slices.IndexFunc(p.events, func(e *perfEvent) bool { return e.overflows }); i >= 0 {
		events.Warn(fmt.Sprintf(`an event such as %s has more than %d values; the rest are only in its field "text"`, p.events[i].name, maxColumns))
	}
	return nil
}

// setSample makes e the present sample, and adds the columns that it needs to its event.
func (p *perfFields) setSample(e *stream.Event, hasOffCPU bool) *perfShape {
	l := &p.fields
	if l.reset(e.Name); e.Type == report.TypeReturn {
		l.addEnding(e.Call, hasOffCPU)
		l.addResults(e.Results())
	} else {
		l.addValues(e.Args())
	}
	if shape := p.shapes[string(l.shape)]; shape != nil {
		return shape
	}
	if p.byName[e.Name] == nil {
		p.byName[e.Name] = &perfEvent{name: e.Name, plain: e.Plain()}
		p.events = append(p.events, p.byName[e.Name])
	}
	shape := &perfShape{event: p.byName[e.Name], fields: map[string]int{}}
	for i, name := range l.identifiers("text") {
		shape.fields[name] = i
		shape.event.addColumn(name, l.list[i].fieldType)
	}
	p.shapes[string(l.shape)] = shape
	return shape
}

// addColumn sees to it that a field has a column that can hold it. Text can hold any.
func (e *perfEvent) addColumn(name string, t fieldType) {
	switch t {
	case typeNone, typeUnread:
		if !slices.Contains(e.missing, name) {
			e.missing = append(e.missing, name)
		}
		return
	case typeAddress:
		t = typeUint
	}
	switch i := slices.IndexFunc(e.columns, func(c perfColumn) bool { return c.name == name }); {
	case e.id != 0: // the recording has grown since the survey
	case i < 0 && len(e.columns) == maxColumns:
		e.overflows = true
	case i < 0:
		e.columns = append(e.columns, perfColumn{name, t})
	case e.columns[i].fieldType != t:
		e.columns[i].fieldType = typeText
	}
}

// addMissingColumns makes a column of text for each field that never has its value, and so has no type.
// A struct that is known at times has its members' columns.
func (e *perfEvent) addMissingColumns() {
	for _, name := range e.missing {
		if !slices.ContainsFunc(e.columns, func(c perfColumn) bool { return strings.HasPrefix(c.name+"_", name+"_") }) {
			e.addColumn(name, typeText)
		}
	}
}

// formatFields describes the data that [perfFields.appendRaw] makes.
func (e *perfEvent) formatFields() []tracepoint.Field {
	text := func(name string, offset int) tracepoint.Field {
		return tracepoint.Field{Name: name, Type: "char", Kind: tracepoint.DataLoc, Offset: offset, Size: 4, Signed: true}
	}
	fields := append(tracepoint.CommonFields(), text("text", textOffset), text(inexactField, inexactOffset))
	for i, c := range e.columns {
		switch offset := columnsOffset + 8*i; c.fieldType {
		case typeInt:
			fields = append(fields, tracepoint.Field{Name: c.name, Type: "s64", Offset: offset, Size: 8, Signed: true})
		case typeUint:
			fields = append(fields, tracepoint.Field{Name: c.name, Type: "u64", Offset: offset, Size: 8})
		default:
			fields = append(fields, text(c.name, offset))
		}
	}
	return fields
}

func (s *perfShape) sources() []int {
	if s.source == nil {
		for _, c := range s.event.columns {
			i, ok := s.fields[c.name]
			if !ok {
				i = -1
			}
			s.source = append(s.source, i)
		}
	}
	return s.source
}

// appendRaw appends the data of the present sample to an empty b.
func (p *perfFields) appendRaw(b []byte, shape *perfShape, e *stream.Event) []byte {
	columns := shape.event.columns
	b = binary.LittleEndian.AppendUint32(b, uint32(shape.event.id))
	b = binary.LittleEndian.AppendUint32(b, uint32(e.TID))
	b = append(b, make([]byte, columnsOffset-textOffset+8*len(columns))...)
	limit := len(b) + maxColumnTexts
	p.inexact = p.inexact[:0]
	for i, source := range shape.sources() {
		f, offset := field{inexact: true}, columnsOffset+8*i
		if source >= 0 {
			f = p.fields.list[source]
		}
		switch t := columns[i].fieldType; {
		case t == typeText:
			start := len(b)
			if b = f.appendText(b); len(b) > max(start, limit) {
				b, f.inexact = append(b[:max(start, limit)], "..."...), true
			}
			b = endString(b, start, offset)
		case t == f.fieldType, t == typeUint && f.fieldType == typeAddress:
			binary.LittleEndian.PutUint64(b[offset:], f.number)
		default:
			binary.LittleEndian.PutUint64(b[offset:], noNumber)
			f.inexact = true
		}
		if f.inexact {
			p.inexact = appendWord(p.inexact, columns[i].name)
		}
	}
	b = endString(append(b, p.inexact...), len(b), inexactOffset)
	start := len(b)
	if b = listing.AppendTrace(b, e); len(b)-start > maxText {
		b = append(b[:start+maxText], "..."...)
	}
	return endString(b, start, textOffset)
}

// endString ends the string that begins at start, and stores its location in the field at an offset.
func endString(b []byte, start, offset int) []byte {
	b = append(b, 0)
	binary.LittleEndian.PutUint32(b[offset:], uint32((len(b)-start)<<16|start))
	return b
}

func (f *field) appendText(b []byte) []byte {
	switch f.fieldType {
	case typeNone:
		return append(b, '?')
	case typeInt:
		return strconv.AppendInt(b, int64(f.number), 10)
	case typeUint:
		return strconv.AppendUint(b, f.number, 10)
	case typeAddress:
		return strconv.AppendUint(append(b, "0x"...), f.number, 16)
	}
	return append(b, f.text...)
}
