package listing

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

const (
	durationWidth = 9  // of "123.456us"
	maxIndent     = 40 // levels; deeper lines give their level as a number
	minIndent     = 4
	textWidth     = 46 // the columns of a terminal that indentation leaves free
)

// lineForm is which of a node's lines is meant.
type lineForm uint8

const (
	wholeLine lineForm = iota // of an event, or of a call with nothing inside
	openingLine
	closingLine
	headlessLine  // opens a call whose entry was not recorded
	inheritedLine // opens a call that was entered before a fork
)

// treeLayout makes the text of a tree's lines.
type treeLayout struct {
	page
	width       int // that lines are fitted to, or 0
	indentLimit int
	secondWidth int // of the seconds in a time stamp; 0 before the first line
	funcs       output.Cache[fittedFunc]
	rails       []rail // of the cycles around the line, outermost first
}

type fittedFunc struct {
	fn    *report.Func
	width int
}

// rail is the bracket to the left of the lines of a cycle.
type rail struct {
	level int
	mark  string
}

func (l *treeLayout) init(p page) {
	l.page = p
	if !p.FullNames {
		l.width = p.Terminal.Width
	}
	l.funcs.Render = l.renderFunc
}

func (l *treeLayout) renderFunc(b []byte, f fittedFunc) []byte {
	b = append(l.Terminal.Set(b, output.Bold), l.shorten(f.fn.Name, f.width)...)
	return l.Terminal.Set(b, output.Reset)
}

// shorten returns a function's name as it is shown, in at most width columns unless that is 0.
func (l *treeLayout) shorten(name string, width int) string {
	if l.FullNames {
		return names.Escape(name)
	}
	return names.Fit(names.Escape(names.Brief(name)), width)
}

// measure sets the widths that depend on when the recording starts.
func (l *treeLayout) measure() {
	l.secondWidth, l.indentLimit = 5, maxIndent
	if !l.Relative {
		l.secondWidth = len(digits.AppendPadded(nil, l.events.Start/1e9, 5, ' '))
	}
	if l.width > 0 {
		l.indentLimit = min(max((l.width-l.stampWidth()-durationWidth-len(" | ")-textWidth)/2, minIndent), maxIndent)
	}
}

func (l *treeLayout) stampWidth() int {
	switch {
	case !l.Timestamps:
		return 0
	case l.Nanoseconds:
		return l.secondWidth + len(".123456789 ")
	}
	return l.secondWidth + len(".123456 ")
}

// appendNode appends the lines of n and of all inside it.
func (l *treeLayout) appendNode(b []byte, n *node, level int) []byte {
	return l.appendPart(b, n, level, false)
}

// appendPart is appendNode, where endsCycle says that the last line closes the innermost rail.
func (l *treeLayout) appendPart(b []byte, n *node, level int, endsCycle bool) []byte {
	if n.kind == cycleNode {
		l.rails = append(l.rails, rail{level, "┌"})
		for i, child := range n.children {
			b = l.appendPart(b, child, level, i == len(n.children)-1)
		}
		l.rails = l.rails[:len(l.rails)-1]
		return b
	}
	form := wholeLine
	if len(n.children) > 0 {
		form, b = closingLine, l.appendLine(b, n, openingLine, level)
		for _, child := range n.children {
			b = l.appendNode(b, child, level+1)
		}
	}
	if endsCycle {
		l.rails[len(l.rails)-1].mark = "└"
	}
	return l.appendLine(b, n, form, level)
}

func (l *treeLayout) appendLine(b []byte, n *node, form lineForm, level int) []byte {
	start := len(b)
	switch form {
	case wholeLine, openingLine:
		b = l.appendStamp(b, n.first, true)
	case closingLine:
		b = l.appendStamp(b, n.last, true)
	default:
		b = l.appendStamp(b, 0, false)
	}
	b = l.appendIndent(l.appendDuration(b, n.total, n.timed && form != openingLine), level)
	text := len(b)
	b = l.appendText(b, n, form, limits{})
	if l.width > 0 && len(b)-start > l.width && columns(b[start:]) > l.width {
		b = l.appendFitted(b[:text], n, form, l.width-columns(b[start:text]))
	}
	return append(b, '\n')
}

