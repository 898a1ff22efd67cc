package perfdata

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestOrderIsStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var f memFile
		w := rapid.SampledFrom(modes).Draw(t, "mode").writer(t, &f)
		addEvent(t, w, probeEvent("early", 700, 10))
		type sample struct {
			time uint64
			arg  int
		}
		var want, got []sample
		// A round may reach back to the newest record of the round before last.
		oldest, newestBefore := uint64(1), uint64(1)
		for range rapid.IntRange(1, 6).Draw(t, "rounds") {
			newest := newestBefore
			for _, time := range rapid.SliceOfN(rapid.Uint64Range(oldest, oldest+20), 0, 40).Draw(t, "times") {
				must(t, w.WriteSample(Origin{Time: time}, ModeUser, probeSample(700, len(want))))
				want, newest = append(want, sample{time, len(want)}), max(newest, time)
			}
			must(t, w.FinishRound())
			oldest, newestBefore = newestBefore, newest
		}
		must(t, w.Close())
		slices.SortStableFunc(want, func(a, b sample) int { return cmp.Compare(a.time, b.time) })
		in := io.Reader(bytes.NewReader(f.data))
		if rapid.Bool().Draw(t, "dribble") {
			in = iotest.OneByteReader(in)
		}
		for _, r := range readAll(in, ReaderOptions{}).clean(t).samples() {
			got = append(got, sample{r.Time, argOf(r)})
		}
		equal(t, "order", got, want)
	})
}

// Rings of several windows, whose times often tie, take the path for streaks.
func TestLongRunsAreMergedStably(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for _, m := range modes {
		var f memFile
		w := m.writer(t, &f)
		addEvent(t, w, probeEvent("early", 700, 10))
		for round := range uint64(4) {
			for range 5 {
				time := 1 + 30*round
				must(t, w.WriteRaw(ringOf(1500, func(int) uint64 {
					if random.IntN(40) == 0 {
						time = min(time+1, 30*round+45)
					}
					return time
				})))
			}
			must(t, w.FinishRound())
		}
		must(t, w.Close())
		want := readAll(bytes.NewReader(f.data), ReaderOptions{FileOrder: true}).clean(t).samples()
		slices.SortStableFunc(want, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
		equal(t, m.name, readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).samples(), want)
	}
}

func TestSkimLeavesOutOnlyTheSamplesContents(t *testing.T) {
	for _, m := range modes {
		data := story(t, m, 2000, 10)
		for _, fileOrder := range []bool{false, true} {
			want := readAll(bytes.NewReader(data), ReaderOptions{FileOrder: fileOrder}).clean(t).records
			for i := range want {
				if want[i].Type == RecordSample {
					want[i].Sample, want[i].Bytes = Sample{}, nil
				}
			}
			equal(t, m.name, readAll(bytes.NewReader(data), ReaderOptions{FileOrder: fileOrder, Skim: true}).clean(t).records, want)
		}
	}
}

// interleaved returns a recording whose rings each cover their whole round. Times count from 1.
func interleaved(t testing.TB, m mode, rounds, rings, perRing int) []byte {
	var f memFile
	if !m.compress {
		f.data = make([]byte, 0, 1<<16+rounds*rings*perRing*120)
	}
	w := m.writer(t, &f)
	addEvent(t, w, probeEvent("early", 700, 10))
	for round := range rounds {
		for ring := range rings {
			must(t, w.WriteRaw(ringOf(perRing, func(i int) uint64 { return rising((round*perRing+i)*rings + ring) })))
		}
		if rounds > 1 {
			must(t, w.FinishRound())
		}
	}
	must(t, w.Close())
	return f.data
}

// drain expects times that count from 1, and returns the last.
func drain(t testing.TB, data []byte) (n uint64) {
	r, err := NewReader(bytes.NewReader(data), ReaderOptions{Warn: func(s string) { t.Error(s) }})
	must(t, err)
	defer func() { must(t, r.Close()) }()
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return n
		}
		if n++; err != nil || record.Time != n {
			t.Fatalf("record %d: %+v, %v", n, record, err)
		}
	}
}

// allocated returns the bytes and objects that f allocates.
func allocated(f func()) (size, objects uint64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, after.Mallocs - before.Mallocs
}

func TestMemoryIsBounded(t *testing.T) {
	for _, c := range []struct {
		name          string
		mode          mode
		rounds, rings int
		limit         uint64
	}{
		{"no rounds", modes[0], 1, 8, 4 << 20},
		{"small rounds", modes[0], 500, 4, 4 << 20},
		{"large compressed rounds", modes[2], 3, 8, 24 << 20},
		{"small compressed rounds", modes[3], 500, 4, 6 << 20},
	} {
		const samples = 480_000 // 52 MB
		data := interleaved(t, c.mode, c.rounds, c.rings, samples/c.rounds/c.rings)
		size, objects := allocated(func() { equal(t, c.name, drain(t, data), uint64(samples)) })
		if size > c.limit || objects > 2000 {
			t.Errorf("%s: allocated %d bytes in %d objects", c.name, size, objects)
		}
	}
}

func TestOrderWithoutScratchFile(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	equal(t, "samples", drain(t, interleaved(t, modes[2], 1, 2, 100_000)), uint64(200_000))
}

func TestManyRuns(t *testing.T) {
	// More windows than the budget allows at once.
	equal(t, "samples", drain(t, interleaved(t, modes[0], 1, 40_000, 10)), uint64(400_000))

	var f memFile
	w := modes[0].writer(t, &f)
	addEvent(t, w, probeEvent("early", 700, 10))
	const n = maxRuns + 10
	must(t, w.WriteRaw(ringOf(n, func(i int) uint64 { return uint64(n - i) })))
	must(t, w.Close())
	got, warnings := countSamples(t, f.data)
	if got != n || len(warnings) != 1 {
		t.Errorf("%d of %d samples, warnings %q", got, n, warnings)
	}
}

func TestLivePipe(t *testing.T) {
	for _, compress := range []bool{false, true} {
		var pipe bytes.Buffer
		w, err := NewPipeWriter(&pipe, WriterOptions{Compress: compress})
		must(t, err)
		addEvent(t, w, probeEvent("early", 700, 10))
		idle := false
		r, err := NewReader(readerFunc(func(p []byte) (int, error) {
			if pipe.Len() == 0 || !idle {
				t.Fatalf("read with %d bytes waiting; Idle called: %v", pipe.Len(), idle)
			}
			idle = false
			return pipe.Read(p)
		}), ReaderOptions{Idle: func() { idle = true }})
		must(t, err)
		for time := uint64(1); time < 5; time++ {
			must(t, w.WriteSample(Origin{Time: time}, ModeUser, probeSample(700, 0)))
			must(t, errors.Join(w.FinishRound(), w.FinishRound()))
			size := w.Size()
			must(t, w.FinishRound())
			equal(t, "size after an idle pass", w.Size(), size)
			record, err := r.Next()
			must(t, err)
			equal(t, "time", record.Time, time)
		}
		must(t, r.Close())
	}
}

func BenchmarkRead(b *testing.B) {
	for _, m := range modes[:3] {
		b.Run(m.name, func(b *testing.B) {
			data := interleaved(b, m, 10, 4, 25_000)
			var samples uint64
			for b.Loop() {
				samples += drain(b, data)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(samples), "ns/sample")
		})
	}
}
