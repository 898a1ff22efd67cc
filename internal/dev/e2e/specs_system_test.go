package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestPythonMarkers(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		python := testenv.Tool(t, "/usr/bin/python3")
		script := filepath.Join(t.TempDir(), "greet.py")
		// Python 3.11 passes the marker only on its slow path, which a profile function turns on.
		const source = "import sys\ndef greet(): print('hello')\nsys.setprofile(lambda *_: None)\nfor _ in range(3): greet()\n"
		check(t, os.WriteFile(script, []byte(source), 0o644))
		r := recordUnharmed(t, []string{"--call-graph", "none", "--string-len", "256", "-e", "sdt_python:function__entry file=arg1:string name=arg2:string line=arg3"},
			python, "-I", "-S", script)
		events := slices.DeleteFunc(readEvents(t, r.Path), func(e traceEvent) bool { return e.Args["name"] != "greet" })
		hit := "file=" + script + " line=2 name=greet"
		if got := specHits(events)["function__entry"]; got != hit+" | "+hit+" | "+hit {
			t.Errorf("got %s\nwant three of %s", got, hit)
		}
	})
}

func TestPythonExtensionIsTracedFromItsImport(t *testing.T) {
	t.Parallel()
	python := testenv.Tool(t, "/usr/bin/python3")
	if found, _ := filepath.Glob("/usr/lib/python3*/lib-dynload/_json.*.so"); found == nil {
		testenv.Missing(t, "python3 has no _json module to load")
	}
	calls := func(rounds int) []traceEvent {
		script := fmt.Sprintf("import _json\nfor _ in range(%d): print(_json.encode_basestring_ascii('é'))", rounds)
		return only(readEvents(t, recordUnharmed(t, []string{"-x", "_json.*"}, python, "-IS", "-c", script).Path), "call", "")
	}
	idle, busy := calls(0), calls(37)
	if len(idle) == 0 || idle[0].Func != "PyInit__json" || !strings.Contains(idle[0].Object, "/lib-dynload/_json.") {
		t.Fatalf("the first call is not the module's own start: %+v", idle)
	}
	// The module is stripped, so the encoder is known only by its count.
	before, after := callCounts(idle), callCounts(busy)
	encoded := false
	for name, n := range after {
		encoded = encoded || before[name] == 0 && n == 37
	}
	if !encoded || after["PyInit__json"] != 1 {
		t.Errorf("want one start and a function with 37 calls; got %v, and %v without them", after, before)
	}
}

func TestThrowMarkerInSystemLibrary(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		// The glob must not reach the library that only the marker asks for.
		r := recordUnharmed(t, []string{"-e", "sdt_libstdcxx:throw", "-f", "*"}, specProgram(t, "g++", "cxx/shapes.cc"))
		events := readEvents(t, r.Path)
		if throws := only(events, "event", ""); len(throws) != 2 || callCounts(events)["risky"] != 5 || callCounts(events)["__cxa_throw"] > 0 {
			t.Errorf("got %v", specHits(events))
		}
		expectCallers(t, events, "throw", "__cxa_throw", "risky", "main")
	})
}

func TestPostgresMarkers(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	account, err := user.Lookup("nobody")
	if len(servers) == 0 || err != nil {
		testenv.Missing(t, "PostgreSQL is not installed, or there is no user to run it: %v", err)
	}
	bin, dir := filepath.Dir(servers[0]), filepath.Dir(copyOf(t, os.DevNull, "empty"))
	data := filepath.Join(dir, "data")
	unprivileged := func(c *exec.Cmd) {
		uid, _ := strconv.Atoi(account.Uid)
		c.Dir, c.SysProcAttr.Credential = dir, &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	if o := startJob(t, []string{bin + "/initdb", "-D", data, "-U", "tester", "--no-sync", "--no-locale"}, unprivileged).finish(); o.Status != 0 {
		t.Fatalf("initdb: %+v", o)
	}
	server := startJob(t, []string{servers[0], "-D", data, "-k", dir, "-c", "listen_addresses=", "-c", "fsync=off"}, unprivileged)
	defer func() {
		_ = server.Process.Signal(syscall.SIGINT)
		server.finish()
	}()
	server.await("ready to accept connections")

	const spec = "sdt_postgresql:query__start query=arg1:string"
	for i, target := range [][]string{{"-p", strconv.Itoa(server.Process.Pid)}, {"-a", "-x", servers[0]}} {
		recorder, path := startRecord(t, append(target, "-e", spec)...)
		recorder.await("Ctrl-C ends")
		query := fmt.Sprintf("select %d + %d", server.Process.Pid, i)
		answer := testenv.Output(t, bin+"/psql", "-XAt", "-h", dir, "-U", "tester", "-c", query, "postgres")
		check(t, recorder.Process.Signal(syscall.SIGINT))
		if o := recorder.finish(); o.Status != 0 || answer != fmt.Sprintln(server.Process.Pid+i) {
			t.Fatalf("the answer was %q, and the recorder: %+v", answer, o)
		}
		hits := slices.DeleteFunc(readEvents(t, path), func(e traceEvent) bool { return e.Args["query"] != query })
		if len(hits) != 1 || !slices.Contains(hits[0].funcs(), "PostgresMain") {
			t.Errorf("record %v: got %+v", target, hits)
		}
	}
}

func TestLongNameInNode(t *testing.T) {
	t.Parallel()
	node, err := filepath.EvalSymlinks(testenv.Tool(t, "node"))
	check(t, err)
	// Node calls it once, to load its main script.
	symbols := execute(t, testenv.Tool(t, "nm"), "-p", node).Stdout
	m := regexp.MustCompile(`(?m)^(\w+) T (_ZN4node15LoadEnvironmentEPNS_11EnvironmentESt8function\w+)$`).FindStringSubmatch(symbols)
	if m == nil {
		testenv.Missing(t, "%s has no symbols of its own", node)
	}
	address, mangled := m[1], m[2]
	demangled := strings.TrimSpace(testenv.Output(t, "c++filt", mangled))
	if len(demangled) <= 100 {
		t.Fatalf("%s is not long", demangled)
	}
	events := specEvents(t, []string{demangled, "mangled=" + mangled, "address=0x" + address}, node, "-e", "console.log(6 * 7)")
	var got []string
	for _, e := range events {
		if got = append(got, e.Event); e.Symbol != mangled || !slices.Contains(e.funcs(), "node::Start") {
			t.Errorf("%s is in %s, with the stack %v", e.Event, e.Symbol, e.funcs())
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"probe_node:address", "probe_node:mangled", "probe_node:node_LoadEnvironment"}) {
		t.Errorf("got %v", got)
	}
}
