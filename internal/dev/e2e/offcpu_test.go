package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/report"
)

func splitProgram(t *testing.T) string {
	t.Helper()
	return testenv.Build(t, "gcc", "waits/split.c", "-g", "-O2", "-pthread")
}

// needSwitches skips a test in which the recorder's user may open no perf event. Debian's kernels allow that only to root.
func needSwitches(t *testing.T) {
	t.Helper()
	if level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid"); patched(t) && parseJSON[int](t, string(level)) > 2 {
		if !testenv.InGuest() {
			testenv.Missing(t, "kernel.perf_event_paranoid is above 2")
		}
		check(t, os.WriteFile("/proc/sys/kernel/perf_event_paranoid", []byte("2"), 0))
		t.Cleanup(func() { check(t, os.WriteFile("/proc/sys/kernel/perf_event_paranoid", level, 0)) })
	}
}

// endedCall is a call with what only its events say.
type endedCall struct {
	report.Call
	name, inside, result string
	args, outerArgs      map[string]string
}

func offSum(o report.OffCPU) uint64 { return o.Blocked + o.Preempted + o.Unknown }

// endedCalls returns a recording's calls in the order of their ends, and its warnings. "-" before the path reads it as a pipe.
func endedCalls(t *testing.T, path string) (calls []endedCall, warnings string) {
	t.Helper()
	options := report.Options{Warn: func(text string) { warnings += text + "\n" }}
	r, err := report.Open(path, options)
	if path, piped := strings.CutPrefix(path, "-"); piped {
		r, err = report.NewReader(io.MultiReader(strings.NewReader(readText(t, path))), options)
	}
	check(t, err)
	defer func() { _ = r.Close() }()
	args := map[*report.Call]map[string]string{}
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return calls, warnings
		}
		switch check(t, err); e.Type {
		case report.TypeCall:
			args[e.Call] = map[string]string{}
			for _, v := range e.Args() {
				args[e.Call][v.Name] = string(v.AppendText(nil))
			}
		case report.TypeReturn:
			c := endedCall{Call: *e.Call, name: e.Func.Name, result: e.Call.End.String(), args: args[e.Call], outerArgs: args[e.Call.Parent]}
			if delete(args, e.Call); c.Parent != nil {
				c.inside = c.Parent.Func.Name
			}
			for _, v := range e.Results() {
				c.result = string(v.AppendText(nil))
			}
			if offSum(c.OffCPU) > c.Dur || offSum(c.SelfOffCPU) > c.Self {
				t.Fatalf("%s is off the CPU for longer than it lasts: %+v", c.name, c.Call)
			}
			calls = append(calls, c)
		}
	}
}

func callsNamed(calls []endedCall, name string) []endedCall {
	return slices.DeleteFunc(slices.Clone(calls), func(c endedCall) bool { return c.name != name })
}

// disagreements compares the calls of split.c with what it has printed, to within a share of their durations.
func disagreements(t *testing.T, calls []endedCall, printed string, share float64) (found []string) {
	t.Helper()
	measured := slices.DeleteFunc(slices.Clone(calls), func(c endedCall) bool { return !strings.HasPrefix(c.name, "do_") })
	lines := slices.Collect(strings.Lines(printed))
	if len(measured) != len(lines) || len(lines) == 0 {
		t.Fatalf("%d calls are recorded, and the program says:\n%s", len(measured), printed)
	}
	for i, line := range lines {
		var name string
		var wall, cpu, slept int64
		_, err := fmt.Sscanf(line, "%s wall %d cpu %d slept %d", &name, &wall, &cpu, &slept)
		check(t, err)
		c := measured[i]
		near := func(got uint64, want int64) bool {
			return float64(max(int64(got)-want, want-int64(got))) <= share*float64(wall)
		}
		asleep, _ := strconv.ParseInt(c.args["ms"], 10, 64)
		if asleep *= 1e6; slept == 0 {
			asleep = 0
		}
		// Only its own waits make a thread block, but after each it may have to wait for a CPU as well.
		blockedFits := near(c.OffCPU.Blocked, asleep) || slept > 0 && int64(c.OffCPU.Blocked) > asleep
		if c.name != name || !c.Timed || c.OffCPU.Unknown > 0 || !near(offSum(c.OffCPU), wall-cpu) || !blockedFits {
			found = append(found, fmt.Sprintf("the program says %q, and the recording %s %d %+v", line, c.name, c.Dur, c.OffCPU))
		}
	}
	return found
}

