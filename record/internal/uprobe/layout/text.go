package layout

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/choose/capture"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// WithText returns the event's format as perf should read it. The kernel has fetched
// strings as arrays of words; here they become the characters that they are.
func (e *Event) WithText(kernels *tracepoint.Format) *tracepoint.Format {
	format := *kernels
	format.Fields = slices.Clone(kernels.Fields)
	for i := range format.Fields {
		field := &format.Fields[i]
		if field.Kind != tracepoint.Array || !e.isText(field.Name) {
			continue
		}
		field.Type, field.Len = "char", field.Size
		// The kernel's print format has name={0x%Lx,…} and REC->name[0], REC->name[1], ….
		shown, argument := " "+field.Name+`=\"%s\"`, ", REC->"+field.Name
		if strings.HasPrefix(field.Name, capture.HelperPrefix) {
			shown, argument = "", "" // a later block, which may lie beyond the string's end
		}
		format.Print = regexp.MustCompile(" "+field.Name+`=\{[^}]*\}`).ReplaceAllLiteralString(format.Print, shown)
		format.Print = regexp.MustCompile(`(, REC->`+field.Name+`\[\d+\])+`).ReplaceAllLiteralString(format.Print, argument)
	}
	return &format
}

func (e *Event) isText(name string) bool {
	return e.Name != "" && slices.ContainsFunc(e.Probes, func(p tracefs.Probe) bool {
		return slices.ContainsFunc(p.Fields, func(f fetch.Field) bool { return f.Arg.Text && f.Name == name })
	})
}
