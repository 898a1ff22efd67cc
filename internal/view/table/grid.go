package table

import (
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

// minNameWidth is the width that is reserved for names, even if columns of figures must be dropped.
const minNameWidth = 22

// spare is the dropRank of a column that is dropped before any name is shortened.
const spare = 100

// column is a column of figures.
type column struct {
	title string
	cells []string
	// On a narrow terminal, the columns with the highest dropRank are dropped first. A column with
	// 0 is never dropped.
	dropRank int
}

func (c column) width() int { return longest(c.title, c.cells) }

func longest(title string, cells []string) int {
	width := names.Width(title)
	for _, cell := range cells {
		width = max(width, names.Width(cell))
	}
	return width
}

// page is text for a terminal.
type page struct {
	output.Terminal
	fullNames bool
	text      []byte
}

func newPage(o Options) *page { return &page{Terminal: o.Terminal, fullNames: o.FullNames} }

// blankLine ends what came before with an empty line.
func (p *page) blankLine() {
	if len(p.text) > 0 {
		p.text = append(p.text, '\n')
	}
}

func (p *page) line(style output.Style, text string) {
	p.text = append(p.Set(p.text, style), text...)
	if style != output.Plain {
		p.text = p.Set(p.text, output.Reset)
	}
	p.text = append(p.text, '\n')
}

// paragraph adds text, broken between words to fit.
func (p *page) paragraph(style output.Style, text string) {
	for p.Width > 0 && len(text) > p.Width {
		cut := strings.LastIndexByte(text[:p.Width+1], ' ')
		if cut <= 0 {
			break
		}
		p.line(style, text[:cut])
		text = text[cut+1:]
	}
	p.line(style, text)
}

// grid adds a table.
func (p *page) grid(columns []column, l labels) {
	texts := l.whole()
	need := longest(l.title, texts)
	if _, _, room := fit(columns, p.Width, 0); p.Width > 0 && room < need {
		columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.dropRank == spare })
	}
	columns, gap, room := fit(columns, p.Width, min(need, max(l.least, minNameWidth)))
	if p.Width > 0 && room < need {
		l.title, texts = cutMiddle(l.title, room), p.fitted(l, room)
	}
	lines := make([][]byte, len(texts)+1)
	for _, c := range columns {
		width := c.width()
		if len(lines[0]) > 0 {
			width += gap
		}
		for i, cell := range slices.Concat([]string{c.title}, c.cells) {
			lines[i] = append(output.AppendSpaces(lines[i], width-len(cell)), cell...)
		}
	}
	p.line(output.Bold, strings.TrimRight(string(lines[0])+"  "+l.title, " "))
	for i, text := range texts {
		p.line(output.Plain, strings.TrimRight(string(lines[i+1])+"  "+text, " "))
	}
}

// fitted returns labels that are shortened to a width, if this page shortens names.
func (p *page) fitted(l labels, width int) []string {
	if p.Width == 0 || p.fullNames {
		return l.whole()
	}
	return l.fitted(max(width, minNameWidth/2))
}

// fit narrows the gap between columns, then drops some, until they leave the needed room.
func fit(columns []column, width, need int) (kept []column, gap, room int) {
	for gap = 2; ; gap = 1 {
		room, rank := width+gap-2, 0
		for _, c := range columns {
			room, rank = room-c.width()-gap, max(rank, c.dropRank)
		}
		if width == 0 || room >= need || rank == 0 {
			return columns, gap, max(room, minNameWidth/2)
		}
		if gap == 1 {
			columns = slices.DeleteFunc(columns, func(c column) bool { return c.dropRank == rank })
		}
	}
}
