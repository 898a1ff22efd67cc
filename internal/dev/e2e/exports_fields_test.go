package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// typedFields are the fields of an event as perf or babeltrace2 has read them: strings and json.Numbers.
// Each check removes those that it has compared with the listing.
type typedFields struct {
	values  map[string]any
	inexact []string
	perf    bool
	faults  []string
}

func newTypedFields(values map[string]any, perf bool) *typedFields {
	listed, _ := values["inexact"].(string)
	delete(values, "inexact")
	return &typedFields{values: values, inexact: strings.Fields(listed), perf: perf}
}

var notInFieldName, badFieldStart = regexp.MustCompile(`\W`), regexp.MustCompile(`^common_|^\d`)

// take removes a field, and returns it and whether it is marked as inexact.
func (f *typedFields) take(name string) (any, bool) {
	name = badFieldStart.ReplaceAllString(notInFieldName.ReplaceAllString(name, "_"), "_$0")
	if _, ok := f.values[name]; !ok && f.values[name+"_"] != nil {
		name += "_"
	}
	got := f.values[name]
	delete(f.values, name)
	delete(f.values, name+"_pretty")
	return got, slices.Contains(f.inexact, name)
}

// standsIn reports whether got is what a format has for a value that is not known.
func (f *typedFields) standsIn(got any) bool {
	if !f.perf {
		return got == nil
	}
	return got == "?" || got == json.Number("-9223372036854775808") || got == json.Number("9223372036854775808")
}

// expect compares a field with a value of the listing's JSON, whose readable form may be nil.
func (f *typedFields) expect(name string, want, pretty any) {
	object, isObject := want.(map[string]any)
	if _, isList := want.([]any); pretty != nil && (want == nil || isList || isObject && object["text"] == nil) {
		want = pretty
		object, isObject = want.(map[string]any)
	}
	if isObject && object["ptr"] == nil && object["tag"] == nil && object["cut"] == nil && object["hex"] == nil && len(object) > 0 {
		for member, value := range object {
			f.expect(name+"_"+member, value, nil)
		}
		return
	}
	got, inexact := f.take(name)
	if !f.agree(got, inexact, want) {
		f.faults = append(f.faults, fmt.Sprintf("%s is %#v (inexact: %t), want %#v", name, got, inexact, want))
	}
}

func (f *typedFields) agree(got any, inexact bool, want any) bool {
	text, isText := got.(string)
	switch want := want.(type) {
	case nil:
		return inexact && f.standsIn(got)
	case bool:
		return !inexact && got == map[bool]json.Number{false: "0", true: "1"}[want]
	case json.Number:
		return !inexact && sameNumber(fmt.Sprint(got), string(want))
	case string:
		switch address, _, _ := strings.Cut(want, "<"); {
		case !isText:
			return !inexact && sameNumber(fmt.Sprint(got), address)
		case strings.ContainsFunc(want, func(r rune) bool { return f.perf && r > '~' || !unicode.IsPrint(r) && r != '\n' && r != '\t' }):
			unescaped, _ := strconv.Unquote(`"` + text + `"`)
			return inexact && unescaped == want
		}
		return !inexact && text == want
	case map[string]any:
		switch {
		case want["tag"] != nil:
			return strings.HasPrefix(text, want["tag"].(string))
		case want["ptr"] != nil && want["value"] != nil:
			return !inexact && sameNumber(fmt.Sprint(got), want["ptr"].(string))
		case want["ptr"] != nil:
			address, _, _ := strings.Cut(strings.Replace(fmt.Sprint(got), "NULL", "0", 1), "<")
			return inexact && (f.standsIn(got) || sameNumber(address, want["ptr"].(string)))
		case want["hex"] != nil:
			unescaped, _ := strconv.Unquote(`"` + strings.TrimSuffix(text, "...") + `"`)
			return inexact && fmt.Sprintf("%x", unescaped) == want["hex"]
		case want["text"] != nil:
			return inexact && text == want["text"].(string)+"..."
		}
		return isText && inexact == (len(want) > 0)
	}
	return !inexact && strings.HasPrefix(text, "[") && strings.Count(text, ",") >= len(want.([]any))-1
}

// sameNumber compares integers exactly, and floats to the six digits that babeltrace2 prints.
func sameNumber(a, b string) bool {
	m, isInt := new(big.Int).SetString(a, 0)
	if n, alsoInt := new(big.Int).SetString(b, 0); isInt && alsoInt {
		return m.Cmp(n) == 0
	}
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return a == b || errX == nil && errY == nil && (x == y || math.Abs(x-y) < 1e-5*math.Abs(y) || math.IsNaN(x) && math.IsNaN(y))
}

