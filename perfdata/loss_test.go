package perfdata

import (
	"bytes"
	"testing"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

func TestLossIsCountedOnce(t *testing.T) {
	var f memFile
	w := modes[0].writer(t, &f)
	e := dummyEvent(1)
	e.Attr.ReadFormat = readID | readLost
	addEvent(t, w, e)
	lostSamples := func(time, count uint64, misc uint16) {
		must(t, w.writeWithOrigin(appendWords(beginRecord(nil, RecordLostSamples, misc), count), Origin{Time: time}))
	}
	must(t, w.WriteLost(Origin{Time: 5}, 100))
	lostSamples(6, 2000, 0)           // the hardware's
	lostSamples(0, 130, 0)            // perf's summary: 30 more were lost after the last LOST
	lostSamples(0, 999, miscFiltered) // not a loss
	must(t, w.Close())
	var sum uint64
	for _, r := range readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).records {
		sum += r.Lost
	}
	equal(t, "lost", sum, uint64(2130))
}

func TestLosslessIsKnownAtOnce(t *testing.T) {
	for _, o := range []WriterOptions{{}, {Compress: true}} {
		for _, marked := range []bool{false, true} {
			var f memFile
			w, err := NewWriter(&f, o)
			must(t, err)
			writeStory(t, w, 3, 10)
			if marked {
				w.MarkLossless()
			}
			must(t, w.Close())
			readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t)
			r, err := NewReader(bytes.NewReader(f.data), ReaderOptions{})
			must(t, err)
			if r.Lossless() != marked {
				t.Errorf("%+v: marked %v, but Lossless is %v", o, marked, r.Lossless())
			}
			must(t, r.Close())
		}
	}
}

func TestEarlierReleasesMarkOfNoLossIsFound(t *testing.T) {
	r, err := Open(testenv.Testdata("recordings/v2/demo.data"), ReaderOptions{})
	must(t, err)
	defer func() { _ = r.Close() }()
	if !r.Lossless() {
		t.Error("it is not known to be lossless")
	}
}