// expectAgreement makes up to three recordings. A virtual CPU that is paused makes no switch, but stops a thread's clock.
func expectAgreement(t *testing.T, trace func() (path, printed string)) (calls []endedCall, path string) {
	t.Helper()
	needSwitches(t)
	share := 0.05
	if testenv.InGuest() {
		share = 0.4
	}
	for try := 1; ; try++ {
		path, printed := trace()
		calls, _ := endedCalls(t, path)
		found := disagreements(t, calls, printed, share)
		if len(found) == 0 {
			return calls, path
		}
		if t.Log(strings.Join(found, "\n")); try == 3 {
			t.FailNow()
		}
	}
}

func recordSplit(t *testing.T, flags, steps string) recording {
	t.Helper()
	needSwitches(t)
	r := record(t, slices.Concat([]string{"--off-cpu"}, strings.Fields(flags), []string{"--", splitProgram(t)}, strings.Fields(steps))...)
	if r.Status != 0 {
		t.Fatalf("%+v", r.outcome)
	}
	return r
}

func agreeingSplit(t *testing.T, flags, steps string) ([]endedCall, string) {
	t.Helper()
	return expectAgreement(t, func() (string, string) {
		r := recordSplit(t, flags, steps)
		return r.Path, r.Stdout
	})
}

func TestKernelOffCPUAgreesWithTheProgram(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		steps := "outer 30 crowd 30 thread 30"
		if !testenv.InGuest() {
			steps += " sleep 40 spin 40 child 30 exec 0 sleep 30"
		}
		calls, path := agreeingSplit(t, "-f do_* -f outer", steps)
		if c := callsNamed(calls, "do_crowded")[0]; c.OffCPU.Preempted < c.Dur/3 {
			t.Errorf("among two rivals: %d ns, %+v", c.Dur, c.OffCPU)
		}
		inner, outer := callsNamed(calls, "do_both")[0], callsNamed(calls, "outer")[0]
		if outer.SelfOffCPU.Blocked < 10e6 || outer.OffCPU.Blocked != outer.SelfOffCPU.Blocked+inner.OffCPU.Blocked ||
			outer.OffCPU.Preempted != outer.SelfOffCPU.Preempted+inner.OffCPU.Preempted {
			t.Errorf("outer has %+v, of which %+v is its own, and %+v is inside it", outer.OffCPU, outer.SelfOffCPU, inner.OffCPU)
		}
		mentions(t, perfListing(t, path, "--show-switch-events", "-G"), "PERF_RECORD_SWITCH IN", "PERF_RECORD_SWITCH OUT preempt")
	})
}

// offCPUOfRunning attaches while the program sleeps in a read. how is the flag that takes its id.
func offCPUOfRunning(t *testing.T, steps string, how ...string) {
	t.Helper()
	program := splitProgram(t)
	expectAgreement(t, func() (string, string) {
		target := startJob(t, append([]string{program}, strings.Fields(steps)...), asRecorder(t), awaitingRecorder)
		target.await("waiting")
		args := slices.Concat([]string{"--off-cpu", "-f", "do_*"}, how)
		if how[0] != "-a" {
			args = append(args, strconv.Itoa(target.Process.Pid))
		}
		r, ran := traceRunning(t, target, args...)
		return r.Path, ran.Stdout
	})
}

func TestOffCPUOfARunningProcess(t *testing.T) {
	needAttaching(t)
	onBothEngines(t, func(t *testing.T) {
		if offCPUOfRunning(t, "spin 30 sleep 30 thread 30", "-p"); patched(t) {
			offCPUOfRunning(t, "spin 30 sleep 30", "-t")
		}
	})
}

func TestGuestWaitsOnTheWholeMachine(t *testing.T) {
	program := splitProgram(t)
	testenv.Guest(t)
	offCPUOfRunning(t, "spin 40 sleep 40 child 40", "-a", "--syscalls", "-x", program)

	// Debian's kernels start with a level that forbids all perf events to others than root.
	o := startJob(t, []string{gouprobePath, "record", "--off-cpu", "-o", filepath.Join(openDir(t), "perf.data"), program}, withoutPrivileges(t)).finish()
	if mentions(t, o.Stderr, "--off-cpu", "perf_event_paranoid is 3", "lower it to 2"); o.Status != 1 {
		t.Errorf("%+v", o)
	}
}