func (f *typedFields) expectTime(name string, ns *uint64) {
	if ns == nil {
		f.expect(name, nil, nil)
	} else {
		f.expect(name, json.Number(fmt.Sprint(*ns)), nil)
	}
}

// expectEvent compares the remaining fields with an event of the listing, and returns the differences.
func (f *typedFields) expectEvent(e *exportedEvent) []string {
	for _, name := range slices.Sorted(maps.Keys(e.Args)) {
		f.expect(name, e.Args[name], e.ArgsPretty[name])
	}
	if e.Type == "return" {
		f.expect("end", e.End, nil)
		f.expectTime("dur", e.Dur)
		if f.expectTime("waited", &e.Waited); e.Blocked != nil {
			f.expectTime("blocked", e.Blocked)
			f.expectTime("preempted", e.Preempted)
			f.expectTime("off_cpu_unknown", &e.Unknown)
		}
		results, _ := e.Ret.(map[string]any)
		pretty, _ := e.RetPretty.(map[string]any)
		single := func(name string) bool { return name == "ret" || strings.HasPrefix(name, "ret_") }
		if e.Ret != nil && slices.ContainsFunc(slices.Collect(maps.Keys(f.values)), single) {
			results, pretty = map[string]any{"ret": e.Ret}, map[string]any{"ret": e.RetPretty}
		} else if results == nil && e.Ret != nil {
			f.faults = append(f.faults, "the result is missing")
		}
		for name, value := range results {
			f.expect(name, value, pretty[name])
		}
		for name, value := range e.Out {
			f.expect("out_"+name, value, e.OutPretty[name])
		}
	}
	for name, got := range f.values { // perf gives a sample the fields of all others too
		if !f.standsIn(got) || !slices.Contains(f.inexact, name) {
			f.faults = append(f.faults, fmt.Sprintf("%s is %#v, but the listing has no such value", name, got))
		}
	}
	return f.faults
}

// perfFields exports a perf.data and returns what a Python handler gets of it. perf is kept from
// the programs, since it crashes as it passes Python a symbol of theirs that is not UTF-8.
func (v viewed) perfFields() string {
	file := v.file("whole.data", "export", "--format", "perf")
	return testenv.Output(v, "perf", "script", "--symfs", v.TempDir(), "-i", file, "-s", testenv.Testdata("exports/dump.py"))
}

// judgePerf compares what a Python handler gets with the listing.
func (v viewed) judgePerf(events []*exportedEvent) {
	v.Helper()
	type sample struct {
		Time   uint64
		TID    int
		Fields map[string]any
	}
	samples := jsonLines[sample](v.T, v.perfFields())
	for _, e := range events {
		if e.Type == "lost" || e.Type == "return" && e.End != "return" && (e.End != "tail" || e.Dur == nil && e.entry != nil) {
			continue
		}
		if len(samples) == 0 || samples[0].Time != e.Time || samples[0].TID != e.TID {
			v.Fatalf("perf has no sample for %+v, but %+v", e, samples[:min(1, len(samples))])
		}
		fields := samples[0].Fields
		if samples = samples[1:]; e.Period > 0 {
			continue
		}
		delete(fields, "text")
		if faults := newTypedFields(fields, true).expectEvent(e); len(faults) > 0 {
			v.Fatalf("in perf's %s at %d: %q", e.Event, e.Time, faults)
		}
	}
	if len(samples) > 0 {
		v.Errorf("perf has %d more samples than the listing", len(samples))
	}
}

func TestPerfRunsTheManualsHandler(t *testing.T) {
	usePatches(t)
	handler := filepath.Join(t.TempDir(), "sizes.py")
	check(t, os.WriteFile(handler, []byte(manualExamples(t, "python")[0]), 0o600))
	r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "exports/app.c", "-g", "-O0", "-pthread"), "1000")
	v, perf := viewed{T: t, path: r.Path}, testenv.Perf(testenv.Tool(t, "perf"))
	fromFile := perf.Output(t, nil, "script", "-i", v.file("whole.data", "export", "--format", "perf"), "-s", handler)
	fromPipe := perf.Output(t, strings.NewReader(v.run("export", "--format", "perf")), "script", "-i", "-", "-s", handler)
	if fromFile != r.Stdout || fromPipe != r.Stdout {
		t.Errorf("the handler prints\n%s\nand from a pipe\n%s\nbut the program\n%s", fromFile, fromPipe, r.Stdout)
	}
}
