package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/report"
)

// These tests record with patches and, as root, with the kernel's events and uprobes beside them.

const (
	askerSource = "mixed/asker.c"
	seekEvent   = "syscalls:sys_enter_lseek"
	// crampedLine has no room for a jump, and takes a uprobe. syscallLine can have neither.
	crampedLine, syscallLine = "asker.c:36", "asker.c:37"
)

// asker builds the program whose calls of ask each pass their own number to lseek.
func asker(t *testing.T, flags ...string) string {
	t.Helper()
	return testenv.Build(t, "gcc", askerSource, append([]string{"-g", "-O2", "-pthread"}, flags...)...)
}

// recordMixed records with the patch engine and with privileges. The command must succeed.
func recordMixed(t *testing.T, args ...string) recording {
	t.Helper()
	r := record(t, append([]string{"--engine=patch"}, args...)...)
	if r.Status != 0 || !strings.HasPrefix(r.Stdout, "asked ") {
		t.Fatalf("%+v", r.outcome)
	}
	return r
}

// nestedEvent is an event that is no call, and the innermost call around it, as in "ask n=3", or "".
type nestedEvent struct {
	name, inside string
	values       map[string]string
}

// nestedEvents reads a recording, about which there must be no warning. Unlike the JSON listing, package report tells the nesting.
func nestedEvents(t *testing.T, path string) []nestedEvent {
	t.Helper()
	r, err := report.Open(path, report.Options{Warn: func(text string) { t.Error(text) }})
	check(t, err)
	defer func() { _ = r.Close() }()
	var events []nestedEvent
	calls := map[*report.Call]string{}
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return events
		}
		check(t, err)
		values := map[string]string{}
		for _, v := range e.Args() {
			values[v.Name] = string(v.AppendText(nil))
		}
		switch e.Type {
		case report.TypeCall:
			calls[e.Call] = strings.TrimSuffix(e.Func.Name+" n="+values["n"], " n=")
		case report.TypeEvent:
			events = append(events, nestedEvent{e.Name, calls[e.Call], values})
		}
	}
}

// seeksInTheirCalls checks that each lseek is directly inside the call of ask that has its number, and returns the numbers.
// With headless, the first ones may be in no call.
func seeksInTheirCalls(t *testing.T, path string, headless bool) (numbers []int) {
	t.Helper()
	for _, e := range nestedEvents(t, path) {
		if e.name != seekEvent {
			continue
		}
		if headless = headless && e.inside == ""; !headless && e.inside != "ask n="+e.values["offset"] {
			t.Fatalf("lseek %s is inside %q", e.values["offset"], e.inside)
		}
		numbers = append(numbers, parseJSON[int](t, e.values["offset"]))
	}
	slices.Sort(numbers)
	return numbers
}

// seeksInPerf returns the offsets of the lseeks that stock perf lists.
func seeksInPerf(t *testing.T, path string) (numbers []int) {
	t.Helper()
	for _, m := range regexp.MustCompile(seekEvent+`: fd: 0xffffffff, offset: (0x\w+)`).FindAllStringSubmatch(perfListing(t, path, "-G"), -1) {
		n, err := strconv.ParseInt(m[1], 0, 0)
		check(t, err)
		numbers = append(numbers, int(n))
	}
	slices.Sort(numbers)
	return numbers
}

func TestKernelEventsNestInPatchedCalls(t *testing.T) {
	r := recordMixed(t, "-f", "*", "-e", seekEvent, "-e", "sched:sched_switch", "--", asker(t), "ask", "5", "threads", "5", "nap", "120", "fork", "5")
	events := readEvents(t, r.Path)
	if mentions(t, r.Stderr, " 0 lost"); r.Stdout != "asked 20\n" || !slices.Equal(seeksInTheirCalls(t, r.Path, false), oneTo(20)) {
		t.Errorf("after %q: %v", r.Stdout, specHits(events))
	}
	slept := false
	for _, e := range events {
		stack := strings.Join(e.funcs(), " ")
		if e.Event == seekEvent && (!strings.Contains(stack, "lseek") || !strings.Contains(stack, " ask asks ") || e.StackTruncated) {
			t.Errorf("an lseek has the stack %s", stack)
		}
		slept = slept || e.Event == "sched:sched_switch" && strings.Contains(stack, "do_nanosleep") && strings.Contains(stack, " nap main ")
	}
	if !slept || !slices.ContainsFunc(nestedEvents(t, r.Path), func(e nestedEvent) bool { return e.inside == "nap" }) {
		t.Error("no switch is inside nap")
	}

	listing := perfListing(t, r.Path, "-G", "--show-task-events", "--show-mmap-events")
	for pattern, want := range map[string]int{
		`PERF_RECORD_FORK`: 3, `PERF_RECORD_EXIT`: 4, `PERF_RECORD_COMM exec`: 1, `r-xp \S+/asker\n`: 1, `gouprobe:call\w*:`: 26,
	} {
		if got := len(regexp.MustCompile(pattern).FindAllString(listing, -1)); got != want {
			t.Errorf("perf lists %s %d times, want %d", pattern, got, want)
		}
	}
	if got := seeksInPerf(t, r.Path); !slices.Equal(got, oneTo(20)) {
		t.Errorf("perf lists the lseeks %v", got)
	}
}

