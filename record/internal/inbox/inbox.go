// Package inbox carries the kernel's records to the patch engine's output, in a recording that has both.
//
// A file can have only one writer of rounds. So the uprobe engine writes here in place of the sink,
// and the patch engine's output takes the records and puts them among its own.
package inbox

import (
	"strings"
	"sync"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// Inbox has the methods of a sink that the uprobe engine's records go through. They may be called from any goroutine.
type Inbox struct {
	sink *sink.Sink

	mu          sync.Mutex
	drain       func() // nil until the rings are in use
	hasSideband bool
	batch       Batch
}

// Batch is what has arrived since the last [Inbox.Take]. The records are laid out as the kernel wrote them.
type Batch struct {
	Events   []perfdata.Event
	Data     []DataMapping
	Sideband []byte
	Samples  []byte // and records of switches and losses
	Losses   []Loss
	Gaps     []Gap
}

// DataMapping is a read-only part of a file whose code has been mapped.
type DataMapping struct {
	perfdata.Origin
	procfs.Mapping
}

// Loss is samples that the kernel has dropped after a CPU's last record.
type Loss struct {
	CPU         int
	Time, Count uint64
}

// Gap is a time in which a CPU's ring may have dropped records.
type Gap struct {
	CPU      int
	From, To uint64
}

// OfSyscalls reports whether an event, named as GROUP:NAME, is one of system calls. Its samples must have the user's rip.
func OfSyscalls(event string) bool {
	return strings.HasPrefix(event, "syscalls:") || strings.HasPrefix(event, "raw_syscalls:") ||
		event == probetab.SyscallEntryEvent || event == probetab.SyscallExitEvent
}

// limit is how many bytes of samples may wait. Beyond it they stay in the rings, where the kernel counts what it drops.
const limit = 32 << 20

// New returns an empty Inbox.
func New(s *sink.Sink) *Inbox { return &Inbox{sink: s} }

// UseSideband makes the kernel's records of mappings, names, forks and exits those of the
// recording. Without it they are dropped. It must be called before the target runs.
func (in *Inbox) UseSideband() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.hasSideband = true
}

// HasSideband reports whether UseSideband has been called. The Inbox may be nil.
func (in *Inbox) HasSideband() bool {
	if in == nil {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.hasSideband
}

// Connect gives Take a function that empties the kernel's rings into the Inbox.
func (in *Inbox) Connect(drain func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.drain = drain
}

// Take returns all records up to the present time that it has not returned before. They are the caller's.
func (in *Inbox) Take() Batch {
	in.mu.Lock()
	drain := in.drain
	in.mu.Unlock()
	if drain != nil {
		drain()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.batch
	in.batch = Batch{}
	return b
}

// Full reports whether the rings should be left alone until the next Take. The Inbox may be nil.
func (in *Inbox) Full() bool {
	if in == nil {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.batch.Samples) > limit
}

// AddEvent is like [sink.Sink.AddEvent].
func (in *Inbox) AddEvent(e perfdata.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batch.Events = append(in.batch.Events, e)
}

// DescribeProcess is like [sink.Sink.DescribeProcess].
func (in *Inbox) DescribeProcess(pid int) []procfs.Mapping {
	if in.HasSideband() {
		return in.sink.DescribeProcess(pid) // these records have no time, and precede the first round
	}
	tid, _ := procfs.LiveThread(pid)
	mappings, _ := procfs.Code(tid) // a process that has ended has no samples either
	return mappings
}

// DescribeFile is like [sink.Sink.DescribeFile].
func (in *Inbox) DescribeFile(origin perfdata.Origin, m procfs.Mapping) {
	if !in.HasSideband() {
		return
	}
	readOnly := in.sink.IdentifyFile(int(origin.TID), m)
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, data := range readOnly {
		in.batch.Data = append(in.batch.Data, DataMapping{origin, data})
	}
}

// Sideband is like [sink.Sink.Sideband].
func (in *Inbox) Sideband(record []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.hasSideband {
		in.batch.Sideband = append(in.batch.Sideband, record...)
	}
}

// Samples is like [sink.Sink.Samples]. The records are counted when they reach the sink.
func (in *Inbox) Samples(_ int, span records.Span, _ records.Tally) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batch.Samples = span.AppendTo(in.batch.Samples)
}

// LostAtEnd is like [sink.Sink.LostAtEnd].
func (in *Inbox) LostAtEnd(cpu int, count uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batch.Losses = append(in.batch.Losses, Loss{cpu, records.Now(), count})
}

// RingWasFull tells of a gap as soon as it is over, which the kernel does not.
func (in *Inbox) RingWasFull(g Gap) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batch.Gaps = append(in.batch.Gaps, g)
}

// FinishRound does nothing: the rounds are those of the taker.
func (*Inbox) FinishRound() {}
