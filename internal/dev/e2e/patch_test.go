package e2e_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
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

// expectCalls checks that a recording too large to list has n timed calls of work, and no loss.
func expectCalls(t *testing.T, path string, n int) {
	t.Helper()
	table := viewed{T: t, path: path}.report("-f", "work")
	if rows := table.Functions; len(rows) != 1 || rows[0].Calls != n || rows[0].Untimed != 0 || table.Lost != 0 {
		t.Errorf("want %d calls: %+v", n, table)
	}
}

func TestPatchedProgramsGiveTheSameOutput(t *testing.T) {
	usePatches(t)
	dir := openDir(t)
	check(t, os.WriteFile(dir+"/words", []byte("pear\napple\nfig\nApple\n"), 0o644))
	for _, command := range [][]string{
		{"ls", "-l", dir},
		{"sort", dir + "/words"},
		{"sqlite3", "-init", "/dev/null", ":memory:", "create table t(n); insert into t select value from generate_series(1, 200); select sum(n), avg(n), hex(max(n)) from t"},
		{"lua5.4", "-e", "local t = {} for i = 1, 99 do t[i] = i * 37 % 101 end table.sort(t) print(t[9], 2^0.5, pcall(error, 'x'), coroutine.wrap(function() coroutine.yield(7) end)())"},
		{"python3", "-IS", "-c", "print(sorted('%.2f' % (n / 7) for n in range(5)), 'é'.upper().encode(), 7 ** 99)"},
		{"node", "-e", "try { JSON.parse('{') } catch (e) { console.log(e.name, [3, 1, 2].sort(), /b+/.exec('abbc')[0], Math.sqrt(2)) }"},
	} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			command[0] = testenv.Tool(t, "/usr/bin/"+command[0])
			r := recordUnharmed(t, []string{"-x", "*"}, command...)
			if mentions(t, r.Stderr, " 0 lost"); r.Stdout == "" || r.Status != 0 {
				t.Errorf("%+v", r.outcome)
			}
			// The first calls show that the program and libc were both patched.
			first := execute(t, "sh", "-c", `"$0" script -G -F event -i "$1" | head -n 400000 | cut -d: -f1 | sort -u`, gouprobePath, r.Path)
			mentions(t, first.Stdout, "probe_libc", "probe_"+filepath.Base(command[0])[:2])
		})
	}
}

func TestKernelPatchesInAllOfLibc(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, []string{"-x", "libc.so*"}, puppet(t), "threads", "2", "3", "children", "2", "total")
	if counts := callCounts(readEvents(t, r.Path)); counts["pthread_create"] != 2 || counts["fork"] != 2 || counts["exit"] != 1 {
		t.Errorf("calls: %v", counts)
	}
}

func TestKernelPatchesLoseNothingInATinyRing(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, []string{"-m", "1", "-f", "work"}, puppet(t), "threads", "3", "1000", "fork", "call", "1000", "total")
	events := readEvents(t, r.Path)
	expectWork(t, events, 4000)
	expectTruePairs(t, events)
}

func TestPatchedProgramWaitsForASlowReader(t *testing.T) {
	usePatches(t)
	const calls, stall = 100_000, time.Second
	from, to, err := os.Pipe()
	check(t, err)
	defer func() { _ = from.Close() }()
	j := startJob(t, []string{
		gouprobePath, "record", engineFlag(t), "-o", "-", "-m", "1", "--pack", "never", "-f", "work", "-f", "calls",
		puppet(t), "pid", "call", strconv.Itoa(calls), "total",
	}, asRecorder(t), func(c *exec.Cmd) { c.Stdout = to })
	check(t, to.Close())
	path := filepath.Join(t.TempDir(), "perf.data")
	file, err := os.Create(path)
	check(t, err)
	// This much is well past the header, so the calls have begun. Most of them find no room until the reading goes on.
	_, err = io.CopyN(file, from, 256<<10)
	check(t, err)
	time.Sleep(2 * stall)
	if strings.Contains(j.Complaint.String(), "total") {
		t.Fatal("the program has not waited")
	}
	_, err = io.Copy(file, from)
	check(t, err)
	check(t, file.Close())
	mentions(t, j.finish().Stderr, fmt.Sprint("total ", calls), " 0 lost")

	expectCalls(t, path, calls)
	outer := readEvents(t, path, "-f", "calls")
	if len(outer) != 2 || outer[1].Dur == nil {
		t.Fatalf("%+v", outer)
	}
	// A busy machine adds to both the span and the duration, so it cannot fail this.
	if span, dur := time.Duration(outer[1].Time-outer[0].Time), time.Duration(*outer[1].Dur); span-dur < stall {
		t.Errorf("a call that spans %v has the duration %v, although it waited for %v", span, dur, stall)
	}
	if slowest := (viewed{T: t, path: path}).report("-f", "work").Functions[0].Max; time.Duration(slowest) >= stall {
		t.Errorf("a call of work is charged with the wait: %v", time.Duration(slowest))
	}
}

