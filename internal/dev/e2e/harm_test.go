package e2e_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// The kernel keeps one list of pending uretprobes for a thread. These programs
// leave and resume frames in ways that no list of hazards would foresee.
func TestStackSwitchesGetNoUretprobe(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for w, way := range []string{"LONGJMP", "CONTEXT", "TIMER", "NAMELESS", "LEAVE", "DISTANCE", "HALF"} {
			for f, flags := range []string{"-O0", "-O2", "-O2 -s"} {
				if leftToStress(t, w+f) {
					continue
				}
				t.Run(way+flags, func(t *testing.T) {
					t.Parallel()
					app := testenv.Build(t, "gcc", "harm/switches.c", append(strings.Fields(flags), "-D"+way)...)
					r := recordUnharmed(t, nil, app)
					counts := callCounts(readEvents(t, r.Path))
					if r.Stdout != "main 0\nother 0\nmain 1\nother 1\nmain 2\ndone\n" || len(counts) < 4 || flags != "-O2 -s" && counts["yield"] != 6 {
						t.Errorf("calls: %v; output:\n%s", counts, r.Stdout)
					}
					if patched(t) {
						return
					}
					if forced := record(t, "--returns", "uretprobe", "--", app); forced.Stdout == r.Stdout {
						t.Error("uretprobes do this program no harm, so it shows nothing")
					}
				})
			}
		}
	})
}

func TestHiddenHazardsGetNoUretprobe(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, level := range []string{"-O0", "-O2"} {
			r := recordUnharmed(t, nil, testenv.Build(t, "g++", "record/faulting.cc", level, "-fnon-call-exceptions"))
			want := 1
			if patched(t) && level == "-O2" { // its first instruction is the one that throws
				want = 0
				mentions(t, r.Stderr, "load: ", "-fnon-call-exceptions")
			}
			if loads := callCounts(readEvents(t, r.Path))["load"]; loads != want || r.Stdout != "caught 11\n" {
				t.Errorf("%s: %d calls of load are traced; %+v", level, loads, r.outcome)
			}
		}
	})
}

func TestOnlyProvedCallsGetAUretprobe(t *testing.T) {
	app := restless(t)
	given := regexp.MustCompile(`(\w+): entry at .* returns: uretprobe`)
	for _, c := range []struct{ args, want string }{
		{"APP once", "third"},
		{"-f first -f main APP once", "first"},
		{"-f first -e second%return APP once", ""},
		{"-x APP env APP once", ""}, // env could have preloaded anything
	} {
		r := record(t, strings.Fields("-v "+strings.ReplaceAll(c.args, "APP", app))...)
		var functions []string
		for _, m := range given.FindAllStringSubmatch(r.Stderr, -1) {
			functions = append(functions, m[1])
		}
		returns := only(readEvents(t, r.Path), "return", "first")
		if got := strings.Join(functions, " "); got != c.want || len(returns) != 1 || returns[0].Dur == nil {
			t.Errorf("%s: uretprobes on %q, want %q; first returns as %+v", c.args, got, c.want, returns)
		}
	}
}

func TestKernelRelocatedCodeIsRefused(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, flags := range [][]string{{"-Wl,-z,notext"}, {"-fuse-ld=lld", "-Wl,-z,notext"}} {
			r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "harm/relocated.c", append(flags, "-O2")...))
			mentions(t, r.Stderr, "keep: the loader rewrites its code (a text relocation)")
			if counts := callCounts(readEvents(t, r.Path)); r.Stdout != "kept 7\n" || counts["main"] != 1 || strings.Count(r.Stderr, "warning") != 1 {
				t.Errorf("calls: %v; %+v", counts, r.outcome)
			}
		}
	})
}

func TestCodeThatIsKnownToChangeIsRefused(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for says, flags := range map[string][]string{
			"without -hugify":    {"-DHUGIFIED"},
			"a writable segment": {"-static", "-Wl,-N", "-nostdlib", "-Wl,--entry=main,--unresolved-symbols=ignore-all"},
		} {
			j, _ := startRecord(t, "-f", "keep", "--", testenv.Build(t, "gcc", "harm/relocated.c", flags...))
			o := j.finish()
			if mentions(t, o.Stderr, says); o.Status != 1 || o.Stdout != "" {
				t.Errorf("%+v", o)
			}
		}
	})
}

