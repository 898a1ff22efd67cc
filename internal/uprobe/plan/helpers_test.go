package plan

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/dev/testenv/testobj"
)

// build compiles a fixture with a command such as "gcc -O2".
func build(t testing.TB, source, command string) *objfile.File {
	t.Helper()
	words := strings.Fields(command)
	return testobj.Open(t, testenv.Build(t, words[0], "plan/"+source, words[1:]...))
}

func library(t testing.TB, name string) *objfile.File {
	t.Helper()
	path := strings.TrimSpace(testenv.Output(t, "g++", "-print-file-name="+name))
	if !filepath.IsAbs(path) {
		testenv.Missing(t, "%s is not installed", name)
	}
	return testobj.Open(t, filepath.Clean(path))
}

func function(t testing.TB, f *objfile.File, name string) *objfile.Func {
	t.Helper()
	for _, fn := range f.Funcs() {
		if slices.ContainsFunc(append([]string{fn.Symbol}, fn.Aliases...), func(symbol string) bool { return symbol == name || display(symbol) == name }) {
			return fn
		}
	}
	t.Fatalf("%s has no function %s", f.Path, name)
	return nil
}
