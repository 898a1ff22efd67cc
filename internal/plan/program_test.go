package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/objfile"
	"github.com/gouprobe/gouprobe/internal/plan/flow"
	"github.com/gouprobe/gouprobe/internal/probetab"
)

func checkSafe(t *testing.T, program *Program, f *objfile.File, want bool, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if safe, why := program.Uretprobe(f, function(t, f, name)); safe != want || why == "" {
			t.Errorf("%s: safe is %v: %s", name, safe, why)
		}
	}
}

func TestUretprobe(t *testing.T) {
	const (
		closed    = " leaf pure odd even array "
		open      = " through sorts "
		hazardous = " pong ping hazard main "
		all       = closed + open + hazardous + "sleeps in_handler"
	)
	libc := library(t, "libc.so.6")
	for _, c := range []struct{ flags, safe, unsafe string }{
		{"-DLONGJMP", all, "who _start"},
		{"-DDLSYM", all, "who"},
		{"-DBACKTRACE", closed + "sleeps", open + hazardous + "who"},
		{"-DBACKTRACE -fno-pie -no-pie", closed, open + hazardous},
		{"-DCONTEXT", closed + "sleeps", open + hazardous},
		{"-DSWITCH", closed, open + hazardous},
		{"-DGRANDPARENT -w", closed, open + hazardous},
		{"-DCANCEL", closed, open + hazardous + "sleeps"},
		{"-DDLOPEN", closed, open + hazardous + "sleeps"},
		{"-DASYNC", "", all},
		{"-DHANDLER", "", all},
		{"-DHANDLER -fno-plt", "", all},
		{"-DHANDLER -fno-pie -no-pie", "", all},
		{"-DALTSTACK", closed + open + hazardous, "in_handler handle"},
		{"-DCONTEXT -static", "leaf odd", open + hazardous},
		{"-DHANDLER -static", "", all},
	} {
		for _, compiler := range []string{"gcc -O0", "clang -O2"} {
			t.Run(compiler+" "+c.flags, func(t *testing.T) {
				f := build(t, "hazards.c", compiler+" "+c.flags)
				objects := []*objfile.File{f, libc}
				if strings.Contains(c.flags, "-static") {
					objects = objects[:1]
				}
				program := Survey(objects)
				checkSafe(t, program, f, true, c.safe)
				checkSafe(t, program, f, false, c.unsafe)
				if got := program.LoadsCode(); got != (c.flags == "-DDLOPEN") {
					t.Errorf("LoadsCode is %v", got)
				}
				if c.flags == "-DDLSYM" {
					checkSafe(t, program, f, compiler == "gcc -O0", "finds") // a tail call if optimised
				}
			})
		}
	}
}

func TestUretprobeInLibraries(t *testing.T) {
	libc, calm, execs := library(t, "libc.so.6"), build(t, "hazards.c", "gcc -O0 -DLONGJMP"), build(t, "hazards.c", "gcc -O0 -DEXEC")
	program := Survey([]*objfile.File{calm, libc})
	checkSafe(t, program, libc, true, "getpid abs")
	checkSafe(t, program, libc, false, "qsort vfork _setjmp dlopen dlsym swapcontext pthread_exit read")
	program.Strangers = true
	checkSafe(t, program, libc, false, "getpid")
	program = Survey([]*objfile.File{execs, libc})
	checkSafe(t, program, libc, false, "getpid")
	checkSafe(t, program, execs, true, "through")
}

func TestUretprobeWithoutNames(t *testing.T) {
	for _, f := range []*objfile.File{build(t, "hazards.c", "gcc -O2 -static -s"), build(t, "grows/grows.go", "go -ldflags=-s")} {
		program := Survey([]*objfile.File{f})
		for _, fn := range f.Funcs() {
			if safe, _ := program.Uretprobe(f, fn); safe {
				t.Fatalf("%s: %s is safe", f.Path, fn.Symbol)
			}
		}
	}
}

func TestExceptions(t *testing.T) {
	for _, command := range []string{"g++ -O2", "clang++ -O0", "g++ -O2 -static-libstdc++ -static-libgcc"} {
		f := build(t, "throws.cc", command)
		program := Survey([]*objfile.File{f, library(t, "libstdc++.so.6"), library(t, "libc.so.6")})
		checkSafe(t, program, f, true, "leaf calm")
		checkSafe(t, program, f, false, "thrower between catcher main")

		// The handler is reached by no branch, yet it is code.
		b, err := program.Planner(f).code.Body(function(t, f, "catcher"))
		if err != nil || b.Doubt != "" || !slices.ContainsFunc(b.Insts, func(in flow.Inst) bool {
			return in.Callee != nil && in.Callee.Is("__cxa_end_catch")
		}) {
			t.Errorf("%s: the landing pad of catcher is not found: %v", command, err)
		}
	}
}

func TestRust(t *testing.T) {
	f := build(t, "panics.rs", "rustc -O")
	program := Survey([]*objfile.File{f, library(t, "libc.so.6")})
	checkSafe(t, program, f, true, "panics::calm")
	checkSafe(t, program, f, false, "panics::risky panics::main")
	var own []string
	for _, fn := range f.Funcs() {
		if Boilerplate(f, fn) {
			continue
		}
		own = append(own, display(fn.Symbol))
		if plan, err := program.Planner(f).Func(fn, insn); err != nil || plan.Returns != probetab.ReturnsInsn {
			t.Errorf("%s: %v %s", fn.Symbol, err, plan.Why)
		}
	}
	if slices.Sort(own); strings.Join(own, " ") != "main panics::calm panics::main panics::risky" {
		t.Errorf("the program's own functions are %q", own)
	}
}

func TestStackNeeds(t *testing.T) {
	const (
		omit, keep = "gcc -O2 -fomit-frame-pointer", "gcc -O2 -fno-omit-frame-pointer"
		everything = "main big below_big recursive below_recursion compare in_callback thread in_thread in_table"
		chain      = -1
	)
	for _, c := range []struct {
		command, traced, name string
		least, most           int
	}{
		{omit, "below_big", "below_big", 2300, 2700},
		{omit + " -fno-pie -no-pie", "below_big", "below_big", 2300, 2700},
		{omit, "below_big main", "below_big", 2000, 2100},
		{omit, "below_big big", "below_big", 8, 8},
		{keep, "below_big big", "below_big", chain, chain},
		{omit, "below_recursion", "below_recursion", 8192, 8192},
		{keep, "below_recursion", "below_recursion", chain, chain},
		{omit, "in_callback", "in_callback", 8192, 8300},
		{keep + " -fno-pie -no-pie", "in_callback", "in_callback", 8192, 8300},
		{omit, "in_thread", "in_thread", 512, 600},
		{omit, "in_table", "in_table", 8192, 8192},
		{omit, everything, "main", 512, 512},
		{omit, everything, "recursive", 8, 8},
		{omit, everything, "compare", 4096, 4096},
		{omit, everything, "in_table", 512, 512},
	} {
		f := build(t, "stacks.c", c.command)
		var traced []*objfile.Func
		for name := range strings.FieldsSeq(c.traced) {
			traced = append(traced, function(t, f, name))
		}
		need := New(f).StackNeeds(traced)[slices.Index(traced, function(t, f, c.name))]
		if need.Chain {
			need.Bytes = chain
		}
		if need.Bytes < c.least || need.Bytes > c.most {
			t.Errorf("%s, tracing %s: %s needs %+v, want %d to %d", c.command, c.traced, c.name, need, c.least, c.most)
		}
	}
}
