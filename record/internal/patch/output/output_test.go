package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/internal/choose/fetch"
	"github.com/gouprobe/gouprobe/internal/schema/packed"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/sink"
	"github.com/gouprobe/gouprobe/report"
)

// reading is what a reader has made of a recording.
type reading struct {
	events        []event
	samples, lost uint64
	warnings      []string
}

func (g *reading) options() report.Options {
	return report.Options{Warn: func(text string) { g.warnings = append(g.warnings, text) }}
}

func (g *reading) readAll(r *report.Reader, err error) error {
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	for {
		e, err := r.Next()
		if g.samples, g.lost = r.Samples(), r.Lost(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if e.Type != report.TypeLost {
			g.events = append(g.events, eventOf(e))
		}
	}
}

func eventOf(e *report.Event) event {
	c := e.Call
	got := event{time: e.Time, tid: e.TID, depth: c.Depth, name: e.Func.Name, what: "call"}
	var values []string
	for _, v := range slices.Concat(e.Args(), e.Results()) {
		values = append(values, string(v.AppendText(nil)))
	}
	if got.values = strings.Join(values, " "); e.Type == report.TypeReturn {
		got.what, got.timed, got.dur, got.self, got.waited = c.End.String(), c.Timed, c.Dur, c.Self, c.Waited
	} else if e.Stack != nil {
		for s := e.Stack.Caller; s != nil; s = s.Caller {
			got.stack += fmt.Sprintf(" %s+%d", s.Loc.Symbol().Func, s.Loc.Addr%64)
		}
		if e.Stack.Truncated {
			got.stack += " [truncated]"
		}
	}
	return got
}

// read reads a recording that must cause no warning.
func read(t *testing.T, path string) (g reading) {
	t.Helper()
	if check(t, g.readAll(report.Open(path, g.options()))); g.warnings != nil {
		t.Errorf("warnings: %q", g.warnings)
	}
	return g
}

func sameEvents(t *testing.T, got, want []event) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("event %d:\ngot  %+v\nwant %+v", i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%d events, want %d", len(got), len(want))
	}
}

// forms returns how many samples of a recording are ordinary, and how many are blocks.
func forms(t *testing.T, path string) (ordinary, blocks int) {
	r, err := perfdata.Open(path, perfdata.ReaderOptions{FileOrder: true})
	check(t, err)
	defer func() { _ = r.Close() }()
	for rec, err := r.Next(); err == nil; rec, err = r.Next() {
		if rec.Type == perfdata.RecordSample && rec.Event.Name == probetab.BlockEvent {
			blocks++
		} else if rec.Type == perfdata.RecordSample {
			ordinary++
		}
	}
	return ordinary, blocks
}

// stackModes are the ways of --call-graph.
var stackModes = map[string]Options{
	"auto":  {AutoStack: true, Values: true},
	"dwarf": {Stack: fetch.Stack{Bytes: stackBytes}},
	"fp":    {Stack: fetch.Stack{Chain: true}, Values: true},
	"none":  {Values: true},
}

func eachForm(t *testing.T, o Options, test func(*testing.T, Options)) {
	for _, o.Pack = range []string{"never", "always"} {
		t.Run(o.Pack, func(t *testing.T) { test(t, o) })
	}
}

func TestBothFormsReadAsTheRunWas(t *testing.T) {
	for name, o := range stackModes {
		t.Run(name, func(t *testing.T) {
			eachForm(t, o, func(t *testing.T, o Options) {
				for seed, threads := range []int{1, 5, 2 * maxOpen} {
					p := newRun(t, uint64(seed), o, sink.Options{Compress: seed == 1})
					p.wander(3000, threads)
					counts, got := p.finish(), read(t, p.path)
					sameEvents(t, got.events, p.want)
					ordinary, blocks := forms(t, p.path)
					if packs := o.Pack == "always"; counts.Packed != packs || (blocks > 0) != packs || (ordinary > 0) == packs || got.samples != p.hits {
						t.Errorf("%d of %d hits are read from %d samples and %d blocks; %+v", got.samples, p.hits, ordinary, blocks, counts)
					}
				}
			})
		})
	}
}