// moves builds the program that copies, remaps or rewrites its own code.
func moves(t testing.TB) string {
	t.Helper()
	return testenv.Build(t, "gcc", "harm/moves.c", "-g", "-O0")
}

func TestKernelChangesToProbedCodeAreTold(t *testing.T) {
	const trapped = 128 + int(syscall.SIGTRAP)
	for _, c := range []struct {
		how, says string
		status    int
	}{
		{"discard", "has discarded pages of its code", 0},
		{"reload", "has replaced pages of its code", 0},
		{"reload-by-move", "has replaced pages of its code", 0},
		{"patch", "has made its code writable", 0},
		{"remap", "got SIGTRAP from a probe's breakpoint", trapped},
		{"copy", "it has probably copied traced code", trapped},
		{"copy-in-child", "it has probably copied traced code", 0},
		{"own-trap", "", trapped},
		{"elsewhere", "", 0},
	} {
		t.Run(c.how, func(t *testing.T) {
			r := record(t, "-f", "twice", "--", moves(t), c.how)
			if r.Status != c.status || callCounts(readEvents(t, r.Path))["twice"] == 0 {
				t.Errorf("%+v", r.outcome)
			}
			if c.says == "" {
				expectQuiet(t, r)
			}
			mentions(t, r.Stderr, c.says)
			mentions(t, tryGouprobe(t, "report", "-i", r.Path).Stderr, c.says)
		})
	}
}

func TestStrayBreakpointAfterTheRecordingIsExplained(t *testing.T) {
	j, _ := startRecord(t, "--duration", "500ms", "-f", "twice", "--", moves(t), "copy", "wait")
	j.await("no longer traced")
	mentions(t, j.finish().Stderr, "died of SIGTRAP", "--exclude")
}

func TestKernelRunningProcessWithOtherCodeIsLeftAlone(t *testing.T) {
	app := moves(t)
	testenv.Kernel(t)
	for _, c := range []struct{ how, says, prints string }{
		{"remap", "its code is no longer the file's", "4"},
		{"remap-all", "its code is no longer the file's", "4"},
		{"patch", "has rewritten its code", "6"},
	} {
		target := startJob(t, []string{app, c.how, "wait"})
		target.await("ready")
		j, _ := startRecord(t, "-p", strconv.Itoa(target.Process.Pid), "-f", "twice")
		o := j.finish()
		if mentions(t, o.Stderr, "twice: ", c.says); o.Status != 1 || target.finish().Stdout != "2\nready\n"+c.prints+"\n" {
			t.Errorf("%s: %+v", c.how, o)
		}
	}
}

func TestReplacedFileIsTold(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app, next := copyOf(t, puppet(t), "puppet"), copyOf(t, puppet(t), "next")
		r := record(t, "-x", app, "-f", "work", "--", "/bin/sh", "-c", `"$0" call 1 && mv "$1" "$0" && "$0" call 2`, app, next)
		mentions(t, r.Stderr, app+" has been replaced by another file")
		expectWork(t, readEvents(t, r.Path), 1)
	})
}

// A tracer of all processes puts breakpoints into every private mapping of the file, a recorder's own too.
func TestAnotherTracersBreakpointsAreNotTakenForCode(t *testing.T) {
	app := copyOf(t, puppet(t), "puppet")
	sites := func() string {
		return gouprobe(t, "probe", "-x", app, "-D", "work+1", "-D", "work%return", "-D", "calls%return")
	}
	alone := sites()
	everywhere, _ := startRecord(t, "-a", "-x", app, "-e", "work+0", "-f", "calls")
	everywhere.await("Ctrl-C ends")
	if beside := sites(); beside != alone {
		t.Errorf("alone:\n%sbeside another tracer:\n%s", alone, beside)
	}
	target, pid := waitingPuppet(t, app, "call", "3")
	r, _ := traceRunning(t, target, "-p", pid, "-f", "work")
	expectWork(t, readEvents(t, r.Path), 3)
	check(t, everywhere.Process.Signal(os.Interrupt))
	everywhere.finish()
}
