package e2e_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 4); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// stateOf returns a process's state letter, or "" if it is gone.
func stateOf(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	return rest[:min(len(rest), 1)]
}

// repeats returns how often a stress test repeats: in full only in a guest, and where that is asked for.
func repeats(quick, full int) int {
	if testenv.InGuest() && stressed() {
		return full
	}
	return quick
}

func TestKernelRecordedPlusLostIsWhatHappened(t *testing.T) {
	checkLossesAddUp(t, "tracefs", "threads 2 500")
}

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

func lostIn(events []traceEvent) (lost int) {
	for _, e := range only(events, "lost", "") {
		lost += int(e.Count)
	}
	return lost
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

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	st, err := os.Stat(path)
	check(t, err)
	return st.Size()
}

func TestMaxSize(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"--max-size", "200K", "-f", "work"}, puppet(t), "threads", "2", "20000", "total")
		mentions(t, r.Stderr, "ended at --max-size")
		if size := sizeOf(t, r.Path); size > 200<<10 || size < 150<<10 {
			t.Errorf("%d bytes", size)
		}
		expectTruePairs(t, readEvents(t, r.Path))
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

const nobody = 65534

func asNobody(capabilities ...uintptr) func(*exec.Cmd) {
	return func(c *exec.Cmd) {
		c.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		c.SysProcAttr.AmbientCaps = capabilities
	}
}

func TestWithoutPrivileges(t *testing.T) {
	r := record(t, "-f", "work", "--", puppet(t), "call", "1")
	app, data := copyOf(t, puppet(t), "puppet"), copyOf(t, r.Path, "perf.data")
	binary := copyOf(t, gouprobePath, "gouprobe")
	o := startJob(t, []string{binary, "record", "--engine", "uprobe", "-o", data + ".new", app, "say", "ran"}, asNobody()).finish()
	if mentions(t, o.Stderr, "/sys/kernel/tracing", "sudo"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
	o = startJob(t, []string{binary, "doctor"}, asNobody()).finish()
	if mentions(t, o.Stdout, "FAIL", "CAP_PERFMON", "can record with the patch engine"); o.Status != 0 {
		t.Errorf("%+v", o)
	}
	mentions(t, startJob(t, []string{binary, "script", "-i", data}, asNobody()).finish().Stdout, "work__return")
}

func TestKernelDoctorIsContentWithRoot(t *testing.T) {
	testenv.Kernel(t)
	mentions(t, gouprobe(t, "doctor"), "a hit takes", "This user can record")
}

// withLeastPrivileges runs a command as a user who has CAP_PERFMON and the use
// of tracefs. CAP_DAC_OVERRIDE stands in for a group that owns tracefs, which
// is one file system for the whole machine and so not a test's to change.
func withLeastPrivileges(t *testing.T, limits string, argv ...string) outcome {
	t.Helper()
	testenv.Kernel(t)
	const caps = "+perfmon,+dac_override"
	return execute(t, slices.Concat([]string{
		testenv.Tool(t, "unshare"), "--mount", "sh", "-c",
		`{ mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing; } && ` + limits + ` && exec "$@"`, "sh",
		testenv.Tool(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=" + caps, "--ambient-caps=" + caps,
	}, argv)...)
}

func TestLeastPrivilegesAndLittleLockedMemory(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	o := withLeastPrivileges(t, "ulimit -l 64", gouprobePath, "record", "-o", app+".data", app, "uid", "threads", "2", "5")
	if mentions(t, o.Stderr, "locked memory", "ulimit -l"); o.Status != 0 || o.Stdout != "uid 65534\n" {
		t.Fatalf("%+v", o)
	}
	expectWork(t, readEvents(t, app+".data"), 10)
}

func TestLowDescriptorLimit(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	o := withLeastPrivileges(t, "ulimit -Sn 16", gouprobePath, "record", "-o", app+".data", app, "call", "1")
	if o.Status != 0 {
		t.Errorf("a soft limit must be raised: %+v", o)
	}
	o = withLeastPrivileges(t, "ulimit -n 24", gouprobePath, "record", "-o", app+".data", app, "say", "ran")
	if mentions(t, o.Stderr, "too many open files", "ulimit -Hn"); o.Status != 1 || o.Stdout != "" {
		t.Errorf("%+v", o)
	}
}

func TestUserAndSudo(t *testing.T) {
	testenv.Kernel(t) // to change the user
	onBothEngines(t, func(t *testing.T) {
		app := copyOf(t, puppet(t), "puppet")
		o := startJob(t, []string{gouprobePath, "record", engineFlag(t), "--user", "nobody", "-o", app + ".data", app, "uid", "call", "2"}, func(c *exec.Cmd) {
			c.Env = append(os.Environ(), "SUDO_UID=4242", "SUDO_GID=4242")
		}).finish()
		var st syscall.Stat_t
		check(t, syscall.Stat(app+".data", &st))
		if o.Stdout != "uid 65534\n" || st.Uid != 4242 {
			t.Errorf("owner %d, %+v", st.Uid, o)
		}
		expectWork(t, readEvents(t, app+".data"), 2)
	})
}

func TestBusyServerNeverFailsARequest(t *testing.T) {
	testenv.Kernel(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := listener.Addr().(*net.TCPAddr)
	check(t, listener.Close())
	server := startJob(t, []string{
		testenv.Tool(t, "redis-server"), "--bind", "127.0.0.1", "--port", strconv.Itoa(address.Port), "--save", "",
		"--dir", t.TempDir(), "--io-threads", "2", "--io-threads-do-reads", "yes",
	})
	server.await("Ready to accept")

	var clients sync.WaitGroup
	var stop atomic.Bool
	defer clients.Wait()
	defer stop.Store(true)
	for client := range 4 {
		clients.Go(func() {
			if err := countUp(address, client, &stop); err != nil {
				t.Errorf("client %d: %v", client, err)
			}
		})
	}
	path := filepath.Join(t.TempDir(), "perf.data")
	for range repeats(5, 100) {
		gouprobe(t, "record", "-q", "-o", path, "-p", strconv.Itoa(server.Process.Pid), "--duration", "100ms",
			"-f", "*Command", "-f", "dict*", "-f", "sds*", "-f", "ae*", "-f", "*Client*")
		if listing := gouprobe(t, "report", "-i", path); !strings.Contains(listing, "processCommand") {
			t.Fatalf("no request was traced:\n%s", listing)
		}
	}
}

// countUp makes redis count, and checks each answer.
func countUp(address net.Addr, key int, stop *atomic.Bool) error {
	conn, err := net.Dial("tcp", address.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	answers := bufio.NewReader(conn)
	for n := 1; n < 1e8 && !stop.Load(); n++ {
		if _, err := io.WriteString(conn, "INCR key"+strconv.Itoa(key)+"\r\n"); err != nil {
			return err
		}
		if answer, err := answers.ReadString('\n'); answer != ":"+strconv.Itoa(n)+"\r\n" {
			return fmt.Errorf("request %d: answer %q: %w", n, answer, err)
		}
	}
	return nil
}
