package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
)

func TestPerfHasEachSampleWithItsWholeChain(t *testing.T) {
	eachRecording(t, func(t *testing.T, path string, events []keptEvent) {
		var want, got []string
		for _, e := range events {
			line := fmt.Sprint(e.Time, " ", e.Event)
			for _, f := range e.Stack {
				line += " " + f.Addr
			}
			if e.Type != "return" || e.End == "return" || e.End == "tail" {
				want = append(want, line)
			}
		}
		var out bytes.Buffer
		check(t, write(t, Perf, &out, path, stream.Filter{}))
		r, err := perfdata.NewReader(&out, perfdata.ReaderOptions{Warn: func(text string) { t.Error(text) }})
		check(t, err)
		defer func() { _ = r.Close() }()
		for rec, err := r.Next(); !errors.Is(err, io.EOF); rec, err = r.Next() {
			if check(t, err); rec.Type != perfdata.RecordSample {
				continue
			}
			line := fmt.Sprint(rec.Time, " ", rec.Event.Name)
			// A kept return has no stack of its own.
			if i := len(got); i < len(want) && want[i] != line {
				for _, address := range rec.Sample.Callchain {
					if address != 0 && address != perfdata.ContextUser && address != perfdata.ContextKernel {
						line += fmt.Sprintf(" %#x", address)
					}
				}
			}
			got = append(got, line)
		}
		sameLines(t, got, want)
	})
}

func TestPerfReadsAnExportThroughAPipe(t *testing.T) {
	eachRecording(t, func(t *testing.T, path string, events []keptEvent) {
		var out bytes.Buffer
		check(t, write(t, Perf, &out, path, stream.Filter{}))
		events = slices.DeleteFunc(events, func(e keptEvent) bool { return e.Type == "return" && e.End != "return" && e.End != "tail" })
		testenv.OnBothPerfs(t, func(t *testing.T, perf testenv.Perf) {
			text := perf.Output(t, bytes.NewReader(out.Bytes()), "script", "-i", "-")
			if got := regexp.MustCompile(`\d\.\d+: +\w+:.*: \S`).FindAllString(text, -1); len(got) != len(events) {
				t.Errorf("%d samples with text, want %d:\n%.2000s", len(got), len(events), text)
			}
		})
	})
}

func TestPerfExportMendsACountOfCPUsThatIsTooLow(t *testing.T) {
	var recording, out bytes.Buffer
	w, err := perfdata.NewPipeWriter(&recording, perfdata.WriterOptions{Info: perfdata.Info{CPUs: 1}})
	check(t, err)
	_, err = w.AddEvent(perfdata.Event{IDs: []uint64{1}, Attr: perfdata.Attr{
		Type: perfdata.TypeSoftware, SampleType: sampleType | perfdata.SampleCPU, Flags: perfdata.FlagSampleIDAll,
	}})
	check(t, err)
	check(t, w.WriteSample(perfdata.Origin{PID: 1, TID: 1, Time: 1, CPU: 5}, perfdata.ModeUser, &perfdata.Sample{IP: 1, Period: 1}))
	path := filepath.Join(t.TempDir(), "perf.data")
	check(t, errors.Join(w.Close(), os.WriteFile(path, recording.Bytes(), 0o600)))
	check(t, write(t, Perf, &out, path, stream.Filter{}))
	if text := testenv.NewestPerf(t).Output(t, &out, "script", "-i", "-", "-F", "cpu"); !strings.Contains(text, "[005]") {
		t.Errorf("got %q", text)
	}
}
