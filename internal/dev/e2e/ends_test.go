package e2e_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// ownTime is what a program says of one of its calls, as testdata/ends/clock.h describes.
type ownTime struct {
	least, most uint64
	result      string
}

func ownTimes(t *testing.T, output string) map[string][]ownTime {
	t.Helper()
	times := map[string][]ownTime{}
	for line := range strings.Lines(output) {
		var names string
		var own ownTime
		_, err := fmt.Sscan(line, &names, &own.least, &own.most, &own.result)
		check(t, err)
		for name := range strings.SplitSeq(names, ",") {
			times[name] = append(times[name], own)
		}
	}
	if len(times) == 0 {
		t.Fatal("the program timed no calls")
	}
	return times
}

// checkOwnTimes holds each call's duration and result, and each function's total, against what the program has
// measured. A busy machine moves both alike, so this does not depend on the load.
func checkOwnTimes(t *testing.T, r recording) {
	t.Helper()
	const clocksDiffer = 0.001 // the patch engine converts the CPU's counter
	within := func(ns, least, most uint64) bool {
		return float64(ns) >= float64(least)*(1-clocksDiffer) && float64(ns) <= float64(most)*(1+clocksDiffer)
	}
	events, totals := readEvents(t, r.Path, "-G"), rowsOf(t, r.Path)
	for name, calls := range ownTimes(t, r.Stdout) {
		returns := only(events, "return", name)
		if len(returns) != len(calls) {
			t.Errorf("%s has %d returns, want %d\n%s", name, len(returns), len(calls), r.Stderr)
			continue
		}
		var least, most uint64
		for i, want := range calls {
			e, result := returns[i], fmt.Sprint(returns[i].Ret)
			if e.End == "unwound" {
				result = e.End
			}
			if e.Dur == nil || !within(*e.Dur, want.least, want.most) || result != want.result {
				text, _ := json.Marshal(e)
				t.Errorf("call %d of %s is %s, want %+v", i+1, name, text, want)
			}
			least, most = least+want.least, most+want.most
		}
		if total := totals[name].Total; !within(total, least, most) {
			t.Errorf("the total of %s is %d, want %d to %d", name, total, least, most)
		}
	}
}

// nesting spells a recording's calls with their depths, but not how they ended.
func nesting(t *testing.T, path string) (calls []string) {
	t.Helper()
	for _, e := range only(readEvents(t, path, "-G", "-f", "t_*"), "call", "") {
		calls = append(calls, fmt.Sprint(e.Depth, e.Func))
	}
	return calls
}

func TestTimesDoNotDependOnOptimisation(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		var source []string
		for _, build := range [][]string{{"g++", "-O0"}, {"g++", "-O2"}, {"clang++", "-O2", "-fno-pie", "-no-pie", "-fcf-protection=full"}} {
			program := testenv.Build(t, build[0], "ends/sleeps.cc", append(build[1:], "-g")...)
			r := record(t, "-f", "t_*", "--", program)
			checkOwnTimes(t, r)
			if got := nesting(t, r.Path); len(got) == 0 {
				t.Fatalf("%v: -f t_* lists no calls", build)
			} else if source == nil {
				source = got
			} else if !slices.Equal(got, source) {
				t.Errorf("%v nests as\n%v, and -O0 as\n%v", build, got, source)
			}
		}
		r := record(t, "--", testenv.Build(t, "g++", "ends/sleeps.cc", "-O2", "-g"))
		checkOwnTimes(t, r)
		if slowest := gouprobe(t, "report", "--slowest", "1", "-f", "t_longjmps", "-i", r.Path); !strings.Contains(slowest, "t_longjmps(ms=20) [unwound]") {
			t.Errorf("--slowest does not find the unwound call:\n%s", slowest)
		}
	})
}

func TestEndsInAnotherObject(t *testing.T) {
	t.Parallel()
	library := testenv.Build(t, "g++", "ends/library/service.cc", "-O2", "-g", "-shared", "-fPIC")
	program := testenv.Build(t, "g++", "ends/client.cc", "-O2", "-g", library, "-Wl,-rpath,"+filepath.Dir(library))
	onBothEngines(t, func(t *testing.T) { checkOwnTimes(t, record(t, "-f", "t_*", "--", program)) })
}

