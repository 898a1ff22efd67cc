package perfdata

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
)

// bulky returns a recording of two rings, whose samples have stacks of about 8 KiB.
func bulky(t *testing.T, m mode, rounds int) []byte {
	var f memFile
	w := m.writer(t, &f)
	e := probeEvent("early", 700, 10)
	e.Attr.SampleType, e.Attr.SampleStackUser = e.Attr.SampleType|SampleStackUser, 8<<10
	addEvent(t, w, e)
	const perRound = 100
	for i := range rounds * perRound {
		s, ring := probeSample(700, i), i%perRound/(perRound/2)
		s.Stack = noise(uint64(i), 8<<10-i%64)
		must(t, w.WriteSample(Origin{Time: rising(i/perRound*perRound + 2*i%perRound + ring)}, ModeUser, s))
		if i%perRound == perRound-1 {
			must(t, w.FinishRound())
		}
	}
	must(t, w.Close())
	return f.data
}

// onDisk returns a file that is positioned at data, behind a few other bytes.
func onDisk(t *testing.T, data []byte) *os.File {
	const junk = "junk!"
	path := filepath.Join(t.TempDir(), "perf.data")
	must(t, os.WriteFile(path, append([]byte(junk), data...), 0o600))
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	_, err = f.Seek(int64(len(junk)), io.SeekStart)
	must(t, err)
	return f
}

func TestMappingEqualsReading(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, m := range []mode{modes[0], modes[2]} {
		whole := bulky(t, m, 4)
		for damage := range 8 {
			data := slices.Clone(whole)
			for range damage {
				copy(data[1<<10+random.IntN(len(data)-1<<17):], noise(uint64(damage), 9000))
			}
			o := ReaderOptions{FileOrder: damage%2 == 1}
			got, want := readAll(onDisk(t, data), o), readAll(bytes.NewReader(data), o)
			if got.sorter.scanner.outer.mapping == nil || damage == 0 && len(got.clean(t).samples()) != 400 {
				t.Fatalf("%s: not mapped, or %d samples", m.name, len(got.samples()))
			}
			equal(t, "warnings", got.warnings, want.warnings)
			equal(t, "records", got.records, want.records)
		}
	}
}

func TestFileIsCutWhileItIsRead(t *testing.T) {
	for _, m := range []mode{modes[0], modes[2]} {
		for _, o := range []ReaderOptions{{}, {FileOrder: true}} {
			f := onDisk(t, bulky(t, m, 10))
			synctest.Test(t, func(t *testing.T) {
				r, err := NewReader(f, o)
				must(t, err)
				_, err = r.Next()
				synctest.Wait()
				must(t, errors.Join(err, f.Truncate(0)))
				for err == nil {
					_, err = r.Next()
				}
				if !errors.Is(err, errMappingFault) && !errors.Is(err, errChanged) {
					t.Errorf("%s, %+v: %v", m.name, o, err)
				}
				must(t, r.Close())
			})
		}
	}
}

func TestFileThatCannotBeMapped(t *testing.T) {
	data := bulky(t, modes[0], 2)
	r, err := NewReader(onDisk(t, data), ReaderOptions{})
	must(t, err)
	r.sorter.scanner.outer.mapping.file = nil
	n := 0
	for _, err = r.Next(); err == nil; _, err = r.Next() {
		n++
	}
	equal(t, "the end", []any{n, err}, []any{200, io.EOF})
	must(t, r.Close())
}
