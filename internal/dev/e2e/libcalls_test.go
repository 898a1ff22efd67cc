package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func peerLibrary(t testing.TB) string {
	return testenv.Build(t, "gcc", "libcalls/peer.c", "-O2", "-shared", "-fPIC", "-fexceptions", "-fno-builtin")
}

// withPeer builds a program that calls that library.
func withPeer(t testing.TB, compiler, source string, flags ...string) string {
	return testenv.Build(t, compiler, "libcalls/"+source, append([]string{peerLibrary(t), "-O2", "-pthread"}, flags...)...)
}

func peerFlags(more ...string) []string {
	return append([]string{"--prototypes", testenv.Testdata("libcalls/peer.protos")}, more...)
}

// outlineOfCalls returns the calls of each track as NAME(N INNER…)=RESULT. N is the argument of that
// name. Any other end than a timed return takes the place of the result, with ! if it has a duration.
func outlineOfCalls(events []traceEvent) string {
	tracks, order := map[[2]int]string{}, [][2]int{}
	for _, e := range events {
		key := [2]int{e.TID, e.Track}
		if _, known := tracks[key]; !known && (e.Type == "call" || e.Type == "return") {
			order = append(order, key)
		}
		switch number, isNumber := e.Ret.(json.Number); {
		case e.Type == "call" && e.Args["n"] != nil:
			tracks[key] += fmt.Sprintf(" %s(%v", e.Func, e.Args["n"])
		case e.Type == "call":
			tracks[key] += " " + e.Func + "("
		case e.Type != "return":
		case e.Inherited:
			tracks[key] += " " + e.Func + "(…)"
		case e.End != "return" && e.Dur != nil:
			tracks[key] += ")" + e.End + "!"
		case e.End != "return":
			tracks[key] += ")" + e.End
		case isNumber && strings.HasPrefix(e.Func, "peer_"):
			tracks[key] += ")=" + number.String()
		default:
			tracks[key] += ")"
		}
	}
	var texts []string
	for _, key := range order {
		texts = append(texts, strings.TrimSpace(tracks[key]))
	}
	return strings.ReplaceAll(strings.Join(texts, " | "), "peer_", "")
}

func wantOutline(t *testing.T, events []traceEvent, want string) {
	t.Helper()
	if got := outlineOfCalls(events); got != want {
		t.Errorf("the calls are\n%s\nand should be\n%s", got, want)
	}
}

// formsOutline is what forms.c does. Its tail calls of ifunc(0) and ifunc(1) return into the library.
const formsOutline = "length()=7 ifunc(1)=101 sum(6)=60 twice(21)=42 ifunc(5)=105 next(40)=41 next(41)=42 next(42)=43 " +
	"nap(20000) next(70)=71 length()=0 each(2 next(0)=1 next(1)=2)=5 each(2 ifunc(0)unseen ifunc(1)unseen)=201 " +
	"pointed(3)=-3 is_pointed()=1 call_pointed(4)=-4 printf() exit()open"

func TestLibraryCallsInEveryForm(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for i, build := range []string{
			"clang -fno-plt", "gcc -O0", "gcc -fno-plt -s", "gcc", "gcc -Wl,-z,now -s", "gcc -fcf-protection -Wl,-z,ibtplt", "gcc -no-pie -fno-pic",
			"gcc -no-pie -fno-pic -fno-plt", "clang -fuse-ld=lld", "gcc -fuse-ld=mold", "gcc -g0",
		} {
			if leftToStress(t, i) || !patched(t) && i > 3 && !stressed() {
				continue
			}
			t.Run(build, func(t *testing.T) {
				words := strings.Fields(build)
				program, want := withPeer(t, words[0], "forms.c", words[1:]...), formsOutline
				if build == "gcc -g0" {
					program = withoutSectionHeaders(t, program)
				}
				if build == "gcc -O0" {
					want = strings.Replace(want, "ifunc(0)unseen ifunc(1)unseen", "ifunc(0)=100 ifunc(1)=101", 1)
				} else if !patched(t) { // a uprobe after each indirect call would cost too much
					want = strings.Replace(want, "ifunc(5)=105", "ifunc(5)unseen", 1)
				}
				r := recordUnharmed(t, peerFlags("--libcalls"), program)
				events := readEvents(t, r.Path)
				wantOutline(t, events, want)
				expectMatches(t, r.Stderr, `has pointers to peer_pointed;`)
				if nap := only(events, "return", "peer_nap"); len(nap) != 1 || nap[0].Dur == nil || *nap[0].Dur < 20e6 {
					t.Errorf("a nap of 20 ms: %+v", nap)
				}
			})
		}
	})
}

func withoutSectionHeaders(t *testing.T, program string) string {
	const shoff, shnum = 0x28, 0x3c
	data, err := os.ReadFile(program)
	check(t, err)
	clear(data[shoff : shoff+8])
	clear(data[shnum : shnum+4])
	path := filepath.Join(openDir(t), "bare")
	check(t, os.WriteFile(path, data, 0o755))
	return path
}

