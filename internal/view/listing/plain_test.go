package listing

import (
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// throughNodes returns options for the same text as a plain tree's, made from nodes: a terminal that every line fits.
func throughNodes(o Options) Options {
	o.Terminal.Width, o.NoFold = 1<<20, true
	return o
}

func TestPlainTreeIsThatOfNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		depth := rapid.IntRange(0, maxIndent+2).Draw(t, "depth")
		script := strings.Repeat("d", depth) + drawScript(t, 2) + "a!Bb*B" + strings.Repeat(".", depth) + "e"
		o := Options{Timestamps: rapid.Bool().Draw(t, "stamps")}
		o.Terminal.Color = rapid.Bool().Draw(t, "color")
		if got, want := treeOf(script, o), treeOf(script, throughNodes(o)); got != want {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
	})
}

func TestPlainTreeOfEachKeptRecording(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Testdata("recordings/*/*.data"))
	if len(paths) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, path := range paths {
		tree := func(o Options) string {
			var text strings.Builder
			if err := Tree(&text, stream.Source{Path: path, Options: report.Options{Symfs: t.TempDir()}}, o); err != nil {
				t.Fatal(err)
			}
			return text.String()
		}
		if got, want := tree(Options{}), tree(throughNodes(Options{})); got != want || got == "" {
			t.Errorf("%s: got\n%swant\n%s", path, got, want)
		}
	}
}

func TestNamesOfValuesAreEscaped(t *testing.T) {
	if got := AppendValues(nil, []report.Value{{Name: "aé\x1b"}, {Name: "b\x7f"}}, ", "); string(got) != `aé\x1b=?, b\x7f=?` {
		t.Errorf("got %q", got)
	}
}
