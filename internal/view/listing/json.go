package listing

import (
	"bytes"
	"io"
	"strconv"

	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

// JSON writes one object for each event, a line each.
func JSON(w io.Writer, src stream.Source, o Options) error {
	return run(w, src, o, func(p page) printer { return newJSONPrinter(p) })
}

func newJSONPrinter(p page) *jsonPrinter {
	j := &jsonPrinter{page: p}
	j.threads.Render = appendJSONThread
	j.eventTexts.Render = appendJSONEvent
	j.stacks = newStackWriter(p.Options, true, appendJSONFrame)
	return j
}

type eventKey struct {
	event string
	fn    *report.Func
}

type jsonPrinter struct {
	page
	threads    output.Cache[thread]
	eventTexts output.Cache[eventKey]
	stacks     *stackWriter
}

func (p *jsonPrinter) print(e *stream.Event) error {
	b := append(append(p.out.B, `{"type":"`...), e.Type.String()...)
	b = p.appendOrigin(digits.AppendUint(append(b, `","time":`...), p.time(e)), e)
	switch e.Type {
	case report.TypeLost:
		b = digits.AppendUint(append(b, `,"count":`...), e.Count)
	case report.TypeCall:
		b = p.appendSample(appendJSONCall(b, e.Call), e)
	case report.TypeReturn:
		b = p.appendReturn(appendJSONCall(b, e.Call), e)
	default:
		b = append(digits.AppendHex(append(b, `,"addr":"0x`...), e.Addr), '"')
		if e.Plain() {
			b = digits.AppendUint(append(b, `,"period":`...), e.Count)
		}
		b = p.appendSample(b, e)
	}
	p.out.B = append(b, "}\n"...)
	return p.out.Spill()
}

// appendOrigin appends the thread and the function of an event.
func (p *jsonPrinter) appendOrigin(b []byte, e *stream.Event) []byte {
	b = p.threads.Append(b, thread{e.Comm, e.PID, e.TID}, e.TID)
	b = output.AppendInt(append(b, `,"cpu":`...), e.CPU, 0)
	if e.Type == report.TypeLost {
		return b
	}
	return p.eventTexts.Append(b, eventKey{e.Name, e.Func}, eventHint(e))
}

func (p *jsonPrinter) appendSample(b []byte, e *stream.Event) []byte {
	return p.appendStack(appendJSONArgs(b, e.Args()), e.Stack, e.TID)
}

func (p *jsonPrinter) appendStack(b []byte, stack *unwind.Stack, tid int) []byte {
	if stack == nil || p.HideStacks {
		return b
	}
	b, limited := p.stacks.append(append(b, `,"stack":[`...), stack, tid)
	b[len(b)-1] = ']' // in place of the last comma
	if limited || stack.Truncated {
		b = append(b, `,"stack_truncated":true`...)
	}
	return b
}

func appendJSONThread(b []byte, t thread) []byte {
	b = output.AppendInt(append(b, `,"pid":`...), t.pid, 0)
	b = output.AppendInt(append(b, `,"tid":`...), t.tid, 0)
	return value.AppendJSONString(append(b, `,"comm":`...), t.comm)
}

func appendJSONEvent(b []byte, s eventKey) []byte {
	var fn report.Func
	if s.fn != nil {
		fn = *s.fn
	}
	b = value.AppendJSONString(append(b, `,"event":`...), s.event)
	b = value.AppendJSONString(append(b, `,"func":`...), fn.Name)
	b = value.AppendJSONString(append(b, `,"symbol":`...), fn.Symbol)
	if fn.Source != "" {
		b = value.AppendJSONString(append(b, `,"source":`...), fn.Source)
	}
	return value.AppendJSONString(append(b, `,"object":`...), fn.Object)
}

func appendJSONCall(b []byte, c *report.Call) []byte {
	b = output.AppendInt(append(b, `,"depth":`...), c.Depth, 0)
	return output.AppendInt(append(b, `,"track":`...), c.Track, 0)
}

func (p *jsonPrinter) appendReturn(b []byte, e *stream.Event) []byte {
	results, outputs := value.SplitOutputs(e.Results())
	if len(results) > 0 {
		b = appendMembers(b, "ret", AppendJSONResults, results)
	}
	if len(outputs) > 0 {
		b = appendMembers(b, "out", AppendJSONValues, outputs)
	}
	if e.Call.Timed {
		b = digits.AppendUint(append(b, `,"dur":`...), e.Call.Dur)
	}
	if off := e.Call.OffCPU; e.Call.Timed && p.events.HasOffCPU() {
		b = digits.AppendUint(append(b, `,"off_cpu_ns":`...), off.Blocked+off.Preempted)
		b = digits.AppendUint(append(b, `,"blocked_ns":`...), off.Blocked)
		b = digits.AppendUint(append(b, `,"preempted_ns":`...), off.Preempted)
		if off.Unknown > 0 {
			b = digits.AppendUint(append(b, `,"off_cpu_unknown_ns":`...), off.Unknown)
		}
	}
	if e.Call.Waited > 0 {
		b = digits.AppendUint(append(b, `,"waited":`...), e.Call.Waited)
	}
	if e.Call.Inherited {
		b = append(b, `,"inherited":true`...)
	}
	return append(append(append(b, `,"end":"`...), e.Call.End.String()...), '"')
}

func appendJSONArgs(b []byte, args []report.Value) []byte {
	return appendMembers(b, "args", AppendJSONValues, args)
}

// AppendJSONStack appends an array of the frames of s.
func AppendJSONStack(b []byte, s *unwind.Stack) []byte {
	for b = append(b, '['); s != nil; s = s.Caller {
		for _, f := range s.Loc.Frames() {
			b = appendJSONFrame(b, s.Loc, f)
		}
	}
	return append(bytes.TrimSuffix(b, []byte{','}), ']')
}

// appendJSONFrame appends a frame and a comma.
func appendJSONFrame(b []byte, loc *unwind.Location, f unwind.Frame) []byte {
	b = value.AppendJSONString(append(b, `{"func":`...), f.Func)
	b = value.AppendJSONString(append(b, `,"object":`...), objectOf(loc))
	b = digits.AppendHex(append(b, `,"addr":"0x`...), loc.Addr)
	b = value.AppendJSONString(append(b, `","file":`...), f.File)
	b = output.AppendInt(append(b, `,"line":`...), f.Line, 0)
	return append(strconv.AppendBool(append(b, `,"inlined":`...), f.Inlined), "},"...)
}