func TestMixedRecordingsInEveryForm(t *testing.T) {
	testenv.Kernel(t)
	for _, flags := range [][]string{
		{"--pack", "never", "--call-graph", "fp"}, {"--pack", "always", "-z"}, {"--pack", "always", "-o", "-"}, {"-z", "-o", "-", "--call-graph", "none"},
	} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			// The naps spread the calls over several rounds.
			command := []string{"--", asker(t), "ask", "4", "nap", "70", "threads", "4", "nap", "130", "fork", "4", "nap", "70", "ask", "4"}
			path := filepath.Join(t.TempDir(), "perf.data")
			out := gouprobe(t, slices.Concat([]string{"record", "--engine=patch", "-o", path, "-f", "*", "-e", seekEvent}, flags, command)...)
			if slices.Contains(flags, "-") {
				path += ".pipe"
				check(t, os.WriteFile(path, []byte(out), 0o600))
			}
			v := viewed{T: t, path: path}
			if rows := v.agree(); rows["ask"].Calls != 20 || rows["ask"].Untimed != 0 {
				t.Errorf("the table has %+v", rows["ask"])
			}
			for reader, got := range map[string][]int{
				"gouprobe": seeksInTheirCalls(t, path, false),
				"perf":     seeksInPerf(t, path),
			} {
				if !slices.Equal(got, oneTo(20)) {
					t.Errorf("%s finds the lseeks %v", reader, got)
				}
			}
			if n := strings.Count(perfListing(t, v.file("export.data", "export", "--format", "perf"), "-G"), seekEvent); n != 20 {
				t.Errorf("the export has %d lseeks", n)
			}
		})
	}
}

func TestEventsOfTheKernelSurviveTheChangeToBlocks(t *testing.T) {
	r := recordMixed(t, "-f", "ask", "-f", "work", "-e", seekEvent, "--", asker(t), "ask", "5", "work", "220000", "ask", "5")
	mentions(t, r.Stderr, "gouprobe export --format perf")
	expectCalls(t, r.Path, 220_000)
	if got := seeksInPerf(t, r.Path); !slices.Equal(got, oneTo(10)) {
		t.Errorf("perf lists the lseeks %v", got)
	}
}

func TestLostKernelEventsLeavePatchedCallsWhole(t *testing.T) {
	// The ring holds one sample at a time. The first loss is reported after the nap, and the second at the end.
	r := recordMixed(t, "-m", "16K", "-f", "*", "-e", seekEvent, "--", asker(t), "ask", "100", "nap", "20", "ask", "100")
	kept := len(seeksInTheirCalls(t, r.Path, false))
	piped := execute(t, "sh", "-c", `cat "$1" | "$0" script --json -i -`, gouprobePath, r.Path)
	for _, events := range [][]traceEvent{readEvents(t, r.Path), jsonLines[traceEvent](t, piped.Stdout)} {
		lost := lostIn(events)
		if mentions(t, r.Stderr, fmt.Sprintf(" %d lost)", lost)); lost == 0 || kept+lost != 200 {
			t.Errorf("%d lseeks are kept and %d lost", kept, lost)
		}
		returns := only(events, "return", "")
		if i := slices.IndexFunc(returns, func(e traceEvent) bool { return e.Dur == nil }); i >= 0 || len(returns) != 204 {
			t.Errorf("of %d returns, number %d has no duration", len(returns), i)
		}
	}
}

func TestGuestBusyThreadsKeepKernelEventsInOrder(t *testing.T) {
	program := asker(t)
	testenv.Guest(t)
	const asks = 10_000
	for _, pack := range []string{"auto", "always"} {
		r := recordMixed(t, "--pack", pack, "-m", "256K", "--call-graph", "fp", "-f", "ask", "-e", seekEvent, "--", program, "threads", strconv.Itoa(asks/2))
		seeks, table := seeksInTheirCalls(t, r.Path, false), viewed{T: t, path: r.Path}.report("-f", "ask")
		if len(seeks)+int(table.Lost) != asks || table.Functions[0].Calls != asks || table.Functions[0].Untimed != 0 {
			t.Errorf("%d lseeks, and %+v", len(seeks), table)
		}
		if n := strings.Count(perfListing(t, r.Path, "-G", "-F", "event"), seekEvent); n != len(seeks) {
			t.Errorf("perf lists %d lseeks, and gouprobe %d", n, len(seeks))
		}
	}
}

