package perfdata

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/gouprobe/gouprobe/perfdata/internal/bundle"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

const (
	writeBufferSize = 1 << 20
	// minDirectWrite is the size from which copying costs more than a system call.
	minDirectWrite = 32 << 10
	maxNameSize    = 32 << 10
)

// WriterOptions configures a Writer.
type WriterOptions struct {
	// Info is stored at the start of the recording. Fields that are zero are left out.
	Info Info
	// Compress stores records with zstd.
	Compress bool
}

// Writer writes a recording. It is not safe for concurrent use. It buffers
// records, and keeps none of the slices that it is given.
//
// After a failed write no more is accepted, and Close makes a readable file of the records that fit.
// An error for an invalid argument leaves the Writer usable. After Close, the error is [fs.ErrClosed].
type Writer struct {
	out  io.Writer
	file io.WriterAt // nil in pipe mode
	size int64       // up to the end of the last whole record in out
	err  error

	buffer     []byte // whole records
	compressor *compressor
	compressed []byte
	scratch    []byte
	// rounds counts the round markers since the last record.
	rounds   int
	closed   bool
	lossless bool

	features []feature
	buildIDs []byte
	events   []*Event
	byID     map[uint64]*Event
	// unannounced holds the events that a pipe has yet to declare to perf.
	unannounced map[*Event]bool
	bundled     int // bytes of tracing data announced
}

// NewWriter starts a recording in file mode, in an empty file. Stock perf reads
// it only after Close; a Reader also reads what has been flushed.
func NewWriter(f io.WriterAt, o WriterOptions) (*Writer, error) {
	return newWriter(&Writer{out: io.NewOffsetWriter(f, 0), file: f}, newFileHeader(0).bytes(), o)
}

// NewPipeWriter starts a recording in pipe mode, which needs no seeking.
func NewPipeWriter(out io.Writer, o WriterOptions) (*Writer, error) {
	return newWriter(&Writer{out: out}, appendWords([]byte(fileMagic), pipeHeaderSize), o)
}

func newWriter(w *Writer, start []byte, o WriterOptions) (*Writer, error) {
	w.byID, w.unannounced, w.features = map[uint64]*Event{}, map[*Event]bool{}, o.Info.features()
	if o.Compress {
		var err error
		if w.compressor, err = newCompressor(); err != nil {
			return nil, err
		}
		w.features = append(w.features, compressedFeature())
	}
	for _, f := range w.features {
		start = append(start, noteRecords(noteFeature, f.tagged())...)
		if w.file == nil {
			start = append(start, featureRecord(f)...)
		}
	}
	if _, err := w.out.Write(start); err != nil {
		return nil, err
	}
	w.size = int64(len(start))
	return w, nil
}

// AddEvent declares an event with all its ids, at any time before its first
// record, and returns the Index that a Reader will give it. Events that differ
// in SampleType need SampleIdentifier. The Writer keeps e.Format, which must not
// change before Close.
//
// For a pipe that perf 7.3 is to read, add all tracepoints before the first record of any of them.
func (w *Writer) AddEvent(e Event) (int, error) {
	ids := e.IDs
	e.Index, e.IDs, e.layout = len(w.events), nil, newLayout(&e.Attr)
	e.Name = cmp.Or(e.Name, e.defaultName())
	if err := cmp.Or(w.err, w.checkEvent(&e), w.checkIDs(e.Name, ids)); err != nil {
		return 0, err
	}
	for _, id := range ids {
		if w.byID[id] == nil {
			w.byID[id], e.IDs = &e, append(e.IDs, id)
		}
	}
	w.events = append(w.events, &e)
	if w.file == nil {
		w.unannounced[&e] = true
	}
	notes := noteRecords(noteEvent, eventNote(&e))
	if len(e.IDs) > 0 {
		notes = append(notes, noteRecords(noteIDs, idsNote(&e))...)
	}
	return e.Index, w.put(notes)
}

