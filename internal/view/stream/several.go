package stream

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/report"
)

// A stream of several recordings has all events of the first, then all of the second, and so on. No call is open
// between two, and a function is the same report.Func in all. So a view sums them up as it does one, and its
// percentiles are those of all calls together.

// Recording is one of a stream's recordings. Its exported members are the JSON of tables.
type Recording struct {
	Path string `json:"path"` // as the user gave it
	Host string `json:"host"` // known from its first event on
	// These are known at its end.
	Lost    uint64 `json:"lost"`
	Dropped uint64 `json:"dropped_returns"`

	engine    string
	command   []string
	hasOffCPU bool
}

// firstEvent tells a recording from all but its copies.
type firstEvent struct {
	host string
	time uint64
	tid  int
}

// merger is the state that only a stream of several recordings has.
type merger struct {
	funcs      sharedFuncs
	objects    map[string]string // the first path of each objectName
	firstPaths map[string]string // the same, by any path
	starts     map[firstEvent]*Recording
	warnings   map[string]int // how many recordings have had each
	repeated   []string       // those that have been held back
}

func newMerger() *merger {
	return &merger{
		funcs: sharedFuncs{byIdentity: map[funcIdentity]*report.Func{}}, objects: map[string]string{}, firstPaths: map[string]string{},
		starts: map[firstEvent]*Recording{}, warnings: map[string]int{},
	}
}

// distinctPaths returns the recordings to read, each file once.
func (s Source) distinctPaths() ([]string, error) {
	switch f := &s.Filter; {
	case len(s.More) == 0:
		return []string{s.Path}, nil
	case !s.Merges:
		return nil, fmt.Errorf("this reads one recording, and -i names %d; report, pprof and the export formats flamegraph and folded take several", 1+len(s.More))
	case len(f.PIDs)+len(f.TIDs) > 0:
		return nil, errors.New("--pid and --tid take one recording, since an id means another process in each; choose by name with --comm")
	case f.Time.absolute():
		return nil, errors.New("--time in seconds takes one recording, since each has its own clock; a span such as 10ms,2s counts from the start of each")
	}
	var paths []string
	var files []os.FileInfo
	for _, path := range s.Paths() {
		file, err := os.Stat(path)
		if path == "-" {
			file, err = os.Stdin.Stat()
		}
		if err != nil {
			return nil, explainOpen(path, err)
		}
		if !slices.ContainsFunc(files, func(f os.FileInfo) bool { return os.SameFile(f, file) }) {
			paths, files = append(paths, path), append(files, file)
		} else if s.Options.Warn != nil {
			s.Options.Warn(names.Escape(path) + " is a file that has been named already, and counts once")
		}
	}
	return paths, nil
}

// Recordings returns all that the stream reads, in order.
func (s *Stream) Recordings() []*Recording { return s.recordings }

// Several reports whether the stream reads more than one recording.
func (s *Stream) Several() bool { return s.merger != nil }

// openRecording makes the recording with an index the present one.
func (s *Stream) openRecording(index int) error {
	r, options := s.recordings[index], s.options
	if s.Several() {
		options.Warn = func(text string) { s.warnOf(r, text) }
		s.merger.funcs.byIndex = nil
	}
	reader, err := report.Open(s.source.readPath(r.Path), options)
	if err != nil {
		return explainOpen(r.Path, err)
	}
	if s.reader != nil {
		_ = s.reader.Close()
	}
	s.reader, s.index, s.started, s.Start = reader, index, false, 0
	s.decoder = decode.OfReader(reader)
	s.decoder.Needs = decode.Needs{FewValues: s.source.Needs.FewValues, HitByHit: s.source.HitByHit}
	s.own.stacks, s.own.locations = nil, nil // they would keep the last recording in memory
	clear(s.underLocations)
	s.setStart(0)
	return nil
}

// begin is told of a recording's events until one has a time.
func (s *Stream) begin(e *report.Event) error {
	r := s.refresh()
	if e.Time == 0 {
		return nil
	}
	s.started, s.Start = true, e.Time
	s.setStart(e.Time)
	s.stateNeeds()
	if m := s.merger; m != nil {
		key := firstEvent{r.Host, e.Time, e.TID}
		if other := m.starts[key]; other != nil {
			return fmt.Errorf("%q and %q begin with the same event, so one is a copy or an archive of the other and its calls would count twice; "+
				"leave one out", other.Path, r.Path)
		}
		m.starts[key] = r
	}
	return nil
}

// refresh brings the present recording's description up to date, and returns it.
func (s *Stream) refresh() *Recording {
	r, from := s.recordings[s.index], s.reader
	r.Host, r.Lost, r.Dropped = from.Host(), from.Lost(), from.Dropped()
	r.engine, r.command, r.hasOffCPU = from.Engine(), from.Command(), from.HasOffCPU()
	return r
}

// soFar returns the recordings that have been opened, up to date.
func (s *Stream) soFar() []*Recording {
	s.refresh()
	return s.recordings[:s.index+1]
}

// endRecording goes on to the next recording, and reports whether there is one.
func (s *Stream) endRecording() (more bool, err error) {
	r := s.refresh()
	s.noteSkippedFuncs()
	if s.samples += s.reader.Samples(); s.reader.Samples() == 0 {
		s.warnOf(r, "the recording has no samples")
	}
	s.lackedOffCPU = s.lackedOffCPU || !r.hasOffCPU
	if s.Ended != nil {
		s.Ended()
	}
	if s.index+1 == len(s.recordings) {
		return false, nil
	}
	return true, s.openRecording(s.index + 1)
}

// about makes a sentence say which recording it is about, where there are several.
func (s *Stream) about(r *Recording, text string) string {
	if s.Several() {
		return "in " + names.Escape(r.Path) + ", " + text
	}
	return text
}

// warnOf passes on a warning about one recording, unless some others have had it already.
func (s *Stream) warnOf(r *Recording, text string) {
	if m := s.merger; m != nil {
		if m.warnings[text]++; m.warnings[text] == maxRepeats+1 {
			m.repeated = append(m.repeated, text)
		}
		if m.warnings[text] > maxRepeats {
			return
		}
	}
	s.Warn(s.about(r, text))
}

const maxRepeats = 3

// warnOfMerging is called at the end of the last of several recordings.
func (s *Stream) warnOfMerging() {
	for _, text := range s.merger.repeated {
		s.Warn(fmt.Sprintf("in %d more of the recordings, %s", s.merger.warnings[text]-maxRepeats, text))
	}
	find := func(test func(*Recording) bool) string {
		if i := slices.IndexFunc(s.recordings, test); i >= 0 {
			return names.Escape(s.recordings[i].Path)
		}
		return ""
	}
	with, without := find(func(r *Recording) bool { return r.hasOffCPU }), find(func(r *Recording) bool { return !r.hasOffCPU })
	if with != "" && without != "" {
		s.Warn(fmt.Sprintf("the time off the CPU is left out, since %s was recorded with --off-cpu and %s without", with, without))
	}
	patched := find(func(r *Recording) bool { return r.engine == probetab.EnginePatch })
	probed := find(func(r *Recording) bool { return r.engine != probetab.EnginePatch && r.engine != "" })
	if patched != "" && probed != "" {
		s.Warn(fmt.Sprintf("%s was recorded with patches and %s with uprobes, which add far more to each call; the durations are a mix of both", patched, probed))
	}
}
