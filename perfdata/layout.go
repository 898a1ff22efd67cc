package perfdata

import (
	"math/bits"
	"unsafe"

	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// sampleFields are the one-word fields that start a sample, in order. trailerFields are those that
// end the kernel's other records.
var (
	sampleFields = []uint64{SampleIdentifier, SampleIP, SampleTID, SampleTime, SampleAddr,
		SampleID, SampleStreamID, SampleCPU, SamplePeriod}
	trailerFields = []uint64{SampleTID, SampleTime, SampleID, SampleStreamID, SampleCPU, SampleIdentifier}
)

const (
	// decodedFields are the bits of a sample type that a Reader understands.
	// The fields of all other bits come after theirs.
	decodedFields = SampleStackUser<<1 - 1 | SampleIdentifier

	readTimes = 1<<0 | 1<<1 // PERF_FORMAT_TOTAL_TIME_ENABLED, _RUNNING
	readID    = 1 << 2
	readGroup = 1 << 3
	readLost  = 1 << 4

	branchIndex    = 1 << 17 // PERF_SAMPLE_BRANCH_HW_INDEX
	branchCounters = 1 << 19
)

// offsets locates fixed fields. They count from 8 bytes before the first
// field, which for a sample is its header, so 0 means absent.
type offsets struct {
	ip, tid, time, addr, id, cpu, period int
	end                                  int
}

// layout says where the fields are in the records of one Attr. The trailer is the sample id that
// ends every record other than a sample.
type layout struct {
	sample, trailer offsets
	regsSize        int
}

func newLayout(a *Attr) layout {
	l := layout{sample: newOffsets(sampleFields, a.SampleType), trailer: offsets{end: headerSize}}
	l.regsSize = 8 * bits.OnesCount64(a.SampleRegsUser)
	if a.Flags&FlagSampleIDAll != 0 {
		l.trailer = newOffsets(trailerFields, a.SampleType)
	}
	return l
}

func newOffsets(fields []uint64, sampleType uint64) offsets {
	o := offsets{end: headerSize}
	for _, field := range fields {
		switch field & sampleType {
		case 0:
			continue
		case SampleIdentifier:
			o.id = o.end
		case SampleID:
			if sampleType&SampleIdentifier == 0 {
				o.id = o.end
			}
		case SampleIP:
			o.ip = o.end
		case SampleTID:
			o.tid = o.end
		case SampleTime:
			o.time = o.end
		case SampleAddr:
			o.addr = o.end
		case SampleCPU:
			o.cpu = o.end
		case SamplePeriod:
			o.period = o.end
		}
		o.end += 8
	}
	return o
}

// idOffsets says where records have their id; 0 means that they have none. It is the same for all
// events of a file.
type idOffsets struct {
	inSample int // from the start
	inOthers int // from the end
}

func (l *layout) idOffsets() idOffsets {
	p := idOffsets{inSample: l.sample.id}
	if l.trailer.id != 0 {
		p.inOthers = l.trailer.end - l.trailer.id
	}
	return p
}

func wordAt(b []byte, offset int) uint64 {
	if offset == 0 {
		return 0
	}
	return le.Uint64(b[offset : offset+8])
}

func (o *offsets) decodeOrigin(b []byte, to *Origin) {
	task := wordAt(b, o.tid)
	to.PID, to.TID = uint32(task), uint32(task>>32)
	to.ID, to.Time, to.CPU = wordAt(b, o.id), wordAt(b, o.time), uint32(wordAt(b, o.cpu))
}

// asWords views b as words. The hosts that we run on are little-endian and
// allow unaligned loads.
func asWords(b []byte) []uint64 {
	if len(b) < 8 {
		return nil
	}
	return unsafe.Slice((*uint64)(unsafe.Pointer(&b[0])), len(b)/8)
}

// readWords returns the size of PERF_SAMPLE_READ: its fixed words, and those per counter.
func (a *Attr) readWords() (fixed, each uint64) {
	return uint64(bits.OnesCount64(a.ReadFormat & readTimes)), 1 + uint64(bits.OnesCount64(a.ReadFormat&(readID|readLost)))
}

// countAt returns the length that is stored at an offset. If the offset is outside b or the length
// is too large, it returns a length that fits in no record.
func countAt(b []byte, at int) int {
	if at+8 > len(b) {
		return maxRecordSize
	}
	return int(min(le.Uint64(b[at:at+8]), maxRecordSize))
}

// readTail goes through the fields of a sample that vary in size, and stores them
// in s, unless that is nil. It returns how many bytes are left over, or less than
// 0 if the record is too short.
func (e *Event) readTail(b []byte, s *Sample) (extra int) {
	a, fields, at := &e.Attr, e.Attr.SampleType, e.layout.sample.end
	if fields&SampleRead != 0 {
		fixed, each := a.readWords()
		counters := 1
		if a.ReadFormat&readGroup != 0 {
			counters, at = countAt(b, at), at+8
		}
		at += 8 * (int(fixed) + counters*int(each))
	}
	if fields&SampleCallchain != 0 {
		start := at + 8
		if at = start + 8*countAt(b, at); s != nil && at <= len(b) {
			s.Callchain = asWords(b[start:at])
		}
	}
	if fields&SampleRaw != 0 {
		start := at + 4
		if start > len(b) {
			return -1
		}
		if at = start + int(min(le.Uint32(b[at:start]), maxRecordSize)); s != nil && at <= len(b) {
			s.Raw = b[start:at:at]
		}
	}
	if fields&SampleBranchStack != 0 {
		each := 3 + int(a.BranchSampleType/branchCounters&1)
		at += 8 * (1 + int(a.BranchSampleType/branchIndex&1) + each*countAt(b, at))
	}
	if fields&SampleRegsUser != 0 {
		abi := countAt(b, at)
		if at += 8; abi != 0 {
			start := at
			if at += e.layout.regsSize; s != nil && at <= len(b) {
				s.Regs.ABI, s.Regs.Mask, s.Regs.Values = uint64(abi), a.SampleRegsUser, asWords(b[start:at])
			}
		}
	}
	if fields&SampleStackUser != 0 {
		size := countAt(b, at)
		if at += 8; size != 0 {
			used := countAt(b, at+size)
			if used > size || at+size > len(b) {
				return -1
			}
			if s != nil {
				s.Stack = b[at : at+used : at+used]
			}
			at += size + 8
		}
	}
	return len(b) - at
}

// extraBytes returns what readTail does, without decoding the sample.
func (e *Event) extraBytes(b []byte) int { return e.readTail(b, nil) }

// decodeSample reports whether b is long enough for the event's fields.
func (e *Event) decodeSample(b []byte, r *Record) bool {
	s, at := &r.Sample, &e.layout.sample
	if *s = (Sample{}); e.readTail(b, s) < 0 {
		return false
	}
	at.decodeOrigin(b, &r.Origin)
	s.IP, s.Addr, s.Period = wordAt(b, at.ip), wordAt(b, at.addr), wordAt(b, at.period)
	if at.period == 0 && e.Attr.Flags&FlagFreq == 0 {
		s.Period = e.Attr.SamplePeriod
	}
	return true
}

// appendFixed appends those of the fields that the event samples.
func (e *Event) appendFixed(b []byte, fields []uint64, o Origin, s *Sample) []byte {
	for _, field := range fields {
		var v uint64
		switch field & e.Attr.SampleType {
		case 0:
			continue
		case SampleIdentifier, SampleID, SampleStreamID:
			v = o.ID
		case SampleTID:
			v = pair(o.PID, o.TID)
		case SampleTime:
			v = o.Time
		case SampleCPU:
			v = uint64(o.CPU)
		case SampleIP:
			v = s.IP
		case SampleAddr:
			v = s.Addr
		case SamplePeriod:
			v = s.Period
		}
		b = le.AppendUint64(b, v)
	}
	return b
}

// appendTail is the reverse of readTail. Fields that Sample lacks are left empty.
func (e *Event) appendTail(b []byte, s *Sample) []byte {
	a := &e.Attr
	zeros := func(words uint64) { b = append(b, make([]byte, 8*words)...) }
	if a.SampleType&SampleRead != 0 {
		fixed, each := a.readWords()
		if a.ReadFormat&readGroup != 0 {
			each = 1 // the number of counters
		}
		zeros(fixed + each)
	}
	if a.SampleType&SampleCallchain != 0 {
		b = appendWords(appendWords(b, uint64(len(s.Callchain))), s.Callchain...)
	}
	if a.SampleType&SampleRaw != 0 {
		b = le.AppendUint32(b, uint32((len(s.Raw)+4+7)&^7-4))
		b = wire.Pad(append(b, s.Raw...))
	}
	if a.SampleType&SampleBranchStack != 0 {
		zeros(1 + a.BranchSampleType/branchIndex&1)
	}
	if a.SampleType&SampleRegsUser != 0 {
		b = appendWords(b, s.Regs.ABI)
		for mask := a.SampleRegsUser; mask != 0 && s.Regs.ABI != 0; mask &= mask - 1 {
			v, _ := s.Regs.Get(bits.TrailingZeros64(mask))
			b = appendWords(b, v)
		}
	}
	if a.SampleType&SampleStackUser != 0 {
		b = appendWords(b, uint64(len(s.Stack)+7)&^7)
		if len(s.Stack) > 0 {
			b = appendWords(wire.Pad(append(b, s.Stack...)), uint64(len(s.Stack)))
		}
	}
	zeros(uint64(bits.OnesCount64(a.SampleType &^ decodedFields))) // each is one word when empty
	return b
}
