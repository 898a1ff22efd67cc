package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// archivedViews differ in what they look up. FUNC stands for a traced function, and OUTER for one that is not.
var archivedViews = []string{
	"script -F +srcline", "script --no-inline --no-demangle", "script -G", "script --json", "script --json --calls --own",
	"script --tree", "script --tree --under OUTER", "report", "report --callers FUNC", "report --slowest 3", "report --slowest 1 --tree",
	"pprof -o -", "export --format folded", "export --format flamegraph --own", "export --format perfetto", "export --format perf",
}

// bareMachine is a root folder that has gouprobe and some recordings, but no other binary and no /proc.
type bareMachine string

func newBareMachine(t *testing.T, recordings ...string) bareMachine {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "chroot needs root")
	}
	root := filepath.Dir(copyOf(t, gouprobePath, "gouprobe"))
	for _, path := range recordings {
		check(t, os.Rename(copyOf(t, path, "copy"), filepath.Join(root, filepath.Base(path))))
	}
	return bareMachine(root)
}

func (m bareMachine) gouprobe(t *testing.T, args ...string) outcome {
	return startJob(t, append([]string{"/gouprobe"}, args...), func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Chroot, cmd.Dir, cmd.Env = string(m), "/", []string{"TMPDIR=/"}
	}).finish()
}

// archiveOf archives a recording, and returns the archive's path and the warnings.
func archiveOf(t *testing.T, path string, flags ...string) (archive, warnings string) {
	archive = filepath.Join(t.TempDir(), "archive.data")
	o := tryGouprobe(t, append([]string{"export", "--format", "archive", "-i", path, "-o", archive}, flags...)...)
	if o.Status != 0 {
		t.Fatal(o.Stderr)
	}
	return archive, o.Stderr
}

// checkArchive compares the views of a recording here with those of its archive on a bare machine.
// The listing must have each of shown, and lack one without the archive.
func checkArchive(t *testing.T, path string, views []string, names *strings.Replacer, shown ...string) {
	archive, warnings := archiveOf(t, path)
	if strings.Contains(warnings, "archive lacks") {
		t.Error(warnings)
	}
	if growth := len(readText(t, archive)) - len(readText(t, path)); growth <= 0 || growth > 100<<10 {
		t.Errorf("the archive is %d bytes larger", growth)
	}
	bare := newBareMachine(t, path, archive)
	for i, view := range views {
		args := strings.Fields(names.Replace(view))
		want := tryGouprobe(t, append(args, "-i", path)...)
		if got := bare.gouprobe(t, append(args, "-i", "archive.data")...); got != want || want.Status != 0 || want.Stdout == "" {
			t.Errorf("%s of the archive:\n%.3000v\nof the recording:\n%.3000v", args, got, want)
		}
		if i > 0 {
			continue
		}
		for _, text := range shown {
			if !strings.Contains(want.Stdout, text) {
				t.Errorf("no %q in\n%.5000s", text, want.Stdout)
			}
		}
		if without := bare.gouprobe(t, append(args, "-i", filepath.Base(path))...); without.Stdout == want.Stdout ||
			!strings.Contains(without.Stderr, "export --format archive") {
			t.Errorf("without an archive:\n%.3000v", without)
		}
	}
	if again := bare.gouprobe(t, "export", "--format", "archive", "-i", "archive.data"); again.Stdout != readText(t, archive) {
		t.Errorf("the archive of the archive differs from it: %s", again.Stderr)
	}
}

func TestArchiveGivesTheSameViewsWithoutBinaries(t *testing.T) {
	cases := []struct {
		name, compiler, source, build, record, traced, outer string
		shown                                                []string
	}{
		{"c", "gcc", "sorter.c", "-g -O2", "-f weigh -f offer -f ask_time", "weigh", "compare",
			[]string{"difference+", "sorter.c:12", "qsort", "<never>", "puts>", "([vdso])", "gouprobe:crash"}},
		{"c++", "g++", "shapes.cc", "-g -O2 -pthread", "-f *area -f *smallest", "*area", "std::*sort*",
			[]string{"shapes.cc:18", "stl_algo.h", "libstdc++", "start_thread"}},
		{"go", "go", "golang/sorter.go", "", "-f main.weigh", "main.weigh", "sort.Slice", []string{"main.less", "sorter.go:9", "runtime.goexit"}},
		{"filtered", "gcc", "sorter.c", "-g -O2", "-f weigh -f compare --where n==5", "weigh", "main", []string{"difference+", "qsort"}},
		// The rest are left to the stress tests.
		{"stripped go", "go", "golang/sorter.go", "-ldflags=-w", "-f main.weigh", "main.weigh", "sort.Slice", []string{"sorter.go:9", "runtime.goexit"}},
		{"with losses", "gcc", "naps.c", "-g", "-f nap -f main --max-size 64k --pack never", "nap", "main", []string{"naps.c:13", "LOST"}},
		{"compressed, without a build id", "gcc", "sorter.c", "-g -O2 -Wl,--build-id=none", "-z -f weigh", "weigh", "compare", []string{"difference+"}},
		{"frame pointers", "gcc", "sorter.c", "-g -O0", "-f weigh --call-graph fp", "weigh", "compare", []string{"difference+"}},
	}
	onBothEngines(t, func(t *testing.T) {
		stress := stressed()
		for i, c := range cases {
			views := archivedViews
			switch {
			case stress || i == 0 && patched(t):
			case i < 3 || i == 3 && patched(t):
				views = []string{views[0], "script --tree", "pprof -o -"}
			default:
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				program := testenv.Build(t, c.compiler, "portable/"+c.source, strings.Fields(c.build)...)
				r := record(t, append(strings.Fields(c.record), "--", program, "2000", "0")...)
				checkArchive(t, r.Path, views, strings.NewReplacer("FUNC", c.traced, "OUTER", c.outer), c.shown...)
			})
		}
	})
}

