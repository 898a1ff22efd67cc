// Package info describes a recording as a whole: how and where it was made, what it holds, and which binaries it needs.
package info

import (
	"cmp"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/read/pair"
	"github.com/gouprobe/gouprobe/internal/read/stackwalk"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
)

// Description is that of one recording. Its exported members are the JSON, which lacks what the file does not say.
type Description struct {
	Type    string `json:"type"` // "header", which tells it from the events of a listing
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Archive bool   `json:"archive"`

	Command  []string `json:"command,omitempty"`
	Recorder []string `json:"recorder,omitempty"` // its own command line
	Version  string   `json:"version,omitempty"`  // of gouprobe
	Host     string   `json:"host,omitempty"`
	Kernel   string   `json:"kernel,omitempty"`
	Arch     string   `json:"arch,omitempty"`
	CPUs     int      `json:"cpus,omitempty"`

	Engine    string `json:"engine,omitempty"`
	Selection string `json:"selection,omitempty"`
	Filter    string `json:"filter,omitempty"`
	Triggers  string `json:"triggers,omitempty"`
	Attached  bool   `json:"attached,omitempty"`
	KeepLast  bool   `json:"keep_last,omitempty"`
	NoStacks  bool   `json:"no_stacks,omitempty"`
	OffCPU    bool   `json:"off_cpu,omitempty"`
	Syscalls  bool   `json:"syscalls,omitempty"`

	Start    time.Time `json:"start,omitzero"` // of the first event
	Duration uint64    `json:"duration_ns"`    // from then to the last

	Processes int          `json:"processes"`
	Threads   int          `json:"threads"`
	Traced    int          `json:"traced_functions,omitempty"` // a filtered recording does not say
	Called    int          `json:"called_functions"`
	Samples   uint64       `json:"samples"`
	Calls     uint64       `json:"calls"`
	Events    []eventCount `json:"events"`

	Lost    uint64  `json:"lost"`
	Dropped uint64  `json:"dropped_returns"`
	LeftOut *uint64 `json:"left_out_calls,omitempty"` // by the recorder's filter

	Objects  []object `json:"objects"`
	Warnings []string `json:"warnings"`
}

// eventCount is how often an event occurred that is neither a call nor a return.
type eventCount struct {
	Event string `json:"event"`
	Count uint64 `json:"count"`
}

// object is a program or a library that a recorded process has mapped.
type object struct {
	Path    string          `json:"path"`
	BuildID string          `json:"build_id,omitempty"`
	State   stackwalk.State `json:"state"`
	Reason  string          `json:"reason,omitempty"`
	// NotArchived says that the recording is an archive that needs it, but was made without it.
	NotArchived bool `json:"not_archived,omitempty"`
	Traced      int  `json:"traced_functions,omitempty"`
}

// Describe reads a whole recording. The stream must have Source.Reread, and is not read itself.
func Describe(events *stream.Stream) (*Description, error) {
	src := events.Source()
	d := &Description{Type: "header", Path: src.Path, Events: []eventCount{}, Objects: []object{}, Warnings: []string{}}
	r, err := decode.Open(events.Path, decode.Options{
		Symfs: src.Options.Symfs, DebugDirs: src.Options.DebugDirs, NoDemangle: true, NoStacks: true,
		Warn: decode.WarnOnce(func(text string) { d.Warnings = append(d.Warnings, text) }),
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	r.Unwinder().TakeInventory()
	r.Needs = decode.Needs{Sums: true, FewValues: true}
	first, err := d.count(r)
	if err != nil {
		return nil, err
	}
	if file, err := os.Stat(events.Path); err == nil {
		d.Size = file.Size()
	}
	d.addMachine(r.Info(), first)
	if r.Session != nil {
		d.addSession(r.Session)
	}
	if n := r.LeftOut(); n != nil {
		d.LeftOut = &n.Calls
	}
	d.addObjects(r.Unwinder(), r.Tables())
	return d, nil
}

// count reads all steps, and returns the time of the first.
func (d *Description) count(r *decode.Decoder) (first uint64, err error) {
	b := r.Batch()
	var recent *pair.Thread
	var labels []bool // whether each has had a call
	processes, threads, events := map[uint32]bool{}, map[[2]uint32]bool{}, map[string]uint64{}
	err = r.EachStep(func(s *pair.Step) {
		first = cmp.Or(first, s.Time)
		d.Duration = max(d.Duration, s.Time-min(first, s.Time))
		if t := b.Threads[s.Thread]; t != recent && s.Kind != pair.KindLost {
			pid, tid := t.IDs()
			recent, processes[pid], threads[[2]uint32{pid, tid}] = t, true, true
		}
		switch {
		case s.Kind == pair.KindEnter && !s.Inherited && !s.Headless:
			labels = append(labels, make([]bool, len(b.Labels)-len(labels))...)
			labels[s.Label] = true
			d.Calls += b.SumOf(s).Count()
		case s.Kind == pair.KindLeave && s.Dropped:
			d.Dropped++
		case s.Kind == pair.KindPoint:
			events[b.Points[s.Label].Name]++
		}
	})
	called := map[*decode.Func]bool{}
	for i, had := range labels {
		if had {
			called[b.Labels[i].Func] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(events)) {
		d.Events = append(d.Events, eventCount{name, events[name]})
	}
	d.Processes, d.Threads, d.Called, d.Samples, d.Lost = len(processes), len(threads), len(called), b.Samples(math.MaxInt32), r.Lost
	return first, err
}

func (d *Description) addMachine(info perfdata.Info, first uint64) {
	d.Recorder, d.Host, d.Kernel, d.Arch, d.CPUs = info.Cmdline, info.Hostname, info.OSRelease, info.Arch, info.CPUs-info.OfflineCPUs
	if c := info.Clock; c != nil && first != 0 {
		d.Start = time.Unix(0, int64(c.Wall+first-c.Time)).UTC()
	}
}

func (d *Description) addSession(s *probetab.Session) {
	d.Command, d.Version, d.Engine, d.Selection = s.Command, s.Tool, cmp.Or(s.Engine, "uprobe"), s.Selection
	d.Attached, d.KeepLast, d.NoStacks, d.OffCPU, d.Syscalls = s.Attached, s.Partial, s.NoStacks, s.OffCPU, s.Syscalls
	if s.Scope != nil {
		d.Filter, d.Triggers = s.Scope.Filter, s.Scope.Triggers
	}
}

func (d *Description) addObjects(u *stackwalk.Unwinder, tables []*probetab.Table) {
	type file struct{ path, buildID string }
	traced := map[file]map[uint64]bool{} // the functions of each, by address; several tables may have one
	for _, t := range tables {
		f := file{t.Object.Path, t.Object.BuildID}
		for _, s := range t.Sites {
			if !s.Entry || s.Helper {
				continue
			}
			if traced[f] == nil {
				traced[f] = map[uint64]bool{}
			}
			traced[f][uint64(t.Funcs[s.Func].Ranges[0].Start)] = true
		}
	}
	for _, funcs := range traced {
		d.Traced += len(funcs)
	}
	for _, b := range u.Inventory() {
		d.Objects = append(d.Objects, object{
			Path: b.Path, BuildID: b.BuildID, State: b.State, Reason: b.Reason, NotArchived: b.MissingFromArchive,
			Traced: len(traced[file{strings.TrimSuffix(b.Path, " (deleted)"), b.BuildID}]),
		})
	}
	d.Archive = u.IsArchive()
}
