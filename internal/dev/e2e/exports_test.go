package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// exportedEvent is a line of "gouprobe script --json", with all that an export may take from it.
type exportedEvent struct {
	traceEvent
	Period    uint64
	Source    string
	Out       map[string]any
	OutPretty map[string]any `json:"out_pretty"`
	Blocked   *uint64        `json:"blocked_ns"`
	Preempted *uint64        `json:"preempted_ns"`
	Unknown   uint64         `json:"off_cpu_unknown_ns"`

	entry, outer *exportedEvent // of a return: the call events of the call and of the one around it, or nil
}

func (v viewed) exportedEvents() []*exportedEvent {
	events := jsonLines[*exportedEvent](v.T, v.run("script", "--json", "-G"))
	open := map[int][]*exportedEvent{}
	for _, e := range events {
		calls := open[e.Track]
		if last := len(calls) - 1; e.Type == "call" {
			open[e.Track] = append(calls, e)
		} else if e.Type == "return" && last >= 0 && calls[last].Depth == e.Depth && calls[last].Func == e.Func {
			if e.entry, open[e.Track] = calls[last], calls[:last]; last > 0 {
				e.outer = calls[last-1]
			}
		}
	}
	return events
}

// judgeExports has babeltrace2, perf and DuckDB read a recording's exports. They must see what the
// listing and the table have. It returns the listing.
func (v viewed) judgeExports() []*exportedEvent {
	v.Helper()
	events := v.exportedEvents()
	if len(events) == 0 {
		v.Fatal("the recording is empty")
	}
	v.judgeCTF(events)
	v.judgePerf(events)
	v.judgeParquet(events)
	return events
}

func TestExportsOfKeptRecordings(t *testing.T) {
	paths, err := filepath.Glob(testenv.Testdata("recordings/v*/*.data"))
	if check(t, err); len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, testenv.Testdata("recordings")+"/"), func(t *testing.T) {
			overlap(t)
			viewed{T: t, path: path, filters: []string{"--symfs", t.TempDir()}}.judgeExports()
		})
	}
}

func TestExportsOfOddValuesAndNames(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const name = "a\"b\\ c\n\xff\x1b;}"
		program := filepath.Join(openDir(t), "odd")
		testenv.Output(t, "objcopy", "--redefine-sym", "renamed="+name, testenv.Build(t, "gcc", "exports/odd.c", "-g", "-O0"), program)
		v := viewed{T: t, path: recordUnharmed(t, nil, program, name).Path}
		ends := map[string]bool{}
		for _, e := range v.judgeExports() {
			ends[e.End], ends["inherited"] = true, ends["inherited"] || e.Inherited
		}
		if !ends["unwound"] || !ends["open"] || !ends["inherited"] {
			t.Errorf("the recording has only the ends %v", ends)
		}

		// These come from the program's source, and not from another view.
		trace, _ := v.babeltrace()
		samples := v.perfFields()
		mentions(t, trace, `least = -9223372036854775808, most = 18446744073709551615, yes = 1, letter = 120 }`,
			`words = "bad \\xff\\xfe", inexact = "words" }`, `words = "grün" }`, `words = "" }`, `path = 0x0, inexact = "path" }`,
			`box_corner_x = 1, box_corner_y = -2, box_sides = "[3, 4]" }`, `<never_read>" }`,
			`addr_ = 1, func_ = 2, text = 3, inexact_ = 4, _common_pid = 5, event = 6 }`)
		mentions(t, samples, `"inexact": "words", "words": "gr\\u00fcn"`, `"inexact": "path", "path": "NULL"`, `"inexact": "", "words": "NULL"`,
			`"inexact": "", "mode": "9"`, `"addr": 1, "func": 2, "text_": 3, "inexact_": 4, "_common_pid": 5, "event": 6`)
		if patched(t) {
			mentions(t, trace, `single = 0.1, twice = -2.5, extended = "1e+4000" }`)
			mentions(t, samples, `"single": "0.1", "twice": "-2.5", "extended": "1e+4000"`)
		} else { // uprobes capture no floats
			mentions(t, trace, `func = "real", inexact = "single twice extended" }`)
			mentions(t, samples, `"single": "?", "twice": "?"`)
		}
	})
}

func TestExportsOfGoroutines(t *testing.T) {
	usePatches(t)
	v := viewed{T: t, path: recordUnharmed(t, []string{"-f", "main.work", "-f", "main.rest"}, testenv.Build(t, "go", "exports/workers/workers.go")).Path}
	v.judgeExports()
	trace, _ := v.babeltrace()
	expectMatches(t, trace, `vtid = 1000\d{4}, .*key = "a\\\\x00b", ms = 3, inexact = "key" }`, `n = 3, err = "nil" }`, `n = 0, err = ".*too long.*" }`)
}

