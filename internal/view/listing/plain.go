package listing

import (
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// A plain tree is one whose lines are neither folded nor fitted to a terminal. That is how millions of
// calls go to a file or a pipe. Its calls become text at once, and that is the text which their nodes would give.

// lastCall is the call that a branch of a plain tree has entered last. The branch counts it as written,
// but its line waits for the next event, which tells whether it is a leaf.
type lastCall struct {
	held bool
	time uint64
	text []byte // its name and arguments
}

func (t *treeBuilder) enterPlain(b []byte, br *branch, e *stream.Event) []byte {
	c := e.Selected
	if c.Level-br.base > br.written {
		b = t.appendOpenings(b, br, c.Outer)
	}
	if br.last.held {
		b = t.appendLastOpening(b, br)
	}
	text := append(t.appendFunc(br.last.text[:0], c.Func, 0), '(')
	if args := e.Args(); len(args) > 0 {
		text = AppendValues(text, args, ", ")
	}
	br.last.held, br.last.time, br.last.text = true, t.time(e), append(text, ')')
	br.written++
	return b
}

// appendLastOpening appends the line of the last call, as one with more inside it.
func (t *treeBuilder) appendLastOpening(b []byte, br *branch) []byte {
	br.last.held = false
	b = t.appendPlainMargin(b, br.last.time, 0, false, br.written-1)
	return append(append(b, br.last.text...), " {\n"...)
}

func (t *treeBuilder) leavePlain(b []byte, br *branch, e *stream.Event) []byte {
	c := e.Selected
	if c.Level-br.base >= br.written {
		b = t.appendOpenings(b, br, c)
	}
	if br.written--; br.last.held {
		br.last.held = false
		b = append(t.appendPlainMargin(b, br.last.time, c.Dur, c.Timed, br.written), br.last.text...)
	} else {
		b = t.appendFunc(append(t.appendPlainMargin(b, t.time(e), c.Dur, c.Timed, br.written), "} "...), c.Func, 0)
	}
	if results := e.Results(); len(results) == 1 {
		b = value.AppendText(append(b, " = "...), &results[0])
	} else if len(results) > 1 {
		b = append(AppendValues(append(b, " = ("...), results, ", "), ')')
	}
	if c.End != report.EndReturn {
		b = t.appendRemark(b, c.End.String())
	}
	if c.Timed && c.OffCPU != (report.OffCPU{}) {
		b = t.appendOffCPU(b, c.OffCPU, false)
	}
	return append(b, '\n')
}

// appendPlainMargin appends all that comes before a call's name.
func (t *treeBuilder) appendPlainMargin(b []byte, time, ns uint64, timed bool, level int) []byte {
	if t.Timestamps || t.Terminal.Color || level > maxIndent {
		return t.appendIndent(t.appendDuration(t.appendStamp(b, time, true), ns, timed), level)
	}
	if timed { // the usual case, with fewer calls
		b = append(output.AppendPaddedDuration(b, ns, durationWidth), " | "...)
	} else {
		b = append(b, "          | "...)
	}
	return output.AppendSpaces(b, 2*level)
}
