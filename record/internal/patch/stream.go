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

// site is what a record's number stands for.
type site struct {
	ip   uint64
	id   uint32 // in the recording
	size uint16 // of a record without its extra part
	kind stub.Kind
}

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
		used := s.take(memory[:min(uint64(len(memory)), left)], int(min(count, left, s.ring.Size()/8)), c)
		if used == 0 {
			return size, false
		}
		s.ring.Consume(uint64(used))
		left -= uint64(used)
	}
	return size, true
}

// take reads the records that start in the first count bytes, up to one that makes no sense, and returns their size.
func (s *stream) take(records []byte, count int, c *clock.Clock) (at int) {
	sites, h := s.program.sites, &s.hit
	for at < count && at+stub.WaitSize <= len(records) {
		r := records[at:]
		number, extra, time := le.Uint32(r[stub.AtNumber:]), int(le.Uint32(r[stub.AtExtra:])), le.Uint64(r[stub.AtTime:])
		if number == stub.WaitNumber {
			s.wait, s.waited = s.wait+c.Duration(time-s.waited), time
			at += stub.WaitSize
			continue
		}
		if int(number) >= len(sites) {
			break
		}
		site := &sites[number]
		size := int(site.size)
		if size+extra > len(r) || extra&7 != 0 || extra > 8+stub.MaxSlice {
			break
		}
		time = max(c.Time(time), h.Time)
		h.Waited, s.wait = min(s.wait, time-h.Time), 0
		h.Site, h.IP, h.Time, h.SP = site.id, site.ip, time, le.Uint64(r[stub.AtSP:])
		switch site.kind {
		case stub.Entry:
			h.Entry, h.Word, h.BP, h.Data = true, le.Uint64(r[stub.AtWord:]), le.Uint64(r[stub.AtBP:]), r[stub.AtBP+8:size]
		case stub.IndirectExit:
			h.Entry, h.Word, h.BP, h.Data = false, le.Uint64(r[stub.AtWord:]), 0, r[stub.AtBP:size]
		default:
			h.Entry, h.Word, h.BP, h.Data = false, 0, 0, r[stub.AtWord:size]
		}
		if at += size + extra; extra == 0 {
			s.out.Add(h)
		} else {
			s.addWithStack(r[size : size+extra])
		}
	}
	h.Data = nil
	return at
}

func (s *stream) addWithStack(extra []byte) {
	h := &s.hit
	if s.chains {
		for s.chain = s.chain[:0]; len(extra) > 0; extra = extra[8:] {
			s.chain = append(s.chain, le.Uint64(extra))
		}
		h.Chain = s.chain
	} else {
		h.BX, h.Stack = le.Uint64(extra), extra[8:]
	}
	s.out.Add(h)
	h.BX, h.Stack, h.Chain = 0, nil, nil
}
