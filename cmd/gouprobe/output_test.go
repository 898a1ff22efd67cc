package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestTheRecordingIsNeverTheOutput(t *testing.T) {
	data, err := os.ReadFile(testenv.Testdata("recordings/v1/demo.data"))
	must(t, err)
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("F", data, 0o600))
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
		if now, _ := os.ReadFile("F"); !bytes.Equal(now, data) {
			t.Fatalf("%s has changed the recording", line)
		}
	}
}
