package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var (
	listedEvent   = regexp.MustCompile(`(?m)^.*? \d+\.\d+: +\w+:(\S+): \([^)]*\) ?(.*?) ?(?:(?:dur=\S+|waited=\S+|end=\w+) ?)*$`)
	listedAddress = regexp.MustCompile(`0x[0-9a-f]{6,}`)
	promisedEvent = regexp.MustCompile(`(?m)^\s*// ?= (.*)$`)
	// inVector marks a promised value that is in XMM registers, and so unknown to uprobes.
	inVector = regexp.MustCompile(`<<(.*?)>>`)
)

// listedValues returns "EVENT VALUES" for each event of the listing that has
// values, with PTR for each address.
func listedValues(t *testing.T, path string) (lines []string) {
	t.Helper()
	for _, m := range listedEvent.FindAllStringSubmatch(gouprobe(t, "script", "-G", "-i", path), -1) {
		if m[2] != "" {
			lines = append(lines, m[1]+" "+listedAddress.ReplaceAllString(m[2], "PTR"))
		}
	}
	return lines
}

// promisedValues returns the "//=" lines of a fixture.
func promisedValues(t *testing.T, source string) (lines []string) {
	t.Helper()
	text, err := os.ReadFile(testenv.Testdata(source))
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range promisedEvent.FindAllStringSubmatch(string(text), -1) {
		if patched(t) { // a patch knows what it could read
			m[1] = strings.ReplaceAll(m[1], "<empty or unreadable>", "<unreadable>")
		} else {
			m[1] = inVector.ReplaceAllString(m[1], "?")
		}
		lines = append(lines, inVector.ReplaceAllString(m[1], "$1"))
	}
	return lines
}

func sameValues(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("listed:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// checkPromises traces a fixture's functions and compares the listing with its "//=" lines.
func checkPromises(t *testing.T, program, source string, flags ...string) {
	t.Helper()
	r := recordUnharmed(t, flags, program)
	sameValues(t, listedValues(t, r.Path), promisedValues(t, source))
}

const stringsSource = "values/c/strings.c"

func TestKernelValuesInC(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		checkPromises(t, testenv.Build(t, "gcc", stringsSource, "-g", "-O2", "-fno-ipa-cp"), stringsSource, "-f", "t_*")
	})
}

func TestValuesByLanguage(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for i, c := range []struct{ compiler, source, glob, flags string }{
			{"gcc", stringsSource, "t_*", "-g -O0"},
			{"gcc", stringsSource, "t_*", "-gdwarf-2 -O1"},
			{"gcc", stringsSource, "t_*", "-gdwarf-4 -O2 -fno-ipa-cp -no-pie -gz"},
			{"clang", stringsSource, "t_*", "-g -O0 -w"},
			{"clang", stringsSource, "t_*", "-g -O2 -w"},
			{"g++", "values/cxx/classes.cc", "t_*", "-g -O0 -std=c++17"},
			{"g++", "values/cxx/classes.cc", "t_*", "-g -O2 -std=c++17 -fno-ipa-cp -fno-ipa-sra"},
			{"clang++", "values/cxx/classes.cc", "t_*", "-g -O0 -std=c++17"},
			{"clang++", "values/cxx/classes.cc", "t_*", "-g -O2 -std=c++17"},
			{"go", "values/golang/main.go", "main*.t[A-Z]*", "-gcflags=-l"},
			{"go", "values/golang/main.go", "main*.t[A-Z]*", "-gcflags=-N"},
			{"rustc", "values/rust/slices.rs", "*::t_*[a-z]", "-g"},
			{"rustc", "values/rust/slices.rs", "*::t_*[a-z]", "-g -O"},
			{"gcc", "values/windows/windows.c", "t_*", "-g -O0"},
			{"gcc", "values/windows/windows.c", "t_*", "-g -O2"},
			{"gcc", "values/moved/moved.c", "t_*", "-g -O2 -fno-var-tracking"},
			{"gcc", "values/moved/moved.c", "t_*", "-g -O2 -fno-var-tracking -gno-record-gcc-switches"},
			{"gcc", "values/moved/moved.c", "t_*", "-g -O2 -fno-var-tracking -flto"},
			{"clang", "values/packed/packed.c", "t_*", "-g -O2"},
		} {
			if leftToStress(t, i) {
				continue
			}
			t.Run(c.compiler+" "+c.flags, func(t *testing.T) {
				checkPromises(t, testenv.Build(t, c.compiler, c.source, withRoom(t, strings.Fields(c.flags)...)...), c.source, "-f", c.glob)
			})
		}
	})
}

func TestValuesFromMangledNames(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const source = "values/mangled/mangled.cc"
		for _, compiler := range []string{"g++", "clang++"} {
			program := testenv.Build(t, compiler, source, "-O1")
			checkPromises(t, program, source, "-f", "t_*", "--returns", "none")
		}
	})
}

