package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// callsOfLength spells the events of the function length in crashing.c, as in "call(TAG) return".
// It checks their depth, their argument least and, if asked, their stacks.
func callsOfLength(t *testing.T, events []traceEvent, stacks bool) string {
	t.Helper()
	var parts []string
	for _, e := range events {
		switch {
		case e.Func != "length", e.Args["signal"] != nil:
		case e.Type == "return":
			parts = append(parts, e.End)
		default:
			parts = append(parts, fmt.Sprintf("%s(%v)", e.Type, e.Args["tag"]))
			if fmt.Sprint(e.Args["least"]) != "7" || e.Type == "call" && e.Depth != 2 {
				t.Errorf("depth %d, arguments %v", e.Depth, e.Args)
			}
			if got := e.funcs(); stacks && (len(got) < 3 || !slices.Equal(got[:3], []string{"length", "measure", "main"})) {
				t.Errorf("the stack of %s is %q", parts[len(parts)-1], got)
			}
		}
	}
	return strings.Join(parts, " ")
}

func TestKernelFaultBeforeTheEntrySiteIsSeen(t *testing.T) {
	app := testenv.Build(t, "gcc", "record/crashing.c", "-g", "-O2", "-fno-omit-frame-pointer")
	const died = "call(1) return call(2) open"
	for _, c := range []struct{ mode, flags, want string }{
		{"die", "", died},
		{"die", "--returns insn --call-graph fp", died},
		{"die", "--call-graph none", died},
		{"jump", "", "call(1) return event(2) call(3) return"},
		{"resume", "", "call(1) return event(2) call(2) return call(3) return"},
	} {
		t.Run(c.mode+" "+c.flags, func(t *testing.T) {
			r := recordUnharmed(t, append(strings.Fields(c.flags), "-v"), app, c.mode)
			if strings.Contains(r.Stderr, "length: entry at +0x0 ") || !strings.Contains(r.Stderr, "length: entry at") {
				t.Fatalf("the site has not passed the read:\n%s", r.Stderr)
			}
			if got := callsOfLength(t, readEvents(t, r.Path), !strings.Contains(c.flags, "none")); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			said := tryGouprobe(t, "report", "-i", r.Path).Stderr
			if strings.Contains(said, "length faulted before its entry probe") != (c.mode != "die") {
				t.Errorf("report says: %s", said)
			}
		})
	}
}

func TestNamedFunctionIsProbedBeforeItsFirstRead(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := testenv.Build(t, "gcc", "record/crashing.c", "-g", "-O2")
		r := recordUnharmed(t, []string{"-v", "-f", "length", "-f", "measure", "-f", "main"}, app, "jump")
		if !patched(t) {
			mentions(t, r.Stderr, "length: entry at +0x0 ")
		}
		if got, want := callsOfLength(t, readEvents(t, r.Path), true), "call(1) return call(2) unwound call(3) return"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestStockPerfShowsTheFault(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "record/crashing.c", "-g", "-O2"), "die")
		_, fault, _ := strings.Cut(testenv.Output(t, "perf", "script", "-i", r.Path), "gouprobe:crash:")
		mentions(t, fault, "sig=11", "length+", "measure+")
	})
}

// gdbSees returns what gdb says of the last signal of an untraced run, in the words of the summary.
func gdbSees(t *testing.T, app, mode string) (signal, place, address string) {
	t.Helper()
	said := execute(t, testenv.Tool(t, "gdb"), "-nx", "-batch", "-ex", "run", "-ex", "bt 12", "-ex", "p $_siginfo._sifields._sigfault.si_addr", "--args", app, mode).Stdout
	m := regexp.MustCompile(`(?s)signal (SIG\w+),.*?#\d+ +(?:0x\w+ in )?(t_\w+) \(.*?\) at \S*?(dying.c:\d+).*\$1 = \(void \*\) (\w+)`).FindStringSubmatch(said)
	if m == nil {
		t.Fatalf("gdb says:\n%s", said)
	}
	return m[1], m[2] + " at " + m[3], m[4]
}

func TestCrashIsShown(t *testing.T) {
	app := testenv.Build(t, "gcc", "record/dying.c", "-g", "-O2", "-pthread")
	for mode, hasAddress := range map[string]bool{"field": true, "element": true, "thread": true, "restored": true, "divide": false, "abort": false} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			signal, place, address := gdbSees(t, app, mode)
			onBothEngines(t, func(t *testing.T) {
				r := recordUnharmed(t, []string{"-f", "t_*", "-f", "main"}, app, mode)
				for _, text := range []string{r.Stderr, gouprobe(t, "script", "--tree", "-i", r.Path)} {
					mentions(t, text, signal+" in ", place, "from through at dying.c:")
					if strings.Contains(text, "kernel") || strings.Contains(text, "not known") {
						t.Errorf("the stack is not the program's whole stack:\n%s", text)
					}
					if strings.Contains(text, ", address") != hasAddress || hasAddress && !strings.Contains(text, ", address "+address+"\n") {
						t.Errorf("gdb has the address %s:\n%s", address, text)
					}
				}
			})
		})
	}
}

func TestOnlyCrashesAreShown(t *testing.T) {
	app := testenv.Build(t, "gcc", "record/dying.c", "-g", "-O2", "-pthread")
	onBothEngines(t, func(t *testing.T) {
		if r := recordUnharmed(t, nil, app, "handled"); strings.Contains(r.Stderr, "crash") || r.Status != 0 {
			t.Errorf("%+v", r.outcome)
		}
		if r := recordUnharmed(t, nil, app, "child"); !strings.Contains(r.Stderr, "crashed: SIGSEGV in t_field") || r.Status != 0 {
			t.Errorf("%+v", r.outcome)
		}
		// No handler can run on a stack that has overflowed.
		mentions(t, recordUnharmed(t, []string{"-f", "main"}, app, "overflow").Stderr, "SIGSEGV")
		j, _ := startRecord(t, "-o", "/dev/null", "--", app, "field")
		mentions(t, j.finish().Stderr, "1 of the traced processes crashed")
	})
}

func TestCrashHasItsStackBelowUretprobes(t *testing.T) {
	app := testenv.Build(t, "gcc", "record/dying.c", "-g", "-O0", "-pthread")
	r := recordUnharmed(t, []string{"--returns", "uretprobe", "-f", "t_*", "-f", "through"}, app, "field")
	mentions(t, gouprobe(t, "script", "--tree", "-i", r.Path), "SIGSEGV in t_field", "from through at", "from main at")
}
