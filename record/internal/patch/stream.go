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
	ip     uint64
	id     uint32 // in the recording
	size   uint16 // of a record without its extra part
	header uint8  // where its data starts
	kind   stub.Kind
}

const largestHeader = stub.AtBP + 8

func newSite(id uint32, ip uint64, kind stub.Kind, dataSize int) site {
	return site{ip: ip, id: id, size: uint16(kind.HeaderSize() + dataSize), header: uint8(kind.HeaderSize()), kind: kind}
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
		used := s.take(memory, int(min(count, left, s.ring.Size()/8)), min(len(memory), int(left)), c)
		if used == 0 {
			return size, false
		}
		s.ring.Consume(uint64(used))
		left -= uint64(used)
	}
	return size, true
}

// take reads the records that start in the first count bytes and end within limit, and returns their size.
// It stops at one that makes no sense. records has room for a header beyond count.
func (s *stream) take(records []byte, count, limit int, c *clock.Clock) (at int) {
	sites, h := s.program.sites, &s.hit
	for at < count {
		r := (*[largestHeader]byte)(records[at : at+largestHeader])
		number, extra, time := le.Uint32(r[stub.AtNumber:]), int(le.Uint32(r[stub.AtExtra:])), le.Uint64(r[stub.AtTime:])
		if uint(number) >= uint(len(sites)) {
			break
		}
		site := &sites[number]
		end := at + int(site.size)
		if end+extra > limit || extra&7 != 0 || extra > 8+stub.MaxSlice {
			break
		}
		if number == stub.WaitNumber {
			s.wait, s.waited, at = s.wait+c.Duration(time-s.waited), time, end
			continue
		}
		time = max(c.Time(time), h.Time)
		h.Waited, s.wait = min(s.wait, time-h.Time), 0
		h.Site, h.IP, h.Time, h.SP = site.id, site.ip, time, le.Uint64(r[stub.AtSP:])
		switch h.Entry, h.Word, h.BP = false, 0, 0; site.kind {
		case stub.Entry:
			h.Entry, h.Word, h.BP = true, le.Uint64(r[stub.AtWord:]), le.Uint64(r[stub.AtBP:])
		case stub.IndirectExit:
			h.Word = le.Uint64(r[stub.AtWord:])
		}
		if data := at + int(site.header); data < end {
			h.Data = records[data:end]
		} else {
			h.Data = h.Data[:0]
		}
		if at = end + extra; extra == 0 {
			s.out.Add(h)
		} else {
			s.addWithStack(records[end:at])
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
