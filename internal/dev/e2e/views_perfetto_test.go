package e2e_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// wire is a protocol buffer's fields by number: uint64 or []byte.
type wire map[protowire.Number][]any

func parseWire(t *testing.T, b []byte) wire {
	t.Helper()
	w := wire{}
	for len(b) > 0 {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			t.Fatal(protowire.ParseError(size))
		}
		_, _, tag := protowire.ConsumeTag(b)
		var v any
		if kind == protowire.BytesType {
			v, _ = protowire.ConsumeBytes(b[tag:])
		} else {
			v, _ = protowire.ConsumeVarint(b[tag:])
		}
		w[number], b = append(w[number], v), b[size:]
	}
	return w
}

func wireField[T any](w wire, number protowire.Number) (v T) {
	if len(w[number]) > 0 {
		v, _ = w[number][0].(T)
	}
	return v
}

type timelineSlice struct {
	name       string
	track      uint64
	begin, end uint64
	ended      bool
	args       map[string]string
}

type timeline struct {
	slices   []*timelineSlice
	instants int
	threads  map[uint64]string // names by track
	events   [][]byte
}

// sequence is what earlier packets of one writer have declared for its later ones.
type sequence struct {
	names        map[[2]uint64]string // by the field of InternedData and the number
	incremental  map[uint64]uint64    // the readings of such clocks
	clock, track uint64               // the defaults
}

// read takes in a packet's declarations, and returns its time.
func (s *sequence) read(t *testing.T, packet wire) uint64 {
	t.Helper()
	for _, table := range []protowire.Number{2, 3} {
		for _, data := range parseWire(t, wireField[[]byte](packet, 12))[table] {
			name := parseWire(t, data.([]byte))
			s.names[[2]uint64{uint64(table), wireField[uint64](name, 1)}] = string(wireField[[]byte](name, 2))
		}
	}
	for _, data := range parseWire(t, wireField[[]byte](packet, 6))[1] {
		if clock := parseWire(t, data.([]byte)); wireField[uint64](clock, 3) == 1 {
			s.incremental[wireField[uint64](clock, 1)] = wireField[uint64](clock, 2)
		}
	}
	if defaults := parseWire(t, wireField[[]byte](packet, 59)); len(defaults) > 0 {
		s.clock, s.track = wireField[uint64](defaults, 58), wireField[uint64](parseWire(t, wireField[[]byte](defaults, 11)), 11)
	}
	time, clock := wireField[uint64](packet, 8), cmp.Or(wireField[uint64](packet, 58), s.clock)
	if before, ok := s.incremental[clock]; ok {
		time += before
		s.incremental[clock] = time
	}
	return time
}

// readTimeline reads a trace as Perfetto does. If strict, tracks and names must be declared and slices must nest.
func readTimeline(t *testing.T, trace []byte, strict bool) timeline {
	t.Helper()
	line := timeline{threads: map[uint64]string{}}
	sequences, open := map[uint64]*sequence{}, map[uint64][]*timelineSlice{}
	for _, data := range parseWire(t, trace)[1] {
		packet := parseWire(t, data.([]byte))
		id := wireField[uint64](packet, 10)
		if sequences[id] == nil {
			sequences[id] = &sequence{names: map[[2]uint64]string{}, incremental: map[uint64]uint64{}}
		}
		seq := sequences[id]
		time := seq.read(t, packet)
		if track := parseWire(t, wireField[[]byte](packet, 60)); len(track) > 0 {
			line.threads[wireField[uint64](track, 1)] = string(wireField[[]byte](parseWire(t, wireField[[]byte](track, 4)), 5))
		}
		if packet[11] == nil {
			continue
		}
		line.events = append(line.events, wireField[[]byte](packet, 11))
		event := parseWire(t, wireField[[]byte](packet, 11))
		kind, track := wireField[uint64](event, 9), cmp.Or(wireField[uint64](event, 11), seq.track)
		s := &timelineSlice{name: seq.names[[2]uint64{2, wireField[uint64](event, 10)}], track: track, begin: time, args: map[string]string{}}
		inner := len(open[track]) - 1
		if _, known := line.threads[track]; strict && (!known || kind != 2 && s.name == "" || kind == 2 && inner < 0) {
			t.Fatalf("no track, name or beginning for %v", event)
		}
		switch {
		case kind != 2 && len(open[track]) >= 512: // kMaxDepth in Perfetto's SliceTracker
		case kind == 1:
			open[track], line.slices = append(open[track], s), append(line.slices, s)
		case kind == 2 && inner >= 0:
			s, open[track] = open[track][inner], open[track][:inner]
			s.end, s.ended = time, true
		default:
			line.instants++
		}
		for _, data := range event[4] {
			arg := parseWire(t, data.([]byte))
			text := string(wireField[[]byte](arg, 6))
			if text == "" {
				text = fmt.Sprint(int64(wireField[uint64](arg, 2) | wireField[uint64](arg, 3) | wireField[uint64](arg, 4)))
			}
			s.args[seq.names[[2]uint64{3, wireField[uint64](arg, 1)}]] = text
		}
	}
	return line
}

