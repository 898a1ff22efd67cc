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
