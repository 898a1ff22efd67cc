package names

import (
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func libstdcxxSymbols(t *testing.T) (symbols []string) {
	library := strings.TrimSpace(testenv.Output(t, "g++", "-print-file-name=libstdc++.so"))
	for _, s := range strings.Fields(testenv.Output(t, "nm", "-Dj", "--defined-only", library)) {
		if isMangled(s) {
			symbols = append(symbols, withoutVersion(s))
		}
	}
	if len(symbols) < 4000 {
		t.Fatalf("libstdc++ has only %d symbols", len(symbols))
	}
	return symbols
}

func TestAgreesWithCxxfilt(t *testing.T) {
	symbols := libstdcxxSymbols(t)
	for flags, ours := range map[string]func(string) string{"-i": Full, "-ip": Short} {
		cmd := exec.Command(testenv.Tool(t, "c++filt"), flags)
		cmd.Stdin = strings.NewReader(strings.Join(symbols, "\n"))
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range strings.Split(strings.TrimSpace(string(out)), "\n") {
			if got := ours(symbols[i]); got != want && want != symbols[i] {
				t.Errorf("%s:\n got %s\nwant %s", symbols[i], got, want)
			}
		}
	}
}

const (
	legacyRust = "_ZN60_$LT$alloc..string..String$u20$as$u20$core..fmt..Display$GT$3fmt17h9b1f3c5d7e2a4068E"
	v0Rust     = "_RINvCs1234_5crate4swapmEB2_"
)

func TestShortAndFull(t *testing.T) {
	for _, c := range [][3]string{
		{"_ZN2ns3fooEi.isra.0.cold", "ns::foo.isra.0.cold", "ns::foo(int) [clone .isra.0] [clone .cold]"},
		{"_Z3maxIiET_S0_S0_@@V1", "max<int>", "int max<int>(int, int)"},
		{legacyRust + ".llvm.123", "<alloc::string::String as core::fmt::Display>::fmt", "<alloc::string::String as core::fmt::Display>::fmt"},
		{v0Rust + ".cold", "crate::swap::<u32>.cold", "crate::swap::<u32>.cold"},
		{"main.(*T).M", "main.(*T).M", "main.(*T).M"},
		{"_Zebra", "_Zebra", "_Zebra"},
		{"_Reset.part.0", "_Reset.part.0", "_Reset.part.0"},
	} {
		if short, full := Short(c[0]), Full(c[0]); short != c[1] || full != c[2] {
			t.Errorf("%s: %q and %q", c[0], short, full)
		}
	}
}

// doubling returns template arguments each of which is twice the one before.
func doubling(levels int) string {
	args := "1pIiiE"
	for i := range levels {
		last := "S" + strings.ToUpper(strconv.FormatInt(int64(i+1), 36)) + "_"
		args += "S0_I" + last + last + "E"
	}
	return args
}

func hostileSymbols() []string {
	return []string{
		"_Z1fI" + doubling(60) + "Evv",
		"_Z1fI" + doubling(60) + "EvDpS1N_",
		"_Z1fI" + doubling(60) + "EvT_T10_T59_",
		"_ZN1acvT_" + strings.Repeat("IT_", 60) + "Ii" + strings.Repeat("E", 62) + "v",
		"_Z1f" + strings.Repeat("P", 5000) + "i",
		"_Z1f" + strings.Repeat("P", 1<<22) + "i",
		"_RINvC1a1f" + strings.Repeat("R", 5000) + "uE",
		strings.Repeat("é", 1<<16),
	}
}

func checkLimits(t *testing.T, symbol string) {
	short, full := Short(symbol), Full(symbol)
	if len(short) > 1<<shortBits || len(full) > 1<<fullBits || symbol != "" && (short == "" || full == "") {
		t.Errorf("%.40s: names of %d and %d bytes", symbol, len(short), len(full))
	}
}

func TestHostileSymbols(t *testing.T) {
	for _, symbol := range hostileSymbols() {
		checkLimits(t, symbol)
		if !utf8.ValidString(Short(symbol)) {
			t.Errorf("%.40s was cut inside a character", symbol)
		}
	}
	if got := Short(hostileSymbols()[0]); got != "f" {
		t.Errorf("enormous template arguments give %.80s", got)
	}
}

func FuzzDemangle(f *testing.F) {
	for _, seed := range []string{legacyRust, v0Rust, "_ZNSt6vectorIiSaIiEE12emplace_backIJiEEEvDpOT_.isra.0", "_Z1fI" + doubling(4) + "Evv"} {
		f.Add(seed)
	}
	f.Fuzz(checkLimits)
}

func TestMatchFunc(t *testing.T) {
	for _, c := range []struct {
		pattern, symbol string
		want            bool
	}{
		{"foo", "foo.isra.0", true},
		{"foo", "foo.constprop.0.isra.12", true},
		{"foo", "foo.part.0", false},
		{"foo", "foo.part.0.isra.0", false},
		{"foo", "foo.isra.0.cold", false},
		{"foo", "foobar", false},
		{"foo.part.0", "foo.part.0", true},
		{"ns::foo", "_ZN2ns3fooEi.constprop.1", true},
		{"ns::foo", "_ZN2ns3fooEi.part.1", false},
		{"ns::foo(int)", "_ZN2ns3fooEi.isra.0", true},
		{"ns::foo(long)", "_ZN2ns3fooEi", false},
		{"foo(char const*)", "_Z3fooPKc", true},
		{"V::operator[]", "_ZN1VixEm", true},
		{"*::operator[]", "_ZN1VixEm", true},
		{"max", "_Z3maxIiET_S0_S0_", true},
		{"name", "_Z4nameB5cxx11v", true},
		{"std::*", "_ZN3app4makeIiEESsT_", false}, // std::string app::make<int>(int)
		{"std::*(int)", "_ZN3app4makeIiEESsT_", false},
		{"app::make<*>(int)", "_ZN3app4makeIiEESsT_", true},
		{"*Item*", "_Z3use4Item", false},
		{"*(Item)", "_Z3use4Item", true},
		{"_Z3use*", "_Z3use4Item", true},
		{"*(anonymous namespace)*", "_Z3useN12_GLOBAL__N_14ItemE", false},
		{"crate::swap", v0Rust, true},
		{"*String as*::fmt", legacyRust, true},
		{"main.(*T).M", "main.(*T).M", true},
		{"main.F[go.shape.int]", "main.F[go.shape.int]", true},
		{"net*Get", "net/http.Get", true},
		{`a\*`, "ab", false},
		{"[!a-c]?", "dé", true},
		{strings.Repeat("*a", 40) + "b", strings.Repeat("a", 200), false},
	} {
		if got := Glob(c.pattern).MatchFunc(c.symbol); got != c.want {
			t.Errorf("%s against %s: %v", c.pattern, c.symbol, got)
		}
	}
}

// The shortcut that spares demangling must never lose a match.
func TestEveryNameFindsItsSymbol(t *testing.T) {
	for _, symbol := range append(libstdcxxSymbols(t), legacyRust, v0Rust, "_ZZN12_GLOBAL__N_11fEvENKUlvE_clEv", "_RNCNvC1a4main0B3_") {
		for _, name := range []string{Short(symbol), Full(symbol)} {
			if !Glob(name).MatchFunc(symbol) {
				t.Errorf("%s does not match %s", name, symbol)
			}
		}
	}
}

func TestGlobAgreesWithPathMatch(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "b", "é", "*", "?", "[ab]", "[^a]", "[a-c]", `\*`, `\[`})
	rapid.Check(t, func(t *rapid.T) {
		pattern := strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "pattern"), "")
		for _, s := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("abc*[")), 0, 6, -1), 30, 30).Draw(t, "names") {
			want, err := path.Match(pattern, s)
			if got := Glob(pattern).Match(s); err != nil || got != (want || s == pattern) {
				t.Fatalf("%q against %q: %v, %v", pattern, s, got, err)
			}
		}
	})
}