// checkEvent rejects an event that would make perf reject the file.
func (w *Writer) checkEvent(e *Event) error {
	switch {
	case len(e.Name) > maxNameSize:
		return fmt.Errorf("the name of event %.64q is over %d bytes long", e.Name, maxNameSize)
	case e.Attr.Type == TypeTracepoint && (e.Format == nil || e.Format.ID != e.Attr.Config):
		return fmt.Errorf("tracepoint %q needs a format with ID %d", e.Name, e.Attr.Config)
	case len(w.events) == 0:
		return nil
	}
	first := w.events[0]
	if e.layout.sample.id == 0 || e.layout.idOffsets() != first.layout.idOffsets() {
		return fmt.Errorf("the records of %q and %q could not be told apart: give both SampleIdentifier, "+
			"and both or neither FlagSampleIDAll", first.Name, e.Name)
	}
	return nil
}

func (w *Writer) checkIDs(name string, ids []uint64) error {
	for _, id := range ids {
		if other := w.byID[id]; other != nil {
			return fmt.Errorf("id %d of event %q already belongs to %q", id, name, other.Name)
		}
	}
	return nil
}

// AddBuildID stores the build id, in hex, of a mapped file. Like the kernel (BUILD_ID_SIZE_MAX), it
// keeps at most 20 bytes.
func (w *Writer) AddBuildID(path, id string) error {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) == 0 || len(path) > maxNameSize {
		return fmt.Errorf("cannot store build id %.64q for %.256q", id, path)
	}
	record := buildIDRecord(path, raw)
	if err := w.put(noteRecords(noteFeature, feature{featBuildID, record}.tagged())); err != nil {
		return err
	}
	if w.file == nil {
		return w.put(record)
	}
	w.buildIDs = append(w.buildIDs, record...)
	return nil
}

// WriteNote stores a blob of up to 128 MiB that perf ignores. A Reader delivers the blob before all
// records that follow it, and leaves out a damaged one.
func (w *Writer) WriteNote(note []byte) error {
	if len(note) > maxNoteSize {
		return fmt.Errorf("a note of %d bytes is over the limit of %d MiB", len(note), maxNoteSize>>20)
	}
	return w.put(noteRecords(noteApplication, note))
}

