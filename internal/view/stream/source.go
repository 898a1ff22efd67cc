package stream

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/report"
)

// Source says what to read.
type Source struct {
	Path    string   // "-" is the standard input
	More    []string // further recordings, which only a view that sets Merges can read
	Options report.Options
	Filter  Filter
	Reread  bool // the view opens Stream.Path itself, so a pipe must be copied
	Merges  bool // the view sums calls up, and needs neither one clock nor one set of processes
	Needs   Needs
	// HitByHit makes the reader take no short cut, so that tests can compare the two ways.
	HitByHit bool

	copies map[string]string // where each pipe has been copied to
}

// Paths returns all recordings.
func (s Source) Paths() []string { return slices.Concat([]string{s.Path}, s.More) }

// Live reports whether a recording is a pipe, which may still be written to and can be read only once.
func (s Source) Live() bool { return slices.ContainsFunc(s.Paths(), isPipe) }

func isPipe(path string) bool {
	if path == "-" {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func (s Source) readPath(path string) string { return cmp.Or(s.copies[path], path) }

// EarlyFuncs returns the functions in as much of a recording as can be read
// while a user waits for a shell's completion.
func (s Source) EarlyFuncs() []string {
	const maxEvents = 500_000
	if s.Live() {
		return nil
	}
	r, err := report.Open(s.Path, report.Options{NoStacks: true, NoDemangle: s.Options.NoDemangle})
	if err != nil {
		return nil
	}
	defer func() { _ = r.Close() }()
	var list []string
	seen := map[*report.Func]bool{nil: true}
	for range maxEvents {
		e, err := r.Next()
		if err != nil {
			break
		}
		if !seen[e.Func] {
			seen[e.Func] = true
			list = append(list, names.Escape(e.Func.Name))
		}
	}
	return list
}

// copyPipes makes each recording one that can be read again.
func (s *Stream) copyPipes() error {
	for _, r := range s.recordings {
		if !isPipe(r.Path) || s.source.copies[r.Path] != "" {
			continue
		}
		if s.source.copies == nil {
			s.Warn("this needs two passes, so nothing is shown before the input ends")
			s.source.copies = map[string]string{}
		}
		f, err := copyPipe(r.Path)
		if err != nil {
			return err
		}
		s.spools, s.source.copies[r.Path] = append(s.spools, f), fmt.Sprintf("/proc/self/fd/%d", f.Fd())
	}
	return nil
}

// copyPipe returns a scratch file with all of a live recording.
func copyPipe(path string) (_ *os.File, err error) {
	pipe := os.Stdin
	if path != "-" {
		if pipe, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { _ = pipe.Close() }()
	}
	f, err := output.TempFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(f, pipe); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("copying the input: %w", err)
	}
	return f, nil
}

// Source returns what reads the same events once more, until the stream is closed. It needs Source.Reread.
func (s *Stream) Source() Source { return s.source }

// Again opens [Stream.Source], without stacks and without warnings.
func (s *Stream) Again() (*Stream, error) {
	src := s.source
	src.Options.NoStacks, src.Options.Warn, src.Options.Idle = true, nil, nil
	return Open(src)
}