func FuzzGlob(f *testing.F) {
	f.Add(`a*[!b-\]]?\`, "abc\xff\u202e")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		Glob(pattern).Match(s)
		if utf8.ValidString(s) && !Glob("*"+regexp.QuoteMeta(s)).Match("x"+s) {
			t.Errorf("%q, quoted, does not match itself", s)
		}
		if e := Escape(s); !utf8.ValidString(e) || strings.ContainsFunc(e, unicode.IsControl) || Escape(e) != e {
			t.Errorf("%q is escaped as %q", s, e)
		}
	})
}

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

func TestEvent(t *testing.T) {
	for _, c := range [][3]string{
		{"/srv/app", "parse", "probe_app:parse"},
		{"/lib/libc.so.6", "fopen", "probe_libc:fopen"},
		{"/a b/my app", "f<a, unsigned int>::operator new\n", `probe_my:f<a,unsigned_int>::operator_new\n`},
	} {
		if got := Event(c[0], c[1]); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}

func TestNear(t *testing.T) {
	have := slices.Values([]string{"main", "parse_header", "http::parse", "parse", "parse", "print"})
	for want, near := range map[string][]string{
		"prase":  {"parse", "http::parse"},
		"Parse":  {"parse", "http::parse", "parse_header"},
		"header": {"parse_header"},
		"zebra":  nil,
	} {
		if got := nearest(want, have); !slices.Equal(got, near) {
			t.Errorf("%s: got %v, want %v", want, got, near)
		}
	}
}
