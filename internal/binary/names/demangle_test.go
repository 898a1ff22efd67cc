package names

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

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
