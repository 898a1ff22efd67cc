package procfs

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestParseMapping(t *testing.T) {
	m, ok := parseRegion(`7f00-7f80 r-xp 00001000 fe:01 42          /srv/my app\012x (deleted)`)
	want := Mapping{Start: 0x7f00, End: 0x7f80, Offset: 0x1000, File: FileID{0xfe, 1, 42}, Path: "/srv/my app\nx (deleted)"}
	if !ok || m.Mapping != want || m.Name() != "/srv/my app\nx" {
		t.Errorf("%+v, %v", m, ok)
	}
	if r, ok := parseRegion("7f00-7f80 rw-p 00000000 00:00 0"); !ok || r.Executable {
		t.Error("data counts as code")
	}
}

func TestOwnCodeLeadsToOwnFile(t *testing.T) {
	here := uint64(reflect.ValueOf(Code).Pointer())
	mappings, err := Code(os.Getpid())
	i := slices.IndexFunc(mappings, func(m Mapping) bool { return m.Start <= here && here < m.End })
	if err != nil || i < 0 {
		t.Fatalf("%#x is not in %+v: %v", here, mappings, err)
	}
	want, _ := os.Executable()
	if got, ok := mappings[i].Locate(os.Getpid()); got != want || !ok {
		t.Errorf("%q, want %q", got, want)
	}
}

func TestStackBottomSurvivesAnOddName(t *testing.T) {
	comm := Path(os.Getpid(), "comm")
	name := Comm(os.Getpid())
	want := StackBottom(os.Getpid())
	if err := os.WriteFile(comm, []byte("a) Z 1 (b"), 0); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.WriteFile(comm, []byte(name), 0) }()
	maps, _ := os.ReadFile(Path(os.Getpid(), "maps"))
	var start, end uint64
	_, _ = fmt.Sscanf(string(regexp.MustCompile(`(?m)^.*\[stack\]`).Find(maps)), "%x-%x", &start, &end)
	if got := StackBottom(os.Getpid()); got != want || got < start || got >= end {
		t.Errorf("%#x, and %#x before; the stack is %#x-%#x", got, want, start, end)
	}
}

func TestCPUsWithHoles(t *testing.T) {
	if got, err := parseCPUs("0-2,5,8-9"); err != nil || !slices.Equal(got, []int{0, 1, 2, 5, 8, 9}) {
		t.Errorf("%v, %v", got, err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("7f00-7f80 r-xp 00001000 fe:01 42 /bin/sh")
	f.Add("0-3,7")
	f.Add("ffffffffc0001000 t probe\t[module]")
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := parseRegion(text); ok && len(m.Path) > len(text) {
			t.Errorf("path %q", m.Path)
		}
		if s, ok := parseKernelSymbol(text); ok && (s.Name == "" || !strings.Contains(text, s.Name)) {
			t.Errorf("symbol %q", s.Name)
		}
		if cpus, err := parseCPUs(text); err != nil && cpus != nil {
			t.Errorf("%v along with %v", cpus, err)
		}
	})
}
