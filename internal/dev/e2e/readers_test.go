package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

func TestPerfHasNoComplaintOfARecorderOnOneCPU(t *testing.T) {
	cpus, err := procfs.OnlineCPUs()
	check(t, err)
	first, last := strconv.Itoa(cpus[0]), slices.Max(cpus)
	onBothEngines(t, func(t *testing.T) {
		app, path := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0"), filepath.Join(openDir(t), "perf.data")
		o := startJob(t, []string{"taskset", "-c", first, gouprobePath, "record", engineFlag(t), "-o", path, "-x", app, "-f", "parse",
			"--", "taskset", "-c", strconv.Itoa(last), app}, asRecorder(t)).finish()
		mentions(t, o.Stderr, "wrote 6 events")
		check(t, os.Chown(path, os.Geteuid(), -1))
		onCPU := !patched(t)
		testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
			mentions(t, perf.Output(t, nil, "report", "--stdio", "--header", "-i", path), "gouprobe:call",
				fmt.Sprintf("nrcpus online : %d\n# nrcpus avail : %d\n", len(cpus), last+1))
			if onCPU {
				mentions(t, perf.Output(t, nil, "script", "-i", path, "-F", "trace:cpu,event"), fmt.Sprintf("[%03d]", last))
			}
		})
	})
}

func TestPerfReadsAPipe(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0")
		for _, flags := range [][]string{{}, {"--call-graph", "fp", "-f", "*", "-e", "lookup path"}, {"--call-graph", "none"}, {"--call-graph", "dwarf,8k"}} {
			argv := slices.Concat([]string{gouprobePath, "record", engineFlag(t), "-o", "-"}, flags, []string{"--", app})
			pipe := startJob(t, argv, asRecorder(t)).finish()
			testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
				got := perf.Output(t, strings.NewReader(pipe.Stdout), "script", "-i", "-", "--no-inline")
				mentions(t, pipe.Stderr, fmt.Sprintf("wrote %d events", strings.Count(got, " site=")))
				if hasStacks := regexp.MustCompile(`(?m)^\s+\w+ main\b`).MatchString(got); hasStacks == slices.Contains(flags, "none") {
					t.Errorf("%q:\n%s", flags, got)
				}
				if slices.Contains(flags, "-e") {
					mentions(t, got, "probe_app:lookup: ")
				}
			})
		}
	})
}

func TestPerfettoKeepsEveryLevelOfADeepRecursion(t *testing.T) {
	usePatches(t)
	const depth = 1200
	r := record(t, "--call-graph", "none", "--", testenv.Build(t, "gcc", "views/deep.c", "-g", "-O0"), strconv.Itoa(depth))
	var got, want []string
	for _, s := range (viewed{T: t, path: r.Path}).timeline().slices {
		if s.name != "[waiting for the recorder]" {
			got = append(got, fmt.Sprint(s.name, s.end))
		}
	}
	for _, e := range slices.Backward(only(readEvents(t, r.Path), "return", "")) {
		want = append(want, fmt.Sprint(e.Func, e.Time))
	}
	if len(want) != depth+1 || !slices.Equal(got, want) {
		t.Errorf("%d slices for %d calls, or with other ends", len(got), len(want))
	}
}

func TestWhereComparesAGoErrorWithNil(t *testing.T) {
	usePatches(t)
	r := record(t, "-f", "main.check", "-f", "main.parse", "--", testenv.Build(t, "go", "views/errors/main.go"))
	for condition, want := range map[string]string{
		"ret != nil": "check 0", "ret == nil": "check 1", "ret.ret2 != nil": "parse 0", "detail == nil": "parse 1", "detail != nil": "parse 0",
	} {
		var got []string
		for _, e := range only(readEvents(t, r.Path, "--where", condition), "call", "") {
			got = append(got, fmt.Sprint(strings.TrimPrefix(e.Func, "main."), " ", e.Args["n"]))
		}
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%s selects %q, want %s", condition, got, want)
		}
	}
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, "old")
	check(t, os.WriteFile(old, []byte("old"), 0o600))
	for _, view := range []string{"pprof", "export --format perf", "export --format perfetto", "export --format flamegraph", "export --format folded"} {
		for _, path := range []string{old, filepath.Join(dir, "new")} {
			o := execute(t, slices.Concat([]string{"prlimit", "--fsize=10", gouprobePath}, strings.Fields(view),
				[]string{"-i", testenv.Testdata("recordings/v1/demo.data"), "-o", path})...)
			mentions(t, o.Stderr, "file too large")
			text, _ := os.ReadFile(old)
			if files, _ := os.ReadDir(dir); o.Status != 1 || string(text) != "old" || len(files) != 1 {
				t.Fatalf("%s: status %d; the old file has %q, and the folder %v", view, o.Status, text, files)
			}
		}
	}
}

// perf 7.3 cannot read the pipe itself if a later library needs another event.
func TestPerfReadsAPipeWithALateLibraryThroughAnExport(t *testing.T) {
	path := testenv.Testdata("recordings/v1/late.data")
	o := execute(t, "sh", "-c", `cat "$1" | "$0" export --format perf -i -`, gouprobePath, path)
	got := testenv.NewestPerf(t).Output(t, strings.NewReader(o.Stdout), "script", "-i", "-")
	if calls := len(only(readEvents(t, path), "call", "")); calls == 0 || strings.Count(got, "__return: ") != calls {
		t.Errorf("want %d returns in\n%s", calls, got)
	}
}
