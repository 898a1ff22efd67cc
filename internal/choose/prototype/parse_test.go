package prototype

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

var shippedOnce = sync.OnceValue(readShipped)

// parse reads a text as Load reads a file.
func parse(text string) (*scope, error) {
	base := shippedOnce()
	s := &scope{functions: map[string]*Function{"open": base.functions["open"]}, typedefs: maps.Clone(base.typedefs), tags: map[string]*Type{},
		constants: maps.Clone(base.constants), doubtful: map[string]bool{}}
	for tag, t := range base.tags {
		s.tags[tag] = new(*t)
	}
	return s, s.add(newPreprocessor(), "/nowhere/t.h", text, false)
}

func describeType(t *Type) string {
	var parts []string
	switch t.Kind {
	case Unknown:
		return "?"
	case Pointer:
		return "*" + map[Kind]string{Char: "char", Func: "func"}[t.Elem.Kind]
	case Array:
		return fmt.Sprintf("%s[%d]", describeType(t.Elem), t.Count)
	case Struct, Union:
		for _, m := range t.Members {
			parts = append(parts, fmt.Sprintf("%s@%d", describeType(m.Type), m.Offset))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	if t.Look.Names != nil {
		for _, c := range t.Look.Names.Constants {
			parts = append(parts, fmt.Sprintf("/%s=%d", c.Name, c.Value))
		}
	}
	return fmt.Sprint(map[Kind]string{Void: "v", Int: "i", Uint: "u", Bool: "b", Char: "c", Float: "f"}[t.Kind], t.Size, strings.Join(parts, ""))
}

func describe(f *Function) string {
	if f == nil {
		return "none"
	}
	var params []string
	for _, v := range f.Params {
		params = append(params, v.Name+":"+describeType(v.Type))
	}
	if f.Variadic {
		params = append(params, fmt.Sprint("...", f.Format))
	}
	return describeType(f.Result.Type) + "(" + strings.Join(params, " ") + ")"
}

func TestDeclarations(t *testing.T) {
	for _, c := range [][2]string{
		// The language
		{"long unsigned int f(short a, unsigned char, signed b, long long c, char, _Bool, float, long double);", "u8(a:i2 arg2:u1 b:i4 c:i8 arg5:c1 arg6:b1 arg7:f4 arg8:f16)"},
		{"void (*f(int sig, void (*handler)(int)))(int);", "*func(sig:i4 handler:*func)"},
		{"int f(int cb(void), int (*)(int), char *const argv[], const char s[static 4], int m[][3], char *restrict p);", "i4(cb:*func arg2:*func argv:* s:*char m:* p:*char)"},
		{"typedef int fn(size_t n); fn g, f;", "i4(n:u8)"},
		{"typedef struct s s_t; struct s { char c; double d[2]; union { int i; float x; }; }; s_t f(s_t *p);", "{c1@0 f8[2]@8 {i4@0 f4@0}@24}(p:*)"},
		{"typedef enum { A, B = 1 << 3, C, D = B | 'a', E = sizeof(int), F, G = -(2 + 3) * 2, } e; e f(void);", "i4/A=0/B=8/C=9/D=105/G=-10()"},
		{"enum e : unsigned char { A = 0x80 }; enum w { W = 1L << 40 }; void f(enum e a, enum w b, enum unseen c);", "v0(a:u1/A=128 b:i8/W=1099511627776 c:i4)"},
		{"double complex f(float _Complex z);", "{f8@0 f8@8}(z:{f4@0 f4@4})"},
		{"extern int v[2], w = (1, 2); static inline int g(int a) { return a; } _Static_assert(1, \"x\"); int f(int a) { if (a) {} }", "i4(a:i4)"},
		{"static int f(int a);", "none"},
		{`extern "C" { int g(const char *, ...) __asm__("" "f") __attribute__((nonnull(1), __format__(__printf__, 1, 2))); }`, "i4(arg1:*char ...1)"},
		{"int f(int a); long f(long b);", "i8(b:i8)"},

		// Files and manual pages
		{"\ufeff// a\r\nint /* b\r\n */ f(int a, // c \\\r\n d\r\n int\u00a0b);\r\n\x1a", "i4(a:i4 b:i4)"},
		{"#include <x.h>\rint f(int a);\r", "i4(a:i4)"},
		{"SYNOPSIS\n #include <x.h>\n [[deprecated]] void *f(void dest[restrict .n], const char s[_Nullable .n], size_t n, ... /* int m */ );", "*(dest:* s:*char n:u8 ...0)"},
		{"ssize_t f(size_t count; int fd, void buf[count], size_t count);", "i8(fd:i4 buf:* count:u8)"},

		// Macros that are not known
		{"SQLITE_API SQLITE_DEPRECATED int SQLITE_STDCALL f(sqlite3_stmt*, const char FAR *z, IN int n);", "i4(arg1:* z:*char n:i4)"},
		{"__BEGIN_DECLS\nextern int f (int __fd) __THROW __nonnull ((1)) __wur;\n__END_DECLS", "i4(fd:i4)"},
		{"ZEXTERN int ZEXPORT f OF((z_streamp strm, int flush));", "i4(strm:? flush:i4)"},
		{"CJSON_PUBLIC(char *) f(const cJSON *item);", "*char(item:*)"},
		{"DECLARE_LIST(a)\nDECLARE_LIST_of(b)\nDEPRECATED(\"x\") int ALLOCATES(1) CALL f(void (CALL *cb)(int));", "i4(cb:*func)"},
		{"LUA_API lua_Number (f) (lua_State *L);", "?(L:*)"},
		{"gboolean f(gint, BOOL b, unsigned INT64 c, unsinged int d, VECTOR(int) e);", "?(arg1:? b:? c:? d:? e:?)"},

		// Types whose passing is not known
		{"struct a { int b : 3; }; struct c { gint d; }; void f(struct a a, struct c c, struct unseen u, __int128 i, _Atomic int j);", "v0(a:? c:? u:? i:? j:?)"},
		{"struct a { char c; int i; } __attribute__((packed)); struct b { char c; int i; } PACKED; typedef struct { char c; ALIGN(8) int i; } c; void f(struct a, struct b, c);", "v0(arg1:? arg2:? arg3:?)"},
		{"#pragma pack(1)\nstruct a { char c; int i; }; void f(struct a);", "v0(arg1:?)"},
		{"typedef float v __attribute__((vector_size(16))); typedef int w WIDE; void f(v, w);", "v0(arg1:? arg2:?)"},
		{"__attribute__((ms_abi)) int f(int a);", "none"},

		// The preprocessor
		{"#define API(t) extern t\n#define N 2\n#define CAT(a, b) a##b\n#define LIST(...) (__VA_ARGS__)\nstruct s { int a[N + 1]; };\nAPI(long) f LIST(struct s CAT(x, 1), int y);", "i8(x1:{i4[3]@0} y:i4)"},
		{"#define f f\n#define A B\n#define B A\nint f(A a);", "i4(a:?)"},
		{"#ifndef X_H\n#define X_H\n#if 0\ndon't\n#elif defined(_WIN32) || __GNUC__ < 3\ntypedef int t;\n#else\ntypedef long t;\n#endif\nt f(void);\n#endif", "i8()"},
		{"#ifdef WIDE\ntypedef double t;\n#else\ntypedef float t;\n#endif\nt f(int a);", "?(a:i4)"},
		{"#ifdef WIDE\n#define T double\n#else\n#define T float\n#endif\nvoid f(T a);", "v0(a:?)"},
		{"#undef WIDE\n#ifdef WIDE\ntypedef double t;\n#else\ntypedef float t;\n#endif\nt f(int a);", "f4(a:i4)"},
		{"#ifdef T\ntypedef T t;\n#else\ntypedef long t;\n#endif\nt f(void);", "i8()"},
		{"#ifdef EXTRA\nint f(int a);\n#endif", "i4(a:i4)"},
		{"#if SIZE > 4\nint f(long a);\n#else\nint f(int a);\n#endif", "none"},
		{"int f(int a\n#ifdef DEBUG\n, int line\n#endif\n);", "none"},
		{"struct s { int a;\n#ifdef DEBUG\nint b;\n#endif\n}; void f(struct s s);", "v0(s:?)"},
		{"#ifdef W\nstruct s { long a; };\n#else\nstruct s { int a; };\n#endif\nvoid f(struct s s);", "v0(s:?)"},
		{"enum e { A,\n#ifdef X\nB,\n#endif\nC, D = 7, E }; enum e f(void);", "i4/A=0/D=7/E=8()"},
	} {
		if s, err := parse(c[0]); err != nil {
			t.Errorf("%q: %v", c[0], err)
		} else if got := describe(s.functions["f"]); got != c[1] {
			t.Errorf("%q\ngot  %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestErrorsGiveTheLineTheCauseAndARemedy(t *testing.T) {
	for _, c := range [][2]string{
		{"int a(void);\r\nint f(int a)\r\nint g(void);", `2: expected ";" after ")", but found "int"`},
		{"int f(int a)\nthing g(void);", `1: expected ";" after ")", but found "thing"`},
		{"/* a\nb */ int f(int a,\nint b;\nint g(int b);", `3: expected "," or ")" after "b", but found ";"`},
		{"int f(int a int b);", `1: expected "," or ")" after "a"`},
		{"int f(int int b);", `1: "int int" is not a type`},
		{"int f(int a,);", `1: expected a type, but found ")"`},
		{"\nf(int a);", `2: expected a type, but found "f"`},
		{"int f(int a)", `1: expected ";" after ")", but found the end of the file`},
		{"API(int", `1: this "(" is never closed`},
		{"typedef [[out]] int *result;", "1: a member or a typedef cannot"},
		{"int f(void x);", "1: a parameter cannot be void"},
		{"struct s {\nint a;\n", "2: expected a type, but found the end of the file"},
		{"enum e { A B C };", "1: expected"},
		{"int f(void);\n}", `2: expected a type, but found "}"`},
		{"\nextern \"C\" {\nint f(void);", "2: this extern"},
		{"\n\n/* a\n", "3: this comment does not end"},
		{"\n#ifdef A\nint f(void);", "2: this #ifdef has no #endif"},
		{"#else", "1: this #else has no #if"},
		{"\xff\xfei\x00n\x00", "1: the file has a NUL byte"},
		{"int f(int \x1b[2J);", `1: expected "," or ")" after "int", but found "\x1b"`},
		{"int " + strings.Repeat("(", 1000), "1: the declaration is nested more than"},
		{"#define A(x) x x x x x x x x x x\nA(A(A(A(A(A(A(A(A(A(1))))))))))", "2: the macros up to here"},
		{"int f([[outgoing]] int *a);", `1: the annotation "outgoing" is not known`},
		{"int f([[out]] int a);", "1: the annotation here is for a pointer"},
		{"int f([[hex]] double a);", "1: the annotation here is for an integer"},
		{"int f([[out]] void *a);", "1: a void * does not say"},
		{"int f([[in(len)]] void *a, int n);", `1: an annotation of "f" names "len"`},
		{"int f([[in(ret)]] void *a);", `1: an annotation of "f" needs ret before`},
		{"int f([[as(modes)]] int a);", "1: as(…) needs the name of an enum"},
		{"int f([[sets_errno]] int a);", "1: an annotation here is out of place"},
		{"[[fails(ret < LIMIT)]] int f(void);", `1: "fails" needs a constant`},
		{"[[fails(ret < 0)]] size_t f(void);", "1: a test of ret"},
		{"[[sets_errno]] void f(void);", `1: an annotation of "f" computes with ret`},
		{"int f(char *s, [[printf]] ...);", "1: an annotation of ... needs next"},
	} {
		if _, err := parse(c[0]); err == nil || !strings.HasPrefix(err.Error(), "/nowhere/t.h:"+c[1]) || !strings.Contains(err.Error(), "; ") {
			t.Errorf("%.80q\ngot  %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestAPlainDeclarationKeepsTheShippedAnnotationsOnlyIfItAgrees(t *testing.T) {
	for text, kept := range map[string]bool{
		"extern int open(const char *__file, int __oflag, ...);": true,
		"int open(const char *path, [[hex]] int flags, ...);":    false,
		"void *open(struct door *door);":                         false,
	} {
		if s, err := parse(text); err != nil || s.functions["open"].Shipped != kept {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestFilesIncludeTheirNeighboursAndSeeThoseBeforeThem(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lib")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"first.h": "#define WIDE\ntypedef short small;",
		"api.h":   "#include \"conf.h\"\n#include <lib/more.h>\n#include \"missing.h\"\nreal f(small s, count n);\n\nvoid g(other o);",
		"conf.h":  "#include \"api.h\"\n#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif",
		"more.h":  "typedef unsigned count;",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Load([]string{dir + "/first.h", dir + "/api.h"})
	if err != nil {
		t.Fatal(err)
	}
	if got := describe(s.Lookup("f")); got != "f8(s:i2 n:u4)" || s.Lookup("read") == nil {
		t.Error(got)
	}
	if len(s.Warnings) != 1 || !regexp.MustCompile(`^1 of the 2 .* g \(.*/api.h:6\)`).MatchString(s.Warnings[0]) {
		t.Error(s.Warnings)
	}
	for path, want := range map[string]string{dir + "/none.h": "no such file", dir: "is a directory", "/dev/zero": "past 8 MiB"} {
		if _, err := Load([]string{path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// A header as it is installed must give what it does once the compiler has preprocessed it, or leave it unknown.
func TestRealHeadersAreReadAsTheCompilerSeesThem(t *testing.T) {
	for header, least := range map[string]int{"sqlite3.h": 270, "zlib.h": 60, "stdio.h": 60} {
		path, expanded := "/usr/include/"+header, filepath.Join(t.TempDir(), header)
		if _, err := os.Stat(path); err != nil {
			testenv.Missing(t, "%v", err)
		}
		testenv.Output(t, "gcc", "-E", "-o", expanded, path)
		raw, err := Load([]string{path})
		want, err2 := Load([]string{expanded})
		if err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		same := 0
		for _, name := range want.scope().declared {
			got, want := raw.Lookup(name.text), want.Lookup(name.text)
			if describe(got) == describe(want) {
				same++
			} else if got != nil && !got.agrees(want) {
				t.Errorf("%s is %s, not %s", name.text, describe(want), describe(got))
			}
		}
		if same < least {
			t.Errorf("%s: only %d functions are the same", header, same)
		}
	}
}

const sample = `#ifndef S_H
#define S_H
#define API(t) extern t
enum [[flags(3)]] m { R, W, X = 1 << 2 };
typedef struct p { int x, y[2]; char *s; } p_t;
[[sets_errno]] API(long) f(p_t a, [[as(m)]] int m, [[out(ret * 2), max(m)]] void *b, [[next(int n), if(m & X)]] ...) __attribute__((cold));
#endif
`

func TestSpacesCommentsAndLineEndsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap := rapid.SampledFrom([]string{" ", "\t", "/* ; */", "/*\n*/", " \\\n", "\u00a0"})
		text := regexp.MustCompile(` `).ReplaceAllStringFunc(sample, func(string) string { return gap.Draw(t, "gap") })
		text = strings.ReplaceAll(text, ";\n", "; // )\n")
		s, err := parse(strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "end")))
		if got := describe(s.functions["f"]); err != nil || got != "i8(a:{i4@0 i4[2]@4 *char@16} m:i4 b:* ...0)" {
			t.Fatal(got, err)
		}
	})
}

func FuzzDeclarations(f *testing.F) {
	f.Add(sample)
	f.Add("#ifdef OTHER\n#define [\n#endif\nlong f(int m, [[next(int n)]] ...);") // the end of next(…) must not pass for a macro
	f.Add("#if A && !defined(B) ? 1 : 2 / 0\n#define C(a, ...) #a a##__VA_ARGS__\n#endif\nX_API(char *) (*g(int (*)[3], n; ...))(void) asm(\"x\") { }\nenum e : long { A };")
	located := regexp.MustCompile(`^/nowhere/t\.h:[1-9]\d*: [^\x00-\x1f]+$`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			t.Skip()
		}
		s, err := parse(text)
		if err != nil && !located.MatchString(err.Error()) {
			t.Errorf("%q", err)
		}
		for _, f := range s.functions {
			describe(f)
		}
	})
}
