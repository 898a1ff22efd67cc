package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func scopeProgram(t *testing.T) string {
	return testenv.Build(t, "gcc", "scope/requests.c", "-g", "-O2", "-pthread")
}

// callTexts describes each call by all that is the same in each run, in a fixed order.
func callTexts(t *testing.T, path string, flags ...string) (texts []string) {
	t.Helper()
	for _, e := range readEvents(t, path, append(flags, "--calls", "--no-inline")...) {
		delete(e.Args, "leaf") // an address
		texts = append(texts, fmt.Sprintln(e.Func, e.Args, e.Ret, e.End, e.Dur != nil, e.Depth, e.funcs()))
	}
	slices.Sort(texts)
	return texts
}

func TestKernelAFilterKeepsTheSameCallsInRecordingAndInViewing(t *testing.T) {
	filters := [][]string{
		{"--root", "handle", "--where", `verb == "PUT" && ret == 404`, "--depth", "3"},
		{"--under", "eval", "--depth", "2"},
		{"--where", "ret < 0 || n == 20"},
		{"--root", "eval", "--where", "ret == -2"},
	}
	if testenv.InGuest() {
		filters = filters[:1]
	}
	onBothEngines(t, func(t *testing.T) {
		program := scopeProgram(t)
		whole := record(t, "--", program, "1")
		for _, filter := range filters {
			r := recordUnharmed(t, filter, program, "1")
			got, want := callTexts(t, r.Path), callTexts(t, whole.Path, filter...)
			if len(got) < 5 || !slices.Equal(got, want) {
				t.Errorf("%q keeps\n%s\nbut the view has\n%s", filter, got, want)
			}
			leftOut := len(only(readEvents(t, whole.Path, "-G"), "call", "")) - len(only(readEvents(t, r.Path, "-G"), "call", ""))
			mentions(t, r.Stderr, fmt.Sprintf("the filter left out %d calls", leftOut))
			mentions(t, tryGouprobe(t, "report", "-i", r.Path).Stderr, "recorded with "+filter[0], fmt.Sprintf("so %d of ", leftOut))
		}
	})
}

func TestSlowRequestIsKeptWhole(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := scopeProgram(t)
		// All inside the request of that number is the same in any run, and on a busy machine others may be slow too.
		want := callTexts(t, record(t, "--", program, "1").Path, "--root", "handle", "--where", "id == 13")
		r := record(t, "--root", "handle", "--min-duration", "300ms", "--", program, "300")
		got := callTexts(t, r.Path, "--root", "handle", "--where", "id == 13")
		if len(got) != len(want) || len(got) < 5 || rowsOf(t, r.Path)["handle"].Min < 300e6 {
			t.Errorf("got\n%s\nwant as many as\n%s", got, want)
		}

		// The self times are not those of the calls that are left out.
		rows := rowsOf(t, record(t, "--depth", "3", "--", program, "300").Path)
		if handle := rows["handle"]; handle.Total < 300e6 || handle.Self > handle.Total-300e6 {
			t.Errorf("%+v", rows)
		}
		exported := strings.TrimSuffix(r.Path, ".data") + "-unpacked.data"
		gouprobe(t, "export", "--format", "perf", "-i", r.Path, "-o", exported)
		testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
			mentions(t, perf.Output(t, nil, "script", "-i", r.Path), "gouprobe:kept")
			mentions(t, perf.Output(t, nil, "script", "-i", exported), "probe_requests:wait_for_disk", "ms=300", "serve+0x")
		})
	})
}

// The view is compared with the trees of the whole recording.
func TestRootKeepsAllInsideTheChosenCalls(t *testing.T) {
	usePatches(t)
	path := record(t, "--", scopeProgram(t), "1").Path
	for _, c := range []struct {
		flags   []string
		chooses func(call, end traceEvent) bool
		depth   int
	}{
		{[]string{"--root", "handle", "--where", "id == 13"}, func(call, _ traceEvent) bool { return call.Args["id"] == json.Number("13") }, 99},
		{[]string{"--root", "eval", "--where", "ret == -2", "--depth", "2"}, func(_, end traceEvent) bool { return end.Ret == json.Number("-2") }, 2},
		{[]string{"--root", "handle", "--min-duration", "1ms"}, func(_, end traceEvent) bool { return end.Dur != nil && *end.Dur >= 1e6 }, 99},
	} {
		var want []uint64
		events, levels := readEvents(t, path, "-G"), map[[2]int]int{} // from the chosen call, by track and depth
		for i, call := range events {
			if call.Type != "call" {
				continue
			}
			end := events[i+slices.IndexFunc(events[i:], func(e traceEvent) bool { return e.Type == "return" && e.Track == call.Track && e.Depth == call.Depth })]
			level := levels[[2]int{call.Track, call.Depth - 1}]
			if call.Func == c.flags[1] && c.chooses(call, end) {
				level = 1
			} else if level > 0 {
				level++
			}
			if levels[[2]int{call.Track, call.Depth}] = level; level > 0 && level <= c.depth {
				want = append(want, call.Time)
			}
		}
		var got []uint64
		for _, call := range only(readEvents(t, path, c.flags...), "call", "") {
			got = append(got, call.Time)
		}
		if len(got) < 5 || !slices.Equal(got, want) {
			t.Errorf("%q: the calls begin at\n%v\nwant\n%v", c.flags, got, want)
		}
	}
}

