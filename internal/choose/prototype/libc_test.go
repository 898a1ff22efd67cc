package prototype

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const systemHeaders = `arpa/inet assert complex ctype dirent dlfcn err errno error execinfo fcntl fnmatch getopt glob grp iconv ifaddrs inttypes langinfo
	libgen libintl link locale malloc math mqueue net/if netdb poll pthread pty pwd regex sched semaphore setjmp shadow signal spawn stdbool stddef stdio stdio_ext
	stdlib string strings sys/auxv sys/epoll sys/eventfd sys/file sys/inotify sys/ioctl sys/mman sys/prctl sys/random sys/resource sys/sendfile sys/signalfd
	sys/socket sys/stat sys/statfs sys/statvfs sys/sysinfo sys/time sys/timerfd sys/times sys/uio sys/utsname sys/wait sys/xattr syslog termios time uchar
	unistd utime utmp wchar wctype`

// undeclared matches the functions that the headers of some versions of glibc, or of all, do not declare by their symbols.
var undeclared = regexp.MustCompile(`^(__isoc(99|23)_|__cxa_|_Z|_IO_|__[fl]?xstat|arc4random|close_range)|strlc|^(__libc_start_main|__register_atfork|` +
	`__stack_chk_fail|__tls_get_addr|_Unwind_Resume|__longjmp_chk|__open(at)?(64)?_2|__strdup|__xpg_strerror_r|__mem.*_chk|__st[rp]n?c.._chk)$`)

// compile has the C compiler check some text that follows the system's headers.
func compile(t *testing.T, text string) {
	t.Helper()
	source := "#define _GNU_SOURCE\n#undef _FORTIFY_SOURCE\n#define _FORTIFY_SOURCE 2\n#include <string.h>\n"
	for name := range strings.FieldsSeq(systemHeaders) {
		source += "#include <" + name + ".h>\n"
	}
	cmd := exec.Command(testenv.Tool(t, "gcc"), "-xc", "-O2", "-fsyntax-only", "-Werror", "-Wno-deprecated-declarations", "-fno-diagnostics-show-caret", "-")
	cmd.Stdin = strings.NewReader(source + text)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// C refuses a second declaration of a function or a typedef unless it agrees with the first.
func TestShippedDeclarationsAgreeWithTheSystemsHeaders(t *testing.T) {
	var all []byte
	paths, _ := fs.Glob(shipped, "libc/*.h")
	for _, path := range paths {
		text, _ := shipped.ReadFile(path)
		all = append(all, text...)
	}
	path := filepath.Join(t.TempDir(), "all.h")
	if err := os.WriteFile(path, all, 0o644); err != nil {
		t.Fatal(err)
	}
	text := testenv.Output(t, "gcc", "-E", "-P", path)
	for _, left := range []string{`\[\[.*?\]\]`, `typedef _Bool bool;`, `(?m)^(typedef struct|struct \w+|enum +\w+) \{[^}]*\}.*;`} {
		text = regexp.MustCompile(left).ReplaceAllString(text, "")
	}
	functions, before := readShipped().functions, ""
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		if before += "#undef " + name + "\n"; !undeclared.MatchString(name) {
			before += fmt.Sprintf("typedef __typeof__(%s) declared_%[1]s;\n", name)
		}
		f := functions[name]
		for _, v := range slices.Concat(f.Params, f.Next, []Value{f.Result}) {
			if v.Type.Kind == Unknown || f.Unspecified {
				t.Errorf("the type of %s in %s is not known", v.Name, name)
			}
		}
	}
	compile(t, before+text)
	if t.Logf("%d functions", len(functions)); len(functions) < 1000 {
		t.Error("some are missing")
	}
}

func TestShippedConstantsAndTypesAreThoseOfTheSystemsHeaders(t *testing.T) {
	s := readShipped()
	var text strings.Builder
	assert := func(format string, args ...any) {
		fmt.Fprintf(&text, "_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	}
	types := maps.Clone(s.typedefs)
	maps.Copy(types, s.tags)
	for name, typ := range types {
		switch {
		case strings.HasPrefix(name, "enum "):
			for _, c := range typ.Look.Names.Constants {
				if name == "enum errors" { // package unix may know those of a later kernel
					fmt.Fprintf(&text, "#ifndef %s\n#define %[1]s %d\n#endif\n", c.Name, c.Value)
				}
				assert("%s == %d", c.Name, c.Value)
			}
		case typ.Align > 0:
			assert("sizeof(%s) == %d && _Alignof(%[1]s) == %[3]d", name, typ.Size, typ.Align)
			if typ.Integer() {
				assert("((%s)-1 < 0) == %t", name, typ.Signed())
			}
			for _, m := range typ.Members {
				assert("offsetof(%s, %s) == %d && sizeof(((%[1]s *)0)->%[2]s) == %[4]d", name, m.Name, m.Offset, m.Type.Size)
				if m.Type.Integer() {
					assert("((__typeof__(((%s *)0)->%s))-1 < 0) == %t", name, m.Name, m.Type.Signed())
				}
			}
		}
	}
	if compile(t, text.String()); strings.Count(text.String(), "\n") < 700 {
		t.Errorf("only these were checked:\n%s", &text)
	}
}

func TestCommonProgramsImportLittleElse(t *testing.T) {
	functions := readShipped().functions
	for _, program := range []string{"ls", "cat", "bash", "sqlite3"} {
		var all int
		var missing []string
		for _, m := range regexp.MustCompile(`U (\w+)@GLIBC_`).FindAllStringSubmatch(testenv.Output(t, "nm", "-Du", testenv.Tool(t, program)), -1) {
			if all++; functions[m[1]] == nil {
				missing = append(missing, m[1])
			}
		}
		if t.Logf("%s: %d of %d are missing: %s", program, len(missing), all, missing); 20*len(missing) >= all {
			t.Fail()
		}
	}
}

func BenchmarkReadShipped(b *testing.B) {
	for b.Loop() {
		readShipped()
	}
}
