// Package e2e_test runs the gouprobe binary on real programs, against the real kernel.
//
// Tests whose names begin with TestKernel also run on other kernels, in a
// virtual machine that has their fixtures, busybox and perf, but no compiler.
// Those that begin with TestGuest could harm a kernel, and run only there.
//
// A test records with uprobes, unless it calls onBothEngines or usePatches.
package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// gouprobePath is the binary under test.
var gouprobePath = os.Getenv("GOUPROBE_TEST_BINARY")

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	if gouprobePath != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "gouprobe-bin")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		gouprobePath = filepath.Join(dir, "gouprobe")
		build := exec.Command("go", "build", "-o", gouprobePath, testenv.Root()+"/cmd/gouprobe")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = errors.Join(os.Chmod(dir, 0o755), build.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build gouprobe:", err)
		return 1
	}
	return m.Run()
}

// patience is how long anything may take before it counts as hung.
var patience = time.Duration(repeats(4, 120)) * time.Minute

// outcome is what a program did. Status is 128+N for signal N.
type outcome struct {
	Stdout, Stderr string
	Status         int
}

// liveText is output that can be read while it is written.
type liveText struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *liveText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *liveText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// job is a program that runs in the background, at the longest until the test ends.
type job struct {
	*exec.Cmd
	t              testing.TB
	Input          io.WriteCloser
	Out, Complaint liveText // standard output and standard error
	wait           func() error
}

// startJob starts a program. Each adjust may change the command first.
func startJob(t testing.TB, argv []string, adjust ...func(*exec.Cmd)) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	j := &job{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t}
	j.Stdout, j.Stderr, j.WaitDelay = &j.Out, &j.Complaint, 10*time.Second
	// Not even a test that fails may kill a recorder, unless that ignores the request to end.
	j.Cancel = func() error { return j.Process.Signal(syscall.SIGTERM) }
	// A session of its own keeps the developer's terminal out of the test.
	j.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	for _, f := range adjust {
		f(j.Cmd)
	}
	var err error
	if j.Stdin == nil {
		j.Input, err = j.StdinPipe()
	}
	if err = errors.Join(err, j.Start()); err != nil {
		cancel()
		t.Fatalf("%v: %v", j.Cmd, err)
	}
	j.wait = sync.OnceValue(j.Wait)
	t.Cleanup(func() {
		cancel()
		_ = j.wait()
	})
	return j
}

// finish closes the job's input and waits for it.
func (j *job) finish() outcome {
	if j.Input != nil {
		_ = j.Input.Close()
	}
	_ = j.wait()
	status := j.ProcessState.ExitCode()
	if ws := j.ProcessState.Sys().(syscall.WaitStatus); ws.Signaled() {
		status = 128 + int(ws.Signal())
	}
	return outcome{j.Out.String(), j.Complaint.String(), status}
}

// await waits until the job has printed some text, on either stream.
func (j *job) await(text string) {
	j.t.Helper()
	printed := func() string { return j.Out.String() + j.Complaint.String() }
	for deadline := time.Now().Add(patience / 4); !strings.Contains(printed(), text); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			j.t.Fatalf("%v never printed %q, only:\n%s", j.Cmd, text, printed())
		}
	}
}

// execute runs a program to its end, whatever its status.
func execute(t testing.TB, argv ...string) outcome {
	t.Helper()
	return startJob(t, argv).finish()
}

// tryGouprobe runs gouprobe, whatever its status.
func tryGouprobe(t testing.TB, args ...string) outcome {
	t.Helper()
	return execute(t, append([]string{gouprobePath}, args...)...)
}

// gouprobe runs gouprobe, which must succeed, and returns its standard output.
func gouprobe(t testing.TB, args ...string) string {
	t.Helper()
	o := tryGouprobe(t, args...)
	if o.Status != 0 {
		t.Fatalf("gouprobe %q: status %d\n%s", args, o.Status, o.Stderr)
	}
	return o.Stdout
}

// recording is a finished run of "gouprobe record".
type recording struct {
	outcome
	Path string
}

