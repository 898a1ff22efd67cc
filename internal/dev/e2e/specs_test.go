package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func specProgram(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	return testenv.Build(t, compiler, "specs/"+source, append([]string{"-g"}, flags...)...)
}

// taggedLine returns the place, as in lines.c:26, of the line with a tag in its comment.
func taggedLine(t *testing.T, tag string) string {
	t.Helper()
	source, err := os.ReadFile(testenv.Testdata("specs/lines/lines.c"))
	check(t, err)
	before, _, found := strings.Cut(string(source), "// tag:"+tag+"\n")
	if !found {
		t.Fatalf("no tag %q", tag)
	}
	return fmt.Sprint("lines.c:", 1+strings.Count(before, "\n"))
}

func eventFlags(specs ...string) (flags []string) {
	for _, s := range specs {
		flags = append(flags, "-e", s)
	}
	return flags
}

// specEvents records a command under some specs. It must run as it does untraced.
func specEvents(t *testing.T, specs []string, command ...string) []traceEvent {
	t.Helper()
	return readEvents(t, recordUnharmed(t, eventFlags(specs...), command...).Path)
}

// specHits returns the hits of each event, named without its group, as in "n=1 | n=2".
// Calls and returns are marked as such, and values are sorted by name.
func specHits(events []traceEvent) map[string]string {
	hits := map[string][]string{}
	for _, e := range events {
		var words []string
		if e.Type != "event" {
			words = append(words, e.Type)
		}
		for _, name := range slices.Sorted(maps.Keys(e.Args)) {
			words = append(words, fmt.Sprintf("%s=%v", name, e.Args[name]))
		}
		if e.Ret != nil {
			words = append(words, fmt.Sprint(e.Ret))
		}
		if len(words) == 0 {
			words = []string{"hit"}
		}
		_, name, _ := strings.Cut(e.Event, ":")
		hits[name] = append(hits[name], strings.Join(words, " "))
	}
	joined := map[string]string{}
	for name, list := range hits {
		joined[name] = strings.Join(list, " | ")
	}
	return joined
}

// specCase is a spec, the name of its event, and its hits as specHits gives them.
type specCase struct{ spec, event, hits string }

// expectSpecs records a command under all the specs at once. They must give their hits and no others.
func expectSpecs(t *testing.T, cases []specCase, command ...string) []traceEvent {
	t.Helper()
	var specs []string
	for _, c := range cases {
		specs = append(specs, c.spec)
	}
	events := specEvents(t, specs, command...)
	got := specHits(events)
	for _, c := range cases {
		if got[c.event] != c.hits {
			t.Errorf("%s: event %s\n got %s\nwant %s", c.spec, c.event, got[c.event], c.hits)
		}
		delete(got, c.event)
	}
	if len(got) > 0 {
		t.Errorf("other events: %v", got)
	}
	return events
}

// expectCallers checks how the stack of each hit of an event begins.
func expectCallers(t *testing.T, events []traceEvent, event string, want ...string) {
	t.Helper()
	seen := false
	for _, e := range events {
		if strings.HasSuffix(e.Event, ":"+event) {
			if seen = true; !slices.Equal(e.funcs()[:min(len(want), len(e.Stack))], want) || e.Func != want[0] {
				t.Errorf("%s is in %q with the stack %v, want %v", e.Event, e.Func, e.funcs(), want)
			}
		}
	}
	if !seen {
		t.Errorf("no hit of %s", event)
	}
}

// symbolAddress returns where nm says that a symbol is.
func symbolAddress(t *testing.T, program, symbol string) uint64 {
	t.Helper()
	m := regexp.MustCompile(`(?m)^([0-9a-f]+) . ` + regexp.QuoteMeta(symbol) + `$`).FindStringSubmatch(testenv.Output(t, "nm", program))
	if m == nil {
		t.Fatalf("no symbol %s in %s", symbol, program)
	}
	address, err := strconv.ParseUint(m[1], 16, 64)
	check(t, err)
	return address
}

