package export

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/report"
)

// The files in the folder of a CTF trace. Readers take any other file there for a stream, so the names have a folder of their own.
const (
	CTFEvents   = "gouprobe_events"
	CTFNames    = "names/functions.txt"
	CTFMetadata = "metadata"
)

// Trace Compass builds call stacks from events of the first two names, by their field addr and their
// contexts vpid, vtid and procname (LttngUstCallStackProvider). An exit that it saw no entry for
// would end another call, so that has a name of its own.
const (
	ctfEntry    = "lttng_ust_cyg_profile_fast:func_entry"
	ctfExit     = "lttng_ust_cyg_profile_fast:func_exit"
	ctfLoneExit = "gouprobe:exit_without_entry"
)

const (
	ctfMagic      = 0xc1fc1fc1
	ctfHeaderSize = 72 // of a packet, with its context
	ctfPacketSize = 128 << 10

	firstSpareTID  = 10_000_000 // above the kernel's PID_MAX_LIMIT
	firstSpareAddr = 1 << 62    // no process has such an address
	// maxAddrs bounds the table of names, which grows with each process that loads a library elsewhere.
	maxAddrs = 1 << 20
)

// ctfClass is a class of events. Each shape of fields gets its own, so a value that is not known needs no stand-in.
type ctfClass struct {
	id     uint32
	name   string
	fields []string
	types  []fieldType
	// listsInexact says that the field "inexact" follows the others.
	listsInexact bool
}

// ctfLane is what a viewer takes for a thread: its calls must nest, and its name must stay the same meanwhile.
type ctfLane struct {
	vtid int
	comm string
}

type ctfTrace struct {
	events *stream.Stream
	out    *output.Buffer
	uuid   [16]byte

	classes []*ctfClass
	byShape map[string]*ctfClass
	fields  fieldList
	inexact []byte
	funcs   map[uint64]*report.Func // by addr

	lanes stream.Slots[ctfLane] // a vtid of 0 until the call has one
	busy  map[[2]int]bool       // the threads, by pid and tid, whose lanes have open calls

	packet        []byte // its events
	begin, now    uint64 // its first time and its last
	packets, lost uint64
	movedInTime   uint64 // how many events came late
}

// CTF writes a trace in the Common Trace Format 1.8, to the files that the constants name. The stream must have Source.Reread.
func CTF(eventFile, nameFile, metadataFile io.Writer, events *stream.Stream) error {
	info, err := infoOf(events)
	if err != nil {
		return err
	}
	t := &ctfTrace{
		events: events, out: output.NewBuffer(eventFile),
		fields:  fieldList{fieldRules: fieldRules{floats: true, pretty: true}},
		byShape: map[string]*ctfClass{}, funcs: map[uint64]*report.Func{}, busy: map[[2]int]bool{},
	}
	_, _ = rand.Read(t.uuid[:]) // it cannot fail
	events.Opened = func(c *stream.Call) { *t.lanes.Of(c) = ctfLane{} }
	err = events.Each(t.add)
	t.endPacket()
	if err := cmp.Or(err, t.out.Close()); err != nil {
		return err
	}
	if events.WarnOfGaps(); t.movedInTime > 0 {
		events.Warn(fmt.Sprintf("%d events are out of order, which CTF does not allow; each has the time of the event before it", t.movedInTime))
	}
	return cmp.Or(t.writeNames(nameFile), t.writeMetadata(metadataFile, info))
}

func (t *ctfTrace) add(e *stream.Event) error {
	if e.Type == report.TypeLost {
		t.addLoss(e)
		return t.out.Spill()
	}
	if e.Time < t.now {
		t.movedInTime++
	}
	if t.now = max(t.now, e.Time); len(t.packet) == 0 {
		t.begin = t.now
	}
	c, l, name := e.Selected, &t.fields, e.Name
	switch e.Type {
	case report.TypeEvent:
		l.reset(name)
		if l.addNumber("ip", typeAddress, e.Addr); e.Func != nil {
			l.addString("func", e.Func.Name, false)
		}
		if e.Plain() {
			l.addNumber("period", typeUint, e.Count)
		}
		l.addValues(e.Args())
	case report.TypeCall:
		name = ctfEntry
		t.beginFields(name, e)
		l.addValues(e.Args())
	default:
		if name = ctfExit; !c.Entered() {
			name = ctfLoneExit
		}
		t.beginFields(name, e)
		l.addEnding(c.Call, t.events.HasOffCPU())
		l.addResults(e.Results())
	}
	lane := t.lane(c, e)
	if e.Type == report.TypeReturn && c.Outer == nil {
		delete(t.busy, [2]int{e.PID, lane.vtid})
	}
	if t.appendEvent(name, lane, e); len(t.packet) >= ctfPacketSize {
		t.endPacket()
	}
	return t.out.Spill()
}

