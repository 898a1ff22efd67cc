// Package record traces programs with uprobes and writes a perf.data file.
//
// To start a command, a program that imports this package runs itself again
// for a moment; the package's init function takes over that process.
package record

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/choose/selection"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/uprobe/tracefs"
	"github.com/gouprobe/gouprobe/record/internal/calibrate"
	"github.com/gouprobe/gouprobe/record/internal/launch"
)

// Recording is a recording in progress. Its methods may be called from any goroutine.
type Recording struct {
	opts    Options
	fs      *tracefs.FS
	lease   *tracefs.Lease
	target  *target
	catalog *catalog
	probes  *probes
	drainer *drainer
	late    *latecomers // nil where no object can join later
	trial   *calibrate.Trial

	stopOnce sync.Once
	stop     chan struct{}
	reason   Reason
	done     chan struct{}
	err      error
}

// Reason says why a recording ended.
type Reason int

// The reasons.
const (
	Running     Reason = iota // it has not ended
	TargetEnded               // the command ended, or all the processes given
	Stopped                   // by Stop
	TimeIsUp                  // Options.Duration
	FileIsFull                // Options.MaxSize
	WriteFailed               // Wait returns the error
	Overwritten               // someone opened a probed file for writing
)

// Stats are a recording's figures so far.
type Stats struct {
	Functions int    // traced, with their calls and returns
	Sites     int    // probes in user space
	Samples   uint64 // in the file
	Lost      uint64 // dropped by the kernel, because a ring was full
	Omitted   uint64 // left out because of MaxSize, KeepLast or a write error
	Size      int64  // of the file
	RingSize  int64  // for each CPU
	Reason    Reason
}

// Start attaches the probes and starts the command. If it fails, the command
// has not run and no probe is left.
func Start(o Options) (*Recording, error) {
	if err := o.normalize(); err != nil {
		return nil, err
	}
	r := &Recording{opts: o, stop: make(chan struct{}), done: make(chan struct{})}
	if err := r.start(); err != nil {
		r.abandon()
		return nil, err
	}
	go r.run()
	return r, nil
}

func (r *Recording) start() error {
	o := &r.opts
	wanted, err := o.selection()
	if err != nil {
		return err
	}
	selector, err := selection.New(wanted)
	if err != nil {
		return err
	}
	if r.target, err = findTarget(o); err != nil {
		return err
	}
	r.catalog = newCatalog(selector, o)
	if err := r.openKernel(); err != nil {
		return err
	}
	selector.SeesFaults = seesFaults(r.fs)
	if err := r.target.prepare(); err != nil {
		return err
	}
	raiseDescriptorLimit() // only now, so that the command keeps its own
	if selector.NeedsObjects() {
		r.trial = calibrate.Start(r.lease)
	}

	found, err := r.catalog.first(r.target)
	if err != nil {
		return err
	}
	sets := found.sets
	if r.drainer, err = newDrainer(o, r.target, r.end, largestSlice(sets, wanted)); err != nil {
		return err
	}
	r.drainer.guard.named = r.catalog.namedPaths()
	r.probes = &probes{opts: o, fs: r.fs, lease: r.lease, target: r.target, drainer: r.drainer, linker: newLinker(r.drainer.warn), linkObstacle: r.linkObstacle,
		watched: map[tracefs.Event]bool{}}
	batch, err := r.probes.define(sets)
	if err != nil {
		return err
	}
	kernel, err := r.probes.defineKernel(selector.KernelEvents(), kernelStack(wanted, o.All))
	if err != nil {
		return err
	}
	batch.sources = append(batch.sources, kernel...)
	sideband := r.probes.sideband()
	for _, b := range []*attachment{sideband, batch} {
		if err := r.probes.open(b); err != nil {
			return err
		}
	}
	if found.openEnded || r.probes.linker.active() && !o.All {
		r.late = newLatecomers(r)
	}

	if err := o.cancelled(); err != nil {
		return err
	}

	// Nothing can go wrong with the selection any more, so the old file may go.
	if err := r.begin(sideband, len(kernel) > 0); err != nil {
		return err
	}
	r.drainer.start()
	if r.late != nil {
		r.late.start()
	}
	if err := r.probes.enable(batch); err != nil {
		return err
	}
	return r.target.release()
}

// openKernel gets what takes privileges, before any time is spent on planning.
func (r *Recording) openKernel() (err error) {
	if r.fs, err = tracefs.Open(); err == nil {
		r.lease, err = r.fs.Lease()
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, tracefsRemedy(err))
	}
	return nil
}