func (l *treeLayout) appendStamp(b []byte, time uint64, known bool) []byte {
	if l.secondWidth == 0 {
		l.measure()
	}
	switch {
	case !l.Timestamps:
		return b
	case !known:
		return output.AppendSpaces(b, l.stampWidth())
	}
	b = append(digits.AppendPadded(l.Terminal.Set(b, output.Dim), time/1e9, l.secondWidth, ' '), '.')
	if l.Nanoseconds {
		b = digits.AppendPadded(b, time%1e9, 9, '0')
	} else {
		b = digits.AppendPadded(b, time%1e9/1e3, 6, '0')
	}
	return append(l.Terminal.Set(b, output.Reset), ' ')
}

func (l *treeLayout) appendDuration(b []byte, ns uint64, known bool) []byte {
	if !known {
		return output.AppendSpaces(b, durationWidth)
	}
	if !l.Terminal.Color {
		return output.AppendPaddedDuration(b, ns, durationWidth)
	}
	var scratch [32]byte
	text := output.AppendDuration(scratch[:0], ns)
	b = l.Terminal.Set(output.AppendSpaces(b, durationWidth-len(text)), durationStyle(ns))
	return l.Terminal.Set(append(b, text...), output.Reset)
}

func durationStyle(ns uint64) output.Style {
	switch {
	case ns >= 1e9:
		return output.Red
	case ns >= 1e6:
		return output.Yellow
	}
	return output.Green
}

// appendIndent appends the margin's edge and the indentation. A cycle's rail takes the place of the last
// step of the indentation of its calls, or of the edge. Where indentation has stopped, only the innermost shows.
func (l *treeLayout) appendIndent(b []byte, level int) []byte {
	b = append(b, ' ')
	step := 0 // each takes two columns; the edge is the first
	for i := range l.rails {
		r := &l.rails[i]
		if at := min(r.level, l.indentLimit); i == len(l.rails)-1 || at < l.indentLimit {
			b = l.Terminal.Set(appendSteps(b, step, at), output.Cyan)
			b = append(l.Terminal.Set(append(b, r.mark...), output.Reset), ' ')
			step = at + 1
		}
		r.mark = "│"
	}
	b = appendSteps(b, step, min(level, l.indentLimit)+1)
	if level > l.indentLimit {
		b = append(output.AppendInt(append(b, '['), level, 0), "] "...)
	}
	return b
}

func appendSteps(b []byte, from, to int) []byte {
	if from == 0 && to > 0 {
		b, from = append(b, "| "...), 1
	}
	return output.AppendSpaces(b, 2*(to-from))
}

// appendMargin starts a line that has no duration.
func (l *treeLayout) appendMargin(b []byte, e *stream.Event, level int) []byte {
	return l.appendIndent(l.appendDuration(l.appendStamp(b, l.time(e), e.Time != 0), 0, false), level)
}

// appendText appends what follows the indentation.
func (l *treeLayout) appendText(b []byte, n *node, form lineForm, most limits) []byte {
	if n.kind == eventNode {
		return l.appendRepeats(l.appendEvent(b, n, most), n, false)
	}
	if form == closingLine {
		b = append(b, "} "...)
	}
	b = l.appendFunc(b, n.fn, most.name)
	switch form {
	case headlessLine:
		return l.appendRemark(append(b, "(...) {"...), "entry not recorded")
	case inheritedLine:
		return l.appendRemark(append(b, "(...) {"...), "entered before the fork")
	case openingLine, wholeLine:
		b = append(appendFields(append(b, '('), n.args, ", ", most.value, most.dropped), ')')
	}
	most.dropped -= len(n.args)
	if form == openingLine {
		return l.appendRepeats(append(b, " {"...), n, false)
	}
	switch {
	case len(n.results) == 1 && most.dropped > 0:
		b = append(b, " = "+names.Ellipsis...)
	case len(n.results) == 1:
		b = n.results[0].appendWithin(append(b, " = "...), most.value)
	case len(n.results) > 1:
		b = append(appendFields(append(b, " = ("...), n.results, ", ", most.value, most.dropped), ')')
	}
	if n.end != report.EndReturn {
		b = l.appendRemark(b, n.end.String())
	}
	return l.appendOffCPU(l.appendRepeats(b, n, true), n.offCPU, most.terse)
}

