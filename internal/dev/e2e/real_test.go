package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestSQLiteIsTracedWholeAndGDBAgrees(t *testing.T) {
	if _, err := os.Stat("/usr/lib/x86_64-linux-gnu/libsqlite3.a"); err != nil {
		testenv.Missing(t, "libsqlite3-dev is not installed")
	}
	app := testenv.Build(t, "gcc", "real/sql.c", "-O2", "-l:libsqlite3.a", "-lm")
	functions := []string{
		"sqlite3_step", "sqlite3VdbeExec", "sqlite3BtreeInsert", "sqlite3GetToken", "sqlite3Parser",
		"sqlite3_free", "sqlite3Malloc", "sqlite3VdbeAddOp3", "sqlite3StrICmp", "sqlite3BtreeNext",
	}
	args := []string{"-batch", "-nx"}
	for i, f := range functions {
		args = append(args, "-ex", "break *"+f, "-ex", fmt.Sprintf("ignore %d 1000000", i+1))
	}
	table := testenv.Output(t, "gdb", append(args, "-ex", "run", "-ex", "info breakpoints", "--args", app, "30")...)
	onBothEngines(t, func(t *testing.T) {
		r := recordUnharmed(t, nil, app, "30")
		figures := regexp.MustCompile(`from (\d+) functions .* 0 lost`).FindStringSubmatch(strings.ReplaceAll(r.Stderr, ",", ""))
		if figures == nil || len(figures[1]) < 4 {
			t.Fatalf("want over 1,000 functions and no loss:\n%s", r.Stderr)
		}
		if n := strings.Count(r.Stderr, "no room for a jump"); n > 5 {
			t.Errorf("%d functions are not traced whole:\n%s", n, r.Stderr)
		}
		events := readEvents(t, r.Path)
		counts := callCounts(events)
		cut := 0
		for _, e := range events {
			if e.Type == "return" && e.Dur == nil && !r.lacksRoom(e.Func) {
				t.Fatalf("a call without an end: %+v", e)
			} else if e.Type == "call" && e.StackTruncated {
				cut++
			}
		}
		if cut > 0 {
			t.Errorf("%d stacks are cut short", cut)
		}

		for _, f := range functions {
			hits := regexp.MustCompile(`<` + f + `>\s+breakpoint already hit (\d+)`).FindStringSubmatch(table)
			if hits == nil || hits[1] != strconv.Itoa(counts[f]) {
				t.Errorf("%s: %d calls; gdb says %q", f, counts[f], hits)
			}
		}
	})
}

// It takes minutes under emulation, so only "make test-stress" runs it on an older kernel.
func TestEveryFunctionOfTheSystemLibraries(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		dir := openDir(t)
		check(t, os.WriteFile(dir+"/words", []byte("pear\napple\nfig\nApple\n"), 0o644))
		for i, command := range [][]string{
			{"/usr/bin/ls", "-l", dir},
			{"/usr/bin/sort", dir + "/words"},
			{testenv.Tool(t, "/usr/bin/python3"), "-IS", "-c", "print(sorted('%.2f' % (n / 7) for n in range(5)), 'é'.upper().encode())"},
			{testenv.Build(t, "g++", "real/throws.cc", "-O2")},
		} {
			if leftToStress(t, min(i, 1)) {
				continue
			}
			t.Run(filepath.Base(command[0]), func(t *testing.T) {
				flags := []string{"-x", "libc.so*"}
				if strings.Contains(command[0], "throws") {
					flags = append(flags, "-x", "libstdc++.so*", "-x", command[0])
				}
				r := recordUnharmed(t, flags, command...)
				if r.Stdout == "" {
					t.Errorf("no output:\n%s", r.Stderr)
				}
				mentions(t, gouprobe(t, "report", "--json", "-i", r.Path), `"malloc"`, `"exit"`)
			})
		}
	})
}
