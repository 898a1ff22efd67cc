package perfdata

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// eventFor returns the event of a record, and fills in a missing id.
func (w *Writer) eventFor(o *Origin) (*Event, error) {
	if e := w.byID[o.ID]; e != nil {
		return e, nil
	}
	switch {
	case o.ID != 0:
		return nil, fmt.Errorf("no event has id %d", o.ID)
	case len(w.events) == 0:
		return nil, errors.New("a record needs an event: add one first")
	}
	e := w.events[0]
	if len(e.IDs) > 0 {
		o.ID = e.IDs[0]
	}
	return e, nil
}

func (w *Writer) writeRecord(b []byte) error {
	if w.scratch = b; len(b) > maxRecordSize {
		return fmt.Errorf("a record of %d bytes is over the format's limit of %d", len(b), maxRecordSize)
	}
	return w.WriteRaw(sealRecord(b))
}

// writeWithOrigin appends the sample id to a record other than a sample, and writes the record.
func (w *Writer) writeWithOrigin(b []byte, o Origin) error {
	e, err := w.eventFor(&o)
	if err != nil {
		return err
	}
	if e.Attr.Flags&FlagSampleIDAll != 0 {
		b = e.appendFixed(b, trailerFields, o, nil)
	}
	return w.writeRecord(b)
}

func appendName(b []byte, name string) []byte { return wire.Pad(append(append(b, name...), 0)) }

func flagIf(set bool, bit uint16) uint16 {
	if set {
		return bit
	}
	return 0
}

// WriteSample writes the fields that the event of o.ID samples. Those that a Sample does not have,
// such as a branch stack, are written empty.
func (w *Writer) WriteSample(o Origin, mode CPUMode, s *Sample) error {
	e, err := w.eventFor(&o)
	if err != nil {
		return err
	}
	b := e.appendFixed(beginRecord(w.scratch, RecordSample, uint16(mode)), sampleFields, o, s)
	return w.writeRecord(e.appendTail(b, s))
}

// WriteMmap writes an MMAP2 record.
func (w *Writer) WriteMmap(o Origin, m Mmap) error {
	mode := ModeUser
	if m.PID == hostPID {
		mode = ModeKernel
	}
	misc := uint16(mode) | flagIf(m.Prot&ProtExec == 0, miscMmapData) | flagIf(m.BuildID != "", miscMmapBuildID)
	b := appendWords(beginRecord(w.scratch, RecordMmap2, misc), pair(m.PID, m.TID), m.Start, m.Len, m.Offset)
	if m.BuildID == "" {
		b = appendWords(b, pair(m.Major, m.Minor), m.Inode, m.Generation)
	} else {
		id, err := hex.DecodeString(m.BuildID)
		if err != nil {
			return fmt.Errorf("build id of %q: %w", m.Path, err)
		}
		var field [4 + maxBuildID]byte
		field[0] = byte(copy(field[4:], id))
		b = append(b, field[:]...)
	}
	return w.writeWithOrigin(appendName(appendWords(b, pair(m.Prot, m.Flags)), m.Path), o)
}

// WriteComm writes a COMM record.
func (w *Writer) WriteComm(o Origin, c Comm) error {
	b := appendWords(beginRecord(w.scratch, RecordComm, flagIf(c.Exec, miscCommExec)), pair(c.PID, c.TID))
	return w.writeWithOrigin(appendName(b, c.Name), o)
}

// WriteFork writes a FORK record.
func (w *Writer) WriteFork(o Origin, t Task) error { return w.writeTask(RecordFork, o, t) }

// WriteExit writes an EXIT record.
func (w *Writer) WriteExit(o Origin, t Task) error { return w.writeTask(RecordExit, o, t) }

func (w *Writer) writeTask(kind RecordType, o Origin, t Task) error {
	b := beginRecord(w.scratch, kind, flagIf(t.Existing, miscForkExec))
	return w.writeWithOrigin(appendWords(b, pair(t.PID, t.ParentPID), pair(t.TID, t.ParentTID), o.Time), o)
}

// WriteLost writes a LOST record: count records were dropped before o.Time.
func (w *Writer) WriteLost(o Origin, count uint64) error {
	if _, err := w.eventFor(&o); err != nil {
		return err
	}
	return w.writeWithOrigin(appendWords(beginRecord(w.scratch, RecordLost, 0), o.ID, count), o)
}
