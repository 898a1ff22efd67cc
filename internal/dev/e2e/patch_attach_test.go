package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// busyServer starts a server with spinning and blocked threads, a fast timer, and short threads and children.
func busyServer(t *testing.T) *liveServer {
	t.Helper()
	s := startServer(t, liveProgram(t, "server.c"))
	s.do("busy " + signalPeriod())
	return s
}

// expectOneAttachment attaches to a server, compares the calls of some commands with the recording, and detaches.
func expectOneAttachment(t *testing.T, s *liveServer, commands ...string) (r recording, told string) {
	t.Helper()
	a := attachPatches(t, s.pid, "--on-full", "wait")
	told = s.do(commands...)
	r = a.detach(t)
	expectRestored(t, s.pid)
	expectOwnCounts(t, r, told)
	return r, told
}

func TestKernelPatchesAttachToABusyProcess(t *testing.T) {
	usePatches(t)
	s := busyServer(t)
	r, told := expectOneAttachment(t, s, "count 1000", "fork 5", "fork 0")
	if !regexp.MustCompile(`stopped for at most [0-9.]+ ms`).MatchString(r.Stderr) || !strings.Contains(r.Stderr, " 0 lost") {
		t.Errorf("the summary:\n%s", r.Stderr)
	}
	// The second child has made no call of work.
	for _, child := range figures(t, told, `child (\d+)`) {
		expectRestored(t, child)
	}
	s.do("count 1000")
	s.endUnharmed()
}

func TestAttachedPatchesCountMillionsOfCalls(t *testing.T) {
	usePatches(t)
	s := busyServer(t)
	expectOneAttachment(t, s, "count 2000000")
	s.endUnharmed()
}

func TestRepeatedAttachmentsLeaveNothing(t *testing.T) {
	usePatches(t)
	s := busyServer(t)
	s.do("count 1") // the server has now made all its own mappings
	before := mappingsOf(t, s.pid)
	for range 20 {
		expectOneAttachment(t, s, "count 1")
	}
	// A thread's stack and its guard may be there or not.
	if after := mappingsOf(t, s.pid); len(after) > len(before)+2 {
		t.Errorf("the mappings were\n%x\nand are\n%x", before, after)
	}
	s.endUnharmed()
}

func TestAttachmentForADurationRestoresLibc(t *testing.T) {
	usePatches(t)
	needAttaching(t)
	s := busyServer(t)
	r := record(t, "-p", strconv.Itoa(s.pid), "--on-full", "wait", "--duration", "100ms", "-x", s.program, "-x", "libc.so*")
	expectRestored(t, s.pid)
	if rows := rowsOf(t, r.Path); r.Status != 0 || rows["last_byte"].Calls == 0 || rows["usleep"].Calls == 0 {
		t.Errorf("%+v\n%s", r.outcome, spellCalls(rows))
	}
	s.do("count 1000")
	s.endUnharmed()
}

func TestAttachmentLeavesAnIdleProcessAsItWas(t *testing.T) {
	usePatches(t)
	s := startServer(t, liveProgram(t, "server.c"))
	state := func() string {
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.pid))
		check(t, err)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
		check(t, err)
		kept := regexp.MustCompile(`(?m)^(Threads|Sig(Pnd|Blk|Ign|Cgt)|ShdPnd):.*`).FindAllString(string(status), -1)
		return fmt.Sprintf("%v\n%q\n%x", descriptors, kept, mappingsOf(t, s.pid))
	}
	s.do("call 1")
	before := state()
	expectOneAttachment(t, s, "call 1000")
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	s.endUnharmed()
}

// stopRecorder stops a recorder that has let go of its process, and returns what continues it.
func stopRecorder(t *testing.T, s tracedServer) (resume func()) {
	t.Helper()
	eventually(t, "the recorder lets go of the process", func() bool { return !underPtrace(s.pid) })
	check(t, s.recorder.Process.Signal(syscall.SIGSTOP))
	resume = func() { _ = s.recorder.Process.Signal(syscall.SIGCONT) }
	t.Cleanup(resume)
	eventually(t, "the recorder stops", func() bool { return stateOf(s.recorder.Process.Pid) == "T" })
	return resume
}

