// Package decode reads the records of a recording, and feeds their hits to package pair.
//
// There is a decoder for each kind of sample: those of gouprobe's uprobes (uprobe.go), of
// faults before an entry site (faults.go), of system calls (syscalls.go), and of all events that perf
// can record too (stock.go).
// The patch engine's hits (patch.go) may come in blocks, which are read ahead (ahead.go), unpacked (whole.go)
// and merged by time (blocks.go).
package decode

import (
	"cmp"
	"errors"
	"io"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Options are those of package report.
type Options struct {
	Symfs      string
	DebugDirs  []string
	NoDemangle bool
	NoStacks   bool
	Waits      bool
	Warn       func(string) // not nil
	Idle       func()
}

// Decoder turns a recording into batches of steps.
type Decoder struct {
	// Session is nil in a file from perf.
	Session *probetab.Session
	// Lost counts the samples that the kernel has dropped so far.
	Lost uint64
	// Needs may be changed between two batches.
	Needs Needs

	opts     Options
	src      *perfdata.Reader
	unwinder *stackwalk.Unwinder
	pairer   *pair.Pairer
	batch    *Batch
	// live says that the input may block, so no step must wait for a later record.
	live    bool
	tap     Tap              // or nil
	held    *perfdata.Record // read, but not handled yet
	changes int              // counts the records that may have changed mappings or tables
	heldErr error            // what ends the recording, once the blocks are read

	patched bool // the recording is the patch engine's
	blocks  blocks
	sampled patchSample
	kept    *keptCalls // nil unless the recorder has filtered the calls

	cost      probetab.Cost // of the engine's own hits
	probeCost probetab.Cost // of uprobes, whichever the engine
	events    []*event      // by their index in the file
	funcs     funcs
	tables    tables
	syscalls  syscallTable
}

// batchSize is the number of steps at which a batch ends. It keeps a batch, and the bytes of its values, within the CPU's nearest caches.
const batchSize = 128

// Open opens the recording at path; "-" is the standard input.
func Open(path string, o Options) (*Decoder, error) {
	return open(o, path, func(ro perfdata.ReaderOptions) (*perfdata.Reader, error) { return perfdata.Open(path, ro) })
}

// New reads a recording from in.
func New(in io.Reader, o Options) (*Decoder, error) {
	d, err := open(o, "-", func(ro perfdata.ReaderOptions) (*perfdata.Reader, error) { return perfdata.NewReader(in, ro) })
	if tap, ok := in.(Tap); ok && err == nil {
		d.tap = tap
		tap.Opened(d.batch, d.unwinder)
	}
	return d, err
}

func open(o Options, path string, openRecords func(perfdata.ReaderOptions) (*perfdata.Reader, error)) (*Decoder, error) {
	live := false
	src, err := openRecords(perfdata.ReaderOptions{Warn: o.Warn, Idle: func() {
		if live = true; o.Idle != nil { // reading the header shows that
			o.Idle()
		}
	}})
	if err != nil {
		return nil, err
	}
	var d *Decoder
	var findGaps func() ([]pair.Gap, bool)
	if path != "-" && !src.Lossless() {
		findGaps = func() ([]pair.Gap, bool) { return gapsOf(path, d.patched) }
	}
	u := stackwalk.New(src, stackwalk.Options{Symfs: o.Symfs, DebugDirs: o.DebugDirs, NoDemangle: o.NoDemangle, Warn: o.Warn})
	p := pair.New(u, findGaps)
	p.Stacks, p.Waits = !o.NoStacks, o.Waits
	b := &Batch{Batch: p.Batch()}
	d = &Decoder{
		opts: o, src: src, unwinder: u, pairer: p, batch: b, live: live, blocks: blocks{readAhead: readAhead{ends: map[uint32]uint64{}}},
		funcs:  funcs{demangle: !o.NoDemangle, labels: &b.Labels, byKey: map[funcKey]*function{}, labelOf: map[Label]int32{}},
		tables: tables{faults: map[addr.Off][]faultPlace{}, results: map[*pair.Func]tailResults{}},
	}
	return d, nil
}

// Close releases the recording and the binaries that were opened for it.
func (d *Decoder) Close() error { return errors.Join(d.unwinder.Close(), d.src.Close()) }

// Batch returns the present steps. It is the same batch each time, and empty at first.
func (d *Decoder) Batch() *Batch { return d.batch }

// Refill replaces the steps of the batch by the next ones. The last steps,
// which end all open calls, come with io.EOF or another error.
func (d *Decoder) Refill() error {
	b := d.batch
	d.pairer.Reset()
	if b.reset(); b.told != nil {
		d.tellMore()
		return nil
	}
	if d.blocks.recycle(); d.Needs.NoMore && !d.blocks.dropped && !d.pairer.HasHidden() {
		d.blocks.drop()
	}
	// A batch also ends with an unpacked block, whose memory the next can then reuse.
	for len(b.Steps) < batchSize && len(d.blocks.spentWholes) == 0 {
		if d.kept != nil && d.kept.reading {
			d.unpackKept()
			continue
		}
		if d.live && len(b.Steps) > 0 && d.held == nil && d.heldErr == nil && len(d.blocks.queue) == 0 {
			return nil
		}
		d.readRecords()
		var err error
		if d.blocks.heap.Len() > 0 {
			var finished bool
			if finished, err = d.mergeBlocks(); !finished {
				return nil
			}
		}
		rec := d.held
		if len(d.blocks.queue) == 0 {
			d.held, err = nil, cmp.Or(err, d.heldErr)
		}
		switch {
		case err != nil:
		case len(d.blocks.queue) > 0:
			err = d.openBlock()
		case rec.Type == perfdata.RecordSample && d.kept != nil:
			d.addKept(rec)
		case rec.Type == perfdata.RecordSample:
			d.sample(rec)
		case isSwitch(rec):
			d.switched(rec)
		case len(b.Steps) > 0:
			// It may change names and mappings, which are looked up while the steps so far are read.
			d.held = rec
			return nil
		case rec.Type == perfdata.RecordNote:
			d.changes++
			err = d.note(rec.Note)
		default:
			d.changes++
			d.sideband(rec)
		}
		if err != nil {
			if d.pairer.EndAll(); d.kept != nil {
				d.finishKept()
			}
			return err
		}
	}
	return nil
}

func (d *Decoder) sample(rec *perfdata.Record) {
	d.batch.countSample()
	d.pairer.Advance(rec.Time, cpuOf(rec))
	h := pair.Hit{Thread: d.pairer.Running(rec.PID, rec.TID), Sample: rec}
	switch e := d.event(rec.Event); {
	case d.patched && e.site != nil && e.waited != nil:
		d.patchSample(&h, e)
	case d.Session != nil && e.site != nil:
		d.probeSample(&h, e)
	case d.Session != nil && e.isCrash:
		if fault := h; e.handler != nil {
			d.faultSample(&fault, e)
		}
		d.crashSample(&h, e)
	case d.Session != nil && e.handler != nil:
		d.faultSample(&h, e)
	case d.Session != nil && d.Session.Syscalls && e.syscall != nil:
		d.syscallSample(&h, e)
	default:
		d.stockSample(&h, e)
	}
}

func (d *Decoder) sideband(rec *perfdata.Record) {
	if d.tap != nil {
		d.tap.Sideband(rec)
	}
	d.pairer.Advance(rec.Time, cpuOf(rec))
	d.unwinder.Apply(rec)
	switch rec.Type {
	case perfdata.RecordComm:
		d.pairer.Comm(&rec.Comm)
	case perfdata.RecordFork:
		d.pairer.Fork(&rec.Task)
	case perfdata.RecordExit:
		d.pairer.Exit(&rec.Task)
	case perfdata.RecordLost, perfdata.RecordLostSamples:
		if rec.Lost > 0 {
			d.lost(rec)
		} else {
			d.ringMark(rec)
		}
	}
}

func (d *Decoder) lost(rec *perfdata.Record) {
	if d.kept != nil {
		d.keptGap()
	}
	if d.Lost += rec.Lost; !d.patched && ofSideband(rec) {
		d.opts.Warn("records of mappings and threads may have been lost, so names may be missing")
	}
	report := d.pairer.Lost
	switch {
	case !d.patched:
	case fromKernel(rec.Event), rec.TID == noThread:
		report = d.pairer.LostPoints
	case rec.TID != 0:
		report = d.pairer.LostByThread
	}
	d.batch.describe(report(rec.PID, rec.TID), Point{Count: rec.Lost})
}

func cpuOf(rec *perfdata.Record) int {
	if rec.Event == nil || rec.Event.Attr.SampleType&perfdata.SampleCPU == 0 {
		return -1
	}
	return int(int32(rec.CPU))
}

func (d *Decoder) note(data []byte) error {
	n, err := probetab.Decode(data)
	if errors.Is(err, probetab.ErrTooNew) {
		return err
	}
	if err != nil {
		d.opts.Warn(err.Error())
		return nil
	}
	if n.Session != nil {
		d.Session = n.Session
		d.pairer.Stacks, d.pairer.Partial = !d.opts.NoStacks && !n.Session.NoStacks, n.Session.Partial
		d.unwinder.AddDebugDirs(n.Session.DebugDirs...)
		if d.patched = n.Session.Engine == probetab.EnginePatch; d.patched {
			d.unwinder.PlainChains()
		}
		d.pairer.Patched = d.patched
		d.pairer.Watch(n.Session.OffCPU, n.Session.Syscalls)
		if n.Session.Scope != nil && d.kept == nil {
			d.kept = &keptCalls{scope: *n.Session.Scope, open: map[uint64]*keptCall{}, mayLack: n.Session.Partial}
		}
	}
	if n.LeftOut != nil && d.kept != nil {
		d.kept.leftOut = n.LeftOut
	}
	if n.Table != nil {
		d.addTable(n.Table)
	}
	if n.Mapped != nil {
		d.expect(n.Mapped)
	}
	if plausible(n.Cost) {
		if d.cost = *n.Cost; !d.patched {
			d.probeCost = d.cost
		}
	}
	if plausible(n.ProbeCost) {
		d.probeCost = *n.ProbeCost
	}
	if n.Warning != "" {
		d.opts.Warn(n.Warning)
	}
	return nil
}

func plausible(c *probetab.Cost) bool {
	return c != nil && min(c.Emulated, c.Stepped, c.Uretprobe, c.Chain) >= 0
}
