package patch

import (
	"encoding/binary"

	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/record/internal/patch/arena"
	"github.com/gouprobe/gouprobe/record/internal/patch/clock"
	"github.com/gouprobe/gouprobe/record/internal/patch/output"
)

var le = binary.LittleEndian

// stream turns the records of one thread into hits. The drain's lock guards it.
type stream struct {
	pid, tid int
	ring     *arena.Ring
	program  *program
	out      *output.Thread
	chains   bool // the extra part of a record is a chain, and not a slice

	hit    packed.Hit // the latest
	chain  []uint64
	waited uint64 // Control.Waited at the latest wait record
	wait   uint64 // the ns of it that no hit has told of

	name          string
	born, nameDue uint64

	serving bool // the thread waits in its loader's routine, and that has been noticed
	broken  bool
	closed  bool
}

// read takes the records that are in the ring now. It reports false if they make no sense.
func (s *stream) read(c *clock.Clock) (size uint64, ok bool) {
	size = s.ring.Pending()
	if size > s.ring.Size() {
		return 0, false
	}
	for left := size; left > 0; {
		memory, count := s.ring.Peek()
		// Room is given back in steps, so that a thread which waits for it can go on.
		used := s.take(memory, int(min(count, left, s.ring.Size()/8)), min(len(memory), int(left)), c)
		if used == 0 {
			return size, false
		}
		s.ring.Consume(uint64(used))
		left -= uint64(used)
	}
	return size, true
}

// take reads records up to one that makes no sense, and returns their size. See [packed.Records] for its arguments.
func (s *stream) take(memory []byte, count, limit int, c *clock.Clock) int {
	r := packed.Records{Sites: s.program.sites, Scale: c.Scale, Bytes: memory, Count: count, Limit: limit}
	for {
		if s.wait == 0 {
			s.hit.Time = max(s.hit.Time, s.out.AddRecords(&r))
		}
		if r.At >= count {
			return r.At
		}
		size := s.takeOne(memory[r.At:], limit-r.At, c)
		if size == 0 {
			return r.At
		}
		r.At += size
	}
}

// takeOne reads a record of any kind, and returns its size, or 0 if it makes no sense.
func (s *stream) takeOne(record []byte, limit int, c *clock.Clock) int {
	number, extra := uint64(le.Uint32(record[packed.AtNumber:])), int(le.Uint32(record[packed.AtExtra:]))
	time, h := le.Uint64(record[packed.AtTime:]), &s.hit
	switch {
	case number == stub.WaitNumber && limit >= stub.WaitSize:
		s.wait, s.waited = s.wait+c.Duration(time-s.waited), time
		return stub.WaitSize
	case number == stub.WaitNumber || number >= uint64(len(s.program.sites)):
		return 0
	}
	site := &s.program.sites[number]
	if site.Size()+extra > limit || extra%8 != 0 || extra > 8+stub.MaxSlice {
		return 0
	}
	site.Read(record, h)
	time = max(c.Time(time), h.Time)
	h.Time, h.Waited, s.wait = time, min(s.wait, time-h.Time), 0
	s.addWithStack(record[site.Size():][:extra])
	return site.Size() + extra
}

func (s *stream) addWithStack(extra []byte) {
	h := &s.hit
	switch {
	case len(extra) == 0:
	case s.chains:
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
