package scope_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/scope"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/report"
)

type failer interface{ Fatal(...any) }

func check(t failer, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// recordWhole records a command without a filter.
func recordWhole(t *testing.T, o record.Options) string {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	check(t, err)
	defer func() { _ = null.Close() }()
	o.Engine, o.Stdout, o.Output = record.EnginePatch, null, filepath.Join(t.TempDir(), "whole.data")
	r, err := record.Start(o)
	check(t, err)
	_, err = r.Wait()
	check(t, err)
	return o.Output
}

// filterFile gives a finished recording to a Scope, as a recorder would have done while it made it.
func filterFile(t failer, from string, to sink.Options, o scope.Options) (warnings []string) {
	undo := new(cleanup.Stack)
	defer undo.Run()
	to.Warn, o.Inform = func(text string) { warnings = append(warnings, text) }, func(string) {}
	out := sink.New(to, undo)
	engine := sink.New(sink.Options{Filtered: out}, undo)

	records, err := perfdata.Open(from, perfdata.ReaderOptions{Skim: true})
	check(t, err)
	for rec, err := records.Next(); err == nil; rec, err = records.Next() {
		if rec.Type != perfdata.RecordNote {
			continue
		}
		switch note, err := probetab.Decode(rec.Note); {
		case err != nil:
			t.Fatal(err)
		case note.Session != nil:
			note.Session.Scope, note.Session.Partial = &probetab.Scope{Filter: "--some-flag"}, to.KeepLast > 0
			fallthrough
		case note.Mapped != nil:
			out.Note(note)
		default:
			engine.Note(note)
		}
	}
	for _, e := range records.Events() {
		engine.AddEvent(*e)
	}
	check(t, errors.Join(records.Close(), out.Create()))

	in, err := os.Open(from)
	check(t, err)
	defer func() { _ = in.Close() }()
	s := scope.New(in, out, o)
	s.Start()
	check(t, errors.Join(s.Wait(), out.Close()))
	return warnings
}

// describe returns all that a view can learn of a recording through a filter. A recorder keeps crashes in any case.
func describe(t failer, path string, f stream.Filter) []string {
	var text bytes.Buffer
	f.Exclude = []string{report.CrashEvent}
	src := stream.Source{Path: path, Filter: f}
	check(t, listing.JSON(&text, src, listing.Options{NoInline: true}))
	events, err := stream.Open(src)
	check(t, err)
	defer events.Close()
	check(t, events.Each(func(e *stream.Event) error {
		if c := e.Selected; c != nil && e.Type == report.TypeReturn {
			fmt.Fprintln(&text, e.Time, e.Addr, e.ReturnAddr, c.Start, c.Level, c.Headless, c.Folded, c.Self, c.Overhead, c.SelfOverhead, c.OffCPU, c.SelfOffCPU)
		} else if c != nil {
			fmt.Fprintln(&text, e.Time, e.Addr, c.Start)
		}
		return nil
	}))
	return strings.Split(text.String(), "\n")
}

// sample holds what filters can be made of.
type sample struct {
	funcs, conditions []string
	durations         []time.Duration
}

func sampleOf(t *testing.T, path string) sample {
	s := sample{durations: []time.Duration{0}}
	r, err := report.Open(path, report.Options{})
	check(t, err)
	defer func() { _ = r.Close() }()
	for e, err := r.Next(); err == nil; e, err = r.Next() {
		if e.Type == report.TypeReturn {
			s.funcs, s.durations = append(s.funcs, e.Func.Name), append(s.durations, time.Duration(e.Call.Dur))
		}
		for _, v := range slices.Concat(e.Args(), e.Results()) {
			if n, ok := v.Int64(); ok && new(stream.Where).Set(v.Name+">0") == nil {
				s.conditions = append(s.conditions, fmt.Sprintf("%s >= %d", v.Name, n), fmt.Sprintf("%s != %d", v.Name, n))
			}
		}
	}
	for _, list := range []*[]string{&s.funcs, &s.conditions} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return s
}

func (s sample) draw(t *rapid.T) (f stream.Filter) {
	some := func(from []string, label string) []string {
		if len(from) == 0 || !rapid.Bool().Draw(t, "has "+label) {
			return nil
		}
		return rapid.SliceOfN(rapid.SampledFrom(from), 1, 2).Draw(t, label)
	}
	if f.Root = some(s.funcs, "root"); rapid.Bool().Draw(t, "may have under") {
		f.Under = some(s.funcs, "under")
	}
	if conditions := some(s.conditions, "where"); conditions != nil {
		check(t, f.Where.Set(strings.Join(conditions, " || ")))
	}
	f.Depth = rapid.IntRange(0, 5).Draw(t, "depth")
	f.MinDuration = rapid.OneOf(rapid.Just(time.Duration(0)), rapid.SampledFrom(s.durations)).Draw(t, "min-duration")
	return f
}

// requests is linked statically, which spares each reading the debug data of libc.
func requests(t *testing.T) []string {
	return []string{testenv.Build(t, "gcc", "scope/requests.c", "-g", "-O2", "-static"), "3"}
}

func TestAFilterKeepsWhatAViewSelects(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Testdata("recordings/v[134]/*.data"))
	paths = slices.DeleteFunc(paths, func(path string) bool { // no engine writes these
		return slices.Contains([]string{"filtered.data", "archive.data"}, filepath.Base(path))
	})
	funcs := strings.Fields("main spawn serve handle eval check hash wait_for_disk")
	paths = append(paths, recordWhole(t, record.Options{Command: requests(t), Funcs: funcs, Events: []string{"sdt_app:step"}, OffCPU: true}))
	samples := map[string]sample{}
	for _, path := range paths {
		samples[path] = sampleOf(t, path)
	}
	filtered := filepath.Join(t.TempDir(), "filtered.data")
	rapid.Check(t, func(t *rapid.T) {
		// The last has threads, and so gets half of the cases.
		path := rapid.OneOf(rapid.Just(paths[len(paths)-1]), rapid.SampledFrom(paths)).Draw(t, "recording")
		f := samples[path].draw(t)
		filterFile(t, path, sink.Options{Output: filtered}, scope.Options{Filter: f})
		got, want := describe(t, filtered, stream.Filter{}), describe(t, path, f)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("line %d is\n%s\nbut the view has\n%s", i+1, got[i], want[i])
			}
		}
		if len(got) != len(want) {
			t.Fatalf("there are %d lines, but the view has %d", len(got), len(want))
		}
	})
}

