package table

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/binary/names"
)

func TestShortenedLabelsFitAndStayApart(t *testing.T) {
	parts := rapid.SampledFrom([]string{"std::", "vector", "<Item>", "<Other*>", "<Item, int>", "::", "push_back", "(int)", " const", "日本語", "a", "/", " #1"})
	rapid.Check(t, func(t *rapid.T) {
		l := labels{values: rapid.Bool().Draw(t, "values")}
		for _, words := range rapid.SliceOfN(rapid.SliceOfN(parts, 1, 12), 1, 30).Draw(t, "texts") {
			l.texts = append(l.texts, "name_"+strings.Join(words, "")+"::run")
		}
		width, owners := rapid.IntRange(11, 60).Draw(t, "width"), map[string]string{}
		fitted := l.fitted(width)
		if len(fitted) != len(l.texts) {
			t.Fatalf("%d labels for %d texts", len(fitted), len(l.texts))
		}
		for i, short := range fitted {
			if owner, taken := owners[short]; names.Width(short) > width || taken && owner != l.texts[i] {
				t.Fatalf("%q is too wide, or stands for both %q and %q", short, l.texts[i], owner)
			}
			owners[short] = l.texts[i]
		}
	})
}

func TestShortenedLabelsShowWhereTheyDiffer(t *testing.T) {
	l := labels{texts: []string{"app::Queue<app::Item, app::Lock>::push", "app::Queue<app::Order, app::Lock>::push"}}
	if got, want := l.fitted(28), []string{"app::Queue<…>::push [Item]", "app::Queue<…>::push [Order]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBriefNamesOnlyWhereTheyAreUnique(t *testing.T) {
	const vector = "std::vector<int, std::allocator<int> >::size"
	for full, want := range map[bool]string{false: "std::vector<int>::size", true: vector} {
		rows := []*row{{Func: vector}, {Func: "f[abi:v1]"}, {Func: "f[abi:v2]"}}
		if label(rows, Options{FullNames: full}); !slices.Equal(cells(rows, (*row).name), []string{want, "f[abi:v1]", "f[abi:v2]"}) {
			t.Errorf("got %q", cells(rows, (*row).name))
		}
	}
}
