package export

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/report"
)

// fieldType is what a field holds in a format whose events are flat lists of typed fields.
type fieldType byte

const (
	typeNone fieldType = iota // the value is not known
	typeInt
	typeUint
	typeAddress
	typeFloat
	typeText
	// typeUnread is a pointer whose target is missing, as behind NULL. It would be a text or several fields.
	typeUnread
)

// inexactField names the field that lists the fields which do not hold the whole, true value.
const inexactField = "inexact"

// field is one value of an event. The members of a struct are fields of their own.
type field struct {
	fieldType
	inexact bool
	number  uint64 // of a float, its bits
	text    []byte // of typeText and typeUnread
}

// fieldRules are what differs between the formats.
type fieldRules struct {
	ascii  bool // strings can hold no other characters
	floats bool // there is a type for them; otherwise they are text
	pretty bool // a number of which the listing says more, as in -1(ENOENT), has that text in a second field
}

// fieldList is the fields of one event. It is reused for the next.
type fieldList struct {
	fieldRules
	list []field
	// shape is the same for events with the same name and the same names and types of fields.
	shape []byte

	paths  [][2]int // where the name of each field is in shape
	prefix []byte   // the names of the structs around the present value
	texts  []byte
}

func (l *fieldList) reset(event string) {
	l.list, l.paths, l.texts = l.list[:0], l.paths[:0], l.texts[:0]
	l.shape = append(append(l.shape[:0], event...), 0)
}

func (l *fieldList) add(name string, f field) {
	start := len(l.shape)
	l.shape = append(append(l.shape, l.prefix...), name...)
	l.list, l.paths = append(l.list, f), append(l.paths, [2]int{start, len(l.shape)})
	l.shape = append(l.shape, 0, byte(f.fieldType))
}

func (l *fieldList) addNumber(name string, t fieldType, n uint64) {
	l.add(name, field{fieldType: t, number: n})
}

// addString adds a string as it is if the format can hold it and a terminal can show it, and otherwise escaped as in Go.
func (l *fieldList) addString(name, s string, cut bool) {
	start, plain := len(l.texts), l.isPlain(s)
	if plain {
		l.texts = append(l.texts, s...)
	} else {
		l.texts = l.appendEscaped(l.texts, s)
	}
	if cut {
		l.texts = append(l.texts, "..."...)
	}
	l.add(name, field{fieldType: typeText, inexact: cut || !plain, text: l.texts[start:]})
}

func (l *fieldList) isPlain(s string) bool {
	for _, r := range s {
		switch {
		case ' ' <= r && r <= '~', r == '\n', r == '\t':
		case l.ascii, r == utf8.RuneError, !strconv.IsPrint(r):
			return false
		}
	}
	return true
}

func (l *fieldList) appendEscaped(b []byte, s string) []byte {
	start, quote := len(b), strconv.AppendQuote
	if l.ascii {
		quote = strconv.AppendQuoteToASCII
	}
	b = quote(b, s)
	return append(b[:start], b[start+1:len(b)-1]...)
}

// addListed adds a value in the words of the listing.
func (l *fieldList) addListed(name string, v *value.Value, f field) {
	start := len(l.texts)
	l.texts = v.AppendText(l.texts)
	if text := l.texts[start:]; l.ascii && utf8.RuneCount(text) != len(text) {
		l.texts, f.inexact = l.appendEscaped(l.texts[:start], string(text)), true
	}
	f.text = l.texts[start:]
	l.add(name, f)
}

// addResults adds the results of a call. An output of a library call, such as *buf, is named out_buf.
func (l *fieldList) addResults(values []value.Value) {
	results, outputs := value.SplitOutputs(values)
	l.addValues(results)
	for _, v := range outputs {
		v.Name = "out_" + strings.TrimPrefix(v.Name, value.OutputPrefix)
		l.addValues([]value.Value{v})
	}
}

