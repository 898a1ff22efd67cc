package plan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/binary/survey"
	"github.com/gouprobe/gouprobe/internal/binary/x86"
	"github.com/gouprobe/gouprobe/internal/choose/stacksize"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
)

var insn = Request{Returns: probetab.ReturnsInsn}

func odd(t testing.TB) *objfile.File { return build(t, "odd.S", "gcc -no-pie") }

func TestMarkedSites(t *testing.T) {
	f := odd(t)
	want := map[string][]string{}
	for marks, _ := f.Section(".marks"); len(marks) > 0; {
		label, rest, _ := bytes.Cut(marks[8:], []byte{0})
		name, kind, _ := strings.Cut(string(label), ".")
		want[name] = append(want[name], fmt.Sprintf("%s %#x", kind, binary.LittleEndian.Uint64(marks)))
		marks = rest
	}
	if len(want) < 10 {
		t.Fatalf("only %d functions are marked", len(want))
	}
	p := New(f)
	for name, marks := range want {
		plan, err := p.Func(function(t, f, name), Request{Returns: probetab.ReturnsInsn, Need: x86.Regs(x86.DI)})
		got := []string{fmt.Sprintf("site %#x", plan.Entry.Addr)}
		for _, site := range append(plan.Exits, plan.Entry) {
			if site.Exit == probetab.ExitCondLoop {
				got = append(got, fmt.Sprintf("condloop %#x", site.Addr))
			} else if site.Exit != "" {
				got = append(got, fmt.Sprintf("exit %#x", site.Addr))
			}
		}
		slices.Sort(got)
		slices.Sort(marks)
		if err != nil || plan.Returns != probetab.ReturnsInsn || !slices.Equal(got, marks) {
			t.Errorf("%s: got %v (%v %s), want %v", name, got, err, plan.Why, marks)
		}
	}
}

