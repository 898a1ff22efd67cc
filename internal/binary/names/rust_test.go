package names

import (
	"strings"
	"testing"
)

var rustCrates = map[string]string{
	legacyRust: "alloc core",
	v0Rust:     "crate",
	"_ZN50_$LT$alloc..string..String$u20$as$u20$app..Ext$GT$3ext17h9b1f3c5d7e2a4068E": "alloc app",
	"_RNvXCs1_3appNtNtCs2_5alloc6string6StringNtB2_3Ext3ext":                          "app",
	"_RNvXs_NtCs2_4core3fmtRNtCs1_3app4ItemNtB4_5Debug3fmt":                           "core",
	"_RNvYNtNtCs2_5alloc6string6StringNtCs1_3app3Ext3ext":                             "app",
	"_ZN3app3fooEv": "",
}

func TestRustCrates(t *testing.T) {
	for symbol, want := range rustCrates {
		if crates, ok := RustCrates(symbol); strings.Join(crates, " ") != want || ok != (want != "") {
			t.Errorf("%s: %q, %v; want %q", Short(symbol), crates, ok, want)
		}
	}
}

func FuzzRustCrates(f *testing.F) {
	for symbol := range rustCrates {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		crates, _ := RustCrates(symbol)
		for _, crate := range crates {
			if !strings.Contains(symbol, crate) && !strings.Contains(Short(symbol), crate) {
				t.Errorf("%q does not mention %q", symbol, crate)
			}
		}
	})
}
