package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// poll waits until a condition holds, the recorder ends or the time is up. It looks far more often than eventually does.
func poll(recorder *job, limit time.Duration, holds func() bool) {
	for deadline := time.Now().Add(limit); !holds() && time.Now().Before(deadline) && !recorder.ended(); {
		time.Sleep(100 * time.Microsecond)
	}
}

// seized returns whether a process's first thread has a tracer. That is quicker to ask than underPtrace.
func seized(pid int) func() bool {
	return func() bool { return hasTracer(fmt.Sprintf("/proc/%d/status", pid)) }
}

func not(holds func() bool) func() bool { return func() bool { return !holds() } }

// remapped returns whether the number of a recorder's mappings in a process has changed since now.
func remapped(pid int) func() bool {
	count := func() int {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		return strings.Count(string(maps), "/memfd:gouprobe") + strings.Count(string(maps), " r-xp 00000000 00:00 0 ")
	}
	before := count()
	return func() bool { return count() != before }
}

// killer kills recorders at seeded moments.
type killer struct {
	*rand.Rand
	life, stop    time.Duration // how long an undisturbed recorder lives, and holds its process
	kills, inStop int
}

// delay returns a time up to a limit. Short ones are the likeliest.
func (k *killer) delay(limit time.Duration) time.Duration {
	return time.Duration(k.Float64() * k.Float64() * float64(limit))
}

// killAfter kills a recorder soon after a condition begins to hold.
func (k *killer) killAfter(recorder *job, pid int, holds func() bool) {
	poll(recorder, 2*k.life, holds)
	time.Sleep(k.delay(2*k.stop + time.Millisecond))
	k.kill(recorder, pid)
}

func (k *killer) killAnyTime(recorder *job, pid int) {
	time.Sleep(time.Duration(k.Int64N(int64(k.life))))
	k.kill(recorder, pid)
}

func (k *killer) kill(recorder *job, pid int) {
	if k.kills++; seized(pid)() {
		k.inStop++
	}
	_ = recorder.Process.Kill() // it may have ended already
	eventually(recorder.t, "the recorder is dead", recorder.ended)
}

// expectAim checks that a full run has not missed the moments that it is for.
func (k *killer) expectAim(t *testing.T) {
	t.Helper()
	t.Logf("%d of %d recorders held the process when killed; one lives for %v and holds it for %v", k.inStop, k.kills, k.life, k.stop)
	if k.kills >= 100 && k.inStop < k.kills/20 {
		t.Error("too few recorders were killed while they held the process")
	}
}

// timeStop measures how long a recorder holds a process the next time that it does.
func timeStop(recorder *job, pid int, limit time.Duration) time.Duration {
	poll(recorder, limit, seized(pid))
	began := time.Now()
	poll(recorder, limit, not(seized(pid)))
	return time.Since(began)
}

// startDisposable starts a recorder whose output is thrown away, since a guest keeps its files in memory.
func startDisposable(t *testing.T, args ...string) *job {
	t.Helper()
	return startJob(t, append([]string{gouprobePath, "record", engineFlag(t), "-o", os.DevNull}, args...), asRecorder(t))
}

// expectCleanUp checks that the next recorder removes what killed ones have left, and records.
func expectCleanUp(t *testing.T, s *liveServer) {
	t.Helper()
	if o := startDisposable(t, "-p", strconv.Itoa(s.pid), "--duration", "100ms").finish(); o.Status != 0 {
		t.Fatalf("the next recorder: %+v", o)
	}
	expectRestored(t, s.pid)
	r, _ := expectOneAttachment(t, s, "count 1")
	check(t, os.Remove(r.Path))
}

func TestGuestPatchedProgramOutlivesItsRecorder(t *testing.T) {
	usePatches(t)
	app := puppet(t)
	testenv.Guest(t)
	j, _ := startRecord(t, "-m", "1", "--", app, "say", "ready", "wait", "call", "50000", "threads", "2", "5000", "children", "2", "total")
	j.await("ready")
	check(t, j.Process.Kill())
	if o := j.finish(); o.Stdout != "ready\ntotal 60000\n" {
		t.Errorf("%+v", o)
	}
}

// A recorder that dies between stopping a thread and restarting its system call cannot hide the EINTR.
func busyBearingEINTR() []string { return []string{"bear-eintr", "busy " + signalPeriod()} }

