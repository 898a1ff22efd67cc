package uprobe

import (
	"math"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/schema/stackdelta"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/engine"
	"github.com/gouprobe/gouprobe/record/internal/inbox"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/uprobe/ring"
)

const (
	// minTrimmed is the least copy of the stack that pays for the copying that trimming takes.
	minTrimmed = 256
	// drainInterval is the longest that a record waits in a ring.
	drainInterval = 100 * time.Millisecond
)

// drainer moves records from the rings to the sink, on a thread of its own.
type drainer struct {
	env      engine.Env
	out      output
	rings    *rings
	sideband *sidebandReader
	leases   *writeLeases

	wake int // an eventfd that ends the loop
	done chan struct{}

	mu         sync.Mutex // held through a round
	cpus       []cpuState // one for each of rings.cpus
	eventOf    map[uint64]int
	duplicates bool // some thread may have an event twice
	trimmer    ring.Trimmer
	scratch    []byte
	trimmed    []byte
	largest    int  // no record takes more bytes
	pending    bool // a reader still holds back the last round's records
	toldOfGap  sync.Once
}

// cpuState is what the drainer remembers of one CPU's samples.
type cpuState struct {
	seen       records.Tally
	duplicates ring.Deduplicator
	image      stackdelta.Image
	room       int // what its ring had left when it was last drained, if it ever was
}

func newDrainer(env engine.Env, r *rings, sideband *sidebandReader, leases *writeLeases) (*drainer, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, explainOpen(os.NewSyscallError("eventfd", err), 1, len(r.cpus))
	}
	env.Cleanup.Push(func() { _ = unix.Close(wake) })
	return &drainer{
		env: env, out: outputOf(&env), rings: r, sideband: sideband, leases: leases, wake: wake, done: make(chan struct{}),
		cpus: make([]cpuState, len(r.cpus)), eventOf: map[uint64]int{},
		trimmer: ring.Trimmer{Slices: map[uint64]ring.Slice{}, Bottom: sideband.stackBottom},
	}, nil
}

// expect makes an event known: its ids, how much stack it copies, and how large its records can be.
// With duplicates, a thread may have two of the ids.
func (d *drainer) expect(ids []uint64, slice ring.Slice, largest int, duplicates bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	event := len(d.eventOf)
	for _, id := range ids {
		if d.eventOf[id] = event; slice.Size >= minTrimmed {
			d.trimmer.Slices[id] = slice
		}
	}
	d.largest = max(d.largest, largest)
	d.duplicates = d.duplicates || duplicates
}

// expectCodeEvent makes a tracepoint known whose samples are for the code watch.
func (d *drainer) expectCodeEvent(format *tracepoint.Format) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sideband.codeFormats[uint16(format.ID)] = format
}

func (d *drainer) start() { go d.loop() }

func (d *drainer) loop() {
	defer close(d.done)
	// A target with more busy threads than CPUs must not starve this one. The
	// thread stays locked, so that it ends with its priority.
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20)

	fds := []unix.PollFd{{Fd: int32(d.wake), Events: unix.POLLIN}}
	for _, r := range d.rings.all() {
		fds = append(fds, unix.PollFd{Fd: int32(r.FD), Events: unix.POLLIN})
	}
	tidied := time.Now()
	for fds[0].Revents == 0 {
		_, _ = unix.Poll(fds, int(drainInterval.Milliseconds())) // after EINTR a round does no harm
		if fds[0].Revents == 0 && d.env.Inbox.Full() {
			continue
		}
		began := records.Now()
		d.round()
		if time.Since(tidied) >= drainInterval {
			tidied = time.Now()
			d.sideband.checkCode(began)
			if f := d.leases.broken(); f != nil {
				d.env.Sink.Warn(names.Escape(f.Path) + " is about to be overwritten, which would leave the probes in the wrong places, " +
					"so the recording ends; to replace a traced file, remove it first or rename another over it")
				d.env.EndForWriter()
			}
			_ = d.env.Sink.Flush() // the sink keeps the error
		}
	}
}

