package objfile

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestFuncShapes(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *File) {
		if fn := only(t, f, "__natural_impl"); fn.Symbol != "natural" || len(fn.Aliases) != 2 || !fn.Global {
			t.Errorf("aliases: %+v", fn)
		}
		if fn := only(t, f, "resolve"); fn.Symbol != "dispatched" || !fn.IFunc {
			t.Errorf("IFUNC: %+v", fn)
		}
		for name, size := range map[string]addr.Virt{"sizeless_cfi": 3, "sizeless": 4} {
			if r := only(t, f, name).Ranges[0]; r.End-r.Start != size {
				t.Errorf("%s is %#x", name, r)
			}
		}
		if _, ok := f.Lookup("getenv"); ok || len(named(f, "getenv")) > 0 || !slices.Contains(f.Imports(), "getenv") {
			t.Error("getenv is not just an import")
		}
		table, _ := f.Lookup("table")
		if table.Size != 32 || f.Bytes(table.Addr+8, 1)[0] != 2 {
			t.Errorf("table is %+v", table)
		}
		if s, _ := f.Lookup("twin"); !s.Ambiguous {
			t.Error("two statics are not ambiguous")
		}
		if !slices.Contains(f.Pointers(), named(f, "twin")[0].Entry()) || slices.Contains(f.Pointers(), only(t, f, "other_twin").Entry()) {
			t.Errorf("pointers: %#x", f.Pointers())
		}
	})
}

func TestColdPartsOfTwoStatics(t *testing.T) {
	jump := regexp.MustCompile(`(?m)^ +([0-9a-f]+):\s+j\w+ +([0-9a-f]+) <twin\.cold>`)
	eachLayout(t, func(t *testing.T, f *File) {
		jumps := jump.FindAllStringSubmatch(testenv.Output(t, "objdump", "-d", "--no-show-raw-insn", f.Path), -1)
		if len(jumps) != 2 || len(named(f, "twin")) != 2 || len(named(f, "twin.cold")) != 0 {
			t.Fatalf("jumps %v, functions %v", jumps, named(f, "twin"))
		}
		for _, path := range []string{f.Path, objcopy(t, f.Path, "-S")} {
			f := open(t, path, Options{})
			for _, m := range jumps {
				if hot, cold := f.FuncAt(parseHex(t, m[1])), f.FuncAt(parseHex(t, m[2])); hot != cold || len(hot.Ranges) != 2 || hot.Global {
					t.Errorf("%+v jumps to its cold part in %+v", hot, cold)
				}
			}
		}
	})
}

// The symbols of a static C++ program are the judge of what is found without them.
func TestStrippedFuncsAreTrueFunctions(t *testing.T) {
	for _, linker := range []string{"bfd", "lld"} {
		path := shapes(t, "-static", "-fuse-ld="+linker, "-Wl,--whole-archive", systemLibrary(t, "libstdc++.a"), "-Wl,--no-whole-archive", "-lm")
		whole, stripped := open(t, path, Options{}), open(t, objcopy(t, path, "-S"), Options{})
		parts, joined, lost := 0, 0, 0
		for _, fn := range stripped.Funcs() {
			truth := whole.FuncAt(fn.Entry())
			if truth == nil || truth.Fragment || slices.ContainsFunc(truth.Ranges[1:], func(r addr.Range) bool { return r.Start == fn.Entry() }) {
				t.Errorf("%s: %s is no function, but part of %+v", linker, fn.Symbol, truth)
				continue
			}
			for _, r := range fn.Ranges[1:] {
				if other := whole.FuncAt(r.Start); other != truth && len(truth.Ranges) > 1 {
					t.Errorf("%s: %s was given %+v", linker, truth.Symbol, other)
				} else if other == truth {
					joined++
				}
			}
		}
		for _, fn := range whole.Funcs() {
			parts += len(fn.Ranges) - 1
			if got := stripped.FuncAt(fn.Entry()); got != nil && got.Entry() != fn.Entry() && !got.Ranges[0].Contains(fn.Entry()) {
				t.Logf("%s: %s was taken for a cold part", linker, fn.Symbol)
				lost++
			}
		}
		t.Logf("%s: %d functions, %d lost; %d of %d cold parts joined", linker, len(whole.Funcs()), lost, joined, parts)
		if parts < 100 || joined < parts*95/100 || lost > len(whole.Funcs())/500 {
			t.Error("too few were recognised")
		}
	}
}