func TestSpecLinesAndLocals(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, build := range [][]string{{"gcc", "-O0"}, {"gcc", "-O2"}, {"clang", "-O0", "-no-pie"}, {"clang", "-O1"}} {
			t.Run(strings.Join(build, ""), func(t *testing.T) {
				t.Parallel()
				events := expectSpecs(t, []specCase{
					{"weigh it->next->id it->label:string table[2] scale", "weigh",
						"id=2 label=head scale=1 table=7 | id=2 label=head scale=2 table=7 | id=2 label=head scale=3 table=7"},
					{"weigh:5 total counter", "weigh_L5", "counter=7 total=10 | counter=8 total=22 | counter=9 total=39"},
					{"late=" + taggedLine(t, "counter") + " sink", "late", "sink=10 | sink=22 | sink=39"},
					{taggedLine(t, "twice") + " n", "twice", "n=0 | n=100 | n=1 | n=101 | n=2 | n=102"},
					{"copy=twice sink", "copy", "sink=10 | sink=0 | sink=22 | sink=0 | sink=39 | sink=0"},
					// The variable of second, and not that of twice, which may start at the same address.
					{"second:3 n", "second_L3", "n=0 | n=1 | n=2"},
					{"fi?st", "first", "n=0 | n=1 | n=2"},
					{"first r=%di:u8", "first_1", "r=0 | r=1 | r=2"},
					{"second%return", "second__return", "ret=202 | ret=204 | ret=206"},
				}, specProgram(t, build[0], "lines/lines.c", build[1:]...))
				expectCallers(t, events, "weigh", "weigh", "main")
				expectCallers(t, events, "weigh_L5", "weigh", "main")
			})
		}
	})
}

func TestSpecEntryAndReturnPair(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		// With endbr64 the entry probe moves on, and a global must still be found from there.
		program := specProgram(t, "gcc", "lines/lines.c", "-O0", "-fcf-protection")
		for _, way := range []string{"auto", "insn", "none"} {
			t.Run(way, func(t *testing.T) {
				t.Parallel()
				specs := eventFlags("out=weigh%return w=$retval", "in=weigh counter scale", "first", "first%return", "second", "second%return")
				r := recordUnharmed(t, append(specs, "--returns", way, "-f", "main"), program)
				events := readEvents(t, r.Path)
				got := specHits(events)
				for event, want := range map[string]string{
					"in":            "call counter=7 scale=1 | call counter=8 scale=2 | call counter=9 scale=3",
					"out__return":   "return 17 | return 29 | return 46",
					"first":         "call n=0 | call n=1 | call n=2",
					"first__return": "return 1 | return 3 | return 5",
				} {
					if got[event] != want {
						t.Errorf("%s\n got %s\nwant %s", event, got[event], want)
					}
				}
				if returns := only(events, "return", "weigh"); len(returns) != 3 || returns[0].Dur == nil {
					t.Errorf("the returns of weigh: %+v", returns)
				}
			})
		}
		got := specHits(readEvents(t, recordUnharmed(t, []string{"-f", "first", "-e", "a=first", "-e", "b=first%return"}, program).Path))
		if got["a"] != "n=0 | n=1 | n=2" || got["b__return"] != "ret=1 | ret=3 | ret=5" || got["first"] != "call n=0 | call n=1 | call n=2" {
			t.Errorf("beside -f: %v", got)
		}
	})
}

func placesProgram(t *testing.T, flags ...string) string {
	t.Helper()
	return specProgram(t, "gcc", "places/places.c", append([]string{"twin.c", "-O2"}, flags...)...)
}

func TestSpecLayouts(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for name, flags := range map[string][]string{
			"PIE":                     nil,
			"non-PIE":                 {"-no-pie"},
			"lld":                     {"-fuse-ld=lld"},
			"gold":                    {"-fuse-ld=gold"},
			"two executable segments": {"-Wl,--section-start=remote=0x900000"},
			"a path with spaces":      nil,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				program := placesProgram(t, flags...)
				if name == "a path with spaces" {
					program = copyOf(t, program, "my odd #1 prögram")
				}
				if segments := strings.Count(testenv.Output(t, "readelf", "-lW", program), " R E "); (segments == 2) != strings.HasPrefix(name, "two") {
					t.Fatalf("%d executable segments", segments)
				}
				address := symbolAddress(t, program, "distant")
				offset := regexp.MustCompile(`<distant> \(File Offset: (0x\w+)\):`).FindStringSubmatch(testenv.Output(t, "objdump", "-dF", program))
				const distant = "n=51 | n=52 | n=53"
				expectSpecs(t, []specCase{
					{"plain", "plain", "n=1 | n=2 | n=3"},
					{"distant", "distant", distant},
					{fmt.Sprintf("%#x", address), fmt.Sprintf("abs_%x", address), distant},
					{"offset=@+" + offset[1], "offset", distant},
					{fmt.Sprintf("past=plain+%d", address-symbolAddress(t, program, "plain")), "past", distant},
				}, program)
			})
		}
	})
}

func TestSpecMisleadingSymbols(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := placesProgram(t)
		symbolAddress(t, program, "cloned.constprop.0") // this fails unless the compiler has made the clone
		for name, cases := range map[string][]specCase{
			"IFUNC":   {{"pick", "pick", "n=41 | n=42 | n=43"}},
			"clones":  {{"cloned n", "cloned", "n=31 | n=32 | n=33"}},
			"aliases": {{"nickname", "nickname", "n=1 | n=2 | n=3"}, {"once=[pn]??[ik]n*", "once", "n=1 | n=2 | n=3"}},
			"duplicate statics": {
				{"helper", "helper", "n=11 | n=21 | n=12 | n=22 | n=13 | n=23"},
				{"one=helper@places/twin.c", "one", "n=21 | n=22 | n=23"},
				{"helper@places.c:2 n", "helper_L2", "n=11 | n=12 | n=13"},
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				expectSpecs(t, cases, program)
			})
		}
	})
}