func TestOffCPUInEveryForm(t *testing.T) {
	usePatches(t)
	for _, flags := range []string{"--pack always -z", "--keep-last 1M", "--pack always --max-size 1M"} {
		agreeingSplit(t, "-f do_* "+flags, "sleep 60 spin 30 thread 30")
	}
	_, path := expectAgreement(t, func() (string, string) {
		r, path := startJob(t, []string{gouprobePath, "record", "--engine=patch", "--off-cpu", "-f", "do_*", "-o", "-", "--",
			splitProgram(t), "sleep", "120", "spin", "30"}, asRecorder(t)).finish(), filepath.Join(t.TempDir(), "perf.pipe")
		check(t, os.WriteFile(path, []byte(r.Stdout), 0o600))
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(r.Stderr)), func(line string) bool { return !strings.HasPrefix(line, "do_") })
		return "-" + path, strings.Join(lines, "")
	})
	mentions(t, perfListing(t, path[1:], "--show-switch-events", "-G"), "PERF_RECORD_SWITCH OUT")
}

// expectDozes checks that no call of doze seems to have run all the time. It returns how many are known to have slept, and how many not.
func expectDozes(t *testing.T, calls []endedCall) (known, unknown int) {
	t.Helper()
	for i, c := range callsNamed(calls, "doze") {
		switch {
		case !c.Timed || c.OffCPU.Unknown == c.Dur:
			unknown++
		case c.OffCPU.Blocked == 0:
			t.Fatalf("call %d of doze has not slept: %d ns, %+v", i, c.Dur, c.OffCPU)
		default:
			known++
		}
	}
	return known, unknown
}

func TestOffCPUWhereTheFileIsBounded(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		forms := []string{"--keep-last 64K"}
		if patched(t) {
			forms = []string{"--keep-last 64K --pack always", "--max-size 64K --pack always"}
		}
		for _, flags := range forms {
			calls, _ := endedCalls(t, recordSplit(t, "-f doze --call-graph none "+flags, "doze 1200").Path)
			if known, unknown := expectDozes(t, calls); known < 20 || known >= 1200 {
				t.Errorf("%s keeps %d calls that are split, and %d that are not", flags, known, unknown)
			}
		}
	})
}

func TestLostSwitchesGiveNoFalseFigure(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		// The recorder is stopped for the second series, which is too much for its ring.
		r := recordSplit(t, "-f doze -m 1 --call-graph none --late off", "doze 5 unheard 300 sleep 200 doze 5")
		for _, path := range []string{r.Path, "-" + r.Path} {
			calls, warnings := endedCalls(t, path)
			known, unknown := expectDozes(t, calls)
			if patched(t) && (known+unknown != 310 || unknown < 100 || !strings.Contains(warnings, "larger -m")) || known > 210 {
				t.Errorf("%d calls are split and %d are not; the warnings:\n%s", known, unknown, warnings)
			}
		}
		// The kernel counts lost switches only with the next record on their CPU, and there may be none.
		if patched(t) && !strings.Contains(r.Stderr, "was full for a while") || !patched(t) && strings.Contains(r.Stderr, " 0 lost") {
			t.Errorf("no loss is told:\n%s", r.Stderr)
		}
	})
}

func TestWaitsForTheRecorderAreNotOffCPU(t *testing.T) {
	usePatches(t)
	needSwitches(t)
	j, path := startRecord(t, "--off-cpu", "-m", "128K", "--pack", "always", "-f", "do_calls", "-f", "tiny", "--", splitProgram(t), "calls", "100000")
	if o := j.finish(); o.Status != 0 {
		t.Fatalf("%+v", o)
	}
	calls, _ := endedCalls(t, path)
	if c := callsNamed(calls, "do_calls")[0]; c.Waited == 0 || c.OffCPU.Blocked > c.Waited/20 {
		t.Errorf("a call that only computes has waited for %d ns, and has %+v", c.Waited, c.OffCPU)
	}
}

