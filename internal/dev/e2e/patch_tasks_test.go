package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// expectOwnIDs checks a recording of testdata/live/tasks.c, whose tasks pass their ids to who. It returns those calls.
func expectOwnIDs(t *testing.T, r recording, told string) []traceEvent {
	t.Helper()
	if _, reason, found := strings.Cut(told, "unsupported: "); found {
		testenv.Missing(t, "the program says: %s", reason)
	}
	expectOwnCounts(t, r, told)
	events := readEvents(t, r.Path, "-f", "who")
	for _, e := range events {
		if e.Type == "call" && fmt.Sprint(e.Args["pid"], " ", e.Args["tid"]) != fmt.Sprint(e.PID, " ", e.TID) ||
			e.Type == "return" && fmt.Sprint(e.Ret) != fmt.Sprint(e.TID) {
			t.Fatalf("another task's ids: %+v", e)
		}
	}
	return only(events, "call", "who")
}

func expectTaskModes(t *testing.T, trace tracer, program, modes string) {
	for mode := range strings.FieldsSeq(modes) {
		t.Run(mode, func(t *testing.T) {
			r, told := trace(t, nil, program, mode)
			expectOwnIDs(t, r, told)
		})
	}
}

func TestPatchedTasksHaveTheirOwnIDs(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		expectTaskModes(t, trace, liveProgram(t, "tasks.c"), "fork vfork posix_spawn library-clone inline-clone exec-from-thread namespace")
	})
	// Here the C library's functions are traced too, and run on both sides of each clone.
	t.Run("static", func(t *testing.T) {
		expectTaskModes(t, byLaunching, liveProgram(t, "tasks.c", "-static"), "fork vfork posix_spawn library-clone")
	})
}

func TestKernelPatchesTellRawClonesApart(t *testing.T) {
	usePatches(t)
	expectTaskModes(t, byLaunching, liveProgram(t, "tasks.c"), "inline-clone")
}

func TestShortThreadsTakeBoundedMemory(t *testing.T) {
	usePatches(t)
	r, told := byLaunching(t, []string{"--call-graph", "none"}, liveProgram(t, "tasks.c"), "short-threads")
	if calls := expectOwnIDs(t, r, told); len(calls) != 1+20_000 {
		t.Errorf("%d calls", len(calls))
	}
	// One page for each thread would be 80 MB.
	if kB := figures(t, told, `at most (\d+) kB of shared memory`)[0]; kB > 40<<10 {
		t.Errorf("RssShmem has reached %d kB", kB)
	}
}

// In a PID namespace of their own, the program can choose its next id, and the recorder sees the same one.
func TestPatchesBearReusedIDsAndStacks(t *testing.T) {
	usePatches(t)
	program, path := liveProgram(t, "tasks.c"), openDir(t)+"/perf.data"
	inNamespace := func(argv ...string) outcome {
		unshare := []string{testenv.Tool(t, "unshare"), "--map-root-user", "--pid", "--kill-child", "--mount-proc", "sh", "-c", `"$@"; exit $?`, "sh"}
		return startJob(t, append(unshare, argv...), asRecorder(t)).finish()
	}
	want := inNamespace(program, "reuse")
	if strings.HasPrefix(want.Stderr, "unshare:") || strings.Contains(want.Stderr, "Permission denied") {
		testenv.Missing(t, "the program cannot run in a namespace: %s", want.Stderr)
	}
	got := inNamespace(gouprobePath, "record", engineFlag(t), "-o", path, "--", program, "reuse")
	if got.Stdout != want.Stdout || got.Status != 0 {
		t.Fatalf("traced: %+v\nuntraced: %+v", got, want)
	}
	expectOwnIDs(t, recording{got, path}, got.Stderr)
	// Each thread ends with this call open, which must not become the next one's caller.
	calls := only(readEvents(t, path, "-f", "last_call"), "call", "")
	for _, e := range calls {
		if e.Depth != 0 {
			t.Fatalf("%+v", e)
		}
	}
	if len(calls) != 40 {
		t.Errorf("%d of 40 threads", len(calls))
	}
}

// pthread_exit loads libgcc_s. The other thread's exec kills the main one while that is being patched, and takes over its id.
func TestExecWhileTheMainThreadWaitsForItsLibrary(t *testing.T) {
	usePatches(t)
	app := puppet(t, "-DLATE")
	for _, ms := range []string{"0", "0", "1", "1", "2", "3", "5", "8", "12", "20"} {
		r := record(t, "-x", app, "-x", "libgcc_s*", "--", app, "call", "1", "abdicate", "sleep", ms, "exec", app, "call", "4")
		if work := callCounts(readEvents(t, r.Path, "-G"))["work"]; work != 5 || r.Status != 0 || strings.Contains(r.Stderr, "not traced") || strings.Contains(r.Stderr, "ends early") {
			t.Errorf("after %s ms: %d calls, and %+v", ms, work, r.outcome)
		}
	}
}