func TestRequests(t *testing.T) {
	f := odd(t)
	p := New(f)
	plan := func(name string, req Request) Plan {
		t.Helper()
		plan, err := p.Func(function(t, f, name), req)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return plan
	}
	uretprobe := Request{Returns: probetab.ReturnsUretprobe}
	if got := plan("moved", Request{Need: x86.Regs(x86.DI, x86.SI)}).Entry.Holder; got[x86.DI] != x86.AX || got[x86.SI] != x86.SI {
		t.Errorf("moved: holders are %v", got)
	}
	if got := plan("lowers", insn).Entry; got.Pushed != 24 || got.Stepped {
		t.Errorf("lowers: %+v", got)
	}
	if got := plan("lowers", uretprobe); got.Entry.Pushed != 0 || got.Returns != probetab.ReturnsUretprobe {
		t.Errorf("lowers, with a uretprobe: %+v", got)
	}
	if got := plan("clobbers", uretprobe); got.Entry.Stepped || got.Entry.Exit != "" || len(got.Exits) > 0 {
		t.Errorf("clobbers, with a uretprobe and no arguments: %+v", got)
	}
	if got := plan("may_crash", Request{PastLoads: true}); got.Entry.Stepped {
		t.Errorf("may_crash, past loads: %+v", got)
	}
	if got := plan("loops", Request{}); got.Entry.Exit != probetab.ExitCondLoop || got.Entry.Cond != 5 {
		t.Errorf("loops, without returns: %+v", got)
	}
	for _, name := range []string{"loops", "pops_return", "ends_in_pop", "switches"} {
		if got := plan(name, uretprobe); got.Returns != probetab.ReturnsInsn || got.Why == "" {
			t.Errorf("%s, with a uretprobe: %+v", name, got)
		}
	}
	if _, err := p.Func(function(t, f, "locked"), Request{NeedStack: true}); !errors.Is(err, ErrValues) {
		t.Errorf("locked, with arguments in memory: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	f := odd(t)
	p := New(f)
	for name, want := range map[string]string{
		"_start":        "refused: it is not entered by a call",
		"undecodable":   "refused: the instruction at",
		"overlapping":   "refused: its instructions overlap",
		"reads_itself":  "refused: it reads its own code",
		"breakpoint":    "refused: the instruction at",
		"table_in_text": "no returns: it is not certain whether",
		"notrack_exit":  "no returns: the instruction at",
		"counter_exit":  "no returns: the flags do not show",
		"runs_on":       "no returns: it runs on past its end",
		"outer":         "no returns: it ",
	} {
		plan, err := p.Func(function(t, f, name), insn)
		got := "traced"
		if err != nil {
			got = "refused: " + err.Error()
		} else if plan.Returns == probetab.ReturnsNone && len(plan.Exits) == 0 {
			got = "no returns: " + plan.Why
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s; want %s", name, got, want)
		}
	}
}

func TestPoint(t *testing.T) {
	f := odd(t)
	p := New(f)
	at := func(name string, offset addr.Virt) addr.Virt { return function(t, f, name).Entry() + offset }
	for v, want := range map[addr.Virt]string{
		at("moved", 4):      "stepped",
		at("moved", 12):     "emulated",
		at("moved", 5):      fmt.Sprintf("%#x and %#x", at("moved", 4), at("moved", 7)),
		at("moved", 100):    "no symbol or unwind entry",
		at("locked", 0):     "lock",
		at("vex", 0):        "mistakes",
		at("holds_data", 8): "padding or data",
		8:                   "not in executable code",
	} {
		stepped, err := p.Point(v)
		got := map[bool]string{true: "stepped", false: "emulated"}[stepped]
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%#x: %s; want %s", v, got, want)
		}
	}
}

func TestGo(t *testing.T) {
	f := build(t, "grows/grows.go", "go -ldflags=-s")
	p := New(f)
	for name, rets := range map[string]int{"main.small": 1, "main.medium": 1, "main.large": 1, "main.recovers": 2} {
		fn := function(t, f, name)
		plan, err := p.Func(fn, Request{Returns: probetab.ReturnsUretprobe, Need: x86.Regs(x86.AX)})
		// The check ends in a jbe, short or near, and the frame begins with push %rbp.
		code := f.Bytes(plan.Entry.Addr-6, 7)
		if err != nil || code[6] != 0x55 || code[4] != 0x76 && code[1] != 0x86 {
			t.Errorf("%s: the site ends % x: %v", name, code, err)
		}
		if plan.Returns != probetab.ReturnsInsn || len(plan.Exits) != rets {
			t.Errorf("%s: %+v; want %d rets", name, plan, rets)
		}
		if survey.Boilerplate(f, fn) || !stacksize.Needs(p.code, []*objfile.Func{fn}, stacksize.Options{})[0].Chain {
			t.Errorf("%s is boilerplate or has no call chain", name)
		}
	}
	if !function(t, f, "runtime.morestack").GoAsm {
		t.Error("runtime.morestack is not known to be assembly")
	}
	for _, fn := range f.Funcs() {
		if strings.HasPrefix(fn.Symbol, "runtime.") && !survey.Boilerplate(f, fn) {
			t.Errorf("%s is no boilerplate", fn.Symbol)
		}
		if _, err := p.Func(fn, insn); fn.Go && !fn.GoAsm && err != nil {
			t.Errorf("%s: %v", fn.Symbol, err)
		} else if strings.HasPrefix(fn.Symbol, "runtime.morestack") && fn.GoAsm && err == nil {
			t.Errorf("%s is traced", fn.Symbol)
		}
	}
}

func TestImplementations(t *testing.T) {
	f := library(t, "libc.so.6")
	symbol, _ := f.Lookup("strlen")
	found := flow.New(f).Implementations(f.FuncAt(symbol.Addr))
	if len(found) < 2 {
		t.Errorf("strlen has %d implementations", len(found))
	}
	for _, fn := range found {
		if !fn.MadeUp && !strings.Contains(fn.Symbol, "strlen") {
			t.Errorf("%s implements strlen", fn.Symbol)
		}
	}
}

// Every instruction that the planner finds in the system's libraries is one of
// objdump's, and of the same length; and it misses none of objdump's rets.
func TestAgainstObjdump(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := library(t, name)
			lengths, rets := objdump(t, f)
			p := New(f)
			for _, fn := range slices.Concat(f.Funcs(), f.Fragments()) {
				b, err := p.code.Body(fn)
				if err != nil {
					if !fn.Fragment {
						t.Errorf("%s: %v", fn.Symbol, err)
					}
					continue
				}
				for _, in := range b.Insts {
					if lengths[in.Addr] != int(in.Len) {
						t.Errorf("%s: %#x has length %d, but %d for objdump", fn.Symbol, in.Addr, in.Len, lengths[in.Addr])
					}
					if in.Flow == x86.Return {
						delete(rets, in.Addr)
					}
				}
			}
			for v := range rets {
				// The rets of these follow a system call that does not return, or a trap.
				if fn := f.FuncAt(v); fn != nil && !fn.MadeUp && !strings.Contains(fn.Symbol, "clone") {
					t.Errorf("%s: the ret at %#x is missed", fn.Symbol, v)
				}
			}
			if c := p.Census(insn); c.Refused*100 > c.Funcs || c.Degraded*40 > c.Funcs || c.Emulated*10 < c.Funcs*6 {
				t.Errorf("too few functions are traced, or traced cheaply: %+v", c)
			} else {
				t.Logf("%+v", c)
			}
		})
	}
}

