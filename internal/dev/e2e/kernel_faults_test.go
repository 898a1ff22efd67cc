package e2e_test

// Each test here provokes a fault of the kernel that docs/safety.md describes.
// Beyond what they assert, .ci/kernels fails them on any fault in the kernel's log.

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// restless builds the program that makes three nested calls again and again.
func restless(t testing.TB) string {
	t.Helper()
	return testenv.Build(t, "gcc", "kernel/restless.c", "-g", "-O0")
}

// awaitPID returns the id that a job's restless program prints, and kills that program when the test ends.
func awaitPID(t *testing.T, j *job) string {
	t.Helper()
	printed := regexp.MustCompile(`pid (\d+)\.`)
	eventually(t, "the program runs", func() bool { return printed.MatchString(j.Out.String()) })
	text := printed.FindStringSubmatch(j.Out.String())[1]
	pid, _ := strconv.Atoi(text)
	process, err := os.FindProcess(pid)
	check(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	return text
}

// mountTracefs returns the path of a mount that lasts for the test. perf finds it too.
func mountTracefs(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	check(t, syscall.Mount("tracefs", dir, "tracefs", 0, ""))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

// attachTo starts a recorder of a running process, and returns it with its group's token and its file.
func attachTo(t *testing.T, pid string, flags ...string) (j *job, token, path string) {
	t.Helper()
	j, path = startRecord(t, append(flags, "-p", pid)...)
	j.await("Ctrl-C ends")
	return j, groupOf(t, j.Process.Pid), path
}

func interrupt(t *testing.T, j *job) outcome {
	t.Helper()
	check(t, j.Process.Signal(syscall.SIGINT))
	return j.finish()
}

// holdByPerf starts a perf that records a recorder's events too, and waits until it has opened them.
func holdByPerf(t *testing.T, token, pid string) (perf *job, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "perf.data")
	perf = startJob(t, []string{"perf", "record", "-N", "-B", "--no-bpf-event", "-o", path, "-e", "*" + token + "*:*", "-p", pid})
	eventually(t, "perf has opened the events", func() bool {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", perf.Process.Pid))
		return strings.Contains(string(maps), "[perf_event]")
	})
	return perf, path
}

// A pending uretprobe holds a lock that closing an event waits for, and each new one in its thread prolongs that.
func TestGuestRecordingEndsWhileItsTargetRunsOn(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	for _, c := range []struct{ returns, mode string }{{"auto", "sleep"}, {"auto", "spin"}, {"uretprobe", "sleep"}} {
		t.Run(c.returns+" "+c.mode, func(t *testing.T) {
			j, path := startRecord(t, "--duration", "1s", "--returns", c.returns, "--", app, c.mode)
			awaitPID(t, j)
			j.await("no longer traced")
			if counts := callCounts(readEvents(t, path)); counts["main"] != 1 || counts["third"] == 0 {
				t.Errorf("calls: %v", counts)
			}
		})
	}
}

// recordCrowd attaches to a process, which then becomes the program and forks children. It returns when they all wait.
func recordCrowd(t *testing.T, app, children string, flags ...string) (recorder *job, pid string) {
	t.Helper()
	target := startJob(t, []string{"sh", "-c", `read line && exec "$0" "$1"`, app, children})
	pid = strconv.Itoa(target.Process.Pid)
	recorder, _, _ = attachTo(t, pid, append(flags, "-x", app)...)
	_, err := target.Input.Write([]byte("\n"))
	check(t, err)
	target.await("ready")
	return recorder, pid
}

// The kernel's way of taking probes from one process after the other would need a quarter of an hour here.
func TestGuestRecordingOfManyProcessesEnds(t *testing.T) {
	app := testenv.Build(t, "gcc", "many/many.c", "-g")
	testenv.Guest(t)
	recorder, pid := recordCrowd(t, app, "400", "-f", "f10*")
	check(t, recorder.Process.Signal(syscall.SIGINT))
	recorder.await("wrote 200 events")
	if left := breakpointCounter(t, pid, app)(); left != 0 {
		t.Errorf("%d breakpoints are left", left)
	}
}

// A task with SIGKILL pending cannot write to other processes, so the kernel would give up on their breakpoints.
func TestGuestRecorderThatIsKilledAtItsEndLeavesNoBreakpoint(t *testing.T) {
	app := testenv.Build(t, "gcc", "many/many.c", "-g")
	testenv.Guest(t)
	recorder, pid := recordCrowd(t, app, "30", "-f", "f1*", "--returns", "none")
	count := breakpointCounter(t, pid, app)
	all := count()
	check(t, recorder.Process.Signal(syscall.SIGINT))
	left := all
	for deadline := time.Now().Add(patience); left == all && time.Now().Before(deadline); {
		left = count()
	}
	check(t, syscall.Kill(-recorder.Process.Pid, syscall.SIGKILL))
	if all < 1000 || left == all || left == 0 {
		t.Fatalf("the kill came at %d of %d breakpoints, and not during their removal", left, all)
	}
	recorder.finish()
	eventually(t, "the breakpoints are gone", func() bool { return count() == 0 })
}

// breakpointCounter returns a function that counts the breakpoints which a process's code has beyond its program's.
func breakpointCounter(t *testing.T, pid, app string) func() int {
	t.Helper()
	code := regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) r-xp ([0-9a-f]+) .*/` + filepath.Base(app) + `$`)
	var start, end, offset int64
	_, err := fmt.Sscanf(code.FindString(testenv.Output(t, "cat", "/proc/"+pid+"/maps")), "%x-%x r-xp %x", &start, &end, &offset)
	check(t, err)
	int3 := []byte{0xcc}
	inFile := bytes.Count(readAt(t, app, offset, end-start), int3)
	return func() int { return bytes.Count(readAt(t, "/proc/"+pid+"/mem", start, end-start), int3) - inFile }
}

func TestGuestRecordingStallsNoOtherTracer(t *testing.T) {
	app, other := restless(t), puppet(t)
	testenv.Guest(t)
	for _, mode := range []string{"sleep", "spin"} {
		t.Run(mode, func(t *testing.T) {
			j, _ := startRecord(t, "-v", "--", app, mode)
			awaitPID(t, j)
			if !regexp.MustCompile(`third: .* returns: uretprobe`).MatchString(j.Complaint.String()) {
				t.Fatalf("no uretprobe is in use:\n%s", j.Complaint.String())
			}
			second, _ := startRecord(t, "-f", "work", "--", other, "call", "1")
			second.await("wrote 2 events")
		})
	}
}

func TestGuestEventsThatPerfHoldsAreLeft(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	mountTracefs(t)
	pid := awaitPID(t, startJob(t, []string{app}))
	recorder, token, _ := attachTo(t, pid)
	perf, perfPath := holdByPerf(t, token, pid)
	o := interrupt(t, recorder)
	time.Sleep(time.Second) // the target hits the probes meanwhile
	if mentions(t, o.Stderr, "another tracer", "gouprobe doctor"); o.Status != 0 {
		t.Errorf("status %d", o.Status)
	}
	mentions(t, gouprobe(t, "doctor"), token, "in use by perf")
	interrupt(t, perf)
	mentions(t, testenv.Output(t, "perf", "script", "-i", perfPath), " site=")
	if said := gouprobe(t, "doctor"); strings.Contains(said, token) || hasProbes(t, token) {
		t.Errorf("the probes are idle, and still there:\n%s", said)
	}
}

func TestGuestEventWhoseFormatIsBeingReadIsLeft(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	tracefs := mountTracefs(t)
	recorder, token, _ := attachTo(t, awaitPID(t, startJob(t, []string{app})))
	formats, _ := filepath.Glob(tracefs + "/events/*" + token + "*/p*/format")
	format, err := os.Open(formats[0])
	check(t, err)
	interrupt(t, recorder)
	_, _ = io.ReadAll(format) // a kernel that lets the event go says so with an error
	check(t, format.Close())
	if record(t, "--", app, "once"); hasProbes(t, token) {
		t.Error("the probes are idle, and still there")
	}
}

// enableInInstance enables what it can of a private group's events in a new ftrace instance, until undo is called.
func enableInInstance(t *testing.T, tracefs, token string) (undo func()) {
	t.Helper()
	instance := tracefs + "/instances/bystander"
	check(t, os.Mkdir(instance, 0o755))
	switches, _ := filepath.Glob(instance + "/events/*" + token + "*/*/enable")
	if len(switches) == 0 {
		t.Fatalf("group %s has left no event", token)
	}
	for _, path := range switches {
		_ = os.WriteFile(path, []byte("1"), 0) // the kernel refuses a sealed event
	}
	return func() { check(t, syscall.Rmdir(instance)) }
}

func TestGuestLeftoversInAnFtraceInstanceDoNoHarm(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	tracefs := mountTracefs(t)
	recorder, token, _ := attachTo(t, awaitPID(t, startJob(t, []string{app})))
	check(t, recorder.Process.Kill())
	recorder.finish()
	undo := enableInInstance(t, tracefs, token)
	record(t, "--", app, "once")
	time.Sleep(time.Second) // the target hits the probes meanwhile
	mentions(t, gouprobe(t, "doctor"), token, "enabled in ftrace")
	undo()
	if record(t, "--", app, "once"); hasProbes(t, token) {
		t.Error("the probes are idle, and still there")
	}
}

// The events of release 1 have no seal, so nothing can show that they are idle.
func TestGuestLeftoversOfAnEarlierReleaseStay(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	const token = "00000000abcd"
	tracefs := mountTracefs(t)
	var lines strings.Builder
	for _, function := range []string{"first", "second"} {
		lines.WriteString(gouprobe(t, "probe", "-x", app, "-D", "old:p1="+function))
	}
	check(t, os.WriteFile(tracefs+"/uprobe_events", []byte(strings.ReplaceAll(lines.String(), "old/", "gouprobe_run_"+token+"/")), 0))
	undo := enableInInstance(t, tracefs, token)
	record(t, "--", app, "once")
	undo()
	mentions(t, gouprobe(t, "doctor"), "gouprobe_run_"+token, "echo > ")
	if check(t, os.WriteFile(tracefs+"/uprobe_events", nil, 0)); hasProbes(t, token) {
		t.Error("doctor's remedy leaves the probes")
	}
}

func TestGuestOthersCannotRemoveARecordersProbes(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	tracefs := mountTracefs(t)
	recorder, token, path := attachTo(t, awaitPID(t, startJob(t, []string{app})))
	before := privateEvents(t)
	gouprobe(t, "probe", "-x", app, "--add", "main")
	execute(t, "perf", "probe", "-d", "*")
	if left := gouprobe(t, "probe", "--list"); left != "" {
		t.Errorf("the recorder keeps perf from removing %s", left)
	}
	for e := range before {
		execute(t, "perf", "probe", "-d", e.String())
	}
	if err := os.WriteFile(tracefs+"/uprobe_events", nil, 0); err == nil {
		t.Error("uprobe_events could be emptied")
	}
	if after := privateEvents(t); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("of the definitions %v, these are left: %v", before, after)
	}
	time.Sleep(300 * time.Millisecond)
	if o := interrupt(t, recorder); o.Status != 0 || hasProbes(t, token) {
		t.Errorf("probes are left, or: %+v", o)
	}
	if counts := callCounts(readEvents(t, path)); counts["third"] == 0 || counts["first"] < counts["third"]-1 {
		t.Errorf("calls: %v", counts)
	}
}

// Until its first event is open, nothing of a recorder's would be in use.
func TestGuestEmptyingTheListDuringAttachLosesNoSite(t *testing.T) {
	app := testenv.Build(t, "gcc", "many/many.c", "-g")
	testenv.Guest(t)
	tracefs := mountTracefs(t)
	j, path := startRecord(t, "-f", "f1*", "--", app)
	eventually(t, "probes are being defined", func() bool {
		_, err := os.Stat(path)
		list, _ := os.ReadFile(tracefs + "/uprobe_events")
		return err == nil || strings.Count(string(list), "\n") > 20
	})
	eventually(t, "the program has run", func() bool {
		if os.WriteFile(tracefs+"/uprobe_events", nil, 0) == nil {
			t.Fatal("uprobe_events could be emptied")
		}
		return j.Out.String() != ""
	})
	j.finish()
	if counts := callCounts(readEvents(t, path)); len(counts) != 1000 {
		t.Errorf("%d of 1000 functions are traced", len(counts))
	}
}

func TestGuestLongStringsFitTheKernelsBuffer(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	r := record(t, "-e", "third a=s:string b=s:string c=s:ustring", "--", app, "once")
	hits := only(readEvents(t, r.Path), "event", "third")
	if len(hits) != 1 || len(hits[0].Args) != 3 {
		t.Fatalf("hits: %+v", hits)
	}
	for name, value := range hits[0].Args {
		if got, want := fmt.Sprint(value), "map[cut:true text:"+strings.Repeat("x", 256)+"]"; got != want {
			t.Errorf("%s is %.300s, want %s", name, got, want)
		}
	}
}

// Recorders start and end beside all that could take their events from under them.
func TestGuestStressBesideOtherTracers(t *testing.T) {
	app := restless(t)
	testenv.Guest(t)
	tracefs := mountTracefs(t)
	target := startJob(t, []string{app, "fork"})
	pid := awaitPID(t, target)
	began := time.Now()
	first, _, _ := attachTo(t, pid)
	interrupt(t, first)
	lifetime := time.Since(began)

	commands := []string{
		`perf probe -d '*'; sleep 0.2`,
		`echo > "$1/uprobe_events"; sleep 0.3`,
		`perf record -N -B --no-bpf-event -o /dev/null -e task-clock -g -p "$0" -- sleep 1; sleep 0.5`,
	}
	// Older kernels crash if any event at all is removed just while perf opens its format.
	if kernelIsAtLeast(t, 6, 12) {
		commands[2] = strings.Replace(commands[2], "task-clock", "'*gouprobe*:*'", 1)
	}
	var meddlers []*job
	for _, command := range commands {
		meddlers = append(meddlers, startJob(t, []string{"sh", "-c", `while [ ! -e "$2" ]; do (` + command + `); done`, pid, tracefs, tracefs + ".stop"}))
	}
	random := rand.New(rand.NewPCG(3, 4))
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	recorded := 0
	for round := range repeats(3, 100) {
		flags := []string{"--returns", []string{"auto", "insn"}[round%2]}
		attached, attachedPath := startRecord(t, append(flags, "-p", pid)...)
		started, startedPath := startRecord(t, append(flags, "--", app, "fork")...)
		var perf *job
		if round%3 == 2 {
			attached.await("Ctrl-C ends")
			perf, _ = holdByPerf(t, groupOf(t, attached.Process.Pid), pid)
		}
		pause(3 * lifetime) // the others slow them down
		// A recorder that is asked to end is killed in the middle of that.
		for _, j := range []*job{attached, started} {
			if random.IntN(2) == 0 {
				_ = j.Process.Signal(syscall.SIGTERM)
				pause(lifetime)
			}
			_ = syscall.Kill(-j.Process.Pid, syscall.SIGKILL) // with its command
		}
		for _, j := range []*job{attached, started} {
			if o := j.finish(); strings.Contains(o.Stderr, "panic") {
				t.Fatalf("round %d: %+v", round, o)
			}
		}
		if perf != nil {
			record(t, "--", app, "once") // it sweeps
			interrupt(t, perf)
		}
		for _, path := range []string{attachedPath, startedPath} {
			if strings.Contains(tryGouprobe(t, "report", "-i", path).Stdout, "third") {
				recorded++
			}
		}
	}
	check(t, os.WriteFile(tracefs+".stop", nil, 0o644))
	var said []string
	for _, j := range meddlers {
		said = append(said, j.finish().Stderr)
	}
	met := []int{recorded, strings.Count(said[0], "Failed to delete"), strings.Count(said[1], "busy"), strings.Count(said[2], "Woken up")}
	t.Logf("%d recorders had samples; perf probe was refused %d times and echo %d times; perf record ran %d times", met[0], met[1], met[2], met[3])
	if slices.Contains(met[:3], 0) || repeats(0, 1) == 1 && met[3] == 0 {
		t.Errorf("the tracers have not met:\n%.2000s", strings.Join(said, "\n"))
	}
	if state := stateOf(target.Process.Pid); state == "Z" || state == "" {
		t.Errorf("the target has died: %+v", target.finish())
	}
	expectOnlyListedLeftovers(t, tracefs)
}

// expectOnlyListedLeftovers checks that the next run removes all probes of dead
// recorders but those that doctor lists, and removes these as doctor says.
func expectOnlyListedLeftovers(t *testing.T, tracefs string) {
	t.Helper()
	said := gouprobe(t, "doctor")
	groups := map[string]int{}
	for e := range privateEvents(t) {
		// Only an event that was being opened at the kill is not sealed.
		if groups[e.Group]++; groups[e.Group] > 1 || !strings.Contains(said, e.Group) {
			t.Errorf("%s is left, and doctor says:\n%s", e, said)
		}
	}
	t.Logf("%d recorders have left an event", len(groups))
	check(t, os.WriteFile(tracefs+"/uprobe_events", nil, 0))
}

func TestGuestKprobeStringsFitTheKernelsBuffer(t *testing.T) {
	app := testenv.Build(t, "gcc", "kernel/long.c", "-static")
	testenv.Guest(t)
	r := record(t, "-e", "kprobe:vfs_write n=$arg3:u32 a=%si:ustring b=%si:ustring c=%si:ustring", "--", app)
	var got []string
	for _, e := range readEvents(t, r.Path) {
		got = append(got, e.Event+" "+regexp.MustCompile(`x{1000}x+`).ReplaceAllString(fmt.Sprint(e.Args), "TEXT"))
	}
	slices.Sort(got)
	const cut = ":map[cut:true text:TEXT]"
	if want := []string{"probe:vfs_write map[a" + cut + " n:1]", "probe:vfs_write_1 map[b" + cut + "]", "probe:vfs_write_2 map[c" + cut + "]"}; !slices.Equal(got, want) {
		t.Errorf("got %.200q", got)
	}
}
