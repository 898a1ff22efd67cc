package e2e_test

import (
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var ownGoFunctions = []string{"-f", "main.*"}

func TestPatchedGoPrograms(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		for mode := range strings.FieldsSeq("millions stacks preemption panics profile children") {
			t.Run(mode, func(t *testing.T) {
				r, told := trace(t, ownGoFunctions, liveProgram(t, "golang/golang.go"), mode)
				// The first instruction of getter is the one that faults.
				expectOwnCounts(t, r, told, "main.getter")
			})
		}
	})
}

func TestPatchedGoProgramWithTheDefaultSelection(t *testing.T) {
	usePatches(t)
	r, told := byLaunching(t, nil, liveProgram(t, "golang/golang.go", "-buildmode=pie"), "children")
	expectOwnCounts(t, r, told)
	if rows := rowsOf(t, r.Path); rows["os/exec.Command"].Calls != 3 || rows["runtime.mallocgc"].Calls != 0 {
		t.Errorf("want the standard library but not the runtime: %s", spellCalls(rows))
	}
}

func TestPatchedGoProgramWithCallbacksFromC(t *testing.T) {
	usePatches(t)
	launchedAndAttached(t, func(t *testing.T, trace tracer) {
		r, told := trace(t, []string{"-f", "main.*", "-f", "c_*"}, liveProgram(t, "cgo/callbacks.go"))
		expectOwnCounts(t, r, told)
	})
}

func TestPatchesComeAndGoInABusyGoProgram(t *testing.T) {
	usePatches(t)
	target := startJob(t, []string{liveProgram(t, "golang/golang.go"), "serve"}, asRecorder(t))
	target.await("waiting")
	calls := 0
	for range 5 {
		r := attachPatches(t, target.Process.Pid, "--on-full", "wait", "-f", "main.*").detach(t)
		expectRestored(t, target.Process.Pid)
		calls += rowsOf(t, r.Path)["main.work"].Calls
	}
	if o := target.finish(); o.Status != 0 || o.Stdout != "serve is done\n" || calls == 0 {
		t.Errorf("%d calls are recorded: %+v", calls, o)
	}
}

func TestGoPackagesPassTheirOwnTestsWhenPatched(t *testing.T) {
	usePatches(t)
	packages := map[string]string{ // with a function that the tests must call
		"container/list": "(*List).PushBackList", "encoding/hex": "Dump", "text/tabwriter": "(*Writer).Write", "path": "Clean",
	}
	dir := openDir(t)
	build := []string{"test", "-c", "-vet=off", "-o", dir + "/"}
	for name := range packages {
		build = append(build, name)
	}
	testenv.Output(t, "go", build...)
	sources := filepath.Join(strings.TrimSpace(testenv.Output(t, "go", "env", "GOROOT")), "src")
	for name, function := range packages {
		t.Run(path.Base(name), func(t *testing.T) {
			inSources := func(c *exec.Cmd) { c.Dir = filepath.Join(sources, name) }
			command, file := []string{filepath.Join(dir, path.Base(name)+".test"), "-test.short"}, openDir(t)+"/perf.data"
			recorder := []string{gouprobePath, "record", engineFlag(t), "-o", file, "-f", name + ".*", "-f", name + "_test.*", "--"}
			want := startJob(t, command, asRecorder(t), inSources).finish()
			got := startJob(t, append(recorder, command...), asRecorder(t), inSources).finish()
			if got.Status != 0 || got.Stdout != want.Stdout || !strings.HasSuffix(got.Stdout, "PASS\n") {
				t.Fatalf("traced: %+v\nuntraced: %+v", got, want)
			}
			mentions(t, got.Stderr, " 0 lost")
			if rows := rowsOf(t, file); rows[name+"."+function].Calls <= rows[name+"."+function].Untimed {
				t.Errorf("no timed call of %s in %s", function, spellCalls(rows))
			}
		})
	}
}
