package profile

import (
	"slices"
	"testing"
)

func TestShortenKeepsFunctionsApart(t *testing.T) {
	got := []string{"std::vector<int, std::allocator<int> >::at", "main.F[go.shape.int]", "main.F[int]", "name[abi:cxx11]"}
	want := []string{"std::vector<int>::at", "main.F[go.shape.int]", "main.F[int]", "name"}
	if shorten(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
