package output

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
	"github.com/gouprobe/gouprobe/record/internal/records"
	"github.com/gouprobe/gouprobe/record/internal/sink"
)

// sampleKind says what an ordinary sample has beside its fields.
type sampleKind uint8

const (
	exitSample     sampleKind = iota // nothing
	entrySample                      // rbp and rsp, which all that follow have too
	sliceSample                      // a slice of the stack
	walkedSample                     // a chain along the frame pointers
	inferredSample                   // a chain from the open calls
	sampleKinds
)

// sidebandID is the id of the first event. Each later one takes the next number, for its tracepoint too.
const sidebandID = 1

// The offsets of the fields in an ordinary sample's raw data.
const (
	atIP     = 8
	atSite   = 16
	atSP     = 20
	atWord   = 28
	atWaited = 36
	atData   = 44
)

// events declares each event at its first sample, so that a file has none that it does not use.
// A pipe is the exception; see declareAhead.
// No kernel knows these tracepoints: their formats are made up.
type events struct {
	sink    *sink.Sink
	values  bool
	last    uint64 // the latest id
	blocks  uint64 // the id of probetab.BlockEvent, or 0
	crashes uint64 // that of probetab.CrashEvent, or 0
	byShape map[string]uint64
	named   map[string]int // how often each name has been given
	// ahead says that events are declared which may stay unused. So all those of an -e get its plain name.
	ahead bool
}

func newEvents(s *sink.Sink, values bool) *events {
	attr := baseAttr(perfdata.TypeSoftware, perfdata.ConfigDummy)
	attr.Flags |= perfdata.FlagMmap | perfdata.FlagMmap2 | perfdata.FlagComm | perfdata.FlagCommExec | perfdata.FlagTask
	s.AddEvent(perfdata.Event{Name: "dummy:u", Attr: attr, IDs: []uint64{sidebandID}})
	return &events{sink: s, values: values, last: sidebandID, byShape: map[string]uint64{}, named: map[string]int{}}
}

func baseAttr(kind uint32, config uint64) perfdata.Attr {
	return perfdata.Attr{
		Type: kind, Config: config, SamplePeriod: 1, ClockID: records.Clock,
		SampleType: perfdata.SampleIdentifier | perfdata.SampleIP | perfdata.SampleTID | perfdata.SampleTime,
		Flags:      perfdata.FlagSampleIDAll | perfdata.FlagUseClockID | perfdata.FlagExcludeKernel,
	}
}

// exhausted reports whether the hits of one more block might need more ids than common_type can hold.
func (e *events) exhausted() bool { return e.last > math.MaxUint16/2 }

// declare adds a tracepoint's event. extend, which may be nil, adds to its attr.
func (e *events) declare(name string, format *tracepoint.Format, extend func(*perfdata.Attr)) uint64 {
	if e.sinkIsDone() {
		return sidebandID
	}
	e.last++
	format.System, format.Name, _ = strings.Cut(name, ":")
	format.ID = e.last
	attr := baseAttr(perfdata.TypeTracepoint, e.last)
	if attr.SampleType |= perfdata.SampleRaw; extend != nil {
		extend(&attr)
	}
	e.sink.AddEvent(perfdata.Event{Name: name, Attr: attr, IDs: []uint64{e.last}, Format: format})
	return e.last
}

// adopt declares an event of the kernel under the next id, and returns that.
func (e *events) adopt(event perfdata.Event) uint64 {
	if e.sinkIsDone() {
		return sidebandID
	}
	e.last++
	if event.IDs = []uint64{e.last}; event.Format != nil {
		event.Attr.Config, event.Format = e.last, event.Format.Renamed(event.Format.System, event.Format.Name, e.last)
	}
	e.sink.AddEvent(event)
	return e.last
}

// sinkIsDone reports whether samples will be left out, so that their event would only make the file too large.
func (e *events) sinkIsDone() bool {
	select {
	case <-e.sink.Done():
		return true
	default:
		return false
	}
}

// forBlocks returns the id of the event whose samples are blocks.
func (e *events) forBlocks() uint64 {
	if e.blocks == 0 {
		const atBlock = 8
		e.blocks = e.declare(probetab.BlockEvent, &tracepoint.Format{
			Fields: append(tracepoint.CommonFields(),
				scalar("version", atBlock+packed.AtVersion, 1), scalar("hits", atBlock+packed.AtHits, 4),
				scalar("calls", atBlock+packed.AtEntries, 4), scalar("last_time", atBlock+packed.AtLast, 8)),
			Print: `"hits=%u calls=%u (gouprobe export --format perf unpacks them)", REC->hits, REC->calls`,
		}, nil)
	}
	return e.blocks
}

