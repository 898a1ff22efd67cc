// Package report turns a recording into a time-ordered stream of calls, returns
// and events, with their true stacks. It reads the files of gouprobe and of perf.
//
// Every call event is followed by exactly one return event for the same [Call],
// and the calls inside it end before it does.
package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Options adjust a [Reader]. The zero value is ready for use.
type Options struct {
	Symfs      string   // a folder to look for the recorded paths in
	DebugDirs  []string // more folders of separate debug files
	NoDemangle bool     // leave names as they are in the ELF files
	NoStacks   bool     // the consumer needs no stacks
	// Warn gets each thing that the user should know about the recording, once.
	Warn func(string)
	// Idle is called before the Reader waits for more of a live pipe.
	Idle func()
}

// Reader reads a recording's events in time order. Neither it nor the stacks
// that it returns are safe for concurrent use.
type Reader struct {
	opts     Options
	src      *perfdata.Reader
	unwinder *stackwalk.Unwinder
	warned   map[string]bool

	session *probetab.Session // nil in a file from perf
	cost    probetab.Cost
	tables  []*table // by their first site
	last    *table   // that of the latest sample
	sources []*source
	funcs   map[funcKey]*function
	faults  map[addr.Off][]faultPlace

	tasks
	losses losses

	rec   *perfdata.Record
	now   uint64
	cpu   int
	queue []Event // the events of rec
	next  int     // the first of them not yet returned
	err   error   // to return after them

	ended, free []*Call // calls whose return events are queued, and those for reuse
	values      []Value
	fetched     [][]byte

	samples, lost, dropped uint64
}

// Open opens the recording at path; "-" is the standard input.
func Open(path string, o Options) (*Reader, error) {
	r := &Reader{opts: o}
	src, err := perfdata.Open(path, r.sourceOptions())
	if err != nil {
		return nil, err
	}
	r.start(src)
	if path != "-" && !src.Lossless() {
		r.losses.path = path
	}
	return r, nil
}

// NewReader reads a recording from src.
func NewReader(src io.Reader, o Options) (*Reader, error) {
	r := &Reader{opts: o}
	records, err := perfdata.NewReader(src, r.sourceOptions())
	if err != nil {
		return nil, err
	}
	r.start(records)
	return r, nil
}

func (r *Reader) sourceOptions() perfdata.ReaderOptions {
	return perfdata.ReaderOptions{Warn: r.warn, Idle: r.opts.Idle}
}

func (r *Reader) start(src *perfdata.Reader) {
	r.src = src
	r.unwinder = stackwalk.New(src, stackwalk.Options{
		Symfs: r.opts.Symfs, DebugDirs: r.opts.DebugDirs, NoDemangle: r.opts.NoDemangle, Warn: r.warn,
	})
	r.funcs = map[funcKey]*function{}
	r.faults = map[addr.Off][]faultPlace{}
	r.threads = map[uint32]*thread{}
	r.processes = map[uint32]*process{}
}

// Next returns the next event, which is valid until the next call, or io.EOF.
func (r *Reader) Next() (*Event, error) {
	for r.next == len(r.queue) {
		if r.err != nil {
			return nil, r.err
		}
		r.refill()
	}
	r.next++
	return &r.queue[r.next-1], nil
}

// refill turns the next record into events.
func (r *Reader) refill() {
	r.queue, r.next = r.queue[:0], 0
	if len(r.ended) > 0 {
		r.free, r.ended = append(r.free, r.ended...), r.ended[:0]
	}
	rec, err := r.src.Next()
	if err != nil {
		r.err = err
		r.endAll()
		return
	}
	r.rec = rec
	switch rec.Type {
	case perfdata.RecordSample:
		r.sample()
		return
	case perfdata.RecordNote:
		if r.err = r.note(rec.Note); r.err != nil {
			r.endAll()
		}
		return
	}
	r.now, r.cpu = max(r.now, rec.Time), cpuOf(rec)
	r.unwinder.Apply(rec)
	switch rec.Type {
	case perfdata.RecordComm:
		r.comm(&rec.Comm)
	case perfdata.RecordFork:
		r.fork(&rec.Task)
	case perfdata.RecordExit:
		r.exit(&rec.Task)
	case perfdata.RecordLost, perfdata.RecordLostSamples:
		r.loss()
	}
}

