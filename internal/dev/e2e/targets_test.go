package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// plugin builds a library for the puppet to load. Its inner function has the given name.
func plugin(t testing.TB, name string) string {
	t.Helper()
	return testenv.Build(t, "gcc", "record/plugin.c", "-g", "-O0", "-shared", "-fPIC", "-DNAME="+name)
}

// traceRunning attaches to a job that waits for a line, lets it run to its end,
// and returns what was recorded.
func traceRunning(t *testing.T, target *job, args ...string) (recording, outcome) {
	t.Helper()
	j, path := startRecord(t, args...)
	j.await("Ctrl-C ends")
	ran := target.finish()
	if slices.Contains(args, "-a") {
		check(t, j.Process.Signal(syscall.SIGINT))
	}
	o := j.finish()
	if o.Status != 0 || ran.Status != 0 {
		t.Fatalf("recorder: %+v\ntarget: %+v", o, ran)
	}
	return recording{o, path}, ran
}

// startTarget starts a program that the test's recorder may attach to.
func startTarget(t *testing.T, argv ...string) *job {
	t.Helper()
	if patched(t) {
		needAttaching(t)
	} else {
		testenv.Kernel(t)
	}
	return startJob(t, argv, asRecorder(t))
}

func waitingPuppet(t *testing.T, app string, words ...string) (*job, string) {
	t.Helper()
	j := startTarget(t, append([]string{app, "say", "ready", "wait"}, words...)...)
	j.await("ready")
	return j, strconv.Itoa(j.Process.Pid)
}

func TestKernelAttachFollowsLaterThreadsAndChildren(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		target, pid := waitingPuppet(t, puppet(t), "call", "5", "threads", "3", "10", "children", "2")
		r, _ := traceRunning(t, target, "-p", pid, "-f", "work")
		events := readEvents(t, r.Path)
		expectWork(t, events, 5+30+4)
		if first := only(events, "call", "work")[0]; first.Comm != "puppet" || !slices.Contains(first.funcs(), "main") {
			t.Errorf("first call: %+v", first)
		}
	})
}

func TestKernelThreadsBornDuringAttachAreTracedOnce(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		target := startTarget(t, puppet(t), "breed", "total")
		target.await("breeding")
		r, ran := traceRunning(t, target, "-p", strconv.Itoa(target.Process.Pid), "-f", "work")
		var total int
		_, err := fmt.Sscanf(ran.Stdout, "breeding\ntotal %d", &total)
		check(t, err)
		expectWork(t, readEvents(t, r.Path), total)
	})
}

func TestKernelAttachAfterTheMainThreadHasExited(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		target := startTarget(t, puppet(t), "abdicate", "sleep", "50", "say", "ready", "wait", "call", "4", "threads", "2", "3")
		target.await("ready")
		r, _ := traceRunning(t, target, "-p", strconv.Itoa(target.Process.Pid), "-f", "work")
		expectWork(t, readEvents(t, r.Path), 10)
	})
}

func TestOneThread(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		target, pid := waitingPuppet(t, puppet(t), "call", "5", "threads", "3", "10")
		r, _ := traceRunning(t, target, "-t", pid, "-f", "work")
		expectWork(t, readEvents(t, r.Path), 5)
	})
}

func TestKernelEveryProcess(t *testing.T) {
	app := copyOf(t, puppet(t, "-DLATE"), "puppet")
	target, _ := waitingPuppet(t, app, "call", "5", "fork", "exec", app, "call", "6")
	r, _ := traceRunning(t, target, "-a", "-x", app, "-f", "work")
	expectWork(t, readEvents(t, r.Path), 11)
}

func TestReplacedBinary(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := copyOf(t, puppet(t), "puppet")
		target, pid := waitingPuppet(t, app, "call", "5")
		check(t, os.Rename(copyOf(t, plugin(t, "impostor"), "other"), app))
		r, _ := traceRunning(t, target, "-p", pid)
		events := readEvents(t, r.Path)
		expectWork(t, events, 5)
		if listing := gouprobe(t, "script", "-i", r.Path); strings.Contains(listing, "impostor") {
			t.Errorf("names from the wrong file:\n%s", listing)
		}
	})
}

func TestProcessInOtherNamespaces(t *testing.T) {
	testenv.Kernel(t)
	for _, engine := range []string{"uprobe", "patch"} { // both as root
		// Outside, the path names another file.
		decoy := copyOf(t, plugin(t, "impostor"), "puppet")
		target := startJob(t, []string{
			testenv.Tool(t, "unshare"), "--mount", "--pid", "--ipc", "--fork", "--kill-child",
			"sh", "-c", `mount --bind "$1" "$0" && exec "$0" pid wait call 5 threads 2 2 children 2`, decoy, puppet(t),
		})
		target.await("pid 1.")
		child, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", target.Process.Pid))
		check(t, err)
		r, _ := traceRunning(t, target, "--engine", engine, "-p", strings.TrimSpace(string(child)))
		events := readEvents(t, r.Path)
		expectWork(t, events, 5+4+4)
		if slices.ContainsFunc(events, func(e traceEvent) bool { return min(e.PID, e.TID) < 10 }) {
			t.Errorf("%s: some ids are those inside the namespace", engine)
		}
	}
}

// pluginCalls is how often one load calls a plugin's inner function, the constructor's call included.
const pluginCalls = 4

