package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// story lists the events of length with their tags, and checks their stacks and their other integer.
func story(t *testing.T, events []traceEvent, stacks bool) string {
	t.Helper()
	var parts []string
	for _, e := range events {
		switch {
		case e.Func != "length":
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
			if got := story(t, readEvents(t, r.Path), !strings.Contains(c.flags, "none")); got != c.want {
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
		if got, want := story(t, readEvents(t, r.Path), true), "call(1) return call(2) unwound call(3) return"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestStockPerfShowsTheFault(t *testing.T) {
	r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "record/crashing.c", "-g", "-O2"), "die")
	_, fault, _ := strings.Cut(testenv.Output(t, "perf", "script", "-i", r.Path), "gouprobe:fault:")
	mentions(t, fault, "sig=11", "length+", "measure+")
}