// begin creates the file and writes all that must precede the first sample.
func (r *Recording) begin(sideband *attachment, kernel bool) error {
	o := &r.opts
	if st, err := os.Stat(o.Output); err == nil && slices.ContainsFunc(r.catalog.files, func(f *objfile.File) bool { return f.Is(st) }) {
		return fmt.Errorf("%q is part of the program to trace; choose another file with -o", o.Output)
	}
	out, err := createOutput(o)
	if err != nil {
		return err
	}
	r.drainer.out = out
	out.note(probetab.Note{Session: sessionOf(o)})
	if cost, ok := r.trial.Cost(); ok {
		out.note(probetab.Note{Cost: &cost})
	}
	if err := r.probes.enable(sideband); err != nil {
		return err
	}
	r.drainer.describeRunning(kernel)
	return out.flush()
}

// abandon undoes as much of start as was done.
func (r *Recording) abandon() {
	if r.late != nil {
		r.late.letGo()
	}
	if r.target != nil {
		r.target.abort()
	}
	if r.drainer != nil {
		r.drainer.stop()
		if r.drainer.out != nil {
			_ = r.drainer.out.close()
		}
	}
	r.release()
}

// release gives everything back to the kernel.
func (r *Recording) release() {
	// Closing an event holds a lock that the target needs to fork and to exit, so the trial's have waited.
	r.trial.Close()
	if r.probes != nil {
		r.probes.close()
	}
	if r.drainer != nil {
		r.drainer.close()
	}
	if r.lease != nil {
		if left := r.lease.Close(); len(left) > 0 {
			r.opts.Warn(fmt.Sprintf(`some probes stay defined, since their event is %v; a later run removes them, and "gouprobe doctor" lists them`, left[0].Why))
		}
	}
	if r.fs != nil {
		_ = r.fs.Close()
	}
	if r.catalog != nil {
		r.catalog.close()
	}
}

func (r *Recording) run() {
	defer close(r.done)
	var timeout <-chan time.Time
	if r.opts.Duration > 0 {
		timeout = time.After(r.opts.Duration)
	}
	select {
	case <-r.target.ended(r.stop):
		r.end(TargetEnded)
	case <-timeout:
		r.end(TimeIsUp)
	case <-r.stop:
	}

	if r.late != nil {
		r.late.letGo()
	}
	r.probes.disable()
	r.drainer.stop()
	r.drainer.checkCode(math.MaxUint64)
	var nothing error
	if r.late != nil {
		nothing = r.late.finish()
	}
	if left := r.target.survivors(); r.reason == TargetEnded && len(left) > 0 {
		r.drainer.warn("the recording ends with its target, but processes that it started run on untraced; to trace them use -p " + commaList(left))
	}
	r.drainer.settle(r.probes.hits())
	r.err = errors.Join(r.drainer.out.close(), nothing)
	r.release()
}

func commaList(ids []int) string {
	return strings.Trim(strings.ReplaceAll(fmt.Sprint(ids), " ", ","), "[]")
}

func (r *Recording) end(why Reason) {
	r.stopOnce.Do(func() {
		r.reason = why
		close(r.stop)
	})
}

// Stop ends the recording. The target runs on.
func (r *Recording) Stop() { r.end(Stopped) }

// Dump writes the samples that Options.KeepLast has kept so far.
func (r *Recording) Dump() { r.drainer.out.dump() }

// Done is closed once the file is complete and the probes are gone.
func (r *Recording) Done() <-chan struct{} { return r.done }

// Wait waits for Done. After an error the file still holds all that could be written.
func (r *Recording) Wait() (Stats, error) {
	<-r.done
	return r.Stats(), r.err
}

// Stats returns the figures so far.
func (r *Recording) Stats() Stats {
	s := r.drainer.out.stats()
	s.RingSize = int64(r.drainer.ringSize)
	select {
	case <-r.stop:
		s.Reason = r.reason
	default:
	}
	return s
}

// Signal sends a signal to the command, if there is one.
func (r *Recording) Signal(s syscall.Signal) {
	r.target.withProcess(func(p *launch.Process) { p.Signal(s) })
}

// Exited is closed once the command has ended, and at once if there is none.
func (r *Recording) Exited() <-chan struct{} { return r.target.exited }

// ExitStatus waits for the command and returns its status, or 128+N if signal
// N ended it. It is 0 if there is no command.
func (r *Recording) ExitStatus() int {
	<-r.target.exited
	return r.target.status
}
