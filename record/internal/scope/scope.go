// Package scope filters a recording while it is made, and writes the flight recorder at triggers.
//
// The engine writes an ordinary recording into a pipe. This package reads that as any view does, with the same
// filters, so they mean the same. The steps wait in a queue until it is known which calls are kept (queue.go),
// and those go to the file with their stacks, values and self times (writer.go).
package scope

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/gouprobe/gouprobe/internal/host/livepipe"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/report"
)

// Options say what to keep.
type Options struct {
	// Filter may have Under, Root, Depth, MinDuration and Where.
	Filter   stream.Filter
	Triggers []*stream.Trigger
	Live     bool // the file is a pipe
	// Inform is told of the first few triggers.
	Inform func(string)
}

// Counts say what a Scope has done so far.
type Counts struct {
	LeftOut  uint64 // calls
	Triggers uint64 // how often one has fired
}

// Scope reads one recording, and writes what it keeps to a sink.
type Scope struct {
	opts   Options
	in     io.Reader
	out    *sink.Sink
	files  files
	events *stream.Stream
	queue  *queue
	writer *writer

	lastTick, lastFlush time.Time
	dumps               chan dumpRequest
	nextDump            *dumpRequest
	leftOut, triggers   atomic.Uint64

	done chan struct{}
	err  error // set once done is closed
}

type dumpRequest struct {
	at   time.Time
	done chan struct{}
}

const (
	tickTime = 100 * time.Millisecond
	// engineLag is about how long an engine takes to deliver a hit, when all is idle.
	engineLag = 400 * time.Millisecond
)

// New returns a Scope for the recording in in. If that has read deadlines, the file is also kept up to date
// while no records come.
func New(in io.Reader, out *sink.Sink, o Options) *Scope {
	return &Scope{opts: o, in: in, out: out, dumps: make(chan dumpRequest), done: make(chan struct{})}
}

// Start begins to read. The sink's file must have been created.
func (s *Scope) Start() {
	go func() {
		s.err = livepipe.CatchPanic("internal error in filtering the recording", s.run)
		s.files.close()
		close(s.done)
		if in, ok := s.in.(*os.File); ok {
			_ = in.SetReadDeadline(time.Time{})
		}
		_, _ = io.Copy(io.Discard, s.in) // after a failure, the engine must not block
	}()
}

func (s *Scope) run() (err error) {
	src := stream.Source{Filter: s.opts.Filter, Options: report.Options{Warn: s.out.Warn}}
	if s.events, err = stream.OpenOnce(tap{s}, src, s.opts.Triggers, s.fired); err != nil {
		return err
	}
	defer s.events.Close()
	s.events.Opened, s.events.Waited = s.queue.open, s.queue.addWait
	err = s.events.Each(func(e *stream.Event) error {
		if s.queue.add(e); e.Name == report.CrashEvent && len(s.opts.Triggers) > 0 {
			s.queue.addDump()
			s.triggers.Add(1)
		}
		return nil
	})
	s.queue.release()
	s.writer.finishRound()
	s.count()
	s.out.Note(probetab.Note{LeftOut: &probetab.LeftOut{Calls: s.leftOut.Load(), Of: s.events.Calls()}})
	for _, doubt := range s.events.TriggerDoubts() {
		s.out.Advise("in --trigger, " + doubt)
	}
	if n := s.queue.misjudged; n > 0 {
		s.out.Warn(fmt.Sprintf("the file has calls that do not pass the filter, because they went on for too long to be held back: %d of them", n))
	}
	return err
}

func (s *Scope) count() { s.leftOut.Store(s.events.Calls() - s.writer.calls) }

func (s *Scope) tick() {
	const flushTime = time.Second // each block repeats its names and stacks
	s.lastTick = time.Now()
	if s.nextDump == nil {
		select {
		case request := <-s.dumps:
			s.nextDump = &request
		default:
		}
	}
	s.queue.release()
	s.count()
	switch {
	case s.nextDump != nil && s.lastTick.Sub(s.nextDump.at) >= engineLag:
		s.writer.dump()
		close(s.nextDump.done)
		s.nextDump = nil
	case s.opts.Live || s.lastTick.Sub(s.lastFlush) >= flushTime:
		s.lastFlush = s.lastTick
		s.writer.finishRound()
	}
}

// Dump writes what the sink has kept in memory, up to now.
func (s *Scope) Dump() {
	request := dumpRequest{time.Now(), make(chan struct{})}
	select {
	case s.dumps <- request:
	case <-s.done:
	}
	select {
	case <-request.done:
	case <-s.done:
	}
}

// Done is closed once the input has ended, or cannot be filtered.
func (s *Scope) Done() <-chan struct{} { return s.done }

// Wait waits for Done. It does not close the sink.
func (s *Scope) Wait() error {
	<-s.done
	return s.err
}

// Counts returns the figures so far.
func (s *Scope) Counts() Counts { return Counts{s.leftOut.Load(), s.triggers.Load()} }