func TestLandingThatIsNotSeenGivesNoDuration(t *testing.T) {
	t.Parallel()
	program := testenv.Build(t, "g++", "ends/swallowed.cc", "-O2", "-g")
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"-f", "t_full::overflow", "-f", "t_compares"}, program)
		ends := only(readEvents(t, r.Path, "-G"), "return", "")
		if len(ends) != 2 || ends[0].End != "unwound" || ends[0].Dur != nil || ends[1].End != "unwound" || ends[1].Dur == nil {
			t.Errorf("want t_full without a duration, and t_compares with one: %+v", ends)
		}
	})
}

func TestRecoveredPanicHasADuration(t *testing.T) {
	t.Parallel()
	program := testenv.Build(t, "go", "ends/recovers/recovers.go")
	onBothEngines(t, func(t *testing.T) { checkOwnTimes(t, record(t, "-f", "main.t_*", "--", program)) })
}

func TestThreadedInterpreter(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		for _, compiler := range []string{"gcc", "clang"} {
			r := record(t, "-f", "t_*", "--", testenv.Build(t, compiler, "ends/threaded.c", "-O2", "-g"))
			own, rows, events := ownTimes(t, r.Stdout)["t_add"][0], rowsOf(t, r.Path), readEvents(t, r.Path, "-G")
			last := events[len(events)-1]
			if last.Func != "t_add" || fmt.Sprint(last.Ret) != own.result || last.Dur == nil || *last.Dur < own.least || *last.Dur > own.most {
				t.Errorf("%s: the chain ends with %+v, want %+v", compiler, last, own)
			}
			if rest := rows["t_rest"]; rest.Calls != 3 || rest.Self < own.least-own.least/1000 || rest.Total < rest.Self {
				t.Errorf("%s: t_rest slept %d ns in 3 calls, but has %+v", compiler, own.least, rest)
			}
			if calls := only(events, "call", ""); len(calls) != 600 || slices.ContainsFunc(calls, func(e traceEvent) bool { return e.Depth > 20 }) {
				t.Errorf("%s: there are %d calls, or they nest too deep", compiler, len(calls))
			}
		}
	})
}

func TestUnusualEnds(t *testing.T) {
	t.Parallel()
	const common = "t_catches(n=2) { T t_bails(ms=1) [unwound] T } t_catches = 6 T t_machine(code=\"bbcba\") = 39 T t_starts() = 4 "
	const nested, child = "t_nests(n=1) { T t_calls(f=F) [unwound] T } t_nests = 6 ", "T t_child(arg=NULL) = 4"
	times, pointer := regexp.MustCompile(`[0-9.]+[num]?s \|`), regexp.MustCompile(`f=[^)]*`)
	onBothEngines(t, func(t *testing.T) {
		for _, build := range [][]string{
			{"gcc", "-O0"}, {"gcc", "-O2"}, {"gcc", "-O2", "-fno-pie", "-no-pie"},
			{"clang", "-O2", "-mlvi-cfi"}, {"clang", "-O0", "-mlvi-cfi"}, {"clang", "-O2", "-fno-pie", "-no-pie"},
		} {
			t.Run(strings.Join(build, ""), func(t *testing.T) {
				t.Parallel()
				r := recordUnharmed(t, tracing("--returns", "insn"), testenv.Build(t, build[0], "ends/odd.c", append(build[1:], "-g")...))
				tree := regexp.MustCompile(`(?m)^#.*|^ +\|`).ReplaceAllString(gouprobe(t, "script", "--tree", "-i", r.Path), "")
				got := strings.Join(strings.Fields(pointer.ReplaceAllString(times.ReplaceAllString(tree, "T"), "f=F")), " ")
				want := common + child
				if build[0] == "gcc" {
					want = common + nested + child
				}
				if got != want {
					t.Errorf("got  %s\nwant %s\n%s", got, want, r.Stderr)
				}
			})
		}
	})
}

// The CPU time of the plain report, which is linear, is the measure.
func TestSlowestInDeepRecursion(t *testing.T) {
	usePatches(t)
	r := record(t, "-f", "t_*", "--", testenv.Build(t, "gcc", "ends/deep.c", "-O0", "-g"))
	run := func(flags ...string) (string, time.Duration) {
		j := startJob(t, append([]string{gouprobePath, "report", "-i", r.Path}, flags...))
		return j.finish().Stdout, j.ProcessState.UserTime() + j.ProcessState.SystemTime()
	}
	_, plain := run()
	text, took := run("--slowest", "3")
	if calls := regexp.MustCompile(`n=\d+`).FindAllString(text, -1); !slices.Equal(calls, []string{"n=10000", "n=9999", "n=9998"}) || took > 10*plain+2*time.Second {
		t.Errorf("it lists %v in %v; the plain report takes %v", calls, took, plain)
	}
}
