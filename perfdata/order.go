package perfdata

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/gouprobe/gouprobe/internal/timeheap"
)

const (
	// maxRuns bounds the runs that wait. Real files have a few per ring and round.
	maxRuns = 1 << 18
	// Runs share windowBudget, but a window always holds at least one record.
	windowBudget = 4 << 20
	maxWindows   = 32 << 20
	minWindow    = 1 << 10
)

// run is a series of adjacent records in time order, such as one pass over one
// ring. It is read a second time, through a small window, when it is merged.
type run struct {
	time     uint64 // of the first record
	storage  io.ReaderAt
	at, end  int64
	window   []byte // the bytes from windowAt
	windowAt int64
	buffer   []byte // for a window of less than a block
	event    *Event // of the first record; nil if that is not loaded
	size     int    // of that record
}

// unread returns the bytes of the window from the run's next record on.
func (r *run) unread() []byte { return r.window[r.at-r.windowAt:] }

// inRelayBlock reports whether the window is one of the relay's blocks, whose records need no copy.
func (r *run) inRelayBlock() bool { return len(r.window) == blockSize }

// merger puts records in time order. It follows the rule of perf's __ordered_events__flush: when a
// round ends, no record can follow that is older than the newest record of the previous round. The
// records up to that time are due, which means that they can be delivered.
type merger struct {
	catalog *catalog
	relay   *relay
	spool   spool // holds records that cannot be read again from the file

	heap     timeheap.Heap[*run]
	open     *run // still growing, and not yet in the heap
	openTime uint64
	freeRuns []*run
	windows  int // bytes in the buffers of all runs

	newest, newestBefore uint64 // times in this round and in the one before
	limit                uint64 // records up to this time are due
}

// add queues size bytes of records at an offset in storage. Their times rise from time to last.
func (m *merger) add(storage io.ReaderAt, at int64, size int, time, last uint64) {
	r := m.open
	if r == nil || time < m.openTime || at != r.end || storage != r.storage {
		m.closeRun()
		if n := len(m.freeRuns); n > 0 {
			r, m.freeRuns = m.freeRuns[n-1], m.freeRuns[:n-1]
		} else {
			r = new(run)
		}
		*r = run{time: time, storage: storage, at: at, windowAt: at, buffer: r.buffer}
		m.open = r
	}
	r.end, m.openTime, m.newest = at+int64(size), last, max(m.newest, last)
}

func (m *merger) closeRun() {
	if m.open != nil {
		m.heap.Push(m.open, m.open.time)
		m.open = nil
	}
}

// full reports whether the queue must be emptied even though no round has ended.
func (m *merger) full() bool { return m.heap.Len() >= maxRuns || m.spool.full() }

func (m *merger) finishRound() {
	m.closeRun()
	m.limit, m.newestBefore, m.newest = m.newestBefore, m.newest, 0
}

func (m *merger) finishAll() {
	m.closeRun()
	m.limit = math.MaxUint64
}

// due reports whether the first record of the first run can be delivered. While any record is due, only
// records that are not due may be added.
func (m *merger) due() bool { return m.heap.Due(m.limit) }

// topLeadsUntil returns a time before which the records of the first run are due and precede those of all
// other runs.
func (m *merger) topLeadsUntil() uint64 { return min(m.limit, m.heap.SecondTime()) }

// advance drops the first size bytes of r, which is the first run.
func (m *merger) advance(r *run, size int) error {
	if r.at += int64(size); r.at == r.end {
		m.heap.Pop()
		m.freeRuns = append(m.freeRuns, r)
		m.closeWindow(r)
		return nil
	}
	err := m.load(r)
	m.heap.Delay(r.time)
	return err
}

var errChanged = errors.New("it changed while it was being read")

// load brings a run's first record into its window.
func (m *merger) load(r *run) error {
	b := r.unread()
	if len(b) < headerSize || recordSize(b) > len(b) {
		if err := m.refill(r, b); err != nil {
			return err
		}
		return m.load(r)
	}
	size := recordSize(b)
	b, r.size = b[:size], size
	if size < headerSize || recordType(b) >= firstUserRecord {
		return errChanged
	}
	_, e := m.catalog.leadingSample(b)
	if e == nil {
		e, _ = m.catalog.eventOf(b)
	}
	if r.event = e; e == nil {
		return errChanged
	}
	at := &e.layout.sample
	if recordType(b) != RecordSample {
		b, at = e.trailerOf(b), &e.layout.trailer
	}
	if len(b) < at.end {
		return errChanged
	}
	r.time = wordAt(b, at.time)
	return nil
}

// refill reads more of a run into its window. part is the incomplete record that the window has left.
func (m *merger) refill(r *run, part []byte) error {
	need := headerSize
	if len(part) >= headerSize {
		need = recordSize(part)
	}
	size := max(need, min(max(windowBudget/m.heap.Len(), minWindow), blockSize))
	size = int(min(int64(size), r.end-r.at))
	if size < need {
		return errChanged
	}
	m.closeWindow(r)
	r.window = m.openWindow(r, size)
	if n, err := r.storage.ReadAt(r.window, r.at); n < size {
		if errors.Is(err, io.EOF) {
			err = errChanged
		}
		return fmt.Errorf("reading it again to sort it: %w", err)
	}
	return nil
}

func (m *merger) openWindow(r *run, size int) []byte {
	if size == blockSize {
		return m.relay.borrow() // windowBudget bounds how many runs have one
	}
	if size > len(r.buffer) {
		if m.windows > maxWindows {
			m.dropWindows()
		}
		// Twice the old size, so that a reused run soon stops allocating.
		grown := max(size, min(2*len(r.buffer), blockSize))
		m.windows += grown - len(r.buffer)
		r.buffer = make([]byte, grown)
	}
	return r.buffer[:size]
}

func (m *merger) closeWindow(r *run) {
	if r.inRelayBlock() {
		m.relay.giveBack(r.window)
	}
	r.window, r.windowAt = nil, r.at
}

func (m *merger) dropWindows() {
	for r := range m.heap.All {
		m.closeWindow(r)
		r.buffer, r.event = nil, nil
	}
	m.freeRuns, m.windows = nil, 0
}

// finishDue is called after the last record that is due. It makes nothing due until the next round
// ends, and frees the part of the spool that has been read.
func (m *merger) finishDue() {
	if m.limit = 0; len(m.spool.blocks) == 0 {
		return
	}
	oldest := m.spool.end
	keep := func(r *run) {
		if r != nil && r.storage == io.ReaderAt(&m.spool) {
			oldest = min(oldest, r.at)
		}
	}
	keep(m.open)
	for r := range m.heap.All {
		keep(r)
	}
	m.spool.release(oldest)
}