// WriteRaw writes records as they are, such as the two parts of a ring that
// has wrapped. The parts together must be whole records of events that have been
// added; the Writer does not check that.
func (w *Writer) WriteRaw(parts ...[]byte) error {
	if len(w.unannounced) > 0 {
		if err := w.announceFor(parts); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(parts, func(p []byte) bool { return len(p) > 0 }) {
		w.rounds = 0
	}
	return w.put(parts...)
}

func (w *Writer) put(parts ...[]byte) error {
	size := 0
	for _, p := range parts {
		size += len(p)
	}
	switch {
	case w.err != nil:
		return w.err
	case w.compressor != nil && size >= minDirectWrite:
		return w.putCompressed(parts)
	case size >= minDirectWrite:
		return cmp.Or(w.Flush(), w.write(parts...))
	}
	for _, p := range parts {
		w.buffer = append(w.buffer, p...)
	}
	if len(w.buffer) >= writeBufferSize {
		return w.Flush()
	}
	return nil
}

// putCompressed compresses a ring's worth of records through a buffer of bounded size.
func (w *Writer) putCompressed(parts [][]byte) error {
	for _, p := range parts {
		for piece := range slices.Chunk(p, writeBufferSize) {
			if w.buffer = append(w.buffer, piece...); len(w.buffer) < writeBufferSize {
				continue
			}
			n := wholeRecords(w.buffer)
			w.compressed = w.compressor.compress(w.compressed[:0], w.buffer[:n])
			w.buffer = slices.Delete(w.buffer, 0, n)
			if err := w.write(w.compressed); err != nil {
				return err
			}
		}
	}
	return nil
}

// FinishRound ends a pass over all rings, and flushes. By calling it, the caller promises that no
// record written after the next FinishRound is older than any record written before this one. Call
// it also after a pass that found nothing, so that a live reader can deliver the last records.
func (w *Writer) FinishRound() error {
	if w.rounds++; w.rounds > 2 {
		return w.Flush()
	}
	return w.flush(sealRecord(beginRecord(w.scratch, RecordRound, 0)))
}

// Size returns the bytes in the recording so far. With compression it leaves out what is not flushed.
func (w *Writer) Size() int64 {
	if w.compressor != nil {
		return w.size
	}
	return w.size + int64(len(w.buffer))
}

// Flush hands all records to the file, where they outlive this process.
func (w *Writer) Flush() error { return w.flush(nil) }

// flush writes the buffer, and after it records that must not be compressed.
func (w *Writer) flush(plain []byte) error {
	b := &w.buffer
	if w.compressor != nil {
		n := wholeRecords(w.buffer)
		if n < len(w.buffer) && w.err == nil {
			w.err = errors.New("the bytes given to WriteRaw were not whole records")
		}
		w.compressed, b = w.compressor.compress(w.compressed[:0], w.buffer[:n]), &w.compressed
	}
	*b = append(*b, plain...)
	err := w.write(*b)
	w.buffer = w.buffer[:0]
	return err
}

// write hands whole records to the file.
func (w *Writer) write(parts ...[]byte) error {
	if w.err != nil {
		return w.err
	}
	written := 0
	for _, p := range parts {
		if len(p) == 0 {
			continue
		}
		n, err := w.out.Write(p)
		written += n
		if w.err = err; err != nil {
			break
		}
	}
	if w.err != nil && w.file != nil {
		// The disk may be full. Of the bytes that were written, keep only as many whole records as
		// leave room for the trailer.
		room := len(w.trailer(newFileHeader(0)))
		written = wholeRecords(bytes.Join(parts, nil)[:max(written-room, 0)])
	}
	w.size += int64(written)
	return w.err
}

func (w *Writer) trailer(h *fileHeader) []byte {
	features := append(slices.Clone(w.features), eventDescFeature(w.events))
	if formats := formatsOf(w.events); len(formats) > 0 {
		features = append(features, feature{featTracingData, bundle.Encode(formats)})
	}
	if len(w.buildIDs) > 0 {
		features = append(features, feature{featBuildID, w.buildIDs})
	}
	return h.trailer(features, w.events)
}

func formatsOf(events []*Event) (formats []*tracepoint.Format) {
	for _, e := range events {
		if e.Format != nil {
			formats = append(formats, e.Format)
		}
	}
	return formats
}

// MarkLossless promises that the recording has no LOST record and will get
// none. In file mode, Close stores that where [Reader.Lossless] finds it at once.
func (w *Writer) MarkLossless() { w.lossless = true }

// Close completes the recording and returns the first error of any write. It
// does not close the file.
func (w *Writer) Close() error {
	if w.closed {
		return w.err
	}
	var err error
	if w.file != nil {
		var last []byte
		if w.lossless {
			last = noteRecords(noteLossless, nil)
		}
		err = cmp.Or(w.flush(last), w.finishFile())
	} else {
		err = cmp.Or(w.announce(w.bundled == 0), w.put(noteRecords(noteEnd, nil)), w.Flush())
	}
	w.closed, w.err = true, cmp.Or(err, fs.ErrClosed)
	return err
}

// finishFile writes the header last, so that at any moment the file is either
// finished or marked as unfinished.
func (w *Writer) finishFile() error {
	h := newFileHeader(w.size - fileHeaderSize)
	trailer := w.trailer(h)
	_, err := w.file.WriteAt(trailer, w.size)
	if err == nil {
		w.size += int64(len(trailer))
		_, err = w.file.WriteAt(h.bytes(), 0)
	}
	if f, ok := w.file.(interface{ Truncate(int64) error }); ok && cmp.Or(w.err, err) != nil {
		_ = f.Truncate(w.size) // a Reader copes with the remains of a failed write, too
	}
	return err
}