// The loader holds a thread several times for one library, and the first time is the longest.
func TestAllWaitsForALibraryAreLeftOut(t *testing.T) {
	usePatches(t)
	library := testenv.Build(t, "gcc", "waits/library.c", "-g", "-O2", "-shared", "-fPIC", "-Wl,--no-as-needed", "-lm")
	program := testenv.Build(t, "gcc", "waits/loads.c", "-g", "-O2")
	needSwitches(t)
	readText(t, library) // so that the program need not wait for the disk
	calls, _ := endedCalls(t, record(t, "--off-cpu", "-x", program, "-x", "*/"+filepath.Base(library), "--", program, library).Path)
	if c := callsNamed(calls, "load"); len(c) != 1 || len(callsNamed(calls, "loaded")) != 1 || c[0].OffCPU.Blocked > c[0].Waited/2 {
		t.Errorf("the calls are %+v", calls)
	}
}

func TestOffCPUOfSuspendedFibersIsUnknown(t *testing.T) {
	usePatches(t)
	calls, _ := agreeingSplit(t, "-f do_* -f yields", "fibers 30")
	if c := callsNamed(calls, "yields")[0]; c.Dur < 30e6 || c.OffCPU != (report.OffCPU{Unknown: c.Dur}) {
		t.Errorf("while its thread ran elsewhere, a call of %d ns has %+v", c.Dur, c.OffCPU)
	}
}

func TestOffCPUInProfilesAndTimelines(t *testing.T) {
	usePatches(t)
	v := viewed{T: t, path: recordSplit(t, "-f do_* -f outer -f yields", "outer 10 crowd 10 fibers 10").Path}
	calls, _ := endedCalls(t, v.path)
	want := map[string]uint64{}
	for _, c := range calls {
		off := c.SelfOffCPU
		for measure, ns := range map[string]uint64{
			"running": c.Self - offSum(off), "off-cpu": off.Blocked + off.Preempted, "blocked": off.Blocked, "preempted": off.Preempted, "unknown": off.Unknown,
		} {
			want[c.name+" "+measure] += ns
		}
	}
	inProfile, inFolded, p := map[string]uint64{}, map[string]uint64{}, v.profile()
	for i, kind := range p.SampleType[2:] {
		for _, s := range p.Sample {
			inProfile[s.Location[0].Line[0].Function.Name+" "+kind.Type] += uint64(s.Value[2+i])
		}
		for stack, ns := range v.folded("--weight", kind.Type) {
			inFolded[stack[strings.LastIndexByte(stack, ';')+1:]+" "+kind.Type] += ns
		}
		if kind.Unit != "nanoseconds" {
			t.Errorf("%s is in %s", kind.Type, kind.Unit)
		}
	}
	for key, ns := range want {
		if inProfile[key] != ns || inFolded[key] != ns {
			t.Errorf("%s: %d ns, but %d in the profile and %d in the folded stacks", key, ns, inProfile[key], inFolded[key])
		}
	}

	inner, hidden := callsNamed(calls, "do_both")[0], uint64(0)
	for stack, ns := range v.folded("--weight", "blocked", "-f", "outer") {
		if strings.HasSuffix(stack, "outer;[filtered]") {
			hidden += ns
		}
	}
	all := v.timeline().slices
	bar := all[slices.IndexFunc(all, func(s *timelineSlice) bool { return s.name == "do_both" })]
	if hidden != inner.OffCPU.Blocked || bar.args["blocked_ns"] != fmt.Sprint(hidden) || bar.args["running_ns"] != fmt.Sprint(inner.Dur-offSum(inner.OffCPU)) {
		t.Errorf("do_both has %+v; filtered, it is blocked for %d ns, and its slice has %v", inner.OffCPU, hidden, bar.args)
	}
}

func TestWaitsAreRefusedWithoutTheRights(t *testing.T) {
	usePatches(t)
	confine := testenv.Build(t, "gcc", "waits/confine.c")
	for flag, says := range map[string][]string{"--off-cpu": {"perf_event_open", "seccomp"}, "--syscalls": {"privileges"}} {
		path := filepath.Join(openDir(t), "perf.data")
		o := startJob(t, []string{confine, gouprobePath, "record", flag, "-o", path, "--", splitProgram(t), "sleep", "1"}, asRecorder(t)).finish()
		mentions(t, o.Stderr, append(says, flag)...)
		if _, err := os.Stat(path); o.Status != 1 || o.Stdout != "" || err == nil {
			t.Errorf("%s: %+v", flag, o)
		}
	}
}
