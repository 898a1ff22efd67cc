package debuginfo

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// A build is a compiler with flags and, after a "|", a command to run on the result.
var builds = []string{
	"gcc -O0", "gcc -O2", "gcc -O0 -gdwarf-2", "gcc -O2 -gdwarf-2", "gcc -O2 -gdwarf-4 -fuse-ld=gold",
	"gcc -O2 -gdwarf64", "gcc -O2 -gz", "gcc -O2 -flto",
	"gcc -O2 -gdwarf-4 -fdebug-types-section", "gcc -O2 -fdebug-types-section",
	"gcc -O2 -gsplit-dwarf -fdebug-types-section", "gcc -O2 -gdwarf-4 -gsplit-dwarf",
	"gcc -O2 -gdwarf-4 -gsplit-dwarf -fdebug-types-section | dwp -e prog",
	"gcc -O2 | dwz -m common -M common prog twin", "gcc -O2 | dwz -5 -m common -M common prog twin",
	"clang -O0", "clang -O2 -fuse-ld=lld", "clang -O2 -gdwarf-2", "clang -O2 -gdwarf-4 -fuse-ld=lld",
	"clang -O2 -gsplit-dwarf", "clang -O2 -gdwarf-4 -gsplit-dwarf",
	"clang -O2 -gsplit-dwarf -fdebug-types-section | llvm-dwp -e prog -o prog.dwp",
}

type fixture struct {
	*Info
	file *objfile.File
	// plain is the same code with DWARF that every judge can read.
	plain string
}

func open(t testing.TB, path string) fixture {
	t.Helper()
	f, err := objfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	in := Open(f)
	t.Cleanup(func() { _, _ = in.Close(), f.Close() })
	return fixture{in, f, path}
}

// compile builds values.c or types.cc.
func compile(t testing.TB, source, build string) fixture {
	t.Helper()
	line, after, _ := strings.Cut(build, "|")
	words := strings.Fields(line)
	compiler, flags := words[0], slices.Concat([]string{"-g", "-no-pie", "-w"}, words[1:])
	if source == "values.c" {
		flags = append(flags, "-ffunction-sections", "-Wl,--gc-sections", testenv.Testdata("dwarf/other.c"))
	} else {
		compiler = map[string]string{"gcc": "g++", "clang": "clang++"}[compiler]
		flags = append(flags, "-std=c++17")
	}
	plain := testenv.Build(t, compiler, "dwarf/"+source, slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
		return slices.Contains([]string{"-gsplit-dwarf", "-fdebug-types-section", "-gdwarf64", "-gz"}, flag)
	})...)
	if after == "" && !slices.Contains(flags, "-gsplit-dwarf") {
		f := open(t, testenv.Build(t, compiler, "dwarf/"+source, flags...))
		f.plain = plain
		return f
	}

	dir := t.TempDir()
	run := func(words ...string) {
		cmd := exec.Command(testenv.Tool(t, words[0]), words[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	if slices.Contains(flags, "-gsplit-dwarf") {
		run(slices.Concat([]string{compiler, "-o", "prog", testenv.Testdata("dwarf/" + source)}, flags)...)
	} else {
		run("cp", plain, "prog")
		run("cp", plain, "twin")
	}
	if after != "" {
		run(strings.Fields(after)...)
		parts, _ := filepath.Glob(filepath.Join(dir, "*.dwo"))
		run(append([]string{"rm", "-f"}, parts...)...)
	}
	f := open(t, filepath.Join(dir, "prog"))
	f.plain = plain
	return f
}

// function returns the function whose symbol, or whose clone's, is name.
func (f fixture) function(t testing.TB, name string) *Function {
	t.Helper()
	for line := range strings.Lines(testenv.Output(t, "nm", "--defined-only", f.file.Path)) {
		words := strings.Fields(line)
		if symbol := words[2]; symbol == name || strings.HasPrefix(symbol, name+".") && !strings.HasSuffix(symbol, ".cold") {
			entry := addr.Virt(number(t, "0x"+words[0]))
			fn := f.FunctionAt(entry)
			if fn == nil || fn.Entry != entry {
				t.Fatalf("the function at %#x, which is %s, is %+v", entry, name, fn)
			}
			return fn
		}
	}
	t.Fatalf("no symbol %s", name)
	return nil
}

func signature(f *Function) string {
	var params []string
	for _, p := range f.Params {
		if !p.Artificial || !p.Absent {
			params = append(params, spaced(p.Type.String(), p.Name))
		}
	}
	if f.Variadic {
		params = append(params, "...")
	}
	// gcc and clang spell the integer types differently.
	return strings.NewReplacer("long int", "long", "short int", "short").
		Replace(f.Result.String() + " " + f.Name + "(" + strings.Join(params, ", ") + ")")
}

// marked returns, by line number, what follows "/* mark " in a source file.
func marked(t testing.TB, source, mark string) map[int]string {
	text, err := os.ReadFile(testenv.Testdata("dwarf/" + source))
	if err != nil {
		t.Fatal(err)
	}
	found := map[int]string{}
	for i, line := range strings.Split(string(text), "\n") {
		if _, rest, ok := strings.Cut(line, "/* "+mark+" "); ok {
			found[i+1] = strings.TrimSuffix(rest, "*/")
		}
	}
	return found
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func TestC(t *testing.T) {
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			f := compile(t, "values.c", build)
			checkFrames(t, f, 1)
			checkFunctions(t, f, build)
			checkLines(t, f)
			checkValues(t, f, build)
		})
	}
}

func TestCPlusPlus(t *testing.T) {
	for _, build := range builds {
		// C covers what these vary, and compiles much faster.
		if strings.Contains(build, "-gdwarf64") || strings.Contains(build, "-gz") || strings.HasSuffix(build, "-gsplit-dwarf") {
			continue
		}
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			f := compile(t, "types.cc", build)
			checkFrames(t, f, 1)
			checkLayouts(t, f)
			checkClasses(t, f, build)
			checkMethods(t, f)
		})
	}
}
