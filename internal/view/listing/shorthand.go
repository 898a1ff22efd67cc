package listing

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

// A plain tree leaves most of its formatting to the goroutine that writes the output. Its text has shorthand
// in it: one of these bytes, and then some numbers. No other text has these bytes, since all of it is escaped.
const (
	shortMargin      = iota // a level of one byte
	shortTimedMargin        // the same, and a duration of eight bytes
	shortFunc               // an index in shorthand.funcs, of four bytes
	shortArgs               // an index in shorthand.layouts, of four bytes, and then the data
	shortResult             // the same, for a layout of one value
	firstLiteral
)

// shorthand has what the two goroutines share.
type shorthand struct {
	funcs   output.Table[string]
	layouts output.Table[labelledIntegers]
}

type labelledIntegers struct {
	*value.Integers
	labels []label // for each value
}

// label is what comes before an argument, as in ", len=".
type label struct {
	text string
	word [16]byte // its start, which is copied without a call
}

func appendShortMargin(b []byte, ns uint64, timed bool, level int) []byte {
	if !timed {
		return append(b, shortMargin, byte(level))
	}
	return binary.LittleEndian.AppendUint64(append(b, shortTimedMargin, byte(level)), ns)
}

// appendIntegers appends shortArgs or shortResult.
func (s *shorthand) appendIntegers(b []byte, kind byte, d *value.Integers, data []byte) []byte {
	if d.Tag == 0 {
		s.addLayout(d)
	}
	return append(binary.LittleEndian.AppendUint32(append(b, kind), d.Tag), data...)
}

func (s *shorthand) addLayout(d *value.Integers) {
	labels, separator := make([]label, d.Len()), ""
	for i := range labels {
		labels[i].text, separator = separator+names.Escape(d.Name(i))+"=", ", "
		copy(labels[i].word[:], labels[i].text)
	}
	d.Tag = s.layouts.Add(labelledIntegers{d, labels})
}

// expand is an [output.Expander].
func (s *shorthand) expand(b, src []byte) (_, rest []byte) {
	le, funcs, layouts := binary.LittleEndian, s.funcs.Items(), s.layouts.Items()
	i := 0
	for i < len(src) && len(b) < output.ChunkSize {
		c := src[i]
		if i++; c >= firstLiteral {
			b = append(b, c)
			continue
		}
		switch c {
		case shortMargin:
			b = output.AppendSpaces(append(b, "          | "...), 2*int(src[i]))
			i++
		case shortTimedMargin:
			b = output.AppendPaddedDuration(b, le.Uint64(src[i+1:]), durationWidth)
			b = output.AppendSpaces(append(b, " | "...), 2*int(src[i]))
			i += 1 + 8
		case shortFunc:
			b = append(b, funcs[le.Uint32(src[i:])]...)
			i += 4
		case shortArgs:
			l := &layouts[le.Uint32(src[i:])]
			b = l.appendArgs(b, src[i+4:])
			i += 4 + l.Size()
		case shortResult:
			l := &layouts[le.Uint32(src[i:])]
			b = l.AppendText(append(b, " = "...), 0, src[i+4:])
			i += 4 + l.Size()
		}
	}
	return b, src[i:]
}

func (l *labelledIntegers) appendArgs(b, data []byte) []byte {
	b = append(b, '(')
	for i := range l.labels {
		if label := &l.labels[i]; len(label.text) <= len(label.word) {
			b = append(b, label.word[:]...)[:len(b)+len(label.text)]
		} else {
			b = append(b, label.text...)
		}
		if kind, n := l.Word(i, data); kind != value.KindInt {
			b = l.AppendText(b, i, data)
		} else if n < 10 { // the usual cases, with fewer calls
			b = append(b, '0'+byte(n))
		} else {
			b = digits.AppendInt(b, int64(n))
		}
	}
	return append(b, ')')
}
