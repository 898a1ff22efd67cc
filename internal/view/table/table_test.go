package table

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

func TestHistogramAgainstSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		values := make([]uint64, rapid.IntRange(1, 2000).Draw(t, "count"))
		var h histogram
		for i := range values {
			values[i] = random.Uint64() >> (1 + random.IntN(63))
			h.add(values[i])
		}
		slices.Sort(values)
		for _, p := range []int{1, 50, 99, 100} {
			got, want := h.percentile(uint64(p)), values[(len(values)*p+99)/100-1]
			if miss := max(got, want) - min(got, want); miss > want/128 || miss > 0 && len(values) <= exactValues {
				t.Fatalf("p%d: got %d, want %d", p, got, want)
			}
		}
		binned := 0
		for _, b := range h.bins() {
			from, _ := slices.BinarySearch(values, b.From)
			to, _ := slices.BinarySearch(values, b.To)
			if binned += to - from; int(b.Count) != to-from {
				t.Fatalf("%+v, want %d", b, to-from)
			}
		}
		if binned != len(values) {
			t.Fatalf("the bins hold %d of %d values", binned, len(values))
		}
	})
}

func TestInnermostCallOfEachTrack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r row
		open := map[int][]*openCall{0: {nil}, 1: {nil}, 2: {nil}}
		for _, step := range rapid.SliceOf(rapid.IntRange(0, 5)).Draw(t, "steps") {
			track := step / 2
			calls := open[track]
			if step%2 == 0 {
				open[track] = append(calls, &openCall{})
			} else if len(calls) > 1 {
				open[track] = calls[:len(calls)-1]
			}
			if r.setInnermost(track, open[track][len(open[track])-1]) != calls[len(calls)-1] {
				t.Fatalf("track %d has another's call", track)
			}
		}
	})
}

func TestTableFitsAndKeepsItsSortColumn(t *testing.T) {
	rows := []*row{{sums: sums{Calls: 123456789, Total: 123e9, Self: 99e6, Overhead: 1e9}, Min: 1, P50: 1e3, P99: 2e6, Max: 3e9}}
	name := strings.Repeat("espace_très_long::", 9) + "method"
	for width := 45; width < 300; width++ {
		p := page{Terminal: output.Terminal{Width: width}}
		p.figures(rows, Options{Sort: "min"}, labels{title: "function", texts: []string{name}})
		p.paragraph(output.Plain, strings.Repeat("some words ", 40))
		for line := range strings.SplitSeq(string(p.text), "\n") {
			if utf8.RuneCountInString(line) > width {
				t.Fatalf("wider than %d:\n%s", width, line)
			}
		}
		if text := string(p.text); !strings.Contains(text, " min ") || !strings.Contains(text, "::method\n") {
			t.Fatalf("in %d columns:\n%s", width, text)
		}
	}
}

func TestDiffPairsAcrossBuilds(t *testing.T) {
	before := []*row{
		{Func: "f", Symbol: "_Z1fi", Object: "/old/app"}, {Func: "f", Symbol: "_Z1fd", Object: "/old/app"},
		{Func: "rust", Symbol: "_ZN4rust17h01E"}, {Func: "gone", Symbol: "gone"},
	}
	after := []*row{
		{Func: "f", Symbol: "_Z1fc", Object: "/app2"}, {Func: "f", Symbol: "_Z1fd", Object: "/app2"},
		{Func: "f", Symbol: "_Z1fi", Object: "/app2"}, {Func: "rust", Symbol: "_ZN4rust17h02E"},
	}
	want := []change{
		{New: after[0]}, {Old: before[1], New: after[1]}, {Old: before[0], New: after[2]}, {Old: before[2], New: after[3]}, {Old: before[3]},
	}
	if got := pair(before, after); !slices.EqualFunc(got, want, func(a, b change) bool { return a.Old == b.Old && a.New == b.New }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAdviceIsSafeToPaste(t *testing.T) {
	for want, r := range map[string]*row{
		"ns::f": {Func: "ns::f"}, "_Z1fIiEvv": {Func: "f<int>", Symbol: "_Z1fIiEvv"}, `'$(a)'\''b'`: {Func: "$(a)'b"},
	} {
		if got := shellWord(r); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSlowCallHasTheThreadOfItsEntry(t *testing.T) {
	s := slowest{events: new(stream.Stream), limit: 1}
	call := &stream.Call{Call: &report.Call{Func: &report.Func{}, Timed: true, Dur: 5}}
	s.add(&stream.Event{Selected: call, Event: &report.Event{Type: report.TypeCall, TID: 1}})
	s.add(&stream.Event{Selected: call, Event: &report.Event{Type: report.TypeReturn, TID: 2}})
	if len(s.calls) != 1 || s.calls[0].TID != 1 {
		t.Errorf("got %+v", s.calls)
	}
}

func TestColumnsForTimeOffTheCPU(t *testing.T) {
	rows := []*row{
		{sums: sums{Calls: 1, Total: 9e6, blocked: 5e6, preempted: 1e6}},
		{sums: sums{Calls: 1, Total: 9e6, blocked: 2e6, unknown: 1e6}},
		{sums: sums{Calls: 1, Total: 9e6, unknown: 9e6}},
	}
	for _, r := range rows {
		r.conclude(true)
	}
	for width, want := range map[int][]string{
		0:  {"off-cpu blocked preempted min", "6.00ms 5.00ms 1.00ms", ">2.00ms >2.00ms ?", "? ? ?"},
		80: {"self off-cpu min"},
	} {
		p := page{Terminal: output.Terminal{Width: width}}
		p.figures(rows, Options{}, labels{texts: []string{"a_name_that_is_rather_long", "b", "c"}})
		for _, part := range want {
			if !strings.Contains(strings.Join(strings.Fields(string(p.text)), " "), part) {
				t.Errorf("no %q in\n%s", part, p.text)
			}
		}
	}
}
