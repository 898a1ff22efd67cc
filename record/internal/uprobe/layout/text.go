package layout

import (
	"regexp"
	"slices"
	"strconv"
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
		if field.Kind != tracepoint.Array {
			continue
		}
		if !e.isText(field.Name) {
			// Newer kernels leave out the length of a probe's array (f_show), and perf then prints zeros for its items.
			if bits, err := strconv.Atoi(strings.TrimLeft(field.Type, "usx")); err == nil && bits >= 8 {
				field.Len = field.Size / (bits / 8)
			}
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
