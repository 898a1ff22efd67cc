// Package stackwalk does the work of package unwind. It also lets package report
// follow a walk frame by frame, and add what a probe's own fields say.
//
// What Stack, Location, Frame and Mapping export is public, through unwind's aliases.
package stackwalk

import (
	"fmt"

	"github.com/gouprobe/gouprobe/internal/schema/kept"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Options are those of package unwind.
type Options struct {
	Symfs      string
	DebugDirs  []string
	NoDemangle bool
	Warn       func(string)
}

// Unwinder holds the address spaces of one recording, and the objects in them.
type Unwinder struct {
	opts   Options
	reader *perfdata.Reader

	processes map[uint32]*Process
	versions  uint64 // the last Process.version handed out
	kernel    kernel
	syscalls  map[kept.Frame]*Location // see Process.Restore

	expected map[fileName]Identity
	objects  map[objectKey]*object
	findFile func(path, buildID string) string // or nil
	missing  int                               // how many objects could not be opened
	closed   bool

	archive    archive
	directed   bool                // the options say where to look for binaries
	collection *Collection         // or nil
	mapped     map[mappedFile]bool // nil unless an inventory is taken

	recent [1 << 13]recentLocation
	stacks stackTable
	// entryWord says, for each kind of prologue, whether the kernel adds the word on top of the
	// stack to the chain. It is learnt from the samples.
	entryWord   [prologues]answer
	plainChains bool // see PlainChains
	walker      Walker
	memos       [memoSlots]*memo
}

// New returns an Unwinder for the records of src, which it asks for the
// recording's architecture and build ids but does not read.
func New(src *perfdata.Reader, o Options) *Unwinder {
	return &Unwinder{
		opts: o, reader: src, directed: o.Symfs != "" || len(o.DebugDirs) > 0,
		processes: map[uint32]*Process{},
		syscalls:  map[kept.Frame]*Location{},
		expected:  map[fileName]Identity{},
		objects:   map[objectKey]*object{},
	}
}

// Apply notes what a record says about address spaces. It must see every
// record but the samples, in time order.
func (u *Unwinder) Apply(rec *perfdata.Record) {
	switch rec.Type {
	case perfdata.RecordMmap, perfdata.RecordMmap2:
		if rec.Mode() == perfdata.ModeKernel || rec.Mmap.PID == kernelPID {
			u.mapKernel(&rec.Mmap)
		} else {
			u.Process(rec.Mmap.PID).mmap(&rec.Mmap)
			u.noteMapped(&rec.Mmap)
		}
	case perfdata.RecordComm:
		if rec.Comm.Exec {
			u.Process(rec.Comm.PID).replace(nil)
		}
	case perfdata.RecordFork:
		if task := &rec.Task; task.PID != task.ParentPID && !task.Existing {
			u.Process(task.PID).copyFrom(u.processes[task.ParentPID])
		}
	}
}

// Process returns the address space of a process, which is empty if it is unknown.
func (u *Unwinder) Process(pid uint32) *Process {
	p := u.processes[pid]
	if p == nil {
		p = &Process{u: u}
		p.replace(nil)
		u.processes[pid] = p
	}
	return p
}

// Forget drops the address space of a process that has ended.
func (u *Unwinder) Forget(pid uint32) { delete(u.processes, pid) }

// AddDebugDirs adds folders of separate debug files, for the objects not yet opened.
func (u *Unwinder) AddDebugDirs(dirs ...string) {
	own := u.opts.DebugDirs
	u.opts.DebugDirs = append(own[:len(own):len(own)], dirs...)
}

// FindFiles makes find say where a recorded object can be opened. If it returns "", that is at its own path.
func (u *Unwinder) FindFiles(find func(path, buildID string) string) { u.findFile = find }

// PlainChains says that no kernel has made the samples without a CPU, so none of their chains starts with the word on top of the stack.
func (u *Unwinder) PlainChains() { u.plainChains = true }

// Stack returns the stack of a sample, without the help of any other sample.
func (u *Unwinder) Stack(rec *perfdata.Record) *Stack {
	var probe Probe
	if rec.Event != nil && rec.Event.Format != nil && rec.Mode() != perfdata.ModeKernel {
		probe.Returned = rec.Event.Format.Field("__probe_func") != nil
		probe.Hit = probe.Returned || rec.Event.Format.Field("__probe_ip") != nil
	}
	return u.Process(rec.PID).Whole(rec, &probe).Stack
}

// Close releases the objects. Names that were not asked for by then stay unknown.
func (u *Unwinder) Close() error {
	u.closed = true
	var first error
	for _, o := range u.objects {
		if err := o.close(); first == nil {
			first = err
		}
	}
	return first
}

func (u *Unwinder) warnf(format string, args ...any) {
	if u.opts.Warn != nil {
		u.opts.Warn(fmt.Sprintf(format, args...))
	}
}

// native reports whether registers in the recording are those of x86-64.
func (u *Unwinder) native() bool {
	arch := u.reader.Info().Arch
	return arch == "" || arch == "x86_64"
}
