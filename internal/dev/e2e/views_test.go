package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// viewRow is a function in "gouprobe report --json".
type viewRow struct {
	Func           string
	Caller         struct{ Func string }
	Calls, Untimed int
	Total          uint64 `json:"total_ns"`
	Self           uint64 `json:"self_ns"`
	Min            uint64 `json:"min_ns"`
	P50            uint64 `json:"p50_ns"`
	P99            uint64 `json:"p99_ns"`
	Max            uint64 `json:"max_ns"`
	Overhead       uint64 `json:"overhead_ns"`
	Histogram      []struct{ Count int }
}

type viewReport struct {
	Lost      uint64
	Functions []viewRow
	Events    []struct{ Count int }
	Slowest   []traceEvent
}

// viewed is a recording and the filters that every view of it gets.
type viewed struct {
	*testing.T
	path    string
	filters []string
}

func (v viewed) run(args ...string) string {
	v.Helper()
	return gouprobe(v, slices.Concat(args, []string{"-i", v.path}, v.filters)...)
}

// file runs a view that writes a file, and returns the file.
func (v viewed) file(name string, args ...string) string {
	v.Helper()
	path := filepath.Join(v.TempDir(), name)
	v.run(append(args, "-o", path)...)
	return path
}

func (v viewed) report(flags ...string) viewReport {
	v.Helper()
	return parseJSON[viewReport](v.T, v.run(append([]string{"report", "--json"}, flags...)...))
}

func (v viewed) profile() *profile.Profile {
	v.Helper()
	p, err := profile.ParseData([]byte(v.run("pprof", "-o", "-")))
	if err != nil {
		v.Fatal(err)
	}
	return p
}

// folded returns the weight of each stack.
func (v viewed) folded(flags ...string) map[string]uint64 {
	v.Helper()
	stacks := map[string]uint64{}
	for line := range strings.Lines(v.run(append([]string{"export", "--format", "folded"}, flags...)...)) {
		cut := strings.LastIndexByte(line, ' ')
		stacks[line[:cut]] += parseJSON[uint64](v.T, line[cut:])
	}
	return stacks
}

func viewSleeper(t *testing.T, flags ...string) viewed {
	t.Helper()
	program := testenv.Build(t, "gcc", "views/sleeper.c", "-g", "-O0", "-pthread")
	return viewed{T: t, path: recordUnharmed(t, append(flags, "--exclude", "start"), program).Path}
}

func viewShapes(t *testing.T, flags ...string) viewed {
	t.Helper()
	program := testenv.Build(t, "gcc", "views/shapes.c", "-g", "-O2")
	return viewed{T: t, path: recordUnharmed(t, append(flags, "--exclude", "bulky"), program).Path}
}

// viewSums is what each view must tell of a function.
type viewSums struct {
	Calls       int
	Total, Self uint64
}

// profileSums returns flat calls, cum wall and flat wall.
func profileSums(p *profile.Profile) map[string]viewSums {
	sums := map[string]viewSums{}
	for _, s := range p.Sample {
		seen := map[string]bool{}
		for _, loc := range s.Location {
			for _, line := range loc.Line {
				name := line.Function.Name
				sum := sums[name]
				if len(seen) == 0 {
					sum.Calls, sum.Self = sum.Calls+int(s.Value[0]), sum.Self+uint64(s.Value[1])
				}
				if !seen[name] {
					sum.Total += uint64(s.Value[1])
				}
				sums[name], seen[name] = sum, true
			}
		}
	}
	return sums
}

var treeLine = regexp.MustCompile(`(?m)^ *(\S*) \| +(?:\[\d+\] )?(?:\} ([\w.]+)|([\w.]+)\((?:[^.]|$))`)

