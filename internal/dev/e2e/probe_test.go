package e2e_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// ownProgram copies a program to a name that no other test has, and returns it
// and its group. The group's lasting probes are removed when the test ends.
func ownProgram(t *testing.T, program, suffix string) (path, group string) {
	t.Helper()
	testenv.Kernel(t)
	name := fmt.Sprintf("t%08x", rand.Uint32())
	t.Cleanup(func() { tryGouprobe(t, "probe", "--del", "probe_"+name+":*") })
	return copyOf(t, program, name+suffix), "probe_" + name
}

func perfProbe(t *testing.T, args ...string) string {
	t.Helper()
	return testenv.Output(t, "perf", append([]string{"--buildid-dir", t.TempDir(), "probe"}, args...)...)
}

func TestProbeShowsWithoutPrivileges(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	binary := copyOf(t, gouprobePath, "gouprobe")
	show := func(program string, args ...string) string {
		o := startJob(t, append([]string{binary, "probe", "-x", copyOf(t, program, "app")}, args...), asNobody()).finish()
		return o.Stdout + o.Stderr
	}
	lines, shapes := specProgram(t, "gcc", "lines/lines.c", "-O0"), specProgram(t, "g++", "cxx/shapes.cc")
	for _, c := range []struct{ got, want string }{
		{show(shapes, "-F", "*measure"), "geo::measure(char const*)\ngeo::measure(char const**)\ngeo::measure(int)\n"},
		{show(shapes, "--funcs=risky", "--no-demangle"), "_Z5riskyi\n"},
		{show(specProgram(t, "gcc", "markers/markers.c", "-O2"), "-F", "s[eo]l*"), "sell\nsdt_depot:sold\nsdt_shop:sold\n"},
		{show(lines, "-V", "weigh:5"), "Available variables at weigh:5\n\t@<weigh+0x24>\n" +
			"\t\tstruct item *\tit\n\t\tint *\ttable\n\t\tint\tscale\n\t\tlong int\ttotal\n"},
	} {
		if c.got != c.want {
			t.Errorf("got\n%s\nwant\n%s", c.got, c.want)
		}
	}
	mentions(t, show(lines, "-L", "weigh"), "<weigh@", "\n      5  ")
	mentions(t, show(lines, "-D", "weigh"), "p:probe_app/weigh /")
	mentions(t, show(lines, "--add", "weigh"), "need root")
}

func TestProbeListsLines(t *testing.T) {
	t.Parallel()
	program := specProgram(t, "gcc", "lines/lines.c", "-O0")
	const body = "  \tlong total = it->weight * scale;\n\n         \t// tag:comment\n"
	for argument, want := range map[string]string{
		"weigh:2-5":    ":2>\n      2" + body + "      5  \tsink = total; // tag:total\n",
		"lines.c:23+3": "/lines.c:23>\n     23" + body,
	} {
		if got := gouprobe(t, "probe", "-x", program, "-L", argument); !strings.HasSuffix(got, want) {
			t.Errorf("-L %s: got\n%s\nwant it to end in\n%s", argument, got, want)
		}
	}
}

// Where both tools take a spec, they must put it at the same offsets under the same name. perf's %return is a uretprobe.
func TestProbeDefinesAsPerfDoes(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	program := copyOf(t, specProgram(t, "gcc", "lines/lines.c", "-O0"), "lines-1.0")
	// Perf puts a spec's sites in one event, where gouprobe numbers them.
	serial := regexp.MustCompile(`_1 /`)
	sorted := func(text string) []string { return slices.Sorted(strings.Lines(serial.ReplaceAllString(text, " /"))) }
	for _, spec := range []string{
		"weigh", "weigh%return", "weigh+4", "weigh:5", "weigh@lines.c:5", taggedLine(t, "total"), "fi*", "fi*%return",
		"g:e=weigh%return", "twice", "twice:2", "0x1139", "weigh:5 total it->next->id table[2] s=it->label:string scale:x32",
	} {
		got, want := gouprobe(t, "probe", "-x", program, "--force", "-D", spec), perfProbe(t, "-x", program, "-D", spec)
		if want == "" || !slices.Equal(sorted(got), sorted(want)) {
			t.Errorf("%s\n got %s\nperf %s", spec, got, want)
		}
	}
}

var (
	perfHit   = regexp.MustCompile(`(?m)^ *(\S+): +\([^)]*\)(.*)$`)
	perfField = regexp.MustCompile(`(\w+)=("[^"]*"|\S+)`)
)