func TestSpecSymbolVersions(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		library := specProgram(t, "gcc", "versions/api.c", "-shared", "-fPIC", "-Wl,--version-script=api.map")
		expectSpecs(t, []specCase{
			{"api", "api", "n=1 | n=2 | n=3"},
			{"new=api@@V2", "new", "n=1 | n=2"},
			{"old=api@V1", "old", "n=3"},
			{`escaped=api\@V1`, "escaped", "n=3"},
		}, specProgram(t, "gcc", "versions/client.c", library))
		mentions(t, tryGouprobe(t, "probe", "-x", library, "-D", "api@V3").Stderr, "V1", "V2", "\n        ^^")
	})
}

func TestSpecInStrippedProgram(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		whole := placesProgram(t, "-no-pie")
		program := copyOf(t, whole, "stripped")
		testenv.Output(t, "strip", program)
		address := symbolAddress(t, whole, "plain")
		name := fmt.Sprintf("fn_%x", address)
		mentions(t, gouprobe(t, "probe", "-x", program, "-F"), name+"\n")
		// The first instruction is a store of six bytes.
		expectSpecs(t, []specCase{
			{name + " n=%di:s32", name, "call n=1 | call n=2 | call n=3"},
			{fmt.Sprintf("end=%#x%%return $retval:s32", address), "end__return", "return 2 | return 3 | return 4"},
			{fmt.Sprintf("next=%x n=%%di:s32", address+6), "next", "n=1 | n=2 | n=3"},
		}, program)
		o := tryGouprobe(t, "probe", "-x", program, "-D", fmt.Sprintf("%#x", address+2))
		mentions(t, o.Stderr, fmt.Sprintf("%#x", address), fmt.Sprintf("%#x", address+6), "^^^^^^^^")
	})
}

func TestSpecReturnsThroughJumps(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"--returns", "insn", "-e", "jumps%return", "-e", "may_jump%return $retval:s32"}, placesProgram(t), "jump")
		got := specHits(readEvents(t, r.Path))
		want := "return 7 | return 8 | return 7"
		if patched(t) { // a stub tells by itself whether a jump is taken, so it needs no entries
			want = "ret=7 | hit | ret=7"
		}
		if got["jumps__return"] != "hit | hit | hit" || got["may_jump__return"] != want {
			t.Errorf("got %v", got)
		}
	})
}

func TestSpecEntryIsHitOncePerCall(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		got := specHits(specEvents(t, []string{"count_down n=%di:s32", "rounds=count_down+0 n=%di:s32"}, placesProgram(t), "jump"))
		if strings.ReplaceAll(got["count_down"], "call ", "") != "n=2 | n=2 | n=2" || strings.Count(got["rounds"], "n=") != 6 {
			t.Errorf("a loop at the entry: %v", got)
		}
		// Go runs the first instruction again whenever the stack has grown.
		stock, specs := testenv.Build(t, "go", "specs/golang/stock.go"), []string{"main.descend", "first=main.descend+0"}
		if patched(t) { // the check of the stack cannot move when the entry's window follows it
			got = specHits(slices.Concat(specEvents(t, specs[:1], stock), specEvents(t, specs[1:], stock)))
		} else {
			got = specHits(specEvents(t, specs, stock))
		}
		if calls, starts := strings.Count(got["main_descend"], "n="), strings.Count(got["first"], "n="); calls != 201 || starts <= calls {
			t.Errorf("%d calls and %d starts, want 201 and more", calls, starts)
		}
	})
}

func TestSpecWildcards(t *testing.T) {
	t.Parallel()
	onBothEngines(t, func(t *testing.T) {
		program := specProgram(t, "gcc", "lines/lines.c", "-O0")
		got := specHits(readEvents(t, recordUnharmed(t, []string{"-e", "*", "--exclude", "[mw]*"}, program).Path))
		if events := slices.Sorted(maps.Keys(got)); !slices.Equal(events, []string{"first", "second", "twice"}) {
			t.Errorf("got %v", got)
		}
		// Where only some functions have the value, the others are named.
		r := recordUnharmed(t, eventFlags("*i* scale"), program)
		mentions(t, r.Stderr, `first: value "scale"`)
		if got := specHits(readEvents(t, r.Path)); len(got) != 1 || got["weigh"] != "scale=1 | scale=2 | scale=3" {
			t.Errorf("got %v", got)
		}
		j, _ := startRecord(t, "-e", "*", "--", kernelCallsProgram(t))
		mentions(t, j.finish().Stderr, "over 500 events")
	})
}

