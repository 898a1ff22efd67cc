package e2e_test

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestViewsInPprof(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		file := v.file("profile.pb.gz", "pprof")
		dir := t.TempDir()
		pprof := func(args ...string) string {
			return testenv.Output(t, "env", append([]string{"PATH=" + dir + ":" + os.Getenv("PATH"), "go", "tool", "pprof"}, args...)...)
		}
		rows := v.report().Functions
		if len(rows) == 0 {
			t.Fatal("the table is empty")
		}
		top := pprof("-top", "-unit=ns", "-nodefraction=0", file)
		for _, r := range rows {
			expectMatches(t, top, `^Type: wall$`, fmt.Sprintf(`^ *%dns +\S+ +\S+ +%dns +\S+  %s$`, r.Self, r.Total, r.Func))
		}
		expectMatches(t, pprof("-traces", "-sample_index=calls", "-tagfocus=comm=worker", file), `tid: +\d+\n +1 +nap\n +parse\n +work\n +start\n`)
		expectMatches(t, pprof("-list", "^parse$", "-sample_index=calls", file), `^ +4 +4 +15:int parse\(`, `^ +\. +4 +16:\tnap\(len\); // the line`)

		if err := os.Symlink(gouprobePath, filepath.Join(dir, "perf_to_profile")); err != nil {
			t.Fatal(err)
		}
		if direct := pprof("-top", "-unit=ns", "-nodefraction=0", v.path); direct != top {
			t.Errorf("from the recording:\n%s\nfrom the profile:\n%s", direct, top)
		}
		expectMatches(t, execute(t, dir+"/perf_to_profile", "-i", v.path, "-o", file).Stderr, "replace it with -f")

		j := startJob(t, []string{gouprobePath, "pprof", "-i", v.path, "--http", "localhost:0"})
		j.await("http://localhost:")
		url := regexp.MustCompile(`http://localhost:\d+`).FindString(j.Complaint.String()) + "/ui/top"
		response, err := http.Get(url)
		for deadline := time.Now().Add(patience / 8); err != nil && time.Now().Before(deadline); response, err = http.Get(url) {
			time.Sleep(10 * time.Millisecond) // it says where before it listens
		}
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		page, _ := io.ReadAll(response.Body)
		expectMatches(t, string(page), `"Name":"descend"`)
	})
}

func TestViewsExportForPerf(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := testenv.Build(t, "gcc", "views/shapes.c", "-g", "-O2")
		whole := record(t, "--exclude", "bulky", "--", program, "3").Path
		j, killed := startRecord(t, "-x", "libc.so*", "-f", "read", "--", "cat")
		_, _ = io.WriteString(j.Input, "echo\n")
		j.await("echo")
		for deadline := time.Now().Add(patience / 4); !strings.Contains(tryGouprobe(t, "script", "-i", killed).Stdout, "__return"); {
			if time.Now().After(deadline) {
				t.Fatal("no sample reaches the file")
			}
		}
		killed = copyOf(t, killed, "perf.data") // as a recorder would leave it that was killed now
		j.finish()

		for _, path := range []string{whole, killed} {
			var want []string
			for _, e := range readEvents(t, path) {
				if e.Type == "call" {
					var objects []string
					for _, f := range e.Stack {
						if !f.Inlined {
							objects = append(objects, filepath.Base(f.Object))
						}
					}
					if e.StackTruncated {
						objects = append(objects, "[unknown]")
					}
					want = append(want, e.Event+": "+strings.Join(objects, " "))
				}
			}
			v := viewed{T: t, path: path}
			file := v.file("whole.data", "export", "--format", "perf")
			piped := execute(t, "sh", "-c", `"$0" export --format perf -i - <"$1" | perf script --no-inline -F event,ip,sym,dso -i -`, gouprobePath, path)
			for _, text := range []string{testenv.Output(t, "perf", "script", "--no-inline", "-F", "event,ip,sym,dso", "-i", file), piped.Stdout} {
				var got []string
				for sample := range strings.SplitSeq(regexp.MustCompile(`[0-9a-f]+ \S+ \((?:\S*/)?(\S+)\)`).ReplaceAllString(text, "$1"), "\n\n") {
					if words := strings.Fields(sample); len(words) > 0 && !strings.HasSuffix(words[0], "__return:") {
						got = append(got, strings.Join(words, " "))
					}
				}
				if len(want) == 0 || !slices.Equal(got, want) {
					t.Errorf("perf shows\n%s\nwant\n%s\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"), piped.Stderr)
				}
			}
		}

		file := viewed{T: t, path: whole}.file("whole.data", "export", "--format", "perf")
		expectMatches(t, testenv.Output(t, "perf", "script", "--no-inline", "-i", file),
			`^shapes +\d+ .*probe_shapes:tiny: \([0-9a-f]+\) n=2\n.* tiny\+0x0 .*\n.* loop\+0x.*\n.* main\+0x`, `tiny__return: .* ret=2 dur=`)
		o := execute(t, "perf", "report", "--stdio", "--no-children", "--no-inline", "-g", "folded,0,caller,count", "-i", file)
		if expectMatches(t, o.Stdout, `^# Samples: 10 +of event 'probe_shapes:tiny'`, `^3 _start;.*;main;loop;tiny$`); o.Stderr != "" {
			t.Errorf("perf report: %s", o.Stderr)
		}
	})
}

