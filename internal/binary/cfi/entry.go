package cfi

import (
	"bytes"
	"sync"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
)

// FDE describes one stretch of code: a function, or one part of it.
type FDE struct {
	addr.Range
	LSDA   addr.Virt // its table of handlers and cleanups, or 0
	Signal bool      // it is a signal trampoline

	cie     *cie
	program cursor
}

// cie is what many FDEs share.
type cie struct {
	codeAlign    uint64
	dataAlign    int64
	returnColumn uint64
	augmented    bool // its FDEs have augmentation data
	addrEncoding byte
	lsdaEncoding byte
	signal       bool
	initial      state
}

// frameSection is .eh_frame or .debug_frame, which differ in how an FDE names
// its CIE and in how addresses are encoded.
type frameSection struct {
	data  []byte
	base  addr.Virt
	debug bool

	mu   sync.Mutex
	cies map[uint64]*cie // by offset; nil for a damaged one
}

// entry is a CIE or FDE of which only the header has been read.
type entry struct {
	body  cursor
	isCIE bool
	cieAt uint64
	next  uint64
}

func (s *frameSection) entry(offset uint64) (e entry, ok bool) {
	c := cursor{data: s.data, base: s.base}
	c.take(offset)
	length, idSize := c.unsigned(4), uint64(4)
	if length == 0xffffffff {
		length = c.unsigned(8)
		if s.debug {
			idSize = 8
		}
	}
	e.body = c.sub(length)
	e.next = uint64(c.pos)
	idAt := uint64(e.body.pos)
	id := e.body.unsigned(idSize)
	if s.debug {
		e.isCIE, e.cieAt = id == ^uint64(0)>>(64-8*idSize), id
	} else {
		e.isCIE, e.cieAt = id == 0, idAt-id
	}
	// An empty entry ends .eh_frame, but a partial link can leave one in its middle.
	return e, !c.failed
}

// each visits the valid FDEs in the order of the section.
func (s *frameSection) each(visit func(offset uint64, f FDE)) {
	for offset := uint64(0); ; {
		e, ok := s.entry(offset)
		if !ok {
			return
		}
		if f, ok := s.parseFDE(e); ok {
			visit(offset, f)
		}
		offset = e.next
	}
}

func (s *frameSection) fde(offset uint64) (FDE, bool) {
	e, ok := s.entry(offset)
	if !ok {
		return FDE{}, false
	}
	return s.parseFDE(e)
}

func (s *frameSection) parseFDE(e entry) (FDE, bool) {
	if e.isCIE || e.body.failed {
		return FDE{}, false
	}
	common := s.cie(e.cieAt)
	if common == nil {
		return FDE{}, false
	}
	c := e.body
	f := FDE{Signal: common.signal, cie: common}
	f.Start = c.pointer(common.addrEncoding)
	f.End = f.Start + c.pointer(common.addrEncoding&peFormatMask)
	if common.augmented {
		if data := c.sub(c.uleb()); data.more() {
			f.LSDA = data.pointer(common.lsdaEncoding)
		}
	}
	f.program = c
	// Linkers give the FDEs of discarded code the address 0 or -1.
	return f, !c.failed && f.Start != 0 && f.Start < f.End
}

// Real files have a few CIEs of some 30 bytes; a .debug_frame has one for each source file.
const (
	maxCIEs    = 1 << 17
	maxCIESize = 1 << 10
)

func (s *frameSection) cie(offset uint64) *cie {
	s.mu.Lock()
	defer s.mu.Unlock()
	common, seen := s.cies[offset]
	if seen || len(s.cies) >= maxCIEs {
		return common
	}
	if e, ok := s.entry(offset); ok && e.isCIE && e.next-offset <= maxCIESize {
		common = parseCIE(e.body)
	}
	if s.cies == nil {
		s.cies = map[uint64]*cie{}
	}
	s.cies[offset] = common
	return common
}

func parseCIE(c cursor) *cie {
	version := c.byte()
	augmentation, _, _ := bytes.Cut(c.data[c.pos:], []byte{0})
	c.take(uint64(len(augmentation)) + 1)
	switch version {
	case 1, 3:
	case 4:
		if addressSize, segmentSize := c.byte(), c.byte(); addressSize != 8 || segmentSize != 0 {
			return nil
		}
	default:
		return nil
	}
	common := &cie{codeAlign: c.uleb(), dataAlign: c.sleb(), lsdaEncoding: peOmit}
	if version == 1 {
		common.returnColumn = uint64(c.byte())
	} else {
		common.returnColumn = c.uleb()
	}
	var data cursor
	if augmentation, common.augmented = bytes.CutPrefix(augmentation, []byte("z")); common.augmented {
		data = c.sub(c.uleb())
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			common.addrEncoding = data.byte()
		case 'L':
			common.lsdaEncoding = data.byte()
		case 'P':
			data.pointer(data.byte() & peFormatMask) // the personality routine
		case 'S':
			common.signal = true
		default:
			return nil
		}
	}
	m := machine{cie: common, code: c, state: state{cfaReg: NumRegs}}
	for m.code.more() {
		m.execute()
	}
	if m.code.failed || data.failed {
		return nil
	}
	common.initial = m.state
	return common
}
