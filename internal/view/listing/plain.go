package listing

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// A plain tree is one whose lines are neither folded nor fitted to a terminal. That is how millions of
// calls go to a file or a pipe. Its calls become [shorthand] at once, for the text that their nodes would give.

// plainTree is the part of a treeBuilder for such a tree.
type plainTree struct {
	plain       bool
	short       *shorthand
	funcNumbers []uint32 // the indexes in short.funcs, by Func.Index; 0 until needed
}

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
	br.last.held, br.last.time, br.last.text = true, t.time(e), t.appendPlainCall(br.last.text[:0], c.Func, e)
	br.written++
	return b
}

// appendPlainCall appends a function's name and its arguments.
func (t *treeBuilder) appendPlainCall(b []byte, fn *report.Func, from stream.Values) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, shortFunc), t.numberOf(fn))
	switch integers, data, ok := from.Integers(); {
	case !ok:
		return append(AppendValues(append(b, '('), from.Args(), ", "), ')')
	case integers == nil:
		return append(b, "()"...)
	default:
		return t.short.appendIntegers(b, shortArgs, integers, data)
	}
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
		b = t.appendClosing(t.appendPlainMargin(b, t.time(e), c.Dur, c.Timed, br.written), c.Func)
	}
	if b = t.appendPlainEnd(b, c.End, e); c.Timed && c.OffCPU != (report.OffCPU{}) {
		b = t.appendOffCPU(b, c.OffCPU, false)
	}
	return append(b, '\n')
}

func (t *treeBuilder) appendClosing(b []byte, fn *report.Func) []byte {
	return binary.LittleEndian.AppendUint32(append(b, '}', ' ', shortFunc), t.numberOf(fn))
}

// appendPlainEnd appends a call's results, and how it has ended.
func (t *treeBuilder) appendPlainEnd(b []byte, end report.End, from stream.Values) []byte {
	switch integers, data, ok := from.Integers(); {
	case ok && integers == nil:
	case ok && integers.Len() == 1:
		b = t.short.appendIntegers(b, shortResult, integers, data)
	default:
		b = appendReturned(b, from.Results())
	}
	if end != report.EndReturn {
		b = t.appendRemark(b, end.String())
	}
	return b
}

// addStretch appends the lines that the events of a stretch's calls would give.
func (t *treeBuilder) addStretch(b []byte, br *branch, e *stream.Event) []byte {
	b = t.appendHeld(t.appendOpenings(b, br, e.Selected), br)
	for s, level := e.Stretch(), br.written; s.Next(); {
		if !s.Leaves {
			b = t.appendPlainCall(t.appendPlainMargin(b, t.shownTime(s.Time), s.Dur, s.IsLeaf, level), s.Func(), s.Stretch)
			if level++; !s.IsLeaf {
				b = append(b, " {\n"...)
			}
			continue
		}
		if level--; !s.IsLeaf {
			b = t.appendClosing(t.appendPlainMargin(b, t.shownTime(s.Time), s.Dur, true, level), s.Func())
		}
		b = append(t.appendPlainEnd(b, s.Ending(), s.Stretch), '\n')
	}
	return b
}

// appendPlainMargin appends all that comes before a call's name.
func (t *treeBuilder) appendPlainMargin(b []byte, time, ns uint64, timed bool, level int) []byte {
	if t.Timestamps || t.Terminal.Color || uint(level) > maxIndent {
		return t.appendIndent(t.appendDuration(t.appendStamp(b, time, true), ns, timed), level)
	}
	return appendShortMargin(b, ns, timed, level)
}

func (t *treeBuilder) numberOf(fn *report.Func) uint32 {
	if fn.Index >= len(t.funcNumbers) || t.funcNumbers[fn.Index] == 0 {
		t.addFunc(fn)
	}
	return t.funcNumbers[fn.Index]
}

func (t *treeBuilder) addFunc(fn *report.Func) {
	for fn.Index >= len(t.funcNumbers) {
		t.funcNumbers = append(t.funcNumbers, 0)
	}
	t.funcNumbers[fn.Index] = t.short.funcs.Add(string(t.renderFunc(nil, fittedFunc{fn, 0})))
}
