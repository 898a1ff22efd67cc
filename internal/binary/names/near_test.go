package names

import (
	"slices"
	"testing"
)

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
