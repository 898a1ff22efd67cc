package perfdata

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/gouprobe/gouprobe/internal/schema/stackdelta"
)

// ReaderOptions configures a Reader. The zero value is ready for use.
//
// The functions run within Open, NewReader or Next, on the goroutine that called
// it. They must not call Next or Close.
type ReaderOptions struct {
	// FileOrder delivers records as they are stored, not by time.
	FileOrder bool
	// Skim leaves the Sample and the Bytes of each sample empty. That is faster,
	// for a pass that needs only to know who took samples and when.
	Skim bool
	// Warn is told of damage and of a missing end, in a sentence for the user.
	// Neither is an error: the Reader carries on with the whole records that it can find.
	Warn func(string)
	// Idle is called before each read from an input that cannot seek, which may block.
	Idle func()
}

// Reader reads a recording in file or pipe mode, in bounded memory. It is not
// safe for concurrent use, and it must be closed: a goroutine reads ahead of Next.
//
// Records come in time order, and those of equal time in file order. Records without a time, such
// as notes, come as soon as they are read. Such a record comes before all that follow it in the
// file, and may come before some that precede it.
//
// The results of Events, Info and BuildIDs, and each Event, belong to the Reader
// and must not be changed. Next may add to them; Close leaves them as they are.
type Reader struct {
	name     string
	owned    []*os.File
	lossless bool

	catalog *catalog
	sorter  *sorter
	relay   *relay

	images   []stackdelta.Image // by CPU
	deferred chainJoiner

	records []Record // the current batch
	next    int      // the first of them not yet returned
	err     error    // to return after them
}

// Open opens a recording; "-" is standard input.
func Open(path string, o ReaderOptions) (*Reader, error) {
	if path == "-" {
		return newReader(&Reader{name: "standard input"}, os.Stdin, o)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return newReader(&Reader{name: path, owned: []*os.File{f}}, f, o)
}

// NewReader reads a recording from the present position of in.
//
// If in is an [io.Seeker] and an [io.ReaderAt], as a regular file is, it may be
// read from another goroutine at any time until Close. Any other input is read
// only while NewReader or Next runs, and if it is in file mode, NewReader copies
// all of it to a scratch file.
func NewReader(in io.Reader, o ReaderOptions) (*Reader, error) {
	return newReader(&Reader{name: "the recording"}, in, o)
}

func newReader(r *Reader, in io.Reader, o ReaderOptions) (*Reader, error) {
	r.relay = newRelay()
	r.catalog = newCatalog(func(text string) {
		if o.Warn != nil {
			r.sorter.syncWithConsumer(func() { o.Warn(text) })
		}
	})
	r.sorter = newSorter(r.catalog, r.relay, o)
	r.deferred = chainJoiner{off: o.FileOrder || o.Skim, limit: maxHeld, warn: o.Warn}
	if err := r.start(in, o.Idle); err != nil {
		_ = r.Close()
		return nil, r.wrap(err)
	}
	return r, nil
}

func (r *Reader) wrap(err error) error { return fmt.Errorf("cannot read %s: %w", r.name, err) }

// seekable returns the rest of in if it allows random access, and otherwise nil.
func seekable(in io.Reader) (*io.SectionReader, error) {
	if f, ok := in.(*os.File); ok {
		switch stat, err := f.Stat(); {
		case err != nil:
			return nil, err
		case stat.IsDir():
			return nil, errDirectory
		case !stat.Mode().IsRegular():
			return nil, nil
		}
	}
	f, ok := in.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil, nil
	}
	start, startErr := f.Seek(0, io.SeekCurrent)
	end, endErr := f.Seek(0, io.SeekEnd)
	return io.NewSectionReader(f, start, end-start), cmp.Or(startErr, endErr)
}

