package perfdata

import (
	"errors"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// mappingSize is enough for any record. It is small because mapped pages count as the process's memory.
	mappingSize = 1 << 20
	// bulkyStack is the size of stack copy from which mapping the file is faster than reading it.
	bulkyStack = 4 << 10
)

// mapping is a memory-mapped window that moves over a file whose samples are mostly stack. The
// scanner needs a few words of each sample, and a read would copy a thousand.
//
// Touching its bytes faults if the file has been truncated. So they are used only under catchFault,
// and never handed to a Reader's user.
type mapping struct {
	file   *os.File
	base   int64 // where the recording starts in file
	window []byte
}

// newMapping returns nil if the recording is not in a file, or is faster to read.
func newMapping(recording *io.SectionReader, events []*Event) *mapping {
	outer, base, _ := recording.Outer()
	f, ok := outer.(*os.File)
	if !ok || !slices.ContainsFunc(events, func(e *Event) bool { return e.Attr.SampleStackUser >= bulkyStack }) {
		return nil
	}
	return &mapping{file: f, base: base}
}

// move replaces the window by one that begins at start, and returns its bytes. They may stop before end.
func (m *mapping) move(start, end int64) ([]byte, error) {
	m.close()
	skip := (m.base + start) % int64(os.Getpagesize())
	size := min(skip+end-start, mappingSize)
	var err error
	if m.window, err = unix.Mmap(int(m.file.Fd()), m.base+start-skip, int(size), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	return m.window[skip:], nil
}

func (m *mapping) close() {
	if m != nil && m.window != nil {
		_ = unix.Munmap(m.window) // cannot fail: Mmap returned it
		m.window = nil
	}
}

var errMappingFault = errors.New("it was cut short while it was being read, or its disk failed")

// catchFault runs f, and turns a fault on a mapping's bytes into an error.
func catchFault(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover(); fault.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errMappingFault
		default:
			panic(fault)
		}
	}()
	return f()
}
