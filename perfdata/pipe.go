package perfdata

import (
	"bytes"

	"github.com/gouprobe/gouprobe/perfdata/internal/bundle"
	"github.com/gouprobe/gouprobe/perfdata/internal/wire"
)

// announceFor announces events if the records in parts need any.
//
// Tracepoints are announced as late as possible, so that they share one record of tracing data. At a
// second one, perf 7.3 frees the formats that the earlier events still use (trace_event__init).
func (w *Writer) announceFor(parts [][]byte) error {
	var b []byte
	if len(parts) == 1 {
		b = parts[0]
	} else {
		b = bytes.Join(parts, nil)
	}
	needed := w.unannounced[w.events[0]] // perf needs an event before any record
	tracepoints := needed && w.events[0].Format != nil
	for b = b[:wholeRecords(b)]; len(b) > 0 && !tracepoints; b = b[recordSize(b):] {
		if e := w.eventOf(b[:recordSize(b)]); w.unannounced[e] {
			needed, tracepoints = true, e.Format != nil
		}
	}
	if !needed {
		return nil
	}
	return w.announce(tracepoints)
}

// eventOf returns the event that a record's id names, or nil.
func (w *Writer) eventOf(b []byte) *Event {
	offsets := w.events[0].layout.idOffsets()
	at := len(b) - offsets.inOthers
	if recordType(b) == RecordSample {
		at = offsets.inSample
	}
	if recordType(b) >= firstUserRecord || at < headerSize || at+8 > len(b) {
		return nil
	}
	return w.byID[le.Uint64(b[at:])]
}

// announce tells a perf that reads the pipe about new events, with or without the tracepoints. perf
// cannot add ids to an existing event (perf_event__process_attr). So the ids that do not fit in one
// record go to a second event of the same name.
func (w *Writer) announce(tracepoints bool) error {
	const maxIDs = (maxRecordSize - headerSize - attrSize) / 8
	var attrs, names []byte
	var events []*Event
	// perf script shows stacks only if the first event of their type has them (process_attr).
	for _, firstPass := range []bool{true, false} {
		for _, e := range w.events {
			goesFirst := e.Index == 0 || e.Attr.SampleType&SampleCallchain != 0
			if w.unannounced[e] && goesFirst == firstPass && (tracepoints || e.Format == nil) {
				events = append(events, e)
			}
		}
	}
	for _, e := range events {
		delete(w.unannounced, e)
		ids := e.IDs
		for first := true; first || len(ids) > 0; first = false {
			n := min(len(ids), maxIDs)
			attrs = append(attrs, sealRecord(appendWords(e.Attr.append(beginRecord(nil, recordAttr, 0)), ids[:n]...))...)
			if n > 0 {
				b := appendWords(beginRecord(nil, recordEventUpdate, 0), updateName, ids[0])
				names = append(names, sealRecord(appendName(b, e.Name))...)
			}
			ids = ids[n:]
		}
	}
	if formats := formatsOf(events); len(formats) > 0 {
		attrs = append(attrs, w.tracingDataRecord(bundle.Encode(formats))...)
	}
	return w.flush(append(attrs, names...))
}

// featureRecord returns a pipe's record for a feature, or nothing if it is too large for one.
func featureRecord(f feature) []byte {
	b := wire.Pad(append(beginRecord(nil, recordFeature, 0), f.tagged()...))
	if len(b) > maxRecordSize {
		return nil
	}
	return sealRecord(b)
}

// tracingDataRecord returns a record and the bundle that follows it. perf never resets its count of
// the tracing data read (trace_data_size in util/trace-event-read.c), and
// perf_event__process_tracing_data accepts only that running total as the size. So from the second
// record on, the true size is in the field that perf leaves unused.
func (w *Writer) tracingDataRecord(data []byte) []byte {
	first := w.bundled == 0
	w.bundled += len(data)
	padding := -w.bundled & 7
	data = append(data, make([]byte, padding)...)
	trueSize := uint32(len(data))
	if first {
		trueSize = 0
	}
	b := appendWords(beginRecord(nil, recordTracingData, 0), pair(uint32(w.bundled+padding), trueSize))
	return append(sealRecord(b), data...)
}