func TestLibraryCallsInViews(t *testing.T) {
	usePatches(t)
	for _, flags := range [][]string{{"--pack", "never"}, {"--pack", "always"}, {"--min-duration", "1ns"}, {"--call-graph", "dwarf"}, {"-f", "main", "-f", "callback"}} {
		for _, link := range []string{"-fplt", "-fno-plt"} {
			r := recordUnharmed(t, append([]string{"--libcalls"}, flags...), withPeer(t, "gcc", "forms.c", link))
			var stacks []string
			for _, e := range only(readEvents(t, r.Path), "call", "peer_next") {
				if e.StackTruncated {
					t.Errorf("%v %s: the stack %v is cut", flags, link, e.funcs())
				}
				stacks = append(stacks, strings.Join(e.funcs()[:slices.Index(e.funcs(), "main")+1], " "))
			}
			want := []string{"peer_next loop main", "peer_next back_to_back main", "peer_next callback peer_each main"}
			if stacks = slices.Compact(stacks); !slices.Equal(stacks, want) {
				t.Errorf("%v %s: the stacks are %q, want %q", flags, link, stacks, want)
			}
			expectMatches(t, gouprobe(t, "report", "-i", r.Path), `^ *6 .* peer_next$`, `^ *1 +[\d.]+ms .* peer_nap$`)
			if flags[1] == "never" { // stock perf unwinds from the PLT stub, or from the call
				expectMatches(t, testenv.Perf(testenv.Tool(t, "perf")).Output(t, nil, "script", "-F", "ip,sym", "-i", r.Path), `callback\n.* peer_each\n.* main\n`)
			}
		}
	}
}

func TestChoiceOfLibraryCalls(t *testing.T) {
	usePatches(t)
	program, library := withPeer(t, "gcc", "forms.c", "-fno-plt"), peerLibrary(t)
	for _, c := range []struct {
		flags []string
		want  map[string]int
	}{
		{[]string{"-l", "peer_n*", "--exclude", "*nap"}, map[string]int{"peer_next": 6}},
		{[]string{"-l", "printf", "-f", "tail*"}, map[string]int{"printf": 1, "tail": 1, "tail_of_tail": 1, "tail_callback": 3}},
		{[]string{"--libcalls", "-x", library}, map[string]int{"strlen": 2, "getpid": 3, "usleep": 1}},
		// A function that is traced in its library is not counted twice.
		{[]string{"-l", "peer_*ed", "-f", "peer_pointed"}, map[string]int{"peer_pointed": 2, "peer_is_pointed": 1, "peer_call_pointed": 1}},
		{[]string{"--libcalls", "--root", "peer_each"}, map[string]int{"peer_each": 2, "peer_next": 2, "peer_ifunc": 2}},
		{[]string{"-l", "peer_each", "-l", "peer_next", "--returns", "none"}, map[string]int{"peer_each": 2, "peer_next": 6}},
	} {
		if got := callCounts(readEvents(t, recordUnharmed(t, c.flags, program).Path)); !maps.Equal(got, c.want) {
			t.Errorf("%q: calls %v, want %v", c.flags, got, c.want)
		}
	}
	r := recordUnharmed(t, peerFlags("-l", "peer_twice", "-f", "tail", "-f", "tail_of_tail"), program)
	wantOutline(t, readEvents(t, r.Path), "tail_of_tail( tail( twice(21)=42)tail!)tail!")

	static := testenv.Build(t, "gcc", twinsSource, "other.c", "-static")
	for want, args := range map[string][]string{
		`did you mean "peer_next"`: {"-l", "peer_nxet", program},
		"in a static program":      {"--libcalls", static},
	} {
		j, _ := startRecord(t, args...)
		if o := j.finish(); o.Status != 1 || o.Stdout != "" || !strings.Contains(o.Stderr, want) {
			t.Errorf("%q should fail at once with %q: %+v", args, want, o)
		}
	}
}

func TestLibraryCallsThatCannotBeTracedAreNamed(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, []string{"--libcalls", "-f", "main"}, withPeer(t, "clang", "forms.c", "-fuse-ld=lld", "-Wl,-z,retpolineplt"))
	expectMatches(t, r.Stderr, `library calls that cannot be traced in \S*forms:\n.*exit: its PLT stub`)
	r = recordUnharmed(t, []string{"--libcalls", "-v"}, withPeer(t, "gcc", "forms.c", "-s", "-fno-asynchronous-unwind-tables"))
	expectMatches(t, r.Stderr, `library calls whose returns can be missed`, `peer_next: its call at 0x\w+: no symbol or unwind entry covers it`)
	if got := callCounts(readEvents(t, r.Path))["peer_next"]; got != 6 {
		t.Errorf("%d calls of peer_next have come through its stub, want 6", got)
	}
}

