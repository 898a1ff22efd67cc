package e2e_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestRecordingsOfOtherBuildsAreMerged(t *testing.T) {
	usePatches(t)
	// Many short calls and a few long ones, so that a mean of the files' percentiles is far from the truth.
	short := record(t, "-f", "nap", "--", copyOf(t, testenv.Build(t, "gcc", "portable/naps.c", "-g"), "naps-1.0"), "100", "0").Path
	long := record(t, "-f", "nap", "--", copyOf(t, testenv.Build(t, "gcc", "portable/naps.c", "-g", "-DSHIFT", "-no-pie"), "naps-1.1"), "3", "20000").Path
	var durations []uint64
	var total uint64
	for _, e := range only(slices.Concat(readEvents(t, short), readEvents(t, long)), "return", "nap") {
		durations, total = append(durations, *e.Dur), total+*e.Dur
	}
	slices.Sort(durations)

	type row struct {
		Calls int
		Total uint64 `json:"total_ns"`
		P50   uint64 `json:"p50_ns"`
		P99   uint64 `json:"p99_ns"`
	}
	rows := jsonLines[struct{ Functions []row }](t, gouprobe(t, "report", "--json", "-i", short, long))[0].Functions
	if want := []row{{103, total, durations[51], durations[101]}}; !slices.Equal(rows, want) {
		t.Errorf("the rows are %v, want %v", rows, want)
	}

	// The first recording is closed before its stacks are shown.
	slowest := gouprobe(t, "report", "--slowest", "103", "-i", long, "-i", short)
	if strings.Count(slowest, "from main naps.c:13\n") != 100 || strings.Count(slowest, "from main naps.c:105\n") != 3 || strings.Count(slowest, "in "+long) != 3 {
		t.Errorf("the slowest calls are\n%s", slowest)
	}

	elsewhere := testenv.Testdata("recordings/v2/demo.data")
	p, err := pprof.ParseData([]byte(gouprobe(t, "pprof", "-o", "-", "-i", short, long, elsewhere)))
	check(t, err)
	calls := map[[2]string]int64{}
	for _, s := range p.Sample {
		calls[[2]string{s.Label["host"][0], s.Label["recording"][0]}] += s.Value[0]
	}
	host, _ := os.Hostname()
	if len(calls) != 3 || calls[[2]string{host, short}] != 100 || calls[[2]string{host, long}] != 3 ||
		calls[[2]string{"example", elsewhere}] != int64(len(only(readEvents(t, elsewhere), "call", ""))) {
		t.Errorf("the calls by their labels are %v", calls)
	}
}
