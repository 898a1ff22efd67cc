package e2e_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// runTimeAddress matches a pointer that differs between runs. A function pointer keeps its name.
var runTimeAddress = regexp.MustCompile(`0x[0-9a-f]{6,}`)

// spelled returns an event without its time, its ids and the pages of its addresses.
func spelled(e traceEvent) string {
	text := fmt.Sprintf("%s %s in %s depth=%d end=%s timed=%v inherited=%v args=%v ret=%v", e.Type, e.Func, filepath.Base(e.Object),
		e.Depth, e.End, e.Dur != nil, e.Inherited, e.Args, e.Ret)
	text = runTimeAddress.ReplaceAllString(text, "PTR")
	// An engine may put the entry site some instructions into the function, so the innermost address differs.
	own := slices.IndexFunc(e.Stack, func(f traceFrame) bool { return !f.Inlined })
	for _, f := range e.Stack[own+1:] {
		text += fmt.Sprintf(" <%s@%s", f.Func, f.Addr[max(len(f.Addr)-3, 0):])
	}
	if e.StackTruncated {
		text += " <..."
	}
	return text
}

// tracksOf returns the events of each thread and fiber, in an order that does not depend on the scheduler.
func tracksOf(events []traceEvent) [][]string {
	tracks := map[[2]int][]string{}
	for _, e := range events {
		key := [2]int{e.TID, e.Track}
		tracks[key] = append(tracks[key], spelled(e))
	}
	return slices.SortedFunc(maps.Values(tracks), slices.Compare)
}

// expectEnginesAgree records a program with each engine, and compares the calls.
func expectEnginesAgree(t *testing.T, program string, flags ...string) {
	testenv.Kernel(t)
	var uprobes, patches [][]string
	t.Run("record", func(t *testing.T) {
		onBothEngines(t, func(t *testing.T) {
			tracks := tracksOf(readEvents(t, recordUnharmed(t, flags, program).Path))
			if patched(t) {
				patches = tracks
			} else {
				uprobes = tracks
			}
		})
	})
	if len(uprobes) == 0 {
		t.Fatal("uprobes have recorded nothing")
	}
	if len(uprobes) != len(patches) {
		t.Errorf("%s with %q: %d tracks with uprobes, and %d with patches", program, flags, len(uprobes), len(patches))
	}
	for i := range min(len(uprobes), len(patches)) {
		want, got := append(uprobes[i], "the end"), append(patches[i], "the end")
		for j := range min(len(want), len(got)) {
			if want[j] != got[j] {
				t.Errorf("%s with %q, track %d, event %d:\nuprobes: %s\npatches: %s", program, flags, i, j, want[j], got[j])
				break
			}
		}
	}
}

// buildEverything builds the program that enters and leaves functions in every way, with its library.
func buildEverything(t *testing.T, compiler string, flags ...string) string {
	t.Helper()
	library := testenv.Testdata("engines/library.c")
	if !slices.Contains(flags, "-static") {
		library = testenv.Build(t, compiler, "engines/library.c", "-g", flags[0], "-shared", "-fPIC")
	}
	return testenv.Build(t, compiler, "engines/app.c", slices.Concat([]string{"-g", "-pthread"}, flags, []string{library})...)
}

func TestEnginesAgree(t *testing.T) {
	// Where no debug data describes a result it is rax, whatever is left there.
	const few, noValues = "-f t_*", "--args none"
	for i, c := range []struct{ compiler, source, build, flags string }{
		{"gcc", "app.c", "-O0", ""},
		{"gcc", "app.c", "-O1 -no-pie -fno-pie", "-f t_double -f t_inner -f t_compare"},
		{"gcc", "app.c", "-O2 -fcf-protection=full", ""},
		{"gcc", "app.c", "-O3 -static -fno-reorder-blocks-and-partition", few}, // or a cold part has no room for a jump
		{"gcc", "app.c", "-O2 -s", noValues},
		{"gcc", "app.c", "-O2 " + withFP, "--call-graph fp"},
		{"clang", "app.c", "-O0 -fcf-protection=full -no-pie -fno-pie", "-f t_negate -f t_fib -f t_child"},
		{"clang", "app.c", "-O2 -static", few + " --call-graph dwarf"},
		{"clang", "app.c", "-O3", ""},
		{"gcc", "flow.c", "-O3", few + " " + noValues}, // some results are process ids
		{"clang", "fibers.c", "-O1", few},
		{"gcc", "throws.cc", "-O0", ""},
		{"gcc", "throws.cc", "-O3 -static", few},
		{"clang", "throws.cc", "-O2 -fcf-protection=full -s", noValues},
		{"rustc", "panics.rs", "-g", "-f panics::t_*"},
		{"rustc", "panics.rs", "-g -O", ""},
	} {
		if leftToStress(t, i) {
			continue
		}
		t.Run(c.compiler+" "+c.source+" "+c.build, func(t *testing.T) {
			var program string
			switch build := strings.Fields(c.build); c.source {
			case "app.c":
				program = buildEverything(t, c.compiler, build...)
			case "panics.rs":
				program = testenv.Build(t, c.compiler, "flow/panics/panics.rs", build...)
			default:
				program = buildFlow(t, c.compiler, c.source, build...)
			}
			expectEnginesAgree(t, program, strings.Fields(c.flags)...)
		})
	}
}

func TestKernelEnginesAgree(t *testing.T) {
	expectEnginesAgree(t, buildEverything(t, "gcc", "-O2"))
}
