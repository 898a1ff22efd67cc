// Package rules_test checks the promises that the code as a whole must keep.
package rules_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const module = "github.com/gouprobe/gouprobe"

var (
	snapshotName = flag.String("snapshot", "", "write the API to testdata/api/`NAME`, for a release")
	snapshotOf   = flag.String("snapshot-of", testenv.Root(), "the checkout whose API -snapshot writes")
)

// A program that was written against a release must compile against this checkout.
func TestAPIIsCompatibleWithEachRelease(t *testing.T) {
	if *snapshotName != "" {
		writeSnapshot(t, testenv.Testdata("api/"+*snapshotName), loadAPI(t, *snapshotOf))
	}
	now := loadAPI(t, testenv.Root())
	releases, _ := filepath.Glob(testenv.Testdata("api/*"))
	if len(releases) == 0 {
		t.Fatal("there is no snapshot")
	}
	for _, dir := range releases {
		for _, text := range breaks(t, readSnapshot(t, dir), now) {
			t.Errorf("since %s: %s", filepath.Base(dir), text)
		}
	}
}

// Plain apidiff would not look behind an alias of an internal type.
func TestBreaksBehindAliasesAreFound(t *testing.T) {
	released := readSnapshot(t, testenv.Testdata("api/v1"))
	for _, c := range []struct{ path, from, to, want string }{
		{"report", "func (Value) Cut()", "func (Value) IsCut()", "Value.Cut: removed"},
		{"unwind", "\tLen int\n", "\tLen uint\n", "Stack.Len: changed"},
	} {
		changed := readSnapshot(t, testenv.Testdata("api/v1"))
		changed[c.path] = strings.Replace(changed[c.path], c.from, c.to, 1)
		if got := breaks(t, released, changed); len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("%q, want %q", got, c.want)
		}
	}
}

const snapshotSuffix = ".api"

func writeSnapshot(t *testing.T, dir string, a api) {
	for path, text := range a {
		file := filepath.Join(dir, path+snapshotSuffix)
		check(t, os.MkdirAll(filepath.Dir(file), 0o755))
		check(t, os.WriteFile(file, []byte(text), 0o644))
	}
}

func readSnapshot(t *testing.T, dir string) api {
	a := api{}
	check(t, filepath.WalkDir(dir, func(file string, _ os.DirEntry, err error) error {
		if path, ok := strings.CutSuffix(strings.TrimPrefix(file, dir+"/"), snapshotSuffix); ok && err == nil {
			var text []byte
			text, err = os.ReadFile(file)
			a[path] = string(text)
		}
		return err
	}))
	return a
}

// breaks returns the incompatible changes from one API to another.
func breaks(t *testing.T, old, now api) (texts []string) {
	outside, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, append(old.imports(), now.imports()...)...)
	check(t, err)
	for _, change := range apidiff.ModuleChanges(old.compile(t, outside), now.compile(t, outside)).Changes {
		if !change.Compatible {
			texts = append(texts, change.Message)
		}
	}
	return texts
}

// imports returns the packages outside the module that the API mentions.
func (a api) imports() (paths []string) {
	for _, text := range a {
		for line := range strings.Lines(text) {
			if path, ok := strings.CutPrefix(line, `import "`); ok && !strings.HasPrefix(path, module) {
				paths = append(paths, strings.TrimSuffix(path, "\"\n"))
			}
		}
	}
	return paths
}

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func (a api) compile(t *testing.T, outside []*packages.Package) *apidiff.Module {
	compiled, known := &apidiff.Module{Path: module}, map[string]*types.Package{}
	for _, p := range outside {
		known[p.PkgPath] = p.Types
	}
	var load importer
	load = func(path string) (*types.Package, error) {
		if known[path] == nil {
			positions := token.NewFileSet()
			file, err := parser.ParseFile(positions, path, a[strings.TrimPrefix(path, module+"/")], 0)
			check(t, err)
			known[path], err = (&types.Config{Importer: load, IgnoreFuncBodies: true}).Check(path, positions, []*ast.File{file}, nil)
			check(t, err)
			compiled.Packages = append(compiled.Packages, known[path])
		}
		return known[path], nil
	}
	for path := range a {
		_, _ = load(module + "/" + path)
	}
	return compiled
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