func TestExportsOfFibersThatChangeThreads(t *testing.T) {
	usePatches(t)
	viewed{T: t, path: record(t, "-f", "t_*", "--", buildFlow(t, "gcc", "fibers.c", "-O2")).Path}.judgeExports()
}

func TestExportsOfReadableForms(t *testing.T) {
	usePatches(t)
	flags := []string{"--deref", "1", "-f", "total", "-f", "greet", "-f", "norm"}
	v := viewed{T: t, path: recordUnharmed(t, flags, testenv.Build(t, "g++", "exports/readable.cc", "-g", "-O0")).Path}
	v.judgeExports()
	trace, _ := v.babeltrace()
	expectMatches(t, trace, `numbers = 0x\w+, numbers_pretty = "\[1, 2, 3\]", copy = "\[\]" }`, `name = "world" }`, `p = 0x\w+, p_pretty = "0x\w+->{x=3, y=4}" }`)
}

func TestExportsOfPerfsOwnFiles(t *testing.T) {
	for _, name := range []string{"lost_samples-4.4", "raw-3.4", "piped.no_attr_ids-4.14"} {
		v := viewed{T: t, path: testenv.Shared(t, "perfdata/perf_data_converter/perf.data."+name)}
		events := v.exportedEvents()
		if len(events) == 0 {
			t.Errorf("%s has no events", name)
		}
		v.judgeCTF(events)
	}
}

func TestExportsOfThreadsPointsAndLosses(t *testing.T) {
	usePatches(t)
	app := testenv.Build(t, "gcc", "exports/app.c", "-g", "-O0", "-pthread")
	v := viewed{T: t, path: recordUnharmed(t, []string{"-f", "*", "-e", "serve:5 i verb"}, app, "40").Path}
	if events := v.judgeExports(); !slices.ContainsFunc(events, func(e *exportedEvent) bool { return e.Type == "event" }) {
		t.Error("the recording has no points")
	}
	v.filters = []string{"--exclude", "handle"}
	v.judgeExports()

	v = viewed{T: t, path: recordUnharmed(t, []string{"--max-size", "64K", "--pack", "never"}, app, "4000").Path}
	if v.judgeExports(); v.report().Lost == 0 {
		t.Error("nothing was lost")
	}
}

// manualExamples returns the blocks of code in one language that docs/export.md has.
func manualExamples(t *testing.T, language string) (blocks []string) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "export.md"))
	check(t, err)
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(m[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("the page has no %s", language)
	}
	return blocks
}

func TestAnEmptyExportCanBeRead(t *testing.T) {
	v := viewed{T: t, path: testenv.Testdata("recordings/v1/demo.data"), filters: []string{"-f", "absent"}}
	v.judgeCTF(nil)
	v.judgePerf(nil)
	v.judgeParquet(nil)
}

// filesIn returns the contents of all files under a folder.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, e os.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			text, err := os.ReadFile(path)
			files[path] = string(text)
			return err
		}
		return err
	}))
	return files
}

func TestAFailedCTFOrParquetExportLeavesTheOldOne(t *testing.T) {
	overlap(t)
	demo := testenv.Testdata("recordings/v1/demo.data")
	data, err := os.ReadFile(demo)
	check(t, err)
	for _, format := range []string{"ctf", "parquet"} {
		dir := t.TempDir()
		export := func(input, name string) []string {
			return []string{gouprobePath, "export", "--format", format, "-i", input, "-o", filepath.Join(dir, name)}
		}
		gouprobe(t, export(demo, "old")[1:]...)
		before := fmt.Sprint(filesIn(t, dir))
		for _, name := range []string{"old", "new"} {
			o := execute(t, append([]string{"prlimit", "--fsize=1500"}, export(demo, name)...)...)
			if mentions(t, o.Stderr, "file too large"); o.Status != 1 {
				t.Errorf("%s, %s: status %d", format, name, o.Status)
			}
			if entries, _ := os.ReadDir(dir); len(entries) != 1 {
				t.Errorf("%s, %s: the folder has %v", format, name, entries)
			}

			j := startJob(t, export("-", name))
			_, _ = j.Input.Write(data[:len(data)/2])
			j.await("two passes")
			check(t, j.Process.Signal(syscall.SIGINT))
			if _ = j.wait(); j.finish().Status != 128+int(syscall.SIGINT) || fmt.Sprint(filesIn(t, dir)) != before {
				t.Errorf("%s, %s: after Ctrl-C, %+v, and the files have changed or grown", format, name, j.finish())
			}
		}
		// Nothing that is left is in the way of the next export.
		gouprobe(t, export(demo, "new")[1:]...)
		gouprobe(t, export(demo, "old")[1:]...)
		if after := filesIn(t, dir); strings.Contains(fmt.Sprint(after), before[len("map["):len(before)-1]) {
			t.Errorf("%s: the old export is not replaced", format)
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
