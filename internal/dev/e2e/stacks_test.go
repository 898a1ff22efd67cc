package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/perfdata"
)

// debuggerStacks returns gdb's backtrace at each spot of spots.c.
func debuggerStacks(t *testing.T, program string) map[string][]traceFrame {
	t.Helper()
	stacks := map[string][]traceFrame{}
	out := testenv.Output(t, "gdb", "-nx", "-batch", "-x", testenv.Testdata("flow/backtraces.py"), program)
	for line := range strings.Lines(out) {
		if text, ok := strings.CutPrefix(line, "backtrace "); ok {
			var frames []traceFrame
			if err := json.Unmarshal([]byte(text), &frames); err != nil {
				t.Fatal(err)
			}
			stacks[frames[0].Func] = frames
		}
	}
	if len(stacks) != 5 {
		t.Fatalf("gdb stopped at %d spots:\n%s", len(stacks), out)
	}
	return stacks
}

// sameInAnyRun spells a stack without what differs between runs and tools: the
// pages of addresses, and which of libc's aliases names a function.
func sameInAnyRun(frames, traced []traceFrame) string {
	var text strings.Builder
	for i, f := range frames {
		if i < len(traced) && !strings.HasSuffix(traced[i].File, "spots.c") {
			f.Func = ""
		}
		fmt.Fprintf(&text, "\t%s %s line %d inlined %v\n", f.Addr[len(f.Addr)-3:], f.Func, f.Line, f.Inlined)
	}
	return text.String()
}

func TestStacksEqualDebuggers(t *testing.T) {
	for _, build := range [][]string{
		{"gcc", "-O0"}, {"gcc", "-O2", withoutFP}, {"clang", "-O2", withFP}, {"clang", "-Os", "-static"},
	} {
		t.Run(strings.Join(build, ""), func(t *testing.T) {
			t.Parallel()
			program := buildFlow(t, build[0], "spots.c", build[1:]...)
			want := debuggerStacks(t, program)
			// With "around" the stacks pass through a uretprobe's trampoline.
			onBothEngines(t, func(t *testing.T) {
				for _, flags := range [][]string{{"-f", "spot_*"}, {"-f", "spot_*", "-f", "around", "--call-graph", "dwarf", "--returns", uretprobeOrInsn(t)}} {
					events := readEvents(t, recordUnharmed(t, flags, program).Path)
					for spot, frames := range want {
						calls := only(events, "call", spot)
						if len(calls) != 1 || calls[0].StackTruncated {
							t.Errorf("with %q, want one whole stack at %s: %+v", flags, spot, calls)
							continue
						}
						got := calls[0].Stack
						// A chain of frame pointers ends at main's caller.
						if i := slices.Index(calls[0].funcs(), "main"); i == len(got)-2 && len(frames) > len(got) {
							frames = frames[:len(got)]
						}
						if a, b := sameInAnyRun(got, got), sameInAnyRun(frames, got); a != b {
							t.Errorf("with %q, the stack at %s is\n%sbut gdb's is\n%s", flags, spot, a, b)
						}
					}
				}
			})
		})
	}
}

// entryCallers are the callers of each at_* function of entries.c.
var entryCallers = []string{"inner", "again", "again", "again", "outer", "main"}

func buildEntries(t *testing.T) string { return buildFlow(t, "gcc", "entries.c", "-O0", "-static") }

func checkEntryStacks(t *testing.T, events []traceEvent, want int) {
	t.Helper()
	events = slices.DeleteFunc(events, func(e traceEvent) bool { return e.Type == "return" || !strings.HasPrefix(e.Func, "at_") })
	if len(events) != want {
		t.Errorf("%d hits, want %d", len(events), want)
	}
	for _, e := range events {
		got := e.funcs()
		if main := slices.Index(got, "main"); e.StackTruncated || main < 1 || got[0] != e.Func || !slices.Equal(got[1:main+1], entryCallers) {
			t.Errorf("the stack of %s is %v, truncated %v", e.Event, got, e.StackTruncated)
		}
	}
}

func TestKernelCallerIsThereOnce(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := buildEntries(t)
		for _, graph := range []string{"fp", "dwarf", "auto"} {
			// Uretprobes on the callers put trampolines into the chain.
			for _, more := range [][]string{nil, {"-f", "outer", "-f", "again", "--returns", uretprobeOrInsn(t)}} {
				r := recordUnharmed(t, append([]string{"--call-graph", graph, "-f", "at_*"}, more...), program)
				checkEntryStacks(t, readEvents(t, r.Path), 5)
			}
		}
	})
}

func TestKernelChainEndsInAPrologue(t *testing.T) {
	r := recordUnharmed(t, []string{"--call-graph", "fp", "-e", "at_second_push+1"}, buildEntries(t))
	hits := only(readEvents(t, r.Path), "event", "")
	if len(hits) != 1 {
		t.Fatalf("want one hit: %+v", hits)
	}
	// The caller is on the stack, where a chain does not look.
	if got := hits[0].funcs(); !hits[0].StackTruncated || !slices.Equal(got, []string{"at_second_push"}) {
		t.Errorf("the stack at a second push is %v, truncated %v", got, hits[0].StackTruncated)
	}
}

// rawChains returns the user addresses in each call chain of a recording.
func rawChains(t *testing.T, path string) (chains [][]string) {
	t.Helper()
	src, err := perfdata.Open(path, perfdata.ReaderOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = src.Close() }()
	for rec, err := src.Next(); err == nil; rec, err = src.Next() {
		if rec.Type != perfdata.RecordSample || len(rec.Sample.Callchain) == 0 {
			continue
		}
		var chain []string
		for _, address := range rec.Sample.Callchain {
			if address < perfdata.ContextMax {
				chain = append(chain, fmt.Sprintf("%#x", address))
			}
		}
		chains = append(chains, chain)
	}
	return chains
}

