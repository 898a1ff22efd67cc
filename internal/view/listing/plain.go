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
	text := binary.LittleEndian.AppendUint32(append(br.last.text[:0], shortFunc), t.numberOf(c.Func))
	switch integers, data, ok := t.events.Integers(); {
	case !ok:
		text = append(AppendValues(append(text, '('), e.Args(), ", "), ')')
	case integers == nil:
		text = append(text, "()"...)
	default:
		text = t.short.appendIntegers(text, shortArgs, integers, data)
	}
	br.last.held, br.last.time, br.last.text = true, t.time(e), text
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
		b = t.appendPlainMargin(b, t.time(e), c.Dur, c.Timed, br.written)
		b = binary.LittleEndian.AppendUint32(append(b, '}', ' ', shortFunc), t.numberOf(c.Func))
	}
	switch integers, data, ok := t.events.Integers(); {
	case ok && integers == nil:
	case ok && integers.Len() == 1:
		b = t.short.appendIntegers(b, shortResult, integers, data)
	default:
		b = appendReturned(b, e.Results())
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
	if t.Timestamps || t.Terminal.Color || uint(level) > maxIndent {
		return t.appendIndent(t.appendDuration(t.appendStamp(b, time, true), ns, timed), level)
	}
	return appendShortMargin(b, ns, timed, level)
}

func (t *treeBuilder) numberOf(fn *report.Func) uint32 {
	if fn.Index < len(t.funcNumbers) && t.funcNumbers[fn.Index] != 0 {
		return t.funcNumbers[fn.Index]
	}
	for fn.Index >= len(t.funcNumbers) {
		t.funcNumbers = append(t.funcNumbers, 0)
	}
	t.funcNumbers[fn.Index] = t.short.funcs.Add(string(t.renderFunc(nil, fittedFunc{fn, 0})))
	return t.funcNumbers[fn.Index]
}