func TestKernelLateLibrariesAreTracedFromTheirConstructors(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		alpha, beta, gamma := plugin(t, "alpha"), plugin(t, "beta"), plugin(t, "gamma")
		r := recordUnharmed(t, nil, puppet(t, "-DLATE"), "load", alpha, "hop", "load", beta, "hop", "load", alpha, "fork", "load-blocked", gamma)
		events := readEvents(t, r.Path)
		counts := callCounts(events)
		if counts["alpha"] != 2*pluginCalls || counts["beta"] != pluginCalls || counts["gamma"] != pluginCalls || counts["construct"] != 4 {
			t.Errorf("calls: %v\n%s", counts, r.Stderr)
		}
		// The first two take turns at one address.
		for name, path := range map[string]string{"alpha": alpha, "beta": beta} {
			for _, e := range only(events, "call", name) {
				if e.Object != path || e.Stack[0].Func != name || e.Stack[1].Object != path {
					t.Fatalf("%s is in %s, not as in %+v", name, path, e)
				}
			}
		}
		expectQuiet(t, r)
		if n := len(regexp.MustCompile(`(?m)^\s+[0-9a-f]+ beta\+0x`).FindAllString(testenv.Output(t, "perf", "script", "--no-inline", "-i", r.Path), -1)); n != pluginCalls {
			t.Errorf("perf shows %d calls of beta", n)
		}
	})
}

func TestLateLibraryInARunningProcess(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		target, pid := waitingPuppet(t, puppet(t, "-DLATE"), "load", plugin(t, "alpha"))
		r, _ := traceRunning(t, target, "-p", pid, "-f", "alpha")
		if n := callCounts(readEvents(t, r.Path))["alpha"]; n != pluginCalls {
			t.Errorf("%d calls\n%s", n, r.Stderr)
		}
	})
}

func TestKernelProgramThatAShellStarts(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := puppet(t)
		for _, object := range []string{"pupp*", app} {
			r := recordUnharmed(t, []string{"-x", object}, "/bin/sh", "-c", `"$0" call 2 && "$0" call 3 exit 7`, app)
			events := readEvents(t, r.Path)
			if expectWork(t, events, 5); callCounts(events)["main"] != 2 {
				t.Errorf("-x %s: %v", object, callCounts(events))
			}
		}
	})
}

func TestWithoutHoldingTheUserIsTold(t *testing.T) {
	r := recordUnharmed(t, []string{"--late", "watch"}, puppet(t, "-DLATE"), "load", plugin(t, "alpha"))
	mentions(t, r.Stderr, "the first calls in", "libplugin.so may be missing")
	mentions(t, tryGouprobe(t, "script", "-i", r.Path).Stderr, "may be missing")
}

func TestNameThatNoLateLibraryHasIsAnError(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := record(t, "-f", "alpah", "--", puppet(t, "-DLATE"), "load", plugin(t, "alpha"))
		if mentions(t, r.Stderr, `did you mean "alpha"`); r.Status == 0 {
			t.Error("status 0")
		}
	})
}

func TestProgramUnderADebugger(t *testing.T) {
	testenv.Kernel(t)
	target := startJob(t, []string{testenv.Tool(t, "gdb"), "-batch", "-ex", "run", "--args", puppet(t, "-DLATE"), "pid", "wait", "call", "3"})
	target.await(".\n")
	target.await("pid ")
	pid := regexp.MustCompile(`pid (\d+)\.`).FindStringSubmatch(target.Out.String())[1]
	r, _ := traceRunning(t, target, "-p", pid, "-f", "work")
	mentions(t, r.Stderr, "already under a debugger (gdb")
	expectWork(t, readEvents(t, r.Path), 3)
}

func TestJobControlWorksOnAHeldProgram(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, path := startRecord(t, "-f", "work", "--", puppet(t, "-DLATE"), "pid", "raise", "19", "say", "resumed", "call", "1")
		j.await(".\n")
		var pid int
		_, err := fmt.Sscanf(j.Out.String(), "pid %d.", &pid)
		check(t, err)
		eventually(t, "the program stops", func() bool { return strings.EqualFold(stateOf(pid), "t") })
		eventually(t, "the program resumes", func() bool {
			_ = syscall.Kill(pid, syscall.SIGCONT)
			return strings.Contains(j.Out.String(), "resumed")
		})
		j.finish()
		expectWork(t, readEvents(t, path), 1)
	})
}

func TestOwnProgramBehindAWrapperIsPointedOut(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := puppet(t)
		mentions(t, recordUnharmed(t, nil, testenv.Tool(t, "env"), "A=1", app, "call", "1").Stderr, "add -x "+app)
	})
}

func TestLibraryOverwrittenInPlaceIsNotProbedWrongly(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		live := copyOf(t, plugin(t, "alpha"), "live.so")
		next, err := os.ReadFile(testenv.Build(t, "gcc", "record/plugin.c", "-O2", "-shared", "-fPIC", "-DNAME=beta"))
		check(t, err)
		j, path := startRecord(t, "--", puppet(t, "-DLATE"), "load", live, "say", "ready", "wait", "load", live, "say", "survived")
		j.await("ready")
		check(t, os.WriteFile(live, next, 0o755))
		o := j.finish()
		if patched(t) {
			mentions(t, o.Stderr, "live.so is not traced", "overwritten")
		} else {
			mentions(t, o.Stderr, "live.so is about to be overwritten")
		}
		if n := callCounts(readEvents(t, path))["alpha"]; o.Stdout != "ready\nsurvived\n" || n != pluginCalls {
			t.Errorf("%d calls of alpha; %+v", n, o)
		}
	})
}
