package e2e_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
	"github.com/gouprobe/gouprobe/internal/read/decode"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/view/export"
	"github.com/gouprobe/gouprobe/internal/view/listing"
	"github.com/gouprobe/gouprobe/internal/view/profile"
	"github.com/gouprobe/gouprobe/internal/view/stream"
	"github.com/gouprobe/gouprobe/internal/view/table"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/report"
)

// The reader takes stretches of packed hits as a whole. Here its judge is the same reader, given one hit at a time.

func recordBusy(t *testing.T) string {
	program := testenv.Build(t, "gcc", "packed/busy.c", "-g", "-O2", "-pthread")
	return record(t, "--pack", "always", "--exclude", "untraced", "--", program).Path
}

func TestStretchesGiveTheSameEvents(t *testing.T) {
	usePatches(t)
	sqlite := record(t, "--pack", "always", "--", testenv.Build(t, "gcc", "real/sql.c", "-O2", "-l:libsqlite3.a", "-lm"), "30").Path
	busy := recordBusy(t)
	for _, path := range []string{sqlite, busy} {
		if share := sameEvents(t, path); share < 0.1 {
			t.Errorf("only %.0f%% of the events were in stretches", 100*share)
		}
	}
	seeds := uint64(3)
	if stressed() {
		seeds = 300
	}
	for seed := range seeds {
		odd := withOddHits(t, busy, seed)
		sameEvents(t, odd)
		sameViews(t, stream.Source{Path: odd}, walkingViews)
	}
	sameViews(t, stream.Source{Path: sqlite}, walkingViews)
}

type view func(io.Writer, stream.Source) error

func ofStream(write func(io.Writer, *stream.Stream) error) view {
	return func(w io.Writer, src stream.Source) error {
		events, err := stream.Open(src)
		if err != nil {
			return err
		}
		defer events.Close()
		return write(w, events)
	}
}

// walkingViews go through the calls of a stretch without events.
var walkingViews = map[string]view{
	"tree": func(w io.Writer, src stream.Source) error { return listing.Tree(w, src, listing.Options{}) },
	"tree with times": func(w io.Writer, src stream.Source) error {
		return listing.Tree(w, src, listing.Options{Timestamps: true, Nanoseconds: true, Relative: true})
	},
	"timeline": ofStream(export.Perfetto),
}

// sameViews compares what some views show, and their warnings, with and without short cuts.
func sameViews(t *testing.T, src stream.Source, views map[string]view) {
	t.Helper()
	for name, view := range views {
		var shown, warned [2]strings.Builder
		for way := range shown {
			src.HitByHit, src.Options.Warn = way == 1, func(text string) { warned[way].WriteString(text + "\n") }
			if err := view(&shown[way], src); err != nil && src.Filter.MinDuration == 0 { // which no call may reach
				t.Fatalf("%s, %+v: %v", name, src.Filter, err)
			}
		}
		if got, want := warned[0].String()+shown[0].String(), warned[1].String()+shown[1].String(); got != want {
			n := 0
			for n < min(len(got), len(want)) && got[n] == want[n] {
				n++
			}
			n = max(n-100, 0)
			t.Errorf("%s, %+v, from byte %d:\ngot  %.300q\nwant %.300q", name, src.Filter, n, got[n:], want[n:])
		}
	}
}

// A recorder that is killed leaves no record after the last block, so the open calls end with that block's last hit.
func TestStretchesAtTheEndOfACutRecording(t *testing.T) {
	usePatches(t)
	program := testenv.Build(t, "gcc", "bench/tiny.c", "-g", "-O2")
	path := record(t, "--pack", "always", "--args", "none", "--", program, "100000").Path
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// A block that ends with an entry does not end with a stretch, so several are tried.
	for part := 1; part < 5; part++ {
		cut := filepath.Join(t.TempDir(), "cut.data")
		if err := os.WriteFile(cut, data[:len(data)*part/5], 0o600); err != nil {
			t.Fatal(err)
		}
		sameViews(t, stream.Source{Path: cut}, walkingViews)
	}
}

// sameEvents reads a recording in both ways, and returns the share of its events that have come from stretches.
func sameEvents(t *testing.T, path string) float64 {
	var readers [2]*report.Reader
	for i := range readers {
		r, err := report.Open(path, report.Options{Waits: true})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = r.Close() }()
		readers[i], decode.OfReader(r).Needs.HitByHit = r, i == 1
	}
	told := 0
	for n := 0; ; n++ {
		got, gotErr := nextEventInFull(readers[0])
		want, err := nextEventInFull(readers[1])
		if got != want || !errors.Is(gotErr, err) {
			t.Fatalf("event %d is\n%+v, %v; want\n%+v, %v", n, got, gotErr, want, err)
		}
		if err != nil {
			return float64(told) / float64(n)
		}
		if decode.OfReader(readers[0]).Batch().IsStretch() {
			told++
		}
	}
}

// eventInFull is all that an event says, in a form that two readers can agree on.
type eventInFull struct {
	kind                              report.Type
	time, addr, ret, count, samples   uint64
	parentStart, stack                uint64
	pid, tid, cpu                     int
	name, comm, symbol, args, results string
	call                              report.Call
}

