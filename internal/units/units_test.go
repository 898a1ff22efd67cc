package units

import (
	"testing"
	"time"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"8": 8 * 4096, "512B": 512, "64k": 64 << 10, "1.5M": 3 << 19, "2 GiB": 2 << 30, " 10MB ": 10 << 20,
		"": 0, "M": 0, "-1M": 0, "0": 0, "1X": 0, "1MK": 0, "NaN": 0, "1e30T": 0, "1,5M": 0,
	} {
		if got, err := Size(text, 4096); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q: %d, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzSize(f *testing.F) {
	f.Add("1.5M")
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := Size(text, 4096); err == nil && n <= 0 {
			t.Errorf("%q is %d", text, n)
		}
	})
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1": time.Second, " 0.5 ": time.Second / 2, "10 ms": 10 * time.Millisecond, "3µs": 3000, "2min": 2 * time.Minute,
		"1m30s": 90 * time.Second, "1 min 30 sec": 90 * time.Second, "-1": -time.Second,
		"": 0, "s": 0, "1,5": 0, "1 5s": 0, "1m30": 0, "5M": 0, "1.2.3": 0, "99999999999999": 0,
	} {
		if got, err := Duration(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzDurationKeepsGosSyntax(f *testing.F) {
	f.Add("1h2.5m3us")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Duration(text)
		if want, goErr := time.ParseDuration(text); goErr == nil && (err != nil || got != want) {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	})
}
