package names

import (
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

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