// start reads the header, and gives the sorter the records that follow it.
func (r *Reader) start(in io.Reader, idle func()) error {
	file, err := seekable(in)
	if err != nil {
		return err
	}
	var input io.Reader
	if file != nil {
		input, r.sorter.file = file, file
	} else {
		input = readerFunc(func(p []byte) (int, error) {
			r.sorter.syncWithConsumer(idle)
			return in.Read(p)
		})
	}
	s := newStream(input)
	s.has(pipeHeaderSize)
	if err := cmp.Or(s.err, checkMagic(s.rest)); err != nil {
		return err
	}
	if le.Uint64(s.rest[len(fileMagic):]) == pipeHeaderSize {
		s.take(pipeHeaderSize)
		r.sorter.scanner.outer, r.sorter.scanner.unended = s, true
		return nil
	}

	if file == nil {
		if file, err = r.copyToScratch(s); err != nil {
			return err
		}
	}
	start, end, err := r.catalog.readHeader(file)
	s.resetTo(file, start, end, newMapping(file, r.catalog.events))
	r.sorter.file, r.sorter.scanner.outer = file, s
	r.lossless = endsLossless(file, end)
	return err
}

// endsLossless reports whether the last record before end is the note that Writer.MarkLossless adds.
func endsLossless(file io.ReaderAt, end int64) bool {
	last := make([]byte, minNoteRecord)
	_, _ = file.ReadAt(last, end-int64(len(last))) // a failed read leaves zeros, which do not match
	return bytes.Equal(last, noteRecords(noteLossless, nil)) ||
		bytes.HasSuffix(last, paddedNote(noteLossless, nil, 0)) // as earlier releases wrote it
}

func (r *Reader) copyToScratch(in io.Reader) (*io.SectionReader, error) {
	f, err := scratchFile()
	if err != nil {
		return nil, err
	}
	r.owned = append(r.owned, f)
	size, err := io.Copy(f, in)
	return io.NewSectionReader(f, 0, size), err
}

// Next returns the next record, which is valid until the next call of Next or
// Close. At the end it returns [io.EOF], and after Close [fs.ErrClosed]. Any error is final.
func (r *Reader) Next() (*Record, error) {
	if r.deferred.active {
		return r.deferred.next(r.nextStored)
	}
	record, err := r.nextStored()
	if err != nil || !r.deferred.startsAt(record) {
		return record, err
	}
	return r.deferred.next(r.nextStored)
}

// nextStored is Next without the joining of deferred chains.
func (r *Reader) nextStored() (*Record, error) {
	for r.next == len(r.records) {
		if r.err != nil {
			return nil, r.err
		}
		r.next = 0
		if r.records, r.err = r.relay.take(r.sorter.run); r.err != nil && !errors.Is(r.err, io.EOF) {
			r.err = r.wrap(r.err)
		}
	}
	record := &r.records[r.next]
	r.next++
	if step := stackdelta.StepOf(record.Misc); step != 0 && record.Type == RecordSample {
		r.restoreStack(record, step)
	}
	return record, nil
}

// restoreStack adds what the recorder left out of a sample's stack because it had not changed.
func (r *Reader) restoreStack(record *Record, step stackdelta.Step) {
	s := &record.Sample
	sp, ok := s.Regs.Get(RegSP)
	if !ok || record.CPU >= stackdelta.MaxCPUs {
		return
	}
	for int(record.CPU) >= len(r.images) {
		r.images = append(r.images, stackdelta.Image{})
	}
	stored := stackdelta.Copy{TID: record.TID, SP: sp, Bytes: s.Stack, Asked: int(record.Event.Attr.SampleStackUser)}
	s.Stack = r.images[record.CPU].Restore(stored, step)
}

// Events returns the events known so far, by Index. The events of a finished file are known at
// once. Otherwise an event is known before its first record is delivered.
func (r *Reader) Events() []*Event { return r.catalog.events }

// Info returns what is known so far about the recording.
func (r *Reader) Info() Info { return r.catalog.info }

// Lossless reports whether the recording is known to have no LOST record, by [Writer.MarkLossless].
// If it is false, the recording may or may not have one.
func (r *Reader) Lossless() bool { return r.lossless }

// BuildIDs returns the build ids known so far, in hex, by path. perf keeps at
// most 20 bytes of each. Mappings may bring their own.
func (r *Reader) BuildIDs() map[string]string { return r.catalog.buildIDs }

// Close releases the Reader, and the file if Open opened it.
func (r *Reader) Close() error {
	r.relay.stop()
	r.sorter.close()
	var err error
	for _, f := range r.owned {
		err = cmp.Or(err, f.Close())
	}
	r.deferred = chainJoiner{}
	r.owned, r.records, r.next, r.err = nil, nil, 0, r.wrap(fs.ErrClosed)
	return err
}
