package export

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/report"
	"github.com/gouprobe/gouprobe/unwind"
)

const (
	sampleType = perfdata.SampleIdentifier | perfdata.SampleIP | perfdata.SampleTID | perfdata.SampleTime |
		perfdata.SamplePeriod | perfdata.SampleCallchain

	maxChain     = 4096    // half of a record
	roundSamples = 1 << 14 // perf holds two rounds in memory
	maxCPUs      = 1 << 16 // a higher number stands for no CPU
	sidebandID   = 1
)

// perfFile is the state of [Perf].
type perfFile struct {
	w *perfdata.Writer
	// sideband supplies the records of mappings, names, forks and exits, which the event stream
	// does not carry.
	sideband *perfdata.Reader
	events   *stream.Stream
	pending  *perfdata.Record
	fields   *perfFields
	declared uint64 // how many events have been declared
	// ahead holds the events to declare before the first sample. perf 7.3 may crash on a pipe that
	// declares a tracepoint later.
	ahead []*perfEvent
	// userOnly is perfdata.FlagExcludeKernel until the kernel's mapping has been seen. Without the
	// flag, perf warns that the mapping is missing (report__warn_kptr_restrict).
	userOnly   uint64
	sampleType uint64 // 0 until the first event is declared
	samples    int
	sample     perfdata.Sample
}

// Perf writes a perf.data with an event for each function's calls and one for
// its returns, with typed fields and whole call chains. The stream must have Source.Reread.
func Perf(w io.Writer, events *stream.Stream) (err error) {
	f := &perfFile{events: events, fields: newPerfFields(), userOnly: perfdata.FlagExcludeKernel}
	if f.sideband, err = perfdata.Open(events.Path, perfdata.ReaderOptions{Skim: true}); err != nil {
		return err
	}
	defer func() { _ = f.sideband.Close() }()
	f.advance() // a pipe's description comes before its first record
	options := perfdata.WriterOptions{Info: f.sideband.Info()}
	options.Info.CPUs = max(options.Info.CPUs, cpusInUse(events.Path))
	if err := f.fields.survey(events); err != nil {
		return err
	}
	if file := emptyFile(w); file != nil {
		f.w, err = perfdata.NewWriter(file, options)
	} else {
		f.w, err = perfdata.NewPipeWriter(w, options)
		f.ahead = f.fields.events
	}
	if err != nil {
		return err
	}
	if err = events.Each(f.add); f.sampleType == 0 {
		err = cmp.Or(err, f.addSidebandEvent(false))
	}
	ids := f.sideband.BuildIDs()
	for _, path := range slices.Sorted(maps.Keys(ids)) {
		err = cmp.Or(err, f.w.AddBuildID(path, ids[path]))
	}
	events.WarnOfGaps()
	return cmp.Or(err, f.w.Close())
}

// addSidebandEvent declares the first event. If the recording has no CPU numbers, neither has the export.
func (f *perfFile) addSidebandEvent(hasCPU bool) error {
	if f.sampleType = sampleType; hasCPU {
		f.sampleType |= perfdata.SampleCPU
	}
	_, err := f.w.AddEvent(perfdata.Event{Name: "dummy", IDs: []uint64{sidebandID}, Attr: perfdata.Attr{
		Type: perfdata.TypeSoftware, Config: perfdata.ConfigDummy, SamplePeriod: 1, SampleType: f.sampleType,
		Flags: perfdata.FlagSampleIDAll | perfdata.FlagMmap | perfdata.FlagMmap2 | perfdata.FlagComm | perfdata.FlagTask | f.userOnly,
	}})
	return err
}

// emptyFile returns w if it is an empty regular file, where file mode can go back to write the header.
func emptyFile(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && file != os.Stdout {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			return file
		}
	}
	return nil
}

// cpusInUse returns one more than the highest CPU in a recording. Its header may give fewer: earlier
// releases counted only the CPUs on which the recorder was allowed to run.
func cpusInUse(path string) (cpus int) {
	r, err := perfdata.Open(path, perfdata.ReaderOptions{Skim: true, FileOrder: true})
	if err != nil {
		return 0 // the event stream reports damage
	}
	defer func() { _ = r.Close() }()
	for record, err := r.Next(); err == nil; record, err = r.Next() {
		if record.Type == perfdata.RecordSample && record.CPU < maxCPUs {
			cpus = max(cpus, int(record.CPU)+1)
		}
	}
	return cpus
}

// hasSample reports whether e becomes a sample. Nothing happened at the time of a return that was not seen.
func hasSample(e *stream.Event) bool {
	if e.Type == report.TypeReturn {
		return e.Call.End == report.EndReturn || e.Call.End == report.EndTail && (e.Call.Timed || !e.Selected.Entered())
	}
	return e.Type != report.TypeLost
}

func (f *perfFile) advance() {
	var err error
	if f.pending, err = f.sideband.Next(); err != nil {
		f.pending = nil // the event stream reports damage
	}
}

