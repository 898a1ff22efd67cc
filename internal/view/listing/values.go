package listing

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/digits"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// AppendTrace appends what follows an event's name: its addresses and values.
func AppendTrace(b []byte, e *stream.Event) []byte {
	if e.Type == report.TypeReturn {
		return appendReturn(b, e, e.Call.OffCPU != report.OffCPU{})
	}
	args := e.Args()
	if e.Type == report.TypeCall || strings.HasPrefix(e.Name, "probe") || strings.HasPrefix(e.Name, "sdt_") {
		if b = append(digits.AppendHex(append(b, '('), e.Addr), ')'); len(args) > 0 {
			b = append(b, ' ')
		}
	}
	return AppendValues(b, args, " ")
}

func appendReturn(b []byte, e *stream.Event, withOffCPU bool) []byte {
	b = digits.AppendHex(append(b, '('), e.Addr)
	if e.ReturnAddr != 0 {
		b = digits.AppendHex(append(b, " <- "...), e.ReturnAddr)
	}
	b = append(b, ')')
	if results := e.Results(); len(results) > 0 {
		b = AppendValues(append(b, ' '), results, " ")
	}
	if e.Call.Timed {
		b = output.AppendDuration(append(b, " dur="...), e.Call.Dur)
	}
	if e.Call.Timed && withOffCPU {
		b = appendOffCPU(b, e.Call.OffCPU)
	}
	if e.Call.Waited > 0 {
		b = output.AppendDuration(append(b, " waited="...), e.Call.Waited)
	}
	if e.Call.End != report.EndReturn {
		b = append(append(b, " end="...), e.Call.End.String()...)
	}
	return b
}

func appendOffCPU(b []byte, off report.OffCPU) []byte {
	b = output.AppendDuration(append(b, " off_cpu="...), off.Blocked+off.Preempted)
	if off.Blocked > 0 {
		b = output.AppendDuration(append(b, " blocked="...), off.Blocked)
	}
	if off.Preempted > 0 {
		b = output.AppendDuration(append(b, " preempted="...), off.Preempted)
	}
	if off.Unknown > 0 {
		b = output.AppendDuration(append(b, " off_cpu_unknown="...), off.Unknown)
	}
	return b
}

// AppendValues appends name=value for each value, with sep between them.
func AppendValues(b []byte, values []report.Value, sep string) []byte {
	for i := range values {
		for j := 0; i > 0 && j < len(sep); j++ {
			b = append(b, sep[j])
		}
		b = value.AppendText(append(appendShortName(b, values[i].Name), '='), &values[i])
	}
	return b
}

// appendShortName is names.AppendEscaped for the name of a value. A loop copies a few bytes faster than a call does.
func appendShortName(b []byte, name string) []byte {
	for i := range len(name) {
		c := name[i]
		if c < ' ' || c > '~' {
			return names.AppendEscaped(b, name[i:])
		}
		b = append(b, c)
	}
	return b
}

// AppendResults appends " = " and what a call returned, if anything, and then the outputs of a library call.
func AppendResults(b []byte, results []report.Value) []byte {
	results, outputs := value.SplitOutputs(results)
	if b = appendReturned(b, results); len(outputs) > 0 {
		b = AppendValues(append(b, ", "...), outputs, ", ")
	}
	return b
}

// appendReturned appends " = " and one value without its name, or several in parentheses. No values take no text.
func appendReturned(b []byte, values []report.Value) []byte {
	if len(values) == 1 {
		b = value.AppendText(append(b, " = "...), &values[0])
	} else if len(values) > 1 {
		b = append(AppendValues(append(b, " = ("...), values, ", "), ')')
	}
	return b
}
