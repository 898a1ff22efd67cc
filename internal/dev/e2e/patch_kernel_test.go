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

// These tests record with patches and, as root, with the kernel's events and uprobes beside them.

const (
	askerSource = "mixed/asker.c"
	seekEvent   = "syscalls:sys_enter_lseek"
	// crampedLine has no room for a jump, and takes a uprobe. syscallLine can have neither.
	crampedLine, syscallLine = "asker.c:36", "asker.c:37"
)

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

// seeksInTheirCalls checks that each lseek is directly inside the call of ask that has its number, and returns the numbers.
// With headless, a thread's first ones may be in no call.
func seeksInTheirCalls(t *testing.T, events []traceEvent, headless bool) (numbers []int) {
	t.Helper()
	open, called := map[int]traceEvent{}, map[int]bool{}
	for _, e := range events {
		switch {
		case e.Func == "ask" && e.Type == "call":
			open[e.TID], called[e.TID] = e, true
		case e.Func == "ask" && e.Type == "return":
			delete(open, e.TID)
		case e.Event == seekEvent:
			n := fmt.Sprint(e.Args["offset"])
			call, inCall := open[e.TID]
			if (called[e.TID] || !headless) && (!inCall || fmt.Sprint(call.Args["n"]) != n || e.Depth != call.Depth+1) {
				t.Fatalf("%+v is inside %+v", e, call)
			}
			numbers = append(numbers, viewJSON[int](t, n))
		}
	}
	slices.Sort(numbers)
	return numbers
}

func oneTo(last int) (numbers []int) {
	for n := range last {
		numbers = append(numbers, n+1)
	}
	return numbers
}