func TestViewsReadPerfsOwnFiles(t *testing.T) {
	list, err := os.ReadFile(testenv.Shared(t, "perfdata/expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(list)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		t.Run(filepath.Base(fields[0]), func(t *testing.T) {
			v := viewed{T: t, path: testenv.Shared(t, "perfdata/"+fields[0])}
			events := readEvents(t, v.path)
			counts := map[string]int{
				"json":     len(only(events, "event", "")),
				"listing":  strings.Count(v.run("script", "-F", "event"), ":\n"),
				"tree":     strings.Count(v.run("script", "--tree"), "| * "),
				"perfetto": v.timeline().instants - len(only(events, "lost", "")),
			}
			for _, row := range v.report().Events {
				counts["report"] += row.Count
			}
			for _, s := range v.profile().Sample {
				counts["pprof"] += int(s.Value[0])
			}
			for _, n := range v.folded() {
				counts["folded"] += int(n)
			}
			exported := v.file("perf.data", "export", "--format", "perf")
			counts["perf"] = strings.Count(testenv.Output(t, "perf", "script", "-F", "event", "-i", exported), "\n")
			expectMatches(t, v.run("export", "--format", "flamegraph"), `"boxes":\[0,0,`+fields[1]+`,`)
			expectMatches(t, v.run("report"), `\Acount +share`)
			if want := parseJSON[int](t, fields[1]); len(counts) != 8 || slices.ContainsFunc(slices.Collect(maps.Values(counts)), func(n int) bool { return n != want }) {
				t.Errorf("got %v, want %d", counts, want)
			}
		})
	}
}

func nodeModules(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(testenv.Root(), ".cache", "npm", "node_modules")
	for _, name := range []string{"playwright-core", "speedscope"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			testenv.Missing(t, "run: npm install --prefix .cache/npm --no-package-lock speedscope playwright-core")
		}
	}
	return dir
}

// browsed is what testdata/views/browse.js saw.
type browsed struct {
	Whole, Matches, Zoomed, Reset map[string]float64 // the widths of boxes
	Matched                       string
	Injected                      int
	Totals                        map[string]string
	Trouble                       []string
}

func browse(t *testing.T, args ...string) browsed {
	t.Helper()
	env := append(os.Environ(), "NODE_PATH="+nodeModules(t))
	argv := append([]string{testenv.Tool(t, "node"), testenv.Testdata("views/browse.js"), testenv.Tool(t, "chromium")}, args...)
	o := startJob(t, argv, func(cmd *exec.Cmd) { cmd.Env = env }).finish()
	if o.Status != 0 {
		t.Fatalf("%+v", o)
	}
	return parseJSON[browsed](t, o.Stdout)
}

func TestViewsInSpeedscope(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		page := filepath.Join(nodeModules(t), "speedscope", "dist", "release", "index.html")
		totals := func(text string) map[string]string {
			file := filepath.Join(t.TempDir(), "stacks.txt")
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			return browse(t, "speedscope", page, file).Totals
		}
		folded := totals(v.run("export", "--format", "folded", "--weight", "calls"))
		for name, calls := range map[string]string{"nap": "8 ", "parse": "8 ", "serve": "7 ", "main": "16 "} {
			if !strings.HasPrefix(folded[name], calls) {
				t.Errorf("%s and its callees have %scalls: %v", name, calls, folded)
			}
		}
		v.filters = []string{"--comm", "worker"}
		listed := totals(v.run("script"))
		for name := range listed {
			expectMatches(t, name, `^(nap|parse|work|start|start_thread|\w*clone\w*|\?\?.*)$`)
		}
		if listed["nap"] == "" || listed["start"] == "" {
			t.Errorf("from the listing: %v", listed)
		}
	})
}

