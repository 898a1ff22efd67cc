// Package sink owns a recording's file, and the warnings that go into it and to the user.
package sink

import (
	"debug/elf"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/cleanup"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

// Options mean what the fields of record.Options do.
type Options struct {
	Output            string
	Pipe              *os.File
	Compress          bool
	MaxSize, KeepLast int64
	Warn              func(string)
	// Filtered is set if the recording only goes to a filter. It is the sink of what that keeps.
	Filtered *Sink
	// Found, if set, is told where each mapped file can be opened for now.
	Found func(path, buildID, actual string)
}

// Counts say what has reached a sink, as in record.Stats.
type Counts struct {
	Functions, Sites       int
	Samples, Lost, Omitted uint64
	Size                   int64
	Crashes                uint64
	LongestStop            time.Duration
	Packed                 bool // some hits are in blocks. Samples, Lost and Omitted count hits all the same
	Standard               bool // some traced function is a standard library's
}

// Sink takes all that a recording writes. Its methods may be called from any
// goroutine. Its first error sticks, and Flush and Close return it.
type Sink struct {
	opts Options
	done chan struct{}
	stop func() // closes done, once

	mu     sync.Mutex
	file   *os.File
	w      *perfdata.Writer               // nil until Create
	early  []func(*perfdata.Writer) error // what waits for Create
	err    error
	closed bool
	counts Counts

	piped        bool // the file is in pipe mode
	tracesKernel bool // see [Sink.DescribeKernel]

	full    bool
	reserve int64 // of MaxSize, for what the writer adds at its close
	// unwritten sums up, for each CPU, what has found no room since its first record of a loss.
	unwritten map[int]uint64
	flight    *flight // nil unless only the last samples are kept

	describing sync.Mutex
	segments   map[procfs.FileID][]elf.ProgHeader // of the mapped files seen so far
}

// New returns a sink that does not touch the file yet. It holds notes and events back until [Sink.Create].
func New(o Options, undo *cleanup.Stack) *Sink {
	s := &Sink{
		opts: o, done: make(chan struct{}), reserve: int64(4<<10 + 256*len(onlineCPUs())),
		unwritten: map[int]uint64{}, segments: map[procfs.FileID][]elf.ProgHeader{},
	}
	s.stop = sync.OnceFunc(func() { close(s.done) })
	if o.KeepLast > 0 {
		s.flight = &flight{limit: o.KeepLast}
	}
	undo.Push(func() { _ = s.Close() })
	return s
}

func (s *Sink) write(f func(*perfdata.Writer) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.do(f)
}

// do is write for a caller that has the lock. It reports whether all is well.
func (s *Sink) do(f func(*perfdata.Writer) error) bool {
	switch {
	case s.err != nil:
	case s.w == nil:
		s.early = append(s.early, f)
	default:
		if s.err = f(s.w); s.err != nil {
			s.stop()
		}
	}
	return s.err == nil
}

// Note writes one of gouprobe's own records.
func (s *Sink) Note(n probetab.Note) {
	if !s.shareNote(n) {
		return
	}
	data, err := probetab.Encode(n)
	s.write(func(w *perfdata.Writer) error {
		if err != nil {
			return err
		}
		if t := n.Table; t != nil {
			s.counts.Sites += len(t.Sites)
			entered := map[int]bool{}
			for i := range t.Sites {
				if t.Sites[i].Entry {
					entered[t.Sites[i].Func] = true
				}
			}
			s.counts.Functions += len(entered)
			s.counts.Standard = s.counts.Standard || slices.ContainsFunc(t.Funcs, func(f probetab.Func) bool { return names.Standard(f.Symbol) })
		}
		return w.WriteNote(data)
	})
}

// Warn tells the user of something that the recording lacks, now and whenever the file is read.
func (s *Sink) Warn(text string) {
	s.opts.Warn(text)
	s.Note(probetab.Note{Warning: text})
}

// Advise tells the user of something that a later reader of the file need not know.
func (s *Sink) Advise(text string) { s.opts.Warn(text) }

// mappedFile stores what tells a file from a rebuilt one.
func (s *Sink) mappedFile(object probetab.Object) {
	if s.Note(probetab.Note{Mapped: &object}); s.opts.Filtered != nil {
		s.opts.Filtered.mappedFile(object)
	}
	s.write(func(w *perfdata.Writer) error {
		if object.BuildID != "" {
			s.reserve += int64(len(object.Path)) + 128
			_ = w.AddBuildID(object.Path, object.BuildID) // perf has room for 20 bytes; the note has it whole
		}
		return nil
	})
}

// AddEvent describes an event, before its first sample.
func (s *Sink) AddEvent(e perfdata.Event) {
	s.shareEvent(e)
	s.write(func(w *perfdata.Writer) error {
		if !s.tracesKernel {
			// Otherwise perf report misses the kernel's mapping, and warns that it was restricted
			// (report__warn_kptr_restrict).
			e.Attr.Flags |= perfdata.FlagExcludeKernel
		}
		if a := &e.Attr; s.piped && a.Type == perfdata.TypeSoftware && a.Config == perfdata.ConfigDummy {
			// perf 6.1 unwinds only in mappings that come after an event with slices (unwind__prepare_access),
			// and a pipe declares its tracepoints later. This event has no samples that would change.
			a.SampleType |= perfdata.SampleRegsUser | perfdata.SampleStackUser
		}
		if s.reserve += 512 + 16*int64(len(e.IDs)); e.Format != nil {
			s.reserve += int64(len(e.Format.Text()))
		}
		_, err := w.AddEvent(e)
		return err
	})
}

// Sideband takes a record of a mapping, a name, a fork or an exit.
func (s *Sink) Sideband(record []byte) {
	s.write(func(w *perfdata.Writer) error {
		switch {
		case s.full:
			return nil
		case s.flight != nil:
			s.flight.addSideband(record)
			return nil
		}
		return w.WriteRaw(record)
	})
}

// Samples takes the records of one CPU, which tally counts.
func (s *Sink) Samples(cpu int, span records.Span, tally records.Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples(cpu, span, tally)
}

func (s *Sink) samples(cpu int, span records.Span, tally records.Tally) {
	s.counts.Lost += tally.Lost
	if s.flight != nil {
		s.flight.addSamples(cpu, span, tally)
		return
	}
	kept := tally
	if room := s.room(); s.opts.MaxSize > 0 && (s.full || int64(span.Len()) > room) {
		if s.full {
			room = 0
		}
		s.full = true
		s.stop()
		span, kept = span.Prefix(int(max(room, 0))) // of a block, that leaves nothing
	}
	if !s.do(func(w *perfdata.Writer) error { return w.WriteRaw(span[0], span[1]) }) {
		kept = records.Tally{}
	}
	s.counts.Samples += kept.Samples
	s.omit(cpu, records.Tally{Samples: tally.Samples - kept.Samples, Lost: tally.Lost - kept.Lost})
}

// room returns how many more bytes MaxSize allows.
func (s *Sink) room() int64 { return s.opts.MaxSize - s.reserve - s.w.Size() }

// FinishRound says that every CPU has been asked for its records once more.
func (s *Sink) FinishRound() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight != nil {
		s.finishFlightRound()
	} else if !s.full {
		s.do((*perfdata.Writer).FinishRound)
	}
}