// agree checks that all views show the same calls and times, and returns the table.
func (v viewed) agree() map[string]viewRow {
	v.Helper()
	events := readEvents(v, v.path, v.filters...)
	if !slices.IsSortedFunc(events, func(a, b traceEvent) int { return int(int64(a.Time - b.Time)) }) {
		v.Error("the listing is not in time order")
	}
	durations, untimed := map[string][]uint64{}, map[string]bool{}
	for _, e := range only(events, "return", "") {
		if e.Dur != nil {
			durations[e.Func] = append(durations[e.Func], *e.Dur)
		} else {
			untimed[e.Func] = true
		}
	}
	rows, counts := map[string]viewRow{}, map[string]int{}
	for _, r := range v.report().Functions {
		if rows[r.Func] = r; r.Calls > 0 {
			counts[r.Func] = r.Calls
		}
	}
	if listed := callCounts(events); !maps.Equal(listed, counts) {
		v.Errorf("the listing has %v, the table %v", listed, counts)
	}

	inTree, treeDurations := map[string]int{}, map[string][]uint64{}
	for _, m := range treeLine.FindAllStringSubmatch(v.run("script", "--tree"), -1) {
		if m[3] != "" {
			inTree[m[3]]++
		}
		if d, err := time.ParseDuration(m[1]); err == nil {
			treeDurations[m[2]+m[3]] = append(treeDurations[m[2]+m[3]], uint64(d))
		}
	}
	if !maps.Equal(inTree, counts) {
		v.Errorf("the tree has %v, the table %v", inTree, counts)
	}

	inProfile, inTimeline := profileSums(v.profile()), map[string][]uint64{}
	for _, s := range v.timeline().slices {
		if s.ended && s.args["untimed"] == "" {
			waited, _ := strconv.ParseUint(s.args["waited_for_recorder_ns"], 10, 64)
			inTimeline[s.name] = append(inTimeline[s.name], s.end-s.begin-waited)
		}
	}
	inFolded := map[string]uint64{}
	for stack, ns := range v.folded("--weight", "wall") {
		inFolded[stack[strings.LastIndexByte(stack, ';')+1:]] += ns
	}
	for name, r := range rows {
		sorted := func(all map[string][]uint64) []uint64 { return slices.Sorted(slices.Values(all[name])) }
		want, got := sorted(durations), inProfile[name]
		if untimed[name] {
			got.Total = r.Total // cum has the timed calls inside the untimed ones
		}
		if got != (viewSums{r.Calls, r.Total, r.Self}) || inFolded[name] != r.Self {
			v.Errorf("%s: the profile has %+v, the folded stacks %d, the table %+v", name, got, inFolded[name], r)
		}
		if r.Calls-r.Untimed != len(want) || len(want) > 0 && (r.Min != want[0] || r.Max != want[len(want)-1]) {
			v.Errorf("the table has %+v for the durations %v", r, want)
		}
		if !slices.Equal(sorted(inTimeline), want) {
			v.Errorf("%s: the timeline has %v, the listing %v", name, sorted(inTimeline), want)
		}
		if !slices.EqualFunc(sorted(treeDurations), want, func(shown, ns uint64) bool { return ns-shown <= ns/1000 }) {
			v.Errorf("%s: the tree has %v, the listing %v", name, sorted(treeDurations), want)
		}
	}
	return rows
}

// spellCalls returns the counts of a table in the order of the names, as in "main=1 work=3".
func spellCalls(rows map[string]viewRow) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		list = append(list, fmt.Sprint(name, "=", rows[name].Calls))
	}
	return strings.Join(list, " ")
}

const allSleeperCalls = "descend=4 main=1 nap=8 parse=4 serve=1 work=1"

func TestViewsAgreeWithKnownSleeps(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, graph := range []string{"auto", "none"} {
			rows := viewSleeper(t, "--call-graph", graph).agree()
			if got := spellCalls(rows); got != allSleeperCalls {
				t.Errorf("got %s, want %s", got, allSleeperCalls)
			}
			for name, ms := range map[string]uint64{"nap": 83, "parse": 75, "serve": 55, "descend": 8, "work": 20, "main": 63} {
				if rows[name].Total < ms*1e6 {
					t.Errorf("%+v: it slept for %d ms", rows[name], ms)
				}
			}
			if r := rows["descend"]; r.Total != r.Max {
				t.Errorf("recursion is counted twice: %+v", r)
			}
			if r := rows["parse"]; r.Min < 5e6 || r.P50 < 10e6 || r.P50 == r.Min || r.P99 < 40e6 || r.P99 != r.Max {
				t.Errorf("parse slept for 5, 10, 20 and 40 ms: %+v", r)
			}
		}
	})
}