// countCalls reads a recording, whose calls must nest.
func countCalls(t failer, path string) (calls, timed map[string]int, warnings string) {
	r, err := report.Open(path, report.Options{Warn: func(text string) { warnings += text + "\n" }})
	check(t, err)
	defer func() { _ = r.Close() }()
	calls, timed = map[string]int{}, map[string]int{}
	inside := map[*report.Call]int{}
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return calls, timed, warnings
		}
		switch check(t, err); {
		case e.Type == report.TypeCall:
			calls[e.Func.Name]++
			inside[e.Call.Parent]++
		case e.Type == report.TypeReturn && inside[e.Call] > 0:
			t.Fatal(e.Func.Name, "ends before the calls inside it")
		case e.Type == report.TypeReturn && !e.Call.Headless && !e.Call.Inherited:
			if inside[e.Call.Parent]--; e.Call.Timed {
				timed[e.Func.Name]++
			}
		}
	}
}

func TestACallWithTooMuchInsideIsKeptAndSaidToBe(t *testing.T) {
	t.Parallel()
	const calls = 700_000
	whole := recordWhole(t, record.Options{Command: []string{testenv.Build(t, "gcc", "bench/tiny.c", "-g", "-O2"), fmt.Sprint(calls)}, Args: "none"})
	filtered := filepath.Join(t.TempDir(), "filtered.data")
	warnings := filterFile(t, whole, sink.Options{Output: filtered}, scope.Options{Filter: stream.Filter{Root: []string{"main"}, MinDuration: time.Hour}})
	got, _, told := countCalls(t, filtered)
	want, _, _ := countCalls(t, whole)
	const warning = "too long to be held back: 1 of them"
	if fmt.Sprint(got) != fmt.Sprint(want) || len(warnings) != 1 || !strings.Contains(warnings[0], warning) || !strings.Contains(told, warning) {
		t.Errorf("got %v, want %v; the recorder said %q, and the reader %q", got, want, warnings, told)
	}

	// Calls that are left out do not pile up behind one that waits for its verdict.
	var f stream.Filter
	check(t, f.Where.Set("ret == -12345"))
	warnings = filterFile(t, whole, sink.Options{Output: filtered}, scope.Options{Filter: f})
	if got, _, _ := countCalls(t, filtered); len(got) != 0 || strings.Contains(fmt.Sprint(warnings), "held back") {
		t.Errorf("got %v and %q", got, warnings)
	}
}

func TestDamagedAndMissingBlocksAreToldOf(t *testing.T) {
	t.Parallel()
	whole := recordWhole(t, record.Options{Command: []string{testenv.Build(t, "gcc", "bench/tiny.c", "-g", "-O2"), "30000"}})
	filtered := filepath.Join(t.TempDir(), "filtered.data")
	filterFile(t, whole, sink.Options{Output: filtered}, scope.Options{Filter: stream.Filter{Depth: 9}})
	if _, timed, warnings := countCalls(t, filtered); timed["main"] != 1 || strings.Contains(warnings, "damaged") {
		t.Fatalf("%v\n%s", timed, warnings)
	}
	data, err := os.ReadFile(filtered)
	check(t, err)
	frames := bytes.SplitAfter(data, []byte("\x28\xb5\x2f\xfd")) // each block is a frame of zstd
	if len(frames) < 4 {
		t.Fatalf("there are only %d blocks", len(frames)-1)
	}
	frames[2][len(frames[2])/2] ^= 1
	check(t, os.WriteFile(filtered, data, 0o600))
	if calls, timed, warnings := countCalls(t, filtered); calls["main"] != 1 || timed["main"] != 0 || !strings.Contains(warnings, "damaged") {
		t.Errorf("%v, of which %v are timed\n%s", calls, timed, warnings)
	}
}
