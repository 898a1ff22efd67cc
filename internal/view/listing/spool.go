package listing

import (
	"fmt"
	"os"
	"slices"

	"github.com/gouprobe/gouprobe/internal/view/output"
)

const spoolMemory = 8 << 20

// spool keeps several growing texts apart, in a scratch file once they outgrow its memory.
type spool struct {
	file     *os.File
	size     int64
	inMemory []*spooled
	held     int
}

// spooled is one text: its extents in the file, then its tail. Both are in pieces of about output.ChunkSize,
// so that the output's buffers stay small. A piece ends where an addition did, which keeps shorthand whole.
type spooled struct {
	extents []extent
	tail    [][]byte
}

type extent struct {
	offset int64
	size   int
}

func (s *spool) add(text *spooled, more []byte) (err error) {
	if len(more) == 0 {
		return nil
	}
	if text.tail == nil {
		s.inMemory = append(s.inMemory, text)
	}
	if last := len(text.tail) - 1; last >= 0 && len(text.tail[last]) < output.ChunkSize {
		text.tail[last] = append(text.tail[last], more...)
	} else {
		text.tail = append(text.tail, slices.Clone(more))
	}
	if s.held += len(more); s.held < spoolMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = output.TempFile(); err != nil {
			return err
		}
	}
	for _, t := range s.inMemory {
		for _, piece := range t.tail {
			if _, err := s.file.Write(piece); err != nil {
				return fmt.Errorf("keeping other threads' trees: %w; set TMPDIR to a folder with room, or use --tid", err)
			}
			t.extents = append(t.extents, extent{s.size, len(piece)})
			s.size += int64(len(piece))
		}
		t.tail = nil
	}
	s.inMemory, s.held = s.inMemory[:0], 0
	return nil
}

// replay hands the text to use, piece by piece. A piece is valid until use returns.
func (s *spool) replay(text *spooled, use func([]byte) error) error {
	var piece []byte
	for _, e := range text.extents {
		piece = slices.Grow(piece[:0], e.size)[:e.size]
		if _, err := s.file.ReadAt(piece, e.offset); err != nil {
			return err
		}
		if err := use(piece); err != nil {
			return err
		}
	}
	for _, piece := range text.tail {
		if err := use(piece); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
