package stream

import (
	"fmt"
	"io"
	"os"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/report"
)

// Source says what to read.
type Source struct {
	Path    string // "-" is the standard input
	Options report.Options
	Filter  Filter
	Reread  bool // the view opens Stream.Path itself, so a pipe must be copied
}

// Live reports whether the recording is a pipe, which may still be written to and can be read only once.
func (s Source) Live() bool {
	if s.Path == "-" {
		return true
	}
	info, err := os.Stat(s.Path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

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

// copyPipe returns a scratch file with all of a live recording.
func (s Source) copyPipe() (_ *os.File, err error) {
	pipe := os.Stdin
	if s.Path != "-" {
		if pipe, err = os.Open(s.Path); err != nil {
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

// Again opens the same events once more, without stacks and without warnings. It needs Source.Reread.
func (s *Stream) Again() (*Stream, error) {
	src := s.source
	src.Path, src.Options.NoStacks, src.Options.Warn, src.Options.Idle = s.Path, true, nil, nil
	return Open(src)
}
