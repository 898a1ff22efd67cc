package main

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inFolderWithRecording goes to a folder that has only the file F, and returns a check that this stays so.
func inFolderWithRecording(t *testing.T) (unchanged func(when string)) {
	data, err := os.ReadFile(testenv.Testdata("recordings/v1/demo.data"))
	must(t, err)
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("F", data, 0o600))
	return func(when string) {
		t.Helper()
		now, _ := os.ReadFile("F")
		if files, _ := os.ReadDir("."); !bytes.Equal(now, data) || len(files) != 1 {
			t.Fatalf("%s: F has %d bytes, not %d, and the folder has %v", when, len(now), len(data), files)
		}
	}
}

func TestTheRecordingIsNeverTheOutput(t *testing.T) {
	unchanged := inFolderWithRecording(t)
	f, err := os.OpenFile("F", os.O_RDWR|os.O_APPEND, 0)
	must(t, err)
	defer func(stdin *os.File) { os.Stdin, _ = stdin, f.Close() }(os.Stdin)
	os.Stdin = f
	for _, line := range []string{
		"export --format perfetto -i - -o F", "export --format folded -i F -o ./F", "pprof -i - -o F",
		"export --format perf -i F", "script -i F", "report -i -",
	} {
		var complaint strings.Builder
		if status := run(newRootCommand(), strings.Fields(line), f, &complaint); status != 1 || !strings.Contains(complaint.String(), "the recording itself") {
			t.Errorf("%s: status %d and %q", line, status, &complaint)
		}
		unchanged(line)
	}
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	input := testenv.Testdata("recordings/v1/late.data")
	unchanged := inFolderWithRecording(t)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	for _, view := range []string{"pprof", "export --format perf", "export --format perfetto", "export --format flamegraph", "export --format folded"} {
		for _, path := range []string{"F", "new"} {
			must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 10, Max: limit.Max}))
			_, complaint, status := gouprobe(view+" -i IN -o "+path, "IN", input)
			must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
			if status != 1 || !strings.Contains(complaint, "file too large") {
				t.Errorf("%s: status %d and %q", view, status, complaint)
			}
			unchanged(view)
		}
	}
}