func TestBoundsCutPatchedCallsAndKernelEventsAlike(t *testing.T) {
	const asks = 300
	for _, flag := range []string{"--max-size", "--keep-last"} {
		for _, pack := range []string{"never", "always"} {
			t.Run(flag+" "+pack, func(t *testing.T) {
				r := recordMixed(t, flag, "100K", "--pack", pack, "-f", "ask", "-e", seekEvent, "--", asker(t), "ask", strconv.Itoa(asks))
				seeks, calls := seeksInTheirCalls(t, r.Path, flag == "--keep-last"), callCounts(readEvents(t, r.Path))["ask"]
				if len(seeks) < 5 || len(seeks) == asks || seeks[len(seeks)-1]-seeks[0] != len(seeks)-1 || !slices.Equal(seeksInPerf(t, r.Path), seeks) {
					t.Fatalf("the lseeks are %v", seeks)
				}
				// A block is kept or dropped as a whole.
				if pack == "never" && max(calls-len(seeks), len(seeks)-calls) > 1 {
					t.Errorf("%d calls and %d lseeks are kept", calls, len(seeks))
				}
				if flag == "--keep-last" && seeks[len(seeks)-1] != asks || flag == "--max-size" && (seeks[0] != 1 || sizeOf(t, r.Path) > 100<<10) {
					t.Errorf("%d bytes hold the lseeks %v", sizeOf(t, r.Path), seeks)
				}
			})
		}
	}
}

func TestRoutinesSystemCallsAreLeftOut(t *testing.T) {
	r := recordMixed(t, "-f", "ask", "-e", "syscalls:sys_*_process_vm_readv", "-e", "raw_syscalls:sys_enter", "--", asker(t), "ask", "3", "fork", "3")
	if calls := only(readEvents(t, r.Path), "call", "ask"); len(calls) != 6 || calls[5].Args["text"] != "behind a pointer" {
		t.Fatalf("the calls are %+v", calls)
	}
	var inCalls []string
	for _, e := range nestedEvents(t, r.Path) {
		if e.inside != "" || strings.Contains(e.name, "process_vm") || e.values["id"] == "310" {
			inCalls = append(inCalls, e.name+" "+e.values["id"])
		}
	}
	if !slices.Equal(inCalls, slices.Repeat([]string{"raw_syscalls:sys_enter 8"}, 6)) {
		t.Errorf("want six lseeks (8) and no process_vm_readv (310): %v", inCalls)
	}
}

// expectCrampedHits checks the three hits of crampedSpec.
func expectCrampedHits(t *testing.T, path string) {
	t.Helper()
	var hits []string
	for _, e := range nestedEvents(t, path) {
		hits = append(hits, e.inside+": "+e.values["waited"]+" "+e.values["half"])
	}
	if want := []string{"cramped n=1: 1 ?", "cramped n=2: 2 ?", "cramped n=3: 3 ?"}; !slices.Equal(hits, want) {
		t.Errorf("the hits are %q, want %q", hits, want)
	}
	for _, e := range only(readEvents(t, path), "event", "") {
		if stack := strings.Join(e.funcs(), " "); !strings.HasPrefix(stack, "cramped squeeze main") {
			t.Errorf("a hit has the stack %s", stack)
		}
	}
}

// crampedSpec has a value that a uprobe cannot fetch, and one that is named like a field of the patch engine's samples.
const crampedSpec = "spot=" + crampedLine + " waited=n half"

func TestKernelUprobeStandsInWhereNoJumpFits(t *testing.T) {
	for _, pack := range []string{"never", "always"} {
		r := recordMixed(t, "--pack", pack, "-f", "cramped", "-f", "squeeze", "-e", crampedSpec, "--", asker(t), "squeeze", "3")
		if n := strings.Count(r.Stderr, "uprobe is used"); n != 1 {
			t.Errorf("the user is told %d times:\n%s", n, r.Stderr)
		}
		expectCrampedHits(t, r.Path)
		if calls := only(readEvents(t, r.Path), "call", "cramped"); len(calls) != 3 || fmt.Sprint(calls[2].Args["half"]) != "1.5" {
			t.Errorf("the patched calls are %+v", calls)
		}
		expectMatches(t, perfListing(t, r.Path, "-G"), `:spot:.* waited=3$`)
	}
}

