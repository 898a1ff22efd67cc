package e2e_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// callLines returns each call of a recording as "name(arguments) results", with ADDR for each address of the process.
func callLines(t *testing.T, path string, flags ...string) (lines []string) {
	event := regexp.MustCompile(`:(\w+?)(__return)?: \([0-9a-f <-]+\) ?(.*?) ?(dur=.*)?$`)
	address := regexp.MustCompile(`0x[0-9a-f]{12}\b`)
	for line := range strings.SplitSeq(gouprobe(t, append([]string{"script", "-G", "-i", path}, flags...)...), "\n") {
		if m := event.FindStringSubmatch(address.ReplaceAllString(line, "ADDR")); m != nil && m[2] == "" {
			lines = append(lines, m[1]+"("+m[3]+")")
		} else if m != nil {
			lines[len(lines)-1] += " " + m[3]
		}
	}
	return lines
}

// libcCalls has calls of testdata/prototypes/libc.c. Uprobes show nothing of what is in «», or else what follows a | there.
const libcCalls = `open(path="/no/such" flags=O_RDONLY|O_CLOEXEC) ret=-1«(ENOENT)»
openat(dirfd=AT_FDCWD path="/no/such" flags=O_WRONLY|O_CREAT|O_SYNC|0x40000000 mode=0644) ret=-1«(ENOENT)»
open(path="/no/such" flags=O_RDWR|O_TMPFILE mode=0600) ret=-1«(ENOENT)»
open(path="/no/such" flags=O_RDONLY|O_DIRECTORY) ret=-1«(ENOENT)»
access(path="/" mode=F_OK) ret=0
stat(path="/no/such" buf=ADDR) ret=-1«(ENOENT)»
pipe(fds=ADDR) ret=0« *fds=[3, 4]»
fcntl(fd=4 cmd=F_SETFL flags=O_WRONLY|O_NONBLOCK) ret=0
fcntl(fd=4 cmd=F_GETFD) ret=0
write(fd=4 buf="a\x00bc" count=4) ret=4
read(fd=3 buf=ADDR count=3) ret=3« *buf="a\x00b"»
read(fd=77 buf=ADDR count=3) ret=-1«(EBADF)»
write(fd=4 buf="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"... count=100) ret=100
lseek(fd=3 offset=-2 whence=SEEK_END) ret=-1«(ESPIPE)»
fopen(path="/no/such" mode="r") ret=NULL«(ENOENT)»
mmap(addr=NULL length=0 prot=PROT_READ|PROT_EXEC flags=MAP_PRIVATE|MAP_ANONYMOUS fd=-1 offset=0) ret=«-1(EINVAL)|0xffffffffffffffff»
execv(path="/no/such" argv=["such", "-v"]) ret=-1«(ENOENT)»
connect(fd=77 addr=AF_INET("127.0.0.1:80") addrlen=16) ret=-1«(EBADF)»
bind(fd=77 addr=AF_UNIX("/run/s") addrlen=110) ret=-1«(EBADF)»
getenv(name="NO_SUCH") ret=NULL
strtol(s="12 apples" end=ADDR base=10) ret=12« *end=" apples"»
strtol(s="12" end=NULL base=10) ret=12
strncmp(s1="abc" s2="abc" n=3) ret=0
toupper(c='a') ret='A'
tolower(c=-1) ret=-1
ldiv(numerator=-7 denominator=2) ret={quot=-3, rem=-1}
frexp(x=«24|?» exponent=ADDR) ret=«0.75 *exponent=5|?»
sincos(x=«0|?» sin=ADDR cos=ADDR) «*sin=0 *cos=1»
pthread_mutex_trylock(mutex=ADDR) ret=0
pthread_mutex_trylock(mutex=ADDR) ret=EBUSY
signal(sig=SIGUSR1 handler=0x1) ret=NULL
nanosleep(duration={tv_sec=0, tv_nsec=5} left=NULL) ret=0
snprintf(buf=ADDR size=6 format="%s=%d" args=["key", -1234]) ret=9« *buf="key=-"»
sprintf(buf=ADDR format="100%%") ret=4« *buf="100%"»
sprintf(buf=ADDR format="%hhd %lu %#x %o %c %s %.2s %p %*.*s" args=[-1, 18446744073709551615, 0xff, 010, 'z', NULL, "ab", 0x10, 3, 1, ADDR]) ret=52« *buf="-1 18446744073709551615 0xff 10 z (null) ab 0x10   d"»
sprintf(buf=ADDR format="%g %d %Lg %g %g %g %g %g %g %g %g %d" args=[«0.5|?», 1, 2.5, «1, 2, 3, 4, 5, 6, 7|?, ?, ?, ?, ?, ?, ?», 8, 9]) ret=27« *buf="0.5 1 2.5 1 2 3 4 5 6 7 8 9"»
sprintf(buf=ADDR format="%2$.*3$s %1$g" args=[«1.5|?», "tw", 2]) ret=6« *buf="tw 1.5"»
unlink(path=NULL) ret=-1«(EFAULT)»
unlink(path=0xdead00000000beef<unreadable>) ret=-1«(EFAULT)»
rmdir(path=ADDR<«|empty or »unreadable>) ret=-1«(EFAULT)»
write(fd=77 buf="end"... count=10) ret=-1«(EBADF)»
write(fd=77 buf=0x1<unreadable> count=10) ret=-1«(EBADF)»
nanosleep(duration=0x8<unreadable> left=NULL) ret=-1«(EFAULT)»
fstat(fd=3 buf=0x8) ret=-1«(EFAULT)»
execv(path="/no/such" argv=[0x8<unreadable>]) ret=-1«(ENOENT)»
execv(path="/no/such" argv=0x8<unreadable>) ret=-1«(ENOENT)»
sprintf(buf=ADDR format="%.0d%.0d%.0d%.0d%d" args=[0, 0, 0, 0, 42]) ret=2« *buf="42"»`

