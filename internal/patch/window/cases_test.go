package window

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

// The calls of testdata/window/cases.S, and the hooks that each must run. A hook of another function
// has that function's name before it, and an indirect exit has the function it leads to after it.
var calls = []struct{ call, hooks string }{
	{"twice 4", "entry ret"},
	{"lone_ret 0", "entry ret"},
	{"too_short 0", ""},
	{"tiny 3", "entry ret"},
	{"tiny_too 3", ""},
	{"branded 3", "entry ret"},
	{"live_padding 0", "entry ret"},
	{"live_padding 1", "entry ret"},
	{"outer 1", "entry inner:entry inner:ret"},
	{"inner 1", "entry ret"},
	{"checked 1", "entry tail unchecked:entry unchecked:ret"},
	{"compared 0", "entry tail twice:entry twice:ret"},
	{"compared 1", "entry tail not_compared:entry not_compared:ret"},

	{"loop_at_entry 3", "entry ret"},
	{"far_loop 6", "entry ret"},
	{"loop_in_entry 3", "entry ret"},
	{"long_branch_to_ret 0", "entry ret"},
	{"long_branch_to_ret 1", "entry ret"},
	{"short_branch_to_ret 0", "entry ret"},
	{"short_branch_to_ret 1", "entry ret"},
	{"relayed_branches 0", "entry ret"},
	{"relayed_branches 1", "entry ret"},
	{"relayed_branches 2", "entry ret"},
	{"widened 2", "entry twice:entry twice:ret ret"},
	{"ret_after_call 0", "entry ret"},
	{"ret_after_call 1", "entry twice:entry twice:ret ret"},
	{"no_room_after_call 1", "entry twice:entry twice:ret"},
	{"entered 1", "entry ret"},
	{"enters_near 1", "entry tail entered:ret"},
	{"enters_far 0", "entry tail entered:ret"},
	{"enters_far 1", "entry tail entered:ret"},
	{"skips_lock 0", "entry ret"},
	{"skips_lock 1", "entry ret"},

	{"offset_table 0", "entry ret"},
	{"offset_table 1", "entry ret"},
	{"pointer_table 0", "entry indirect>pointer_table ret"},
	{"pointer_table 1", "entry indirect>pointer_table ret"},
	{"computed 0", "entry"},
	{"computed 1", "entry"},
	{"table_to_entry 1", ""},
	{"tail_register 5", "entry indirect>twice twice:entry twice:ret"},
	{"tail_on_branch 0", "entry ret"},
	{"tail_on_branch 5", "entry indirect>twice twice:entry twice:ret"},
	{"tail_stack 5", "entry indirect>twice twice:entry twice:ret"},
	{"tail_global 5", "entry indirect>twice twice:entry twice:ret"},
	{"tail_indexed 5", "entry indirect>twice twice:entry twice:ret"},
	{"thunk_return 0", "entry ret"},
	{"inline_retpoline 5", "entry indirect>twice twice:entry twice:ret"},

	{"rip_operands 0", "entry ret"},
	{"vex_operand 0", "entry ret"},
	{"conditional_tail 0", "entry ret"},
	{"conditional_tail 1", "entry ret"},
	{"conditional_tail 2", "entry tail twice:entry twice:ret"},
	{"counted 0", "entry ret"},
	{"counted 3", "entry ret"},
	{"jrcxz_tail 0", "entry tail counted:ret"},
	{"jrcxz_tail 1", "entry ret"},
	{"red_zone 77", "entry indirect>red_zone ret"},
	{"starts_with_call 0", "entry ret"},
	{"calls_through_stack 0", "entry ret"},
	{"system_call 0", "entry ret"},
	{"ends_with_syscall 0", "entry ret"},
	{"split_stack 0", "entry"},

	{"marked 0", ""},
	{"reads_code 0", "entry ret"},
	{"before_data 0", "entry"},
	{"catches 0", "entry ret"},
	{"catches 1", "entry ret"},
}

// The functions that are not wholly patched, and a part of the reason.
var refusals = map[string]string{
	"too_short":          "no room for a jump at its first instruction",
	"tiny_too":           "no room for a jump at its first instruction",
	"outer":              "shares its exit",
	"no_room_after_call": "no room for a jump at its exit",
	"computed":           "no room for a jump at its exit",
	"table_to_entry":     "a jump table leads back",
	"traps":              "would see its new address",
	"transaction":        "would see its new address",
	"split_stack":        "no room for a jump at its exit",
	"marked":             "USDT marker",
	"is_read":            "read as data",
	"before_data":        "no room for a jump at its exit",
	"restartable":        "depends on its bytes or its address",
	"cancellable":        "depends on its bytes or its address",
}