// startRecord starts "gouprobe record" with the test's engine and the arguments, and returns it and its file.
func startRecord(t testing.TB, args ...string) (*job, string) {
	t.Helper()
	if !patched(t) {
		testenv.Kernel(t)
	}
	path := filepath.Join(openDir(t), "perf.data")
	return startJob(t, append([]string{gouprobePath, "record", engineFlag(t), "-o", path}, args...), asRecorder(t)), path
}

// record runs "gouprobe record" with the arguments. It must write its file; the status is the caller's to check.
func record(t testing.TB, args ...string) recording {
	t.Helper()
	j, path := startRecord(t, args...)
	o := j.finish()
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("gouprobe record %q: status %d and no file\n%s", args, o.Status, o.Stderr)
	}
	check(t, os.Chown(path, os.Geteuid(), -1)) // perf refuses another user's file
	return recording{o, path}
}

// recordUnharmed records a command, which must be traced and still give the output and the status of an untraced run.
func recordUnharmed(t testing.TB, flags []string, command ...string) recording {
	t.Helper()
	r := record(t, slices.Concat(flags, []string{"--"}, command)...)
	if want := startJob(t, command, asRecorder(t)).finish(); r.Stdout != want.Stdout || r.Status != want.Status {
		t.Fatalf("traced, %q gave status %d and\n%s\nuntraced, status %d and\n%s\nstderr:\n%s",
			command, r.Status, r.Stdout, want.Status, want.Stdout, r.Stderr)
	}
	if strings.Contains(r.Stderr, "wrote 0 events") {
		t.Fatalf("nothing of %q was traced:\n%s", command, r.Stderr)
	}
	return r
}

// traceEvent is a line of "gouprobe script --json". Numbers in Args and Ret are json.Number.
type traceEvent struct {
	Type, Comm, Event, Func, Symbol, Object, End string

	Time, Count, Waited         uint64
	PID, TID, CPU, Depth, Track int
	Inherited                   bool
	Args                        map[string]any
	Ret                         any
	ArgsPretty                  map[string]any `json:"args_pretty"`
	RetPretty                   any            `json:"ret_pretty"`
	Dur                         *uint64
	Stack                       []traceFrame
	StackTruncated              bool `json:"stack_truncated"`
}

type traceFrame struct {
	Func, Object, Addr, File string
	Line                     int
	Inlined                  bool
}

// funcs returns the names on the event's stack, innermost first.
func (e traceEvent) funcs() []string {
	var names []string
	for _, f := range e.Stack {
		names = append(names, f.Func)
	}
	return names
}

// readEvents returns a recording's events. The flags go to "gouprobe script".
func readEvents(t testing.TB, path string, flags ...string) []traceEvent {
	t.Helper()
	return jsonLines[traceEvent](t, gouprobe(t, append([]string{"script", "--json", "-i", path}, flags...)...))
}

func jsonLines[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	lines := json.NewDecoder(strings.NewReader(text))
	for lines.UseNumber(); lines.More(); {
		var value T
		if err := lines.Decode(&value); err != nil {
			t.Fatalf("line %d: %v", len(values)+1, err)
		}
		values = append(values, value)
	}
	return values
}

// only returns the events of one type and, unless it is "", one function.
func only(events []traceEvent, kind, function string) []traceEvent {
	return slices.DeleteFunc(slices.Clone(events), func(e traceEvent) bool {
		return e.Type != kind || function != "" && e.Func != function
	})
}

// callCounts returns how often each function was called.
func callCounts(events []traceEvent) map[string]int {
	counts := map[string]int{}
	for _, e := range only(events, "call", "") {
		counts[e.Func]++
	}
	return counts
}

func (j *job) awaitMatch(pattern string) {
	j.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	eventually(j.t, "the output has "+pattern, func() bool { return wanted.MatchString(j.Out.String()) })
}

func (j *job) typeIn(text string) {
	j.t.Helper()
	_, err := io.WriteString(j.Input, text)
	check(j.t, err)
}

func expectQuiet(t *testing.T, r recording) {
	t.Helper()
	if strings.Contains(r.Stderr, "warning") {
		t.Errorf("needless warning:\n%s", r.Stderr)
	}
}

func lostIn(events []traceEvent) (lost int) {
	for _, e := range only(events, "lost", "") {
		lost += int(e.Count)
	}
	return lost
}