func TestGuestStressKilledPatchersLeaveARunningProcessRight(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c")
	alpha, _ := lateLibraries(t)
	testenv.Guest(t)
	needAttaching(t)
	s := startServer(t, program)
	s.do(busyBearingEINTR()...)
	begin := func(flags ...string) *job {
		return startDisposable(t, append([]string{"-p", strconv.Itoa(s.pid)}, flags...)...)
	}

	k, began := &killer{Rand: rand.New(rand.NewPCG(3, 4))}, time.Now()
	whole := begin("--duration", "100ms")
	k.stop = timeStop(whole, s.pid, patience/4)
	attachment{job: whole}.end(t)
	k.life = time.Since(began)

	for run := range repeats(6, 500) {
		// Most recorders meet what the last one has left. A thread that waits for room must notice the death.
		flags := [][]string{nil, {"--on-full", "wait", "-m", "1"}}[k.IntN(2)]
		if run%6 == 5 {
			flags = append(flags, "--duration", "100ms")
		}
		mapped, recorder := remapped(s.pid), begin(flags...)
		if run%6 >= 2 && run%6 <= 4 {
			timeStop(recorder, s.pid, 2*k.life)
			time.Sleep(k.stop)
		}
		switch run % 6 {
		case 0: // injection
			k.killAfter(recorder, s.pid, seized(s.pid))
		case 1:
			k.killAfter(recorder, s.pid, mapped)
		case 2, 3: // removal
			check(t, recorder.Process.Signal(os.Interrupt))
			k.killAfter(recorder, s.pid, seized(s.pid))
		case 4: // a late library
			s.send("load "+alpha, "unload")
			k.killAfter(recorder, s.pid, seized(s.pid))
		case 5:
			k.killAnyTime(recorder, s.pid)
		}
		recorder.finish()
		s.do("count 1", "load "+alpha, "unload")
		if run%25 == 24 {
			expectCleanUp(t, s)
		}
	}
	expectCleanUp(t, s)
	s.endUnharmed()
	k.expectAim(t)
}

func TestGuestStressKilledPatchersLeaveTheirCommandRight(t *testing.T) {
	usePatches(t)
	program := liveProgram(t, "server.c")
	alpha, beta := lateLibraries(t)
	testenv.Guest(t)
	needAttaching(t)
	commands := append([]string{"call 100", "load " + alpha, "fork 5", "threads 2", "unload", "exec", "load " + beta}, busyBearingEINTR()...)
	commands = append(commands, "count 1")
	before := strings.TrimSuffix(untracedServer(t, program, commands).Stdout, "ended\n")

	// begin returns as soon as the recorder's child has become the program, which from then on must run to its end.
	begin := func() *liveServer {
		s := &liveServer{job: startDisposable(t, "--", program), program: program}
		s.send(commands...)
		poll(s.job, patience/4, func() bool { s.pid = childRunning(s.Process.Pid, program); return s.pid != 0 })
		if s.pid == 0 {
			t.Fatalf("the command has not started: %+v", s.finish())
		}
		return s
	}
	k, whole := &killer{Rand: rand.New(rand.NewPCG(5, 6))}, begin()
	began := time.Now()
	k.stop = timeStop(whole.job, whole.pid, time.Second)
	whole.answers()
	k.life = time.Since(began)
	whole.endUnharmed()

	// The recorder holds the process soon after each of these outputs: at the start, a dlopen, a dlclose and the exec.
	marks := []string{"", "", "call\n", "threads\n", "unload\n", "unload\nstarted\n"}
	for run := range repeats(4, 500) {
		s, mark := begin(), marks[k.IntN(len(marks))]
		if run%4 == 3 {
			k.killAnyTime(s.job, s.pid)
		} else {
			poll(s.job, 2*k.life, func() bool { return strings.Contains(s.Out.String(), mark) })
			k.killAfter(s.job, s.pid, seized(s.pid))
		}
		s.answers()
		want := before + "ended\n"
		if run%10 == 3 {
			expectCleanUp(t, s)
			want = before + "count\nended\n"
		}
		// The status is the recorder's. The last line shows that the command has reached its end.
		if got := s.finish(); got.Stdout != want {
			t.Fatalf("run %d: %+v\nuntraced:\n%s", run, got, want)
		}
	}
	k.expectAim(t)
}

// childRunning returns the child of a process that runs a program, or 0.
func childRunning(pid int, program string) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if path, _ := os.Readlink("/proc/" + child + "/exe"); path == program {
				pid, _ = strconv.Atoi(child)
				return pid
			}
		}
	}
	return 0
}
