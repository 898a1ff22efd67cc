package export

import (
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/report"
)

// The numbers of Perfetto's protos/perfetto/trace/perfetto_trace.proto, a group for each message.
const (
	tracePacket = 1

	packetClockSnapshot   = 6
	packetTimestamp       = 8
	packetSequenceID      = 10
	packetTrackEvent      = 11
	packetInternedData    = 12
	packetSequenceFlags   = 13
	packetClockID         = 58
	packetDefaults        = 59
	packetTrackDescriptor = 60
	flagStateCleared      = 1

	snapshotClocks     = 1
	clockID            = 1
	clockTimestamp     = 2
	clockIsIncremental = 3
	traceClock         = 6  // BUILTIN_CLOCK_BOOTTIME, whose readings Perfetto shows as they are
	deltaClock         = 64 // the first of the clocks that a sequence may define for itself

	defaultsTrackEvent = 11
	defaultsClockID    = 58
	eventDefaultsTrack = 11

	internedEventNames      = 2
	internedAnnotationNames = 3
	internedID              = 1
	internedName            = 2

	trackUUID    = 1
	trackName    = 2
	trackProcess = 3
	trackThread  = 4
	trackParent  = 5

	processPID  = 1
	processName = 6

	threadPID  = 1
	threadTID  = 2
	threadName = 5

	eventAnnotations = 4
	eventType        = 9
	eventNameRef     = 10
	eventTrack       = 11
	sliceBegin       = 1
	sliceEnd         = 2
	instant          = 3

	annotationNameRef = 1
	annotationBool    = 2
	annotationUint    = 3
	annotationInt     = 4
	annotationDouble  = 5
	annotationString  = 6
	annotationName    = 10
	annotationMembers = 11
)

type message = output.Message

// packetWriter writes the packets of a Perfetto trace, all in one sequence. It keeps them small as Perfetto's
// own library does: names go by number, a time counts from the one before, and one track needs no mention.
type packetWriter struct {
	out *output.Buffer

	started      bool   // an event has been written
	now          uint64 // where deltaClock stands
	defaultTrack uint64
	uuids        uint64

	events        map[string]*eventNames
	funcs         []*sliceNames // by Func.Index
	annotationIDs map[string]uint64
	layouts       output.Table[namedIntegers]
}

// eventNames has the numbers that stand for the name of an event, and for those of the values that it had last.
type eventNames struct {
	id     uint64 // 0 for no name
	values []valueName
}

type valueName struct {
	name string
	id   uint64
}

type sliceNames struct{ begin, end eventNames }

func newPacketWriter(w io.Writer) *packetWriter {
	p := &packetWriter{out: output.NewBuffer(w), events: map[string]*eventNames{"": {}}, annotationIDs: map[string]uint64{}}
	p.out.Expand = p.expand
	p.packet(message{}.Uint(packetSequenceFlags, flagStateCleared))
	return p
}

func (p *packetWriter) packet(m message) {
	p.out.B = message(p.out.B).Bytes(tracePacket, m.Uint(packetSequenceID, 1))
}

// describe writes a track's descriptor and returns its uuid. If uuid is 0, it assigns a new one.
func (p *packetWriter) describe(uuid uint64, descriptor message) uint64 {
	if uuid == 0 {
		p.uuids++
		uuid = p.uuids
	}
	p.packet(message{}.Bytes(packetTrackDescriptor, descriptor.Uint(trackUUID, uuid)))
	return uuid
}

// intern writes the packet that lets a number stand for a name.
func (p *packetWriter) intern(table protowire.Number, id uint64, name string) {
	p.packet(message{}.Bytes(packetInternedData, message{}.Bytes(table, message{}.Uint(internedID, id).Text(internedName, name))))
}

func (p *packetWriter) named(name string) *eventNames {
	names := p.events[name]
	if names == nil {
		names = &eventNames{id: uint64(len(p.events))}
		p.events[name] = names
		p.intern(internedEventNames, names.id, name)
	}
	return names
}