func (v viewed) timeline() timeline {
	v.Helper()
	return readTimeline(v.T, []byte(v.run("export", "--format", "perfetto")), true)
}

// trackEventSchema returns Perfetto's own description of a TrackEvent, which Chromium carries in its binary.
func trackEventSchema(t *testing.T) protoreflect.MessageDescriptor {
	t.Helper()
	f, err := os.Open("/usr/lib/chromium/chromium")
	if err != nil {
		testenv.Missing(t, "Debian's chromium is not installed")
	}
	defer func() { _ = f.Close() }()
	info, _ := f.Stat()
	image, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(image) }()
	var set descriptorpb.FileDescriptorSet
	for _, name := range []string{"debug_annotation", "track_event"} {
		// A file's descriptor starts with its name. In a set, a tag and a length of two bytes precede it.
		at := bytes.Index(image, protowire.AppendString([]byte{0x0a}, "protos/perfetto/trace/track_event/"+name+".proto"))
		if at < 2 {
			testenv.Missing(t, "this Chromium does not carry Perfetto's schema")
		}
		data, _ := protowire.ConsumeBytes(image[at-2:])
		set.File = append(set.File, &descriptorpb.FileDescriptorProto{})
		if err := proto.Unmarshal(data, set.File[len(set.File)-1]); err != nil {
			t.Fatal(err)
		}
	}
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&set)
	if err != nil {
		t.Fatal(err)
	}
	schema, err := files.FindDescriptorByName("perfetto.protos.TrackEvent")
	if err != nil {
		t.Fatal(err)
	}
	return schema.(protoreflect.MessageDescriptor)
}

func TestViewsTimeline(t *testing.T) {
	onBothEngines(t, func(t *testing.T) {
		line := viewSleeper(t).timeline()
		i := slices.IndexFunc(line.slices, func(s *timelineSlice) bool { return s.args["len"] == "20" })
		if got := fmt.Sprint(line.slices[i].args, line.threads[line.slices[i].track]); got != `map[len:20 mode:LAX ret:20 text:"PUT /"]worker` {
			t.Errorf("got %s", got)
		}

		schema, text := trackEventSchema(t), ""
		for _, data := range line.events {
			event := dynamicpb.NewMessage(schema)
			if err := proto.Unmarshal(data, event); err != nil || len(event.GetUnknown()) > 0 {
				t.Fatalf("%v: %v", event, err)
			}
			text += event.String() + "\n"
		}
		expectMatches(t, text,
			`name_iid:\d.*TYPE_SLICE_BEGIN .*name_iid:\d+ +string_value:"\\"GET /index\\"".*name_iid:\d+ +int_value:10`,
			`TYPE_SLICE_END.*name_iid:\d+ +int_value:-10`)
	})
}

// Chromium has no schema of the packets around events, but Perfetto's own library writes its traces.
func TestViewsTimelineReaderReadsChromiumsTrace(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "trace")
	browse(t, "trace", testenv.Testdata("views/browse.js"), path)
	trace, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	line := readTimeline(t, trace, false)
	named := slices.ContainsFunc(line.slices, func(s *timelineSlice) bool { return s.name == "ThreadControllerImpl::RunTask" && s.ended })
	if !named || !slices.Contains(slices.Collect(maps.Values(line.threads)), "CrBrowserMain") {
		t.Errorf("%d slices on the threads %v", len(line.slices), line.threads)
	}
}

func TestPerfettoKeepsEveryLevelOfADeepRecursion(t *testing.T) {
	usePatches(t)
	const depth = 1200
	r := record(t, "--call-graph", "none", "--", testenv.Build(t, "gcc", "views/deep.c", "-g", "-O0"), strconv.Itoa(depth))
	var got, want []string
	for _, s := range (viewed{T: t, path: r.Path}).timeline().slices {
		if s.name != "[waiting for the recorder]" {
			got = append(got, fmt.Sprint(s.name, s.end))
		}
	}
	for _, e := range slices.Backward(only(readEvents(t, r.Path), "return", "")) {
		want = append(want, fmt.Sprint(e.Func, e.Time))
	}
	if len(want) != depth+1 || !slices.Equal(got, want) {
		t.Errorf("%d slices for %d calls, or with other ends", len(got), len(want))
	}
}