// viewHostile records a function, a thread and a string that have this text for a name.
func viewHostile(t *testing.T, text string) viewed {
	t.Helper()
	program := filepath.Join(t.TempDir(), "app")
	testenv.Output(t, "objcopy", "--redefine-sym", "renamed="+text, testenv.Build(t, "gcc", "views/hostile.c", "-g", "-O0"), program)
	return viewed{T: t, path: record(t, "--", program, text).Path}
}

func TestViewsFlameGraphInABrowser(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const name = `</script><img src=x onerror="alert(1)"><!--<b>&amp;{{script}}`
		v := viewHostile(t, name)
		seen := browse(t, "flamegraph", v.file("flame.html", "export", "--format", "flamegraph", "--weight", "calls"), name)
		if len(seen.Trouble) > 0 || seen.Injected > 0 {
			t.Errorf("the name did not stay text: %+v", seen)
		}
		// Of the four calls, it and its callee make two.
		full := seen.Whole["all"]
		if full < 1000 || math.Abs(seen.Whole[name]-full/2) > 1 || len(seen.Matches) != 1 || seen.Matched != "matched 2 calls (50.0%)" {
			t.Errorf("the search: %+v", seen)
		}
		if seen.Zoomed[name] != full || seen.Zoomed["beside"] != 0 || !maps.Equal(seen.Reset, seen.Whole) {
			t.Errorf("the zoom: %+v", seen)
		}
	})
}

func TestViewsEscapeText(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewHostile(t, "x\x1b[2J\n;\u009b\xff")
		texts := []string{v.profile().String(), testenv.Output(t, "perf", "script", "-F", "comm,event,trace", "-i", v.file("perf.data", "export", "--format", "perf"))}
		for _, view := range []string{
			"script", "script --tree", "script --json", "report", "report --json", "report --slowest 9", "report --slowest 9 --json",
			"report --callers quiet", "report --hist x*", "report --diff " + v.path, "export --format folded", "export --format flamegraph",
		} {
			texts = append(texts, v.run(strings.Fields(view)...))
		}
		for _, text := range texts {
			raw := strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
			if raw || !strings.Contains(text, "2J") || strings.Contains(text, "2J\n") || strings.Contains(text, "\xff") {
				t.Errorf("the name is raw or missing in %q", text)
			}
		}
	})
}

func TestViewsOnATerminal(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewHostile(t, strings.Repeat("long_", 30)+"name")
		onTerminal := func(view string, env ...string) string {
			command := fmt.Sprintf("stty cols 80; %q %s -i %q", gouprobePath, view, v.path)
			argv := slices.Concat([]string{"env", "-u", "NO_COLOR", "TERM=xterm", "PAGER=sed s/^/:/"}, env, []string{testenv.Tool(t, "script"), "-qec", command, "/dev/null"})
			return strings.ReplaceAll(execute(t, argv...).Stdout, "\r", "")
		}
		expectMatches(t, onTerminal("script --tree"), `^:.*\x1b\[1mmain\x1b\[m\(`)
		table := onTerminal("report --no-pager", "NO_COLOR=1")
		if expectMatches(t, table, `\Acalls +total +self +min +p50 +p99 +max`, `long.*….*_name$`); regexp.MustCompile(`\x1b|.{81}`).MatchString(table) {
			t.Errorf("colour, or more than 80 columns, in\n%s", table)
		}
		expectMatches(t, onTerminal("export --format perfetto"), "name a file with -o")
	})
}

func TestViewsTellOfLosses(t *testing.T) {
	v := viewed{T: t, path: testenv.Shared(t, "perfdata/perf_data_converter/perf.data.lost_samples-4.4")}
	lost := uint64(lostIn(readEvents(t, v.path)))
	if got := v.report().Lost; got != lost || lost == 0 {
		t.Errorf("the table has %d lost samples, the listing %d", got, lost)
	}
	v.filters = []string{"-f", "absent"}
	for _, text := range []string{v.run("report"), v.profile().String(), v.run("export", "--format", "flamegraph")} {
		expectMatches(t, text, fmt.Sprint(lost, " samples were lost"))
	}
	expectMatches(t, v.run("script"), `PERF_RECORD_LOST lost \d`)
	expectMatches(t, v.run("script", "--tree"), `\| ! \d+ samples lost`)
}
