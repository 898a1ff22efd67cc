package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/report"
)

func asksProgram(t *testing.T) string {
	t.Helper()
	return testenv.Build(t, "gcc", "waits/asks.c", "-g", "-O2", "-pthread")
}

// withSyscalls runs a test on each engine, with the privileges that both need for system calls. It gets the flags of the recorder.
func withSyscalls(t *testing.T, test func(t *testing.T, flags ...string)) {
	for _, engine := range []string{"uprobe", "patch"} {
		t.Run(engine, func(t *testing.T) {
			testenv.Kernel(t)
			overlap(t)
			test(t, "--syscalls", "--engine="+engine)
		})
	}
}

// expectOwnSyscalls compares the system calls inside the functions of asks.c with those that it has printed.
func expectOwnSyscalls(t *testing.T, path, printed string) []endedCall {
	t.Helper()
	calls, warnings := endedCalls(t, path)
	var got []string
	for _, c := range calls {
		name, isSyscall := strings.CutPrefix(c.name, "sys_")
		if !isSyscall || !strings.HasPrefix(c.inside, "in_") {
			continue
		}
		if address, err := strconv.ParseUint(c.result, 0, 64); err == nil {
			c.result = fmt.Sprint(address)
		}
		if got = append(got, fmt.Sprintln(c.inside, name, c.result)); c.Headless || c.Timed != (c.End == report.EndReturn) {
			t.Errorf("%s in %s: %+v", c.name, c.inside, c.Call)
		}
		if name == "lseek" && (c.args["fd"] != "-1" || c.args["offset"] != c.outerArgs["n"]) {
			t.Errorf("an lseek with %v is inside a call with %v", c.args, c.outerArgs)
		}
	}
	// A child prints before its parent does.
	want := slices.Sorted(strings.Lines(printed))
	if slices.Sort(got); !slices.Equal(got, want) || len(want) < 30 || warnings != "" {
		t.Errorf("the recording has\n%s\nthe program says\n%s\n%s", strings.Join(got, ""), strings.Join(want, ""), warnings)
	}
	return calls
}

func TestKernelSyscallsAreTheProgramsOwn(t *testing.T) {
	withSyscalls(t, func(t *testing.T, flags ...string) {
		r := record(t, append(flags, "--off-cpu", "-f", "in_*", "--", asksProgram(t))...)
		if r.Status != 0 {
			t.Fatalf("%+v", r.outcome)
		}
		calls := expectOwnSyscalls(t, r.Path, r.Stdout)
		sleep, outer := callsNamed(calls, "sys_nanosleep")[0], callsNamed(calls, "in_sleep")[0]
		if sleep.Dur < 30e6 || sleep.OffCPU.Blocked < 10e6 || outer.Self != outer.Dur-sleep.Dur || outer.OffCPU.Blocked != sleep.OffCPU.Blocked+outer.SelfOffCPU.Blocked {
			t.Errorf("a sleep of 30 ms is %+v, inside %+v", sleep.Call, outer.Call)
		}
		if i := slices.IndexFunc(calls, func(c endedCall) bool { return c.Headless }); i >= 0 {
			t.Errorf("%s = %s has no entry", calls[i].name, calls[i].result)
		}
		stack := only(readEvents(t, r.Path, "-f", "sys_nanosleep"), "call", "")[0].funcs()
		if len(stack) < 4 || !slices.Equal(stack[:4], []string{"sys_nanosleep", "syscall", "in_sleep", "main"}) {
			t.Errorf("the stack is %v", stack)
		}
		mentions(t, perfListing(t, r.Path, "-G"), "gouprobe:sys_enter: NR 35 ", "gouprobe:sys_exit: NR 35 = 0")
	})
}