// perfListing returns what stock perf lists in a file, about which it must have no complaint.
func perfListing(t *testing.T, path string, flags ...string) string {
	t.Helper()
	o := execute(t, append([]string{"sh", "-c", `file=$0; if [ "${file##*.}" = pipe ]; then exec perf script -i - "$@" <"$file"; fi; exec perf script -i "$file" "$@"`, path}, flags...)...)
	if o.Status != 0 || o.Stderr != "" {
		t.Fatalf("perf script: status %d\n%s", o.Status, o.Stderr)
	}
	return o.Stdout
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
	if mentions(t, r.Stderr, " 0 lost"); r.Stdout != "asked 20\n" || !slices.Equal(seeksInTheirCalls(t, events, false), oneTo(20)) {
		t.Errorf("after %q: %v", r.Stdout, specHits(events))
	}
	slept := false
	for _, e := range events {
		stack := strings.Join(e.funcs(), " ")
		if e.Event == seekEvent && (!strings.Contains(stack, "lseek") || !strings.Contains(stack, " ask asks ") || e.StackTruncated) {
			t.Errorf("an lseek has the stack %s", stack)
		}
		slept = slept || e.Event == "sched:sched_switch" && e.Depth == 2 && strings.Contains(stack, "do_nanosleep") && strings.Contains(stack, " nap main ")
	}
	if !slept {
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
				"gouprobe":            seeksInTheirCalls(t, readEvents(t, path), false),
				"perf":                seeksInPerf(t, path),
				"gouprobe, in a pipe": seeksInTheirCalls(t, jsonLines[traceEvent](t, execute(t, "sh", "-c", `cat "$1" | "$0" script --json -i -`, gouprobePath, path).Stdout), false),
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

func TestKernelEventsSurviveTheChangeToBlocks(t *testing.T) {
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
	piped := execute(t, "sh", "-c", `cat "$1" | "$0" script --json -i -`, gouprobePath, r.Path)
	for _, events := range [][]traceEvent{readEvents(t, r.Path), jsonLines[traceEvent](t, piped.Stdout)} {
		kept, lost := len(seeksInTheirCalls(t, events, false)), lostIn(events)
		if mentions(t, r.Stderr, fmt.Sprintf(" %d lost)", lost)); lost == 0 || kept+lost != 200 {
			t.Errorf("%d lseeks are kept and %d lost", kept, lost)
		}
		returns := only(events, "return", "")
		if i := slices.IndexFunc(returns, func(e traceEvent) bool { return e.Dur == nil }); i >= 0 || len(returns) != 204 {
			t.Errorf("of %d returns, number %d has no duration", len(returns), i)
		}
	}
}

func TestBoundsCutPatchedCallsAndKernelEventsAlike(t *testing.T) {
	const asks = 300
	for _, flag := range []string{"--max-size", "--keep-last"} {
		for _, pack := range []string{"never", "always"} {
			t.Run(flag+" "+pack, func(t *testing.T) {
				r := recordMixed(t, flag, "100K", "--pack", pack, "-f", "ask", "-e", seekEvent, "--", asker(t), "ask", strconv.Itoa(asks))
				events := readEvents(t, r.Path)
				seeks, calls := seeksInTheirCalls(t, events, flag == "--keep-last"), callCounts(events)["ask"]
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
	events := readEvents(t, r.Path)
	var inCalls []string
	for _, e := range events {
		if e.Type == "call" && e.Args["text"] != "behind a pointer" {
			t.Errorf("a call has %v", e.Args)
		}
		if strings.Contains(e.Event, "syscalls:") && (e.Depth > 0 || strings.Contains(e.Event, "process_vm") || fmt.Sprint(e.Args["id"]) == "310") {
			inCalls = append(inCalls, fmt.Sprint(e.Args["id"]))
		}
	}
	if !slices.Equal(inCalls, slices.Repeat([]string{"8"}, 6)) {
		t.Errorf("want six lseeks (8) and no process_vm_readv (310): %v", inCalls)
	}
}

// crampedHits returns the values of each hit of crampedLine, which must be inside a call of cramped.
func crampedHits(t *testing.T, events []traceEvent) (hits []string) {
	t.Helper()
	for i, e := range events {
		if !strings.HasSuffix(e.Event, ":spot") {
			continue
		}
		if call := events[max(i-1, 0)]; call.Type != "call" || call.Func != "cramped" || e.Depth != call.Depth+1 ||
			!strings.HasPrefix(strings.Join(e.funcs(), " "), "cramped squeeze main") {
			t.Errorf("%+v follows %+v", e, call)
		}
		hits = append(hits, fmt.Sprint(e.Args["waited"], " ", e.Args["half"]))
	}
	return hits
}

// crampedSpec has a value that a uprobe cannot fetch, and one that is named like a field of the patch engine's samples.
const crampedSpec = "spot=" + crampedLine + " waited=n half"

func TestKernelUprobeStandsInWhereNoJumpFits(t *testing.T) {
	for _, pack := range []string{"never", "always"} {
		r := recordMixed(t, "--pack", pack, "-f", "cramped", "-f", "squeeze", "-e", crampedSpec, "--", asker(t), "squeeze", "3")
		if n := strings.Count(r.Stderr, "uprobe is used"); n != 1 {
			t.Errorf("the user is told %d times:\n%s", n, r.Stderr)
		}
		events := readEvents(t, r.Path)
		if got := crampedHits(t, events); !slices.Equal(got, []string{"1 <nil>", "2 <nil>", "3 <nil>"}) {
			t.Errorf("the hits are %q", got)
		}
		if calls := only(events, "call", "cramped"); len(calls) != 3 || fmt.Sprint(calls[2].Args["half"]) != "1.5" {
			t.Errorf("the patched calls are %+v", calls)
		}
		viewMatches(t, gouprobe(t, "script", "-G", "-i", r.Path), `:spot:.* waited=3 half=\?`)
		viewMatches(t, perfListing(t, r.Path, "-G"), `:spot:.* waited=0x3$`)
	}
}

func TestUprobeStandsInForALibraryThatIsLoadedLater(t *testing.T) {
	library := asker(t, "-shared", "-fPIC", "-DLIBRARY")
	r := recordMixed(t, "-x", "libasker*", "-f", "cramped", "-e", crampedSpec, "--", asker(t), "load", library)
	if got := crampedHits(t, readEvents(t, r.Path)); len(got) != 3 {
		t.Errorf("the hits are %q, after:\n%s", got, r.Stderr)
	}
	if n := strings.Count(perfListing(t, r.Path, "-G", "--show-task-events"), "PERF_RECORD_EXIT"); n != 1 {
		t.Errorf("the program exits %d times", n)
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
