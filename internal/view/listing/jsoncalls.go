package listing

import (
	"io"

	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// JSONCalls writes one object for each call as it ends, with the fields of both its call and its return.
// Of the other events it writes only those for lost samples.
func JSONCalls(w io.Writer, src stream.Source, o Options) error {
	return run(w, src, o, func(p page) printer { return &callPrinter{jsonPrinter: newJSONPrinter(p)} })
}

type callPrinter struct {
	*jsonPrinter
	// entries has the start of each open call's object. The stack is added at the end: the
	// texts of all stacks in a deep recursion would take memory quadratic in its depth.
	entries stream.Slots[[]byte]
}

func (p *callPrinter) print(e *stream.Event) error {
	switch e.Type {
	case report.TypeLost:
		return p.jsonPrinter.print(e)
	case report.TypeCall:
		entry := p.entries.Of(e.Selected)
		b := digits.AppendUint(append((*entry)[:0], `{"type":"call","time":`...), p.time(e))
		*entry = appendJSONArgs(appendJSONCall(p.appendOrigin(b, e), e.Call), e.Args())
	case report.TypeReturn:
		p.out.B = append(p.appendCall(p.out.B, e), "}\n"...)
		return p.out.Spill()
	}
	return nil
}

func (p *callPrinter) appendCall(b []byte, e *stream.Event) []byte {
	c := e.Selected
	if c.Entered() {
		b = append(b, *p.entries.Of(c)...)
	} else {
		b = appendJSONCall(p.appendOrigin(append(b, `{"type":"call"`...), e), e.Call)
	}
	b = digits.AppendUint(append(p.appendReturn(b, e), `,"end_time":`...), p.time(e))
	if c.Timed || c.Folded {
		b = digits.AppendUint(append(b, `,"self":`...), c.Self)
	}
	if c.Entered() {
		b = p.appendStack(b, c.Stack, e.TID)
	}
	return b
}
