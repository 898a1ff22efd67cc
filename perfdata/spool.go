package perfdata

import (
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	spoolBlockSize = 256 << 10
	// These limits are numbers of blocks.
	spoolMemory       = 16 << 20 / spoolBlockSize
	maxSpool          = 2 << 30 / spoolBlockSize
	maxSpoolNoScratch = 128 << 20 / spoolBlockSize
)

// spool is a queue of bytes with random access. It keeps the records of a pipe or a compressed file
// until they are due: in memory, and if the rounds are too large for that, in a scratch file.
type spool struct {
	blocks []spoolBlock
	start  int64 // the offset of blocks[0]
	end    int64

	allocated int
	free      [][]byte
	file      *os.File
	fileErr   error
	fileSize  int64
	freeSlots []int64
}

type spoolBlock struct {
	data []byte // nil if the block is in the file
	slot int64
}

// scratchFile returns a file that only this process can reach.
func scratchFile() (*os.File, error) {
	f, err := os.CreateTemp("", "perfdata")
	if err != nil {
		return nil, fmt.Errorf("no scratch file (set TMPDIR): %w", err)
	}
	if err := os.Remove(f.Name()); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (s *spool) full() bool {
	return len(s.blocks) >= maxSpool || len(s.blocks) >= maxSpoolNoScratch && s.fileErr != nil
}

// add appends b and returns its offset.
func (s *spool) add(b []byte) int64 {
	at := s.end
	for len(b) > 0 {
		used := s.end % spoolBlockSize
		if used == 0 {
			s.grow()
		}
		n := copy(s.blocks[len(s.blocks)-1].data[used:], b)
		b, s.end = b[n:], s.end+int64(n)
	}
	return at
}

func (s *spool) grow() {
	if len(s.free) == 0 && s.allocated >= spoolMemory && s.fileErr == nil {
		s.fileErr = s.spill(&s.blocks[len(s.blocks)-1])
	}
	if len(s.free) == 0 {
		s.free = append(s.free, make([]byte, spoolBlockSize))
		s.allocated++
	}
	last := len(s.free) - 1
	s.blocks, s.free = append(s.blocks, spoolBlock{data: s.free[last]}), s.free[:last]
}

func (s *spool) spill(b *spoolBlock) (err error) {
	if s.file == nil {
		if s.file, err = scratchFile(); err != nil {
			return err
		}
	}
	if last := len(s.freeSlots) - 1; last >= 0 {
		b.slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
	} else {
		b.slot = s.fileSize
		s.fileSize += spoolBlockSize
	}
	if _, err := s.file.WriteAt(b.data, b.slot); err != nil {
		return err
	}
	s.free, b.data = append(s.free, b.data), nil
	return nil
}

// ReadAt reads bytes that were added and not yet released.
func (s *spool) ReadAt(p []byte, at int64) (int, error) {
	if at < s.start || at+int64(len(p)) > s.end {
		return 0, io.EOF
	}
	for done := 0; done < len(p); {
		b, within := s.blocks[(at-s.start)/spoolBlockSize], at%spoolBlockSize
		part := p[done:min(len(p), done+int(spoolBlockSize-within))]
		if b.data != nil {
			copy(part, b.data[within:])
		} else if _, err := s.file.ReadAt(part, b.slot+within); err != nil {
			return done, err
		}
		done, at = done+len(part), at+int64(len(part))
	}
	return len(p), nil
}

// release gives up the bytes before an offset.
func (s *spool) release(offset int64) {
	n := (offset - s.start) / spoolBlockSize
	for _, b := range s.blocks[:n] {
		if b.data != nil {
			s.free = append(s.free, b.data)
		} else {
			s.freeSlots = append(s.freeSlots, b.slot)
		}
	}
	s.blocks, s.start = slices.Delete(s.blocks, 0, int(n)), s.start+n*spoolBlockSize
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
	}
	*s = spool{}
}
