package objfile

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func shapes(t testing.TB, flags ...string) string {
	t.Helper()
	return testenv.Build(t, "gcc", "objfile/shapes.c", append([]string{"twin.c", "-O2"}, flags...)...)
}

func systemLibrary(t testing.TB, name string) string {
	t.Helper()
	return strings.TrimSpace(testenv.Output(t, "g++", "-print-file-name="+name))
}

func open(t testing.TB, path string, o Options) *File {
	t.Helper()
	f, err := OpenWith(path, o)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o755))
	return path
}

// objcopy returns the path of a changed copy of a file.
func objcopy(t testing.TB, path string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), filepath.Base(path))
	testenv.Output(t, "objcopy", append(flags, path, out)...)
	return out
}

func named(f *File, name string) (found []*Func) {
	for _, fn := range f.Funcs() {
		if fn.Symbol == name || slices.Contains(fn.Aliases, name) {
			found = append(found, fn)
		}
	}
	return found
}

func only(t testing.TB, f *File, name string) *Func {
	t.Helper()
	found := named(f, name)
	if len(found) != 1 {
		t.Fatalf("%s has %d functions named %s", f.Path, len(found), name)
	}
	return found[0]
}

func parseHex(t testing.TB, s string) addr.Virt {
	t.Helper()
	v, err := strconv.ParseUint(strings.TrimPrefix(s, "0x"), 16, 64)
	must(t, err)
	return addr.Virt(v)
}