func cpuOf(rec *perfdata.Record) int {
	if rec.Event == nil || rec.Event.Attr.SampleType&perfdata.SampleCPU == 0 {
		return -1
	}
	return int(int32(rec.CPU))
}

func (r *Reader) sample() {
	rec := r.rec
	r.samples++
	r.now, r.cpu = max(r.now, rec.Time), cpuOf(rec)
	t := r.current
	if t == nil || t.tid != rec.TID || t.process.pid != rec.PID {
		t = r.thread(rec.PID, rec.TID)
		r.current = t
	}
	if r.losses.any {
		r.checkLosses(t)
	}
	t.seen = moment{r.now, r.cpu}
	if len(t.process.orphans) > 0 {
		r.endOrphans(t.process, EndUnwound)
	}
	switch src := r.source(rec.Event); {
	case r.session != nil && src.site != nil:
		r.probeSample(t, src)
	case r.session != nil && src.handler != nil:
		r.faultSample(t, src)
	default:
		r.stockSample(t, src)
	}
}

// emit queues an event of t at the present time.
func (r *Reader) emit(kind Type, t *thread, name string) *Event {
	n := len(r.queue)
	if n == cap(r.queue) {
		r.queue = append(r.queue, Event{})
	}
	r.queue = r.queue[:n+1]
	e := &r.queue[n]
	*e = Event{}
	e.Type, e.Time, e.CPU, e.Name, e.reader = kind, r.now, r.cpu, name, r
	e.PID, e.TID, e.Comm, e.process = int(int32(t.process.pid)), int(int32(t.tid)), t.comm, t.process
	return e
}

func (r *Reader) note(data []byte) error {
	n, err := probetab.Decode(data)
	if errors.Is(err, probetab.ErrTooNew) {
		return err
	}
	if err != nil {
		r.warn(err.Error())
		return nil
	}
	if n.Session != nil {
		r.session = n.Session
		r.unwinder.AddDebugDirs(n.Session.DebugDirs...)
	}
	if n.Table != nil {
		r.addTable(n.Table)
	}
	if n.Mapped != nil {
		r.expect(n.Mapped)
	}
	if c := n.Cost; c != nil && min(c.Emulated, c.Stepped, c.Uretprobe, c.Chain) >= 0 {
		r.cost = *c
	}
	if n.Warning != "" {
		r.warn(n.Warning)
	}
	return nil
}

func (r *Reader) warn(text string) {
	const maxWarnings = 1000
	if r.opts.Warn == nil || r.warned[text] || len(r.warned) == maxWarnings {
		return
	}
	if r.warned == nil {
		r.warned = map[string]bool{}
	}
	r.warned[text] = true
	r.opts.Warn(names.Escape(text))
}

// Close releases the recording and the binaries that were opened for it. Names
// of locations that were not asked for by then stay unknown.
func (r *Reader) Close() error {
	if r.err == nil {
		r.err = fmt.Errorf("reading the recording: %w", fs.ErrClosed)
	}
	r.queue, r.next = nil, 0
	return errors.Join(r.unwinder.Close(), r.src.Close())
}

// Lost returns how many samples the kernel has dropped so far.
func (r *Reader) Lost() uint64 { return r.lost }

// Samples returns how many samples have been read so far.
func (r *Reader) Samples() uint64 { return r.samples }

// Dropped returns how many of the calls so far ended unseen because their
// thread had 64 uretprobes pending, which is the kernel's limit.
func (r *Reader) Dropped() uint64 { return r.dropped }

// Command returns the command that was traced, or nil if the recording has not named one.
func (r *Reader) Command() []string {
	if r.session == nil {
		return nil
	}
	return r.session.Command
}