// forHits returns the id of the event for a kind of sample of a site. One that -e has named gives the event its name.
func (e *events) forHits(kind sampleKind, s *probetab.Site) uint64 {
	spans := s.Spans
	shape := fmt.Sprint(kind, spans, s.Name)
	if e.byShape[shape] == 0 {
		name, word := "gouprobe:call", probetab.FieldCaller
		if kind == exitSample {
			name, word = "gouprobe:return", probetab.FieldAux
		}
		name = cmp.Or(s.Name, name)
		if e.named[name]++; e.named[name] > 1 && (!e.ahead || s.Name == "") {
			name += "_" + strconv.Itoa(e.named[name])
		}
		e.byShape[shape] = e.declare(name, hitFormat(word, spans), func(a *perfdata.Attr) { e.sampleStack(a, kind) })
	}
	return e.byShape[shape]
}

// sampleStack adds a chain or a slice and never both, because perf would print the stack twice.
func (e *events) sampleStack(a *perfdata.Attr, kind sampleKind) {
	if kind == exitSample {
		return
	}
	a.SampleType |= perfdata.SampleRegsUser
	if a.SampleRegsUser = 1<<perfdata.RegBP | 1<<perfdata.RegSP; kind == entrySample {
		return
	}
	a.SampleType |= perfdata.SampleCallchain
	if a.Flags |= perfdata.FlagExcludeCallchainKernel; kind != walkedSample {
		a.Flags |= perfdata.FlagExcludeCallchainUser // nobody has walked along the frame pointers
	}
	if kind == sliceSample {
		a.SampleType, a.SampleStackUser = a.SampleType|perfdata.SampleStackUser, packed.MaxStack
		if a.SampleRegsUser |= 1 << perfdata.RegIP; e.values {
			a.SampleRegsUser |= 1 << perfdata.RegBX
		}
	}
}

func scalar(name string, offset, size int) tracepoint.Field {
	return tracepoint.Field{Name: name, Type: "u" + strconv.Itoa(8*size), Offset: offset, Size: size}
}

// hitFormat returns a format like the kernel's for a uprobe. word names the field of Hit.Word.
func hitFormat(word string, spans []probetab.Span) *tracepoint.Format {
	f := &tracepoint.Format{Fields: append(tracepoint.CommonFields(),
		tracepoint.Field{Name: "__probe_ip", Type: "unsigned long", Offset: atIP, Size: 8},
		scalar(probetab.FieldSite, atSite, 4), scalar(probetab.FieldSP, atSP, 8),
		scalar(word, atWord, 8), scalar(probetab.FieldWaited, atWaited, 8))}
	text := "(%lx) site=%u sp=0x%Lx " + word + "=0x%Lx waited=%Lu"
	args := ", REC->__probe_ip, REC->site, REC->sp, REC->" + word + ", REC->waited"
	for i, name := range fieldNames(spans) {
		if name == "" {
			continue
		}
		size, count := items(spans[i])
		field := scalar(name, atData+spans[i].Offset, size)
		if count == 1 {
			text, args = text+" "+name+"=0x%Lx", args+", REC->"+name
		} else {
			field.Kind, field.Len, field.Size = tracepoint.Array, count, spans[i].Size
			before := " " + name + "={"
			for n := range count {
				text, args, before = text+before+"0x%Lx", fmt.Sprintf("%s, REC->%s[%d]", args, name, n), ","
			}
			text += "}"
		}
		f.Fields = append(f.Fields, field)
	}
	f.Print = `"` + text + `"` + args
	return f
}

// items divides a fetch into the largest numbers that will do.
func items(s probetab.Span) (size, count int) {
	size = min(s.Size&-s.Size, 8)
	return size, s.Size / size
}

// fieldNames names fetches as the uprobe engine does. One that is not made has no name.
func fieldNames(spans []probetab.Span) []string {
	if len(spans) == 0 {
		return nil
	}
	names, counts := make([]string, len(spans)), map[int]int{}
	for i, s := range spans {
		if s.Size == 0 {
			continue
		}
		counts[s.Size]++
		switch size, count := items(s); {
		case s.Size == 8:
			names[i] = "arg" + strconv.Itoa(counts[s.Size])
		case count == 1:
			names[i] = fmt.Sprintf("x%d_%d", 8*size, counts[s.Size])
		default:
			names[i] = fmt.Sprintf("x%d_%d_%d", 8*size, count, counts[s.Size])
		}
	}
	return names
}
