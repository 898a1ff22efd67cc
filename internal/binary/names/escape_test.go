package names

import (
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestEscape(t *testing.T) {
	for s, want := range map[string]string{
		"plain é 世 \ufffd":   "plain é 世 \ufffd",
		"a\n\x1b[2J\x7f\xff": `a\n\x1b[2J\x7f\xff`,
		"\u009b\u202e\u2028": `\u009b\u202e\u2028`,
	} {
		if got := Escape(s); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShellWordReadsBack(t *testing.T) {
	for _, word := range []string{"", "ns::f", "it's here", "$(a)`b`;*", "~", "é\\"} {
		if got := testenv.Output(t, "sh", "-c", `printf '<%s>' `+ShellWord(word)); got != "<"+word+">" {
			t.Errorf("%s reads back as %s", word, got)
		}
	}
}
