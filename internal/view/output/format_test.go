package output

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPaddingIsAsInFmt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, width := rapid.IntMin(0).Draw(t, "n"), rapid.IntRange(0, 40).Draw(t, "width")
		got := AppendPaddedDuration(AppendSpaces(AppendInt(nil, n, width), width), uint64(n), width)
		if want := fmt.Sprintf("%*d%*s%*s", width, n, width, "", width, AppendDuration(nil, uint64(n))); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestDurationsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ns := rapid.Uint64Max(1e15).Draw(t, "ns")
		for text, tolerance := range map[string]uint64{string(AppendDuration(nil, ns)): ns / 1000, Duration(ns): ns / 199} {
			d, err := time.ParseDuration(text)
			if err != nil || (d-time.Duration(ns)).Abs() > time.Duration(tolerance) {
				t.Fatalf("%d ns is shown as %s: %v", ns, text, err)
			}
		}
	})
	for ns, want := range map[uint64]string{999: "999ns", 9996: "10.0us", 999_600: "1.00ms", 5e12: "5000s"} {
		if got := Duration(ns); got != want {
			t.Errorf("%d ns: got %s, want %s", ns, got, want)
		}
	}
}
