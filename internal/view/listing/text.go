package listing

import (
	"cmp"
	"io"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// Text writes the listing in perf script's layout.
func Text(w io.Writer, src stream.Source, o Options) error {
	return run(w, src, o, func(p page) printer {
		t := &textPrinter{page: p}
		t.prefixes.Render = t.appendPrefix
		t.names.Render = t.appendName
		t.stacks = newStackWriter(o, o.Fields.has(fieldSrcLine), t.appendFrameLines)
		return t
	})
}

// linePrefix is the start of a line, which seldom changes.
type linePrefix struct {
	thread
	cpu    int
	second uint64
}

type textPrinter struct {
	page
	prefixes output.Cache[linePrefix]
	names    output.Cache[string]
	stacks   *stackWriter
}

func (p *textPrinter) print(e *stream.Event) error {
	start := len(p.out.B)
	b := p.appendHead(p.out.B, e)
	stack, showStack := e.Stack, p.Fields.has(fieldIP) && !p.HideStacks
	switch {
	case e.Type == report.TypeLost:
		b = append(p.Terminal.Set(b, output.Red), "PERF_RECORD_LOST lost "...)
		b = p.Terminal.Set(digits.AppendUint(b, e.Count), output.Reset)
	case !p.Fields.has(fieldTrace):
	case e.Type == report.TypeReturn:
		b = appendReturn(b, e, p.events.HasOffCPU())
	default:
		b = AppendTrace(b, e)
	}
	if e.Type == report.TypeReturn {
		stack = e.Call.Stack
	} else if e.Plain() && p.Fields.has(fieldIP) && (stack == nil || stack.Len == 1 && stack.Truncated || p.HideStacks) {
		b, stack = p.appendLocation(b, e), nil
	}
	if len(b) > start && b[len(b)-1] == ' ' {
		b = b[:len(b)-1]
	}
	b = append(b, '\n')
	// Programs that parse this layout take everything up to an empty line as one event.
	if showStack && (stack != nil || e.Type == report.TypeLost) {
		if e.Type != report.TypeReturn && stack != nil {
			b = p.appendStack(b, e)
		}
		b = append(b, '\n')
	}
	p.out.B = b
	return p.out.Spill()
}

func (p *textPrinter) appendHead(b []byte, e *stream.Event) []byte {
	t := p.time(e)
	b = p.prefixes.Append(b, linePrefix{thread{e.Comm, e.PID, e.TID}, e.CPU, t / 1e9}, e.TID)
	switch {
	case !p.Fields.has(fieldTime):
	case p.Nanoseconds:
		b = append(digits.AppendPadded(b, t%1e9, 9, '0'), ": "...)
	default:
		b = append(digits.AppendPadded(b, t%1e9/1e3, 6, '0'), ": "...)
	}
	if p.Fields.has(fieldPeriod) && e.Plain() {
		b = append(digits.AppendPadded(b, e.Count, 10, ' '), ' ')
	}
	if p.Fields.has(fieldEvent) && e.Type != report.TypeLost {
		b = p.names.Append(b, e.Name, eventHint(e))
	}
	return b
}

func (p *textPrinter) appendPrefix(b []byte, t linePrefix) []byte {
	if p.Fields.has(fieldComm) {
		b = append(names.AppendEscaped(b, t.comm), ' ')
	}
	switch p.Fields & (fieldPID | fieldTID) {
	case fieldPID:
		b = append(output.AppendInt(b, t.pid, 5), ' ')
	case fieldTID:
		b = append(output.AppendInt(b, t.tid, 5), ' ')
	case fieldPID | fieldTID:
		b = append(output.AppendInt(b, t.pid, 5), '/')
		width := len(b) + 5
		b = output.AppendInt(b, t.tid, 0)
		b = append(output.AppendSpaces(b, width-len(b)), ' ')
	}
	if p.Fields.has(fieldCPU) && t.cpu >= 0 {
		b = append(digits.AppendPadded(append(b, '['), uint64(t.cpu), 3, '0'), "] "...)
	}
	if p.Fields.has(fieldTime) {
		b = append(digits.AppendPadded(b, t.second, 5, ' '), '.')
	}
	return b
}

func (p *textPrinter) appendName(b []byte, name string) []byte {
	b = names.AppendEscaped(p.Terminal.Set(b, output.Cyan), name)
	return append(p.Terminal.Set(b, output.Reset), ": "...)
}

// appendLocation appends where a sample without callers was taken.
func (p *textPrinter) appendLocation(b []byte, e *stream.Event) []byte {
	var frame unwind.Frame
	fields, object := p.Fields, ""
	switch {
	case e.Stack != nil:
		frame, object = e.Stack.Loc.Symbol(), objectOf(e.Stack.Loc)
	case e.Func != nil:
		frame.Func, object = e.Func.Name, e.Func.Object
		fields &^= fieldSymOff
	}
	return appendFrame(b, fields, e.Addr, frame, object)
}

func (p *textPrinter) appendStack(b []byte, e *stream.Event) []byte {
	b, limited := p.stacks.append(b, e.Stack, e.TID)
	if e.Stack.Truncated && !limited {
		b = append(appendFrame(append(b, '\t'), p.Fields&^fieldSymOff, 0, unwind.Frame{Func: "[truncated]"}, ""), '\n')
	}
	return b
}

func (p *textPrinter) appendFrameLines(b []byte, loc *unwind.Location, f unwind.Frame) []byte {
	b = append(appendFrame(append(b, '\t'), p.Fields, loc.Addr, f, objectOf(loc)), '\n')
	if p.Fields.has(fieldSrcLine) && f.File != "" {
		b = append(names.AppendEscaped(append(b, "  "...), f.File), ':')
		b = append(output.AppendInt(b, f.Line, 0), '\n')
	}
	return b
}

func appendFrame(b []byte, fields Fields, addr uint64, f unwind.Frame, object string) []byte {
	var column [16]byte
	hex := digits.AppendHex(column[:0], addr)
	b = append(output.AppendSpaces(b, len(column)-len(hex)), hex...)
	if fields.has(fieldSym) {
		b = names.AppendEscaped(append(b, ' '), cmp.Or(f.Func, "[unknown]"))
		if fields.has(fieldSymOff) && f.Func != "" {
			b = digits.AppendHex(append(b, "+0x"...), f.Offset)
		}
	}
	switch {
	case f.Inlined:
		b = append(b, " (inlined)"...)
	case fields.has(fieldDSO):
		b = append(names.AppendEscaped(append(b, " ("...), cmp.Or(object, "[unknown]")), ')')
	}
	return b
}