// LostAtEnd records a loss after a CPU's last record.
func (s *Sink) LostAtEnd(cpu int, count uint64) {
	s.Dump()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Lost += count
	s.writeLost(cpu, records.Now(), count)
}

func (s *Sink) writeLost(cpu int, time, count uint64) {
	s.do(func(w *perfdata.Writer) error {
		return w.WriteLost(perfdata.Origin{Time: time, CPU: uint32(cpu)}, count)
	})
}

// omit accounts for records that found no room. To a reader they are a loss:
// other CPUs may have later samples, which must not be paired across the gap.
func (s *Sink) omit(cpu int, t records.Tally) {
	s.counts.Omitted += t.Samples
	if _, marked := s.unwritten[cpu]; marked {
		s.unwritten[cpu] += t.Samples + t.Lost // a record for each piece of a backlog would outgrow the reserve
	} else if t != (records.Tally{}) {
		if s.writeLost(cpu, records.Now(), t.Samples+t.Lost); s.full {
			s.unwritten[cpu] = 0
		}
	}
}

// Crashed counts samples of probetab.CrashEvent.
func (s *Sink) Crashed(n uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Crashes += n
}

// TargetStopped notes for how long the recorder has stopped a running process.
func (s *Sink) TargetStopped(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.LongestStop = max(s.counts.LongestStop, d)
}

// Done is closed once nothing more can be written: the file is full, or a write has failed.
func (s *Sink) Done() <-chan struct{} { return s.done }

// Failed reports whether a write has failed.
func (s *Sink) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

// Counts returns the figures so far.
func (s *Sink) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.counts
	if s.w != nil {
		counts.Size = s.w.Size()
	}
	return counts
}
