package sink

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
)

// read returns the warnings in a recording, and how many samples it says are lost.
func read(t *testing.T, path string) (warnings []string, lost uint64) {
	t.Helper()
	r, err := perfdata.Open(path, perfdata.ReaderOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for rec, err := r.Next(); err == nil; rec, err = r.Next() {
		if lost += rec.Lost; rec.Type == perfdata.RecordNote {
			note, _ := probetab.Decode(rec.Note)
			warnings = append(warnings, note.Warning)
		}
	}
	return warnings, lost
}

func TestOldFileStaysUntilCreate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perf.data")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	var undo cleanup.Stack
	s := New(Options{Output: path, KeepLast: 1 << 20, Warn: func(string) {}}, &undo)
	s.Warn("early")
	undo.Run()
	if data, err := os.ReadFile(path); string(data) != "old" {
		t.Errorf("the file has %q: %v", data, err)
	}
}

func TestWarningsReachTheFileAndAdviceDoesNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perf.data")
	var told []string
	var undo cleanup.Stack
	s := New(Options{Output: path, Warn: func(text string) { told = append(told, text) }}, &undo)
	s.Warn("early")
	s.AddEvent(perfdata.Event{Name: "dummy", IDs: []uint64{1}, Attr: perfdata.Attr{Type: perfdata.TypeSoftware, Config: perfdata.ConfigDummy}})
	if err := s.Create(); err != nil {
		t.Fatal(err)
	}
	s.Advise("advice")
	s.Warn("late")
	s.LostAtEnd(0, 7)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	undo.Run() // closes it again
	stored, lost := read(t, path)
	if strings.Join(told, " ") != "early advice late" || strings.Join(stored, " ") != "early late" || lost != 7 || s.Counts().Lost != 7 {
		t.Errorf("told %q, stored %q, %d lost; %+v", told, stored, lost, s.Counts())
	}
}

func TestWriteErrorEndsTheSink(t *testing.T) {
	s := New(Options{Output: "/dev/full", Warn: func(string) {}}, new(cleanup.Stack))
	err := cmp.Or(s.Create(), s.Flush())
	select {
	case <-s.Done():
	default:
		t.Error("the sink is not done")
	}
	if !errors.Is(err, syscall.ENOSPC) || !s.Failed() || !errors.Is(s.Close(), syscall.ENOSPC) {
		t.Errorf("%v; failed: %v", err, s.Failed())
	}
}
