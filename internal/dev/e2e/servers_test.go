package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// askRedis sends requests of several kinds until it is stopped, and checks each reply.
func askRedis(address string, key int, answered *atomic.Int64, stop *atomic.Bool) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	replies := bufio.NewReader(conn)
	for n := 1; !stop.Load(); n++ {
		value := strings.Repeat(fmt.Sprint(n), 1+n%50)
		requests := fmt.Sprintf("INCR n%[1]d\r\nSET s%[1]d %[2]s\r\nGET s%[1]d\r\nRPUSH l%[1]d %[2]s\r\nLPOP l%[1]d\r\n", key, value)
		want := fmt.Sprintf(":%d\r\n+OK\r\n$%[2]d\r\n%[3]s\r\n:1\r\n$%[2]d\r\n%[3]s\r\n", n, len(value), value)
		got := make([]byte, len(want))
		_ = conn.SetDeadline(time.Now().Add(patience / 4))
		if _, err = io.WriteString(conn, requests); err == nil {
			_, err = io.ReadFull(replies, got)
		}
		if err != nil {
			return fmt.Errorf("round %d: %w", n, err)
		} else if string(got) != want {
			return fmt.Errorf("round %d: got %q, want %q", n, got, want)
		}
		answered.Add(1)
	}
	return nil
}

// startRedis starts a server on a free port of the loopback interface.
func startRedis(t *testing.T) (*job, string) {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())
	address := free.Addr().String()
	host, port, _ := net.SplitHostPort(address)
	argv := []string{testenv.Tool(t, "redis-server"), "--bind", host, "--port", port, "--save", "", "--dir", openDir(t)}
	// A job is ended when the patience runs out, which a stress test outlasts.
	server := startJob(t, argv, asRecorder(t), func(c *exec.Cmd) { c.Cancel, c.WaitDelay = nil, 0 })
	t.Cleanup(func() { _ = server.Process.Kill() })
	server.await("eady to accept")
	return server, address
}

// It uses no kernel probe and kills no recorder, so GOUPROBE_TEST_STRESS gives it all its rounds outside a guest too.
func TestPatchedRedisNeverFailsARequest(t *testing.T) {
	usePatches(t)
	rounds := 3
	if stressed() {
		rounds = 1000
	}
	server, address := startRedis(t)
	pid := server.Process.Pid

	var clients sync.WaitGroup
	var answered atomic.Int64
	var stop atomic.Bool
	endClients := func() { stop.Store(true); clients.Wait() }
	defer endClients()
	for client := range 2 {
		clients.Go(func() {
			if err := askRedis(address, client, &answered, &stop); err != nil {
				t.Errorf("client %d: %v\n%s", client, err, server.Out.String())
			}
		})
	}
	program := programCode(t, pid).path
	for round := 0; round < rounds && !t.Failed(); round++ {
		a := attachPatches(t, pid, "-x", program, "-x", "libc.so*")
		enough := answered.Load() + 100
		eventually(t, "redis answers", func() bool { return answered.Load() > enough || t.Failed() })
		r := a.detach(t)
		expectRestored(t, pid)
		mentions(t, gouprobe(t, "report", "--json", "-i", r.Path), `"processCommand"`, `"incrCommand"`, `"epoll_wait"`)
		if functions := figures(t, r.Stderr, `from (\d+) functions`)[0]; functions < 4000 {
			t.Errorf("only %d functions are traced:\n%s", functions, r.Stderr)
		}
		check(t, os.Remove(r.Path))
	}
	endClients()
	t.Logf("%d attachments, and %d requests with the right answer", rounds, 5*answered.Load())
	check(t, server.Process.Signal(syscall.SIGTERM))
	if o := server.finish(); o.Status != 0 {
		t.Errorf("%+v", o)
	}
}

func TestPatchedPostgresRunsPgbench(t *testing.T) {
	usePatches(t)
	const clients, transactions = 3, 20
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		testenv.Missing(t, "PostgreSQL is not installed")
	}
	dir := openDir(t)
	inDir := func(c *exec.Cmd) { c.Dir = dir }
	run := func(tool string, args ...string) string {
		t.Helper()
		o := startJob(t, append([]string{filepath.Join(filepath.Dir(servers[0]), tool)}, args...), asRecorder(t), inDir).finish()
		if o.Status != 0 {
			t.Fatalf("%s: %+v", tool, o)
		}
		return o.Stdout
	}
	client := func(tool string, args ...string) string {
		t.Helper()
		return run(tool, append(args, "-h", dir, "-p", "5432", "-U", "tester", "postgres")...)
	}
	postgres := []string{servers[0], "-D", dir + "/data", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off", "-c", "autovacuum=off"}
	stop := func(server *job) outcome {
		t.Helper()
		run("pg_ctl", "stop", "-D", dir+"/data", "--mode", "fast")
		return server.finish()
	}

	// Filling the tables would take a hundred times the calls of the benchmark.
	run("initdb", "-D", dir+"/data", "-U", "tester", "--no-sync", "--no-locale")
	untraced := startJob(t, postgres, asRecorder(t), inDir)
	untraced.await("ready to accept connections")
	client("pgbench", "--initialize", "--quiet")
	want := stop(untraced)

	server, path := startRecord(t, append([]string{"--"}, postgres...)...)
	server.await("ready to accept connections")
	mentions(t, client("pgbench", "--no-vacuum", "-c", fmt.Sprint(clients), "-t", fmt.Sprint(transactions)),
		fmt.Sprintf("processed: %d/%[1]d", clients*transactions))
	const balanced = "select count(*), sum(delta) = (select sum(bbalance) from pgbench_branches) from pgbench_history"
	if got := client("psql", "-XAt", "-c", balanced); got != fmt.Sprint(clients*transactions, "|t\n") {
		t.Errorf("the history has %q", got)
	}
	got := stop(server)
	if mentions(t, got.Stderr, " 0 lost"); got.Status != want.Status || figures(t, got.Stderr, `from (\d+) functions`)[0] < 5000 {
		t.Errorf("%+v", got)
	}

	// Each transaction of pgbench has three updates and an insert.
	changes := map[int]int{}
	for _, e := range only(readEvents(t, path, "-f", "heap_update", "-f", "heap_insert"), "call", "") {
		changes[e.PID]++
	}
	for pid, n := range changes {
		if n < 4*transactions {
			t.Errorf("backend %d has changed %d rows", pid, n)
		}
	}
	if len(changes) != clients {
		t.Errorf("the changes of rows by backend: %v", changes)
	}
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
