package profile

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	pprof "github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"github.com/gouprobe/gouprobe/internal/binary/names"
	"github.com/gouprobe/gouprobe/internal/view/output"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/unwind"
)

// Each kind of event gets a sample type for its periods, unless there are more kinds than this.
const maxPeriodTypes = 16

// Pprof writes the recording as a profile that needs no binaries. It closes events.
func Pprof(w io.Writer, events *stream.Stream) error {
	s, err := summarize(events, true)
	if err != nil {
		return err
	}
	b := pprofBuilder{
		Profile:  &pprof.Profile{DefaultSampleType: s.defaultMeasure(), DurationNanos: int64(s.duration)},
		mappings: map[mappingKey]*pprof.Mapping{}, functions: map[pprof.Function]*pprof.Function{},
	}
	for _, command := range events.Commands() {
		b.Comments = append(b.Comments, "Command: "+names.Escape(command))
	}
	b.Comments = append(b.Comments, events.Gaps()...)
	b.addLocations(s.locations)
	measures, periods := b.addTypes(s)
	var head bytes.Buffer
	if err := cmp.Or(b.CheckValid(), b.WriteUncompressed(&head)); err != nil {
		return err
	}
	events.Close()                                 // frees the objects' memory for the compressor
	z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // only a bad level fails
	samples := sampleWriter{out: output.NewBuffer(z), measures: measures, periods: periods, several: events.Several()}
	samples.write(head.Bytes(), s.samples)
	return cmp.Or(samples.out.Close(), z.Close())
}

type mappingKey struct {
	start, end, offset uint64
	path, buildID      string
}

func keyOfMapping(m *unwind.Mapping) mappingKey {
	if m == nil {
		return mappingKey{}
	}
	return mappingKey{m.Start, m.End, m.Offset, m.Path, m.BuildID}
}

type pprofBuilder struct {
	*pprof.Profile
	mappings  map[mappingKey]*pprof.Mapping
	functions map[pprof.Function]*pprof.Function
}

func (b *pprofBuilder) addLocations(locations []*location) {
	for _, p := range locations {
		loc := &pprof.Location{ID: p.id(), Address: p.addr, Mapping: b.mapping(p.mapping)}
		for _, f := range p.frames {
			loc.Line = append(loc.Line, pprof.Line{Function: b.function(f), Line: int64(f.Line)})
		}
		b.Location = append(b.Location, loc)
	}
	// pprof takes the first mapping for the program's.
	slices.SortStableFunc(b.Mapping, func(x, y *pprof.Mapping) int { return libraryRank(x) - libraryRank(y) })
}

func libraryRank(m *pprof.Mapping) int {
	if strings.HasSuffix(m.File, ".so") || strings.Contains(m.File, ".so.") || strings.HasPrefix(m.File, "[") {
		return 1
	}
	return 0
}

func (b *pprofBuilder) mapping(key mappingKey) *pprof.Mapping {
	if key == (mappingKey{}) {
		return nil
	}
	if b.mappings[key] == nil {
		b.mappings[key] = &pprof.Mapping{
			ID: uint64(len(b.Mapping) + 1), Start: key.start, Limit: key.end, Offset: key.offset,
			File: names.Escape(key.path), BuildID: names.Escape(key.buildID),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		b.Mapping = append(b.Mapping, b.mappings[key])
	}
	return b.mappings[key]
}

func (b *pprofBuilder) function(f unwind.Frame) *pprof.Function {
	key := pprof.Function{Name: names.Escape(f.Func), SystemName: names.Escape(f.Symbol), Filename: names.Escape(f.File)}
	if key.SystemName == key.Name {
		key.SystemName = "" // otherwise pprof would demangle it, despite --no-demangle
	}
	if b.functions[key] == nil {
		fn := key
		fn.ID = uint64(len(b.Function) + 1)
		b.functions[key], b.Function = &fn, append(b.Function, &fn)
	}
	return b.functions[key]
}

// addTypes declares the sample types: first some measures, then the periods of some events.
func (b *pprofBuilder) addTypes(s *summary) (measures, periods []string) {
	if s.defaultMeasure() != measureEvents {
		measures = append([]string{measureCalls, measureWall}, s.splitMeasures()...)
	}
	if s.events > 0 {
		measures = append(measures, measureEvents)
	}
	for _, sample := range s.samples {
		if event := sample.labels.event; sample.period != sample.events && !slices.Contains(periods, event) {
			if periods = append(periods, event); len(periods) > maxPeriodTypes {
				periods = nil
				break
			}
		}
	}
	for i, name := range slices.Concat(measures, periods) {
		unit := "count"
		if i < len(measures) && name != measureCalls && name != measureEvents {
			unit = "nanoseconds"
		}
		b.SampleType = append(b.SampleType, &pprof.ValueType{Type: names.Escape(name), Unit: unit})
	}
	return measures, periods
}