func (p *packetWriter) namesOf(fn *report.Func) *sliceNames {
	if fn.Index >= len(p.funcs) || p.funcs[fn.Index] == nil {
		p.addFunc(fn)
	}
	return p.funcs[fn.Index]
}

func (p *packetWriter) addFunc(fn *report.Func) {
	for fn.Index >= len(p.funcs) {
		p.funcs = append(p.funcs, nil)
	}
	p.funcs[fn.Index] = &sliceNames{begin: eventNames{id: p.named(fn.Name).id}}
}

func (p *packetWriter) valueNamed(name string) valueName {
	id := p.annotationIDs[name]
	if id == 0 {
		id = uint64(len(p.annotationIDs) + 1)
		p.annotationIDs[name] = id
		p.intern(internedAnnotationNames, id, name)
	}
	return valueName{name, id}
}

// start makes the time and the track of the first event those that the others refer to.
func (p *packetWriter) start(time, uuid uint64) {
	p.started, p.now, p.defaultTrack = true, time, uuid
	clocks := message{}.
		Bytes(snapshotClocks, message{}.Uint(clockID, traceClock).Uint(clockTimestamp, time)).
		Bytes(snapshotClocks, message{}.Uint(clockID, deltaClock).Uint(clockTimestamp, time).Uint(clockIsIncremental, 1))
	defaults := message{}.Uint(defaultsClockID, deltaClock).Bytes(defaultsTrackEvent, message{}.Uint(eventDefaultsTrack, uuid))
	p.packet(message{}.Bytes(packetClockSnapshot, clocks).Bytes(packetDefaults, defaults))
}

// event writes an event whose values are decoded.
func (p *packetWriter) event(kind byte, time, uuid uint64, names *eventNames, values []value.Value) {
	for i := range values {
		if i >= len(names.values) || names.values[i].name != values[i].Name {
			names.values = append(names.values[:i], p.valueNamed(values[i].Name))
		}
	}
	if !p.started {
		p.start(time, uuid)
	}
	m, packet := message(p.out.B).Begin(tracePacket)
	if m = m.Uint(packetSequenceID, 1); time >= p.now {
		m, p.now = m.Uint(packetTimestamp, time-p.now), time
	} else { // a wait is known only at its end, and a slice may begin late; deltaClock cannot go back
		m = m.Uint(packetTimestamp, time).Uint(packetClockID, traceClock)
	}
	m, event := m.Begin(packetTrackEvent)
	if m = m.Uint(eventType, uint64(kind)); uuid != p.defaultTrack {
		m = m.Uint(eventTrack, uuid)
	}
	if names.id != 0 {
		m = m.Uint(eventNameRef, names.id)
	}
	for i := range values {
		annotation, start := m.Begin(eventAnnotations)
		m = annotate(annotation.Uint(annotationNameRef, names.values[i].id), &values[i]).End(start)
	}
	p.out.B = m.End(event).End(packet)
}

// annotate appends what follows the name in a value's annotation.
func annotate(m message, v *value.Value) message {
	switch kind, n := value.Word(v); {
	case kind == value.KindInt:
		return m.Uint(annotationInt, n)
	case kind == value.KindUint:
		return m.Uint(annotationUint, n)
	case kind == value.KindBool:
		return m.Uint(annotationBool, n)
	case kind == value.KindFloat:
		f, _ := v.Float64()
		return m.Float(annotationDouble, f)
	case kind == value.KindStruct && len(v.Fields()) > 0:
		for i := range v.Fields() {
			member, start := m.Begin(annotationMembers)
			m = annotate(member.Text(annotationName, v.Fields()[i].Name), &v.Fields()[i]).End(start)
		}
		return m
	}
	// As in the listing, where quotes tell a string from a remark.
	m, start := m.Begin(annotationString)
	return message(value.AppendText(m, v)).End(start)
}