// copySideband copies the sideband records up to a time.
func (f *perfFile) copySideband(time uint64) (err error) {
	for ; f.pending != nil && f.pending.Time <= time && err == nil; f.advance() {
		r := f.pending
		origin := r.Origin
		origin.ID = sidebandID
		switch r.Type {
		case perfdata.RecordMmap, perfdata.RecordMmap2:
			if r.Mode() == perfdata.ModeKernel {
				f.userOnly = 0
			}
			err = f.w.WriteMmap(origin, r.Mmap)
		case perfdata.RecordComm:
			r.Comm.Name = names.Escape(r.Comm.Name)
			err = f.w.WriteComm(origin, r.Comm)
		case perfdata.RecordFork:
			err = f.w.WriteFork(origin, r.Task)
		case perfdata.RecordExit:
			err = f.w.WriteExit(origin, r.Task)
		}
	}
	return err
}

func (f *perfFile) add(e *stream.Event) error {
	if f.sampleType == 0 {
		hasCPU := func(e *perfdata.Event) bool { return e.Attr.SampleType&perfdata.SampleCPU != 0 }
		if err := f.addSidebandEvent(e.CPU >= 0 || slices.ContainsFunc(f.sideband.Events(), hasCPU)); err != nil {
			return err
		}
	}
	origin := perfdata.Origin{ID: sidebandID, Time: e.Time, PID: uint32(e.PID), TID: uint32(e.TID), CPU: uint32(e.CPU)} // perf too has -1 for an unknown CPU
	if err := f.copySideband(e.Time); err != nil {
		return err
	}
	for ; len(f.ahead) > 0; f.ahead = f.ahead[1:] {
		if err := f.declare(f.ahead[0]); err != nil {
			return err
		}
	}
	stack := e.Stack
	switch {
	case e.Type == report.TypeLost:
		return f.w.WriteLost(origin, e.Count)
	case !hasSample(e):
		return nil
	case e.Type == report.TypeReturn:
		stack = e.Call.Stack
	}
	shape := f.fields.setSample(e, f.events.HasOffCPU())
	if err := f.declare(shape.event); err != nil {
		return err
	}
	origin.ID = shape.event.id
	s := &f.sample
	s.IP, s.Period, s.Raw = e.Addr, max(e.Count, 1), f.fields.appendRaw(s.Raw[:0], shape, e)
	if stack == nil {
		stack = &unwind.Stack{Loc: &unwind.Location{Addr: e.Addr}}
	}
	s.Callchain = appendChain(s.Callchain[:0], stack)
	mode := perfdata.ModeUser
	if s.Callchain[0] == perfdata.ContextKernel {
		mode = perfdata.ModeKernel
	}
	if err := f.w.WriteSample(origin, mode, s); err != nil {
		return err
	}
	if f.samples++; f.samples%roundSamples == 0 {
		return f.w.FinishRound()
	}
	return nil
}

func appendChain(chain []uint64, s *unwind.Stack) []uint64 {
	cut := s.Truncated && s.Len > 1 || s.Len > maxChain
	for context := uint64(0); s != nil && len(chain) < maxChain; s = s.Caller {
		now := perfdata.ContextUser
		if m := s.Loc.Mapping; s.Loc.Addr >= 1<<63 || m != nil && strings.HasPrefix(m.Path, "[kernel") {
			now = perfdata.ContextKernel
		}
		if now != context {
			context, chain = now, append(chain, now)
		}
		chain = append(chain, s.Loc.Addr)
	}
	if cut { // perf shows it as an unknown caller
		chain = append(chain, 0)
	}
	return chain
}

var notInIdentifier = regexp.MustCompile(`\W|^\d|^$`)

// declare gives an event its id, if it has none yet. The event's tracepoint has the same id.
func (f *perfFile) declare(e *perfEvent) error {
	if e.id != 0 {
		return nil
	}
	f.declared++
	id := sidebandID + f.declared
	if id > math.MaxUint16 {
		return errors.New("a perf.data holds at most 65534 events; choose fewer functions with -f or --exclude")
	}
	e.id = id
	event := perfdata.Event{Name: names.Escape(e.name), IDs: []uint64{id}, Attr: perfdata.Attr{
		Type: perfdata.TypeSoftware, SamplePeriod: 1, SampleType: f.sampleType, Flags: perfdata.FlagSampleIDAll | f.userOnly,
	}}
	if !e.plain {
		system, name, _ := strings.Cut(e.name, ":")
		event.Attr.Type, event.Attr.Config, event.Attr.SampleType = perfdata.TypeTracepoint, id, f.sampleType|perfdata.SampleRaw
		event.Format = &tracepoint.Format{
			System: notInIdentifier.ReplaceAllString(system, "_"), Name: notInIdentifier.ReplaceAllString(name, "_"), ID: id,
			Fields: e.formatFields(), Print: `"%s", __get_str(text)`,
		}
	}
	_, err := f.w.AddEvent(event)
	return err
}
