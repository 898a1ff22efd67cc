package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// This file compares a recording with what a generated program says of its own calls. The program calls each function
// once, and prints lines of {"func":NAME,"args":{...}} and {"func":NAME,"ret":...}, with values as "args_pretty" has them.
// A null stands for what the program cannot know. A line with "type":"unused" has values that need not be shown.

// signatureCount returns how many functions a generated program has.
func signatureCount(usual int) int {
	if stressed() {
		return 1000
	}
	return usual
}

// buildGenerated compiles a program from its text. The file's name tells the compiler the language.
func buildGenerated(t *testing.T, compiler, file, source string, flags ...string) string {
	// Tests that run at the same time must not write one file.
	folder := fmt.Sprintf("signatures-%x", sha256.Sum256(fmt.Append(nil, source, compiler, flags)))[:32]
	path := filepath.Join(testenv.CacheDir(t), folder, file)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(source), 0o644))
	return testenv.Build(t, compiler, path, flags...)
}

// truthTally counts the values that have no parts: numbers, strings, addresses, tags and empty lists.
type truthTally struct {
	t             *testing.T
	args, results share
}

var (
	generatedName = regexp.MustCompile(`\bf\d+\b`)
	jsonAddress   = regexp.MustCompile(`^0x[0-9a-f]+$`)
)

// checkTruth records a program's functions, which are named f0, f1 and so on. It fails the test for each wrong value.
func checkTruth(t *testing.T, program string, flags ...string) *truthTally {
	r := record(t, slices.Concat([]string{"--call-graph", "none"}, flags, []string{"--", program})...)
	if r.Status != 0 {
		t.Fatalf("status %d\n%s", r.Status, r.Stderr)
	}
	events := map[[2]string]traceEvent{}
	for _, e := range readEvents(t, r.Path) {
		events[[2]string{e.Type, generatedName.FindString(e.Func)}] = e
	}
	c := &truthTally{t: t}
	for _, want := range jsonLines[traceEvent](t, r.Stdout) {
		call, ret := events[[2]string{"call", want.Func}], events[[2]string{"return", want.Func}]
		if call.ArgsPretty != nil {
			call.Args = call.ArgsPretty
		}
		if ret.RetPretty != nil {
			ret.Ret = ret.RetPretty
		}
		args, results := &c.args, &c.results
		if want.Type == "unused" {
			args, results = new(share), new(share)
		}
		for name, arg := range want.Args {
			c.compare(args, want.Func+" "+name, call.Args[name], arg)
		}
		c.compare(results, want.Func+" ret", ret.Ret, want.Ret)
	}
	return c
}

// require fails the test if less than a percentage of the values is shown. Uprobes need to show only 1%.
// The shares of the arguments and of the results are only logged.
func (c *truthTally) require(percent float64) {
	if !patched(c.t) {
		percent = 1
	}
	c.args.require(c.t, "arguments of", 0)
	c.results.require(c.t, "results of", 0)
	share{c.args.shown + c.results.shown, c.args.total + c.results.total}.require(c.t, "all values of", percent)
}

func (c *truthTally) compare(s *share, where string, got, want any) {
	if want == nil {
		return
	}
	if address, isAddress := got.(string); isAddress {
		if followed, _ := want.(map[string]any); followed["ptr"] != nil {
			got = map[string]any{"ptr": address}
		}
	}
	if isWithheld(got, want) {
		got = nil
	}
	right := got == nil
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, field := range want {
			c.compare(s, where+"."+name, fields[name], field)
		}
		for name := range fields {
			_, wanted := want[name]
			ok = ok && (wanted || name == "cut" && want["tag"] != nil)
		}
		if right = right || ok; right {
			return
		}
	case []any:
		items, length := listOf(got)
		for i, item := range want {
			c.compare(s, fmt.Sprintf("%s[%d]", where, i), append(items, make([]any, len(want))...)[i], item)
		}
		if right = right || length == len(want); right && length != 0 && len(want) > 0 {
			return
		}
	case json.Number:
		n, _ := got.(json.Number)
		right = right || n == want || strings.ContainsAny(string(want), ".e") && sameFloat(n, want)
	case string:
		if cut, _ := got.(map[string]any); cut["cut"] == true {
			text, _ := cut["text"].(string)
			right, got = strings.HasPrefix(want, text), nil
		}
		right = right || got == want
	default:
		right = right || got == want
	}
	if !right {
		c.t.Errorf("%s = %v, want %v", where, got, want)
	}
	if s.total++; got != nil {
		s.shown++
	} else if testing.Verbose() && patched(c.t) && (s == &c.args || s == &c.results) {
		c.t.Logf("not shown: %s", where)
	}
}

// isWithheld reports whether got claims nothing about want. It may be the raw form of a value that has no
// pretty one here: the address in a reference, or a struct of a library's private members.
func isWithheld(got, want any) bool {
	switch got := got.(type) {
	case string:
		text, _ := want.(string)
		return jsonAddress.MatchString(got) && !jsonAddress.MatchString(text)
	case map[string]any:
		wanted, _ := want.(map[string]any)
		_, isRc := got["phantom"] // its member "ptr" is not that of a followed pointer
		return isRc || got["empty_or_unreadable"] == true || !slices.ContainsFunc(slices.Collect(maps.Keys(got)), func(name string) bool {
			_, isWanted := wanted[name]
			return isWanted || slices.Contains([]string{"tag", "ptr", "cut", "invalid"}, name)
		})
	}
	return false
}

// listOf returns the items that are shown of a list, and its length, or -1.
func listOf(v any) (items []any, length int) {
	if items, ok := v.([]any); ok {
		return items, len(items)
	}
	cut, _ := v.(map[string]any)
	items, _ = cut["items"].([]any)
	if n, err := strconv.Atoi(fmt.Sprint(cut["len"])); err == nil {
		return items, n
	}
	return nil, -1
}

func sameFloat(a, b json.Number) bool {
	x, err := a.Float64()
	y, _ := b.Float64()
	return err == nil && x == y
}