func TestCallsOfTheCLibraryShowTheirValues(t *testing.T) {
	program := testenv.Build(t, "gcc", "prototypes/libc.c", "-O1", "-w", "-fno-builtin", "-U_FORTIFY_SOURCE", "-lm")
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, []string{"--libcalls"}, program)
		got := callLines(t, r.Path)
		want := regexp.MustCompile(`«([^|»]*)\|?([^»]*)»`).ReplaceAllString(libcCalls, map[bool]string{true: "$1", false: "$2"}[patched(t)])
		for line := range strings.SplitSeq(want, "\n") {
			i := slices.Index(got, line)
			if i < 0 {
				t.Fatalf("no\n%s\nin\n%s", line, strings.Join(got, "\n"))
			}
			got = got[i+1:]
		}
		if patched(t) {
			expectNumbersAndNames(t, r.Path)
		}
	})
}

func expectNumbersAndNames(t *testing.T, path string) {
	listed := gouprobe(t, "script", "--json", "-G", "-i", path)
	for _, want := range []string{
		`"flags":524288},"args_pretty":{"path":"/no/such","flags":"O_RDONLY|O_CLOEXEC"}`, `"ret":-1,"ret_pretty":{"tag":"-1","value":"ENOENT"},"dur"`,
		`"ret":3,"out":{"buf":"a\u0000b"},"dur"`, `"st_mode":8630,"st_size":0}},"out_pretty":{"buf":{`, `"st_mode":"S_IFCHR|0666"`, `"out":{"sin":0,"cos":1}`,
	} {
		if !strings.Contains(listed, want) {
			t.Errorf("the JSON lacks %s", want)
		}
	}
	for where, want := range map[string]string{
		"flags ~ *O_CREAT*": "openat", "ret == ESPIPE": "lseek", "ret == 3 && count == 3": "read", "ret < 0 && mode == 0x180": "open",
		`ret.buf == "key=-"`: "snprintf", "args.1 == -1234": "snprintf", "ret.buf.st_mode ~ S_IFCHR*": "stat",
	} {
		if got := callLines(t, path, "--where", where); len(got) != 1 || !strings.HasPrefix(got[0], want+"(") {
			t.Errorf("--where %q: %q", where, got)
		}
	}
}

// declarations makes the source of a library with random signatures, and of a program that calls it with known values.
type declarations struct {
	*rand.Rand
	header, library, program strings.Builder
	structs                  map[string][]string // the types of their members
}

func (d *declarations) anyType() string {
	if n := len(d.structs); n > 0 && d.IntN(3) == 0 {
		return fmt.Sprint("struct s", d.IntN(n))
	}
	types := []string{"signed char", "unsigned short", "int", "unsigned", "long", "float", "double", "float", "double", "long double", "const char *"}
	return types[d.IntN(len(types))]
}

// inX87 reports whether a result is in a register that no engine reads.
func (d *declarations) inX87(typ string) bool {
	return typ == "long double" || len(d.structs[typ]) == 1 && d.inX87(d.structs[typ][0])
}

// value returns a value in C, and as its JSON is decoded.
func (d *declarations) value(typ string) (string, any) {
	text := fmt.Sprint(d.IntN(100) + 1)
	switch {
	case strings.HasPrefix(typ, "struct"):
		var texts []string
		members := map[string]any{}
		for i, member := range d.structs[typ] {
			text, members[fmt.Sprint("m", i)] = d.value(member)
			texts = append(texts, text)
		}
		return "(" + typ + "){" + strings.Join(texts, ", ") + "}", members
	case typ == "const char *":
		return `"s` + text + `"`, "s" + text
	case strings.HasSuffix(typ, "double") || typ == "float":
		text += ".5"
	case !strings.HasPrefix(typ, "unsigned"):
		text = "-" + text
	}
	return text, json.Number(text)
}

