package export

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
)

// The packets of most calls are made by the goroutine that writes the output. It gets shorthand for them between
// the other packets, and makes of it the bytes that [packetWriter.event] would.
//
// The shorthand is a byte with the event's type, which is not a packet's tag, and four words of 32 bits: the time since
// the last event, the track or 0, the name, and the index in packetWriter.layouts or 0. The values' data follows.
const shortEventSize = 1 + 4*4

// namedIntegers is a layout with the number of each value's name.
type namedIntegers struct {
	*value.Integers
	argIDs, resultIDs []uint64
}

// shortEvent writes the begin or the end of a slice as shorthand, and reports whether it could. The decoder may be nil.
func (p *packetWriter) shortEvent(kind byte, time, uuid, name uint64, d *value.Integers, data []byte) bool {
	if !p.started || time < p.now || (time-p.now|uuid|name)>>32 != 0 {
		return false
	}
	var layout uint32
	if d != nil {
		if d.Tag == 0 {
			p.addLayout(d)
		}
		layout = d.Tag
	}
	if uuid == p.defaultTrack {
		uuid = 0
	}
	b := binary.LittleEndian.AppendUint64(append(p.out.B, kind), time-p.now|uuid<<32)
	b = binary.LittleEndian.AppendUint64(b, name|uint64(layout)<<32)
	p.out.B, p.now = append(b, data...), time
	return true
}

// addLayout names the values as report.Event does.
func (p *packetWriter) addLayout(d *value.Integers) {
	values := d.Decode(nil, make([]byte, d.Size()))
	ids := make([]uint64, len(values))
	for i := range values {
		ids[i] = p.valueNamed(values[i].Name).id
	}
	l := namedIntegers{d, ids, slices.Clone(ids)}
	if results, _ := value.SplitOutputs(values); len(results) == 1 {
		l.resultIDs[0] = p.valueNamed("ret").id
	}
	d.Tag = p.layouts.Add(l)
}

// Tags of one byte are spelled out below, so that several go in one append. These are their wire types.
const wireNumber, wireBytes = 0, 2

// expand is an [output.Expander].
func (p *packetWriter) expand(dst, src []byte) (_, rest []byte) {
	m, le, layouts := message(dst), binary.LittleEndian, p.layouts.Items()
	for len(src) > 0 && len(m) < output.ChunkSize {
		if src[0] == tracePacket<<3|wireBytes {
			_, size := protowire.ConsumeBytes(src[1:])
			m, src = append(m, src[:1+size]...), src[1+size:]
			continue
		}
		short := src[:shortEventSize]
		src = src[shortEventSize:]
		packet := len(m) + 2
		m = append(m, tracePacket<<3|wireBytes, 0, packetSequenceID<<3|wireNumber, 1, packetTimestamp<<3|wireNumber).Varint(uint64(le.Uint32(short[1:])))
		event := len(m) + 2
		m = append(m, packetTrackEvent<<3|wireBytes, 0, eventType<<3|wireNumber, short[0])
		if uuid := le.Uint32(short[5:]); uuid != 0 {
			m = append(m, eventTrack<<3|wireNumber).Varint(uint64(uuid))
		}
		if name := le.Uint32(short[9:]); name != 0 {
			m = append(m, eventNameRef<<3|wireNumber).Varint(uint64(name))
		}
		if layout := le.Uint32(short[13:]); layout != 0 {
			l := &layouts[layout]
			m, src = l.annotate(m, short[0], src), src[l.Size():]
		}
		if len(m)-packet <= output.MaxShort {
			m = m.EndShort(event).EndShort(packet)
		} else {
			m = m.End(event).End(packet)
		}
	}
	return m, src
}

func (l *namedIntegers) annotate(m message, eventKind byte, data []byte) message {
	ids := l.argIDs
	if eventKind == sliceEnd {
		ids = l.resultIDs
	}
	for i, id := range ids {
		kind, n := l.Word(i, data)
		tag := byte(annotationInt<<3 | wireNumber)
		if kind == value.KindUint {
			tag = annotationUint<<3 | wireNumber
		}
		if id < 1<<7 && n < 1<<28 && kind != value.KindPointer { // the usual case, in two stores
			number, size := shortVarint(uint32(n))
			head := eventAnnotations<<3 | wireBytes | uint64(3+size)<<8 | (annotationNameRef<<3|wireNumber)<<16 | id<<24 | uint64(tag)<<32
			end := len(m) + 5 + size
			m = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(m, head)[:end-size], number)[:end]
			continue
		}
		start := len(m) + 2
		if m = append(m, eventAnnotations<<3|wireBytes, 0, annotationNameRef<<3|wireNumber).Varint(id); kind == value.KindPointer {
			text := len(m) + 2
			m = message(l.AppendText(append(m, annotationString<<3|wireBytes, 0), i, data)).EndShort(text)
		} else {
			m = append(m, tag).Varint(n)
		}
		m = m.EndShort(start)
	}
	return m
}

// shortVarint returns the bytes of a number below 1<<28 as a word, and how many they are.
func shortVarint(n uint32) (word uint32, size int) {
	if n < 1<<7 {
		return n, 1
	}
	size = (bits.Len32(n) + 6) / 7
	return n&0x7f | n<<1&0x7f00 | n<<2&0x7f0000 | n<<3&0x7f000000 | 0x808080>>((32-8*size)&31), size
}
