package e2e_test

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

const twinsSource = "choice/twins/twins.c"

func TestStaticsOfOneNameAreToldApart(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, nil, testenv.Build(t, "gcc", twinsSource, "other.c", "-g"))
		expectMatches(t, gouprobe(t, "report", "-i", r.Path), `^ *1 .* check \(twins.c:2\)$`, `^ *2 .* check \(other.c:1\)$`, ` main$`)
		for _, view := range []string{"report", "script"} {
			expectMatches(t, gouprobe(t, view, "--json", "-i", r.Path), `"source":"[^"]*/twins.c:2"`, `"source":"[^"]*/other.c:1"`)
		}
	})
}

func TestStaticsWithoutDebugDataHaveAddresses(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "gcc", twinsSource, "other.c")
	table := gouprobe(t, "report", "-i", recordUnharmed(t, nil, program).Path)
	symbols := regexp.MustCompile(`0*(\w+) t check`).FindAllStringSubmatch(testenv.Output(t, "nm", program), -1)
	expectMatches(t, table, `check \(0x`+symbols[0][1]+`\)`, `check \(0x`+symbols[1][1]+`\)`)
}

func TestProgramStartedThroughItsLoader(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, nil, "/lib64/ld-linux-x86-64.so.2", "--argv0", "twins", testenv.Build(t, "gcc", twinsSource, "other.c", "-g"))
		if got, want := callCounts(readEvents(t, r.Path)), (map[string]int{"main": 1, "check": 3, "other": 1}); !maps.Equal(got, want) {
			t.Errorf("calls %v, want %v", got, want)
		}
	})
}

func TestMoldsPLTIsNotTraced(t *testing.T) {
	usePatches(t)
	testenv.Tool(t, "mold")
	r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "choice/deep/deep.c", "-g", "-fuse-ld=mold"))
	if got := slices.Sorted(maps.Keys(callCounts(readEvents(t, r.Path)))); !slices.Equal(got, []string{"main", "malloc", "visit", "wide"}) {
		t.Errorf("traced %v", got)
	}
}

func TestRustImplsForForeignTypesAreTraced(t *testing.T) {
	usePatches(t)
	for _, flags := range [][]string{nil, {"-Csymbol-mangling-version=v0"}} {
		var got []string
		for _, e := range only(readEvents(t, recordUnharmed(t, nil, testenv.Build(t, "rustc", "choice/impls/impls.rs", flags...)).Path), "call", "") {
			got = append(got, e.Func[strings.LastIndex(e.Func, ":")+1:])
		}
		if want := "main main from own_total own_total own_default"; strings.Join(got, " ") != want {
			t.Errorf("%v: calls %v, want %s", flags, got, want)
		}
	}
}

func TestInlinedFunctionsAreNamed(t *testing.T) {
	usePatches(t)
	const source = "choice/inlined/inlined.cc"
	for _, compiler := range []string{"g++", "clang++"} {
		expectMatches(t, recordUnharmed(t, nil, testenv.Build(t, compiler, source, "-g", "-O2")).Stderr, `inlined away .*: (folds, )?vanishes;`)
	}
	if r := recordUnharmed(t, nil, testenv.Build(t, "g++", source, "-g")); strings.Contains(r.Stderr, "inlined") {
		t.Errorf("without optimisation:\n%s", r.Stderr)
	}
}

func TestMissingDebugFilesAreNamed(t *testing.T) {
	usePatches(t)
	for missing, commands := range map[string]string{
		"app-other.dwo": "$CC -gsplit-dwarf",
		"app.debug":     "$CC && objcopy --only-keep-debug app app.debug && objcopy -g --add-gnu-debuglink=app.debug app",
		"common.debug":  "$CC && cp app twin && dwz -m common.debug app twin",
	} {
		dir := openDir(t)
		testenv.Output(t, "sh", "-c", `cd "$1" && CC="gcc -g -o app $2/twins.c $2/other.c" && `+commands, "sh", dir, testenv.Testdata("choice/twins"))
		if r := recordUnharmed(t, nil, filepath.Join(dir, "app")); strings.Contains(r.Stderr, "warning") {
			t.Errorf("with %s:\n%s", missing, r.Stderr)
		}
		check(t, os.Remove(filepath.Join(dir, missing)))
		expectMatches(t, recordUnharmed(t, nil, filepath.Join(dir, "app")).Stderr, `not found[^:]*: \S*`+missing+";")
	}
}

func TestUnderTellsOfStacksThatDoNotDecide(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "gcc", "choice/deep/deep.c", "-g", "-O2")
	for flags, want := range map[string]string{
		"-f visit":                           "could not decide 2 calls .* truncated",
		"-f visit --call-graph none":         "could not decide 3 calls .* no stacks",
		"-f visit -f wide":                   `\A\z`,
		"-f visit -f main --call-graph none": `\A\z`,
	} {
		r := recordUnharmed(t, strings.Fields(flags), program)
		expectMatches(t, tryGouprobe(t, "report", "--under", "main", "-i", r.Path).Stderr, want)
	}
}

func TestExportOfAProgramHasWholeStacks(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, nil, testenv.Build(t, "gcc", "choice/deep/deep.c", "-g", "-O2"))
		calls := only(readEvents(t, r.Path), "call", "malloc")
		if len(calls) != 2 || calls[1].StackTruncated || !slices.Contains(calls[1].funcs(), "main") {
			t.Errorf("calls of malloc: %+v", calls)
		}
	})
}

func TestFunctionsThatTheProgramLacksAreTracedInItsLibraries(t *testing.T) {
	usePatches(t)
	t.Run("each glob by itself", func(t *testing.T) {
		// The C library has matches for the first glob too.
		r := recordUnharmed(t, []string{"-f", "*check*", "-f", "__libc_start_mai?"}, testenv.Build(t, "gcc", twinsSource, "other.c", "-g"))
		expectMatches(t, r.Stderr, `no match for -f '__libc_start_mai\?', so it is traced in \S*/libc.so.6\n`, `from 3 functions`)
		if got, want := callCounts(readEvents(t, r.Path)), (map[string]int{"__libc_start_main": 1, "check": 3}); !maps.Equal(got, want) {
			t.Errorf("calls %v, want %v", got, want)
		}
	})
	t.Run("running", func(t *testing.T) {
		shell := startJob(t, []string{testenv.Tool(t, "sqlite3"), "-init", "/dev/null"}, asRecorder(t))
		ask := func(query, answer string) {
			_, err := io.WriteString(shell.Input, query+"\n")
			check(t, err)
			shell.await(answer)
		}
		ask("select 100+1;", "101")
		recorder, path := startRecord(t, "-f", "sqlite3_step", "-p", strconv.Itoa(shell.Process.Pid))
		recorder.await("recording")
		ask("select 100+2 union select 100+3;", "103")
		shell.finish()
		mentions(t, recorder.finish().Stderr, "no match for -f sqlite3_step")
		calls := only(readEvents(t, path), "call", "sqlite3_step")
		if len(calls) != 3 || !strings.HasPrefix(filepath.Base(calls[0].Object), "libsqlite3") {
			t.Errorf("two rows and the end take three steps in the library, got %+v", calls)
		}
	})
}
