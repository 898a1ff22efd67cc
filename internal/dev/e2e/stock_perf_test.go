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

// perf 7.3 cannot read the pipe itself if a later library needs another event.
func TestPerfReadsAPipeWithALateLibraryThroughAnExport(t *testing.T) {
	path := testenv.Testdata("recordings/v1/late.data")
	o := execute(t, "sh", "-c", `cat "$1" | "$0" export --format perf -i -`, gouprobePath, path)
	got := testenv.NewestPerf(t).Output(t, strings.NewReader(o.Stdout), "script", "-i", "-")
	if calls := len(only(readEvents(t, path), "call", "")); calls == 0 || strings.Count(got, "__return: ") != calls {
		t.Errorf("want %d returns in\n%s", calls, got)
	}
}

func TestStockPerfReadsTheFile(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for name, flags := range map[string][]string{
			"auto": nil, "zstd": {"-z"}, "fp": {"--call-graph", "fp"}, "dwarf": {"--call-graph", "dwarf,1024"}, "insn": {"--returns", "insn"},
		} {
			t.Run(name, func(t *testing.T) {
				r := record(t, slices.Concat(flags, []string{"-f", "work", "--", puppet(t), "call", "20"})...)
				expectWork(t, readEvents(t, r.Path), 20)
				if n := perfSamples(t, r.Path); n != 40 {
					t.Errorf("perf counts %d of 40 samples", n)
				}
				mentions(t, testenv.Output(t, "perf", "report", "--stdio", "-i", r.Path), "gouprobe:call")
				listing := testenv.Output(t, "perf", "script", "-i", r.Path)
				if frames := regexp.MustCompile(`(?m)^\s+[0-9a-f]+ work\+0x`).FindAllString(listing, -1); len(frames) != 20 {
					t.Errorf("perf prints %d stacks for 20 calls:\n%s", len(frames), listing)
				}

				handler := filepath.Join(t.TempDir(), "results.py")
				check(t, os.WriteFile(handler, []byte("def trace_unhandled(name, context, fields):\n"+
					"    if 'return' in name:\n        print('result', fields['arg1'], end=';')\n"), 0o644))
				want := ""
				for n := range 20 {
					want += fmt.Sprintf("result %d;", n+1)
				}
				mentions(t, testenv.Output(t, "perf", "script", "-i", r.Path, "-s", handler), want)
			})
		}
	})
}

// perfSamples returns how many samples stock perf finds in a file.
func perfSamples(t *testing.T, path string) int {
	t.Helper()
	stats := testenv.Output(t, "perf", "report", "--stats", "-i", path)
	m := regexp.MustCompile(`SAMPLE events:\s+(\d+)`).FindStringSubmatch(stats)
	if m == nil {
		t.Fatalf("perf counts no samples:\n%s", stats)
	}
	return parseJSON[int](t, m[1])
}

// perfListing returns what stock perf lists in a file, about which it must have no complaint but losses.
func perfListing(t *testing.T, path string, flags ...string) string {
	t.Helper()
	command := `exec perf script -i "$0" "$@"`
	if strings.HasSuffix(path, ".pipe") {
		command = `exec perf script -i - "$@" <"$0"`
	}
	o := execute(t, append([]string{"sh", "-c", command, path}, flags...)...)
	losses := regexp.MustCompile(`Warning:\s+Processed \d+ events and lost \d+ chunks!\s+Check IO/CPU overload!\s+`)
	if o.Status != 0 || losses.ReplaceAllString(o.Stderr, "") != "" {
		t.Fatalf("perf script: status %d\n%s", o.Status, o.Stderr)
	}
	return o.Stdout
}
