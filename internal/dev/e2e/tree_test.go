package e2e_test

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// treeOnTerminal returns what "script --tree" shows on a pseudo-terminal of 100 columns, without its colours.
func treeOnTerminal(t *testing.T, path, flags string) string {
	t.Helper()
	command := fmt.Sprintf("stty cols 100; %q script --tree --no-pager %s -i %q", gouprobePath, flags, path)
	text := execute(t, "env", "-u", "NO_COLOR", "TERM=xterm", testenv.Tool(t, "script"), "-qec", command, "/dev/null").Stdout
	return regexp.MustCompile(`\r|\x1b\[\d*m`).ReplaceAllString(text, "")
}

func widestLine(text string) (width int) {
	for line := range strings.SplitSeq(text, "\n") {
		width = max(width, names.Width(line))
	}
	return width
}

func TestOwnCallsFitATerminal(t *testing.T) {
	for _, c := range []struct {
		compiler, source string
		flags            []string
		all              string // selects the standard library too
		library          string // matches its calls in a tree
		own              []string
	}{
		{"g++", "own/cpp/words.cpp", []string{"-g", "-O0"}, "*", `\| +(std::[^h]|__gnu_cxx::|operator new)`,
			[]string{`\| main\(\) \{$`, `\|   split\(text="the quick`, ` tally<`, ` rank\(…\)::\{lambda`, ` std::hash<Word>::operator\(\)\(`}},
		{"go", "own/go/words.go", []string{"-gcflags=-N -l"}, "*", `\| +(fmt|regexp|slices)[./]`,
			[]string{`\|   main\.split\(text="the quick`, `\|   main\.tally\[string\]\(`, `\|     main\.rank\.func1\(`, ` main\.word\.String\(`}},
		{"rustc", "own/rust/words.rs", []string{"-g"}, "*::*", `\| +(core|alloc|std|hashbrown)::`,
			[]string{`\|   words::split\(text="the quick`, `Tally>::tally\(`, `\|     words::rank::\{`}},
	} {
		t.Run(c.compiler, func(t *testing.T) {
			usePatches(t)
			program := testenv.Build(t, c.compiler, c.source, c.flags...)
			full, own := recordUnharmed(t, []string{"-f", c.all}, program), recordUnharmed(t, []string{"-f", c.all, "--own"}, program)
			if !strings.Contains(full.Stderr, "--own leaves them out") || strings.Contains(own.Stderr, "--own") {
				t.Errorf("only the first should suggest --own:\n%s%s", full.Stderr, own.Stderr)
			}
			library := regexp.MustCompile(c.library)
			if tree := treeOnTerminal(t, full.Path, ""); widestLine(tree) > 100 || !library.MatchString(tree) {
				t.Errorf("the whole tree has %d columns, or lacks the library:\n%.3000s", widestLine(tree), tree)
			}
			for _, tree := range []string{treeOnTerminal(t, own.Path, ""), treeOnTerminal(t, full.Path, "--own")} {
				if expectMatches(t, tree, c.own...); widestLine(tree) > 100 || strings.Count(tree, "\n") > 120 || library.MatchString(tree) {
					t.Errorf("too wide, too long, or with the library:\n%.10000s", tree)
				}
			}
			recorded, viewed := callCounts(readEvents(t, own.Path, "-G")), callCounts(readEvents(t, full.Path, "-G", "--own"))
			for _, counts := range []map[string]int{recorded, viewed} {
				// Rust seeds each run's hash tables anew, and so sorts another order.
				maps.DeleteFunc(counts, func(name string, _ int) bool { return strings.HasPrefix(name, "words::rank::") })
			}
			if len(recorded) == 0 || !maps.Equal(recorded, viewed) {
				t.Errorf("record --own has %v\nscript --own has %v", recorded, viewed)
			}
		})
	}
}

func TestTreeFlags(t *testing.T) {
	usePatches(t)
	v := viewed{T: t, path: recordUnharmed(t, []string{"--own"}, testenv.Build(t, "g++", "own/cpp/words.cpp", "-g", "-O0")).Path}
	const brief, full = "tally<std::map<std::string, int>>", "tally<std::map<std::__cxx11::basic_string<char, "
	for _, c := range []struct{ text, has, lacks string }{
		{treeOnTerminal(t, v.path, ""), "[× ", full},
		{treeOnTerminal(t, v.path, "--no-fold"), "tally<", "×"},
		{treeOnTerminal(t, v.path, "--full-names"), full, brief},
		{v.run("script", "--tree"), brief, "×"},
		{v.run("script", "--tree", "--fold"), "[× ", full},
		{v.run("script", "--tree", "--reltime"), "\n    0.000000           | main() {", "×"},
		{v.run("script", "--tree", "--reltime", "--ns"), "\n    0.000000000           | main() {", "×"},
		{v.run("script", "--json"), full, brief},
		{v.run("export", "--format", "folded"), full, brief},
		{v.run("export", "--format", "flamegraph"), "std::string, int", "basic_string"},
		{v.run("export", "--format", "flamegraph", "--full-names"), "basic_string", "std::string, int"},
	} {
		if !strings.Contains(c.text, c.has) || strings.Contains(c.text, c.lacks) {
			t.Errorf("want %q and no %q in\n%.5000s", c.has, c.lacks, c.text)
		}
	}
}

func TestJSONCallsJoinCallsAndReturns(t *testing.T) {
	type object = map[string]any
	v := viewed{T: t, path: testenv.Testdata("recordings/v1/demo.data")}
	var want []object
	open := map[string]object{}
	for _, e := range jsonLines[object](t, v.run("script", "--json")) {
		switch key := fmt.Sprint(e["track"], "/", e["depth"]); e["type"] {
		case "call":
			open[key] = e
		case "return":
			e["end_time"] = e["time"]
			maps.Copy(e, open[key])
			want = append(want, e)
		}
	}
	got := jsonLines[object](t, v.run("script", "--json", "--calls"))
	if len(got) != len(want) || len(got) < 5 {
		t.Fatalf("got %d calls, want %d", len(got), len(want))
	}
	self := map[any]uint64{}
	for i, call := range got {
		self[call["func"]] += parseJSON[uint64](t, fmt.Sprint(call["self"]))
		if delete(call, "self"); fmt.Sprint(call) != fmt.Sprint(want[i]) {
			t.Errorf("got  %v\nwant %v", call, want[i])
		}
	}
	for _, row := range v.report().Functions {
		if self[row.Func] != row.Self {
			t.Errorf("%s: the calls have %d ns of their own, and the table %d", row.Func, self[row.Func], row.Self)
		}
	}
}