func TestViewsAgreeWhereCallsDoNotNest(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, returns := range []string{"auto", "insn"} {
			v := viewShapes(t, "--returns", returns, "--call-graph", "dwarf,512")
			const want = "above_bulky=1 catch=1 jump=1 leave=1 loop=1 main=1 on_fiber=1 split=1 switcher=1 tail=1 tiny=1007"
			if got := spellCalls(v.agree()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			expectMatches(t, v.run("script", "--tree"),
				`\| +\} jump \[unwound\]$`, `\| \} main \[open\]$`, `\| +tail\(n=1\) \{\n.*\n.*s \| +\} tail = \d+ \[tail\]$`, `, stack \d+\n +\| on_fiber\(\) \{$`,
				`split\(\.\.\.\) \{ \[entered before the fork\]\n.*tiny\(n=1\) = 1$`)
			expectMatches(t, v.run("export", "--format", "folded", "--weight", "calls"), `;main;above_bulky;\[truncated\];bulky;tiny 1$`)
			expectMatches(t, v.run("script", "--under", "bulky"), `bulky\+0x.*\n.* \[truncated\] `)
			expectMatches(t, v.run("report"), `^Untimed calls.*time: 2 still running`)
			v.filters = []string{"--min-duration", "1ns"}
			if rows := v.agree(); rows["main"].Calls != 1 {
				t.Errorf("a call that never ended is too short: %s", spellCalls(rows))
			}
		}
	})
}

func TestViewsAgreeOnGoroutines(t *testing.T) {
	v := viewed{T: t, path: recordUnharmed(t, []string{"-f", "main.relay", "-f", "main.rest"}, testenv.Build(t, "go", "views/relay/relay.go")).Path}
	v.agree()
	if got := strings.Count(v.run("script", "--tree"), "| main.relay("); got != 8 {
		t.Errorf("%d of 8 goroutines have a tree of their own", got)
	}
}

func TestViewsFilterAlike(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		events := readEvents(t, v.path)
		worker, descend := only(events, "call", "work")[0], only(events, "call", "descend")[0]
		tid := strconv.Itoa(descend.TID)
		for _, c := range []struct {
			want    string
			filters []string
		}{
			{"main=1 parse=4", []string{"-f", "pa*", "-f", "main"}},
			{"main=1 serve=1 work=1", []string{"--exclude", "*p*", "--exclude", "descend"}},
			{"nap=1 parse=1 work=1", []string{"--tid", strconv.Itoa(worker.TID)}},
			{"nap=1 parse=1 work=1", []string{"--comm", "work*"}},
			{"nap=1 parse=1 work=1", []string{"--under", "start"}},
			{"", []string{"--pid", strconv.Itoa(worker.TID)}},
			{"descend=1 main=1 parse=1 serve=1 work=1", []string{"--depth", "2", "--pid", tid}},
			{"parse=3 serve=1", []string{"--under", "serve", "--depth", "2"}},
			{"descend=4 nap=4", []string{"--tid", tid, "--time", fmt.Sprintf("%d.%09d,", descend.Time/1e9, descend.Time%1e9)}},
			{"main=1", []string{"--time", ",0s"}},
			{"parse=2", []string{"--where", `text ~ "GET *"`}},
			{"descend=2 parse=1", []string{"--where", "ret < 0 && mode == STRICT || levels > 2"}},
		} {
			v.filters = c.filters
			if got := spellCalls(v.agree()); got != c.want {
				t.Errorf("%q: got %s, want %s", c.filters, got, c.want)
			}
		}

		const least = 15 * time.Millisecond
		long := map[string]viewRow{}
		for _, e := range only(events, "return", "") {
			if *e.Dur >= uint64(least) {
				long[e.Func] = viewRow{Calls: long[e.Func].Calls + 1}
			}
		}
		v.filters = []string{"--min-duration", least.String()}
		if got := spellCalls(v.agree()); got != spellCalls(long) {
			t.Errorf("got %s, want %s", got, spellCalls(long))
		}
		data, err := os.ReadFile(v.path)
		if err != nil {
			t.Fatal(err)
		}
		piped := startJob(t, append([]string{gouprobePath, "script", "--json", "-i", "-"}, v.filters...),
			func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(string(data)) }).finish()
		if piped.Stdout != v.run("script", "--json") {
			t.Errorf("from a pipe: %+v", piped)
		}
		expectMatches(t, tryGouprobe(t, "script", "-i", v.path, "--where", "lne > 1").Stderr, `nothing matches.*"lne"`)
	})
}

