package console

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gouprobe/gouprobe/internal/recordextra"
	"github.com/gouprobe/gouprobe/record"
)

func TestMessagesCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	Say(&out, "no \x1b[2Jsuch\rfile\nsecond line")
	if got := out.String(); strings.ContainsAny(got, "\x1b\r") || strings.Count(got, "\n") != 2 {
		t.Errorf("%q", got)
	}
}

func TestNextCommandCanBePasted(t *testing.T) {
	if got := inputFlag("it's here.data"); got != ` -i 'it'\''s here.data'` {
		t.Error(got)
	}
}

func TestShareOfLosses(t *testing.T) {
	for lost, want := range map[uint64]string{1: "under 0.1%", 12_345: "1.2%", 999_000: "99.9%", 1e6: "100.0%"} {
		if got := share(lost, 1e6); got != want {
			t.Errorf("%d of a million: got %s, want %s", lost, got, want)
		}
	}
}

func TestLossesCountAgainstAllEventsNotJustTheKeptOnes(t *testing.T) {
	stats := record.Stats{Lost: 100, Seen: 900, Samples: 10}
	var summary strings.Builder
	summarize(newScreen(&summary), record.Options{}, stats, true)
	for _, text := range []string{summary.String(), new(display).heading(stats, time.Second)} {
		if !strings.Contains(text, "(10.0%)") {
			t.Errorf("100 of 1,000 events were lost: %q", text)
		}
	}
}

func TestPatchesAreSuggestedOnlyWhereTheyWouldHelp(t *testing.T) {
	for _, c := range []struct {
		hints   recordextra.Hints
		elapsed time.Duration
		want    bool
	}{
		{recordextra.Hints{CanPatch: true, ProbeTime: time.Second}, 2 * time.Second, true},
		{recordextra.Hints{CanPatch: true, ProbeTime: time.Second}, time.Minute, false},
		{recordextra.Hints{CanPatch: true, ProbeTime: time.Millisecond}, time.Millisecond, false},
		{recordextra.Hints{ProbeTime: time.Second}, 2 * time.Second, false},
	} {
		if hint := costHint(c.hints, c.elapsed); strings.Contains(hint, "--engine patch") != c.want {
			t.Errorf("%+v: %q", c, hint)
		}
	}
}

func TestOneEngineIsEnoughToRecord(t *testing.T) {
	for _, c := range []struct {
		noUprobes, noPatches bool
		want                 string
	}{
		{false, false, "can record with both"},
		{false, true, "can record with uprobes, but not"},
		{true, false, "can record with the patch engine"},
		{true, true, "cannot record"},
	} {
		var out strings.Builder
		usable := Findings(&out, []record.Finding{
			{Topic: "kernel"}, {Engine: record.EngineUprobe, Fatal: c.noUprobes}, {Engine: record.EnginePatch, Fatal: c.noPatches},
		})
		if usable == (c.noUprobes && c.noPatches) || !strings.Contains(out.String(), c.want) {
			t.Errorf("%+v: %v and\n%s", c, usable, &out)
		}
	}
}

func TestSignalThatCancelsTooLateIsKept(t *testing.T) {
	signals := make(chan os.Signal, 8)
	cancelOnSignal(signals, func(cancel <-chan struct{}) {
		signals <- syscall.SIGUSR2 // asks for a dump, not for the end
		signals <- syscall.SIGTERM
		<-cancel
	})
	if len(signals) != 1 || <-signals != syscall.SIGTERM {
		t.Error("the recording would go on as if no signal had come")
	}
}