func TestSyscallsInEveryView(t *testing.T) {
	testenv.Kernel(t)
	overlap(t)
	var r recording
	for _, flags := range []string{"--call-graph=fp", "--call-graph=none", "--pack=always"} {
		r = record(t, "--syscalls", "--engine=patch", flags, "-f", "in_*", "--", asksProgram(t))
		expectOwnSyscalls(t, r.Path, r.Stdout)
	}
	v := viewed{T: t, path: r.Path}
	if rows := v.agree(); rows["sys_lseek"].Calls != 21 {
		t.Errorf("the table has %+v", rows["sys_lseek"])
	}
	if failed := only(readEvents(t, r.Path, "-f", "sys_openat", "--under", "in_files", "--where", "ret == ENOENT"), "return", ""); len(failed) != 1 {
		t.Errorf("these have failed: %+v", failed)
	}
	if n := strings.Count(perfListing(t, v.file("export.data", "export", "--format", "perf"), "-G"), "syscall:sys_lseek:"); n != 21 {
		t.Errorf("the export has %d lseeks", n)
	}
}

func TestSyscallsOfARunningProcess(t *testing.T) {
	withSyscalls(t, func(t *testing.T, flags ...string) {
		target := startJob(t, []string{asksProgram(t)}, awaitingRecorder)
		target.await("waiting")
		r, ran := traceRunning(t, target, append(flags, "-f", "in_*", "-p", strconv.Itoa(target.Process.Pid))...)
		calls := expectOwnSyscalls(t, r.Path, ran.Stdout)
		// It was asleep in a read. The calls that the patch engine has it make meanwhile do not show.
		if first := calls[0]; first.name != "sys_read" || !first.Headless || len(callsNamed(calls, "sys_memfd_create")) > 0 {
			t.Errorf("the first call is %s: %+v", first.name, first.Call)
		}
	})
}

func TestSyscallsOfAProgramWithoutSymbols(t *testing.T) {
	program := testenv.Build(t, "gcc", "waits/asks.c", "-O2", "-pthread", "-s")
	overlap(t)
	r := record(t, "--syscalls", "--engine=patch", "--", program, "5")
	if calls, _ := endedCalls(t, r.Path); r.Status != 0 || len(callsNamed(calls, "sys_lseek")) != 5 {
		t.Errorf("%d calls: %+v", len(calls), r.outcome)
	}
}

func TestLostSyscallsAreNotPaired(t *testing.T) {
	overlap(t)
	r := record(t, "--syscalls", "--engine=patch", "-f", "in_seek", "-f", "main", "-m", "256K", "--late", "off", "--", asksProgram(t), "600", "stop")
	calls, _ := endedCalls(t, r.Path)
	seeks := slices.DeleteFunc(callsNamed(calls, "sys_lseek"), func(c endedCall) bool { return !c.Timed })
	for _, c := range seeks {
		if c.args["offset"] != c.outerArgs["n"] {
			t.Errorf("an lseek with %v is inside a call with %v", c.args, c.outerArgs)
		}
	}
	if len(seeks) == 0 || len(seeks) > 300 || strings.Contains(r.Stderr, " 0 lost") {
		t.Errorf("%d lseeks are timed:\n%s", len(seeks), r.Stderr)
	}
}

func TestWaitsOfGoroutines(t *testing.T) {
	program := testenv.Build(t, "go", "waits/parks/parks.go")
	withSyscalls(t, func(t *testing.T, flags ...string) {
		calls, warnings := endedCalls(t, record(t, append(flags, "--off-cpu", "-f", "main.parks", "-f", "main.asks", "--", program)...).Path)
		mentions(t, warnings, "goroutine")
		var seeks []int
		for _, c := range calls {
			switch {
			case c.name == "main.parks" && (c.Dur < 20e6 || c.OffCPU.Unknown < c.Self),
				c.name == "main.asks" && (c.OffCPU.Blocked+c.OffCPU.Preempted == 0 || c.SelfOffCPU != report.OffCPU{Unknown: c.Self}):
				t.Errorf("%s: %+v", c.name, c.Call)
			case c.name == "sys_lseek" && c.inside == "main.asks" && c.args["offset"] == c.outerArgs["n"]:
				seeks = append(seeks, parseJSON[int](t, c.args["offset"]))
			}
		}
		if slices.Sort(seeks); !slices.Equal(seeks, oneTo(8)) || len(callsNamed(calls, "main.parks")) != 8 {
			t.Errorf("the lseeks in their calls are %v", seeks)
		}
	})
}
