package perfdata

import (
	"cmp"
	"io"
	"math"
)

// sorter is the part of a Reader that runs ahead, as the relay's producer: it scans the file,
// merges the records that are due, and decodes them into the relay.
type sorter struct {
	fileOrder bool
	skim      bool
	file      io.ReaderAt // nil if the input cannot be read twice

	scanner scanner
	merger  merger
	decoder decoder
	relay   *relay
	err     error // of the merger

	lastTime     uint64
	late         int    // samples that came after a newer one
	lostReported uint64 // the sum of LOST counts that no final total has included yet
}

func newSorter(c *catalog, to *relay, opts ReaderOptions) *sorter {
	o := &sorter{fileOrder: opts.FileOrder, skim: opts.Skim, merger: merger{catalog: c, relay: to}, relay: to}
	o.scanner = scanner{catalog: c, syncWithConsumer: o.syncWithConsumer}
	return o
}

// syncWithConsumer passes on all records that are due, and then calls relay.syncWithConsumer.
func (o *sorter) syncWithConsumer(f func()) {
	o.passDue(everything)
	o.relay.syncWithConsumer(f)
}

// run passes on all records, and returns io.EOF or what stopped it.
func (o *sorter) run() error { return catchFault(o.passAll) }

func (o *sorter) passAll() error {
	s, m := &o.scanner, &o.merger
	for o.err == nil && s.next() {
		if o.enqueue(); !m.full() {
			continue
		}
		if o.passDue(everything); m.full() {
			o.flush()
		}
	}
	if o.flush(); o.err == nil && o.late > 0 {
		cause := "a CPU was held up while it wrote them, or the file is damaged, or its rounds are too large"
		if err := m.spool.fileErr; err != nil {
			cause = err.Error()
		}
		s.warnf("time runs backwards at %d samples: %s", o.late, cause)
	}
	return cmp.Or(o.err, s.err)
}

// enqueue queues the scanner's record and the rest of its run for sorting. A record that is not to
// be sorted is passed on at once.
func (o *sorter) enqueue() {
	s, m := &o.scanner, &o.merger
	if s.kind == RecordLost {
		o.lostReported += le.Uint64(s.bytes[headerSize+8:])
	}
	// Without FlagSampleIDAll only samples have a time, and sorting would separate them from their
	// mappings.
	waits := !o.fileOrder && s.time != 0 && s.time != math.MaxUint64 && s.event.Attr.Flags&FlagSampleIDAll != 0
	spooled := s.compressed || o.file == nil
	// Pass on the due records first. That makes room in the spool, and keeps this record from
	// overtaking them.
	if spooled || !waits || s.time <= m.limit {
		o.passDue(everything)
	}
	switch {
	case waits:
		rest, last := s.restOfRun()
		storage, at, size := o.file, s.offset, len(s.bytes)+len(rest)
		if spooled {
			storage, at = &m.spool, m.spool.add(s.bytes)
			m.spool.add(rest)
		}
		m.add(storage, at, size, s.time, last)
		// Pass on as many bytes as were queued, so that the consumer has work while a large round
		// is scanned.
		o.passDue(size)
	case s.kind == RecordRound && !o.fileOrder:
		m.finishRound()
	case o.err == nil:
		o.passCurrent()
	}
}

// flush passes on all that is queued.
func (o *sorter) flush() {
	o.merger.finishAll()
	o.passDue(everything)
}

// passCurrent passes on the scanner's record.
func (o *sorter) passCurrent() {
	s := &o.scanner
	if s.kind == RecordNote {
		*o.relay.add() = Record{Type: RecordNote, Note: s.bytes}
		o.relay.send() // notes can be large, so do not let them pile up
		return
	}
	record := o.pass(s.bytes, s.event, false)
	if record != nil && s.kind == RecordLostSamples && s.time == 0 && s.event.Attr.ReadFormat&readLost != 0 {
		// perf ends a recording with each event's total (record__read_lost_samples), which includes
		// the counts of the earlier LOST records.
		repeated := min(record.Lost, o.lostReported)
		record.Lost, o.lostReported = record.Lost-repeated, o.lostReported-repeated
	}
}

// pass decodes a record into the relay. inBlock says that b is in one of the relay's blocks, and so
// needs no copy. The scanner has checked the record, so this fails only if the file has changed.
func (o *sorter) pass(b []byte, e *Event, inBlock bool) *Record {
	if o.skim && recordType(b) == RecordSample {
		record := o.relay.add()
		record.Type, record.Misc, record.Event, record.Bytes = RecordSample, recordMisc(b), e, nil
		e.layout.sample.decodeOrigin(b, &record.Origin)
		return record
	}
	if !inBlock {
		b = o.relay.copyToBlock(b)
	}
	record := o.relay.add()
	if !o.decoder.decode(record, b, e) {
		o.relay.dropLast()
		o.err = errChanged
		return nil
	}
	return record
}

// everything is more bytes than a file has.
const everything = math.MaxInt

// passDue passes on records that are due, until they amount to size bytes.
func (o *sorter) passDue(size int) {
	m := &o.merger
	for size > 0 && o.err == nil && m.due() {
		r := m.heap.First()
		if r.event == nil {
			o.err = m.load(r)
			continue
		}
		b := r.unread()[:r.size:r.size]
		record := o.pass(b, r.event, r.inRelayBlock())
		if record == nil {
			return
		}
		passed := len(b)
		if record.Type == RecordSample {
			if r.time < o.lastTime {
				o.late++
			} else {
				passed += o.passAdjacent(r)
			}
			o.lastTime = r.time
		}
		size -= passed
		o.err = m.advance(r, passed)
	}
	if m.limit != 0 && !m.due() {
		m.finishDue()
	}
}

// passAdjacent is the fast path of passDue. It passes on the samples that follow the first record
// in r's window, up to the time at which another run comes first. It returns their size.
func (o *sorter) passAdjacent(r *run) int {
	if !r.inRelayBlock() || o.skim {
		return 0
	}
	c, until := o.merger.catalog, o.merger.topLeadsUntil()
	all := r.unread()[r.size:]
	rest := all
	for {
		b, e := c.leadingSample(rest)
		if e == nil || len(b) < e.layout.sample.end {
			break
		}
		time := wordAt(b, e.layout.sample.time)
		if time >= until {
			break
		}
		record := o.relay.add()
		if !e.decodeSample(b, record) {
			o.relay.dropLast()
			break
		}
		record.Type, record.Misc, record.Bytes, record.Event = RecordSample, recordMisc(b), b, e
		r.time, rest = time, rest[len(b):]
	}
	return len(all) - len(rest)
}

func (o *sorter) close() {
	o.scanner.close()
	o.merger.spool.close()
}