// stop ends the loop after a last round. It may be called again.
func (d *drainer) stop() {
	_, _ = unix.Write(d.wake, []byte{1, 7: 0})
	<-d.done
}

// round empties every ring once.
func (d *drainer) round() {
	d.mu.Lock()
	defer d.mu.Unlock()
	wrote := false
	for _, c := range d.rings.cpus {
		wrote = d.sideband.read(c) || wrote
	}
	for i, c := range d.rings.cpus {
		wrote = d.drainSamples(c.samples, &d.cpus[i]) || wrote
	}
	// A reader releases a round's records at the end of the next, so a live view needs one more.
	if wrote || d.pending {
		d.out.FinishRound()
	}
	d.pending = wrote
}

func (d *drainer) drainSamples(samples *ring.Ring, c *cpuState) bool {
	span := samples.Peek()
	if span.Len() == 0 {
		return false
	}
	c.room = d.rings.size - span.Len()
	// perf shows only the part of a stack that is stored. So unchanged parts are left out only while the ring fills fast.
	var image *stackdelta.Image
	if span.Len() >= d.rings.watermark()/2 && samples.CPU < stackdelta.MaxCPUs {
		image = &c.image
	}
	// Drain piece by piece, so that the kernel has room again early and the buffers stay small.
	for left := span.Len(); left > 0; {
		piece, tally := samples.Peek().Prefix(min(left, 2*maxWatermark))
		c.seen.Add(tally)
		kept := piece
		if d.duplicates {
			d.scratch = c.duplicates.Filter(d.scratch[:0], kept, d.eventOf)
			kept, tally = records.Span{d.scratch}.Prefix(math.MaxInt)
		}
		if len(d.trimmer.Slices) > 0 {
			d.trimmed = d.trimmer.Trim(d.trimmed[:0], kept, image)
			kept = records.Span{d.trimmed}
		}
		d.out.Samples(samples.CPU, kept, tally)
		d.consume(samples, piece)
		left -= piece.Len()
	}
	return true
}

// consume gives the room of some records back. A loss ends none of the patch engine's calls, so
// a reader must be told when switches or system calls may be missing from them.
func (d *drainer) consume(samples *ring.Ring, piece records.Span) {
	if d.env.Inbox == nil || !d.env.OffCPU && !d.env.Syscalls {
		samples.Consume(piece)
	} else if gap, full := samples.ConsumeWatching(piece, d.largest); full {
		d.env.Inbox.RingWasFull(inbox.Gap{CPU: samples.CPU, From: gap.From, To: gap.To})
		d.toldOfGap.Do(func() { // lost switches may never get a count
			d.env.Sink.Advise("a ring of the kernel was full for a while, so some waits or system calls are not known; raise -m")
		})
	}
}

// settle accounts for the last losses. perf_output_begin reports a loss only along
// with the next record that fits, and after the last there is none.
// With tooFew, hits may leave out some samples that were written.
func (d *drainer) settle(hits []uint64, tooFew bool) {
	d.sideband.checkCode(math.MaxUint64)
	d.mu.Lock() // the patch engine may still be asking for rounds
	defer d.mu.Unlock()
	unsure := false
	for i := range d.cpus {
		c := &d.cpus[i]
		lackedRoom := func(size int) bool { return c.seen.Samples > 0 && c.room < size }
		switch accounted := c.seen.Samples - c.seen.Switches + c.seen.Lost; {
		case hits != nil && hits[i] > accounted:
			d.out.LostAtEnd(d.rings.cpus[i].number, hits[i]-accounted)
		case d.env.OffCPU && d.env.Inbox == nil && (lackedRoom(largestRecord(&switchEvent().attr)) || c.seen.Lost > 0 && lackedRoom(d.largest)):
			// No event counts switches, and those that were lost before make the samples' count look complete.
			d.out.LostAtEnd(d.rings.cpus[i].number, 1)
		case hits == nil && lackedRoom(math.MaxUint16), tooFew && lackedRoom(min(d.largest, d.rings.size/2)):
			unsure = true
		}
	}
	if unsure {
		d.env.Sink.Warn("a ring was full at the end, and the last samples may be lost without a count; raise -m")
	}
}
