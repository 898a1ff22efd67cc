package perfdata

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"testing"
	"testing/synctest"
)

// Inside synctest.Test, Wait returns once the Reader has run as far ahead as it can,
// and a goroutine that is left over fails the test.

func TestRecordsOutlastTheReadingAhead(t *testing.T) {
	for _, m := range modes {
		for _, rings := range []int{1, 3, 100} { // windows that are blocks, and smaller ones
			const samples = 30_000
			data := interleaved(t, m, 5, rings, samples/5/rings)
			synctest.Test(t, func(t *testing.T) {
				r, err := NewReader(bytes.NewReader(data), ReaderOptions{})
				must(t, err)
				defer func() { must(t, r.Close()) }()
				for want := uint64(1); want <= samples; want++ {
					record, err := r.Next()
					must(t, err)
					synctest.Wait()
					if stored := wordAt(record.Bytes, record.Event.layout.sample.time); record.Time != want || stored != want {
						t.Fatalf("%s, %d rings: record %d has the time %d, and %d in its bytes", m.name, rings, want, record.Time, stored)
					}
				}
			})
		}
	}
}

func TestCloseEndsTheReadingAhead(t *testing.T) {
	for _, m := range modes {
		data := interleaved(t, m, 10, 2, 1000)
		for _, count := range []int{0, 1, 5000} {
			synctest.Test(t, func(t *testing.T) {
				r, err := NewReader(bytes.NewReader(data), ReaderOptions{})
				must(t, err)
				for range count {
					_, err := r.Next()
					must(t, err)
				}
				must(t, errors.Join(r.Close(), r.Close()))
				if _, err := r.Next(); !errors.Is(err, fs.ErrClosed) {
					t.Errorf("%s: after Close, Next gives %v", m.name, err)
				}
			})
		}
	}
}

func TestPipesAreReadOnlyWithinNext(t *testing.T) {
	data := bytes.NewReader(interleaved(t, modes[1], 50, 2, 100))
	synctest.Test(t, func(t *testing.T) {
		within, idles, reads := true, 0, 0
		pipe := readerFunc(func(p []byte) (int, error) {
			if reads++; !within || reads != idles {
				t.Errorf("read %d follows %d calls of Idle; within Next: %v", reads, idles, within)
			}
			return data.Read(p[:min(len(p), 5000)])
		})
		r, err := NewReader(pipe, ReaderOptions{Idle: func() { idles++ }})
		must(t, err)
		for err == nil {
			within = true
			_, err = r.Next()
			within = false
			synctest.Wait()
		}
		equal(t, "end", err, io.EOF)
	})
}

func TestPanicsReachTheCaller(t *testing.T) {
	start := bytes.NewReader(interleaved(t, modes[1], 1, 1, 10)[:pipeHeaderSize])
	r, err := NewReader(io.MultiReader(start, readerFunc(nil)), ReaderOptions{})
	must(t, err)
	defer func() {
		if _, ok := recover().(runtime.Error); !ok {
			t.Error("the panic of the input's Read was lost")
		}
		must(t, r.Close())
	}()
	_, _ = r.Next()
}
