package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// flowCall is a call of a t_* function, in the terms of testdata/flow/truth.h.
type flowCall struct {
	Depth      int
	Stack, End string
}

// flow is the calls of a run in the order of their entries, and the inherited calls that returned.
type flow struct {
	calls     []flowCall
	inherited []string
}

// ownFlow parses what a program says of its own calls.
func ownFlow(t *testing.T, output string) flow {
	t.Helper()
	var f flow
	for line := range strings.Lines(output) {
		words := strings.Fields(line)
		serial, _ := strconv.Atoi(words[1])
		switch words[0] {
		case "call":
			depth, _ := strconv.Atoi(words[2])
			f.calls = append(f.calls, flowCall{depth, words[3], "open"})
		case "end":
			f.calls[serial-1].End = words[2]
		default:
			f.inherited = append(f.inherited, words[1])
		}
	}
	if len(f.calls) == 0 {
		t.Fatal("the program printed no calls")
	}
	return f
}

// bareName drops a Go package or a Rust path.
func bareName(function string) string {
	return strings.TrimPrefix(strings.TrimPrefix(function, "main."), "panics::")
}

// isFlowFunction reports whether a function has a prefix of truth.h, and is no closure or compiler's clone.
func isFlowFunction(function, prefix string) bool {
	name := bareName(function)
	return strings.HasPrefix(name, prefix) && !strings.ContainsAny(name, ".:")
}

// tracedFlow extracts the same from a trace, and checks that its calls nest and its times are sound.
func tracedFlow(t *testing.T, events []traceEvent) flow {
	t.Helper()
	type open struct {
		traceEvent
		index int
	}
	var f flow
	tracks := map[int][]open{}
	for _, e := range events {
		if e.Type == "lost" {
			t.Fatalf("%d samples were lost", e.Count)
		}
		if !isFlowFunction(e.Func, "t_") {
			continue
		}
		calls := tracks[e.Track]
		switch {
		case e.Type == "call":
			var stack []string
			for _, name := range e.funcs() {
				if isFlowFunction(name, "t_") || isFlowFunction(name, "u_") {
					stack = append(stack, bareName(name))
				}
			}
			if e.StackTruncated {
				stack = append(stack, "...")
			}
			tracks[e.Track] = append(calls, open{e, len(f.calls)})
			f.calls = append(f.calls, flowCall{Depth: e.Depth, Stack: strings.Join(stack, "<"), End: "never reported"})
		case e.Inherited && len(calls) == 0:
			if e.End == "return" {
				f.inherited = append(f.inherited, e.Func)
			}
		case len(calls) == 0 || calls[len(calls)-1].Func != e.Func || calls[len(calls)-1].Depth != e.Depth:
			t.Fatalf("a return that is not of the innermost open call: %+v", e)
		default:
			c := calls[len(calls)-1]
			tracks[e.Track], f.calls[c.index].End = calls[:len(calls)-1], e.End
			if timed := e.End == "return" || e.End == "tail" || e.End == "unwound" && e.Dur != nil; timed != (e.Dur != nil) || timed && *e.Dur+e.Waited != e.Time-c.Time {
				t.Errorf("the call at %d has a false or missing duration: %+v", c.Time, e)
			}
		}
	}
	return f
}

// flowCheck says how a program is traced, and what of its truth the trace cannot have.
type flowCheck struct {
	flags []string
	// relax changes the expected and the traced call before they are compared.
	relax func(want, got *flowCall)
	// unordered is for a program whose calls run concurrently.
	unordered bool
}

// anyDepth suits a trace of more than the t_* functions.
func anyDepth(want, got *flowCall) { want.Depth, got.Depth = 0, 0 }

// cutStacks allows a stack to be truncated, but not to be wrong.
func cutStacks(want, got *flowCall) {
	if shown, cut := strings.CutSuffix(got.Stack, "..."); cut && strings.HasPrefix(want.Stack+"<", shown) {
		got.Stack = want.Stack
	}
}

func noStacks(want, _ *flowCall) { want.Stack = "" }

func (c flowCheck) run(t *testing.T, command ...string) recording {
	t.Helper()
	r := recordUnharmed(t, c.flags, command...)
	want, got := ownFlow(t, r.Stdout), tracedFlow(t, readEvents(t, r.Path))
	if !slices.Equal(got.inherited, want.inherited) {
		t.Errorf("the forked child returned from %v, want %v", got.inherited, want.inherited)
	}
	if c.unordered {
		order := func(a, b flowCall) int { return strings.Compare(a.Stack+a.End, b.Stack+b.End) }
		slices.SortFunc(want.calls, order)
		slices.SortFunc(got.calls, order)
	}
	wrong := 0
	for i := 0; i < min(len(want.calls), len(got.calls)) && wrong < 3; i++ {
		// A sample from an alternate signal stack does not hold the interrupted one.
		if strings.Contains(want.calls[i].Stack, "t_elsewhere") {
			cutStacks(&want.calls[i], &got.calls[i])
		}
		if c.relax != nil {
			c.relax(&want.calls[i], &got.calls[i])
		}
		if got.calls[i] != want.calls[i] {
			t.Errorf("with %q, call %d is\n%+v, want\n%+v", c.flags, i+1, got.calls[i], want.calls[i])
			wrong++
		}
	}
	if len(got.calls) != len(want.calls) {
		t.Errorf("with %q there are %d calls, want %d\n%s", c.flags, len(got.calls), len(want.calls), r.Stderr)
	}
	return r
}

