package perfdata

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

// A note is stored in one or more records of type 65; see docs/format.md.
const (
	noteMagic      = "GOUPNOTE"
	noteCRCAt      = headerSize + len(noteMagic)
	noteHeaderSize = noteCRCAt + 16
	noteChunkSize  = 60 << 10
	maxNoteSize    = 128 << 20
	// minNoteRecord is the size of struct perf_record_header_event_type. perf 7.3 warns of each
	// record of this type that is smaller (perf_event__min_size).
	minNoteRecord = 80
)

type noteKind uint32

const (
	noteApplication noteKind = iota + 1
	noteEvent                // an event's index, attr, name and format
	noteIDs                  // an event's index and its ids
	noteFeature              // a feature's number and contents
	noteEnd                  // the last record of a pipe
	noteLossless             // the last record of a file that has no LOST record
	noteAttachment           // see package attachment
)

// noteRecords returns the records that hold a note.
func noteRecords(kind noteKind, note []byte) []byte { return paddedNote(kind, note, minNoteRecord) }

func paddedNote(kind noteKind, note []byte, minSize int) []byte {
	var b []byte
	all := make([]byte, 0, len(note)+(len(note)/noteChunkSize+1)*minNoteRecord) // a probe table can have many megabytes
	for at := 0; at == 0 || at < len(note); at += noteChunkSize {
		b = append(beginRecord(b, RecordNote, 0), noteMagic...)
		b = appendWords(b, pair(0, uint32(kind)), pair(uint32(len(note)), uint32(at)))
		b = wire.Pad(append(b, note[at:min(at+noteChunkSize, len(note))]...))
		b = append(b, make([]byte, max(minSize-len(b), 0))...)
		le.PutUint32(b[noteCRCAt:], crc32.ChecksumIEEE(b[noteCRCAt+4:]))
		all = append(all, sealRecord(b)...)
	}
	return all
}

func hasNoteMagic(record []byte) bool {
	return len(record) >= noteHeaderSize && string(record[headerSize:noteCRCAt]) == noteMagic
}

func kindOfNote(record []byte) noteKind { return noteKind(le.Uint32(record[noteCRCAt+4:])) }

func noteIntact(record []byte) bool {
	return le.Uint32(record[noteCRCAt:]) == crc32.ChecksumIEEE(record[noteCRCAt+4:])
}

// noteJoiner puts notes together from their records.
type noteJoiner struct {
	kind  noteKind
	size  uint32
	data  []byte
	open  bool // more records must follow
	skips bool // the rest of a broken note is being skipped
}

var errBrokenNote = errors.New("a note lacks some of its records and is left out")

// add takes an intact record and reports whether j.data is now a whole note. An error may concern
// the previous note.
func (j *noteJoiner) add(record []byte) (whole bool, err error) {
	c := wire.Cursor{Rest: record[noteCRCAt+4:]}
	kind, size, at := noteKind(c.U32()), c.U32(), c.U32()
	if at == 0 {
		if j.open {
			err = errBrokenNote
		}
		*j = noteJoiner{kind: kind, size: size, open: true}
	}
	chunk := c.Bytes(uint64(min(size-at, noteChunkSize)))
	if !j.open || c.Short || kind != j.kind || size != j.size || int(at) != len(j.data) || size > maxNoteSize {
		if !j.skips {
			err = errBrokenNote
		}
		*j = noteJoiner{skips: true}
		return false, err
	}
	if at == noteChunkSize {
		j.data = slices.Grow(j.data, int(size-at))
	}
	j.data = append(j.data, chunk...)
	j.open = len(j.data) < int(size)
	return !j.open, err
}

// eventNote returns the description that addNote reads.
func eventNote(e *Event) []byte {
	b := wire.AppendString(e.Attr.append(le.AppendUint32(nil, uint32(e.Index))), e.Name)
	if e.Format != nil {
		b = wire.AppendString(wire.AppendString(b, e.Format.System), e.Format.Text())
	}
	return b
}

func idsNote(e *Event) []byte {
	return appendWords(le.AppendUint32(nil, uint32(e.Index)), e.IDs...)
}

// addNote takes in a Writer's own note. A note has a checksum, so it takes precedence over the header.
func (c *catalog) addNote(kind noteKind, note []byte, offset int64) error {
	in := wire.Cursor{Rest: note}
	switch kind {
	case noteAttachment:
		if c.reserve(len(note) + costPerEvent) {
			c.attachments = append(c.attachments, note)
		}
	case noteFeature:
		c.addFeature(splitFeature(note), offset)
	case noteIDs:
		if e := c.numbered[in.U32()]; e != nil {
			c.addIDs(e, in.Rest)
		}
	case noteEvent:
		if !c.reserve(len(note)) {
			return nil
		}
		index, attr, name := in.U32(), decodeAttr(in.Bytes(attrSize)), in.String()
		if in.Short {
			return errShort
		}
		e := c.numbered[index]
		if e == nil {
			e = c.addEvent(attr)
			c.numbered[index] = e
		}
		c.setAttr(e, attr)
		e.Name = name
		if len(in.Rest) == 0 {
			return nil
		}
		system, text := in.String(), in.String()
		if e.Format != nil && e.Format.System == system && e.Format.Text() == text || !c.reserve(len(text)*costPerByte) {
			return nil
		}
		var err error
		e.Format, err = tracepoint.Parse(system, text)
		return err
	}
	return nil
}
