package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
)

// puppet builds the program that does what its arguments say.
func puppet(t testing.TB, flags ...string) string {
	t.Helper()
	return testenv.Build(t, "gcc", "record/puppet.c", append([]string{"-g", "-O0", "-pthread"}, flags...)...)
}

// expectWork checks that the puppet's work was called and returned n times, with nothing lost.
func expectWork(t testing.TB, events []traceEvent, n int) {
	t.Helper()
	calls, returns := only(events, "call", "work"), only(events, "return", "work")
	untimed := slices.IndexFunc(returns, func(e traceEvent) bool { return e.End != "return" || e.Dur == nil })
	if len(calls) != n || len(returns) != n || untimed >= 0 || len(only(events, "lost", "")) > 0 {
		t.Errorf("%d calls, %d returns (first untimed: %d), %d losses; want %d calls",
			len(calls), len(returns), untimed, len(only(events, "lost", "")), n)
	}
}

// privateEvents returns the events that recorders have defined.
func privateEvents(t testing.TB) map[tracefs.Event]bool {
	t.Helper()
	fs, err := tracefs.Open()
	check(t, err)
	defer func() { _ = fs.Close() }()
	uprobes, err := fs.Uprobes()
	check(t, err)
	defer func() { _ = uprobes.Close() }()
	list, err := uprobes.List()
	check(t, err)
	events := map[tracefs.Event]bool{}
	for _, p := range list {
		if strings.Contains(p.Event.Group, "gouprobe_run_") {
			events[p.Event] = true
		}
	}
	return events
}

// groupOf returns the number in the name of a running recorder's tracefs group, from the lock that it holds.
func groupOf(t testing.TB, pid int) string {
	t.Helper()
	infos, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	for _, path := range infos {
		info, _ := os.ReadFile(path)
		if m := regexp.MustCompile(`OFDLCK.* (\d+) \d+\n`).FindSubmatch(info); m != nil {
			token, _ := strconv.ParseInt(string(m[1]), 10, 64)
			return fmt.Sprintf("%012x", token)
		}
	}
	return ""
}

func hasProbes(t testing.TB, token string) bool {
	t.Helper()
	if token == "" {
		t.Fatal("the recorder has no token")
	}
	for e := range privateEvents(t) {
		if strings.Contains(e.Group, token) {
			return true
		}
	}
	return false
}

func TestKernelThreadsChildrenAndExecAreFollowed(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := puppet(t, "-DLATE")
		r := recordUnharmed(t, nil, app, "call", "3", "threads", "4", "50", "fork", "call", "7", "exec", app, "call", "9", "total", "exit", "5")
		expectWork(t, readEvents(t, r.Path), 3+200+7+9)
		// An exec by another thread than the main one changes that thread's id.
		r = recordUnharmed(t, nil, app, "call", "1", "abdicate", "call", "2", "exec", app, "call", "4", "load", plugin(t, "alpha"))
		events := readEvents(t, r.Path)
		if expectWork(t, events, 1+2+4); callCounts(events)["alpha"] != pluginCalls {
			t.Errorf("calls: %v", callCounts(events))
		}
	})
}

func TestKernelExitingGrandchildrenLeaveTheProbesInPlace(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"-f", "work"}, puppet(t), "fork", "sleep", "200", "children", "40")
		expectWork(t, readEvents(t, r.Path), 80)
	})
}

func TestKernelSeccompAllowListSurvives(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := testenv.Build(t, "gcc", "record/sandbox.c", "-g", "-O0")
		clocks, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource")
		if patched(t) && !slices.Contains(strings.Fields(string(clocks)), "tsc") { // each hit would make a system call
			j, _ := startRecord(t, "--", app)
			o := j.finish()
			if mentions(t, o.Stderr, "may forbid reading the clock", "--engine uprobe"); o.Status != 1 || o.Stdout != "" {
				t.Errorf("%+v", o)
			}
			return
		}
		r := recordUnharmed(t, nil, app)
		if returns := only(readEvents(t, r.Path), "return", "confined"); r.Stdout != "alive\n" || len(returns) != 1 || returns[0].End != "return" {
			t.Errorf("output %q, returns %+v", r.Stdout, returns)
		}
	})
}

func TestKernelCtrlCGivesACompleteFileAndLeavesNoProbe(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, path := startRecord(t, "--", puppet(t), "call", "10", "say", "ready", "wait")
		j.await("ready")
		group := groupOf(t, j.Process.Pid)
		if !patched(t) && !hasProbes(t, group) {
			t.Fatalf("no probes in group %q while recording", group)
		}
		check(t, syscall.Kill(-j.Process.Pid, syscall.SIGINT)) // as the terminal does
		j.await("wrote")
		if o := j.finish(); o.Status != 128+int(syscall.SIGINT) {
			t.Errorf("status %d\n%s", o.Status, o.Stderr)
		}
		expectWork(t, readEvents(t, path), 10)
		if !patched(t) && hasProbes(t, group) {
			t.Error("probes are left")
		}
	})
}

