package perfdata

import (
	"encoding/hex"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// minSizes holds the minimum size, without the sample id, of each kernel record that a Reader decodes.
var minSizes = [firstUserRecord]int{
	RecordMmap: 48, RecordMmap2: 80, RecordComm: 24, RecordFork: 32, RecordExit: 32,
	RecordLost: 24, RecordLostSamples: 16,
}

// trailerOf returns the end of a record, cut so that the offsets in e.layout.trailer apply to it.
// It returns nil if the record is too short for its type.
func (e *Event) trailerOf(b []byte) []byte {
	start := len(b) - e.layout.trailer.end
	size := start + headerSize
	if start < 0 || size < minSizes[recordType(b)] && (size <= mmap2ProtAt || !lacksProt(b)) {
		return nil
	}
	return b[start:]
}

const mmap2ProtAt = 64

// lacksProt reports whether b is an MMAP2 record in its first layout, from before Linux 3.16 and in
// some backports to 3.10. Its path starts where prot is now. Nothing in a file names the layout, but the second
// byte of prot is always 0, and that of a path never is.
func lacksProt(b []byte) bool {
	return recordType(b) == RecordMmap2 && len(b) > mmap2ProtAt+1 && b[mmap2ProtAt] != 0 && b[mmap2ProtAt+1] != 0
}

// decoder fills in records.
type decoder struct {
	strings map[string]string
}

// intern saves an allocation for the paths and names that recur.
func (d *decoder) intern(b []byte) string {
	const maxStrings, maxLength = 4096, 512
	s, ok := d.strings[string(b)]
	if ok {
		return s
	}
	if d.strings == nil || len(d.strings) == maxStrings {
		d.strings = map[string]string{}
	}
	if s = string(b); len(s) <= maxLength {
		d.strings[s] = s
	}
	return s
}

// decode fills in r, and reports whether b is a whole record of e. For perf's own records e is nil.
func (d *decoder) decode(r *Record, b []byte, e *Event) bool {
	r.Type, r.Misc, r.Bytes, r.Event = recordType(b), recordMisc(b), b, e
	switch {
	case r.Type >= firstUserRecord:
		r.Origin, r.Event = Origin{}, nil
		return true
	case e == nil:
		return false
	case r.Type == RecordSample:
		return e.decodeSample(b, r)
	}
	trailer := e.trailerOf(b)
	if trailer == nil {
		return false
	}
	e.layout.trailer.decodeOrigin(trailer, &r.Origin)
	d.decodeBody(r, &wire.Cursor{Rest: b[headerSize : len(b)-len(trailer)+headerSize]})
	return true
}

func (d *decoder) decodeBody(r *Record, c *wire.Cursor) {
	switch r.Type {
	case RecordMmap, RecordMmap2:
		d.decodeMmap(r, c)
	case RecordComm:
		r.Comm = Comm{PID: c.U32(), TID: c.U32(), Exec: r.Misc&miscCommExec != 0}
		r.Comm.Name = d.intern(wire.UntilNUL(c.Rest))
	case RecordFork, RecordExit:
		r.Task = Task{PID: c.U32(), ParentPID: c.U32(), TID: c.U32(), ParentTID: c.U32(), Existing: r.Misc&miscForkExec != 0}
	case RecordLost:
		c.U64() // id
		r.Lost = c.U64()
	case RecordLostSamples:
		if r.Lost = c.U64(); r.Misc&miscFiltered != 0 {
			r.Lost = 0
		}
	}
}

func (d *decoder) decodeMmap(r *Record, c *wire.Cursor) {
	m := &r.Mmap
	*m = Mmap{PID: c.U32(), TID: c.U32(), Start: c.U64(), Len: c.U64(), Offset: c.U64(), Prot: ProtRead}
	switch {
	case r.Type == RecordMmap:
	case r.Misc&miscMmapBuildID != 0:
		field := c.Bytes(4 + maxBuildID)
		var text [2 * maxBuildID]byte
		m.BuildID = d.intern(hex.AppendEncode(text[:0], field[4:4+min(field[0], maxBuildID)]))
	default:
		m.Major, m.Minor, m.Inode, m.Generation = c.U32(), c.U32(), c.U64(), c.U64()
	}
	if r.Type == RecordMmap2 && !lacksProt(r.Bytes) {
		m.Prot, m.Flags = c.U32(), c.U32()
	} else if r.Misc&miscMmapData == 0 {
		m.Prot |= ProtExec
	}
	m.Path = d.intern(wire.UntilNUL(c.Rest))
}