// beginFields starts the fields of an entry or an exit. Viewers have one table of names for all
// processes, so a function gets a spare address if another has had its own.
func (t *ctfTrace) beginFields(name string, e *stream.Event) {
	fn, addr := e.Call.Func, e.Addr
	owner := t.funcs[addr]
	if owner != fn && (owner != nil || addr == 0 || len(t.funcs) >= maxAddrs) {
		addr = firstSpareAddr + uint64(fn.Index)
	}
	if owner != fn {
		t.funcs[addr] = fn
	}
	t.fields.reset(name)
	t.fields.addNumber("addr", typeAddress, addr)
	t.fields.addString("func", fn.Name, false)
}

// lane returns the lane of c, which may be nil. An outermost call takes its thread's, unless a
// fiber or a goroutine that has run there before has calls open in it.
func (t *ctfTrace) lane(c *stream.Call, e *stream.Event) ctfLane {
	if c == nil {
		return ctfLane{e.TID, names.Escape(e.Comm)}
	}
	lane := t.lanes.Of(c)
	switch thread := [2]int{e.PID, e.TID}; {
	case lane.vtid != 0:
	case c.Outer != nil:
		*lane = t.lane(c.Outer, e)
	case t.busy[thread]:
		*lane = ctfLane{firstSpareTID + c.Track, names.Escape(e.Comm)}
	default:
		*lane, t.busy[thread] = t.lane(nil, e), true
	}
	return *lane
}

// class returns the class for the present fields.
func (t *ctfTrace) class(name string) *ctfClass {
	l := &t.fields
	listsInexact := slices.ContainsFunc(l.list, func(f field) bool { return f.inexact })
	if listsInexact {
		l.shape = append(l.shape, '!')
	}
	// For an empty string, babeltrace 2.0.4 prints what the field held in an earlier event of the class.
	for i, f := range l.list {
		if f.fieldType == typeText && len(f.text) == 0 {
			l.shape = binary.AppendUvarint(append(l.shape, '0'), uint64(i))
		}
	}
	class := t.byShape[string(l.shape)]
	if class == nil {
		class = &ctfClass{id: uint32(len(t.classes)), name: name, fields: l.identifiers(), listsInexact: listsInexact}
		for _, f := range l.list {
			class.types = append(class.types, f.fieldType)
		}
		t.classes, t.byShape[string(l.shape)] = append(t.classes, class), class
	}
	return class
}

// appendEvent adds the present fields to the packet, laid out as the metadata says.
func (t *ctfTrace) appendEvent(name string, lane ctfLane, e *stream.Event) {
	le, class := binary.LittleEndian, t.class(name)
	b := le.AppendUint64(le.AppendUint32(t.packet, class.id), t.now)
	b = le.AppendUint32(le.AppendUint32(b, uint32(e.PID)), uint32(lane.vtid))
	b = append(append(b, lane.comm...), 0)
	b = le.AppendUint32(le.AppendUint32(b, uint32(e.TID)), uint32(e.CPU))
	t.inexact = t.inexact[:0]
	for i := range t.fields.list {
		f := &t.fields.list[i]
		if f.fieldType == typeText {
			b = append(append(b, f.text...), 0)
		} else if f.fieldType != typeNone {
			b = le.AppendUint64(b, f.number)
		}
		if f.inexact {
			t.inexact = appendWord(t.inexact, class.fields[i])
		}
	}
	if class.listsInexact {
		b = append(append(b, t.inexact...), 0)
	}
	t.packet = b
}

// addLoss writes an empty packet with a higher count of discarded events. Readers place a loss
// between the ends of two packets, and can count none before the first.
func (t *ctfTrace) addLoss(e *stream.Event) {
	t.endPacket()
	if t.packets == 0 {
		t.begin, t.now = e.Time, e.Time
		t.writePacket()
	}
	t.begin, t.now, t.lost = t.now, max(t.now, e.Time), t.lost+e.Count
	t.writePacket()
}

func (t *ctfTrace) endPacket() {
	if len(t.packet) > 0 {
		t.writePacket()
	}
}

func (t *ctfTrace) writePacket() {
	le, bits := binary.LittleEndian, uint64(8*(ctfHeaderSize+len(t.packet)))
	b := le.AppendUint32(append(le.AppendUint32(t.out.B, ctfMagic), t.uuid[:]...), 0)
	for _, n := range [...]uint64{t.begin, t.now, bits, bits, t.packets, t.lost} {
		b = le.AppendUint64(b, n)
	}
	t.out.B, t.packet = append(b, t.packet...), t.packet[:0]
	t.packets++
}

// writeNames lists the functions as nm would, which Trace Compass can import (FunctionNameMapper).
func (t *ctfTrace) writeNames(w io.Writer) error {
	var b []byte
	for _, addr := range slices.Sorted(maps.Keys(t.funcs)) {
		b = fmt.Appendf(b, "%016x T %s\n", addr, names.Escape(t.funcs[addr].Name))
	}
	_, err := w.Write(b)
	return err
}