func TestUprobeStandsInForAnObjectThatComesLater(t *testing.T) {
	library := asker(t, "-shared", "-fPIC", "-DLIBRARY")
	for name, args := range map[string][]string{
		"library":                {"-x", "libasker*", "--", asker(t), "load", library},
		"library, kernel events": {"-x", "libasker*", "-e", seekEvent, "--", asker(t), "load", library},
		"program":                {"-x", "aske?", "--", "env", asker(t), "squeeze", "3"},
	} {
		t.Run(name, func(t *testing.T) {
			r := recordMixed(t, append([]string{"-f", "cramped", "-e", crampedSpec}, args...)...)
			expectCrampedHits(t, r.Path)
			if n := strings.Count(perfListing(t, r.Path, "-G", "--show-task-events"), "PERF_RECORD_EXIT"); n != 1 {
				t.Errorf("the program exits %d times", n)
			}
		})
	}
}

func TestKernelKprobesNestInPatchedCalls(t *testing.T) {
	testenv.Kernel(t)
	// A kprobe's string is a fetch that no patch can make.
	args := []string{"--engine=patch", "-f", "main", "-e", "kprobe:vfs_write text=%si:ustring", "--", kernelCallsProgram(t)}
	j, path := startRecord(t, args...)
	o := j.finish()
	if strings.Contains(o.Stderr, "CONFIG_KPROBE_EVENTS") && o.Status == 1 && o.Stdout == "" && !testenv.InGuest() {
		return // this kernel has none
	}
	if events := nestedEvents(t, path); len(events) != 1 || events[0].inside != "main" || events[0].values["text"] != `"awake"` {
		t.Errorf("the events are %+v, after %+v", events, o)
	}
	mentions(t, perfListing(t, path, "-G"), `text="awake"`)
}

func TestEventsOfTheKernelAloneNeedNoPatches(t *testing.T) {
	r := recordMixed(t, "-e", "syscalls:sys_enter_shmat", "-e", seekEvent, "--", asker(t), "ask", "3")
	if events := nestedEvents(t, r.Path); len(events) != 3 || !slices.Equal(seeksInPerf(t, r.Path), oneTo(3)) {
		t.Errorf("the events are %+v", events)
	}
}

func TestPlaceThatNeitherEngineCanTraceIsRefused(t *testing.T) {
	j, _ := startRecord(t, "--engine=patch", "-e", syscallLine, "--", asker(t), "squeeze", "1")
	o := j.finish()
	if mentions(t, o.Stderr, "there is no room for a jump", "a uprobe will not do either", "single-stepped"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
}

func TestWhatNeedsTheKernelIsRefusedWithoutPrivileges(t *testing.T) {
	t.Parallel()
	for spec, causes := range map[string][]string{
		"sched:sched_switch": {"-e sched:sched_switch is a kernel event", "sudo"},
		"kprobe:vfs_write":   {"vfs_write is a kernel event", "sudo"},
		crampedLine:          {"there is no room for a jump", "root could put a uprobe there"},
	} {
		for _, engine := range []string{"patch", "auto"} {
			r := recordByDefault(t, "--engine", engine, "-f", "ask", "-e", spec, "--", asker(t), "ask", "1")
			old, _ := os.ReadFile(r.Path)
			if mentions(t, r.Stderr, causes...); r.Status != 1 || r.Stdout != "" || string(old) != "earlier" {
				t.Errorf("%s, -e %s: %+v, and the old file has %d bytes", engine, spec, r.outcome, len(old))
			}
		}
	}
}

func TestPatchesAloneOpenNothingOfTheKernels(t *testing.T) {
	j, _ := startRecord(t, "--engine=patch", "-f", "work", "--", puppet(t), "call", "1", "say", "ready", "wait")
	j.await("ready")
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", j.Process.Pid))
	if check(t, err); len(descriptors) < 3 {
		t.Fatalf("the recorder has the descriptors %v", descriptors)
	}
	for _, fd := range descriptors {
		if file, _ := os.Readlink(fd); strings.Contains(file, "perf_event") || strings.Contains(file, "tracing") || strings.Contains(file, "uprobe_events") {
			t.Errorf("the recorder has %s open", file)
		}
	}
}

func TestEventsOfTheKernelJoinAnAttachment(t *testing.T) {
	s := startServer(t, liveProgram(t, "server.c"))
	a := attachAsRoot(t, s, "-f", "getppid", "-f", "work", "-x", s.program, "-x", "libc.so*", "-e", "syscalls:sys_enter_getppid")
	s.do("getppid 50")
	events := nestedEvents(t, a.detach(t).Path)
	for _, e := range events {
		if !strings.HasPrefix(e.inside, "getppid") {
			t.Fatalf("%+v", e)
		}
	}
	if len(events) != 50 {
		t.Errorf("%d events", len(events))
	}
	expectRestored(t, s.pid)
	s.endUnharmed()
}