func TestValuesFromSplitDWARF(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		for _, compiler := range []string{"gcc", "clang"} {
			dir := t.TempDir()
			object, program := filepath.Join(dir, "strings.o"), filepath.Join(dir, "strings")
			testenv.Output(t, compiler, withRoom(t, "-g", "-gsplit-dwarf", "-O1", "-w", "-c", "-o", object, testenv.Testdata(stringsSource))...)
			testenv.Output(t, compiler, "-o", program, object)
			checkPromises(t, program, stringsSource, "-f", "t_*")
		}
	})
}

func TestValuesOutliveTheBinary(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "strings")
		testenv.Output(t, "cp", testenv.Build(t, "gcc", stringsSource, "-g", "-O0"), program)
		r := record(t, "-f", "t_parse", "-f", "t_request", "--", program)
		if err := os.Remove(program); err != nil {
			t.Fatal(err)
		}
		sameValues(t, listedValues(t, r.Path), slices.DeleteFunc(promisedValues(t, stringsSource), func(line string) bool {
			return !strings.HasPrefix(line, "t_parse") && !strings.HasPrefix(line, "t_request")
		}))
	})
}

func TestValuesModes(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		described, bare := testenv.Build(t, "gcc", stringsSource, "-g", "-O0"), testenv.Build(t, "gcc", stringsSource, "-O0")
		listed := func(program string, flags ...string) []string {
			return listedValues(t, recordUnharmed(t, append(flags, "-f", "t_parse"), program).Path)
		}
		sameValues(t, listed(bare), []string{"t_parse__return ret=PTR"}) // 0xfffffffb
		if got := listed(bare, "--args", "regs"); len(got) != 2 || !strings.HasPrefix(got[0], "t_parse arg1=PTR arg2=0x5 arg3=0x1 arg4=") {
			t.Errorf("--args regs lists %q", got)
		}
		sameValues(t, listed(described, "--string-len", "3")[:1], []string{`t_parse text="GET"... len=5 mode=STRICT`})

		long := readEvents(t, record(t, "--string-len", "1024", "-f", "t_text", "--", described).Path)
		if cut, _ := only(long, "call", "")[4].Args["s"].(map[string]any); cut["text"] != strings.Repeat("x", 1024) {
			t.Errorf("--string-len 1024 gives %v", cut)
		}

		r := record(t, "--args", "none", "--", described)
		data, err := os.ReadFile(r.Path)
		if got := listedValues(t, r.Path); err != nil || got != nil || strings.Contains(string(data), "GET /") {
			t.Errorf("--args none lists %q, or its file holds a string (%v)", got, err)
		}
	})
}

func TestValuesAreEscaped(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := record(t, "-f", "t_text", "--", testenv.Build(t, "gcc", stringsSource, "-g", "-O0"))
		for _, flags := range [][]string{nil, {"--tree"}, {"--json"}} {
			out := gouprobe(t, append([]string{"script", "-i", r.Path}, flags...)...)
			raw := strings.ContainsFunc(out, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' })
			if raw || !utf8.ValidString(out) || !strings.Contains(out, "[2J") {
				t.Errorf("script %v printed %q", flags, out)
			}
		}

		var want []any
		if err := json.Unmarshal([]byte(`[{"ptr": "0x0"}, {"ptr": "0x1", "unreadable": true},
		{"text": "\u001b[2J\n\"\\\ufffd\u009b\u202e é", "hex": "1b5b324a0a225cffc29be280ae20c3a9"}]`), &want); err != nil {
			t.Fatal(err)
		}
		for i, call := range only(readEvents(t, r.Path), "call", "")[:len(want)] {
			if !reflect.DeepEqual(call.Args["s"], want[i]) {
				t.Errorf("call %d has %v, want %v", i, call.Args["s"], want[i])
			}
		}
	})
}

func TestValuesOfLibc(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		if found, _ := filepath.Glob("/usr/share/doc/libc6-dbg"); found == nil {
			testenv.Missing(t, "libc6-dbg is not installed")
		}
		script := filepath.Join(t.TempDir(), "script.sed")
		if err := os.WriteFile(script, []byte("p\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		r := record(t, "-x", "libc.so*", "-f", "fopen", "-f", "getenv", "--", testenv.Tool(t, "sed"), "-f", script, "/dev/null")
		calls := only(readEvents(t, r.Path), "call", "")
		for _, want := range []map[string]any{{"filename": "/dev/null", "mode": "r"}, {"name": "POSIXLY_CORRECT"}} {
			if !slices.ContainsFunc(calls, func(e traceEvent) bool { return reflect.DeepEqual(e.Args, want) }) {
				t.Errorf("no call with %v in:\n%s", want, strings.Join(listedValues(t, r.Path), "\n"))
			}
		}
	})
}

func TestValuesThroughDwz(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		if _, err := os.Stat("/usr/lib/debug/.dwz/x86_64-linux-gnu/lua5.4.debug"); err != nil {
			testenv.Missing(t, "liblua5.4-0-dbg is not installed")
		}
		r := record(t, "-f", "luaL_loadbufferx", "-f", "lua_pushinteger", "--", testenv.Tool(t, "lua5.4"), "-e", "x = math.abs(-1234567)")
		got := listedValues(t, r.Path)
		for _, want := range []string{
			`luaL_loadbufferx L=PTR buff="x = math.abs(-1234567)" size=22 name="=(command line)" mode=NULL`,
			"lua_pushinteger L=PTR n=1234567",
		} {
			if !slices.Contains(got, want) {
				t.Errorf("no %s in:\n%s", want, strings.Join(got, "\n"))
			}
		}
	})
}

