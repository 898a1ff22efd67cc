package listing

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

func fieldOf(texts ...string) field {
	f := field{name: "x", text: []byte(texts[0]), variants: 1, ends: [maxVariants]int{len(texts[0])}}
	for _, text := range texts[1:] {
		other := fieldOf(text)
		f.merge(&other)
	}
	return f
}

func TestValuesInFoldsAndNarrowLines(t *testing.T) {
	for _, c := range []struct {
		values string
		width  int
		want   string
	}{
		{"0|0|0", 0, "0"}, {"0|-1|0|-1", 0, "0 or -1"}, {"1|2|3|1", 0, "1 or 2 or 3"}, {"1|2|3|4|1", 0, "…"},
		{"100|200|300", 8, "100 or …"}, {`"a long start, 1"|"a long start, 2"`, 10, "…"},
		{`"a long text"`, 8, `"a long…`}, {`"éééééé"`, 8, `"éééééé"`}, {"1234567890", 8, "…"}, {"{len=1234567}", 8, "{len=…"},
		{"0x7ffd12345678", 8, "0x…45678"},
	} {
		f := fieldOf(strings.Split(c.values, "|")...)
		if got := string(f.appendWithin(nil, c.width)); got != c.want {
			t.Errorf("%s in %d columns: got %s, want %s", c.values, c.width, got, c.want)
		}
	}
	few, many := fieldOf("1"), fieldOf("1", "2", "3", "4")
	if few.merge(&many); string(few.text) != "…" {
		t.Errorf("one value and many make %s", few.text)
	}
}

func TestLinesFitTheTerminal(t *testing.T) {
	styles := regexp.MustCompile("\x1b\\[\\d*m")
	text := rapid.StringMatching(`"[a-z字é ]{0,200}"|-?\d{1,19}|0x[0-9a-f]{1,16}`)
	fields := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) field { return fieldOf(rapid.SliceOfN(text, 1, 4).Draw(t, "values")...) }), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		var l treeLayout
		width := rapid.IntRange(80, 200).Draw(t, "width")
		l.init(page{Options{Terminal: output.Terminal{Width: width, Color: true}, Timestamps: rapid.Bool().Draw(t, "stamps")}, nil, &stream.Stream{}})
		n := &node{args: fields.Draw(t, "args"), results: fields.Draw(t, "results")}
		n.fn = &report.Func{Name: rapid.StringMatching(`([a-z]{1,20}(<[a-z]{1,30}>)?::){0,6}[a-z]{1,60}`).Draw(t, "name")}
		n.timed, n.count = true, rapid.Uint64Range(1, 99_999).Draw(t, "count")
		n.longest = rapid.Uint64Range(0, 1e10).Draw(t, "longest")
		form, level := lineForm(rapid.IntRange(0, 2).Draw(t, "form")), rapid.IntRange(0, 99).Draw(t, "level")
		line := styles.ReplaceAllString(string(l.appendLine(nil, n, form, level)), "")
		if names.Width(line)-len("\n") > width || n.count > 1 && !strings.Contains(line, fmt.Sprintf("[× %d", n.count)) {
			t.Fatalf("in %d columns:\n%s", width, line)
		}
	})
}
