package record

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/host/procfs"
	"github.com/gouprobe/gouprobe/internal/schema/stackdelta"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/codewatch"
	"github.com/gouprobe/gouprobe/record/internal/ring"
)

const (
	maxRingSize = 1 << 30
	// A ring holds about a fifth of a second of samples at the highest rate,
	// within a budget for the whole machine.
	usualRingSize = 32 << 20
	bulkySlice    = 1024 // with copies of the stack this large, that takes a larger ring
	leastRingSize = 2 << 20
	ringBudget    = 256 << 20
	// maxWatermark keeps the rounds short, and with them a reader's memory.
	maxWatermark = 512 << 10
	sidebandSize = 512 << 10
	// minTrimmed is the least copy of the stack that pays for the copying that trimming takes.
	minTrimmed = 256
	// drainInterval is the longest that a record waits in a ring.
	drainInterval = 100 * time.Millisecond
)

// drainer moves records from the rings to the output.
type drainer struct {
	opts     *Options
	target   *target
	out      *output
	end      func(Reason)
	guard    guard
	code     *codewatch.Watch
	cpus     []*cpuRings
	ringSize int

	// forked and mapped, if set, are told of new processes and of their code.
	forked func(pid int)
	mapped func(tid int, m procfs.Mapping)

	wake int // an eventfd that ends the loop
	done chan struct{}

	mu      sync.Mutex // held through a round
	eventOf map[uint64]int
	echoes  bool
	trimmer ring.Trimmer
	scratch []byte
	trimmed []byte
	pending bool // a reader still holds back the last round's records
	side    sidebandState
	// codeFormats holds the tracepoints that serve the code watch, by their ids.
	codeFormats map[uint16]*tracepoint.Format
}

// ringKind says which of a CPU's rings an event writes to.
type ringKind int

const (
	sampleRing   ringKind = iota
	sidebandRing          // mappings, names, forks and exits
	codeRing              // samples for the code watch
)

func (c *cpuRings) ring(kind ringKind) *ring.Ring {
	return [...]*ring.Ring{c.samples, c.sideband, c.code}[kind]
}

type cpuRings struct {
	samples, sideband, code *ring.Ring
	seen                    ring.Tally
	echoes                  ring.Echoes
	image                   stackdelta.Image
	lastSideband            sidebandMark
	nearlyFull              bool // when it was last drained
}

func newDrainer(o *Options, t *target, end func(Reason), largestSlice int) (*drainer, error) {
	cpus, err := procfs.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	d := &drainer{opts: o, target: t, end: end, eventOf: map[uint64]int{}, side: newSidebandState()}
	d.code, d.codeFormats = codewatch.New(), map[uint16]*tracepoint.Format{}
	d.trimmer = ring.Trimmer{Slices: map[uint64]ring.Slice{}, Bottom: d.side.stackBottom}
	wanted := int(o.RingSize)
	if wanted == 0 {
		wanted = usualRingSize
		if largestSlice >= bulkySlice {
			wanted *= 4
		}
		wanted = max(min(wanted, ceilPow2(ringBudget/len(cpus))), leastRingSize)
	}
	wanted = max(ceilPow2(wanted), os.Getpagesize())
	for d.ringSize = wanted; ; d.ringSize /= 2 {
		err = d.mapRings(cpus)
		if !errors.Is(err, ring.ErrLockLimit) || d.ringSize == os.Getpagesize() {
			break
		}
	}
	switch {
	case errors.Is(err, ring.ErrLockLimit):
		return nil, fmt.Errorf("even the smallest rings are %w; %s", err, lockRemedy)
	case err != nil:
		return nil, explainOpen(fmt.Errorf("cannot open a ring: %w", err), 1, len(cpus))
	case d.ringSize < wanted:
		o.Warn(fmt.Sprintf("the limit on locked memory allows rings of only %d KiB, so samples may be lost; %s", d.ringSize>>10, lockRemedy))
	}
	if largestSlice >= d.ringSize {
		o.Warn(fmt.Sprintf("samples with %d stack bytes do not fit a ring of %d bytes and will be lost; raise -m", largestSlice, d.ringSize))
	}
	if d.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		d.unmap()
		return nil, explainOpen(os.NewSyscallError("eventfd", err), 1, len(cpus))
	}
	return d, nil
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func (d *drainer) mapRings(cpus []int) error {
	side := sidebandSize
	if int64(d.ringSize) < d.opts.RingSize || d.opts.RingSize == 0 {
		side = min(side, d.ringSize) // memory is short
	}
	for _, cpu := range cpus {
		c := &cpuRings{}
		d.cpus = append(d.cpus, c)
		var err error
		if c.samples, err = ring.Open(cpu, d.ringSize, min(d.ringSize/4, maxWatermark)); err == nil {
			c.sideband, err = ring.Open(cpu, side, 1) // forks and new libraries must be acted on at once
		}
		if size := max(side/2, os.Getpagesize()); err == nil {
			c.code, err = ring.Open(cpu, size, size/4)
		}
		if err != nil {
			d.unmap()
			return err
		}
	}
	return nil
}