func TestSpecCPlusPlusNames(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := specProgram(t, "g++", "cxx/shapes.cc")
		events := expectSpecs(t, []specCase{
			{"geo::Box::area(int) const this->side scale", "geo_Box_area", "scale=2 side=3"},
			{"operator+%return", "geo_Box_operator__return", "ret=7"},
			{"geo::measure%return", "geo_measure__return", "ret=6 | ret=97 | ret=98"},
			// Taken as a glob, this would match the overload for char const** too.
			{"one=geo::measure(char const*)+1", "one", "hit"},
			{"scaled", "geo_scaled", "n=6 | n=7"},
			{"long=long geo::scaled<long, 3>(long) n", "long", "n=7"},
			{"_ZN3geo6scaledIiLi2EEET_S1_ n", "_ZN3geo6scaledIiLi2EEET_S1_", "n=6"},
			// A uretprobe here would abort the program at the first exception.
			{"risky%return", "risky__return", "ret=0 | ret=20 | ret=40"},
		}, program)
		expectCallers(t, events, "geo_Box_area", "geo::Box::area", "main")
		expectCallers(t, events, "risky__return", "risky", "main")
	})
}

func TestSpecGoNames(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		events := expectSpecs(t, []specCase{
			{"main.(*Shelf).Add n old=s.n", "main_Shelf_Add", "n=2 old=0 | n=3 old=2"},
			{"main.(*TopShelf).Add%return", "main_TopShelf_Add__return", "ret=-4"},
			{"main.(*TopShelf).Add:1 n", "main_TopShelf_Add_L1", "n=4"},
		}, testenv.Build(t, "go", "specs/golang/stock.go"))
		expectCallers(t, events, "main_Shelf_Add", "main.(*Shelf).Add", "main.main")
		expectCallers(t, events, "main_TopShelf_Add__return", "main.(*TopShelf).Add", "main.main")
	})
}

func TestSpecMarkers(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := specProgram(t, "gcc", "markers/markers.c", "-O2")
		r := record(t, append(eventFlags("sdt_shop:sold what=arg2:string", "%opened", "any=%sdt_*:sol? arg1"), "--", program)...)
		events := readEvents(t, r.Path)
		got := specHits(events)
		if r.Stdout != "1\n" || got["opened"] != "hit" || got["sold"] != "arg1=3 what=pears | arg1=-5 what=plums" {
			t.Errorf("the semaphore was %q, and the hits %v", r.Stdout, got)
		}
		if last := events[len(events)-1]; last.Event != "sdt_depot:any" || fmt.Sprint(last.Args) != "map[arg1:9]" {
			t.Errorf("the last hit: %+v", last)
		}
		expectCallers(t, events, "opened", "main")
	})
}

func TestBadSpecs(t *testing.T) {
	testenv.Kernel(t)
	program := specProgram(t, "gcc", "lines/lines.c", "-O0")
	comment := taggedLine(t, "comment")
	for _, c := range []struct{ spec, carets, says string }{
		{"wiegh:2", "^^^^^", `did you mean "weigh"`},
		{"malloc", "^^^^^^", "add -x "},
		{"weigh:4", "      ^", "2, 5, 6, 7"},
		{comment, "        ^^", "23, 26, 27"},
		{"line.c:3", "^^^^^^", `"lines.c"`},
		{"weigh@other.c", "      ^^^^^^^", "lines.c"},
		{"weigh+2", "      ^", fmt.Sprintf("%#x", symbolAddress(t, program, "weigh")+4)},
		{"weigh+999999", "      ^^^^^^", "outside the code"},
		{"0x10", "^^^^", "no code at 0x10"},
		{"weigh:5 total totl", "              ^^^^", "scale"},
		{"weigh it->wait", "      ^^^^^^^^", "weight"},
		{"weigh %zz", "      ^^^", "%r15"},
		{"weigh $retval", "      ^^^^^^^", "%return"},
		{"twice%return", "^^^^^^^^^^^^", "inlined"},
		{"weigh%ret", "     ^^^^", "%return"},
		{"sdt_no:such", "^^^^^^^^^^^", "no marker"},
		{"sched:sched_swich", "      ^^^^^^^^^^^", `"sched_switch"`},
	} {
		t.Run(c.spec, func(t *testing.T) {
			t.Parallel()
			j, path := startRecord(t, "-e", "first", "-e", c.spec, "--", program)
			o := j.finish()
			mentions(t, o.Stderr, c.says, "    "+c.spec+"\n", "    "+c.carets+"\n")
			if _, err := os.Stat(path); o.Status == 0 || o.Stdout != "" || err == nil {
				t.Errorf("status %d, output %q, and of the file: %v", o.Status, o.Stdout, err)
			}
		})
	}
}