func TestLibraryCallsThroughRegisters(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, peerFlags("--libcalls"), withPeer(t, "gcc", "held.S"))
	wantOutline(t, readEvents(t, r.Path), "next(1)=2 next(2)=3 next(4)=5")
	expectMatches(t, r.Stderr, `has pointers to peer_ifunc, peer_twice;`)
}

func TestLibraryCallsThatDoNotSimplyReturn(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for i, c := range []struct{ name, want string }{
			{"throws", "each(1 __cxa_throw()unwound!)unwound! next(7)=8"},
			{"jumps", "_setjmp() each(1 longjmp()unwound!)unwound! next(1)=2"},
			{"cancels", "each(1)unwound! next(2)=3"},
			{"forks", "fork() vfork() | fork(…) next(2)=3 | vfork(…) execl()unwound | twice(2)=4"},
			{"looks", "dlopen() dlsym()"},
			{"switches", "swapcontext() next(0)=1 swapcontext() next(1)=2 | twice(1)=2 swapcontext() twice(1)=2 swapcontext()open"},
		} {
			for _, link := range []string{"-fplt", "-fno-plt"} {
				if leftToStress(t, i) || !patched(t) && link == "-fplt" {
					continue
				}
				flags := peerFlags("-l", "peer_*", "-l", "*jmp", "-l", "__cxa_throw", "-l", "*fork", "-l", "execl", "-l", "dl*", "-l", "swapcontext")
				wantOutline(t, readEvents(t, recordUnharmed(t, flags, withPeer(t, "g++", "rough.cc", link, "-U_FORTIFY_SOURCE"), c.name).Path), c.want)
			}
		}
	})
}

// The output and errno of a call are its own, whatever has run inside it or been left by longjmp.
func TestResultsOfNestedLibraryCalls(t *testing.T) {
	usePatches(t)
	r := recordUnharmed(t, peerFlags("-l", "peer_fill", "--call-graph", "none"), withPeer(t, "g++", "rough.cc"), "fills")
	result := regexp.MustCompile(`^\S+ +\S+ +\S+ \S+peer_fill__return: \(.*?\) (.*?) *dur=`)
	open, checked := map[string][]int{}, 0
	for line := range strings.Lines(gouprobe(t, "script", "-i", r.Path)) {
		words := strings.Fields(line)
		if entry := firstGroups(`peer_fill: .* n=(\d+)`, line); entry != nil {
			n, _ := strconv.Atoi(entry[0])
			open[words[1]] = append(open[words[1]], n)
			continue
		} else if !strings.Contains(line, "peer_fill__return") {
			continue
		}
		calls := open[words[1]]
		n := calls[len(calls)-1]
		if open[words[1]] = calls[:len(calls)-1]; n == 19 {
			continue // it is unwound
		}
		want := fmt.Sprintf("ret=0 *out=%d", 1000+n)
		if n%2 == 1 {
			want = "ret=-1(" + unix.ErrnoName(syscall.Errno(n)) + ")"
		}
		// A thread knows the arguments of its seven outermost calls, and of the innermost.
		if m := result.FindStringSubmatch(line); m == nil || m[1] != want && (len(calls) < 8 || strings.Contains(m[1], "*out=1")) {
			t.Fatalf("the call with n=%d at depth %d should give %s: %s", n, len(calls), want, line)
		}
		checked++
	}
	if checked < 9000 {
		t.Errorf("only %d calls have returned", checked)
	}
}

func TestLibraryCallsOfARunningProcess(t *testing.T) {
	usePatches(t)
	for _, link := range []string{"-fplt", "-fno-plt"} {
		server := startJob(t, []string{withPeer(t, "g++", "rough.cc", link), "serves"}, asRecorder(t))
		requests := 0
		ask := func() {
			requests++
			_, err := io.WriteString(server.Input, strconv.Itoa(requests)+"\n")
			check(t, err)
			server.await(fmt.Sprintf("served %d\n", requests))
		}
		for range repeats(1, 100) {
			ask()
			recorder, path := startRecord(t, peerFlags("--libcalls", "--on-full", "wait", "--max-size", "128K", "--pack", "always", "-p", strconv.Itoa(server.Process.Pid))...)
			if o := recorder.finish(); o.Status != 0 || strings.Contains(o.Stderr, "stay mapped") {
				t.Fatalf("%+v", o)
			}
			var n json.Number
			returns := 0
			for _, e := range readEvents(t, path, "-G") {
				if e.Type == "call" {
					n, _ = e.Args["n"].(json.Number)
				} else if given, _ := n.Int64(); e.Func == "peer_twice" && e.Dur != nil {
					if returns++; e.Ret != json.Number(strconv.FormatInt(2*given, 10)) {
						t.Fatalf("twice %d is %v", given, e.Ret)
					}
				}
			}
			if returns < 100 {
				t.Errorf("%d tail calls have returned", returns)
			}
		}
		ask()
		if o := server.finish(); o.Status != 0 {
			t.Errorf("%+v", o)
		}
	}
}
