package export

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

func randomText(r *rand.Rand) string {
	pieces := []string{"a", "7", "_", " ", `"`, `\`, `\x00`, "\x00", "\n", "\x1b", "\x7f", "\xff", "\xc3", "ü", "\u202e", "\ufffd", "common_", "inexact"}
	text := ""
	for range r.IntN(4) {
		text += pieces[r.IntN(len(pieces))]
	}
	return text
}

func TestAnyStringCanBeRecoveredFromItsField(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		l, want := fieldList{fieldRules: fieldRules{ascii: i%2 == 0}}, randomText(r)
		l.addValues([]value.Value{value.String("s", want)})
		text := string(l.list[0].text)
		got := text
		if l.list[0].inexact {
			got, _ = strconv.Unquote(`"` + text + `"`)
		}
		if got != want || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\x1b\x7f\u202e") || l.ascii && utf8.RuneCountInString(text) != len(text) {
			t.Fatalf("%q has become %q, inexact: %t", want, text, l.list[0].inexact)
		}
	}
}

func TestAnyNamesBecomeDistinctIdentifiers(t *testing.T) {
	r, identifier := rand.New(rand.NewPCG(3, 4)), regexp.MustCompile(`^[A-Za-z_]\w*$`)
	for range 500 {
		var l fieldList
		for range 10 {
			l.addValues([]value.Value{value.Int(randomText(r), 1), value.Struct(randomText(r), []value.Value{value.Unknown(randomText(r))})})
		}
		list := l.identifiers("a")
		unusable := func(name string) bool {
			return !identifier.MatchString(name) || name == "a" || name == inexactField || strings.HasPrefix(name, "common_")
		}
		if slices.Sort(list); len(slices.Compact(list)) != 20 || slices.ContainsFunc(list, unusable) {
			t.Fatalf("got %q", list)
		}
	}
}

// wideRecording has one sample of a tracepoint with two strings of a length, and then numbers.
func wideRecording(t *testing.T, length, numbers int) string {
	format := &tracepoint.Format{System: "test", Name: "wide", ID: 7, Fields: tracepoint.CommonFields(), Print: `""`}
	raw := binary.LittleEndian.AppendUint64(nil, format.ID)
	for i, name := range []string{"first", "second"} {
		format.Fields = append(format.Fields, tracepoint.Field{Name: name, Type: "char", Kind: tracepoint.DataLoc, Offset: len(raw), Size: 4})
		raw = binary.LittleEndian.AppendUint32(raw, uint32((length+1)<<16|(16+8*numbers+i*(length+1))))
	}
	for i := range numbers {
		format.Fields = append(format.Fields, tracepoint.Field{Name: fmt.Sprint("n", i), Type: "s64", Offset: len(raw), Size: 8, Signed: true})
		raw = binary.LittleEndian.AppendUint64(raw, uint64(-i))
	}
	raw = append(raw, strings.Repeat(strings.Repeat("x", length)+"\x00", 2)...)

	var recording bytes.Buffer
	w, err := perfdata.NewPipeWriter(&recording, perfdata.WriterOptions{})
	check(t, err)
	_, err = w.AddEvent(perfdata.Event{Name: "test:wide", IDs: []uint64{1}, Format: format, Attr: perfdata.Attr{
		Type: perfdata.TypeTracepoint, Config: format.ID, SampleType: sampleType | perfdata.SampleRaw, Flags: perfdata.FlagSampleIDAll,
	}})
	check(t, err)
	check(t, w.WriteSample(perfdata.Origin{ID: 1, PID: 1, TID: 1, Time: 1}, perfdata.ModeUser, &perfdata.Sample{IP: 1, Period: 1, Raw: raw}))
	path := filepath.Join(t.TempDir(), "perf.data")
	check(t, errors.Join(w.Close(), os.WriteFile(path, recording.Bytes(), 0o600)))
	return path
}

// perf passes each field of an event as an argument to a handler that is named after it.
func TestPerfTakesASampleThatIsOverTheLimits(t *testing.T) {
	var out bytes.Buffer
	var warnings []string
	source := stream.Source{Path: wideRecording(t, 30_000, 100), Reread: true}
	source.Options.Warn = func(text string) { warnings = append(warnings, text) }
	events, err := stream.Open(source)
	check(t, err)
	defer events.Close()
	if check(t, Perf(&out, events)); !strings.Contains(fmt.Sprint(warnings), "test:wide has more than 50 values") {
		t.Errorf("the warnings are %q", warnings)
	}
	const handler = `
def test__wide(event, context, cpu, s, ns, pid, comm, chain, text, inexact, first, second, *numbers):
    print(len(text), text[-4:], inexact, len(first), first[-4:], second, len(numbers), numbers[-1])
`
	path := filepath.Join(t.TempDir(), "handler.py")
	check(t, os.WriteFile(path, []byte(handler), 0o600))
	got := testenv.Perf(testenv.Tool(t, "perf")).Output(t, &out, "script", "-i", "-", "-s", path)
	if want := "16387 x... first second 4099 x... ... 48 -47\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
