// Package report turns a recording into a time-ordered stream of calls, returns
// and events, with their true stacks. It reads the files of gouprobe and of perf.
//
// Every call event is followed by exactly one return event for the same [Call],
// and the calls inside it end before it does.
package report

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
)

// Options adjust a [Reader]. The zero value is ready for use.
type Options struct {
	Symfs      string   // a folder to look for the recorded paths in
	DebugDirs  []string // more folders of separate debug files
	NoDemangle bool     // leave names as they are in the ELF files
	NoStacks   bool     // the consumer needs no stacks
	Waits      bool     // the consumer wants events of [TypeWait]
	// Warn gets each thing that the user should know about the recording, once.
	Warn func(string)
	// Idle is called before the Reader waits for more of a live pipe.
	Idle func()
}

// Reader reads a recording's events in time order. Neither it nor the stacks
// that it returns are safe for concurrent use.
type Reader struct {
	decoder *decode.Decoder
	batch   *decode.Batch
	next    int   // the first of its steps not yet read
	err     error // to return after them

	event   Event
	calls   []*Call // by their slots; the first is nil
	dropped uint64
	thread  thread // that of the latest step
}

// thread is a copy of one in the batch, which spares each event a chain of loads.
type thread struct {
	index    int32
	pid, tid int
	comm     string
}

// Open opens the recording at path; "-" is the standard input.
func Open(path string, o Options) (*Reader, error) {
	return newReader(decode.Open(path, o.forDecoder()))
}

// NewReader reads a recording from src.
func NewReader(src io.Reader, o Options) (*Reader, error) {
	return newReader(decode.New(src, o.forDecoder()))
}

func newReader(d *decode.Decoder, err error) (*Reader, error) {
	if err != nil {
		return nil, err
	}
	return &Reader{decoder: d, batch: d.Batch(), calls: []*Call{nil}}, nil
}

func init() { decode.OfReader = func(r any) *decode.Decoder { return r.(*Reader).decoder } }

func (o Options) forDecoder() decode.Options {
	converted := decode.Options(o)
	converted.Warn = decode.WarnOnce(o.Warn)
	return converted
}

// pastEnd as Reader.next also counts the samples that follow a batch's last step.
const pastEnd = math.MaxInt32

// Next returns the next event, which is valid until the next call, or io.EOF.
func (r *Reader) Next() (*Event, error) {
	for {
		for r.next < len(r.batch.Steps) {
			r.next++
			if r.expand(&r.batch.Steps[r.next-1]) {
				return &r.event, nil
			}
		}
		if r.next = pastEnd; r.err != nil {
			return nil, r.err
		}
		r.err = r.decoder.Refill()
		r.next, r.thread.index = 0, -1
	}
}

// expand makes a step the present event, and reports whether it is one for the consumer to see.
func (r *Reader) expand(s *pair.Step) bool {
	b, e := r.batch, &r.event
	b.Current = s
	t := &r.thread
	if t.index != s.Thread {
		pid, tid := b.Threads[s.Thread].IDs()
		*t = thread{s.Thread, int(int32(pid)), int(int32(tid)), b.Threads[s.Thread].Comm()}
	}
	e.Type, e.Time, e.CPU, e.PID, e.TID, e.Comm = Type(s.Kind), s.Time, int(s.CPU), t.pid, t.tid, t.comm
	e.Addr, e.ReturnAddr, e.Stack, e.Count, e.batch, e.step = s.Addr, s.Return, b.Stacks[s.Stack], 0, b, s
	switch s.Kind {
	case pair.KindEnter:
		label := &b.Labels[s.Label]
		e.Name, e.Func = label.Call, (*Func)(label.Func)
		e.Call = r.enter(s, e)
		return !s.Inherited && !s.Headless
	case pair.KindLeave:
		label := &b.Labels[s.Label]
		e.Name, e.Func, e.Call = label.Return, (*Func)(label.Func), r.leave(s)
	case pair.KindWait, pair.KindSkipped, pair.KindStretch:
		e.Name, e.Func, e.Call, e.Count = "", nil, r.calls[s.Call], s.Waited
	default:
		point := &b.Points[s.Label]
		e.Name, e.Func, e.Call, e.Count = point.Name, (*Func)(point.Func), r.calls[s.Call], point.Count
	}
	return true
}

func (r *Reader) enter(s *pair.Step, e *Event) *Call {
	for int(s.Call) >= len(r.calls) {
		r.calls = append(r.calls, new(Call))
	}
	c := r.calls[s.Call]
	*c = Call{}
	c.Func, c.Start, c.Stack, c.Track, c.Inherited, c.Headless = e.Func, s.Time, e.Stack, int(s.Track), s.Inherited, s.Headless
	if c.Parent = r.calls[s.Parent]; c.Parent != nil {
		c.Depth = c.Parent.Depth + 1
	}
	c.Depth = max(c.Depth, s.Depth())
	return c
}

func (r *Reader) leave(s *pair.Step) *Call {
	c := r.calls[s.Call]
	if c.End, c.Timed, c.Waited = End(s.End), s.Timed, s.Waited; s.Timed {
		c.Dur, c.Self, c.Overhead, c.SelfOverhead = s.Time-c.Start-s.Waited, s.Self, s.Overhead, s.SelfOverhead
	} else if s.Folded {
		c.Folded, c.Self, c.SelfOverhead = true, s.Self, s.SelfOverhead
	}
	if s.HasSplit {
		split := &r.batch.Splits[r.next-1]
		if c.SelfOffCPU = OffCPU(split.Self); s.Timed {
			c.OffCPU = OffCPU(split.Total)
		}
	}
	if s.Dropped {
		r.dropped++
	}
	return c
}

// Close releases the recording and the binaries that were opened for it. Names
// of locations that were not asked for by then stay unknown.
func (r *Reader) Close() error {
	if r.err == nil {
		r.err = fmt.Errorf("reading the recording: %w", fs.ErrClosed)
	}
	r.batch.Steps = nil
	return r.decoder.Close()
}

// Lost returns how many samples the kernel has dropped so far.
func (r *Reader) Lost() uint64 { return r.decoder.Lost }

// Samples returns how many samples have been read so far.
func (r *Reader) Samples() uint64 { return r.batch.Samples(r.next) }

// Dropped returns how many of the calls so far ended unseen because their
// thread had 64 uretprobes pending, which is the kernel's limit.
func (r *Reader) Dropped() uint64 { return r.dropped }

// Engine returns the engine that has made the recording: "uprobe" or "patch".
// It returns "" for a file of perf's, and before the first event.
func (r *Reader) Engine() string {
	if r.decoder.Session == nil {
		return ""
	}
	return cmp.Or(r.decoder.Session.Engine, "uprobe")
}

// HasOffCPU reports whether the recording tells when its threads were off the CPU. It is false before the first event.
func (r *Reader) HasOffCPU() bool { return r.decoder.Session != nil && r.decoder.Session.OffCPU }

// Host returns the name of the machine that made the recording, or "" if that does not say. For a pipe it
// is "" before the first event.
func (r *Reader) Host() string { return r.decoder.Info().Hostname }

// Command returns the command that was traced, or nil if the recording has not named one.
func (r *Reader) Command() []string {
	if r.decoder.Session == nil {
		return nil
	}
	return r.decoder.Session.Command
}
