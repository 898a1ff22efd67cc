package e2e_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const (
	librarySource  = "values/library/library.cc"
	goErrorsSource = "values/goerrors/main.go"
)

func TestValuesOfTheCxxLibraries(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, build := range [][]string{{"g++", "-O0"}, {"clang++", "-O1", "-stdlib=libc++"}} {
			program := testenv.Build(t, build[0], librarySource, append(build[1:], "-g", "-std=c++20")...)
			checkPromises(t, program, librarySource, "-f", "t_*", "--deref", "2", "--returns", "none")
		}
	})
}

func TestPrettyFormsLeaveTheRawOnesAlone(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "g++", librarySource, "-O0", "-g", "-std=c++20")
	events := readEvents(t, record(t, "-f", "t_span", "-f", "t_strings", "-f", "t_item", "--", program).Path)
	if span := only(events, "call", "t_span")[0]; span.Args["v"].(map[string]any)["_M_ptr"] != "0x0" || !reflect.DeepEqual(span.ArgsPretty["v"], []any{}) {
		t.Errorf("the span is %v and %v", span.Args, span.ArgsPretty)
	}
	if list := only(events, "call", "t_strings")[0]; !jsonAddress.MatchString(list.Args["v"].(string)) || len(list.ArgsPretty["v"].([]any)) != 3 {
		t.Errorf("the reference is %v and %v", list.Args, list.ArgsPretty)
	}
	if item := only(events, "call", "t_item")[0]; !jsonAddress.MatchString(item.Args["v"].(string)) || item.ArgsPretty != nil {
		t.Errorf("without --deref, the pointer is %v and %v", item.Args, item.ArgsPretty)
	}
}

func TestValuesOfGoErrors(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"-f", "main.tError", "-f", "main.d[A-Z]*"}, testenv.Build(t, "go", goErrorsSource))
		var damaged []string
		for _, line := range listedValues(t, r.Path) {
			if strings.HasPrefix(line, "main.d") {
				damaged = append(damaged, line)
			}
		}
		sameValues(t, damaged, promisedValues(t, goErrorsSource))

		truth, events := jsonLines[any](t, r.Stdout), readEvents(t, r.Path)
		calls, returns, c := only(events, "call", "main.tError"), only(events, "return", "main.tError"), &truthTally{t: t}
		for i, want := range truth {
			c.compare(&c.args, "e", calls[i].ArgsPretty["e"], want)
			c.compare(&c.results, "ret", returns[i].RetPretty.(map[string]any)["ret2"], want)
		}
		c.require(100)

		for condition, want := range map[string]int{
			"ret.err != nil": len(truth) - 1, "ret.ret2 == nil": 1, "ret[1] == nil": 1, "e == EOF": 1, "ret.err == '*os.LinkError'": 1,
			`ret.err ~ "chdir *: no such file*"`: 1, "d > 1s": 1, "s[0] == a": 1, "s.len == 2": 1,
		} {
			if got := readEvents(t, r.Path, "--calls", "--where", condition); len(got) != want {
				t.Errorf("%d calls have %s, want %d", len(got), condition, want)
			}
		}
		mentions(t, gouprobe(t, "report", "-i", r.Path, "-f", "main.tError", "--by", "ret.err", "--rows", "99"), `syscall.Errno("errno 4000")`)
	})
}

func TestWhereComparesAGoErrorWithNil(t *testing.T) {
	usePatches(t)
	r := record(t, "-f", "main.check", "-f", "main.parse", "--", testenv.Build(t, "go", "views/errors/main.go"))
	for condition, want := range map[string]string{
		"ret != nil": "check 0", "ret == nil": "check 1", "ret.ret2 != nil": "parse 0", "detail == nil": "parse 1", "detail != nil": "parse 0",
	} {
		var got []string
		for _, e := range only(readEvents(t, r.Path, "--where", condition), "call", "") {
			got = append(got, fmt.Sprint(strings.TrimPrefix(e.Func, "main."), " ", e.Args["n"]))
		}
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%s selects %q, want %s", condition, got, want)
		}
	}
}
