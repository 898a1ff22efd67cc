package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// keptEvent is a line of the .jsonl file that lists what a recording in testdata must read as.
type keptEvent struct {
	Type, Event, Func, End string
	Time                   uint64
	Stack                  []struct{ Addr string }
}

// eachRecording visits the kept recordings, each with its events.
func eachRecording(t *testing.T, visit func(t *testing.T, path string, want []keptEvent)) {
	for _, name := range []string{"v1/demo", "v1/events", "v1/exceptions", "v1/killed", "v1/late", "v2/demo", "v2/demo-packed"} {
		t.Run(name, func(t *testing.T) {
			base := testenv.Testdata("recordings/" + name)
			text, err := os.ReadFile(base + ".jsonl")
			check(t, err)
			var want []keptEvent
			for line := range bytes.Lines(text) {
				want = append(want, keptEvent{})
				check(t, json.Unmarshal(line, &want[len(want)-1]))
			}
			visit(t, base+".data", want)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, format func(io.Writer, *stream.Stream) error, w io.Writer, path string, filter stream.Filter) error {
	events, err := stream.Open(stream.Source{Path: path, Filter: filter, Reread: true, Options: report.Options{Symfs: t.TempDir()}})
	check(t, err)
	defer events.Close()
	return format(w, events)
}

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	ctfEvents := func(w io.Writer, events *stream.Stream) error { return CTF(w, io.Discard, io.Discard, events) }
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	check(t, err)
	defer func() { _ = full.Close() }()
	for name, format := range map[string]func(io.Writer, *stream.Stream) error{"perf": Perf, "perfetto": Perfetto, "parquet": Parquet, "ctf": ctfEvents} {
		if err := write(t, format, full, testenv.Testdata("recordings/v1/demo.data"), stream.Filter{}); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