func TestKernelValuesOfMarkers(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		const source = "values/markers/markers.c"
		flags := []string{"-e", "sdt_forms:text sql=arg1:string"}
		for _, name := range []string{"registers", "constants", "floats", "memory", "indexed"} {
			flags = append(flags, "-e", "sdt_forms:"+name)
		}
		for _, build := range [][]string{{"-O2"}, {"-O2", "-g", "-no-pie"}} {
			checkPromises(t, testenv.Build(t, "gcc", source, build...), source, flags...)
		}
	})
}

func TestValuesOfMarkersOnlyIfNamed(t *testing.T) {
	program := testenv.Build(t, "gcc", "values/markers/markers.c", "-O2")
	r := recordUnharmed(t, []string{"--args", "none", "-e", "sdt_forms:registers", "-e", "sdt_forms:constants first=arg1"}, program)
	got := listedValues(t, r.Path)
	if len(got) != 1 || !regexp.MustCompile(`^constants first=\S+$`).MatchString(got[0]) {
		t.Errorf("--args none lists %q", got)
	}
}

func TestKernelValuesOfNamedStrings(t *testing.T) {
	program := testenv.Build(t, "gcc", stringsSource, "-g", "-O0")
	for flags, length := range map[string]int{"-q": 1024, "--string-len=21": 21} {
		r := record(t, flags, "-e", "t_text s=s:string", "--", program)
		got := listedValues(t, r.Path)
		sameValues(t, slices.Delete(got, 2, 3)[:7], []string{
			"t_text s=NULL", "t_text s=0x1<unreadable>", "t_text s=PTR<empty or unreadable>",
			`t_text s="` + strings.Repeat("x", length) + `"...`, `t_text s="xxx"...`, `t_text s="xx"`, `t_text s=""`,
		})
		mentions(t, testenv.Output(t, "perf", "script", "-G", "-i", r.Path), ` s="xx"`, ` s="`+strings.Repeat("x", min((length+7)&^7, 512))+`"`)
	}
}

func TestValuesOutOfScopeCostNoHits(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		program := testenv.Build(t, "gcc", "values/scopes/scopes.c", "-g", "-O0")
		r := recordUnharmed(t, []string{"-e", "count:1 n i"}, program)
		sameValues(t, listedValues(t, r.Path), []string{"count_L1 n=2 i=?", "count_L1 n=2 i=0", "count_L1 n=2 i=1"})
	})
}

func TestValuesOfExpressions(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		specs := []struct{ spec, want string }{
			{"a=visit $params", "a p=PTR a=PTR state=BUSY"},
			{"b=visit p->id p->in.x p->in.flag p->next->in.signed_bits a[2] p->next->slots[1] counter", "b id=1 x=3 flag=4 signed_bits=-2 a=30 slots=8 counter=-77"},
			{"c=visit p->name:string t=p->tag:string p->in head.next->id:x64 at=&counter", `c name="head" t="abc" in={x=3, flag=4, signed_bits=5} id=PTR at=PTR`},
			{"d=visit p->next->next->id far=p->next->next->next->name:string", "d id=0x0<unreadable> far=0x0<unreadable>"},
			{`e=visit n=%dx:s32 %edx +0(%di):u32 +4(%si):s32[2] s=+0(+16(%di)):string \7:u8`, `e n=1 arg2=0x1 arg3=1 arg4=[20, 30] s="head" arg6=7`},
			{"f=exprs.c:15 local state counter", "f local=31 state=BUSY counter=-77"},
			{"g=visit%return $retval", "g ret=32"},
		}
		var flags, want []string
		for _, s := range specs {
			flags, want = append(flags, "-e", s.spec), append(want, s.want)
		}
		for _, compiler := range []string{"gcc", "clang"} {
			for _, level := range []string{"-O0", "-O2"} {
				t.Run(compiler+level, func(t *testing.T) {
					r := recordUnharmed(t, flags, testenv.Build(t, compiler, "values/exprs/exprs.c", "-g", level))
					got := listedValues(t, r.Path)
					for i := range got {
						got[i] = strings.Replace(got[i], "__return", "", 1)
					}
					slices.Sort(got)
					sameValues(t, got, want)
				})
			}
		}
	})
}

func TestPerfShowsTheItemsOfArrays(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		app := testenv.Build(t, "gcc", "demo/app.c", "-g", "-O0")
		const get = "2f20544547" // "GET /" as a number
		for _, selection := range [][]string{{"-f", "parse"}, {"-e", "parse bytes=+0(%di):x8[3]"}} {
			r := record(t, append(selection, "--", app)...)
			if listing := testenv.Output(t, "perf", "script", "-G", "-i", r.Path); !regexp.MustCompile(`=\{(0x\w*` + get + `|0x47,0x45,0x54\})`).MatchString(listing) {
				t.Errorf("%s:\n%s", selection, listing)
			}
		}
	})
}
