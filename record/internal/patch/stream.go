package patch

import (
	"encoding/binary"
	"unsafe"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
)

var le = binary.LittleEndian

// stream turns the records of one thread into hits. The drain's lock guards it.
type stream struct {
	task
	slot   *arena.Thread
	memory *memory
	out    *output.Thread // nil for a thread that -t leaves out

	hit   packed.Hit // the latest
	chain []uint64
	// noted is the latest note. wait and lost are what no hit has told of yet: ns, and hits.
	noted      stub.Note
	wait, lost uint64
	// raised is by how much other records have moved hit.Time on. A wait may have begun before them.
	raised uint64
	// early is the child that was recorded before this thread had told of it, or 0.
	early int

	name          string
	born, nameDue uint64
	replaced      uint64 // the time at which another thread got its id, or never
	depth         int    // of its PID namespace, which is 0 for the recorder's

	serving    bool   // it waits for the recorder, and that has been noticed
	unfollowed string // why its exec will not be followed, or ""
	reading    bool   // its records are being read, further up the call stack
	closed     bool

	gone bool // see [stream.isGone]; only the goroutine that serves it uses this, without the lock
}

type task struct{ pid, tid int }

// leastWait is the shortest wait that is recorded, in ns. Going on to a new chunk takes less.
const leastWait = 2000

// take reads count bytes of records, and reports whether they make sense. See [packed.Records] for the memory.
func (d *drain) take(s *stream, memory []byte, count int) bool {
	if s.out == nil {
		return true
	}
	r := packed.Records{Sites: s.memory.program.sites, Scale: d.clock.Scale, Bytes: memory, Count: count, Limit: count}
	for {
		if s.wait|s.lost == 0 {
			s.hit.Time = max(s.hit.Time, s.out.AddRecords(&r))
		}
		if r.At >= count {
			return true
		}
		size := d.takeOne(s, memory[r.At:], count-r.At)
		if size == 0 {
			return false
		}
		r.At += size
	}
}

// takeOne reads a record of any kind, and returns its size, or 0 if it makes no sense.
func (d *drain) takeOne(s *stream, record []byte, limit int) int {
	number, extra := uint64(le.Uint32(record[packed.AtNumber:])), int(le.Uint32(record[packed.AtExtra:]))
	p, h := s.memory.program, &s.hit
	switch {
	case number == stub.NoteNumber && limit >= stub.NoteSize:
		d.takeNote(s, *(*stub.Note)(unsafe.Pointer(&record[0])))
		return stub.NoteSize
	case number == stub.NoteNumber || number >= uint64(len(p.sites)):
		return 0
	}
	site := &p.sites[number]
	if site.Size()+extra > limit || extra%8 != 0 || extra > 8+stub.MaxSlice {
		return 0
	}
	site.Read(record, h)
	time := max(d.clock.Time(le.Uint64(record[packed.AtTime:])), h.Time)
	h.Time, h.Waited, s.wait, s.raised = time, min(s.wait, time-h.Time+s.raised), 0, 0
	s.tellOfLoss(time)
	s.addWithStack(record[site.Size():][:extra], p.chains[number])
	return site.Size() + extra
}

func (d *drain) takeNote(s *stream, n stub.Note) {
	if wait := d.clock.Duration(n.Waited - s.noted.Waited); wait >= leastWait {
		s.wait += wait
	}
	s.lost += n.Lost - s.noted.Lost
	if s.noted = n; n.Child != 0 {
		d.cloned(s, n)
	}
}

// notBefore keeps the thread's next hits behind another record, and returns the time for that.
func (s *stream) notBefore(time uint64) uint64 {
	if time > s.hit.Time {
		s.raised, s.hit.Time = s.raised+time-s.hit.Time, time
	}
	return s.hit.Time
}

// tellOfLoss records the hits that have been dropped since the thread's last, before one at some time.
func (s *stream) tellOfLoss(time uint64) {
	if s.lost > 0 {
		s.out.Lost(time, s.lost)
		s.lost = 0
	}
}

func (s *stream) addWithStack(extra []byte, isChain bool) {
	h := &s.hit
	switch {
	case len(extra) == 0:
	case isChain:
		for s.chain = s.chain[:0]; len(extra) > 0; extra = extra[8:] {
			s.chain = append(s.chain, le.Uint64(extra))
		}
		h.Chain = s.chain
	default:
		h.BX, h.Stack = le.Uint64(extra), extra[8:]
	}
	s.out.Add(h)
	h.BX, h.Data, h.Stack, h.Chain = 0, nil, nil, nil
}
