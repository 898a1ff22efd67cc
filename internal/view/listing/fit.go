package listing

import (
	"bytes"
	"sort"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

// Names and values are cut to no fewer columns than these before values are left out.
const minName, minValue = 24, 8

// limits say how a line is shortened. The zero value leaves it whole.
type limits struct {
	name, value int  // the most columns for each
	dropped     int  // how many values are left out: arguments from the last one, and then results
	terse       bool // the time off the CPU is one figure
}

// appendFitted appends the text of a line that is too long for the room. It cuts the longest of its name
// and its values first, then leaves values out, and then cuts the name further.
func (l *treeLayout) appendFitted(b []byte, n *node, form lineForm, room int) []byte {
	start := len(b)
	fits := func(most limits) bool {
		b = l.appendText(b[:start], n, form, most)
		return columns(b[start:]) <= room
	}
	most := limits{name: minName, value: minValue}
	// widest returns the largest width up to room that set can apply, or else the least.
	widest := func(least int, set func(width int) limits) limits {
		return set(max(least, room-sort.Search(max(room-least, 0), func(i int) bool { return fits(set(room - i)) })))
	}
	if fits(most) {
		most = widest(minValue, func(w int) limits { return limits{name: max(2*w, minName), value: w} })
		// A name shrinks in steps, which can leave room for the values.
		most = widest(most.value, func(w int) limits { return limits{name: most.name, value: w} })
	} else {
		most.terse = true
		for all := len(n.args) + len(n.results); most.dropped < all && !fits(most); {
			most.dropped++
		}
		most = widest(minValue, func(w int) limits { return limits{w, minValue, most.dropped, true} })
	}
	return l.appendText(b[:start], n, form, most)
}

// appendFields appends name=value for all but the last few fields, each value in at most width columns.
func appendFields(b []byte, fields []field, separator string, width, dropped int) []byte {
	for i := range fields {
		if i > 0 {
			b = append(b, separator...)
		}
		if i >= len(fields)-dropped {
			return append(b, names.Ellipsis...)
		}
		b = fields[i].appendWithin(append(names.AppendEscaped(b, fields[i].name), '='), width)
	}
	return b
}

// appendWithin appends the value in at most width columns, or whole if that is 0. Variants are left
// out whole: the start of the first would pass for the start of all.
func (f *field) appendWithin(b []byte, width int) []byte {
	if width == 0 || len(f.text) <= width {
		return append(b, f.text...)
	}
	if f.variants == 1 {
		return appendCut(b, f.text, width)
	}
	for i := f.variants - 2; i >= 0; i-- {
		if end := f.ends[i] + len(variantSeparator); end < width {
			return append(append(b, f.text[:end]...), names.Ellipsis...)
		}
	}
	return append(b, names.Ellipsis...)
}

// appendCut appends the text of a value in at most width columns. An address keeps its end, which
// tells it from others. A part of a number would read as another number, so none is kept.
func appendCut(b, text []byte, width int) []byte {
	const mostBytes = 16 // in one column, with combining marks
	head := string(text[:min(len(text), mostBytes*width)])
	if len(head) == len(text) && names.Width(head) <= width {
		return append(b, text...)
	}
	if digits, ok := bytes.CutPrefix(text, []byte("0x")); ok && len(bytes.Trim(digits, "0123456789abcdef")) == 0 {
		return append(append(b, "0x"+names.Ellipsis...), text[len(text)-(width-3):]...)
	}
	kept := []byte(names.Prefix(head, width-1))
	if text[0] != '"' {
		kept = bytes.TrimRight(kept, "0123456789.-")
	}
	return append(append(b, bytes.ToValidUTF8(kept, nil)...), names.Ellipsis...)
}

// columns returns the width of text that may hold styles.
func columns(text []byte) (n int) {
	for len(text) > 0 {
		var plain []byte
		plain, text, _ = bytes.Cut(text, []byte{'\x1b'})
		n += names.Width(string(plain))
		_, text, _ = bytes.Cut(text, []byte{'m'})
	}
	return n
}