func TestPrototypesPlaceValuesAsTheCompilerDoes(t *testing.T) {
	usePatches(t)
	d := declarations{Rand: rand.New(rand.NewPCG(1, 2)), structs: map[string][]string{}}
	for n := range 24 {
		members, text := make([]string, 1+d.IntN(3)), ""
		for i := range members {
			members[i] = d.anyType()
			text += fmt.Sprintf("%s m%d; ", members[i], i)
		}
		d.structs[fmt.Sprint("struct s", n)] = members
		fmt.Fprintf(&d.header, "struct s%d { %s}; /* comment */\r\n", n, text)
	}
	var wantArgs []map[string]any
	var wantResults []any
	for n := range 200 {
		params, args, want := []string{"int first"}, []string{"0"}, map[string]any{"first": json.Number("0")}
		for i := range d.IntN(12) {
			typ := d.anyType()
			text, v := d.value(typ)
			params, args, want[fmt.Sprint("p", i)] = append(params, fmt.Sprint(typ, " p", i)), append(args, text), v
		}
		typ := d.anyType()
		text, result := d.value(typ)
		if d.inX87(typ) {
			result = nil
		}
		declaration := fmt.Sprintf("%s f%d(%s)", typ, n, strings.Join(params, ", "))
		fmt.Fprintf(&d.header, "%s; // comment\r\n", declaration)
		fmt.Fprintf(&d.library, "%s { return %s; }\n", declaration, text)
		fmt.Fprintf(&d.program, "f%d(%s);\n", n, strings.Join(args, ", "))
		wantArgs, wantResults = append(wantArgs, want), append(wantResults, result)
	}
	dir := openDir(t)
	header, library, program := filepath.Join(dir, "api.h"), filepath.Join(dir, "libapi.so"), filepath.Join(dir, "program")
	check(t, os.WriteFile(header, []byte(d.header.String()), 0o644))
	check(t, os.WriteFile(library+".c", []byte(d.library.String()), 0o644))
	check(t, os.WriteFile(program+".c", []byte("int main(void) {\n"+d.program.String()+"}"), 0o644))
	testenv.Output(t, "gcc", "-include", header, "-s", "-shared", "-fPIC", "-o", library, library+".c")
	testenv.Output(t, "gcc", "-include", header, "-s", "-o", program, program+".c", library)

	for _, selection := range [][]string{{"--libcall", "f*"}, {"-x", library, "-f", "f[0-9]*"}} {
		events := readEvents(t, recordUnharmed(t, append(selection, "--prototypes", header), program).Path)
		calls, returns := only(events, "call", ""), only(events, "return", "")
		if len(calls) != len(wantArgs) || len(returns) != len(calls) {
			t.Fatalf("%s: %d calls and %d returns", selection, len(calls), len(returns))
		}
		for i, call := range calls {
			if !reflect.DeepEqual(call.Args, wantArgs[i]) || !reflect.DeepEqual(returns[i].Ret, wantResults[i]) {
				t.Errorf("%s: %s\ngot  %v = %v\nwant %v = %v", selection, call.Func, call.Args, returns[i].Ret, wantArgs[i], wantResults[i])
			}
		}
	}
}

func TestPrototypesThatAreBrokenOrIncomplete(t *testing.T) {
	usePatches(t)
	program, header := testenv.Build(t, "gcc", "prototypes/own.c", "-O0", "-w", "-fno-builtin"), filepath.Join(openDir(t), "api.h")
	check(t, os.WriteFile(header, []byte("// first\r\nint f(int a,\r\n  int b)\r\nint g(void);\r\n"), 0o644))
	if o := tryGouprobe(t, "record", "--engine=patch", "-o", header+".data", "--libcalls", "--prototypes", header, "--", program); o.Status == 0 ||
		!strings.Contains(o.Stderr, header+`:3: expected ";"`) || o.Stdout != "" {
		t.Errorf("status %d: %s%s", o.Status, o.Stdout, o.Stderr)
	}

	// What follows a type that is not known cannot be found, and the program's read is not the C library's.
	check(t, os.WriteFile(header, []byte("[[hex]] long a64l(const char *s);\nint ffs(number n, int more);\nword l64a(long n);\n"), 0o644))
	r := recordUnharmed(t, []string{"--libcall", "[afl][6f]*", "-f", "read", "--prototypes", header}, program)
	want := []string{"read() ret=0x3", `a64l(s="1") ret=0x3`, "ffs(n=? more=?) ret=3", "l64a(n=?) ret=?", "ffsl() ret=0x3"}
	if got := callLines(t, r.Path); !slices.Equal(got, want) || !strings.Contains(r.Stderr, "2 of the 3 functions in "+header) {
		t.Errorf("%q\n%s", got, r.Stderr)
	}
}