func TestArchiveOfPerfsSamples(t *testing.T) {
	testenv.Kernel(t)
	overlap(t)
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Output(t, "perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "2000", "--call-graph", "dwarf,2048", "-o", path,
		"dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=20000", "status=none")
	checkArchive(t, path, []string{"script", "report", "pprof -o -"}, strings.NewReplacer(), "vfs_read", "libc.so")
}

func TestArchiveAndChangingBinaries(t *testing.T) {
	usePatches(t)
	built := testenv.Build(t, "gcc", "portable/sorter.c", "-g", "-O2")
	program := copyOf(t, built, "sorter")
	path := record(t, "-f", "weigh", "--", program).Path
	listing := func(path string, flags ...string) outcome {
		return tryGouprobe(t, append([]string{"script", "-F", "+srcline", "-i", path}, flags...)...)
	}
	objectIn := func(path string) infoObject {
		objects := infoOf(t, path).Objects
		return objects[slices.IndexFunc(objects, func(o infoObject) bool { return o.Path == program })]
	}
	want, buildID := listing(path), strings.Fields(strings.SplitAfter(testenv.Output(t, "readelf", "-n", built), "Build ID:")[1])[0]
	archive, _ := archiveOf(t, path)
	if got := objectIn(path); got != (infoObject{Path: program, BuildID: buildID, State: "found", Traced: 1}) {
		t.Errorf("info says %+v", got)
	}
	piped := startJob(t, []string{gouprobePath, "export", "--format", "archive", "-i", "-"}, func(cmd *exec.Cmd) {
		cmd.Stdin = strings.NewReader(readText(t, path))
	}).finish()
	if piped.Stdout != readText(t, archive) {
		t.Errorf("the archive of a pipe differs: %s", piped.Stderr)
	}
	testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
		if got, want := perf.Output(t, nil, "script", "-i", archive), perf.Output(t, nil, "script", "-i", path); got != want || got == "" {
			t.Errorf("perf lists the archive as\n%s\nand the recording as\n%s", got, want)
		}
	})

	check(t, os.Rename(copyOf(t, testenv.Build(t, "gcc", "portable/sorter.c", "-g", "-O0"), "other"), program))
	for _, flags := range [][]string{nil, {"--symfs", "/"}} {
		if got := listing(archive, flags...); got != want {
			t.Errorf("%v with another binary in its place:\n%v", flags, got)
		}
	}
	if in, out := objectIn(archive).State, objectIn(path).State; in != "archived" || out != "changed" {
		t.Errorf("info says %s for the archive, and %s for the recording", in, out)
	}

	check(t, os.Remove(program))
	partial, warnings := archiveOf(t, path)
	if !strings.Contains(warnings, program+" (no such file or directory), so the archive lacks") ||
		!strings.Contains(listing(partial).Stderr, "the archive was made without it") {
		t.Errorf("archiving says %q, and the listing %q", warnings, listing(partial).Stderr)
	}
	if got := objectIn(partial); got.State != "missing" || !got.NotArchived || strings.Contains(gouprobe(t, "info", "-i", partial), "unused") {
		t.Errorf("info says %+v", got)
	}

	// A partial archive can be completed where the binary is.
	symfs := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(symfs, filepath.Dir(program)), 0o755))
	check(t, os.Symlink(built, filepath.Join(symfs, program)))
	check(t, os.Symlink("/usr", filepath.Join(symfs, "usr")))
	whole, warnings := archiveOf(t, partial, "--symfs", symfs)
	if got := listing(whole); got != want || warnings != "" {
		t.Errorf("archiving again says %q, and gives\n%v\nwant\n%v", warnings, got, want)
	}
}
