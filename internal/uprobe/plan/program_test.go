package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

func TestExceptions(t *testing.T) {
	for _, command := range []string{"g++ -O2", "clang++ -O0", "g++ -O2 -static-libstdc++ -static-libgcc"} {
		f := build(t, "throws.cc", command)
		// The handler is reached by no branch, yet it is code.
		b, err := New(f).code.Body(function(t, f, "catcher"))
		if err != nil || b.Doubt != "" || !slices.ContainsFunc(b.Insts, func(in flow.Inst) bool {
			return in.Callee != nil && in.Callee.Is("__cxa_end_catch")
		}) {
			t.Errorf("%s: the landing pad of catcher is not found: %v", command, err)
		}
	}
}

func TestRust(t *testing.T) {
	f := build(t, "panics.rs", "rustc -O")
	program := survey.Of([]*objfile.File{f, library(t, "libc.so.6")})
	var own []string
	for _, fn := range f.Funcs() {
		if survey.Boilerplate(f, fn) {
			continue
		}
		own = append(own, display(fn.Symbol))
		if plan, err := Of(program.Code(f)).Func(fn, insn); err != nil || plan.Returns != probetab.ReturnsInsn {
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