func TestFullRingDropsAndCounts(t *testing.T) {
	usePatches(t)
	program, flags := liveProgram(t, "server.c"), []string{"-f", "work", "-m", "64K"}
	run := func(t *testing.T, s tracedServer) {
		const calls = 100 + 2*100_000 + 3*5 + 50_000
		s.do("call 100")
		resume := stopRecorder(t, s)
		s.do("call 100000", "threads 3", "fork 50000")
		resume()
		// No record follows the last of these losses.
		resume = stopRecorder(t, s)
		s.do("call 100000")
		resume()
		r, _ := s.end(t)
		recorded, lost := figures(t, r.Stderr, `wrote (\d+) events`)[0], figures(t, r.Stderr, `(\d+) lost\)`)[0]
		if inFile := (viewed{T: t, path: r.Path}).report().Lost; recorded+lost != 2*calls || lost == 0 || recorded < 200 || int(inFile) != lost {
			t.Errorf("%d hits recorded and %d lost (%d in the file) of %d", recorded, lost, inFile, 2*calls)
		}
		last := map[int]traceEvent{}
		for _, e := range readEvents(t, r.Path) {
			if call := last[e.TID]; e.Type == "call" {
				last[e.TID] = e
			} else if e.Dur != nil && fmt.Sprint(e.Ret) != fmt.Sprint(3*parseJSON[int](t, fmt.Sprint(call.Args["n"]))) {
				t.Fatalf("%+v is paired with %+v", e, call)
			}
		}
	}
	t.Run("attached", func(t *testing.T) {
		s := startServer(t, program)
		run(t, tracedServer{s, attachPatches(t, s.pid, flags...)})
	})
	t.Run("launched", func(t *testing.T) { run(t, launchServer(t, program, append(flags, "--on-full", "drop")...)) })
}

func TestFullRingWaitsForAStoppedRecorder(t *testing.T) {
	usePatches(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		s := trace(t, liveProgram(t, "server.c"), "-m", "64K")
		resume := stopRecorder(t, s)
		s.send("call 100000")
		if time.Sleep(300 * time.Millisecond); s.idle() {
			t.Error("the server has not waited")
		}
		resume()
		s.expectServed(t, "call 1")
	})
}

func TestKernelPatchedSignalsAndThreadsNeedNoRecorder(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c")
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		s := trace(t, program)
		resume := stopRecorder(t, s)
		s.do("signals 200", "threads 10", "fork 5")
		resume()
		s.expectServed(t, "call 1")
	})
}

func TestAttachedPatchesFollowDlopenAndExec(t *testing.T) {
	usePatches(t)
	alpha, beta := lateLibraries(t)
	s := busyServer(t)
	// The last library is still there when the recorder detaches.
	expectOneAttachment(t, s, "load "+alpha, "count 1000", "unload", "exec", "call 7", "busy "+signalPeriod(), "load "+beta, "count 1000")
	s.do("unload", "load "+alpha, "exec", "call 1")
	s.endUnharmed()
}

// expectRefusal checks that a recorder does not attach, and names the cause.
func expectRefusal(t *testing.T, pid int, cause string) {
	t.Helper()
	needAttaching(t)
	j, _ := startRecord(t, "-p", strconv.Itoa(pid), "--duration", "100ms")
	if o := j.finish(); o.Status != 1 || !strings.Contains(o.Stderr, cause) {
		t.Errorf("want status 1 and %q: %+v", cause, o)
	}
}

func TestSecondRecorderIsRefused(t *testing.T) {
	usePatches(t)
	onBothServers(t, func(t *testing.T, trace serverTracer) {
		s := trace(t, liveProgram(t, "server.c"))
		s.do("call 10")
		expectRefusal(t, s.pid, "another gouprobe")
		resume := stopRecorder(t, s) // a stopped recorder is not a dead one
		expectRefusal(t, s.pid, "another gouprobe")
		resume()
		s.expectServed(t, "call 10", "threads 2")
	})
}

func TestProcessUnderADebuggerIsNotPatched(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c")
	s := greet(t, startJob(t, []string{testenv.Tool(t, "gdb"), "-nx", "-batch", "-ex", "run", program}, asRecorder(t)), program)
	before := fmt.Sprint(changesIn(t, s.pid)) // gdb has a breakpoint in the loader
	expectRefusal(t, s.pid, "debugger")
	if after := fmt.Sprint(changesIn(t, s.pid)); after != before {
		t.Errorf("the changes were %s and are %s", before, after)
	}
	s.do("call 10")
	mentions(t, s.finish().Stdout, "call\nended\n", "exited normally")
}

func TestAttachedMarkerIsSwitchedOnAndOff(t *testing.T) {
	usePatches(t)
	s := startServer(t, liveProgram(t, "server.c"))
	a := attachPatches(t, s.pid, "-e", "sdt_server:asked")
	mentions(t, s.do("mark 41", "mark 42"), "semaphore 1")
	r := a.detach(t)
	mentions(t, s.do("mark 43"), "semaphore 0")
	if events := readEvents(t, r.Path); len(events) != 2 || fmt.Sprint(events[0].Args, events[1].Args) != "map[arg1:41] map[arg1:42]" {
		t.Errorf("%+v", events)
	}
	expectRestored(t, s.pid)
	s.endUnharmed()
}