// perfHits returns each event's hits in a recording as perf prints them, with the given fields only.
func perfHits(t *testing.T, path string, fields ...string) map[string][]string {
	t.Helper()
	hits := map[string][]string{}
	for _, m := range perfHit.FindAllStringSubmatch(testenv.Output(t, "perf", "script", "-i", path, "-F", "event,trace"), -1) {
		var values []string
		for _, f := range perfField.FindAllStringSubmatch(m[2], -1) {
			if slices.Contains(fields, f[1]) {
				values = append(values, f[0])
			}
		}
		hits[m[1]] = append(hits[m[1]], strings.Join(values, " "))
	}
	return hits
}

func recordWithPerf(t *testing.T, group, program string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Output(t, "perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-o", path, "-e", group+":*", program)
	return path
}

// Not parallel: perf refuses an event's name that is taken in any group.
func TestSameHitsAndValuesAsPerf(t *testing.T) {
	program, group := ownProgram(t, specProgram(t, "gcc", "lines/lines.c", "-O0"), "")
	specs := []string{
		"weigh scale it->next->id it->label:string table[2]", "weigh%return $retval", "weigh:5 total", "twice:2 n",
		"end=" + taggedLine(t, "end") + " sum head.weight", "first+4 cx=%di:s32", "sec* n", "e=first%return r=$retval:u8",
	}
	args := []string{"-x", program}
	for _, s := range specs {
		args = append(args, "--add", s)
	}
	perfProbe(t, args...)
	defer perfProbe(t, "--del", group+":*")
	mentions(t, tryGouprobe(t, "probe", "--del", group+":twice_L2").Stderr, "has 2 probes")
	mentions(t, gouprobe(t, "doctor"), group+":twice_L2: a lasting event of 2 probes")
	fields := []string{"scale", "id", "label", "table", "arg1", "total", "n", "sum", "weight", "cx", "r"}
	theirs := recordWithPerf(t, group, program)
	want := perfHits(t, theirs, fields...)
	if len(want) != len(specs) {
		t.Fatalf("perf recorded %v", want)
	}
	ours := recordUnharmed(t, eventFlags(specs...), program).Path
	// Probes that perf has defined are events like any other.
	borrowed := recordUnharmed(t, eventFlags(group+":*"), program).Path
	for _, path := range []string{ours, borrowed} {
		got := perfHits(t, path, fields...)
		for event, hits := range want {
			if !slices.EqualFunc(got[event], hits, sameFields) {
				t.Errorf("%s\n got %q\nperf %q", event, got[event], hits)
			}
		}
	}
}

// sameFields compares numbers by value: perf shows $retval as a word whatever its type.
func sameFields(a, b string) bool {
	return slices.EqualFunc(strings.Fields(strings.ReplaceAll(a, "=", " ")), strings.Fields(strings.ReplaceAll(b, "=", " ")), func(a, b string) bool {
		x, errA := strconv.ParseInt(a, 0, 64)
		y, errB := strconv.ParseInt(b, 0, 64)
		return a == b || errA == nil && errB == nil && x == y
	})
}

func TestLastingProbes(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{"", " with spaces"} {
		program, group := ownProgram(t, specProgram(t, "gcc", "lines/lines.c", "-O0"), suffix)
		list := func() string { return gouprobe(t, "probe", "--list", group+":*") }
		refused := func(says string, args ...string) {
			t.Helper()
			before := list()
			if o := tryGouprobe(t, append([]string{"probe", "-x", program}, args...)...); o.Status == 0 || !strings.Contains(o.Stderr, says) || list() != before {
				t.Errorf("%q: %+v, and there are\n%s", args, o, list())
			}
		}
		refused("no variable", "-a", "first", "-a", "weigh nothing")
		// Only the kernel refuses this one, after it has taken the first.
		refused("kernel", "-a", "first", "-a", "weigh"+strings.Repeat(" +1000000(+1000000(+1000000(+1000000(+1000000(%di)))))", 80))
		mentions(t, gouprobe(t, "probe", "-x", program, "weigh:5", "total"), group+":weigh_L5")
		gouprobe(t, "probe", "-x", program, "--add", "twice n", "--add", "second%return r=$retval")
		refused("exists already", "-a", "first", "-a", "weigh:5")
		if suffix == "" {
			mentions(t, list(), ":weigh_L5 (on weigh:5@lines.c in "+program+" with total)", ":second__return (on second:")
			mentions(t, perfProbe(t, "--list", group+":*"), "(on weigh:5@")
		}
		got := perfHits(t, recordWithPerf(t, group, program), "total", "r")
		if fmt.Sprint(got[group+":weigh_L5"], got[group+":second__return"], len(got[group+":twice"]), len(got[group+":twice_1"])) !=
			"[total=10 total=22 total=39] [r=202 r=204 r=206] 3 3" {
			t.Errorf("perf recorded %q", got)
		}
		if removed := gouprobe(t, "probe", "-x", program, "--del", "[sw]e*"); strings.Count(removed, "Removed") != 2 || strings.Count(list(), ":twice") != 2 {
			t.Errorf("%s\nleft:\n%s", removed, list())
		}
		refused("no probe matches", "--del", group+":weigh_L5")
	}
}