func (l *fieldList) addValues(values []value.Value) {
	for i := range values {
		v, hasPretty := &values[i], value.AnyPretty(values[i:i+1])
		switch {
		case l.addScalar(v):
			if named := v.Kind() == value.KindPointer && (v.Text() != "" || len(v.Fields()) > 0); l.pretty && (hasPretty || named) {
				l.addListed(v.Name+"_pretty", v, field{fieldType: typeText})
			}
		case hasPretty:
			l.addValues([]value.Value{v.Pretty()})
		default:
			l.addOther(v)
		}
	}
}

// addScalar adds v if it is a string, or a number that the format has a type for.
func (l *fieldList) addScalar(v *value.Value) bool {
	signed, fitsSigned := v.Int64()
	unsigned, fitsUnsigned := v.Uint64()
	switch kind := v.Kind(); {
	case (kind == value.KindInt || kind == value.KindChar) && fitsSigned:
		l.addNumber(v.Name, typeInt, uint64(signed))
	case (kind == value.KindUint || kind == value.KindBool) && fitsUnsigned:
		l.addNumber(v.Name, typeUint, unsigned)
	case kind == value.KindPointer && fitsUnsigned:
		l.addNumber(v.Name, typeAddress, unsigned)
	case kind == value.KindFloat && l.floats && !value.IsLongDouble(v):
		f, _ := v.Float64()
		l.addNumber(v.Name, typeFloat, math.Float64bits(f))
	case kind == value.KindString, kind == value.KindEnum:
		l.addString(v.Name, v.Text(), v.Cut())
	default:
		return false
	}
	return true
}

// addOther adds the members of a struct, a value that is missing, or else the listing's text.
func (l *fieldList) addOther(v *value.Value) {
	address, hasAddress := v.Uint64()
	switch kind := v.Kind(); {
	case kind == value.KindStruct && len(v.Fields()) > 0 && !v.Cut():
		outer := len(l.prefix)
		l.prefix = append(append(l.prefix, v.Name...), '_')
		l.addValues(v.Fields())
		l.prefix = l.prefix[:outer]
	case kind == value.KindUnreadable && hasAddress:
		l.addListed(v.Name, v, field{fieldType: typeUnread, inexact: true, number: address})
	case kind == value.KindUnknown, kind == value.KindUnreadable:
		l.add(v.Name, field{inexact: true})
	default:
		l.addListed(v.Name, v, field{fieldType: typeText, inexact: v.Cut()})
	}
}

// addEnding adds how a call has ended, and its times in ns.
func (l *fieldList) addEnding(c *report.Call, hasOffCPU bool) {
	addTime := func(name string, ns uint64) {
		if c.Timed {
			l.addNumber(name, typeInt, ns)
		} else {
			l.add(name, field{inexact: true})
		}
	}
	l.addString("end", c.End.String(), false)
	addTime("dur", c.Dur)
	l.addNumber("waited", typeInt, c.Waited)
	if hasOffCPU {
		addTime("blocked", c.OffCPU.Blocked)
		addTime("preempted", c.OffCPU.Preempted)
		addTime("off_cpu_unknown", c.OffCPU.Unknown)
	}
}

// identifiers returns a distinct C identifier for each field. A name that is reserved, or that an
// earlier field has, gets underscores at its end.
func (l *fieldList) identifiers(reserved ...string) []string {
	const maxLength = 200
	taken := map[string]bool{inexactField: true}
	for _, name := range reserved {
		taken[name] = true
	}
	list := make([]string, len(l.paths))
	for i, at := range l.paths {
		name := names.Identifier(string(l.shape[at[0]:at[1]]), maxLength)
		if strings.HasPrefix(name, "common_") { // perf takes such a field for one of its own
			name = "_" + name
		}
		for taken[name] {
			name += "_"
		}
		list[i], taken[name] = name, true
	}
	return list
}

// appendWord adds a word to a list that has spaces between its words.
func appendWord(list []byte, word string) []byte {
	if len(list) > 0 {
		list = append(list, ' ')
	}
	return append(list, word...)
}