func (l *treeLayout) appendEvent(b []byte, n *node, most limits) []byte {
	b = append(l.Terminal.Set(b, output.Cyan), "* "...)
	b = l.Terminal.Set(append(b, names.Fit(names.Escape(n.event), most.name)...), output.Reset)
	if n.fn != nil {
		b = l.appendFunc(append(b, " in "...), n.fn, most.name)
	}
	if len(n.args) > 0 {
		b = appendFields(append(b, ' '), n.args, " ", most.value, most.dropped)
	}
	return b
}

func (l *treeLayout) appendFunc(b []byte, fn *report.Func, width int) []byte {
	return l.funcs.Append(b, fittedFunc{fn, width}, fn.Index+31*width)
}

// appendRepeats says how many calls a folded line stands for, and how long the slowest took if that is
// over twice the mean, and more than the jitter of the shortest calls.
func (l *treeLayout) appendRepeats(b []byte, n *node, withSlowest bool) []byte {
	if n.count < 2 {
		return b
	}
	b = digits.AppendUint(append(l.Terminal.Set(b, output.Cyan), " [× "...), n.count)
	const jitter = 1000 // ns
	if withSlowest && n.longest > jitter && n.longest/2 > n.total/n.count {
		b = append(append(b, ", max "...), output.Duration(n.longest)...)
	}
	return l.Terminal.Set(append(b, ']'), output.Reset)
}

func (l *treeLayout) appendOffCPU(b []byte, off report.OffCPU, terse bool) []byte {
	if off == (report.OffCPU{}) {
		return b
	}
	var parts []string
	add := func(label string, ns uint64) {
		if ns > 0 {
			parts = append(parts, label+output.Duration(ns))
		}
	}
	if terse {
		add("off CPU ", off.Blocked+off.Preempted)
	} else {
		add("blocked ", off.Blocked)
		add("preempted ", off.Preempted)
	}
	add("maybe off CPU ", off.Unknown)
	return l.appendRemark(b, strings.Join(parts, ", "))
}

func (l *treeLayout) appendRemark(b []byte, text string) []byte {
	b = append(append(l.Terminal.Set(b, output.Dim), " ["...), text...)
	return l.Terminal.Set(append(b, ']'), output.Reset)
}

// appendCrash appends the lines of a crash. Only their names are shortened, so they may wrap.
func (l *treeLayout) appendCrash(b []byte, e *stream.Event, level int) []byte {
	headline, callers := describeCrash(e.Event, func(name string) string { return l.shorten(name, l.width/2) })
	b = append(l.Terminal.Set(l.appendMargin(b, e, level), output.Red), "! "+headline...)
	b = append(l.Terminal.Set(b, output.Reset), '\n')
	for _, line := range callers {
		b = append(l.appendMargin(b, e, level), "    "+line+"\n"...)
	}
	return b
}

func (l *treeLayout) appendLoss(b []byte, e *stream.Event) []byte {
	b = l.Terminal.Set(l.appendMargin(b, e, 0), output.Red)
	b = append(digits.AppendUint(append(b, "! "...), e.Count), " samples lost, of any thread"...)
	return append(l.Terminal.Set(b, output.Reset), '\n')
}

// appendHeading appends the line above a tree. The text must be escaped.
func (l *treeLayout) appendHeading(b []byte, text string) []byte {
	b = append(append(l.Terminal.Set(b, output.Dim), "# "...), text...)
	return append(l.Terminal.Set(b, output.Reset), '\n')
}
