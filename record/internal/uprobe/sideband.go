package uprobe

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/elastic/go-perf"
	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/target"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/codewatch"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

// sidebandEvent returns the event that reports mappings, names, forks and exits.
// The event also forbids the swapping of contexts. On a kernel where it cannot, a guard is returned for that.
func sidebandEvent(t *target.Target) (*perfEvent, *contextSwapGuard) {
	e := &perfEvent{name: "dummy:u", ring: sidebandRing, attr: baseAttr(perf.SoftwareEvent, perfdata.ConfigDummy)}
	o := &e.attr.Options
	o.Mmap, o.Mmap2, o.Comm, o.CommExec, o.Task = true, true, true, true, true
	if t.Inherits() && !forbidContextSwap(&e.attr) {
		return e, newContextSwapGuard(t)
	}
	return e, nil
}

// sidebandReader acts on the records of mappings, names, forks and exits, and on the samples for
// the code watch. It is not safe for concurrent use.
type sidebandReader struct {
	env      engine.Env
	out      output
	watch    *codewatch.Watch
	follower engine.Follower // or nil
	forked   func(pid int)   // is told of each new process that is traced

	// codeFormats holds the tracepoints that serve the code watch, by their ids.
	codeFormats map[uint16]*tracepoint.Format
	bottoms     map[uint32]uint64    // of the main threads' stacks, by process
	last        map[int]sidebandMark // by CPU
	lossTold    bool
	scratch     []byte
}

// sidebandMark is enough of a record to know its duplicate: the next record in the
// same ring, if it is alike but from another event.
type sidebandMark struct {
	like [3]uint64 // the header and the first two words
	id   uint64
}

func newSidebandReader(env engine.Env, watch *codewatch.Watch, follower engine.Follower, forked func(pid int)) *sidebandReader {
	return &sidebandReader{
		env: env, out: outputOf(&env), watch: watch, follower: follower, forked: forked,
		codeFormats: map[uint16]*tracepoint.Format{}, bottoms: map[uint32]uint64{}, last: map[int]sidebandMark{},
	}
}

// describeRunning stands in for the records of what happened before the recording.
func (s *sidebandReader) describeRunning(pids []int) {
	for _, pid := range pids {
		for _, m := range s.out.DescribeProcess(pid) {
			s.watch.Mapped(0, pid, m)
		}
	}
	s.out.FinishRound()
}

// checkCode warns of probes that have ceased to work before a time, up to which all records have been read.
func (s *sidebandReader) checkCode(before uint64) {
	for _, text := range s.watch.Judge(before, procfs.Gone) {
		s.env.Sink.Warn(text)
	}
}

func (s *sidebandReader) stackBottom(pid uint32) uint64 {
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
func (s *sidebandReader) take(r *ring.Ring) iter.Seq[[]byte] {
	span := r.Peek()
	s.scratch = span.AppendTo(s.scratch[:0])
	r.Consume(span)
	return func(yield func([]byte) bool) {
		for rest := s.scratch; len(rest) > 0; {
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

// read empties the rings of one CPU, and reports whether the sink got records.
func (s *sidebandReader) read(c *cpuRings) (some bool) {
	order := binary.LittleEndian
	for record := range s.take(c.sideband) {
		some = true
		mark := sidebandMark{
			[3]uint64{order.Uint64(record), order.Uint64(record[8:]), order.Uint64(record[16:])},
			order.Uint64(record[len(record)-8:]),
		}
		if last := s.last[c.number]; mark.like == last.like && mark.id != last.id {
			continue
		}
		s.last[c.number] = mark

		switch order.Uint32(record) {
		case unix.PERF_RECORD_LOST: // no samples, so it must not be counted as such
			if !s.lossTold {
				s.lossTold = true
				s.env.Sink.Warn("records of mappings or forks were lost, so some names and stacks may be missing")
			}
			continue
		case unix.PERF_RECORD_MMAP2:
			s.onMmap(record)
		case unix.PERF_RECORD_COMM, unix.PERF_RECORD_EXIT: // an exec makes a new stack
			delete(s.bottoms, order.Uint32(record[8:]))
			s.onExecOrExit(record)
		case unix.PERF_RECORD_FORK:
			s.onFork(record)
		}
		s.out.Sideband(record)
	}
	s.readCodeEvents(c.code)
	return some
}

func (s *sidebandReader) onExecOrExit(record []byte) {
	order := binary.LittleEndian
	kind, misc, pid := order.Uint32(record), order.Uint16(record[4:]), order.Uint32(record[8:])
	switch {
	case kind == unix.PERF_RECORD_COMM && misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0:
		s.watch.Execed(timeOf(record), int(pid))
	case kind == unix.PERF_RECORD_EXIT && order.Uint32(record[16:]) == pid: // its tid
		s.watch.Exited(timeOf(record), int(pid))
	}
}

func (s *sidebandReader) onMmap(record []byte) {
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
	if s.watch.Mapped(timeOf(record), int(r.PID), m); r.Inode == 0 {
		return
	}
	s.out.DescribeFile(perfdata.Origin{PID: r.PID, TID: r.TID, Time: timeOf(record)}, m)
	if s.follower != nil {
		s.follower.Mapped(int(r.TID), m)
	}
}

func (s *sidebandReader) onFork(record []byte) {
	var r forkRecord
	if _, err := binary.Decode(record, binary.LittleEndian, &r); err != nil || r.PID != r.TID {
		return
	}
	if s.watch.Forked(timeOf(record), int(r.ParentPID), int(r.PID)); !s.env.Target.Inherits() {
		return
	}
	s.env.Target.Adopt(int(r.PID))
	s.forked(int(r.PID))
}
