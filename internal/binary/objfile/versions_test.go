package objfile

import (
	"debug/elf"
	"slices"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

func TestVersionsAgreeWithTheStandardLibrary(t *testing.T) {
	const libc = "/lib/x86_64-linux-gnu/libc.so.6"
	judge, err := elf.Open(libc)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = judge.Close() }()
	symbols, _ := judge.DynamicSymbols()
	want := map[namedAddress][]string{}
	for _, s := range symbols {
		if key := (namedAddress{s.Name, addr.Virt(s.Value)}); s.Version != "" && s.Section != elf.SHN_UNDEF {
			want[key] = append(want[key], s.Version)
		}
	}
	f := open(t, libc, Options{})
	for key, versions := range want {
		if got := f.Versions(key.name, key.at); !slices.Equal(got, versions) {
			t.Errorf("%s: %q, want %q", key.name, got, versions)
		}
	}
	if len(want) < 1000 || len(f.readVersions()) != len(want) {
		t.Errorf("%d symbols have versions, want %d", len(f.readVersions()), len(want))
	}
}