func nextEventInFull(r *report.Reader) (eventInFull, error) {
	e, err := r.Next()
	if err != nil {
		return eventInFull{samples: r.Samples()}, err
	}
	full := eventInFull{
		kind: e.Type, time: e.Time, addr: e.Addr, ret: e.ReturnAddr, count: e.Count, samples: r.Samples(), pid: e.PID, tid: e.TID, cpu: e.CPU,
		name: e.Name, comm: e.Comm, args: string(listing.AppendValues(nil, e.Args(), ",")), results: string(listing.AppendResults(nil, e.Results())),
	}
	for s := e.Stack; s != nil; s = s.Caller {
		full.stack = 31*full.stack + s.Loc.Addr
	}
	if c := e.Call; c != nil {
		full.call, full.symbol = *c, c.Func.Symbol
		if full.call.Func, full.call.Parent, full.call.Stack = nil, nil, nil; c.Parent != nil {
			full.parentStart = c.Parent.Start
		}
	}
	return full, nil
}

// withOddHits returns a copy of a recording in which some hits are missing, doubled, moved or have waited.
func withOddHits(t *testing.T, path string, seed uint64) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	records, err := perfdata.Open(path, perfdata.ReaderOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = records.Close() }()
	random, e := rand.New(rand.NewPCG(seed, 1)), new(packed.Encoder)
	for rec, err := records.Next(); err == nil; rec, err = records.Next() {
		if rec.Type != perfdata.RecordSample || rec.Event.Name != probetab.BlockEvent {
			continue
		}
		var d packed.Decoder
		header, _ := d.Reset(rec.Sample.Raw[8:])
		e.Reset(header.Size*9/10, 0)
		for fits := true; fits && d.Next(); {
			hit := d.Hit
			switch random.IntN(400) {
			case 0:
				continue
			case 1:
				e.Add(&hit)
			case 2:
				hit.SP += 16*random.Uint64N(5) - 32
			case 3:
				hit.Word += random.Uint64N(64)
			case 4:
				hit.Waited = random.Uint64N(200)
			}
			fits = e.Add(&hit)
		}
		if block, h := e.Finish(); h.Hits > 0 && h.Size <= header.Size {
			copy(data[bytes.Index(data, rec.Sample.Raw[8:][:header.Size]):], block)
		}
	}
	path = filepath.Join(t.TempDir(), "odd.data")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSumsAndSkipsChangeNoView(t *testing.T) {
	usePatches(t)
	path := recordBusy(t)
	// The forked child runs alone, so it has stretches at any time.
	events := readEvents(t, path, "-f", "sized")
	parent := events[0].PID
	events = slices.DeleteFunc(events, func(e traceEvent) bool { return e.PID == parent })
	span := func(from, to uint64) (w stream.Window) {
		if err := w.Set(fmt.Sprintf("%d.%09d,%d.%09d", from/1e9, from%1e9, to/1e9, to%1e9)); err != nil {
			t.Fatal(err)
		}
		return w
	}
	inside, first := span(events[len(events)/3].Time, events[len(events)/2].Time), span(0, events[len(events)/9].Time)
	var where stream.Where
	if err := where.Set("ret > 20"); err != nil {
		t.Fatal(err)
	}
	asJSON := table.Options{Sort: "total", JSON: true}
	views := map[string]view{
		"table":   func(w io.Writer, src stream.Source) error { return table.Histogram(w, src, "*", asJSON) },
		"graph":   func(w io.Writer, src stream.Source) error { return table.Graph(w, src, asJSON) },
		"callers": func(w io.Writer, src stream.Source) error { return table.Callers(w, src, "*", asJSON) },
		"slowest": func(w io.Writer, src stream.Source) error { return table.Slowest(w, src, 20, asJSON) },
		"slowest trees": func(w io.Writer, src stream.Source) error {
			return table.SlowestTrees(w, src, 3, listing.Options{})
		},
		"pprof's duration": ofStream(func(w io.Writer, events *stream.Stream) error {
			var encoded bytes.Buffer
			if err := profile.Pprof(&encoded, events); err != nil {
				return err
			}
			p, err := pprof.Parse(&encoded)
			if err == nil {
				_, err = fmt.Fprint(w, p.DurationNanos)
			}
			return err
		}),
		"folded": ofStream(func(w io.Writer, events *stream.Stream) error { return profile.Folded(w, events, "wall") }),
	}
	maps.Copy(views, walkingViews)
	for _, filter := range []stream.Filter{
		{}, {Time: inside}, {Time: first}, {MinDuration: time.Microsecond}, {MinDuration: 300, Time: inside}, {Where: where, Time: inside},
		{Funcs: []string{"any", "p?ng"}, Depth: 5}, {Under: []string{"sized"}}, {Root: []string{"any"}, MinDuration: 500, Time: first},
		{Root: []string{"sized"}, Time: inside}, {Own: true, Time: inside}, {Funcs: []string{"ping"}, Time: inside},
	} {
		sameViews(t, stream.Source{Path: path, Filter: filter}, views)
	}
}
