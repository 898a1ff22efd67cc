package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func roughProgram(t *testing.T) string {
	return testenv.Build(t, "g++", "engines/rough.cc", "-g", "-O2", "-pthread")
}

// recordRough records a mode of that program, which must be unharmed and have all its calls of work in the file.
func recordRough(t *testing.T, flags []string, args ...string) recording {
	t.Helper()
	r := recordUnharmed(t, flags, append([]string{roughProgram(t)}, args...)...)
	made := 0
	for _, m := range regexp.MustCompile(`made (\d+) calls`).FindAllStringSubmatch(r.Stderr, -1) {
		made += parseJSON[int](t, m[1])
	}
	if expectCalls(t, r.Path, made); strings.Count(r.Stderr, "warning") > strings.Count(r.Stderr, "inlined away") {
		t.Error(r.Stderr)
	}
	return r
}

func TestKernelPatchesBearSignalsAndChildren(t *testing.T) {
	usePatches(t)
	for _, mode := range []string{"signals", "children", "exec-from-thread"} {
		recordRough(t, []string{"-f", "work"}, mode)
	}
}

func TestPatchesBearRoughPrograms(t *testing.T) {
	usePatches(t)
	for _, mode := range strings.Fields("other-stack jumps short-threads many-threads cancellations") {
		t.Run(mode, func(t *testing.T) { recordRough(t, nil, mode) })
	}
	t.Run("signals in a full ring", func(t *testing.T) { recordRough(t, []string{"-m", "1", "--call-graph", "dwarf"}, "signals") })
	t.Run("huge rings", func(t *testing.T) { recordRough(t, []string{"-m", "512M"}, "plain") })
	t.Run("little address space", func(t *testing.T) {
		app := roughProgram(t)
		expectCalls(t, recordUnharmed(t, []string{"-x", app}, "sh", "-c", `ulimit -v 100000 && big=$(seq 99999) && "$0" plain`, app).Path, 7)
	})
	t.Run("chains", func(t *testing.T) { recordRough(t, []string{"--call-graph", "fp"}, "edges") })
}

func TestPatchesKnowEachThread(t *testing.T) {
	usePatches(t)
	byProcess := map[int]int{}
	for _, e := range only(readEvents(t, recordRough(t, nil, "children").Path), "call", "work") {
		if byProcess[e.PID]++; e.TID != e.PID {
			t.Fatalf("%+v", e)
		}
	}
	var counts []int
	for _, n := range byProcess {
		counts = append(counts, n)
	}
	if slices.Sort(counts); !slices.Equal(counts, []int{1, 7, 20, 300, 300}) {
		t.Errorf("the children have made %v calls", counts)
	}
	for _, e := range only(readEvents(t, recordRough(t, nil, "secretive").Path), "call", "work") {
		if e.Comm != "renamed" || e.TID == e.PID {
			t.Fatalf("%+v", e)
		}
	}
}

func TestPatchesReadOnlyWhatIsThere(t *testing.T) {
	usePatches(t)
	peeks := only(readEvents(t, recordRough(t, nil, "edges").Path), "call", "peek")
	if len(peeks) != 5 || peeks[0].Args["text"] != "end" {
		t.Errorf("%+v", peeks)
	}
}

func TestPatchesFollowLibrariesThatTakeTurns(t *testing.T) {
	usePatches(t)
	plugin := func(name string, factor int) string {
		return testenv.Build(t, "gcc", "engines/plugin.c", "-shared", "-fPIC", "-g", "-O2", "-DNAME="+name, fmt.Sprint("-DFACTOR=", factor))
	}
	events := readEvents(t, recordRough(t, nil, "reloads", plugin("twice", 2), plugin("thrice", 3)).Path, "-f", "twice", "-f", "thrice")
	calls := only(events, "call", "")
	for i, e := range calls {
		if want := []string{"twice", "thrice"}[i%2]; e.Func != want || fmt.Sprint(e.Args["n"]) != fmt.Sprint(i) || !slices.Contains(e.funcs(), "main") {
			t.Errorf("call %d is %+v", i, e)
		}
	}
	if len(calls) != 20 {
		t.Errorf("%d calls", len(calls))
	}
}

// intolerant builds the program that does what patches cannot live with, as the macros say.
func intolerant(t *testing.T, macros ...string) string {
	return testenv.Build(t, "gcc", "engines/intolerant.c", append([]string{"-g", "-O2"}, macros...)...)
}

func TestProgramsThatPatchesWouldHarmAreLeftAlone(t *testing.T) {
	usePatches(t)
	for macro, cause := range map[string]string{"-DGS": "register gs", "-DSTRICT": "forbid reading the clock"} {
		app := intolerant(t, macro)
		j, _ := startRecord(t, "--", app)
		if o := j.finish(); o.Status != 1 || o.Stdout != "" || !strings.Contains(o.Stderr, cause) || !strings.Contains(o.Stderr, "--engine uprobe") {
			t.Errorf("%s: %+v", macro, o)
		}
		launcher := intolerant(t, "-DLAUNCHER")
		r := recordUnharmed(t, []string{"-x", launcher, "-x", app}, launcher, app)
		mentions(t, r.Stderr, "nothing is traced in "+app, cause)
	}
	launcher, app := intolerant(t, "-DNO_MEMFD", "-DLAUNCHER"), intolerant(t)
	r := recordUnharmed(t, []string{"-x", launcher, "-x", app}, launcher, app)
	mentions(t, r.Stderr, "nothing is traced in "+app, "seccomp filter forbids")
}

func TestPatchesMakeNoSystemCallInASandbox(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, nil, intolerant(t, "-DNO_READS"))
	mentions(t, r.Stderr, "behind pointers is not shown", "seccomp")
	if calls := only(readEvents(t, r.Path), "call", "work"); len(calls) != 1 || calls[0].Args["text"] != nil {
		t.Errorf("want a string that is not captured: %+v", calls)
	}
}

func TestSetUserIDProgramKeepsItsPrivileges(t *testing.T) {
	usePatches(t)
	if os.Geteuid() != 0 {
		testenv.Missing(t, "making a program for another user takes root")
	}
	const owner = 4242
	code, err := os.ReadFile(intolerant(t))
	check(t, err)
	app := filepath.Join(openDir(t), "app")
	check(t, os.WriteFile(app, code, 0o755))
	check(t, os.Chown(app, owner, owner))
	check(t, os.Chmod(app, 0o755|os.ModeSetuid))

	j, _ := startRecord(t, "--", app)
	mentions(t, j.finish().Stderr, "gains privileges", "--engine uprobe")
	launcher := intolerant(t, "-DLAUNCHER")
	r := recordUnharmed(t, []string{"-x", launcher, "-x", app}, launcher, app, "who")
	if mentions(t, r.Stderr, "nothing is traced in "+app); !strings.Contains(r.Stdout, fmt.Sprint("as user ", owner)) {
		testenv.Missing(t, "the folder for temporary files is mounted nosuid: %q", r.Stdout)
	}
}
