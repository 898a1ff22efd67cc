package perfdata

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
)

// maxRecordType leaves room for types that are not invented yet.
const maxRecordType = 255

// scanner walks over records in the order of the file. It expands compressed
// ones, feeds the catalog and steps over damage.
type scanner struct {
	*catalog
	syncWithConsumer func(func()) // see relay.syncWithConsumer
	outer            *stream
	inner            *stream // what compressed records hold; nil before the first
	expander         expander
	expanding        bool  // the current compressed record may hold more
	compressedAt     int64 // its offset
	notes            noteJoiner
	// unended is set in pipe mode until a Writer's closing note has been read.
	unended bool

	// The current record. For a note, bytes is the whole note.
	kind       RecordType
	bytes      []byte
	event      *Event
	time       uint64 // 0 if it has none
	offset     int64  // in the file; or that of the compressed record around it
	compressed bool   // it comes from within a compressed record
}

// next moves to the next record to deliver. It passes over those that only update the catalog.
func (s *scanner) next() bool {
	for s.err == nil {
		in := s.outer
		if s.compressed = s.expanding; s.compressed {
			in = s.inner
		}
		switch {
		case s.read(in):
			if s.kind < firstUserRecord || s.userRecord(in) {
				return true
			}
		case in.err != nil:
			s.err = fmt.Errorf("at offset %d: %w", s.outer.offset, in.err)
		case s.compressed:
			s.endPiece()
		default:
			s.end()
		}
	}
	return false
}

func (s *scanner) endPiece() {
	s.expanding = false
	if s.expander.err != nil {
		s.warnf("the compressed record at offset %d is damaged and left out: %v", s.compressedAt, s.expander.err)
		s.expander.err = nil
		s.inner.take(len(s.inner.rest))
	}
}

func (s *scanner) end() {
	if s.inner != nil && len(s.inner.rest) > 0 {
		s.warnf("the compressed record at offset %d ends within a record", s.compressedAt)
	}
	if s.notes.open {
		s.warnf("the file ends at offset %d, within a note", s.outer.offset)
	}
	if s.byWriter && s.unended {
		s.warnUnfinished(s.outer.offset)
	}
	if s.err = io.EOF; len(s.events) == 0 && (s.warnings > 0 || !s.byWriter) {
		s.err = fmt.Errorf("it is damaged or cut short: it describes no event before its end at offset %d", s.outer.offset)
	}
}

// plausible reports whether b starts like a record.
func plausible(b []byte) bool {
	t, size := recordType(b), recordSize(b)
	return t-1 < maxRecordType && size >= headerSize && (t >= firstUserRecord || size%8 == 0)
}

// read takes the next valid record. It reports false when in has no more for now.
func (s *scanner) read(in *stream) bool {
	for {
		s.offset = in.offset
		if s.compressed {
			s.offset = s.compressedAt
		}
		cut := !in.has(headerSize)
		if !cut && plausible(in.rest) {
			size := recordSize(in.rest)
			if cut = !in.has(size); !cut && s.check(in.rest[:size], false) {
				s.bytes = in.take(size)
				return true
			}
		}
		if len(in.rest) == 0 || in.err != nil || cut && s.compressed {
			return false
		}
		start := in.offset
		switch found := s.resync(in); {
		case s.compressed:
			s.warnf("damage in the compressed record at offset %d: skipped %d bytes", s.offset, in.offset-start)
		case found:
			s.warnf("damage at offset %d: skipped %d bytes to the next whole record", start, in.offset-start)
		default:
			s.warnf("the file is cut short or damaged at offset %d: its last %d bytes hold no whole record", start, in.offset-start)
		}
	}
}

// restOfRun takes the buffered samples that follow the current record in time
// order, and returns them and the last time. It is the fast path of next: it
// stops at anything unusual.
func (s *scanner) restOfRun() (samples []byte, last uint64) {
	in := s.outer
	if s.compressed {
		in = s.inner
	}
	rest, last := in.rest, s.time
	for {
		b, e := s.leadingSample(rest)
		if e == nil || len(b)%8 != 0 || e.extraBytes(b) != 0 {
			break
		}
		time := wordAt(b, e.layout.sample.time)
		if time < last || time == math.MaxUint64 {
			break
		}
		rest, last = rest[len(b):], time
	}
	return in.take(len(in.rest) - len(rest)), last
}

// resync skips to the next record that passes the strict check and is followed by a plausible header.
func (s *scanner) resync(in *stream) bool {
	for in.take(1); in.has(headerSize); in.take(1) {
		size := recordSize(in.rest)
		if plausible(in.rest) && in.has(size) && s.check(in.rest[:size], true) &&
			(!in.has(size+headerSize) || plausible(in.rest[size:])) {
			return true
		}
	}
	in.take(len(in.rest))
	return false
}