// tracing returns the flags that select the t_* functions, and some more.
func tracing(flags ...string) []string { return append([]string{"-f", "t_*"}, flags...) }

// forcedUretprobes covers that way of pairing, whatever the recorder would choose.
var forcedUretprobes = flowCheck{flags: tracing("--returns", "uretprobe")}

func buildFlow(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	if filepath.Ext(source) == ".cc" {
		compiler = map[string]string{"gcc": "g++", "clang": "clang++"}[compiler]
	}
	return testenv.Build(t, compiler, "flow/"+source, append([]string{"-g", "-pthread"}, flags...)...)
}

const (
	withFP    = "-fno-omit-frame-pointer"
	withoutFP = "-fomit-frame-pointer"
)

// Each compiler meets each level with and without frame pointers, and each of
// those meets each way of linking. Half the builds are also traced whole.
func TestFlowMatrix(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		links := [][]string{{"-fcf-protection=none"}, {"-static"}, {"-no-pie", "-fno-pie", "-fcf-protection=full"}}
		for c, compiler := range []string{"gcc", "clang"} {
			for l, level := range []string{"-O0", "-O2", "-Os"} {
				for f, frames := range []string{withFP, withoutFP} {
					flags := append([]string{level, frames}, links[(c+l+f)%len(links)]...)
					for s, source := range []string{"flow.c", "fibers.c", "throws.cc"} {
						if n := c + 2*l + f + s; leftToStress(t, n) || n%3 == 2 && !stressed() {
							continue
						}
						t.Run(compiler+strings.Join(flags[:3], "")+"/"+source, func(t *testing.T) {
							t.Parallel()
							program := buildFlow(t, compiler, source, flags...)
							flowCheck{flags: tracing()}.run(t, program)
							if (c+l)%2 == f {
								flowCheck{relax: anyDepth}.run(t, program)
							} else if source == "flow.c" && !patched(t) {
								forcedUretprobes.run(t, program, "one-stack")
							}
						})
					}
				}
			}
		}
	})
}

func TestFlowInEveryMode(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, frames := range []string{withFP, withoutFP} {
			for name, check := range map[string]flowCheck{
				"insn":        {flags: tracing("--returns", "insn")},
				"fp":          {flags: tracing("--call-graph", "fp"), relax: cutStacks},
				"dwarf":       {flags: tracing("--call-graph", "dwarf")},
				"small slice": {flags: tracing("--call-graph", "dwarf,64"), relax: cutStacks},
				"none":        {flags: tracing("--call-graph", "none"), relax: noStacks},
			} {
				if leftToStress(t, len(name+frames)) {
					continue
				}
				t.Run(name+frames, func(t *testing.T) {
					t.Parallel()
					for _, source := range []string{"flow.c", "throws.cc"} {
						check.run(t, buildFlow(t, "gcc", source, "-O2", frames))
					}
				})
			}
		}
	})
}

func TestFlowWithoutReturns(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		unseen := func(want, _ *flowCall) { want.End = "unseen" }
		flowCheck{flags: tracing("--returns", "none"), relax: unseen}.run(t, buildFlow(t, "gcc", "throws.cc", "-O2", withoutFP))
	})
}

func TestKernelFlow(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, source := range []string{"flow.c", "fibers.c", "throws.cc"} {
			flowCheck{flags: tracing()}.run(t, buildFlow(t, "gcc", source, "-O2", withFP, "-static"))
		}
		if !patched(t) {
			forcedUretprobes.run(t, buildFlow(t, "gcc", "flow.c", "-O2", withFP, "-static"), "one-stack")
		}
	})
}

func TestKernelDeepRecursion(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := buildFlow(t, "gcc", "deep.c", "-O2", withFP, "-static")
		flowCheck{flags: tracing("--returns", "insn")}.run(t, program)
		if patched(t) {
			return
		}

		const limit, depth = 64, 200
		dropped := func(want, _ *flowCall) {
			if want.Depth >= limit {
				want.End = "unseen"
			}
		}
		r := flowCheck{flags: tracing("--returns", "uretprobe"), relax: dropped}.run(t, program)
		said := gouprobe(t, "report", "-i", r.Path)
		if !strings.Contains(said, fmt.Sprint(depth-limit)) || !strings.Contains(said, "--returns insn") {
			t.Errorf("the report does not count %d dropped returns and name the remedy:\n%s", depth-limit, said)
		}
	})
}

func TestFlowRust(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, flags := range [][]string{{"-g"}, {"-g", "-O", "-Cforce-frame-pointers=yes"}, {"-Copt-level=s"}} {
			t.Run(strings.Join(flags, ""), func(t *testing.T) {
				t.Parallel()
				program := testenv.Build(t, "rustc", "flow/panics/panics.rs", flags...)
				flowCheck{flags: []string{"-f", "panics::t_*", "--exclude", "*closure*"}}.run(t, program)
				flowCheck{relax: anyDepth}.run(t, program)
			})
		}
	})
}

func TestFlowGo(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, flags := range [][]string{nil, {"-ldflags=-s -w"}, {"-gcflags=-N -l"}, {"-buildmode=pie"}} {
			t.Run(strings.Join(flags, ""), func(t *testing.T) {
				t.Parallel()
				program := testenv.Build(t, "go", "flow/goroutines/goroutines.go", flags...)
				flowCheck{flags: []string{"-f", "main.t_*", "--exclude", "*.func*"}, unordered: true}.run(t, program)
				flowCheck{flags: []string{"-f", "main.*"}, relax: anyDepth, unordered: true}.run(t, program)
			})
		}
	})
}