func TestViewsListing(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		v.filters = []string{"--under", "parse", "--tid", strconv.Itoa(readEvents(t, v.path)[0].TID)}
		head := `^sleeper +\d+ \[\d{3}\] +\d+\.\d{6}: probe_sleeper:`
		if patched(t) {
			head = `^sleeper +\d+ +\d+\.\d{6}: probe_sleeper:` // it does not know the CPU
		}
		expectMatches(t, v.run("script"),
			head+`parse: \([0-9a-f]+\) text="GET /" len=5 mode=LAX\n\t +[0-9a-f]+ parse\+0x0 \(/.*/sleeper\)\n\t +[0-9a-f]+ serve\+0x`,
			`\n\n`+head+`parse__return: \([0-9a-f]+ <- [0-9a-f]+\) ret=-10 dur=\d+\.\d{3}m?s\n\n`)
		expectMatches(t, v.run("script", "-G"), head+`parse: .*\n`+head+`nap: `)
		expectMatches(t, v.run("script", "--ns", "-F", "pid,tid,time,event"), `\A *\d+/\d+ +\d+\.\d{9}: probe_sleeper:parse:\n *\d`)
		expectMatches(t, v.run("script", "-F", "ip,sym,srcline", "--max-stack", "2"), `\A\n\t.* parse\n  /.*/sleeper.c:15\n\t.* serve\n.*:26\n\n`)
		expectMatches(t, gouprobe(t, "script", "--reltime", "-F", "time", "-i", v.path), `\A    0.000000:\n`)

		tree := regexp.MustCompile(`(?m)^.{9} \| |\d+, tid \d+`).ReplaceAllString(gouprobe(t, "script", "--tree", "--exclude", "descend", "--depth", "3", "-i", v.path), "")
		const want = `# sleeper, pid 
main() {
  serve() {
    parse(text="GET /", len=5, mode=LAX) = 5
    parse(text="GET /index", len=10, mode=STRICT) = -10
    parse(text="POST /upload", len=40, mode=LAX) = 40
  } serve
  nap(ms=2)
} main = 0

# worker, pid 
work(unused=NULL) {
  parse(text="PUT /", len=20, mode=LAX) {
    nap(ms=20)
  } parse = 20
} work = NULL
`
		if tree != want {
			t.Errorf("got\n%s\nwant\n%s", tree, want)
		}
	})
}

func TestViewsReportDetails(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		callers := map[string]int{}
		for _, r := range v.report("--callers", "nap").Functions {
			callers[r.Caller.Func] += r.Calls
		}
		if want := map[string]int{"parse": 4, "descend": 4}; !maps.Equal(callers, want) {
			t.Errorf("nap's callers: got %v, want %v", callers, want)
		}

		returns := only(readEvents(t, v.path), "return", "parse")
		slices.SortFunc(returns, func(a, b traceEvent) int { return int(int64(*b.Dur - *a.Dur)) })
		if !slices.EqualFunc(v.report("--slowest", "2", "-f", "parse").Slowest, returns[:2], func(got, want traceEvent) bool {
			ret := fmt.Sprint(want.Ret)
			return *got.Dur == *want.Dur && fmt.Sprint(got.Ret) == ret && fmt.Sprint(got.Args["len"]) == strings.TrimPrefix(ret, "-") &&
				got.Stack[0].Func == "parse"
		}) {
			t.Errorf("the slowest calls are not those of the listing:\n%s", v.run("report", "--slowest", "2", "-f", "parse"))
		}
		expectMatches(t, v.run("report", "--slowest", "9", "-f", "parse"), `s  parse\(text="PUT /", len=20, mode=LAX\) = 20\n  worker, .*\n +from work sleeper.c:32$`)

		binned := 0
		for _, bin := range v.report("--hist", "nap").Functions[0].Histogram {
			binned += bin.Count
		}
		if binned != 8 {
			t.Errorf("the histogram holds %d of nap's 8 calls", binned)
		}
		expectMatches(t, v.run("report", "--hist", "nap"), `^ *\S+ms +\S+s +\d +#+$`)
		expectMatches(t, v.run("report", "--sort", "name"), `(?s)descend.*main.*nap.*parse.*serve.*work`)
		expectMatches(t, v.run("report", "--diff", viewSleeper(t, "--exclude", "serve").path, "--sort", "calls"),
			`\A.*\n +1 +new .* serve$`, `^ +8 += +\S+ +[-+]\d\S+ .* nap$`)
	})
}

