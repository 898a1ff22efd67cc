package e2e_test

import (
	"encoding/json"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// These recordings run into a limit: of a ring, of the disk or the pipe, of time or of size.

func TestKernelRecordedPlusLostIsWhatHappened(t *testing.T) {
	checkLossesAddUp(t, "tracefs", "threads 2 500")
}

// checkLossesAddUp overflows a ring twice, with 1,000 calls each time. firstHalf is the puppet's words for the first.
func checkLossesAddUp(t *testing.T, attach, firstHalf string) {
	const calls = 2000
	words := strings.Fields("say ready wait " + firstHalf + " say half wait call 1000 say all wait")
	j, path := startRecord(t, append([]string{"--attach", attach, "-m", "1", "-f", "work", "--", puppet(t)}, words...)...)
	// The second loss has no record after it, so the kernel never reports it.
	whileStopped(t, j, "ready", "half")
	whileStopped(t, j, "half", "all")
	o := j.finish()
	figures := regexp.MustCompile(`wrote (\d+) events .* (\d+) lost`).FindStringSubmatch(strings.ReplaceAll(o.Stderr, ",", ""))
	if figures == nil {
		t.Fatal(o.Stderr)
	}
	recorded, _ := strconv.Atoi(figures[1])
	lost, _ := strconv.Atoi(figures[2])
	events := readEvents(t, path)
	if inFile := lostIn(events); recorded+lost != 2*calls || lost == 0 || inFile != lost {
		t.Errorf("%d recorded and %d lost (%d in the file) of %d", recorded, lost, inFile, 2*calls)
	}
	expectTruePairs(t, events)
}

// whileStopped lets a waiting puppet run from one of its words to another, while its recorder is stopped.
func whileStopped(t *testing.T, j *job, from, to string) {
	t.Helper()
	j.await(from)
	time.Sleep(300 * time.Millisecond)
	check(t, j.Process.Signal(syscall.SIGSTOP))
	_, err := j.Input.Write([]byte("\n"))
	check(t, err)
	j.await(to)
	check(t, j.Process.Signal(syscall.SIGCONT))
}

// expectTruePairs checks that each timed return of work belongs to the call before it.
func expectTruePairs(t *testing.T, events []traceEvent) {
	t.Helper()
	last := map[int]traceEvent{}
	for _, e := range events {
		if e.Type == "call" && e.Func == "work" {
			last[e.TID] = e
		} else if call := last[e.TID]; e.Func == "work" && e.Dur != nil && (call.Args["n"] != e.Ret || *e.Dur+e.Waited != e.Time-call.Time) {
			t.Fatalf("%+v is paired with %+v", e, call)
		}
	}
}

func TestFullDiskEndsTheRecordingAndNotTheTarget(t *testing.T) {
	testenv.Kernel(t) // to mount
	onBothEngines(t, func(t *testing.T) {
		dir := t.TempDir()
		o := execute(t, testenv.Tool(t, "unshare"), "--mount", "sh", "-c",
			`mkdir "$0/small" && mount -t tmpfs -o size=300k tmpfs "$0/small" || exit 99
		"$1" record $3 -o "$0/small/out" --call-graph fp -f work "$2" tick 200 sleep 500 call 30000 sleep 300 total; status=$?
		cp "$0/small/out" "$0/out"; exit $status`, dir, gouprobePath, puppet(t), engineFlag(t))
		mentions(t, o.Stderr, "no space left on device", "can be read")
		if o.Status != 1 || o.Stdout != "total 30200\n" {
			t.Errorf("%+v", o)
		}
		events := readEvents(t, dir+"/out")
		if expectTruePairs(t, events); callCounts(events)["work"] < 200 {
			t.Errorf("only %v", callCounts(events))
		}
	})
}

func TestClosedPipeEndsTheRecordingAndNotTheTarget(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const line = `"$0" record $2 -o - -f work "$1" tick 600 total | head -c 20000 >/dev/null`
		o := startJob(t, []string{"sh", "-c", line, gouprobePath, puppet(t), engineFlag(t)}, asRecorder(t)).finish()
		mentions(t, o.Stderr, "broken pipe", "total 600")
	})
}

func TestDuration(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, path := startRecord(t, "--duration", "1s", "-f", "work", "--", puppet(t), "call", "2", "wait", "call", "5", "total")
		j.await("no longer traced")
		if o := j.finish(); o.Status != 0 || o.Stdout != "total 7\n" {
			t.Errorf("%+v", o)
		}
		expectWork(t, readEvents(t, path), 2)
	})
}

func TestMaxSize(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"--max-size", "200K", "-f", "work"}, puppet(t), "threads", "2", "20000", "total")
		mentions(t, r.Stderr, "ended at --max-size")
		if size := sizeOf(t, r.Path); size > 200<<10 || size < 150<<10 {
			t.Errorf("%d bytes", size)
		}
		events := readEvents(t, r.Path)
		if expectTruePairs(t, events); callCounts(events)["work"] == 0 {
			t.Error("no call of work can be read")
		}
	})
}

// All that waits in the rings when the file gets full is marked as lost, in little room.
func TestMaxSizeWithABacklog(t *testing.T) {
	const calls = 5000
	j, path := startRecord(t, "--max-size", "200K", "--call-graph", "dwarf,32768", "-m", "512M", "-f", "work", "--",
		puppet(t), "say", "ready", "wait", "call", strconv.Itoa(calls), "say", "all", "wait")
	whileStopped(t, j, "ready", "all")
	j.finish()
	events := readEvents(t, path)
	marks := len(only(events, "lost", ""))
	if size := sizeOf(t, path); size > 200<<10 || marks > 2*runtime.NumCPU() || len(events)-marks+lostIn(events) < 2*calls {
		t.Errorf("%d bytes, with %d events, of which %d mark %d lost", size, len(events), marks, lostIn(events))
	}
}

func TestKeepLast(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		j, path := startRecord(t, "--keep-last", "1M", "-f", "work", "--",
			puppet(t), "call", "30000", "sleep", "300", "say", "ready", "wait", "call", "30000")
		j.await("ready")
		serials := func() (numbers []int64) {
			events := readEvents(t, path)
			expectTruePairs(t, events)
			for _, e := range only(events, "call", "work") {
				n, _ := e.Args["n"].(json.Number).Int64()
				if numbers = append(numbers, n); !slices.Contains(e.funcs(), "main") {
					t.Fatalf("stack of %+v", e)
				}
			}
			return numbers
		}
		if early := serials(); len(early) > 0 {
			t.Fatalf("%d calls are written before the signal", len(early))
		}
		check(t, j.Process.Signal(syscall.SIGUSR2))
		eventually(t, "the signal has written the last call", func() bool { return slices.Contains(serials(), 30000) })
		j.finish()
		if all := serials(); all[0] < 10000 || all[len(all)-1] != 60000 || sizeOf(t, path) > 2<<20+100<<10 {
			t.Errorf("calls %d to %d in %d bytes", all[0], all[len(all)-1], sizeOf(t, path))
		}
	})
}
