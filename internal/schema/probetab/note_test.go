package probetab_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
)

func sampleNote() probetab.Note {
	return probetab.Note{Version: 1, Table: &probetab.Table{
		Object:    probetab.Object{Path: "/srv/my app", BuildID: "abcd"},
		FirstSite: 7,
		Funcs:     []probetab.Func{{Symbol: "parse", Ranges: []addr.Range{{Start: 1 << 62, End: 1<<62 + 1}}, Returns: probetab.ReturnsInsn}},
		Sites: []probetab.Site{
			{Addr: 1 << 62, Entry: true, Exit: probetab.ExitCondTail, Cond: 5, Fields: []string{"arg1"}},
			{Addr: 9, Func: -1, Name: "probe_app:at_9"},
		},
	}}
}

func TestRoundTrip(t *testing.T) {
	data, err := probetab.Encode(sampleNote())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := probetab.Decode(data); err != nil || !reflect.DeepEqual(got, sampleNote()) {
		t.Errorf("%s decodes to %+v, %v", data, got.Table, err)
	}
}

func TestLargeTablesStoreEachListOnce(t *testing.T) {
	n := sampleNote()
	n.Version, n.Table.Funcs[0].Fetches = 4, []string{"%ax", ""}
	for i := range 2000 {
		layout := &value.Layout{Nodes: []value.Node{{Name: []string{"shared", "other"}[i%2]}}}
		site := probetab.Site{Values: layout, DataSize: 16, Spans: []probetab.Span{{Offset: i % 2, Size: 8}}, Fetches: []string{"%ax", ""}[i%2:]}
		n.Table.Sites = append(n.Table.Sites, site)
	}
	data, err := probetab.Encode(n)
	if text := string(data); err != nil || strings.Count(text, "shared") != 1 || strings.Count(text, "%ax") != 1 || strings.Count(text, `"size"`) != 2 {
		t.Fatalf("%.200s: %v", data, err)
	}
	if got, err := probetab.Decode(data); err != nil || !reflect.DeepEqual(got, n) {
		t.Errorf("the table has changed: %v", err)
	}
}

func TestBadNotes(t *testing.T) {
	const function = `"funcs":[{"ranges":[{"start":1,"end":2}]}]`
	for _, text := range []string{
		``, `{`, `{}`, `{"version":1,"table":7}`,
		`{"version":1,"table":{"funcs":[{"symbol":"f"}]}}`,
		`{"version":1,"table":{` + function + `,"sites":[{"func":1}]}}`,
		`{"version":1,"table":{` + function + `,"sites":[{"func":-2}]}}`,
		`{"version":1,"table":{` + function + `,"sites":[{"func":-1,"entry":true}]}}`,
		`{"version":1,"table":{` + function + `,"sites":[{"func":-1,"exit":"ret"}]}}`,
		`{"version":4,"table":{` + function + `,"sites":[{"values_at":1}]}}`,
		`{"version":4,"table":{` + function + `,"sites":[{"spans_at":1}],"span_lists":[[{"size":8}]]}}`,
	} {
		if _, err := probetab.Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s gives %v", text, err)
		}
	}
	// A later schema may give a field another type.
	if _, err := probetab.Decode([]byte(`{"table":7,"version":99}`)); !errors.Is(err, probetab.ErrTooNew) {
		t.Errorf("a note from a later release gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	seed, _ := probetab.Encode(sampleNote())
	f.Add(seed)
	f.Add([]byte(`{"version":4,"table":{"sites":[{"func":-1,"values_at":1,"fetches_at":1}],"layouts":[{}],"key_lists":[["a"]]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := probetab.Decode(data)
		if err != nil || n.Table == nil {
			return
		}
		for _, s := range n.Table.Sites {
			if (s.Func != -1 || s.Entry || s.Exit != "") && len(n.Table.Funcs[s.Func].Ranges) == 0 {
				t.Errorf("site %+v is in a function without an address", s)
			}
		}
	})
}

// Earlier releases must refuse the patch engine's sessions, and no others.
func TestOnlyAPatchSessionNeedsALaterVersion(t *testing.T) {
	for engine, want := range map[string]int{"": 1, probetab.EnginePatch: 3} {
		data, _ := probetab.Encode(probetab.Note{Session: &probetab.Session{Engine: engine}})
		if n, err := probetab.Decode(data); err != nil || n.Version != want {
			t.Errorf("%s has version %d, %v; want %d", data, n.Version, err, want)
		}
	}
}
