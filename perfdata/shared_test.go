package perfdata

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// sharedFiles returns the number of samples in each public recording.
func sharedFiles(t testing.TB) map[string]int {
	counts := map[string]int{}
	for _, line := range strings.Split(strings.TrimSpace(string(readFile(t, testenv.Shared(t, "perfdata/expected.tsv")))), "\n")[1:] {
		fields := strings.Split(line, "\t")
		n, err := strconv.Atoi(fields[1])
		must(t, err)
		counts[fields[0]] = n
	}
	if len(counts) == 0 {
		t.Fatal("expected.tsv lists no recording")
	}
	return counts
}

func TestPublicRecordings(t *testing.T) {
	for name, want := range sharedFiles(t) {
		t.Run(name, func(t *testing.T) {
			data := readFile(t, testenv.Shared(t, "perfdata/"+name))
			wantWarnings := 0
			if strings.HasSuffix(name, "sleep.compressed2.pipe.data") {
				wantWarnings = 1 // perf's stderr is at its end
			}
			for how, got := range map[string]*contents{
				"seeking":    readAll(bytes.NewReader(data), ReaderOptions{}),
				"streaming":  readAll(bytes.NewBuffer(data), ReaderOptions{}),
				"file order": readAll(bytes.NewReader(data), ReaderOptions{FileOrder: true}),
			} {
				if got.err != nil || len(got.samples()) != want || len(got.warnings) != wantWarnings {
					t.Errorf("%s: %d samples, want %d; error %v, warnings %q", how, len(got.samples()), want, got.err, got.warnings)
				}
			}
		})
	}
}