func TestSymbolVersions(t *testing.T) {
	f := open(t, systemLibrary(t, "libc.so.6"), Options{})
	versioned := regexp.MustCompile(`(?m)^([0-9a-f]+) [TWi] (\w+)(@@?)`)
	symbols := versioned.FindAllStringSubmatch(testenv.Output(t, "nm", "-D", f.Path), -1)
	if len(symbols) < 2000 {
		t.Fatalf("nm lists %d functions", len(symbols))
	}
	for _, m := range symbols {
		v, name, current := parseHex(t, m[1]), m[2], m[3] == "@@"
		fn := f.FuncAt(v)
		if fn == nil || fn.Entry() != v || !fn.Exported || fn.Symbol != name && !slices.Contains(fn.Aliases, name) {
			t.Fatalf("%s is %+v", name, fn)
		}
		if s, _ := f.Lookup(name); current && s.Addr != v {
			t.Errorf("the default %s is at %#x, not %#x; %+v", name, v, s.Addr, fn)
		}
	}
	if both := named(f, "pthread_cond_init"); len(both) != 2 {
		t.Errorf("pthread_cond_init: %v", both)
	}
	for _, name := range []string{"fopen", "malloc", "free", "open", "read", "printf", "puts", "strchr", "memcpy", "memcmp", "getenv", "fork", "signal", "strtol", "mmap"} {
		if s, _ := f.Lookup(name); f.FuncAt(s.Addr).Symbol != name {
			t.Errorf("%s is called %s", name, f.FuncAt(s.Addr).Symbol)
		}
	}
}

func TestImportAtAgreesWithObjdump(t *testing.T) {
	use := regexp.MustCompile(`(?m)(?:call|jmp) +(?:\*\S+ +# )?([0-9a-f]+) <(\w+)@(plt|GLIBC[\d._]+|Base)>`)
	eachLayout(t, func(t *testing.T, f *File) {
		uses := use.FindAllStringSubmatch(testenv.Output(t, "objdump", "-d", f.Path), -1)
		if len(uses) < 4 {
			t.Fatalf("objdump shows %d uses of imports", len(uses))
		}
		for _, m := range uses {
			v := parseHex(t, m[1])
			if got, _ := f.ImportAt(v); got != m[2] {
				t.Errorf("%#x leads to %q, want %s", v, got, m[2])
			}
			if fn := f.FuncAt(v); m[3] == "plt" && (fn == nil || !fn.PLT || !slices.Contains(f.Fragments(), fn)) {
				t.Errorf("the stub of %s is in %+v", m[2], fn)
			}
		}
		if name, ok := f.ImportAt(only(t, f, "main").Entry()); ok {
			t.Errorf("main leads to %s", name)
		}
	})
}

func TestIFuncStubs(t *testing.T) {
	for _, flags := range [][]string{{"-g"}, {"-static"}, {"-static-pie"}, {"-static", "-fuse-ld=lld"}} {
		f := open(t, shapes(t, flags...), Options{})
		var called []string
		for _, target := range f.branches(only(t, f, "main").Ranges[0]) {
			if name, ok := f.ImportAt(target); ok {
				called = append(called, name)
			}
		}
		if !slices.Contains(called, "dispatched") {
			t.Errorf("%v: main calls %v", flags, called)
		}
	}
}

func TestGoFuncs(t *testing.T) {
	for name, flags := range map[string][]string{
		"plain":            nil,
		"pie":              {"-buildmode=pie"},
		"external lld pie": {"-buildmode=pie", "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"},
	} {
		t.Run(name, func(t *testing.T) {
			whole := open(t, testenv.Build(t, "go", "objfile/goprog/main.go", flags...), Options{})
			stripped := open(t, objcopy(t, whole.Path, "-S"), Options{})
			count := 0
			for _, want := range whole.Funcs() {
				if !want.Go {
					continue
				}
				count++
				got := stripped.FuncAt(want.Entry())
				if got == nil || !got.Go || !slices.Equal(got.Ranges, want.Ranges) || want.GoAsm && !got.GoAsm {
					t.Errorf("got %+v, want %+v", got, want)
				}
			}
			cold := only(t, stripped, "main.cold")
			file, line := stripped.GoLine(cold.Entry())
			if count < 1000 || !stripped.IsGo() || cold.GoAsm || !strings.HasSuffix(file, "goprog/main.go") || line != 8 {
				t.Errorf("%d functions; %+v at %s:%d", count, cold, file, line)
			}
			if !only(t, stripped, "runtime.memmove").GoAsm || only(t, whole, "main.cold").Entry() != cold.Entry() {
				t.Error("memmove is not assembly, or main.cold moved")
			}
		})
	}
	if open(t, shapes(t, "-g"), Options{}).IsGo() {
		t.Error("a C program is taken for Go")
	}
}