func TestLastingMarker(t *testing.T) {
	t.Parallel()
	program, group := ownProgram(t, specProgram(t, "gcc", "markers/markers.c", "-O2"), "")
	gouprobe(t, "probe", "-x", program, "-a", group+":opened=%opened", "-a", group+":sold=sdt_shop:sold arg2:string")
	got := perfHits(t, recordWithPerf(t, group, program), "arg1", "arg2")
	sold := slices.Sorted(slices.Values(append(got[group+":sold"], got[group+":sold_1"]...)))
	if len(got[group+":opened"]) != 1 || !slices.Equal(sold, []string{`arg1=-5 arg2="plums"`, `arg1=3 arg2="pears"`}) {
		t.Errorf("perf recorded %q", got)
	}
}

func TestLastingReturnIsNoUretprobeUnlessForced(t *testing.T) {
	t.Parallel()
	shapes, group := ownProgram(t, specProgram(t, "g++", "cxx/shapes.cc"), "")
	gouprobe(t, "probe", "-x", shapes, "risky%return r=$retval:s32")
	want := specHits(readEvents(t, recordUnharmed(t, eventFlags("risky%return r=$retval:s32"), shapes).Path))
	if got := specHits(readEvents(t, recordUnharmed(t, eventFlags(group+":*"), shapes).Path)); len(got) != 1 || !maps.Equal(got, want) {
		t.Errorf("the lasting probe has the hits %v, want %v", got, want)
	}
	stock, goGroup := ownProgram(t, testenv.Build(t, "go", "specs/golang/stock.go"), "")
	mentions(t, tryGouprobe(t, "probe", "-x", stock, "--force", "main.main%return").Stderr, "would harm the program")
	if left := gouprobe(t, "probe", "--list", goGroup+":*"); left != "" {
		t.Errorf("refused, yet defined: %s", left)
	}
	o := tryGouprobe(t, "probe", "-x", shapes, "--force", "risky%return")
	mentions(t, o.Stdout+o.Stderr, ":risky__return_1 (on risky%return@", "may crash the program")

	flow := testenv.Build(t, "gcc", "plan/hazards.c", "-O2")
	o = tryGouprobe(t, "probe", "-x", flow, "-D", "chooses%return")
	if mentions(t, o.Stderr, "each is an event of its own"); strings.Count(o.Stdout, "p:probe_hazards/chooses__return") < 2 {
		t.Errorf("%+v", o)
	}
}

func TestLastingStringsAreWarnedOf(t *testing.T) {
	t.Parallel()
	program, group := ownProgram(t, specProgram(t, "gcc", "lines/lines.c", "-O0"), "")
	const warning = "does not bound a :string"
	mentions(t, tryGouprobe(t, "probe", "-x", program, "weigh it->label:string").Stderr, warning)
	mentions(t, recordUnharmed(t, eventFlags(group+":*"), program).Stderr, warning)
	expectQuiet(t, recording{outcome: tryGouprobe(t, "probe", "-x", program, "first n")})
}

func TestProbeLeavesRecordersAlone(t *testing.T) {
	t.Parallel()
	target, pid := waitingPuppet(t, puppet(t), "call", "1")
	recorder, _ := startRecord(t, "-p", pid, "-f", "work")
	recorder.await("Ctrl-C ends")
	token := groupOf(t, recorder.Process.Pid)
	if listed := gouprobe(t, "probe", "--list"); !hasProbes(t, token) || strings.Contains(listed, token) {
		t.Errorf("the recorder's group is %q, and the list has\n%s", token, listed)
	}
	mentions(t, tryGouprobe(t, "probe", "--del", "*"+token+"*:*").Stderr, "no probe matches")
	for e := range privateEvents(t) {
		if strings.Contains(e.Group, token) {
			mentions(t, tryGouprobe(t, "probe", "-x", puppet(t), e.Group+":mine=work").Stderr, "running recorders")
		}
	}
	target.finish()
	recorder.finish()
}
