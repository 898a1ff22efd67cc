package bundle

import (
	"reflect"
	"testing"

	"github.com/gouprobe/gouprobe/perfdata/tracepoint"
)

func format(system, name string, id uint64) *tracepoint.Format {
	return &tracepoint.Format{System: system, Name: name, ID: id, Fields: tracepoint.CommonFields(), Print: `"hit"`}
}

func TestRoundTrip(t *testing.T) {
	want := []*tracepoint.Format{format("a", "first", 1), format("a", "second", 2), format("b", "third", 3)}
	data := Encode(append(want, format("c", "repeated", 1)))
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for cut := range len(data) - 16 { // the last 16 bytes are not needed
		if _, err := Decode(data[:cut]); err == nil {
			t.Fatalf("no error when cut at %d", cut)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode([]*tracepoint.Format{format("a", "first", 1)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		formats, _ := Decode(data)
		if _, err := Decode(Encode(formats)); err != nil {
			t.Errorf("what was read cannot be read again: %v", err)
		}
	})
}
