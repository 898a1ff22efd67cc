package perfdata

import (
	"fmt"

	"github.com/gouprobe/gouprobe/perfdata/internal/bundle"
	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

const (
	maxWarnings = 20
	// maxCatalog bounds the estimated memory of a file's events, ids, formats
	// and names. 60,000 tracepoints fit.
	maxCatalog = 256 << 20
	costPerID  = 48
	// costPerByte is the memory that one byte of text takes once it is parsed.
	costPerByte  = 4
	costPerEvent = 512
)

// catalog is what a Reader knows about the file's events and origin. It comes
// from the header, from a pipe's records and from a Writer's notes.
type catalog struct {
	events   []*Event
	info     Info
	buildIDs map[string]string
	// attachments are described in package attachment.
	attachments [][]byte
	// byWriter is set once a note shows that a Writer made the file, which allows stricter checks.
	byWriter bool

	byID      map[uint64]*Event
	recent    [1024]idEntry // caches byID; ids are consecutive (perf_event_alloc)
	idOffsets idOffsets
	numbered  map[uint32]*Event // by a Writer's index
	// A pipe may bring names and formats before or after their events.
	names          []string
	formats        map[uint64]*tracepoint.Format
	awaitingFormat map[uint64][]*Event // events that lack a format, by its id
	cost           int

	warn     func(string)
	warnings int
	err      error // ends the reading
}

type idEntry struct {
	id    uint64
	event *Event
}

func newCatalog(warn func(string)) *catalog {
	return &catalog{
		warn: warn, buildIDs: map[string]string{}, byID: map[uint64]*Event{}, numbered: map[uint32]*Event{},
		formats: map[uint64]*tracepoint.Format{}, awaitingFormat: map[uint64][]*Event{},
	}
}

func (c *catalog) warnf(format string, args ...any) {
	c.warnings++
	switch {
	case c.warnings <= maxWarnings:
		c.warn(fmt.Sprintf(format, args...))
	case c.warnings == maxWarnings+1:
		c.warn("the file has more damage, which is not listed")
	}
}

func (c *catalog) warnUnfinished(end int64) {
	c.warnf("the recording was not finished (was the recorder killed?): it breaks off at offset %d", end)
}

// reserve counts memory against maxCatalog, and reports whether the total still fits.
func (c *catalog) reserve(bytes int) bool {
	if c.cost += bytes; c.cost > maxCatalog && c.err == nil {
		c.err = fmt.Errorf("its events, ids and names would take over %d MiB; it is probably damaged", maxCatalog>>20)
	}
	return c.cost <= maxCatalog
}

// lookup returns the event with the given id, or nil.
func (c *catalog) lookup(id uint64) *Event {
	slot := &c.recent[id%uint64(len(c.recent))]
	if slot.id != id || slot.event == nil {
		slot.id, slot.event = id, c.byID[id]
	}
	return slot.event
}

// leadingSample returns the whole sample at the start of b, and the event that its id names. The
// event is nil if there is no such sample or event. It is the fast path of eventOf.
func (c *catalog) leadingSample(b []byte) ([]byte, *Event) {
	idAt := c.idOffsets.inSample
	if idAt == 0 || len(b) < headerSize || recordType(b) != RecordSample {
		return nil, nil
	}
	size := recordSize(b)
	if size > len(b) || size < idAt+8 {
		return nil, nil
	}
	return b[:size:size], c.lookup(le.Uint64(b[idAt : idAt+8]))
}

// eventOf returns the event whose layout applies to a kernel record, or nil. known is true if the
// event was found by the record's id.
func (c *catalog) eventOf(b []byte) (e *Event, known bool) {
	if len(c.events) == 0 {
		return nil, false
	}
	isSample := recordType(b) == RecordSample
	idOffset, at := c.idOffsets.inSample, c.idOffsets.inSample
	if !isSample {
		idOffset, at = c.idOffsets.inOthers, len(b)-c.idOffsets.inOthers
	}
	if idOffset == 0 || len(c.byID) == 0 {
		return c.events[0], false
	}
	if at < headerSize || at+8 > len(b) {
		return nil, false
	}
	id := le.Uint64(b[at:])
	if e := c.lookup(id); e != nil {
		return e, true
	}
	// Records that perf synthesizes have id 0, and perf ignores the id if there is only one event
	// (evlist__event2evsel).
	if id == 0 || !c.byWriter && (len(c.events) == 1 || !isSample) {
		return c.events[0], false
	}
	return nil, false
}

func (c *catalog) addEvent(a Attr) *Event {
	c.reserve(costPerEvent)
	e := &Event{Index: len(c.events)}
	c.events = append(c.events, e)
	c.setAttr(e, a)
	if a.Type == TypeTracepoint {
		if e.Format = c.formats[a.Config]; e.Format == nil {
			c.awaitingFormat[a.Config] = append(c.awaitingFormat[a.Config], e)
		}
	}
	e.Name = e.defaultName()
	c.applyName(e)
	return e
}

func (c *catalog) setAttr(e *Event, a Attr) {
	e.Attr, e.layout = a, newLayout(&a)
	c.idOffsets = c.events[0].layout.idOffsets()
}

func (c *catalog) applyName(e *Event) {
	if e.Index < len(c.names) && c.names[e.Index] != "" {
		e.Name = c.names[e.Index]
	}
}

func (c *catalog) addIDs(e *Event, ids []byte) {
	if !c.reserve(len(ids) / 8 * costPerID) {
		return
	}
	for _, id := range asWords(ids) {
		if c.byID[id] != e {
			c.byID[id] = e
			c.recent[id%uint64(len(c.recent))] = idEntry{}
			e.IDs = append(e.IDs, id)
		}
	}
}

func (c *catalog) addFeature(f feature, offset int64) {
	if !usedFeature(f.id) || !c.reserve(len(f.data)*costPerByte) {
		return
	}
	var err error
	switch f.id {
	case featTracingData:
		err = c.addFormats(f.data)
	case featBuildID:
		err = decodeBuildIDs(f.data, c.buildIDs)
	case featEventDesc:
		c.names, err = decodeEventNames(f.data)
		for _, e := range c.events[:min(len(c.events), len(c.names))] {
			c.applyName(e)
		}
	default:
		err = c.info.decode(f)
	}
	if err != nil {
		c.warnf("feature %d, listed at offset %d, is damaged: %v", f.id, offset, err)
	}
}

func (c *catalog) addFormats(data []byte) error {
	formats, err := bundle.Decode(data)
	for _, f := range formats {
		c.formats[f.ID] = f
		for _, e := range c.awaitingFormat[f.ID] {
			if e.Format != nil {
				continue
			}
			unnamed := e.Name == e.defaultName()
			if e.Format = f; unnamed {
				e.Name = e.defaultName()
			}
		}
		delete(c.awaitingFormat, f.ID)
	}
	return err
}

// addAttrRecord takes in the body of a pipe's HEADER_ATTR.
func (c *catalog) addAttrRecord(b []byte) error {
	if len(b) < minAttrSize {
		return errShort
	}
	size := max(int(le.Uint32(b[4:])), minAttrSize)
	if size > len(b) {
		return errShort
	}
	ids := b[size:]
	if c.byWriter && (len(ids) < 8 || c.byID[le.Uint64(ids)] != nil) {
		return nil // the notes have declared the event; this copy is for perf
	}
	c.addIDs(c.addEvent(decodeAttr(b[:size])), ids)
	return nil
}

const updateName = 2 // PERF_EVENT_UPDATE__NAME

// updateEvent takes in the body of an EVENT_UPDATE.
func (c *catalog) updateEvent(b []byte) {
	in := wire.Cursor{Rest: b}
	kind, e := in.U64(), c.byID[in.U64()]
	if kind == updateName && e != nil && c.reserve(len(b)) && (!c.byWriter || e.Name == e.defaultName()) {
		e.Name = string(wire.UntilNUL(in.Rest))
	}
}
