package e2e_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// This file serves the tests of the patch engine on the programs in testdata/live.

// liveProgram builds one of those programs.
func liveProgram(t testing.TB, source string, flags ...string) string {
	t.Helper()
	compiler := map[string]string{".c": "gcc", ".cc": "g++", ".go": "go"}[filepath.Ext(source)]
	if compiler != "go" {
		flags = append([]string{"-g", "-O2", "-pthread"}, flags...)
	}
	return testenv.Build(t, compiler, "live/"+source, flags...)
}

// signalPeriod returns the microseconds between a timer's signals. At the host's rate, a guest would do nothing else.
func signalPeriod() string {
	if testenv.InGuest() {
		return "5000"
	}
	return "50"
}

// rowsOf returns the table of a recording by function. Nothing may be lost.
func rowsOf(t *testing.T, path string, flags ...string) map[string]viewRow {
	t.Helper()
	table, rows := viewed{T: t, path: path}.report(flags...), map[string]viewRow{}
	if table.Lost != 0 {
		t.Errorf("%d hits are lost", table.Lost)
	}
	for _, row := range table.Functions {
		rows[row.Func] = row
	}
	return rows
}

// ownCount is a program's line about its calls. Those that it only "began" need not have returned.
var ownCount = regexp.MustCompile(`(made|began) (\d+) calls of (\S+)`)

// expectOwnCounts checks that a recording has the calls that its program has told of, and that those which returned
// are timed. An optional function may instead be left out, if the recorder has named it.
func expectOwnCounts(t *testing.T, r recording, told string, optional ...string) {
	t.Helper()
	want, cut := map[string]int{}, map[string]bool{}
	for _, m := range ownCount.FindAllStringSubmatch(told, -1) {
		want[m[3]] += parseJSON[int](t, m[2])
		cut[m[3]] = cut[m[3]] || m[1] == "began"
	}
	if len(want) == 0 {
		t.Fatalf("the program tells of no calls:\n%s", told)
	}
	rows := rowsOf(t, r.Path)
	for function, n := range want {
		got := rows[function]
		if got.Calls == 0 && slices.Contains(optional, function) && strings.Contains(r.Stderr, function+": ") {
			continue
		}
		if got.Calls != n || got.Untimed != 0 && !cut[function] {
			t.Errorf("%s has %d calls, %d of them untimed; want %d. The recorder says:\n%s", function, got.Calls, got.Untimed, n, r.Stderr)
		}
	}
}

// ended reports whether a job's process has exited. It does not wait for it.
func (j *job) ended() bool {
	state := stateOf(j.Process.Pid)
	return state == "" || state == "Z"
}

// needAttaching skips a test where a user may trace only descendants.
func needAttaching(t *testing.T) {
	t.Helper()
	if scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); err == nil && string(scope) != "0\n" {
		testenv.Missing(t, "kernel.yama.ptrace_scope is not 0")
	}
}

// attachment is a recorder of a running process.
type attachment struct {
	*job
	path string
}

// attachPatches starts a recorder, and waits until it has changed the program's code and let go of its threads.
func attachPatches(t *testing.T, pid int, flags ...string) attachment {
	t.Helper()
	needAttaching(t)
	code := programCode(t, pid)
	before := code.read(t, pid)
	j, path := startRecord(t, append([]string{"-p", strconv.Itoa(pid)}, flags...)...)
	eventually(t, "the recorder has attached", func() bool {
		if j.ended() {
			t.Fatalf("the recorder has not attached: %+v", j.finish())
		}
		return !bytes.Equal(code.read(t, pid), before) && !underPtrace(pid)
	})
	return attachment{j, path}
}

// end waits for the recorder, which must succeed.
func (a attachment) end(t *testing.T) recording {
	t.Helper()
	o := a.finish()
	if o.Status != 0 {
		t.Fatalf("the recorder: %+v", o)
	}
	return recording{o, a.path}
}

// detach ends the recording, as Ctrl-C does.
func (a attachment) detach(t *testing.T) recording {
	t.Helper()
	check(t, a.Process.Signal(os.Interrupt))
	return a.end(t)
}

// tracer records a whole run of a program, which must succeed and give the output of an untraced run.
// It returns the recording and the program's standard error.
type tracer func(t *testing.T, flags []string, command ...string) (r recording, told string)

func byLaunching(t *testing.T, flags []string, command ...string) (recording, string) {
	t.Helper()
	r := recordUnharmed(t, flags, command...)
	if r.Status != 0 {
		t.Fatalf("%q fails untraced too: %+v", command, r.outcome)
	}
	return r, r.Stderr
}

// awaitingRecorder makes a fixture wait until its input is closed, so that a recorder can attach first.
func awaitingRecorder(c *exec.Cmd) { c.Env = append(os.Environ(), "AWAIT_RECORDER=1") }

func byAttaching(t *testing.T, flags []string, command ...string) (recording, string) {
	t.Helper()
	target := startJob(t, command, asRecorder(t), awaitingRecorder)
	target.await("waiting")
	a := attachPatches(t, target.Process.Pid, append([]string{"--on-full", "wait"}, flags...)...)
	got := target.finish()
	if want := startJob(t, command, asRecorder(t)).finish(); got.Stdout != want.Stdout || got.Status != 0 || want.Status != 0 {
		t.Fatalf("traced, %q gave %+v\nuntraced: %+v\nThe recorder says:\n%s", command, got, want, a.Complaint.String())
	}
	return a.end(t), got.Stderr
}

// launchedAndAttached runs a test on a command that the recorder starts, and on a process that runs already.
func launchedAndAttached(t *testing.T, test func(t *testing.T, trace tracer)) {
	t.Run("launched", func(t *testing.T) { test(t, byLaunching) })
	t.Run("attached", func(t *testing.T) { test(t, byAttaching) })
}
