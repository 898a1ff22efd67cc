package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// notes adds a view's own notes, what the figures of t leave out, and how much of them the probes caused.
func (p *page) notes(t *tally, own ...string) {
	overhead, remedy := t.overheadNote()
	p.remarks(t, append(own, t.offCPUNote(), t.untimedNote(), t.foldedNote(), t.headlessNote(), overhead)...)
	if remedy != "" {
		p.line(output.Plain, "  "+remedy)
	}
}

// remarks adds the gaps of t, then each note that is not empty.
func (p *page) remarks(t *tally, notes ...string) {
	notes = slices.DeleteFunc(slices.Insert(notes, 0, t.recordingsNote()), func(s string) bool { return s == "" })
	if len(notes)+len(t.gaps) > 0 {
		p.blankLine()
	}
	p.gaps("", t)
	for _, note := range notes {
		p.paragraph(output.Plain, note)
	}
}

func (p *page) gaps(where string, t *tally) {
	for _, gap := range t.gaps {
		p.paragraph(output.Red, "Warning: "+where+gap+".")
	}
}

func (t *tally) recordingsNote() string {
	if t.Recordings == nil {
		return ""
	}
	hosts := groupBy(t.Recordings, func(r *stream.Recording) string { return r.Host })
	if len(hosts) == 1 {
		return fmt.Sprintf("This covers %d recordings.", len(t.Recordings))
	}
	return fmt.Sprintf("This covers %d recordings from %d hosts.", len(t.Recordings), len(hosts))
}

func (t *tally) untimedNote() string {
	reasons := map[report.End]string{
		report.EndUnwound: "unwound at an unknown time", report.EndUnseen: "whose end was not recorded", report.EndOpen: "still running at the end",
		report.EndReturn: "that spanned lost samples", report.EndTail: "that jumped to code whose return was not recorded",
	}
	var parts []string
	for end, n := range t.ends {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", reasons[report.End(end)]))
		}
	}
	if parts == nil {
		return ""
	}
	return "Untimed calls, which count but add no time: " + strings.Join(parts, ", ") + "."
}

func (t *tally) offCPUNote() string {
	if !slices.ContainsFunc(t.Functions, figure{kind: kindOffCPU}.partial) {
		return ""
	}
	return "> and ? mark time off the CPU that is not known in full: that of goroutines and fibers, or across lost records."
}

func (t *tally) foldedNote() string {
	if t.folded == 0 {
		return ""
	}
	return fmt.Sprintf("Repeated calls in long chains of tail calls, which add to \"calls\" and \"self\" alone: %d.", t.folded)
}

func (t *tally) headlessNote() string {
	if t.headless == 0 {
		return ""
	}
	return fmt.Sprintf("Returns without a recorded call, which do not count: %d.", t.headless)
}

// overheadNote says how much of the time is the probes', and gives the flags that would remove most of it.
func (t *tally) overheadNote() (note, remedy string) {
	const (
		maxCulprits = 5
		minCalls    = 100
	)
	var self, overhead, calls uint64
	for _, r := range t.Functions {
		self, overhead, calls = self+r.Self, overhead+r.SelfOverhead, calls+r.Calls
	}
	if overhead == 0 {
		return "", ""
	}
	note = fmt.Sprintf("The probes took about %s (%s) of the self time; \"probe\" is their share of each total.",
		output.Duration(overhead), percent(overhead, self, 0))
	// Probes cost by the call, so only a function that has many of the calls is worth leaving out.
	culprits := slices.DeleteFunc(slices.Clone(t.Functions), func(r *row) bool {
		timed := r.durations.count
		return timed < max(minCalls, calls/50) || !r.dominatedByProbes()
	})
	if len(culprits) == 0 {
		return note, ""
	}
	slices.SortStableFunc(culprits, func(a, b *row) int { return cmp.Compare(b.Calls, a.Calls) })
	flags := cells(culprits[:min(len(culprits), maxCulprits)], func(r *row) string { return "--exclude " + shellWord(r) })
	return note + " They swamp the shortest functions. For truer times, record without those:", strings.Join(flags, " ")
}

// dominatedByProbes reports whether leaving the function out would hide little of its own work. One that
// is short itself but calls slow ones, or that is slow now and then, is what the user is looking for.
func (r *row) dominatedByProbes() bool {
	// The sums include the time in which other tasks ran, so they get more leeway than the typical call.
	const preemption, interrupt = 4, 1_000_000 // a factor, and ns
	noise := min(r.Max, interrupt)
	return 2*r.Overhead > r.P50*r.durations.count &&
		preemption*r.Overhead+noise > r.Total && preemption*r.SelfOverhead+noise > r.Self
}

// shellWord returns a word that names r's function, and that is safe to paste into a shell.
func shellWord(r *row) string {
	for _, name := range []string{r.Func, r.Symbol} {
		if names.ShellWord(name) == name {
			return name
		}
	}
	return names.ShellWord(r.Func)
}