func objdump(t *testing.T, f *objfile.File) (lengths map[addr.Virt]int, rets map[addr.Virt]bool) {
	lengths, rets = map[addr.Virt]int{}, map[addr.Virt]bool{}
	for line := range strings.Lines(testenv.Output(t, "objdump", "-dzw", f.Path)) {
		fields := strings.Split(line, "\t")
		n, err := strconv.ParseUint(strings.Trim(fields[0], " :"), 16, 64)
		if err != nil || len(fields) < 3 {
			continue
		}
		v, length := addr.Virt(n), (len(strings.TrimSpace(fields[1]))+1)/3
		if strings.HasPrefix(fields[1], "9b ") && length > 1 { // objdump joins fwait to what follows
			lengths[v] = 1
			v, length = v+1, length-1
		}
		lengths[v] = length
		if strings.HasPrefix(fields[2], "ret") {
			rets[v] = true
		}
	}
	return lengths, rets
}

// FuzzPlan overwrites a program's code. Whatever it is, every site is on an instruction that may be probed.
func FuzzPlan(f *testing.F) {
	original := build(f, "shapes.c", "gcc -O2 -fcf-protection -Wl,-z,now")
	image, err := os.ReadFile(original.Path)
	if err != nil {
		f.Fatal(err)
	}
	text, at := original.Section(".text")
	start, _ := original.Offset(at)
	random := rand.NewChaCha8([32]byte{})
	for i := range 200 {
		patch := make([]byte, 1+i%24)
		_, _ = random.Read(patch)
		f.Add(uint16(random.Uint64()), patch)
	}
	f.Fuzz(func(t *testing.T, offset uint16, patch []byte) {
		damaged := bytes.Clone(image)
		copy(damaged[int(start)+int(offset)%len(text):], patch)
		file, err := objfile.Parse(damaged, objfile.Options{})
		if err != nil {
			return
		}
		program := survey.Of([]*objfile.File{file})
		program.SignalHandlers()
		p := Of(program.Code(file))
		prover := p.Prover(nil)
		for _, fn := range file.Funcs() {
			prover.Unproved(fn)
			plan, err := p.Func(fn, insn)
			if err != nil {
				continue
			}
			for _, site := range append(plan.Exits, plan.Entry) {
				var in x86.Inst
				if !in.Decode(file.Bytes(site.Addr, x86.MaxLen)) || unprobeable(&in) != "" || emulated(&in) == site.Stepped {
					t.Errorf("%s: bad site %+v", fn.Symbol, site)
				}
			}
		}
		stacksize.Needs(p.code, file.Funcs()[:len(file.Funcs())/2], stacksize.Options{})
	})
}
