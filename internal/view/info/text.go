package info

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

// WriteJSON writes the description as one line.
func (d *Description) WriteJSON(w io.Writer) error {
	line, err := output.MarshalJSON(d)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

// WriteText writes the description for people, without its warnings. Each line starts with prefix.
func (d *Description) WriteText(w io.Writer, prefix string) error {
	var text strings.Builder
	for _, f := range d.facts() {
		if f[1] != "" {
			fmt.Fprintf(&text, "%-10s %s\n", f[0], names.Escape(f[1]))
		}
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n") }
	if len(d.Events) > 0 {
		row("\ncount", "event")
	}
	for _, e := range d.Events {
		row(fmt.Sprint(e.Count), names.Escape(e.Event))
	}
	if len(d.Objects) > 0 {
		row("\nstate", "traced", "build id", "object")
	}
	for _, o := range d.Objects {
		row(string(o.State), cmp.Or(when(o.Traced > 0, fmt.Sprint(o.Traced)), "-"), names.Escape(cmp.Or(o.BuildID, "-")), names.Escape(o.Path+o.remark()))
	}
	_ = table.Flush() // a Builder does not fail
	if advice := d.advice(); advice != "" {
		text.WriteString("\n" + advice + "\n")
	}
	var all []byte
	for line := range strings.Lines(text.String()) {
		all = append(append(all, strings.TrimRight(prefix+line, " \n")...), '\n')
	}
	_, err := w.Write(all)
	return err
}

// facts returns titles and texts. A text is empty where there is nothing to say.
func (d *Description) facts() [][2]string {
	var leftOut string
	if d.LeftOut != nil {
		leftOut = count(*d.LeftOut, "call", "calls") + " left out"
	}
	return [][2]string{
		{"recording", list(d.Path, count(d.Size, "byte", "bytes"), when(d.Archive, "an archive"))},
		{"command", shellLine(d.Command)},
		{"recorder", shellLine(d.Recorder)},
		{"version", d.Version},
		{"host", list(d.Host, d.Arch, when(d.CPUs > 0, count(d.CPUs, "CPU", "CPUs")))},
		{"kernel", d.Kernel},
		{"engine", cmp.Or(d.Engine, "none: the file was not made by gouprobe record")},
		{"selection", d.Selection},
		{"filter", list(d.Filter, leftOut)},
		{"triggers", d.Triggers},
		{"options", list(when(d.Attached, "attached to running processes"), when(d.KeepLast, "only the last part is kept"),
			when(d.NoStacks, "no stacks"), when(d.OffCPU, "time off the CPU"), when(d.Syscalls, "system calls"))},
		{"start", when(!d.Start.IsZero(), d.Start.Format("2006-01-02 15:04:05.000 MST"))},
		{"duration", when(d.Duration > 0, output.Duration(d.Duration))},
		{"threads", fmt.Sprint(d.Threads, " in ", count(d.Processes, "process", "processes"))},
		{"functions", list(when(d.Traced > 0, fmt.Sprint(d.Traced, " traced")), when(d.Traced+d.Called > 0, fmt.Sprint(d.Called, " called")))},
		{"samples", fmt.Sprint(d.Samples)},
		{"calls", fmt.Sprint(d.Calls)},
		{"lost", cmp.Or(list(when(d.Lost > 0, count(d.Lost, "sample", "samples")),
			when(d.Dropped > 0, count(d.Dropped, "return", "returns")+" nested deeper than 64")), "nothing")},
	}
}

func (o *object) remark() string {
	remark := list(o.Reason, when(o.NotArchived, "the archive was made without it"))
	return when(remark != "", " ("+remark+")")
}

func (d *Description) advice() string {
	lacking := slices.ContainsFunc(d.Objects, func(o object) bool {
		return (o.State == stackwalk.Missing || o.State == stackwalk.Changed) && strings.HasPrefix(o.Path, "/")
	})
	return when(lacking, "Stacks need the objects that they pass through. Give --symfs a folder that holds the missing\n"+
		`and changed ones, or run "gouprobe export --format archive" on a machine that has them.`)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// list joins the parts that are not empty.
func list(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}

func count[T int | int64 | uint64](n T, one, many string) string {
	return fmt.Sprint(n, " ", cmp.Or(when(n == 1, one), many))
}

func shellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = names.ShellWord(arg)
	}
	return strings.Join(words, " ")
}
