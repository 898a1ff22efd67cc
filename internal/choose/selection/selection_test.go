package selection

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/flow"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

func places(t *testing.T) *objfile.File {
	return testobj.Open(t, testenv.Build(t, "gcc", "specs/places/places.c", "twin.c", "-g", "-O2"))
}

// result is what a selection makes of one object.
type result struct {
	funcs, events string // sorted
	caveats       []string
	problem       error
}

// limits are those of an engine that can fetch anything.
var limits = fetch.Limits{
	Params: fetch.Budget{Fetches: 100, Bytes: 4096}, Results: fetch.Budget{Fetches: 100, Bytes: 4096},
	Derefs: 10, Check: func(fetch.Arg) error { return nil },
}

// apply plays an engine that can put a site on any instruction.
func apply(t *testing.T, o Options, f *objfile.File, others ...*objfile.File) (r result) {
	t.Helper()
	o.Values.Limits = limits
	s, err := New(o)
	if err != nil {
		return result{problem: err}
	}
	choice, err := s.Choose(flow.New(f))
	if err != nil {
		return result{problem: err}
	}
	var funcs, events []string
	for _, fn := range choice.Funcs {
		funcs = append(funcs, fn.Name)
	}
	for _, r := range choice.Requests {
		_, err := choice.ValuesOf(r)
		r.Failure, events = cmp.Or(r.Refused, err), append(events, r.Event)
	}
	outcome, err := choice.Conclude()
	if err != nil {
		return result{problem: err}
	}
	return result{sorted(funcs), sorted(events), outcome.Caveats, errors.Join(s.Unmatched(append(others, f))...)}
}

func sorted(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), " ") }

func TestFunctions(t *testing.T) {
	f := places(t)
	for _, c := range []struct{ funcs, exclude, want string }{
		{"plain", "", "plain"},
		{"nickname", "", "nickname"},
		{"plain nickname pl*", "", "plain"},
		{"helper", "", "helper helper"},
		{"cloned", "", "cloned.constprop.0"},
		{"pick", "", "pick pick"},
		{"pick", "pick_slow", "pick"},
		{"*jump*", "may_*", "jumps"},
		{"p* distant", "nickname pick*", "distant"},
	} {
		got := apply(t, Options{Funcs: strings.Fields(c.funcs), Exclude: strings.Fields(c.exclude)}, f)
		if got.funcs != c.want || got.problem != nil {
			t.Errorf("-f %s --exclude %s: %+v, want %q", c.funcs, c.exclude, got, c.want)
		}
	}
}

func TestDefaultLeavesOutStartUpCode(t *testing.T) {
	const want = "cloned.constprop.0 count_down distant from_twin helper helper jumps main may_jump pick_fast pick_slow plain"
	if got := apply(t, Options{}, places(t)); got.funcs != want {
		t.Errorf("got  %s\nwant %s", got.funcs, want)
	}
}

func TestEventNames(t *testing.T) {
	f := places(t)
	for specs, want := range map[string]string{
		"plain;plain%return": "probe_places:plain probe_places:plain__return",
		"plain;plain n":      "probe_places:plain probe_places:plain_1",
		"g:e=distant":        "g:e",
		"pick_*":             "probe_places:pick_fast probe_places:pick_slow",
		"helper@twin.c":      "probe_places:helper",
	} {
		if got := apply(t, Options{Events: strings.Split(specs, ";")}, f); got.events != want || got.funcs != "" || got.problem != nil {
			t.Errorf("-e %s: %+v, want %q", specs, got, want)
		}
	}
}

func TestProblemsSayWhatWasMeant(t *testing.T) {
	f, libc := places(t), testobj.Open(t, "/lib/x86_64-linux-gnu/libc.so.6")
	for want, o := range map[string]Options{
		`did you mean "distant"`:      {Funcs: []string{"distnat"}},
		"add -x " + libc.Path:         {Funcs: []string{"getenv"}},
		"may be inlined or stripped":  {Funcs: []string{"zzzzzzzzzz"}},
		`no object matches "libnone"`: {Objects: []string{"libnone"}},
		"no variable":                 {Events: []string{"plain nothing"}},
		"inside an instruction":       {Events: []string{"may_jump+1"}},
	} {
		if got := apply(t, o, f, libc); got.problem == nil || !strings.Contains(got.problem.Error(), want) {
			t.Errorf("%+v: %v, want %q", o, got.problem, want)
		}
	}
}

func TestCaveatsAreForFunctionsThatAreNamed(t *testing.T) {
	f := testobj.Open(t, testenv.Build(t, "gcc", "record/inlined.c", "-g", "-O2"))
	named, all := apply(t, Options{Funcs: []string{"twice", "main"}}, f), apply(t, Options{}, f)
	if len(named.caveats) != 1 || !strings.Contains(named.caveats[0], "twice seems to be inlined") ||
		len(all.caveats) != 1 || !strings.Contains(all.caveats[0], "inlined away") || strings.Contains(all.caveats[0], "twice") {
		t.Errorf("named: %q; all: %q", named.caveats, all.caveats)
	}
}

func TestObjects(t *testing.T) {
	own, libc := places(t), testobj.Open(t, "/lib/x86_64-linux-gnu/libc.so.6")
	for _, c := range []struct {
		objects   string
		f         *objfile.File
		role      Role
		want, end bool // wanted; open-ended
	}{
		{"", own, Main, true, true},
		{"", own, Library, true, true},
		{"", own, Execed, false, true},
		{"", libc, Library, false, true},
		{"libc.so*", libc, Library, true, true},
		{"libc.so*", own, Main, false, true},
		{"plac?s", own, Execed, true, true},
		{own.Path, libc, Library, false, false},
	} {
		s, _ := New(Options{Objects: strings.Fields(c.objects)})
		if got := s.Wants(c.f, c.role); got != c.want || s.OpenEnded() != c.end {
			t.Errorf("-x %q, %s in role %d: wanted %v, open-ended %v", c.objects, c.f.Path, c.role, got, s.OpenEnded())
		}
	}
}

func TestKernelEventsNeedNoObjects(t *testing.T) {
	s, err := New(Options{Events: []string{"sched:sched_*", "kretprobe:vfs_read n=$retval:s32"}, Kprobes: limits})
	if err != nil {
		t.Fatal(err)
	}
	events := s.KernelEvents()
	if s.NeedsObjects() || len(events) != 2 || events[0].Group != "sched" || events[0].Name != "sched_*" ||
		events[1].Kprobe != "vfs_read" || !events[1].Return || len(events[1].Fields) != 1 || events[1].Fields[0].Arg.String() != "%ax:s32" {
		t.Errorf("%+v", events)
	}
}
