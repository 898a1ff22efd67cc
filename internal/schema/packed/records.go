package packed

import "math/bits"

// A record is a hit as a traced thread stores it. These are its offsets. An exit's header ends
// at AtWord, an indirect jump's at AtBP, and an entry's at MaxHeader. Then come the site's data
// and the extra part: rbx and a slice of the stack, or a chain.
const (
	AtNumber  = 0  // 32 bits: an index in Records.Sites
	AtExtra   = 4  // 32 bits: the size of the extra part
	AtTime    = 8  // in the thread's own unit
	AtSP      = 16 // rsp at the site
	AtWord    = 24 // the return address at an entry, and the target at an indirect jump
	AtBP      = 32 // rbp at an entry
	MaxHeader = 40
)

// Site is what the number in a record stands for. The zero value matches no record.
type Site struct {
	ip, kind     uint64
	header, size uint32
	// wordMask and frameMask are all ones if the header has that field.
	wordMask, frameMask int32
}

// NewSite describes the records of a site, whose header and data have the given sizes.
func NewSite(id uint32, ip uint64, header, data int) Site {
	s := Site{ip: ip, kind: uint64(id) | uint64(data)<<40, header: uint32(header), size: uint32(header + data)}
	if header > AtWord {
		s.wordMask = -1
	}
	if header > AtBP {
		s.kind, s.frameMask = s.kind|isEntry<<32, -1
	}
	return s
}

// Size returns the size of a record without its extra part.
func (s *Site) Size() int { return int(s.size) }

// Read fills in what a record says of a hit, but for its time and its extra part.
func (s *Site) Read(record []byte, h *Hit) {
	h.Site, h.Entry, h.IP, h.SP = uint32(s.kind), s.frameMask != 0, s.ip, le.Uint64(record[AtSP:])
	h.Word, h.BP = le.Uint64(record[AtWord:])&uint64(s.wordMask), le.Uint64(record[AtBP:])&uint64(s.frameMask)
	h.Data = record[s.header:s.size]
}

// Scale converts the times in records from Counts on: Rate is the ns for each count, times 2³².
type Scale struct{ Counts, NS, Rate uint64 }

// Duration converts a difference.
func (s *Scale) Duration(counts uint64) uint64 {
	high, low := bits.Mul64(counts, s.Rate)
	return high<<32 | low>>32
}

// Records is some records that follow each other. The program may change them at any time.
type Records struct {
	Sites []Site
	Scale Scale
	// Those to read start from At up to Count, and end within Limit. Bytes has MaxHeader more than Count.
	Bytes            []byte
	At, Count, Limit int
}

// AddRecords is a quicker Add for the most usual hits, which must keep up with a program that does nothing
// but call and return. It moves r.At up to the first record that is another kind, and returns the latest time.
func (e *Encoder) AddRecords(r *Records) (time uint64) {
	for at := r.At; at < r.Count; at = r.At {
		record := (*[MaxHeader]byte)(r.Bytes[at : at+MaxHeader])
		number, counts := le.Uint64(record[AtNumber:]), le.Uint64(record[AtTime:]) // with an extra part, no site has that number
		if number >= uint64(len(r.Sites)) || counts < r.Scale.Counts {
			break
		}
		s := &r.Sites[number]
		end, sp := at+int(s.size), le.Uint64(record[AtSP:])
		elapsed := r.Scale.NS + r.Scale.Duration(counts-r.Scale.Counts) - e.time
		if end > r.Limit || elapsed >= mediumTimes || e.size+2*int(s.size) > e.limit {
			break
		}
		word, frame := le.Uint64(record[AtWord:])&uint64(s.wordMask), (le.Uint64(record[AtBP:])-sp)&uint64(s.frameMask)
		if frame >= maxFrame {
			frame = 0
		}
		t := e.template(e.predicted)
		if (t.kind^s.kind)|(t.ip^s.ip)|(t.word^word)|(t.spChange^(sp-e.sp))|(t.frame^frame) == 0 {
			if e.last = e.predicted; elapsed < shortTimes {
				e.block[uint16(e.size)] = byte(elapsed << 1)
				e.size++
			} else {
				e.putFixed(elapsed<<2|mediumCode, 2)
			}
		} else if t = e.putUnforeseen(key{s.kind, s.ip, word, sp - e.sp, frame}, elapsed); t == nil {
			break
		}
		e.time, e.sp, e.predicted, e.counts, r.At = e.time+elapsed, sp, t.next, e.counts+t.counts, end
		if size, old := s.size-s.header, int(t.data); size == 8 { // as most results are
			e.putLastWord(replace((*[8]byte)(e.data[old:old+8]), le.Uint64(r.Bytes[end-8:end])))
		} else if size > 0 {
			e.putWords(r.Bytes[end-int(size):end], e.data[old:])
		}
	}
	return e.time
}

// putUnforeseen writes the code of a hit that the previous one does not predict. It returns nil if that takes more than a long code.
func (e *Encoder) putUnforeseen(k key, elapsed uint64) *encoderTemplate {
	number := *e.find(k.kind, k.ip, k.word, k.spChange, k.frame)
	if number == newTemplate || elapsed >= longTimes {
		return nil
	}
	e.putLong(number, elapsed)
	e.template(e.last).next, e.last = number, number
	return e.template(number)
}