func TestWaitsFollowAFiberToAnotherThread(t *testing.T) {
	eachForm(t, stackModes["none"], func(t *testing.T, o Options) {
		p := newRun(t, 0, o, sink.Options{})
		first := p.threads[0]
		second := p.spawn(first, false)
		p.call(first, alpha)
		p.call(second, alpha)
		p.wait(second, 1e6) // before the fiber exists
		p.call(second, beta)
		fiber := &thread{tid: first.tid, top: 1 << 30, stack: make([]byte, stackBytes), frames: []frame{{fn: glue, pos: 1<<30 - 8}}}
		runOn := func(t *thread, wait uint64, f func()) {
			p.wait(t, wait)
			fiber.tid, fiber.untold, fiber.waited, t.untold = t.tid, wait, fiber.waited+wait, 0
			f()
			t.ring, fiber.ring = append(t.ring, fiber.ring...), nil
		}
		runOn(first, 2e6, func() { p.call(fiber, gamma) })
		runOn(first, 4e6, func() { p.call(fiber, beta) })
		runOn(second, 8e6, func() { p.leave(fiber) })
		runOn(second, 16e6, func() { p.leave(fiber) })
		p.finish()
		sameEvents(t, read(t, p.path).events, p.want)
	})
}

func TestAutoPacksOverTwoHundredThousandCalls(t *testing.T) {
	for _, c := range []struct {
		pack            string
		calls, ordinary int
	}{{"auto", 200_000, 400_000}, {"", 200_001, 0}, {"never", 200_001, 400_002}} {
		p := newRun(t, 0, Options{Pack: c.pack}, sink.Options{})
		p.loop(c.calls / 2)
		p.out.FinishRound(p.now)
		p.loop(c.calls - c.calls/2)
		counts := p.finish()
		if ordinary, blocks := forms(t, p.path); ordinary != c.ordinary || counts.Packed != (ordinary == 0) || counts.Packed != (blocks > 0) {
			t.Errorf("%+v: %d samples and %d blocks; %+v", c, ordinary, blocks, counts)
		}
		if counts.Packed && counts.Size > 3*int64(c.calls) {
			t.Errorf("%d calls take %d bytes", c.calls, counts.Size)
		}
	}
}

// Hits are not held back for long, or a recorder that is killed would leave nothing.
func TestSlowRecordingTurnsPackedOnItsWay(t *testing.T) {
	p := newRun(t, 0, stackModes["auto"], sink.Options{})
	p.wander(1000, 3)
	p.round()
	early := p.hits
	p.now += holdTime
	p.round()
	if ordinary, _ := forms(t, p.path); uint64(ordinary) != early {
		t.Errorf("the unfinished file has %d of %d hits", ordinary, early)
	}
	p.out.queue.calls = maxOrdinaryCalls
	p.wander(1000, 3)
	p.finish()
	if ordinary, blocks := forms(t, p.path); uint64(ordinary) != early || blocks == 0 {
		t.Errorf("%d samples and %d blocks", ordinary, blocks)
	}
	sameEvents(t, read(t, p.path).events, p.want)
}

// No round ends here, since one may last as long as the drain is behind.
func TestMemoryDoesNotGrowWithTheCalls(t *testing.T) {
	for _, c := range []struct {
		pack     string
		keepLast int64
		calls    int
	}{{"auto", 0, 300_000}, {"never", 0, 20_000}, {"never", 1 << 20, 20_000}, {"always", 1 << 20, 300_000}} {
		p := newRun(t, 0, Options{Pack: c.pack, Values: true}, sink.Options{Output: os.DevNull, KeepLast: c.keepLast})
		heap := func(calls int) uint64 {
			p.loop(calls)
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return m.HeapAlloc
		}
		if before, after := heap(c.calls), heap(3*c.calls); after > before+512<<10 {
			t.Errorf("%+v: the heap grows from %d to %d bytes", c, before, after)
		}
		p.finish()
	}
}

