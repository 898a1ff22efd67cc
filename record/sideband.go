package record

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"iter"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/ring"
)

// sidebandState is what the drainer remembers of mappings, names, forks and exits.
type sidebandState struct {
	identified map[procfs.FileID][]elf.ProgHeader // the segments of the files seen
	bottoms    map[uint32]uint64                  // of the main threads' stacks, by process
	lossTold   bool
}

// sidebandMark is enough of a record to know its echo: the next record in the
// same ring, if it is alike but from another event.
type sidebandMark struct {
	like [3]uint64 // the header and the first two words
	id   uint64
}

func newSidebandState() sidebandState {
	return sidebandState{identified: map[procfs.FileID][]elf.ProgHeader{}, bottoms: map[uint32]uint64{}}
}

func (s *sidebandState) stackBottom(pid uint32) uint64 {
	bottom, known := s.bottoms[pid]
	if !known {
		bottom = procfs.StackBottom(int(pid))
		s.bottoms[pid] = bottom
	}
	return bottom
}

// The layouts of include/uapi/linux/perf_event.h. Each record ends in task, time, CPU and id.
type (
	mmap2Record struct {
		_                  uint64
		PID, TID           uint32
		Start, Len, Offset uint64
		Major, Minor       uint32
		Inode              uint64
		_                  uint64 // generation
		Prot, _            uint32 // and flags; the path follows
	}
	forkRecord struct {
		_                   uint64
		PID, ParentPID, TID uint32
	}
)

const trailerSize = 32

// take empties a ring of the rare records, and lists them.
func (d *drainer) take(r *ring.Ring) iter.Seq[[]byte] {
	span := r.Peek()
	d.scratch = span.AppendTo(d.scratch[:0])
	r.Consume(span)
	return func(yield func([]byte) bool) {
		for rest := d.scratch; len(rest) > 0; {
			size := binary.LittleEndian.Uint16(rest[6:])
			if !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// timeOf returns the time of a record that is no sample.
func timeOf(record []byte) uint64 {
	return binary.LittleEndian.Uint64(record[len(record)-trailerSize+8:])
}

// drainSideband reports whether there were records.
func (d *drainer) drainSideband(c *cpuRings) (some bool) {
	order := binary.LittleEndian
	for record := range d.take(c.sideband) {
		some = true
		mark := sidebandMark{
			[3]uint64{order.Uint64(record), order.Uint64(record[8:]), order.Uint64(record[16:])},
			order.Uint64(record[len(record)-8:]),
		}
		if mark.like == c.lastSideband.like && mark.id != c.lastSideband.id {
			continue
		}
		c.lastSideband = mark

		switch order.Uint32(record) {
		case unix.PERF_RECORD_LOST: // no samples, so it must not be counted as such
			if !d.side.lossTold {
				d.side.lossTold = true
				d.warn("records of mappings or forks were lost, so some names and stacks may be missing")
			}
			continue
		case unix.PERF_RECORD_MMAP2:
			d.onMmap(record)
		case unix.PERF_RECORD_COMM, unix.PERF_RECORD_EXIT: // an exec makes a new stack
			delete(d.side.bottoms, order.Uint32(record[8:]))
			d.onExecOrExit(record)
		case unix.PERF_RECORD_FORK:
			d.onFork(record)
		}
		d.out.sideband(record)
	}
	return some
}

func (d *drainer) onExecOrExit(record []byte) {
	order := binary.LittleEndian
	kind, misc, pid := order.Uint32(record), order.Uint16(record[4:]), order.Uint32(record[8:])
	switch {
	case kind == unix.PERF_RECORD_COMM && misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0:
		d.code.Execed(timeOf(record), int(pid))
	case kind == unix.PERF_RECORD_EXIT && order.Uint32(record[16:]) == pid: // its tid
		d.code.Exited(timeOf(record), int(pid))
	}
}

func (d *drainer) onMmap(record []byte) {
	var r mmap2Record
	n, err := binary.Decode(record, binary.LittleEndian, &r)
	if err != nil {
		return
	}
	path, _, _ := bytes.Cut(record[n:len(record)-trailerSize], []byte{0})
	m := procfs.Mapping{
		Start: r.Start, End: r.Start + r.Len, Offset: r.Offset, Path: string(path), Writable: r.Prot&unix.PROT_WRITE != 0,
		File: procfs.FileID{Major: r.Major, Minor: r.Minor, Inode: r.Inode},
	}
	if d.code.Mapped(timeOf(record), int(r.PID), m); r.Inode == 0 {
		return
	}
	d.describeFile(perfdata.Origin{PID: r.PID, TID: r.TID, Time: timeOf(record)}, m)
	if d.mapped != nil {
		d.mapped(int(r.TID), m)
	}
}

func (d *drainer) onFork(record []byte) {
	var r forkRecord
	if _, err := binary.Decode(record, binary.LittleEndian, &r); err != nil || r.PID != r.TID {
		return
	}
	if d.code.Forked(timeOf(record), int(r.ParentPID), int(r.PID)); !d.target.inherits() {
		return
	}
	d.target.adopt(int(r.PID))
	if d.forked != nil {
		d.forked(int(r.PID))
	}
}
