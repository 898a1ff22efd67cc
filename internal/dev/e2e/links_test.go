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
)

// byLinks adds the flag that attaches through BPF.
func byLinks(flags ...string) []string { return append([]string{"--attach", "bpf"}, flags...) }

// hasLinks reports whether the kernel is new enough. If not, it checks that gouprobe says so.
func hasLinks(t *testing.T) bool {
	t.Helper()
	testenv.Guest(t)
	if kernelIsAtLeast(t, 6, 12) {
		return true
	}
	o := tryGouprobe(t, "record", "-o", filepath.Join(t.TempDir(), "perf.data"), "--attach", "bpf", "--", puppet(t), "say", "ran")
	if mentions(t, o.Stderr, "need Linux 6.12"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
	return false
}

func TestGuestLinksFollowThreadsChildrenAndExec(t *testing.T) {
	app := puppet(t, "-DLATE")
	if !hasLinks(t) {
		return
	}
	for _, c := range []struct {
		words string
		calls int
	}{
		{"call 3 threads 4 50 children 2 fork call 7 exec APP call 9 exit 5", 3 + 200 + 4 + 7 + 9},
		// The kernel knows a link's process by its main thread.
		{"call 1 abdicate sleep 100 children 2 sleep 300 call 5", 1 + 4 + 5},
		{"call 1 abdicate call 2 exec APP call 4", 1 + 2 + 4},
	} {
		r := recordUnharmed(t, byLinks("-f", "work"), strings.Fields(strings.ReplaceAll("APP "+c.words, "APP", app))...)
		expectWork(t, readEvents(t, r.Path), c.calls)
		expectQuiet(t, r)
	}
}

func TestGuestLinksGiveTheSameValuesAndStacks(t *testing.T) {
	const coldSource = "values/cold/cold.c"
	texts, cold := testenv.Build(t, "gcc", stringsSource, "-g", "-O2", "-fno-ipa-cp"), testenv.Build(t, "gcc", coldSource, "-g", "-O2")
	flow := buildFlow(t, "gcc", "flow.c", "-O2", withFP, "-static")
	if !hasLinks(t) {
		return
	}
	checkPromises(t, texts, stringsSource, byLinks("-f", "t_*")...)
	checkPromises(t, cold, coldSource, byLinks("-f", "t_*")...)
	flowCheck{flags: byLinks(forcedUretprobes.flags...)}.run(t, flow, "one-stack")
}

func TestGuestLinksInEachLanguage(t *testing.T) {
	var flows []string
	for _, source := range []string{"flow.c", "fibers.c", "throws.cc"} {
		flows = append(flows, buildFlow(t, "gcc", source, "-O2", withoutFP))
	}
	const classesSource = "values/cxx/classes.cc"
	goroutines := testenv.Build(t, "go", "flow/goroutines/goroutines.go")
	classes, texts := testenv.Build(t, "g++", classesSource, "-g", "-O0", "-std=c++17"), testenv.Build(t, "gcc", stringsSource, "-g", "-O0")
	if !hasLinks(t) {
		return
	}
	for _, flow := range flows {
		flowCheck{flags: byLinks(), relax: anyDepth}.run(t, flow)
	}
	flowCheck{flags: byLinks("-f", "main.*"), relax: anyDepth, unordered: true}.run(t, goroutines)
	checkPromises(t, classes, classesSource, byLinks("-f", "t_*")...)
	// These strings are too long for a program, so their sites stay with tracefs.
	long := record(t, byLinks("--string-len", "1024", "-f", "t_*", "--", texts)...)
	mentions(t, gouprobe(t, "script", "-G", "-i", long.Path), strings.Repeat("x", 1024), "t_parse__return")
}

func TestGuestLinksReachLateLibraries(t *testing.T) {
	app, alpha, beta := puppet(t, "-DLATE"), plugin(t, "alpha"), plugin(t, "beta")
	if !hasLinks(t) {
		return
	}
	r := recordUnharmed(t, byLinks(), app, "load", alpha, "fork", "load", beta, "load", alpha)
	if counts := callCounts(readEvents(t, r.Path)); counts["alpha"] != 2*pluginCalls || counts["beta"] != pluginCalls {
		t.Errorf("calls: %v\n%s", counts, r.Stderr)
	}
	expectQuiet(t, r)
	r = recordUnharmed(t, byLinks(), app, "abdicate", "sleep", "100", "load", alpha)
	mentions(t, r.Stderr, "has exited, so libraries that it loads now may not be traced")
}

// hasBreakpoints reports whether a process has its own copy of any page of a program's code.
func hasBreakpoints(t *testing.T, pid, program string) bool {
	t.Helper()
	smaps, err := os.ReadFile("/proc/" + pid + "/smaps")
	check(t, err)
	m := regexp.MustCompile(`r-xp .* ` + regexp.QuoteMeta(program) + `\n(?s:.*?)Anonymous: +(\d+)`).FindSubmatch(smaps)
	if m == nil {
		t.Fatalf("no code of %s in:\n%s", program, smaps)
	}
	return string(m[1]) != "0"
}

func TestGuestLinksLeaveOtherProcessesAlone(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	if !hasLinks(t) {
		return
	}
	target, pid := waitingPuppet(t, app, "call", "5", "threads", "3", "10", "children", "2")
	bystander, bystanderPID := waitingPuppet(t, app, "call", "100")
	j, path := startRecord(t, byLinks("-p", pid, "-f", "work")...)
	j.await("Ctrl-C ends")
	if !hasBreakpoints(t, pid, app) || hasBreakpoints(t, bystanderPID, app) {
		t.Error("the target must have breakpoints, and the bystander none")
	}
	bystander.finish()
	target.finish()
	expectQuiet(t, recording{outcome: j.finish()})
	expectWork(t, readEvents(t, path), 5+30+4)

	target, _ = waitingPuppet(t, app, "call", "5", "children", "2")
	r, _ := traceRunning(t, target, byLinks("-a", "-x", app, "-f", "work")...)
	expectWork(t, readEvents(t, r.Path), 5+4)
}

func TestGuestKilledRecordersLinksGoWithIt(t *testing.T) {
	app := puppet(t)
	if !hasLinks(t) {
		return
	}
	j, _ := startRecord(t, byLinks("--", app, "fork", "call", "10", "say", "ready", "wait", "children", "2", "call", "5", "total")...)
	j.await("ready")
	check(t, j.Process.Kill())
	if o := j.finish(); o.Stdout != "ready\ntotal 15\n" {
		t.Errorf("the target printed %q", o.Stdout)
	}
}

func TestGuestLinksNeedTheHold(t *testing.T) {
	app := puppet(t)
	if !hasLinks(t) {
		return
	}
	o := tryGouprobe(t, "record", "-o", filepath.Join(t.TempDir(), "perf.data"), "--attach", "bpf", "--late", "off", "--", app)
	if mentions(t, o.Stderr, "--attach bpf", "--late off"); o.Status != 1 {
		t.Errorf("status %d", o.Status)
	}
}

func TestGuestLinksTakeManyFunctions(t *testing.T) {
	const functions = 5000
	app := testenv.Build(t, "gcc", "many/many.c", "-g")
	if !hasLinks(t) {
		return
	}
	j, file := startRecord(t, byLinks("--", app)...)
	j.await("ready")
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", j.Process.Pid))
	if !slices.ContainsFunc(descriptors, func(fd string) bool { to, _ := os.Readlink(fd); return strings.Contains(to, "bpf_link") }) {
		t.Error("the recorder has no link")
	}
	j.finish()
	right := 0
	for _, e := range only(readEvents(t, file), "return", "") {
		if n, err := strconv.Atoi(e.Func[1:]); err == nil && fmt.Sprint(e.Ret) == strconv.Itoa(n+1) {
			right++
		}
	}
	byPerf := strings.Count(testenv.Output(t, "perf", "script", "-G", "-i", file), " arg1=0x1")
	if right != functions || byPerf < functions {
		t.Errorf("of %d calls, %d have their result, and perf shows %d", functions, right, byPerf)
	}
}

// Where the kernel preempts a program in the middle of a sample, another thread runs it on the same CPU.
func TestGuestLinksKeepThreadsApart(t *testing.T) {
	const threads, each = 4, 5000
	app := puppet(t)
	if !hasLinks(t) {
		return
	}
	r := record(t, byLinks("-f", "work", "--call-graph", "none", "--", app, "threads", strconv.Itoa(threads), strconv.Itoa(each))...)
	events := readEvents(t, r.Path)
	expectWork(t, events, threads*each)
	given, wrong := map[int]string{}, 0
	for _, e := range events {
		if e.Type == "call" {
			given[e.TID] = fmt.Sprint(e.Args["n"])
		} else if e.Type == "return" && fmt.Sprint(e.Ret) != given[e.TID] {
			wrong++
		}
	}
	if wrong > 0 || len(given) != threads {
		t.Errorf("%d calls in %d threads return another number than they were given", wrong, len(given))
	}
}

func TestGuestLinksCountTheirLosses(t *testing.T) {
	puppet(t) // the host must build it for the guest
	if hasLinks(t) {
		checkLossesAddUp(t, "bpf", "call 1000") // a new thread would wait for the stopped recorder
	}
}