// onlyTrue checks a reading that lacks some hits: it may know less, but nothing that it says may be wrong.
func onlyTrue(t *testing.T, got, want []event) {
	t.Helper()
	truth := map[uint64][]event{} // a return may end several calls
	for _, e := range want {
		truth[e.time] = append(truth[e.time], e)
	}
	timed := 0
	for _, e := range got {
		if e.what == "open" || e.what == "unseen" || e.what == "tail" && !e.timed {
			continue
		}
		var w event
		if all := truth[e.time]; len(all) > 0 {
			w, truth[e.time] = all[0], all[1:]
		}
		if e.depth = w.depth; !e.timed {
			w.timed, w.dur, w.self, e.waited = false, 0, 0, w.waited
		} else {
			timed++
		}
		if known, cut := strings.CutSuffix(e.stack, " [truncated]"); cut && strings.HasPrefix(w.stack, known) {
			e.stack = w.stack
		}
		if e != w {
			t.Fatalf("\ngot  %+v\nwant %+v", e, w)
		}
	}
	if timed < 50 {
		t.Errorf("only %d calls are timed", timed)
	}
}

func TestMaxSizeKeepsTheBeginning(t *testing.T) {
	eachForm(t, stackModes["auto"], func(t *testing.T, o Options) {
		for _, compress := range []bool{false, true} {
			const limit = 100 << 10
			p := newRun(t, 0, o, sink.Options{MaxSize: limit, Compress: compress})
			p.wander(10000, 4)
			counts, got := p.finish(), read(t, p.path)
			info, err := os.Stat(p.path)
			if check(t, err); info.Size() > limit || info.Size() < limit/2 || got.lost != counts.Omitted || got.lost == 0 || got.samples != counts.Samples {
				t.Errorf("%d bytes with %d hits and %d lost; %+v", info.Size(), got.samples, got.lost, counts)
			}
			sameEvents(t, got.events[:10], p.want[:10])
			onlyTrue(t, got.events, p.want)
		}
	})
}

func TestKeepLastKeepsTheEndBeforeEachDump(t *testing.T) {
	eachForm(t, stackModes["dwarf"], func(t *testing.T, o Options) {
		for seed := range uint64(4) {
			limit := map[string]int64{"never": 128 << 10, "always": 16 << 10}[o.Pack]
			p := newRun(t, seed, o, sink.Options{KeepLast: limit})
			var lasts []event
			for range 2 {
				p.wander(3000, 4)
				p.dump()
				lasts = append(lasts, p.want[len(p.want)-1])
			}
			counts, got := p.finish(), read(t, p.path)
			if counts.Size > 3*limit || got.samples != counts.Samples || got.lost == 0 || got.lost >= counts.Omitted {
				t.Errorf("%d hits and %d lost; %+v", got.samples, got.lost, counts)
			}
			for _, last := range append(lasts, p.want[len(p.want)-1]) {
				if !slices.ContainsFunc(got.events, func(e event) bool { return e.time == last.time }) {
					t.Errorf("%+v is missing", last)
				}
			}
			onlyTrue(t, got.events, p.want)

			// A pipe cannot be searched for its gaps beforehand.
			data, err := os.ReadFile(p.path)
			check(t, err)
			var piped reading
			check(t, piped.readAll(report.NewReader(bytes.NewReader(data), piped.options())))
			onlyTrue(t, piped.events, p.want)
		}
	})
}