func TestKernelPatchedProgramLeavesEveryRecord(t *testing.T) {
	usePatches(t)
	for _, c := range []struct {
		end    string
		status int
	}{{"raise 11", 128 + 11}, {"raise 9", 128 + 9}, {"_exit 3", 3}, {"wait", 128 + 9}} {
		j, path := startRecord(t, append([]string{"--", puppet(t), "threads", "2", "50", "call", "7", "pid"}, strings.Fields(c.end)...)...)
		if c.end == "wait" {
			j.await(".\n")
			check(t, syscall.Kill(parseJSON[int](t, strings.Trim(j.Out.String(), "pid .\n")), syscall.SIGKILL))
			j.await("wrote")
		}
		o, events := j.finish(), readEvents(t, path)
		expectWork(t, events, 107)
		if ends := only(events, "return", "main"); o.Status != c.status || len(ends) != 1 || ends[0].End != "open" {
			t.Errorf("%s: status %d, and main ends as %+v", c.end, o.Status, ends)
		}
	}
}

func TestPacking(t *testing.T) {
	usePatches(t)
	const small, large = 500, 220_000
	for _, c := range []struct {
		mode   string
		calls  int
		packed bool
	}{{"auto", small, false}, {"auto", 200_000, false}, {"auto", large, true}, {"always", small, true}, {"never", large, false}} {
		t.Run(fmt.Sprint(c.mode, c.calls), func(t *testing.T) {
			t.Parallel()
			r := recordUnharmed(t, []string{"--pack", c.mode, "--call-graph", "none", "-f", "work"}, puppet(t), "call", strconv.Itoa(c.calls))
			expectCalls(t, r.Path, c.calls)
			samples, told := perfSamples(t, r.Path), strings.Contains(r.Stderr, "gouprobe export --format perf")
			if told != c.packed || c.packed && samples >= 2*c.calls || !c.packed && samples != 2*c.calls {
				t.Errorf("perf finds %d samples, after:\n%s", samples, r.Stderr)
			}
			if !c.packed {
				return
			}
			if n := perfSamples(t, viewed{T: t, path: r.Path}.file("unpacked.data", "export", "--format", "perf")); n != 2*c.calls {
				t.Errorf("perf finds %d samples in the export", n)
			}
		})
	}
}

func TestPackedCallsReadLikeOthers(t *testing.T) {
	usePatches(t)
	app := buildEverything(t, "gcc", "-O2")
	tracks := func(flags ...string) [][]string { return tracksOf(readEvents(t, recordUnharmed(t, flags, app).Path)) }
	plain := tracks("--pack", "never")
	if len(plain) == 0 {
		t.Fatal("no call can be read")
	}
	for _, flags := range [][]string{{"--pack", "always"}, {"--pack", "always", "-z"}} {
		if packed := tracks(flags...); !slices.EqualFunc(packed, plain, slices.Equal) {
			t.Errorf("with %q:\n%s\nunpacked:\n%s", flags, strings.Join(slices.Concat(packed...), "\n"), strings.Join(slices.Concat(plain...), "\n"))
		}
	}
}

func TestBoundsOnPackedRecordings(t *testing.T) {
	usePatches(t)
	const calls = 400_000
	bounded := func(flag string) (r recording, first, last string) {
		r = recordUnharmed(t, []string{"--pack", "always", flag, "200K", "-f", "work"}, puppet(t), "call", strconv.Itoa(calls), "total")
		events := readEvents(t, r.Path)
		expectTruePairs(t, events)
		kept := only(events, "call", "work")
		if size := sizeOf(t, r.Path); size > 300<<10 || len(kept) < 2000 {
			t.Fatalf("%s: %d calls in %d bytes", flag, len(kept), size)
		}
		return r, fmt.Sprint(kept[0].Args["n"]), fmt.Sprint(kept[len(kept)-1].Args["n"])
	}
	r, first, _ := bounded("--max-size")
	if mentions(t, r.Stderr, "ended at --max-size"); first != "1" || sizeOf(t, r.Path) > 200<<10 {
		t.Errorf("--max-size keeps %d bytes, from call %s", sizeOf(t, r.Path), first)
	}
	if _, _, last := bounded("--keep-last"); last != strconv.Itoa(calls) {
		t.Errorf("--keep-last ends with call %s", last)
	}
}