type fixture struct {
	*Plan
	requests []Request
}

func casesFlags(pie string) []string {
	return []string{pie, testenv.Testdata("window/cases.S"), "-O1", "-rdynamic"}
}

func planCases(t *testing.T, exits bool, o Options, pie string) fixture {
	f := testobj.Open(t, testenv.Build(t, "gcc", "window/run.c", casesFlags(pie)...))
	code := flow.New(f)
	first, last := symbol(t, f, "twice"), symbol(t, f, "catches")
	requests := slices.DeleteFunc(everyFunc(code), func(r Request) bool { return r.Func.Entry() < first || r.Func.Entry() > last })
	for i := range requests {
		if !exits {
			requests[i].Exits = 0
		}
	}
	return fixture{New(code, requests, o), requests}
}

func symbol(t *testing.T, f *objfile.File, name string) addr.Virt {
	s, ok := f.Lookup(name)
	if !ok {
		t.Fatalf("%s has no symbol %s", f.Path, name)
	}
	return s.Addr
}

func (x fixture) index(name string) int {
	return slices.IndexFunc(x.requests, func(r Request) bool { return r.Func.Symbol == name })
}

// hooks names the hits in a line of the fixture's log.
func (x fixture) hooks(called, log string) (names []string) {
	for hit := range slices.Chunk(strings.Fields(log), 2) {
		number, _ := strconv.Atoi(hit[0])
		site, name := x.Sites[number], "entry"
		if site.Exit != "" {
			name = string(site.Exit)
		}
		if name == "indirect" {
			offset, _ := strconv.ParseUint(hit[1], 10, 64)
			if to := x.file.FuncAt(addr.Virt(x.file.Segments()[0].Vaddr + offset)); to != nil {
				name += ">" + to.Symbol
			}
		}
		if fn := x.requests[site.Func].Func.Symbol; fn != called {
			name = fn + ":" + name
		}
		names = append(names, name)
	}
	return names
}

// run makes all the calls with and without the patches, and checks the results and the hooks.
func (x fixture) run(t *testing.T, wanted func(hook string) bool) {
	var args []string
	for _, c := range calls {
		args = append(args, strings.Fields(c.call)...)
	}
	before := strings.Split(testenv.Output(t, x.file.Path, args...), "\n")
	patched := patchedCopy(t, x.Plan, symbol(t, x.file, "log_hook"), t.TempDir())
	after := strings.Split(testenv.Output(t, patched, args...), "\n")
	for i, c := range calls {
		name := args[2*i]
		result, log, _ := strings.Cut(after[i], "|")
		got := x.hooks(name, log)
		want := slices.DeleteFunc(strings.Fields(c.hooks), func(hook string) bool { return !wanted(hook) })
		if result+"|" != before[i] || !slices.Equal(got, want) {
			t.Errorf("%s: got %s| %v, want %s %v\n%s", c.call, result, got, before[i], want, strings.Join(x.Listing(x.index(name)), "\n"))
		}
	}
}

func TestCases(t *testing.T) {
	for _, flag := range []string{"-pie", "-no-pie"} {
		t.Run(flag, func(t *testing.T) {
			x := planCases(t, true, Options{}, flag)
			for name := range refusals {
				if x.index(name) < 0 {
					t.Errorf("%s is not among the planned functions", name)
				}
			}
			for i, f := range x.Funcs {
				name, why := x.requests[i].Func.Symbol, f.Untimed
				if f.Err != nil {
					why = f.Err.Error()
				}
				if want := refusals[name]; !strings.Contains(why, want) || want == "" && why != "" {
					t.Errorf("%s: the reason is %q, want %q", name, why, want)
				}
			}
			x.run(t, func(string) bool { return true })
		})
	}
}

func TestEntriesOnly(t *testing.T) {
	planCases(t, false, Options{}, "-pie").run(t, func(hook string) bool { return strings.HasSuffix(hook, "entry") })
}