// check reports whether a record is valid, and stores its kind, event and time. The strict check,
// which is used after damage, also demands positive evidence such as a known id or a magic number.
func (s *scanner) check(b []byte, strict bool) bool {
	s.kind, s.event, s.time = recordType(b), nil, 0
	if s.kind >= firstUserRecord {
		return s.checkUser(b, strict)
	}
	e, known := s.eventOf(b)
	if e == nil {
		return false
	}
	s.event = e
	if s.kind == RecordSample {
		extra := e.extraBytes(b)
		if extra < 0 || extra > 0 && (s.byWriter || strict) && e.Attr.SampleType&^decodedFields == 0 {
			return false
		}
		s.time = wordAt(b, e.layout.sample.time)
		return !strict || known || s.idOffsets.inSample == 0 || len(s.byID) == 0
	}
	trailer := e.trailerOf(b)
	if trailer == nil {
		return false
	}
	s.time = wordAt(trailer, e.layout.trailer.time)
	return !strict || known && minSizes[s.kind] > 0
}

func (s *scanner) checkUser(b []byte, strict bool) bool {
	switch s.kind {
	case RecordNote:
		if hasNoteMagic(b) {
			return strict || noteIntact(b)
		}
		return !strict && !s.byWriter
	case RecordRound:
		return len(b) == headerSize && recordMisc(b) == 0
	case recordCompressed, recordCompressed2:
		piece, ok := compressedPiece(b)
		return ok && !s.compressed && (!strict || bytes.HasPrefix(piece, []byte(zstdMagic)))
	case recordTracingData:
		return !strict && (len(b) == 12 || len(b) == 16)
	case recordAuxtrace:
		return !strict && len(b) == 48
	}
	return !strict
}

func compressedPiece(b []byte) ([]byte, bool) {
	if recordType(b) == recordCompressed {
		return b[headerSize:], true
	}
	// The newer record is padded, so it gives the length.
	const start = headerSize + 8
	if len(b) < start || le.Uint64(b[headerSize:]) > uint64(len(b)-start) {
		return nil, false
	}
	return b[start:][:le.Uint64(b[headerSize:])], true
}

// userRecord handles one of perf's own records, and reports whether to deliver it.
func (s *scanner) userRecord(in *stream) (deliver bool) {
	body := s.bytes[headerSize:]
	var err error
	switch s.kind {
	case RecordNote, recordAttr, recordEventUpdate, recordFeature, recordBuildID, recordTracingData:
		s.syncWithConsumer(nil) // these change the catalog, which the Reader's user looks at
	}
	switch s.kind {
	case RecordNote:
		deliver, err = s.note()
	case recordAttr:
		err = s.addAttrRecord(body)
	case recordEventUpdate:
		s.updateEvent(body)
	case recordFeature:
		if !s.byWriter { // a Writer repeats it in a note, which has a checksum
			s.addFeature(splitFeature(body), s.offset)
		}
	case recordBuildID:
		if !s.byWriter {
			s.addFeature(feature{featBuildID, s.bytes}, s.offset)
		}
	case recordTracingData:
		err = s.tracingData(in, body)
	case recordAuxtrace: // hardware trace data follows it
		_, err = io.CopyN(io.Discard, in, int64(min(le.Uint64(body), math.MaxInt64)))
	case recordCompressed, recordCompressed2:
		if s.inner == nil {
			s.inner = newStream(&s.expander)
		}
		piece, _ := compressedPiece(s.bytes)
		s.expander.feed(piece, s.byWriter)
		s.expanding, s.compressedAt = true, s.offset
	case recordIDIndex:
	default:
		return true
	}
	if errors.Is(err, io.EOF) {
		err = errShort
	}
	if err != nil {
		s.warnf("damage in the record of type %d at offset %d: %v", s.kind, s.offset, err)
	}
	return deliver
}

func (s *scanner) note() (deliver bool, err error) {
	if !hasNoteMagic(s.bytes) {
		return false, nil // a tracepoint's name, from perf before 3.11
	}
	s.byWriter = s.byWriter || kindOfNote(s.bytes) != noteAttachment // perf's files can be given those too
	whole, err := s.notes.add(s.bytes)
	if !whole {
		return false, err
	}
	s.bytes, s.notes.data = s.notes.data, nil
	switch s.notes.kind {
	case noteApplication:
		return true, err
	case noteEnd:
		s.unended = false
	}
	return false, cmp.Or(err, s.addNote(s.notes.kind, s.bytes, s.offset))
}

// tracingData reads the formats that follow their record in a pipe.
func (s *scanner) tracingData(in *stream, body []byte) error {
	size := int64(le.Uint32(body))
	if s.byWriter && len(body) == 8 { // see Writer.tracingDataRecord
		size = cmp.Or(int64(le.Uint32(body[4:])), size)
	}
	if size > maxSectionSize {
		return fmt.Errorf("its size of %d bytes is over the limit", size)
	}
	var bundle bytes.Buffer
	if _, err := io.CopyN(&bundle, in, size); err != nil {
		return err
	}
	if len(s.awaitingFormat) > 0 || !s.byWriter {
		s.addFeature(feature{featTracingData, bundle.Bytes()}, s.offset)
	}
	return nil
}

func (s *scanner) close() {
	s.expander.close()
	if s.outer != nil {
		s.outer.mapping.close()
	}
}
