package export

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/stream"
)

// wireField returns the last value of a field of a protocol buffer: a number or bytes.
func wireField(m []byte, want protowire.Number) (number uint64, data []byte) {
	for len(m) > 0 {
		have, kind, size := protowire.ConsumeField(m)
		_, _, tag := protowire.ConsumeTag(m)
		if have == want && kind == protowire.BytesType {
			data, _ = protowire.ConsumeBytes(m[tag:])
		} else if have == want {
			number, _ = protowire.ConsumeVarint(m[tag:])
		}
		m = m[size:]
	}
	return number, data
}

// timelineOf returns a line for each event of a Perfetto trace: its time, its type and its name.
func timelineOf(trace []byte) (lines []string) {
	names, now := map[uint64][]byte{}, uint64(0)
	for len(trace) > 0 {
		_, _, size := protowire.ConsumeField(trace)
		_, packet := wireField(trace[:size], tracePacket)
		trace = trace[size:]
		_, interned := wireField(packet, packetInternedData)
		if _, entry := wireField(interned, internedEventNames); entry != nil {
			id, _ := wireField(entry, internedID)
			_, names[id] = wireField(entry, internedName)
		}
		if _, snapshot := wireField(packet, packetClockSnapshot); snapshot != nil {
			_, clock := wireField(snapshot, snapshotClocks)
			now, _ = wireField(clock, clockTimestamp)
		}
		if _, event := wireField(packet, packetTrackEvent); event != nil {
			time, _ := wireField(packet, packetTimestamp)
			if clock, _ := wireField(packet, packetClockID); clock != traceClock {
				now += time
				time = now
			}
			kind, _ := wireField(event, eventType)
			name, _ := wireField(event, eventNameRef)
			lines = append(lines, fmt.Sprintf("%d %d %s", time, kind, names[name]))
		}
	}
	return lines
}

func TestPerfettoHasASliceForEachCall(t *testing.T) {
	eachRecording(t, func(t *testing.T, path string, events []keptEvent) {
		var want []string
		for _, e := range events {
			switch {
			case e.Type == "call":
				want = append(want, fmt.Sprint(e.Time, " 1 ", e.Func))
			case e.Type == "event":
				want = append(want, fmt.Sprint(e.Time, " 3 ", e.Event))
			case e.End != "open":
				want = append(want, fmt.Sprint(e.Time, " 2 "))
			}
		}
		var out bytes.Buffer
		check(t, write(t, Perfetto, &out, path, stream.Filter{}))
		sameLines(t, timelineOf(out.Bytes()), want)
	})
}

func TestPerfettoGivesAWaitItsOwnSlice(t *testing.T) {
	var out bytes.Buffer
	check(t, write(t, Perfetto, &out, testenv.Testdata("recordings/v2/tasks-packed.data"), stream.Filter{Funcs: []string{"load"}}))
	const start, end, waited = 2126924869087, 2126941652999, 8438310
	sameLines(t, timelineOf(out.Bytes()), []string{
		fmt.Sprint(start, " 1 load"), fmt.Sprint(end-waited, " 1 [waiting for the recorder]"), fmt.Sprint(end, " 2 "), fmt.Sprint(end, " 2 "),
	})
}

// written calls write after a first event at time 1000, and returns the whole trace and its last packet.
func written(t rapid.TB, write func(*packetWriter)) (trace, last []byte) {
	var out bytes.Buffer
	p := newPacketWriter(&out)
	p.event(instant, 1000, 1, p.named("first"), nil)
	write(p)
	if err := p.out.Close(); err != nil {
		t.Fatal(err)
	}
	_, last = wireField(out.Bytes(), tracePacket)
	return out.Bytes(), last
}

func TestPerfettoTimesMayGoBack(t *testing.T) {
	trace, _ := written(t, func(p *packetWriter) {
		for _, time := range []uint64{1005, 7, 1005, 1 << 40} {
			p.event(instant, time, 1, p.named("e"), []value.Value{value.String("long", strings.Repeat("x", int(time%300)))})
		}
	})
	sameLines(t, timelineOf(trace), []string{"1000 3 first", "1005 3 e", "7 3 e", "1005 3 e", fmt.Sprint(1<<40, " 3 e")})
}

func TestPerfettoShorthandGivesTheSamePacket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			layout value.Layout
			data   []byte
		)
		number := rapid.Custom(func(t *rapid.T) uint64 { return rapid.Uint64().Draw(t, "n") >> rapid.IntRange(0, 63).Draw(t, "shift") })
		for i := range rapid.IntRange(0, 20).Draw(t, "values") {
			form := rapid.SampledFrom([]value.Form{value.FormInt, value.FormUint, value.FormHex, value.FormPointer}).Draw(t, "form")
			layout.Nodes = append(layout.Nodes, value.Node{Name: fmt.Sprint("v", i), Form: form, Bits: []value.Bits{{Fetch: i, Width: 64}}})
			data = binary.LittleEndian.AppendUint64(data, number.Draw(t, "value"))
		}
		integers := layout.Integers(func(fetch int) (int, int) { return 8 * fetch, 8 })
		kind, names := rapid.ByteRange(sliceBegin, sliceEnd).Draw(t, "kind"), rapid.SampledFrom([]int{0, 200}).Draw(t, "names")
		time, uuid, name := 990+number.Draw(t, "time")>>1, max(number.Draw(t, "track"), 1), number.Draw(t, "name")
		packet := func(short bool) []byte {
			_, last := written(t, func(p *packetWriter) {
				for i := range names {
					p.valueNamed(fmt.Sprint("other", i))
				}
				p.addLayout(integers)
				values := integers.Decode(nil, data)
				if kind == sliceEnd && len(values) == 1 {
					values[0].Name = "ret"
				}
				if short && p.shortEvent(kind, time, uuid, name, integers, data) {
					return
				}
				if short && time >= 1000 && max(time-1000, uuid, name) < 1<<32 {
					t.Fatal("an event whose numbers fit in 32 bits has no shorthand")
				}
				p.event(kind, time, uuid, &eventNames{id: name}, values)
			})
			return last
		}
		if got, want := packet(true), packet(false); !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}

func TestPerfettoShowsAWideIntegerWhole(t *testing.T) {
	for _, form := range []value.Form{value.FormInt, value.FormUint} {
		layout := value.Layout{Nodes: []value.Node{{Form: form, Bits: []value.Bits{{Fetch: value.Constant, Width: 64, Add: 5}, {Fetch: value.Constant, Width: 64, Add: 1}}}}}
		_, packet := written(t, func(p *packetWriter) { p.event(instant, 1000, 1, p.named("e"), layout.Decode(nil, nil, nil, nil)) })
		_, event := wireField(packet, packetTrackEvent)
		_, annotation := wireField(event, eventAnnotations)
		if _, text := wireField(annotation, annotationString); string(text) != "18446744073709551621" {
			t.Errorf("2^64 + 5 is written as %q", annotation)
		}
	}
}

func TestPerfettoFollowsTheFilter(t *testing.T) {
	var out bytes.Buffer
	check(t, write(t, Perfetto, &out, testenv.Testdata("recordings/v1/demo.data"), stream.Filter{Funcs: []string{"lookup"}}))
	if lines := timelineOf(out.Bytes()); len(lines) != 4 || strings.Count(strings.Join(lines, "\n"), " 1 lookup") != 2 {
		t.Errorf("got %q", lines)
	}
}