func TestShadowStacksMoveNoCall(t *testing.T) {
	x := planCases(t, true, Options{ShadowStacks: true}, "-pie")
	if err := x.Funcs[x.index("starts_with_call")].Err; err == nil || !strings.Contains(err.Error(), "shadow stacks") {
		t.Errorf("a function that starts with a call gives %v", err)
	}
	moved := 0
	for i := range x.Funcs {
		for _, line := range x.Listing(i) {
			if !strings.HasPrefix(line, "moved") {
				continue
			}
			if moved++; strings.Contains(line, "call") {
				t.Errorf("%s: %s", x.requests[i].Func.Symbol, line)
			}
		}
	}
	if moved == 0 {
		t.Error("the listings show no moved instruction")
	}
}

// The loader would overwrite the jump, and the stub's copy would miss the address.
func TestTextRelocation(t *testing.T) {
	f := testobj.Open(t, testenv.Build(t, "gcc", "window/relocated.S", "-shared", "-nostdlib", "-Wl,-z,notext"))
	p, requests := planAll(f, Options{})
	x := fixture{p, requests}
	if err := x.Funcs[x.index("relocated")].Err; err == nil || !strings.Contains(err.Error(), "text relocation") {
		t.Errorf("a function with a relocation gives %v", err)
	}
	if len(x.Sites) != 2 || x.Funcs[x.index("plain")].Count != 2 {
		t.Errorf("the sites are %+v, want those of the function without a relocation", x.Sites)
	}
}

func TestFaultsThatThrow(t *testing.T) {
	for _, level := range []string{"-O0", "-O2"} {
		f := testobj.Open(t, testenv.Build(t, "g++", "window/faults.cc", level, "-fnon-call-exceptions"))
		p, _ := planAll(f, Options{})
		if got := testenv.Output(t, patchedCopy(t, p, 0, t.TempDir())); got != "caught 3\n" || len(p.Sites) < 6 {
			t.Errorf("%s: with %d sites it prints %q", level, len(p.Sites), got)
		}
	}
}

// Few processors can run EVEX, so objdump is the judge.
func TestEVEXOperand(t *testing.T) {
	x := planCases(t, true, Options{}, "-pie")
	const at = 0x7000_0000
	stubs, _, err := x.Emit(at, func(int) Hook { return Hook{Routine: at} })
	check(t, err)
	path := filepath.Join(t.TempDir(), "stubs")
	check(t, os.WriteFile(path, stubs, 0o644))
	listing := testenv.Output(t, testenv.Tool(t, "objdump"), "-Dw", "-bbinary", "-mi386:x86-64", fmt.Sprint("--adjust-vma=", at), path)
	_, line, _ := strings.Cut(listing, "vpternlogd $0x96,")
	if line, _, _ = strings.Cut(line, "\n"); !strings.HasSuffix(line, fmt.Sprintf("# %#x", symbol(t, x.file, "seven"))) {
		t.Errorf("the operand became %q", line)
	}
}

func TestReach(t *testing.T) {
	x := planCases(t, true, Options{}, "-pie")
	const below = ^addr.Virt(0) - 1<<30
	for _, c := range []struct {
		stubs, routine addr.Virt
		ok             bool
	}{{1 << 30, 1 << 30, true}, {below, below, true}, {3 << 30, 3 << 30, false}, {below, 3 << 29, false}} {
		if _, _, err := x.Emit(c.stubs, func(int) Hook { return Hook{Routine: c.routine} }); (err == nil) != c.ok {
			t.Errorf("stubs at %#x and a routine at %#x give %v", c.stubs, c.routine, err)
		}
	}
}

func TestListing(t *testing.T) {
	x := planCases(t, true, Options{}, "-pie")
	at := symbol(t, x.file, "tail_register")
	want := fmt.Sprintf(`moved %#[1]x: lea %[4]s(%%rip),%%r11
moved %#[2]x: jmp *%%r11
patch %#[1]x: jmp stub+0x0
stub+0x0: lea -0x80(%%rsp),%%rsp
stub+0x5: pushq $site
stub+0xa: callq hook  # entry at %#[1]x
stub+0xf: lea 0x88(%%rsp),%%rsp
stub+0x17: lea %#[3]x,%%r11
stub+0x1e: lea -0x80(%%rsp),%%rsp
stub+0x23: push %%r11
stub+0x25: pushq $site
stub+0x2a: callq hook  # indirect at %#[2]x
stub+0x2f: lea 0x90(%%rsp),%%rsp
stub+0x37: jmp *%%r11`, at, at+7, symbol(t, x.file, "twice"), fmt.Sprintf("%#x", int64(symbol(t, x.file, "twice")-at-7)))
	if got := strings.Join(x.Listing(x.index("tail_register")), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