func TestKernelRawChainAtPush(t *testing.T) {
	r := recordUnharmed(t, []string{"--call-graph", "fp", "-f", "at_push"}, buildEntries(t))
	events, chains := readEvents(t, r.Path), rawChains(t, r.Path)
	calls := only(events, "call", "at_push")
	if checkEntryStacks(t, events, 1); t.Failed() || len(chains) != 1 {
		t.Fatalf("the raw chains are %v", chains)
	}
	inChain := slices.Contains(chains[0], calls[0].Stack[1].Addr)
	t.Logf("the kernel's own chain has the caller: %v", inChain)
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	if strings.HasPrefix(string(release), "5.10.") && inChain {
		t.Error("this kernel was chosen because it leaves the caller out, but it does not")
	}
	if !slices.Contains(chains[0], calls[0].Stack[2].Addr) {
		t.Errorf("the raw chain %v lacks even the caller's caller, %s", chains[0], calls[0].Stack[2].Addr)
	}
}

func TestStacksWithoutTheBinary(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		dir := t.TempDir()
		install := func(source, path string) {
			data, err := os.ReadFile(source)
			if err == nil {
				_ = os.MkdirAll(filepath.Dir(path), 0o755)
				err = os.WriteFile(path, data, 0o755)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		program, original := filepath.Join(dir, "app"), buildFlow(t, "gcc", "entries.c", "-O0")
		install(original, program)
		r := recordUnharmed(t, []string{"-f", "at_*", "-f", "inner", "-f", "again", "-f", "outer", "-f", "main"}, program)

		install(buildFlow(t, "gcc", "deep.c", "-O0"), program)
		checkEntryStacks(t, readEvents(t, r.Path), 5)
		if o := tryGouprobe(t, "script", "-i", r.Path); strings.Count(o.Stderr, "has changed") != 1 || strings.Contains(o.Stdout, "t_down") {
			t.Errorf("a rebuilt binary must be refused with one warning:\n%s%s", o.Stderr, o.Stdout)
		}
		if err := os.Remove(program); err != nil {
			t.Fatal(err)
		}
		checkEntryStacks(t, readEvents(t, r.Path), 5)

		symfs := filepath.Join(dir, "symfs")
		install(original, filepath.Join(symfs, program))
		calls := only(readEvents(t, r.Path, "--symfs", symfs), "call", "inner")
		if len(calls) != 1 || !strings.HasSuffix(calls[0].Stack[0].File, "entries.c") {
			t.Errorf("with --symfs, want one call of inner with its source file: %+v", calls)
		}
	})
}

// perfRecord defines probes with perf, records a program with them, and removes them.
func perfRecord(t *testing.T, program string, specs []string, flags ...string) string {
	t.Helper()
	testenv.Kernel(t)
	group := fmt.Sprintf("stacks%d", os.Getpid())
	add := []string{"probe", "-q", "-x", program}
	for _, spec := range specs {
		name, _, _ := strings.Cut(spec, "%")
		add = append(add, "-a", group+":"+name+"="+spec)
	}
	testenv.Output(t, "perf", add...)
	defer testenv.Output(t, "perf", "probe", "-q", "-d", group+":*")
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Output(t, "perf", slices.Concat([]string{"record", "-q", "-N", "-o", path, "-e", group + ":*"}, flags, []string{program})...)
	return path
}

func TestStacksOfPerfsProbes(t *testing.T) {
	program := testenv.Build(t, "gcc", "flow/entries.c", "-O0")
	specs := []string{"at_push", "at_push%return", "at_endbr", "at_endbr%return", "at_other", "again", "again%return"}
	for _, flags := range [][]string{{"-g"}, {"--call-graph", "dwarf"}} {
		events := readEvents(t, perfRecord(t, program, specs, flags...))
		var got []string
		for _, e := range events {
			got = append(got, fmt.Sprintf("%s %s %d %v", e.Type, e.Func, e.Depth, e.Dur != nil))
		}
		want := []string{
			"call again 0 false", "call again 1 false", "call again 2 false",
			"call at_push 3 false", "return at_push 3 true", "call at_endbr 3 false", "return at_endbr 3 true",
			"event at_other 0 false",
			"return again 2 true", "return again 1 true", "return again 0 true",
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %q the events are\n%q, want\n%q", flags, got, want)
		}
		checkEntryStacks(t, events, 3)
	}
}

func TestStacksOfPerfsSamples(t *testing.T) {
	t.Parallel()
	testenv.Kernel(t)
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Output(t, "perf", "record", "-q", "-N", "-o", path, "--call-graph", "dwarf",
		"-e", "cpu-clock/period=1000000/u", "-e", "sched:sched_switch", buildFlow(t, "gcc", "clock.c", "-O1"))
	inVDSO, asleep := 0, 0
	for _, e := range readEvents(t, path) {
		names := e.funcs()
		switch {
		case len(names) > 0 && e.Stack[0].Object == "[vdso]":
			if inVDSO++; e.StackTruncated || !slices.Contains(names, "spin") {
				t.Errorf("the stack in the vDSO is %v, truncated %v", names, e.StackTruncated)
			}
		case slices.Contains(names, "nap") && slices.Contains(names, "do_nanosleep"):
			if asleep++; e.StackTruncated || e.Args["prev_comm"] != "clock" {
				t.Errorf("the switch has the fields %v and the stack %v, truncated %v", e.Args, names, e.StackTruncated)
			}
		}
	}
	if inVDSO == 0 || asleep == 0 {
		t.Errorf("%d samples in the vDSO, and %d switches under nap", inVDSO, asleep)
	}
}
