package listing

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

func TestSubtreesArePartsOfTheTree(t *testing.T) {
	src := stream.Source{Path: testenv.Testdata("recordings/v1/demo.data")}
	var whole strings.Builder
	events, err := stream.Open(src)
	if err != nil {
		t.Fatal(err)
	}
	defer events.Close()
	var calls []ChosenCall
	var inside []int // how many calls each holds, itself included
	var index stream.Slots[int]
	_ = events.Each(func(e *stream.Event) error {
		switch e.Type {
		case report.TypeCall:
			*index.Of(e.Selected) = len(calls)
			calls, inside = append(calls, ChosenCall{ID: IDOf(e.Call), Heading: e.Func.Name}), append(inside, 0)
			for c := e.Selected; c != nil; c = c.Outer {
				inside[*index.Of(c)]++
			}
		case report.TypeReturn:
			calls[*index.Of(e.Selected)].End = e.Time
		}
		return nil
	})
	if err := Tree(&whole, src, Options{}); err != nil || len(calls) < 5 {
		t.Fatal(len(calls), err)
	}
	slices.Reverse(calls)
	slices.Reverse(inside)
	subtrees := func(filter stream.Filter) []string {
		var text strings.Builder
		src.Filter = filter
		if err := Subtrees(&text, src, calls, Options{}); err != nil {
			t.Fatal(err)
		}
		trees := strings.Split(text.String(), "\n\n")
		if len(trees) != len(calls) {
			t.Fatalf("%d subtrees for %d calls:\n%s", len(trees), len(calls), &text)
		}
		return trees
	}
	indent, entry := regexp.MustCompile(`\| +`), regexp.MustCompile(`\| +\w+\(`)
	flat := indent.ReplaceAllString(whole.String(), "| ")
	shallow := subtrees(stream.Filter{Depth: 1})
	for i, text := range subtrees(stream.Filter{Funcs: []string{"absent"}}) {
		heading, lines, _ := strings.Cut(text, "\n")
		if heading != "# "+calls[i].Heading || !strings.HasPrefix(lines[durationWidth:], " | "+calls[i].Heading+"(") ||
			len(entry.FindAllString(lines, -1)) != inside[i] || !strings.Contains(flat, indent.ReplaceAllString(lines, "| ")) {
			t.Errorf("this is not the subtree of %s, with %d calls:\n%s", calls[i].Heading, inside[i], text)
		}
		if len(entry.FindAllString(shallow[i], -1)) != 1 {
			t.Errorf("more than one level in\n%s", shallow[i])
		}
	}

	calls[0].ID.Start++
	if err := Subtrees(&whole, src, calls, Options{}); err == nil || !strings.Contains(err.Error(), "1 of the calls") {
		t.Errorf("for a call that is not there: %v", err)
	}
}
