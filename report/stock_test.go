package report_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/report"
)

func TestPerfsOwnFiles(t *testing.T) {
	list, err := os.ReadFile(testenv.Shared(t, "perfdata/expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(list)), "\n")[1:] {
		columns := strings.Split(line, "\t")
		t.Run(columns[0], func(t *testing.T) {
			r, err := report.Open(testenv.Shared(t, "perfdata/"+columns[0]), report.Options{Symfs: t.TempDir()})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = r.Close() }()
			events, deepest := 0, 0
			err = each(t, r, func(e *report.Event) {
				if e.Type == report.TypeEvent {
					events++
					deepest = max(deepest, e.Stack.Len)
				}
			})
			if err != nil || strconv.Itoa(events) != columns[1] || r.Samples() != uint64(events) {
				t.Errorf("%d events of %d samples, want %s; error %v", events, r.Samples(), columns[1], err)
			}
			if strings.Contains(columns[3], "callchain") != (deepest > 1) {
				t.Errorf("the deepest stack has %d locations, in a file with %s", deepest, columns[3])
			}
		})
	}
}