// rings returns the rings that are open.
func (d *drainer) rings() (all []*ring.Ring) {
	for _, c := range d.cpus {
		all = append(all, c.samples, c.sideband, c.code)
	}
	return slices.DeleteFunc(all, func(r *ring.Ring) bool { return r == nil })
}

func (d *drainer) unmap() {
	for _, r := range d.rings() {
		_ = r.Close()
	}
	d.cpus = nil
}

func (d *drainer) close() {
	d.unmap()
	_ = unix.Close(d.wake)
}

// expect makes the ids of an event known, and how much stack it copies. With echoes, a thread may have two of them.
func (d *drainer) expect(ids []uint64, slice ring.Slice, echoes bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	event := len(d.eventOf)
	for _, id := range ids {
		if d.eventOf[id] = event; slice.Size >= minTrimmed {
			d.trimmer.Slices[id] = slice
		}
	}
	d.echoes = d.echoes || echoes
}

func (d *drainer) start() {
	d.done = make(chan struct{})
	go d.loop()
}

func (d *drainer) loop() {
	defer close(d.done)
	// A target with more busy threads than CPUs must not starve this one. The
	// thread stays locked, so that it ends with its priority.
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20)

	fds := []unix.PollFd{{Fd: int32(d.wake), Events: unix.POLLIN}}
	for _, r := range d.rings() {
		fds = append(fds, unix.PollFd{Fd: int32(r.FD), Events: unix.POLLIN})
	}
	tidied := time.Now()
	for fds[0].Revents == 0 {
		_, _ = unix.Poll(fds, int(drainInterval.Milliseconds())) // after EINTR a round does no harm
		began := ring.Now()
		d.round()
		if time.Since(tidied) >= drainInterval {
			tidied = time.Now()
			d.checkCode(began)
			d.target.prune()
			if f := d.guard.wanted(); f != nil {
				d.warn(names.Escape(f.Path) + " is about to be overwritten, which would leave the probes in the wrong places, " +
					"so the recording ends; to replace a traced file, remove it first or rename another over it")
				d.end(Overwritten)
			}
			_ = d.out.flush() // the next round sees an error
		}
	}
}

// checkCode warns of probes that have ceased to work before a time, up to which all records have been read.
func (d *drainer) checkCode(before uint64) {
	for _, text := range d.code.Judge(before, gone) {
		d.warn(text)
	}
	for _, path := range d.guard.replaced() {
		d.warn(names.Escape(path) + " has been replaced by another file, which is not traced wherever it is started or loaded; " +
			"to trace it, record again")
	}
}

// stop ends the loop after a last round.
func (d *drainer) stop() {
	if d.done != nil {
		_, _ = unix.Write(d.wake, []byte{1, 7: 0})
		<-d.done
	}
}

// round empties every ring once.
func (d *drainer) round() {
	d.mu.Lock()
	defer d.mu.Unlock()
	wrote := false
	for _, c := range d.cpus {
		wrote = d.drainSideband(c) || wrote
		d.drainCodeEvents(c)
	}
	for _, c := range d.cpus {
		wrote = d.drainSamples(c) || wrote
	}
	// A reader releases a round's records at the end of the next, so a live view needs one more.
	if wrote || d.pending {
		d.out.finishRound()
	}
	d.pending = wrote
	if why := d.out.stopped(); why != Running {
		d.end(why)
	}
}

func (d *drainer) drainSamples(c *cpuRings) bool {
	span := c.samples.Peek()
	if span.Len() == 0 {
		return false
	}
	c.nearlyFull = span.Len() > d.ringSize-math.MaxUint16
	// perf shows only the part of a stack that is stored, so that stays whole at an easy pace.
	var image *stackdelta.Image
	if span.Len() >= min(d.ringSize/4, maxWatermark)/2 && c.samples.CPU < stackdelta.MaxCPUs {
		image = &c.image
	}
	// Piece by piece, so that the kernel has room again early and the buffers stay small.
	for left := span.Len(); left > 0; {
		piece, tally := c.samples.Peek().Prefix(min(left, 2*maxWatermark))
		c.seen.Add(tally)
		records := piece
		if d.echoes {
			d.scratch = c.echoes.Filter(d.scratch[:0], records, d.eventOf)
			records, tally = ring.Span{d.scratch}.Prefix(math.MaxInt)
		}
		if len(d.trimmer.Slices) > 0 {
			d.trimmed = d.trimmer.Trim(d.trimmed[:0], records, image)
			records = ring.Span{d.trimmed}
		}
		d.out.samples(c.samples.CPU, records, tally)
		c.samples.Consume(piece)
		left -= piece.Len()
	}
	return true
}

// settle accounts for the last losses. The kernel reports a loss only along
// with the next record that fits, and after the last there is none.
func (d *drainer) settle(hits []uint64) {
	d.out.dump()
	for i, c := range d.cpus {
		switch accounted := c.seen.Samples + c.seen.Lost; {
		case hits != nil && hits[i] > accounted:
			d.out.lost(c.samples.CPU, hits[i]-accounted)
		case hits == nil && c.nearlyFull:
			d.warn("a ring was full at the end, and the last samples may be lost without a count; raise -m")
		}
	}
}

// warn tells the user, now and whenever the file is read.
func (d *drainer) warn(text string) {
	d.opts.Warn(text)
	d.out.warning(text)
}