func TestSignalToTheRecorderAloneReachesTheCommand(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, _ := startRecord(t, "--", puppet(t), "say", "ready", "sleep", "200000")
		j.await("ready")
		check(t, j.Process.Signal(syscall.SIGTERM))
		if o := j.finish(); o.Status != 128+int(syscall.SIGTERM) {
			t.Errorf("status %d\n%s", o.Status, o.Stderr)
		}
	})
}

func TestCommandThatIgnoresCtrlCRunsOn(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, path := startRecord(t, "--", puppet(t), "ignore", "2", "call", "2", "say", "ready", "wait", "call", "5", "exit", "9")
		j.await("ready")
		check(t, syscall.Kill(-j.Process.Pid, syscall.SIGINT))
		j.await("no longer traced")
		expectWork(t, readEvents(t, path), 2)
		if o := j.finish(); o.Status != 9 {
			t.Errorf("status %d", o.Status)
		}
	})
}

func TestCommandKeepsItsSurroundings(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const setup = `ulimit -Sn 333; ulimit -Hn 4444; trap '' INT; exec 3</dev/null 7</dev/null; exec "$@"`
		app := puppet(t)
		want := execute(t, "sh", "-c", setup, "sh", app, "surroundings", "raise", "9")
		got := startJob(t, []string{
			"sh", "-c", setup, "sh", gouprobePath, "record", engineFlag(t), "-o", openDir(t) + "/out", app, "surroundings", "raise", "9",
		}, asRecorder(t)).finish()
		mentions(t, want.Stdout, "files 333 4444, SIGINT ignored, open: 0 1 2 3 7")
		if got.Stdout != want.Stdout || got.Status != 128+9 {
			t.Errorf("status %d and %q; want %q\n%s", got.Status, got.Stdout, want.Stdout, got.Stderr)
		}
	})
}

func TestDefaultFileIsPrivateAndTheOldOneIsKept(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		dir := openDir(t)
		check(t, os.WriteFile(dir+"/perf.data", []byte("earlier"), 0o644))
		inDir := func(c *exec.Cmd) { c.Dir = dir }

		// A mistake costs no recording.
		o := startJob(t, []string{gouprobePath, "record", engineFlag(t), "-f", "worc", puppet(t), "say", "ran"}, inDir, asRecorder(t)).finish()
		mentions(t, o.Stderr, `no function matches "worc"`, `did you mean "work"`)
		if _, err := os.Stat(dir + "/perf.data.old"); o.Status == 0 || o.Stdout != "" || err == nil {
			t.Fatalf("after a mistake: %+v", o)
		}

		o = startJob(t, []string{gouprobePath, "record", engineFlag(t), "-f", "work", puppet(t), "call", "2"}, inDir, asRecorder(t)).finish()
		mentions(t, o.Stderr, "wrote 4 events from 1 function to perf.data", "0 lost", "next: gouprobe script")
		old, _ := os.ReadFile(dir + "/perf.data.old")
		st, err := os.Stat(dir + "/perf.data")
		check(t, err)
		if string(old) != "earlier" || st.Mode() != 0o600 {
			t.Errorf("old file %q, new mode %v", old, st.Mode())
		}
	})
}

func TestMistakesNameTheirCause(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := puppet(t)
		script, foreign, narrow := copyOf(t, app, "script"), copyOf(t, app, "foreign"), copyOf(t, app, "narrow")
		own := copyOf(t, app, "own")
		check(t, os.WriteFile(script, []byte("#!/bin/sh\necho ran\n"), 0o755))
		patch := func(path string, at int64, b byte) {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			check(t, err)
			_, err = f.WriteAt([]byte{b}, at)
			check(t, err)
			check(t, f.Close())
		}
		patch(foreign, 18, 183) // EM_AARCH64
		patch(narrow, 4, 1)     // ELFCLASS32
		for want, args := range map[string][]string{
			"nothing to trace: give a command": {},
			"is a script":                      {script},
			"x86-64":                           {foreign},
			"32-bit":                           {narrow},
			"not found":                        {"no-such-program"},
			"add -x ":                          {"-x", app, "-f", "getenv", app},
			`no object matches "libnone*"`:     {"-x", "libnone*", app},
			"no such file":                     {"-x", "/no/such/lib.so", app},
			"all that matches is excluded":     {"--exclude", "*", app},
			"-a needs -x":                      {"-a"},
			"no running process":               {"-p", "4194999"},
			"choose from auto, uretprobe":      {"--returns", "fast", app},
			"between 8 and":                    {"--call-graph", "dwarf,0", app},
			"such as 64M":                      {"-m", "lots", app},
			"has no user":                      {"--user", "no such user", app},
			"is part of the program":           {"-o", own, own},
			"choose another file":              {"-o", "/no/such/folder/perf.data", app, "say", "ran"},
		} {
			if patched(t) && slices.Contains(args, "-a") { // it needs uprobes
				continue
			}
			j, path := startRecord(t, args...)
			o := j.finish()
			mentions(t, o.Stderr, want)
			if _, err := os.Stat(path); o.Status != 1 || o.Stdout != "" || err == nil {
				t.Errorf("%q: %+v, and of the file: %v", args, o, err)
			}
		}
	})
}