func TestPatchesShowFloats(t *testing.T) {
	usePatches(t)
	const source = "values/floats/floats.c"
	for _, build := range [][]string{{"gcc", "-O0"}, {"gcc", "-O2"}, {"clang", "-O0"}, {"clang", "-O2"}} {
		checkPromises(t, testenv.Build(t, build[0], source, "-g", build[1]), source, "-f", "t_*")
	}

	v := viewed{T: t, path: record(t, "-f", "t_same", "--", testenv.Build(t, "gcc", source, "-g", "-O2")).Path}
	expectMatches(t, v.run("script", "--json"), `"x":0\.1\b`, `"x":-0\b`, `"ret":"NaN"`, `"ret":"-Inf"`)
	expectMatches(t, v.run("script", "--tree"), `t_same\(x=0\.1\) = 0\.1$`, `t_same\(x=NaN\) = NaN$`)
	expectMatches(t, testenv.Output(t, "perf", "script", "-G", "-i", v.file("perf.data", "export", "--format", "perf")), `x=0\.1$`, `ret=-Inf `)
	if n := len(v.timeline().slices); n != 4 {
		t.Errorf("the timeline has %d calls", n)
	}
	for where, want := range map[string]int{"x > 0.05": 1, "x < -1e300": 1, "ret == 0": 1, "x <= 1": 3} {
		if got := callCounts(readEvents(t, v.path, "--where", where))["t_same"]; got != want {
			t.Errorf("--where %q finds %d calls, want %d", where, got, want)
		}
	}
}

func TestFunctionWithoutRoomForAPatchIsNamed(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, []string{"-f", "t_*"}, testenv.Build(t, "gcc", stringsSource, "-g", "-O1"))
	if counts := callCounts(readEvents(t, r.Path)); !r.lacksRoom("t_kinds") || counts["t_kinds"] != 0 || counts["t_parse"] != 1 {
		t.Errorf("t_kinds is one byte long. Calls: %v\n%s", counts, r.Stderr)
	}
}

func TestPatchesAsAssembly(t *testing.T) {
	usePatches(t)
	jump := regexp.MustCompile(`\bjmp`)
	for flag, want := range map[string]bool{"-v": false, "-vv": true} {
		r := record(t, flag, "-f", "work", "--", puppet(t), "call", "1")
		if mentions(t, r.Stderr, "work: "); jump.MatchString(r.Stderr) != want {
			t.Errorf("%s says:\n%s", flag, r.Stderr)
		}
	}
}

// recordByDefault records without privileges and without --engine, over an old file.
func recordByDefault(t *testing.T, args ...string) recording {
	t.Helper()
	path := filepath.Join(openDir(t), "perf.data")
	check(t, os.WriteFile(path, []byte("earlier"), 0o644))
	return recording{startJob(t, append([]string{gouprobePath, "record", "-o", path}, args...), withoutPrivileges(t)).finish(), path}
}

func TestKernelPatchesTakeThePlaceOfUprobes(t *testing.T) {
	overlap(t)
	r := recordByDefault(t, "--", puppet(t), "call", "3", "total")
	first, _, _ := strings.Cut(r.Stderr, "\n")
	mentions(t, first, "using the patch engine", "uprobes are not allowed")
	if expectWork(t, readEvents(t, r.Path), 3); r.Stdout != "total 3\n" || strings.Count(r.Stderr, "\n") != 3 {
		t.Errorf("want that line, the summary and the next step: %+v", r.outcome)
	}
	if quiet := recordByDefault(t, "-q", "--", puppet(t), "call", "3"); quiet.Stderr != "" {
		t.Errorf("with -q: %s", quiet.Stderr)
	}
}

func TestUprobesAreTheDefaultWhereTheyAreAllowed(t *testing.T) {
	r := record(t, "--engine", "auto", "-v", "-f", "work", "--", puppet(t), "call", "1")
	if mentions(t, r.Stderr, "(emulated)"); strings.Contains(r.Stderr, "patch") {
		t.Error(r.Stderr)
	}
	j, _ := startRecord(t, "--engine", "auto", "--pack", "always", "--", puppet(t))
	mentions(t, j.finish().Stderr, "add --engine patch")
}

func TestWhatPatchesCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	app := puppet(t)
	for cause, args := range map[string][]string{
		"-a needs uprobes":                  {"-a", "-x", app},
		"--attach bpf needs uprobes":        {"--attach", "bpf", app, "say", "ran"},
		"--returns uretprobe needs uprobes": {"--returns", "uretprobe", app, "say", "ran"},
	} {
		for engine, remedies := range map[string][]string{
			"patch": {"use --engine uprobe"},
			"auto":  {"uprobes are not allowed here", "sudo", "The patch engine cannot"},
		} {
			r := recordByDefault(t, append([]string{"--engine", engine}, args...)...)
			old, _ := os.ReadFile(r.Path)
			if mentions(t, r.Stderr, append(remedies, cause)...); r.Status != 1 || r.Stdout != "" || string(old) != "earlier" {
				t.Errorf("%s %q: %+v, and the old file has %d bytes", engine, args, r.outcome, len(old))
			}
		}
	}
}

func TestKernelDoctorIsContentWithoutPrivileges(t *testing.T) {
	overlap(t)
	o := startJob(t, []string{gouprobePath, "doctor"}, withoutPrivileges(t)).finish()
	uprobes, patches, _ := strings.Cut(o.Stdout, "--engine patch\n")
	mentions(t, uprobes, "--engine uprobe\n", "FAIL")
	if mentions(t, patches, "ok ", "can record with the patch engine"); o.Status != 0 || strings.Contains(patches, "FAIL") {
		t.Errorf("%+v", o)
	}
}
