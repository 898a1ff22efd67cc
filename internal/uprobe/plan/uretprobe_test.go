package plan

import (
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

// checkProved asks for each of the named functions, as if the traced ones were traced.
func checkProved(t *testing.T, f *objfile.File, traced string, want bool, names string) {
	t.Helper()
	set := map[*objfile.Func]bool{}
	for name := range strings.FieldsSeq(traced) {
		set[function(t, f, name)] = true
	}
	prover := New(f).Prover(set)
	for name := range strings.FieldsSeq(names) {
		if why := prover.Unproved(function(t, f, name)); (why == "") != want {
			t.Errorf("%s: proved should be %v: %s", name, want, why)
		}
	}
}

func TestProofOfAFunction(t *testing.T) {
	for _, command := range []string{"gcc -O0", "gcc -O2", "clang -O0", "clang -O2 -fno-pie -no-pie", "gcc -O2 -fno-omit-frame-pointer -fno-plt"} {
		t.Run(command, func(t *testing.T) {
			f := build(t, "hazards.c", command)
			checkProved(t, f, "", true, "leaf calls_leaf odd even chooses aligned plain")
			checkProved(t, f, "", false, "imports through who asks_who array pong ping main _start "+
				"loads_sp loads_half trades_sp pops_sp adds_to_sp computes_sp leaves_elsewhere gives_other_bp edits_saved_bp "+
				"reads_callers jumps_by_ret jumps_in_frame enters_midway runs_on")
			// No uretprobe may fire inside another.
			checkProved(t, f, "leaf calls_leaf", true, "leaf")
			checkProved(t, f, "leaf calls_leaf", false, "calls_leaf odd")
			checkProved(t, f, "odd calls_leaf", false, "odd even")
			checkProved(t, f, "odd calls_leaf", true, "calls_leaf")
		})
	}
}

func TestProofInLibraries(t *testing.T) {
	libc := library(t, "libc.so.6")
	checkProved(t, libc, "", true, "abs")
	checkProved(t, libc, "", false, "getpid qsort vfork _setjmp dlopen dlsym swapcontext pthread_exit read")
}

func TestProofAmongExceptions(t *testing.T) {
	for _, command := range []string{"g++ -O2", "clang++ -O0", "g++ -O2 -static-libstdc++ -static-libgcc"} {
		f := build(t, "throws.cc", command)
		checkProved(t, f, "", true, "leaf")
		checkProved(t, f, "", false, "thrower between catcher main")
	}
}

func TestSignalHandlers(t *testing.T) {
	libc := library(t, "libc.so.6")
	for flags, want := range map[string]string{
		"": "", "-s": "", "-fno-pie -no-pie": "",
		"-DSIGACTION": "uses sigaction", "-DSIGNAL -fno-plt": "uses signal", "-DSYSCALL": "uses syscall",
		"-DINSTRUCTION": "system calls of its own", "-DINSTRUCTION -s": "system calls of its own", "-DNAMELESS": "system calls of its own",
		"-DCANCEL": "uses pthread_cancel", "-DDLOPEN": "uses dlopen", "-DDLSYM": "uses dlsym",
		"-static": "system calls of its own", "-static -s": "system calls of its own",
		"-Wl,--no-as-needed -lsqlite3": "libsqlite3.so.0 does is not known",
	} {
		program := survey.Of([]*objfile.File{build(t, "hazards.c", "gcc -O2 "+flags), libc})
		if got := program.SignalHandlers(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %q, want %q", flags, got, want)
		}
		if got := program.LoadsCode(); got != (flags == "-DDLOPEN") && !strings.Contains(flags, "-static") {
			t.Errorf("%s: LoadsCode is %v", flags, got)
		}
	}
	for _, f := range []*objfile.File{build(t, "grows/grows.go", "go -ldflags=-s"), build(t, "panics.rs", "rustc -O")} {
		if survey.Of([]*objfile.File{f, libc}).SignalHandlers() == "" {
			t.Errorf("the runtime in %s has handlers", f.Path)
		}
	}
	if why := survey.Of([]*objfile.File{build(t, "throws.cc", "g++ -O2"), library(t, "libstdc++.so.6"), libc}).SignalHandlers(); why != "" {
		t.Errorf("C++ alone has no handler: %s", why)
	}
}

func TestShadowStacksKeepSitesOffCalls(t *testing.T) {
	libc := library(t, "libc.so.6")
	plain, shadowed := New(libc), New(libc)
	shadowed.Shadow = ShadowPossible
	onCall := func(p *Planner, fn *objfile.Func) (Site, bool) {
		plan, err := p.Func(fn, Request{Returns: probetab.ReturnsInsn})
		return plan.Entry, err == nil && libc.Bytes(plan.Entry.Addr, 1)[0] == 0xe8
	}
	var calls []Site
	for _, fn := range libc.Funcs() {
		if site, is := onCall(plain, fn); is {
			calls = append(calls, site)
		}
		if _, is := onCall(shadowed, fn); is {
			t.Errorf("%s has its site on a call", fn.Symbol)
		}
	}
	if len(calls) == 0 {
		t.Fatal("no site is on a call in any case")
	}
	_, possible := shadowed.Point(calls[0].Addr)
	shadowed.Shadow = ShadowOn
	if _, on := shadowed.Point(calls[0].Addr); possible != nil || on == nil || !strings.Contains(on.Error(), "shadow stacks") {
		t.Errorf("a point on a call: %v where they are possible, %v where they are on", possible, on)
	}
}