// A reader of a pipe must have shown all hits by the time that it waits for more.
func TestPipeShowsHitsWhileTheProgramIsSilent(t *testing.T) {
	for _, pack := range []string{"auto", "always", "never"} {
		in, out, err := os.Pipe()
		check(t, err)
		o := stackModes["auto"]
		o.Pack, o.Live = pack, true
		p := newRun(t, 0, o, sink.Options{Output: fmt.Sprint("/proc/self/fd/", out.Fd())})
		check(t, out.Close())
		p.wander(100, 2) // it fits in the pipe
		for range 5 {
			for _, t := range p.threads {
				p.drain(t)
			}
			p.now += liveHoldTime / 2
			p.out.FinishRound(p.now)
		}
		var got reading
		before, shown := len(p.want), -1
		options := got.options()
		options.Idle = func() {
			if ready, _ := readable(in); !ready && shown < 0 {
				shown = len(got.events)
				p.finish()
			}
		}
		check(t, got.readAll(report.NewReader(in, options)))
		if shown != before || got.warnings != nil {
			t.Errorf("%s: %d of %d events were shown; %q", pack, shown, before, got.warnings)
		}
		sameEvents(t, got.events, p.want)
		check(t, in.Close())
	}
}

func TestDamagedBlockCostsOnlyItsOwnHits(t *testing.T) {
	o := stackModes["dwarf"]
	o.Pack = "always"
	p := newRun(t, 0, o, sink.Options{})
	p.wander(3000, 1)
	p.finish()
	data, err := os.ReadFile(p.path)
	check(t, err)
	blocks := blocksIn(t, p.path)
	for _, block := range blocks[1 : len(blocks)-1] {
		changed := slices.Clone(data)
		changed[bytes.Index(data, block)+len(block)/2]++
		var got reading
		check(t, got.readAll(report.NewReader(bytes.NewReader(changed), got.options())))
		if len(got.warnings) != 1 || !strings.Contains(got.warnings[0], "damaged") || got.samples != p.hits-uint64(le.Uint32(block[packed.AtHits:])) {
			t.Errorf("%d of %d hits; %q", got.samples, p.hits, got.warnings)
		}
		onlyTrue(t, got.events, p.want)
	}
}

// A program can overwrite its own records, so hits may come in any order and hold anything.
func TestNonsenseKeepsTimesInBounds(t *testing.T) {
	eachForm(t, stackModes["auto"], func(t *testing.T, o Options) {
		for seed := range uint64(10) {
			p := newRun(t, seed, o, sink.Options{})
			for range 1000 {
				thread := p.threads[p.r.IntN(len(p.threads))]
				if p.step(thread); len(thread.ring) > 0 && p.r.IntN(4) == 0 {
					h := &thread.ring[len(thread.ring)-1]
					*[]*uint64{&h.SP, &h.SP, &h.BP, &h.IP, &h.Word, &h.Waited}[p.r.IntN(6)] ^= 1 << p.r.IntN(64)
					if p.r.IntN(4) == 0 {
						h.Site, h.Entry, h.Data = uint32(p.r.IntN(20)), p.r.IntN(2) == 0, make([]byte, 8*p.r.IntN(6))
					}
				}
				p.wander(1, 3)
			}
			p.finish()
			var got reading
			check(t, got.readAll(report.Open(p.path, got.options())))
			open := 0
			for _, e := range got.events {
				if e.what == "call" {
					open++
				} else if e.timed {
					open--
				}
				if e.self > e.dur || e.dur+e.waited > p.now-1e9 || open < 0 {
					t.Fatalf("seed %d: %+v", seed, e)
				}
			}
			if got.samples != p.hits {
				t.Errorf("seed %d: %d of %d hits", seed, got.samples, p.hits)
			}
		}
	})
}

func blocksIn(t *testing.T, path string) (blocks [][]byte) {
	r, err := perfdata.Open(path, perfdata.ReaderOptions{})
	check(t, err)
	defer func() { _ = r.Close() }()
	for rec, err := r.Next(); err == nil; rec, err = r.Next() {
		if rec.Type == perfdata.RecordSample {
			blocks = append(blocks, slices.Clone(rec.Sample.Raw[8:]))
		}
	}
	if len(blocks) < 3 {
		t.Fatalf("%d blocks", len(blocks))
	}
	return blocks
}

func readable(f *os.File) (bool, error) {
	n, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCINQ)
	return n > 0, err
}
