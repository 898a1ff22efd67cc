package e2e_test

import (
	"io"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestFunctionsThatTheProgramLacksAreTracedInItsLibraries(t *testing.T) {
	usePatches(t)
	t.Run("each glob by itself", func(t *testing.T) {
		// The C library has matches for the first glob too.
		r := recordUnharmed(t, []string{"-f", "*check*", "-f", "__libc_start_mai?"}, testenv.Build(t, "gcc", twinsSource, "other.c", "-g"))
		wantText(t, r.Stderr, `no match for -f '__libc_start_mai\?', so it is traced in \S*/libc.so.6\n`, `from 3 functions`)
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
