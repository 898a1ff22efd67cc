package debuginfo

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func checkFunctions(t *testing.T, f fixture, build string) {
	for name, want := range map[string]string{
		"main":     "int main(int argc, char ** argv)",
		"split":    "long split(struct pair p, int n)",
		"cloned":   "int cloned(int unused, int constant, int used)",
		"variadic": "int variadic(const char * format, ...)",
	} {
		fn := f.function(t, name)
		equal(t, "signature", signature(fn), want)
		equal(t, name+" is optimised", fn.Optimized(), strings.Contains(build, "-O2"))
		equal(t, "file", fn.DeclFile, testenv.Testdata("dwarf/values.c"))
		if fn.Language != LangC || !fn.Prototyped || !fn.Described || fn.Inlined {
			t.Errorf("%+v", fn)
		}
	}
	for pc := f.file.Entry(); pc < f.file.Entry()+32; pc++ {
		equal(t, "frames in _start", len(f.Frames(pc)), 0)
	}
	if strings.Contains(build, "-O0") {
		out := testenv.Output(t, "gdb", "-nx", "-batch", "-ex", "break many", f.plain)
		end, _ := f.function(t, "many").PrologueEnd()
		equal(t, "end of the prologue", end, addr.Virt(number(t, regexp.MustCompile(`0x\w+`).FindString(out))))
	} else {
		got := f.function(t, "bumped").Params[0].EntryLocation().Pieces
		equal(t, "n at the entry", fmt.Sprint(got), fmt.Sprint([]Piece{{Kind: InRegister, Reg: 5}}))
	}
	if !strings.Contains(build, "-flto") {
		equal(t, "thread-local", f.Global("per_thread", 0).LocationAt(0).Pieces[0].Kind, Unavailable)
	}
}

func checkMethods(t *testing.T, f fixture) {
	for symbol, want := range map[string]string{
		"_ZN5outer6Widget4growElc":    "int outer::Widget::grow(outer::Widget * this, long by, char)",
		"_ZN5outer6WidgetC2Ei":        "void outer::Widget::Widget(outer::Widget * this, int size)",
		"_ZN5outer4packIJslEEEliDpT_": "long outer::pack<short, long>(int first, short, long)",
	} {
		fn := f.function(t, symbol)
		got := regexp.MustCompile(` rest(#\d)?`).ReplaceAllString(signature(fn), "")
		equal(t, "signature", strings.Replace(got, "*const this", "* this", 1), want)
		equal(t, want+" is described", fn.Described, true)
	}
	equal(t, "twin in outer", f.Global("twin", f.function(t, "_ZN5outer6Widget4growElc").Entry).Type.Name, "float")
	equal(t, "twin in main", f.Global("twin", f.function(t, "main").Entry).Type.Name, "char")
	equal(t, "a static member", f.Global("outer::inner::Bits::shared", 0).Type.String(), "int")
}

func checkLines(t *testing.T, f fixture) {
	owners := func(file, mark string) string {
		var names []string
		for line := range marked(t, file, "line "+mark) {
			for _, site := range f.LineStarts("dwarf/"+file, line) {
				var chain []string
				for fn := site.Function(); fn != nil; fn = fn.scope.caller().describe() {
					chain = append(chain, fn.Name)
				}
				names = append(names, strings.Join(chain, "<"))
			}
			equal(t, "sites in half a name", len(f.LineStarts(file[1:], line)), 0)
		}
		slices.Sort(names)
		return strings.Join(names, " ")
	}
	// Link-time optimisation inlines other into main.
	equal(t, "sites of an inline function", strings.Replace(owners("shared.h", "scale"), "other<main", "other", 1), "scale<middle<split scale<other")
	equal(t, "sites of an inlined call", owners("values.c", "call"), "split")

	copies := f.InlinedCopies(func(name, _ string) bool { return name == "scale" })
	equal(t, "inlined copies", len(copies), 2)
	for _, c := range copies {
		equal(t, "copy", signature(c.Function()), "int scale(int factor)")
		equal(t, "its file", filepath.Base(c.DeclFile), "shared.h")
	}
	split := f.function(t, "split")
	var lines []int
	for _, site := range split.Lines() {
		if site.Line > split.DeclLine+1 && site.Line < split.DeclLine+5 {
			lines = append(lines, site.Line-split.DeclLine)
		}
	}
	equal(t, "lines of split", fmt.Sprint(slices.Compact(lines)), "[2 3 4]")
	equal(t, "other.c is a source", slices.Contains(f.SourceFiles(), testenv.Testdata("dwarf/other.c")), true)
}

func TestLineTablesOnly(t *testing.T) {
	for _, build := range []string{"gcc -O2 -g1", "clang -O2 -gline-tables-only"} {
		f := compile(t, "values.c", build)
		checkFrames(t, f, 1)
		equal(t, build+" describes parameters", f.function(t, "split").Described, false)
	}
}

func TestSplitUnitFromAnotherBuild(t *testing.T) {
	stale, f := compile(t, "values.c", "gcc -O0 -gsplit-dwarf"), compile(t, "values.c", "gcc -O2 -gsplit-dwarf")
	if err := os.Rename(stale.file.Path+"-values.dwo", f.file.Path+"-values.dwo"); err != nil {
		t.Fatal(err)
	}
	many, _ := f.file.Lookup("many")
	if fn, frames := f.FunctionAt(many.Addr), f.Frames(many.Addr); fn != nil || len(frames) != 1 || frames[0].Line == 0 {
		t.Errorf("got %v and %v, want only the skeleton's line", fn, frames)
	}
}

func TestSplitUnitInADebugFolder(t *testing.T) {
	path, folder := compile(t, "values.c", "gcc -O0 -gsplit-dwarf").file.Path, t.TempDir()
	if err := os.Rename(path+"-values.dwo", filepath.Join(folder, filepath.Base(path)+"-values.dwo")); err != nil {
		t.Fatal(err)
	}
	for _, dirs := range [][]string{nil, {folder}} {
		f, err := objfile.OpenWith(path, objfile.Options{DebugDirs: dirs})
		if err != nil {
			t.Fatal(err)
		}
		many, _ := f.Lookup("many")
		equal(t, "found", Open(f).FunctionAt(many.Addr) != nil, dirs != nil)
		_ = f.Close()
	}
}

func TestGo(t *testing.T) {
	f := open(t, testenv.Build(t, "go", "dwarf/gofuncs.go"))
	fn := f.function(t, "main.blank")
	var got []string
	for _, p := range fn.Params {
		got = append(got, fmt.Sprint(p.Type, " ", p.Type.Size(), " ", p.Result))
	}
	equal(t, "parameters", strings.Join(got, ", "), "int 8 false, string 16 false, []uint8 24 false, int 8 true, error 16 true")
	equal(t, "language", fn.Language, LangGo)
	equal(t, "kind", fn.Params[2].Type.GoKind, reflect.Slice)
	equal(t, "a", fmt.Sprint(fn.Params[0].EntryLocation().Pieces), fmt.Sprint([]Piece{{Kind: InRegister, Reg: 0}}))
	checkFrames(t, f, 101)
}

func TestRust(t *testing.T) {
	f := open(t, testenv.Build(t, "rustc", "dwarf/rustfuncs.rs", "-g", "-O"))
	fn := f.FileLines("rustfuncs.rs")[0].Function()
	equal(t, "signature", signature(fn), "usize rustfuncs::shapes::measure(&str text, core::option::Option<u32> limit)")
	equal(t, "language", fn.Language, LangRust)
	equal(t, "an Option has variants", fn.Params[1].Type.Variant, true)
	checkFrames(t, f, 53)
}