func TestTriggersWriteWhatLedUpToThem(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := scopeProgram(t)
		handled := func(r recording) (ids []string) {
			for _, e := range only(readEvents(t, r.Path, "-G"), "call", "handle") {
				if e.PID == e.TID && e.Args["verb"] != "CHILD" {
					ids = append(ids, fmt.Sprint(e.Args["id"]))
				}
			}
			return ids
		}
		for trigger, last := range map[string]string{"wait_for_disk>200ms": "13", "handle if id == 21 && ret == -1": "21"} {
			r := record(t, "--keep-last", "1M", "--trigger", trigger, "--", program, "200")
			ids, fired := handled(r), only(readEvents(t, r.Path, "-G"), "event", "")
			if len(ids) == 0 || ids[0] != "0" || ids[len(ids)-1] != last || len(fired) != 1 || fired[0].Args["trigger"] != trigger {
				t.Errorf("%s: the file has the requests %v and the events %+v", trigger, ids, fired)
			}
			mentions(t, r.Stderr, "trigger "+trigger+": ", "1 trigger fired", "did not lead up to a trigger")
		}

		r := record(t, "--keep-last", "1M", "--trigger", "crash", "--", program, "1")
		if mentions(t, r.Stderr, "no trigger fired"); len(handled(r)) > 0 {
			t.Error("calls were written without a trigger")
		}
		r = record(t, "--keep-last", "1M", "--trigger", "crash", "--root", "handle", "--where", "id > 27", "--", program, "1", "crash")
		if mentions(t, r.Stderr, "crashed: SIGSEGV in boom"); r.Status != 128+int(syscall.SIGSEGV) || fmt.Sprint(handled(r)) != "[28 29]" {
			t.Errorf("status %d, and the requests %v", r.Status, handled(r))
		}
	})
}

func TestSignalWritesAFilteredFlightRecorder(t *testing.T) {
	usePatches(t)
	j, path := startRecord(t, "--keep-last", "1M", "--trigger", "crash", "--under", "work", "--", puppet(t), "call", "10", "say", "ready", "wait")
	j.await("ready")
	eventually(t, "the calls are in the file", func() bool {
		check(t, j.Process.Signal(syscall.SIGUSR2))
		return strings.Count(tryGouprobe(t, "script", "-G", "-i", path).Stdout, "work__return") == 10
	})
	check(t, j.Process.Signal(syscall.SIGTERM))
	j.finish()
	expectWork(t, readEvents(t, path), 10)
}

func TestFilteredRecordingsKeepTheirBounds(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "gcc", "bench/tiny.c", "-g", "-O2")
	const calls = "300000"
	for _, c := range []struct {
		flags []string
		first bool
		has   string
	}{
		{[]string{"--max-size", "64K", "--under", "tiny"}, true, "0"},
		{[]string{"--keep-last", "64K", "--under", "tiny"}, false, "299999"},
		{[]string{"--keep-last", "64K", "--trigger", "tiny if a == 100000 || a == 200000"}, false, "200000"},
	} {
		r := record(t, append(c.flags, "--", program, calls)...)
		info, err := os.Stat(r.Path)
		check(t, err)
		events := only(readEvents(t, r.Path, "-G"), "call", "tiny")
		if slices.Reverse(events); c.first {
			slices.Reverse(events)
		}
		if len(events) < 1000 || fmt.Sprint(events[0].Args["a"]) != c.has || info.Size() > 160<<10 {
			t.Errorf("%q: %d calls in %d bytes, such as %+v", c.flags, len(events), info.Size(), events[:min(1, len(events))])
		}
		if told := tryGouprobe(t, "report", "-i", r.Path).Stderr; strings.Contains(told, "damaged") || strings.Contains(told, "backwards") {
			t.Errorf("%q: %s", c.flags, told)
		}
	}
}

func TestMistakesInFiltersOfARecordingAreExplained(t *testing.T) {
	usePatches(t)
	program := scopeProgram(t)
	for flags, want := range map[string]string{
		"--root|hnadle":                           `no traced function matches "hnadle"; did you mean "handle"?`,
		"--keep-last|1M|--trigger|len>100":        `no traced function matches "len"; a trigger looks like`,
		"--trigger|handle>1ms":                    "add a size, such as --keep-last 64M",
		"--where|id >":                            `--where "id >": expected`,
		"--where|id > 1|--args|none":              "--args none",
		"--min-duration|1ms|--returns|none":       "--returns none",
		"--depth|-1":                              "cannot be negative",
		"--depth|1|--pack|never":                  "always packed",
		"--where|idd == 1":                        `no value named "idd" was seen; did you mean "id"?`,
		"--under|hnadle":                          `did you mean "handle"?`,
		"--keep-last|1M|--trigger|handle if di<0": `in --trigger, no value named "di"`,
	} {
		j, _ := startRecord(t, append(strings.Split(flags, "|"), "--", program, "1")...)
		mentions(t, j.finish().Stderr, want)
	}
}
