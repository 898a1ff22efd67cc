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

func sameSequence(t *testing.T, judge string, got, want []string) {
	t.Helper()
	if len(want) < 20 {
		t.Fatalf("%s has seen only %v", judge, want)
	}
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			from := max(0, i-3)
			t.Fatalf("call %d differs: from call %d on there are %v, and %s has %v", i, from, got[from:min(i+3, len(got))], judge, want[from:min(i+3, len(want))])
		}
	}
}

// callsByGDB returns the hits of a breakpoint on each PLT stub that objdump knows.
func callsByGDB(t *testing.T, command []string) []string {
	args := []string{testenv.Tool(t, "gdb"), "-nx", "-batch"}
	script := []string{"set debuginfod enabled off", "set auto-solib-add off", "unset environment LINES", "unset environment COLUMNS"}
	listing := testenv.Output(t, "objdump", "-d", "-j", ".plt", "-j", ".plt.got", "-j", ".plt.sec", command[0])
	stubs := regexp.MustCompile(`(?m)^(\w+) <(\w+)@plt>:`).FindAllStringSubmatch(listing, -1)
	// Once the libraries are loaded, a name may stand for a stub of theirs.
	script = append(script, "starti", fmt.Sprintf("set $bias = (long) &'%s@plt' - 0x%s", stubs[0][2], stubs[0][1]))
	for _, stub := range stubs {
		script = append(script, fmt.Sprintf(`dprintf *($bias + 0x%s), "<%s>\n"`, stub[1], stub[2]))
	}
	for _, line := range append(script, "continue") {
		args = append(args, "-ex", line)
	}
	return firstGroups(`<(\w+)>\n`, startJob(t, slices.Concat(args, []string{"--args"}, command), asRecorder(t)).finish().Stdout)
}

// ltrace finds the functions by their JUMP_SLOT relocations. Where a program also takes a function's address, its
// stub is in .plt.got and has none, and ltrace misses all its calls. gdb shows that those calls are made.
func TestLibraryCallsEqualLtraces(t *testing.T) {
	usePatches(t)
	for _, command := range [][]string{
		{"ls", "-l", testenv.Testdata("libcalls")},
		{"cat", "/no/such/file"},
		{"sqlite3", "-init", "/dev/null", ":memory:", "create table t(a); insert into t values(1),(22); select a, hex(a) from t"},
	} {
		t.Run(command[0], func(t *testing.T) {
			overlap(t)
			command[0] = testenv.Tool(t, command[0])
			events := readEvents(t, recordUnharmed(t, []string{"--libcalls"}, command...).Path)
			var calls, lengths []string
			for _, e := range events {
				switch {
				case e.Type == "call":
					calls = append(calls, e.Symbol)
				case e.Type != "return":
				case e.Dur == nil && e.Func != "exit":
					t.Errorf("%s ends as %s, without a duration", e.Func, e.End)
				case e.Func == "strlen":
					lengths = append(lengths, fmt.Sprint(e.Ret))
				}
			}

			path := filepath.Join(openDir(t), "ltrace")
			startJob(t, append([]string{testenv.Tool(t, "ltrace"), "-o", path}, command...), asRecorder(t)).finish()
			listing, err := os.ReadFile(path)
			check(t, err)
			visible := firstGroups(`JUMP_SLOT +\w+ +(\w+)`, testenv.Output(t, "readelf", "-rW", command[0]))
			blind := func(name string) bool { return !slices.Contains(visible, name) }
			sameSequence(t, "ltrace", slices.DeleteFunc(slices.Clone(calls), blind), firstGroups(`(?m)^(\w+)\(`, string(listing)))
			if want := firstGroups(`(?m)^strlen\(.* = (\d+)$`, string(listing)); !slices.Equal(lengths, want) {
				t.Errorf("strlen returns %v, and for ltrace %v", lengths, want)
			}

			missed := slices.DeleteFunc(slices.Clone(calls), func(name string) bool { return !blind(name) })
			t.Logf("%d calls, of which ltrace misses %d: %s", len(calls), len(missed), strings.Join(slices.Compact(slices.Sorted(slices.Values(missed))), " "))
			// The start-up code's call is left out on purpose.
			sameSequence(t, "gdb", calls, slices.DeleteFunc(callsByGDB(t, command), func(name string) bool { return name == "__cxa_finalize" }))
		})
	}
}
