package console

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/record"
	"github.com/gouprobe/gouprobe/report"
)

const (
	// sampledEvents is how much of a recording is read for the share of the standard libraries. The cost then
	// grows with the number of traced functions, as that of starting to record does, but not with the calls.
	sampledEvents = 100_000
	// fewCalls can be read as they are.
	fewCalls = 100
)

// ownHint suggests --own where most calls are a standard library's, but not all.
func ownHint(o record.Options, s record.Stats) string {
	if o.Own || !recordextra.HintsOf(s).Standard || s.Functions < 2 || s.Samples < fewCalls || !canReread(o.Output) {
		return ""
	}
	standard, all, whole := countStandardCalls(o.Output)
	if all < fewCalls || 2*standard <= all || standard == all {
		return ""
	}
	first := "first "
	if whole {
		first = ""
	}
	return fmt.Sprintf("%s of the %s%s calls are the standard library's; --own leaves them out, here or in any view",
		grouped(standard), first, grouped(all))
}

// countStandardCalls counts the calls at the start of a recording, and reports whether it has reached the end.
func countStandardCalls(path string) (standard, all uint64, whole bool) {
	r, err := report.Open(path, report.Options{NoStacks: true, NoDemangle: true})
	if err != nil {
		return 0, 0, false
	}
	defer func() { _ = r.Close() }()
	calls := map[*report.Func]uint64{}
	for range sampledEvents {
		e, err := r.Next()
		if whole = err != nil; whole {
			break
		}
		if e.Type == report.TypeCall {
			calls[e.Func]++
		}
	}
	for fn, n := range calls {
		if all += n; names.Standard(fn.Symbol) {
			standard += n
		}
	}
	return standard, all, whole
}