func TestVerboseSaysHowAndWhy(t *testing.T) {
	r := record(t, "-v", "-f", "work", "--", testenv.Build(t, "gcc", "record/puppet.c", "-O0", "-pthread", "-fcf-protection"))
	mentions(t, r.Stderr, "work: entry at +0x4 (emulated)", "returns: ")
}

func TestOwnLibrariesAreTracedAndTheSystemsAreNot(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		lib := plugin(t, "alpha")
		r := recordUnharmed(t, nil, puppet(t, "-Wl,--no-as-needed", lib), "call", "1", "say", "done")
		events := readEvents(t, r.Path)
		if counts := callCounts(events); counts["alpha"] != 1 || counts["construct"] != 1 || counts["work"] != 1 {
			t.Errorf("calls: %v", counts)
		}
		if i := slices.IndexFunc(events, func(e traceEvent) bool { return strings.Contains(e.Object, "libc.so") }); i >= 0 {
			t.Errorf("traced %+v", events[i])
		}
	})
}

func TestLiveLineOnATerminal(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		command := fmt.Sprintf("%s record %s -o %s/out -f work %s call 7 wait", gouprobePath, engineFlag(t), openDir(t), puppet(t))
		j := startJob(t, []string{testenv.Tool(t, "script"), "-qec", command, "/dev/null"}, func(c *exec.Cmd) {
			c.Env = append(os.Environ(), "TERM=xterm")
		}, asRecorder(t))
		j.await("[14 events, 0/s, ")
		_, err := j.Input.Write([]byte("\n"))
		check(t, err)
		mentions(t, j.finish().Stdout, "KiB, 0 lost]", "wrote 14 events")
	})
}

func TestPipeGivesALiveView(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const line = `"$0" record $2 -o - -f work "$1" call 3 say aside wait | "$0" script -G -i -`
		j := startJob(t, []string{"sh", "-c", line, gouprobePath, puppet(t), engineFlag(t)}, asRecorder(t))
		j.await("ret=3") // while the command still runs
		if o := j.finish(); o.Status != 0 || strings.Count(o.Stdout, "\n") != 6 || !strings.Contains(o.Stderr, "aside") {
			t.Errorf("%+v", o)
		}
	})
}

func TestDaemonThatOutlivesTheCommandIsNamed(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, _ := startRecord(t, "--", puppet(t), "detach", "pid", "wait")
		j.await(".\n")
		j.await("wrote")
		mentions(t, j.Complaint.String(), "run on untraced", "-p "+strings.Trim(j.Out.String(), "pid .\n"))
		j.finish() // this ends the daemon, which holds the job's pipes
	})
}

func TestInlinedAndFoldedCodeIsMentioned(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := testenv.Build(t, "gcc", "record/inlined.c", "-g", "-O2", "-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
		r := record(t, "-f", "twice", "-f", "width", "-f", "main", "--", app)
		if mentions(t, r.Stderr, "twice seems to be inlined", "width shares its code with count"); strings.Count(r.Stderr, "warning") != 2 {
			t.Errorf("main is neither:\n%s", r.Stderr)
		}
	})
}

func TestStacksStayWholeWhereLittleOfThemIsStored(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const calls = 20000
		r := record(t, "--returns", uretprobeOrInsn(t), "-f", "work", "--",
			puppet(t, "-fomit-frame-pointer"), "threads", "2", strconv.Itoa(calls/4), "call", strconv.Itoa(calls/2))
		events := readEvents(t, r.Path)
		stacks := map[string]int{}
		for _, e := range only(events, "call", "work") {
			stacks[fmt.Sprint(e.funcs()[:3], len(e.Stack), e.StackTruncated)]++
		}
		if expectWork(t, events, calls); len(stacks) != 2 || stacks["[work calls obey] 7 false"] != calls/2 || stacks["[work calls start_thread] 4 false"] != calls/2 {
			t.Errorf("stacks: %v", stacks)
		}
		if size := sizeOf(t, r.Path); size > calls*2500 { // the kernel copies over 8,000 for each
			t.Errorf("%d bytes", size)
		}
		if n := strings.Count(testenv.Output(t, "perf", "script", "-F", "event", "-i", r.Path), "gouprobe:"); n != 2*calls {
			t.Errorf("perf reads %d samples", n)
		}
	})
}

func TestNoInlineLeavesInlinedFramesOut(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := record(t, "-f", "twice", "--", testenv.Build(t, "gcc", "record/inlined.c", "-g", "-O2"))
		frames := func(flags ...string) int {
			listing := gouprobe(t, append([]string{"script", "-i", r.Path}, flags...)...)
			return len(regexp.MustCompile(`(?m)^\t\s+[0-9a-f]+ relay`).FindAllString(listing, -1))
		}
		if with, without := frames(), frames("--no-inline"); with != 1 || without != 0 {
			t.Errorf("relay is on %d stacks, and on %d with --no-inline", with, without)
		}
	})
}