func TestViewsNameWhatToExclude(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := testenv.Build(t, "gcc", "views/shapes.c", "-g", "-O2")
		v := viewed{T: t, path: record(t, "--call-graph", "none", "-f", "loop", "-f", "tiny", "--", program, "5000").Path}
		rows := v.report().Functions
		if len(rows) != 2 {
			t.Errorf("want the rows of loop and tiny: %+v", rows)
		}
		for _, r := range rows {
			if r.Overhead == 0 || r.Overhead > r.Total {
				t.Errorf("no plausible estimate of the probes' cost: %+v", r)
			}
		}
		expectMatches(t, v.run("report"), `The probes took about`, `^  --exclude tiny$`)
		if text := viewSleeper(t).run("report"); strings.Contains(text, "--exclude") {
			t.Errorf("advice without a cause:\n%s", text)
		}
	})
}

func TestViewsTellOfDroppedReturns(t *testing.T) {
	program := testenv.Build(t, "gcc", "views/sleeper.c", "-g", "-O0", "-pthread", "-DLEVELS=70")
	path := record(t, "--returns", "uretprobe", "-f", "descend", "--", program).Path
	for _, view := range [][]string{{"script"}, {"report"}, {"pprof", "-o", "/dev/null"}, {"export", "--format", "perfetto"}} {
		o := tryGouprobe(t, append(view, "-i", path)...)
		expectMatches(t, o.Stderr+o.Stdout, `dropped 6 returns.*--returns insn`)
	}
	viewed{T: t, path: path}.agree()
}

func TestViewsShowALivePipeAtOnce(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, view := range []string{"-G", "--tree"} {
			// cat reads on until its input is closed, so the recording is not over.
			const line = `"$0" record $2 -q -o - -x 'libc.so*' -f read -- cat | "$0" script -i - $1`
			j := startJob(t, []string{"sh", "-c", line, gouprobePath, view, engineFlag(t)}, asRecorder(t))
			j.await("read")
			if o := j.finish(); o.Status != 0 {
				t.Errorf("%+v", o)
			}
		}
	})
}

func TestViewsEndQuietlyOnAClosedPipe(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		o := execute(t, "sh", "-c", `"$0" script -i "$1" | head -1`, gouprobePath, viewShapes(t).path)
		if o.Stderr != "" || !strings.Contains(o.Stdout, ":main:") {
			t.Errorf("%+v", o)
		}
	})
}

func TestViewsRefuseBadRequests(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		v := viewSleeper(t)
		kept := v.file("kept", "pprof")
		for want, args := range map[string][]string{
			`did you mean "parse"`:     {"report", "--hist", "prase"},
			`want one of calls`:        {"report", "--sort", "speed"},
			`no field "tme"`:           {"script", "-F", "tme"},
			`--depth cannot be negat`:  {"script", "--depth", "-1"},
			`expected one of ==`:       {"script", "--where", "len"},
			`name a recording with -i`: {"script", "perf.data"},
			`choose a --format`:        {"export"},
			`the recording itself`:     {"export", "--format", "perf", "-o", v.path},
			`no space left`:            {"export", "--format", "folded", "-o", "/dev/full"},
			`absent\.data`:             {"pprof", "-o", kept, "-i", "absent.data"},
		} {
			o := tryGouprobe(t, slices.Concat(args[:1], []string{"-i", v.path}, args[1:])...)
			if expectMatches(t, o.Stderr, want); o.Status != 1 {
				t.Errorf("%q: status %d", args, o.Status)
			}
		}
		if info, err := os.Stat(kept); err != nil || info.Size() == 0 || info.Mode().Perm() != 0o600 {
			t.Errorf("the earlier profile: %v, %v", info, err)
		}
		expectMatches(t, gouprobe(t, "__complete", "report", "-i", v.path, "--hist", ""), `^descend$`)
	})
}
