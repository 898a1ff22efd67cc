package listing

import (
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/report"
)

// JSONAppender is [AppendJSONValues] or [AppendJSONResults].
type JSONAppender func([]byte, []report.Value) []byte

// AppendBothForms appends some values to raw, and their pretty forms to pretty if any has one.
func AppendBothForms(raw, pretty []byte, appendJSON JSONAppender, values []report.Value) (_, _ []byte) {
	if value.AnyPretty(values) {
		pretty = appendJSON(pretty, value.AllPretty(values))
	}
	return appendJSON(raw, values), pretty
}

// appendMembers appends some values as the member NAME, and as NAME_pretty too if any has a pretty form.
func appendMembers(b []byte, name string, appendJSON JSONAppender, values []report.Value) []byte {
	b, pretty := AppendBothForms(append(append(append(b, `,"`...), name...), `":`...), nil, appendJSON, values)
	if len(pretty) > 0 {
		b = append(append(append(append(b, `,"`...), name...), `_pretty":`...), pretty...)
	}
	return b
}

// AppendJSONResults appends a single result as it is, and several as an object.
// The caller has taken off the outputs of a library call, with [value.SplitOutputs].
func AppendJSONResults(b []byte, results []report.Value) []byte {
	if len(results) == 1 {
		return results[0].AppendJSON(b)
	}
	return AppendJSONValues(b, results)
}

// AppendJSONValues appends an object with the values by name.
func AppendJSONValues(b []byte, values []report.Value) []byte {
	b = append(b, '{')
	for i := range values {
		if i > 0 {
			b = append(b, ',')
		}
		b = values[i].AppendJSON(append(value.AppendJSONString(b, strings.TrimPrefix(values[i].Name, value.OutputPrefix)), ':'))
	}
	return append(b, '}')
}
