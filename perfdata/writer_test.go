package perfdata

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// checkStory expects all of writeStory but its final EXIT.
func checkStory(t *testing.T, c *contents, perRound int, notes [][]byte) {
	t.Helper()
	must(t, c.err)
	samples, seen := 0, 0
	for _, r := range c.records {
		switch r.Type {
		case RecordNote:
			equal(t, "note", r.Note, notes[seen])
			seen++
		case RecordSample:
			if argOf(r) != samples || seen < 1+samples/(4*perRound) {
				t.Fatalf("sample %d came as number %d, after %d notes", argOf(r), samples, seen)
			}
			samples++
		}
	}
	equal(t, "samples", samples, perRound*storyRounds)
	equal(t, "info", c.Info(), testInfo)
	equal(t, "build ids", c.BuildIDs(), map[string]string{"/srv/app": storyBuildID})
	events := []Event{dummyEvent(1, 2), probeEvent("early", 700, 10, 11, 12, 13), probeEvent("late", 701, 20, 21)}
	equal(t, "events", len(c.Events()), len(events))
	for i, want := range events {
		want.Index, want.layout = i, newLayout(&want.Attr)
		equal(t, "event", *c.Events()[i], want)
	}
}

func TestFinishedAndKilledWriter(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			var f memFile
			w := m.writer(t, &f)
			notes := writeStory(t, w, 5000, 3*noteChunkSize)
			killed := readAll(bytes.NewReader(f.data), ReaderOptions{})
			checkStory(t, killed, 5000, notes)
			if len(killed.warnings) != 1 || !strings.Contains(killed.warnings[0], "not finished") {
				t.Errorf("warnings %q", killed.warnings)
			}
			must(t, w.Close())
			equal(t, "size", w.Size(), int64(len(f.data)))
			checkStory(t, readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t), 5000, notes)
			checkStory(t, readAll(bytes.NewBuffer(f.data), ReaderOptions{}).clean(t), 5000, notes)
			if err := w.WriteNote(nil); !errors.Is(err, fs.ErrClosed) {
				t.Errorf("after Close, a write gives %v", err)
			}
		})
	}
}

// drawSample returns a sample that the attr can hold without padding or loss.
func drawSample(t *rapid.T, a *Attr) Sample {
	word := func(field uint64) uint64 {
		if a.SampleType&field == 0 {
			return 0
		}
		return rapid.Uint64().Draw(t, "word")
	}
	s := Sample{IP: word(SampleIP), Addr: word(SampleAddr), Period: word(SamplePeriod)}
	for range word(SampleCallchain) % 5 {
		s.Callchain = append(s.Callchain, word(SampleCallchain))
	}
	if a.SampleType&SampleRaw != 0 {
		s.Raw = noise(1, 4+8*int(word(SampleRaw)%9))
	}
	if word(SampleRegsUser)%2 == 1 {
		s.Regs = Regs{ABI: 2, Mask: a.SampleRegsUser, Values: []uint64{1, word(SampleRegsUser), 3}}
	}
	if n := word(SampleStackUser) % 65000; n > 0 {
		s.Stack = noise(n, int(n))
	}
	return s
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var f memFile
		w := rapid.SampledFrom(modes).Draw(t, "mode").writer(t, &f)
		var want []Record
		for id := range rapid.Uint64Range(1, 3).Draw(t, "events") {
			e := Event{IDs: []uint64{id + 1}, Attr: Attr{
				SampleType: rapid.Uint64Range(0, 1<<24).Draw(t, "fields") | SampleIdentifier | SampleTID | SampleTime | SampleCPU,
				ReadFormat: rapid.Uint64Range(0, 31).Draw(t, "read"), BranchSampleType: rapid.Uint64().Draw(t, "branch"),
				SampleRegsUser: 1<<RegBP | 1<<RegSP | 1<<RegR8, Flags: FlagSampleIDAll,
			}}
			addEvent(t, w, e)
			for range rapid.IntRange(0, 8).Draw(t, "records") {
				pid, n := rapid.Uint32().Draw(t, "pid"), rapid.Uint64().Draw(t, "n")
				name := rapid.StringMatching(`[a-z/ ]{0,20}`).Draw(t, "name")
				r := Record{Origin: Origin{ID: id + 1, Time: n, PID: pid, TID: pid + 1, CPU: pid + 2}}
				switch r.Type = rapid.SampledFrom([]RecordType{RecordSample, RecordSample, RecordMmap2, RecordComm,
					RecordFork, RecordExit, RecordLost, RecordNote}).Draw(t, "type"); r.Type {
				case RecordSample:
					r.Sample = drawSample(t, &e.Attr)
					must(t, w.WriteSample(r.Origin, ModeUser, &r.Sample))
				case RecordMmap2:
					r.Mmap = Mmap{PID: pid, TID: 1, Start: n, Len: 2, Offset: 3, Prot: pid % 8, Flags: 4, Path: name, BuildID: storyBuildID}
					if n%2 == 0 {
						r.Mmap.BuildID, r.Mmap.Major, r.Mmap.Minor, r.Mmap.Inode, r.Mmap.Generation = "", 5, 6, 7, 8
					}
					must(t, w.WriteMmap(r.Origin, r.Mmap))
				case RecordComm:
					r.Comm = Comm{pid, 1, name, n%2 == 0}
					must(t, w.WriteComm(r.Origin, r.Comm))
				case RecordFork, RecordExit:
					r.Task = Task{pid, 1, 2, 3, n%2 == 0}
					must(t, w.writeTask(r.Type, r.Origin, r.Task))
				case RecordLost:
					r.Lost = n
					must(t, w.WriteLost(r.Origin, n))
				case RecordNote:
					r = Record{Type: RecordNote, Note: noise(n, int(n%3)*noteChunkSize+int(pid%2)+1)}
					must(t, w.WriteNote(r.Note))
				}
				want = append(want, r)
			}
		}
		must(t, w.Close())
		got := readAll(bytes.NewReader(f.data), ReaderOptions{FileOrder: true}).clean(t).records
		equal(t, "records", len(got), len(want))
		for i, r := range got {
			r.Misc, r.Event, r.Bytes = 0, nil, nil
			equal(t, "record", r, want[i])
		}
	})
}

// ringOf returns n samples of probeEvent("early", 700, 10) as a ring holds them.
func ringOf(n int, time func(i int) uint64) []byte {
	e := probeEvent("early", 700)
	s := probeSample(700, 0)
	var ring, b []byte
	for i := range n {
		le.PutUint64(s.Raw[8:], uint64(i))
		b = e.appendFixed(beginRecord(b, RecordSample, uint16(ModeUser)), sampleFields, Origin{ID: 10, Time: time(i), PID: 42, TID: 42}, s)
		b = sealRecord(e.appendTail(b, s))
		ring = append(slices.Grow(ring, (n-i)*len(b)), b...)
	}
	return ring
}

func rising(i int) uint64 { return uint64(i + 1) }

func TestWrappedRing(t *testing.T) {
	ring := ringOf(30000, rising)
	for _, m := range modes {
		for _, wrap := range []int{0, 8, 1<<20 + 24, len(ring) - 8} {
			var f memFile
			w := m.writer(t, &f)
			addEvent(t, w, probeEvent("early", 700, 10))
			must(t, w.WriteRaw(ring[:wrap], ring[wrap:]))
			must(t, w.Close())
			var got []byte
			for _, r := range readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).records {
				got = append(got, r.Bytes...)
			}
			if !bytes.Equal(got, ring) || m.compress && len(f.data) > len(ring)/4 {
				t.Errorf("%s, wrapped at %d: %d bytes became %d in the file and %d again", m.name, wrap, len(ring), len(f.data), len(got))
			}
		}
	}
}

func TestLargestIncompressibleRecord(t *testing.T) {
	for _, m := range modes {
		var f memFile
		w := m.writer(t, &f)
		addEvent(t, w, Event{Attr: Attr{SampleType: SampleRaw}})
		raw := noise(1, maxRecordSize&^7-headerSize-4)
		must(t, w.WriteSample(Origin{}, ModeUser, &Sample{Raw: raw}))
		if w.WriteSample(Origin{}, ModeUser, &Sample{Raw: append(raw, 1)}) == nil {
			t.Error("accepted a record of 64 KiB")
		}
		must(t, w.Close())
		equal(t, m.name, readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).samples()[0].Sample.Raw, raw)
	}
}

// fillDisk writes rounds of 1,000 samples until the disk is full.
func fillDisk(t *testing.T, m mode, limit int) *memFile {
	f := &memFile{limit: limit}
	w := m.writer(t, f)
	addEvent(t, w, probeEvent("early", 700, 10))
	var err error
	for round := 0; err == nil; round++ {
		err = errors.Join(w.WriteRaw(ringOf(1000, func(i int) uint64 { return uint64(1000*round + i + 1) })), w.FinishRound())
	}
	if closeErr := w.Close(); !errors.Is(err, syscall.ENOSPC) || !errors.Is(closeErr, syscall.ENOSPC) {
		t.Fatalf("errors %v and %v", err, closeErr)
	}
	return f
}

func TestFullDisk(t *testing.T) {
	for _, m := range modes {
		for limit := 20_000; limit < 75_000; limit += 17_337 {
			f := fillDisk(t, m, limit)
			c := readAll(bytes.NewReader(f.data), ReaderOptions{})
			must(t, c.err)
			for i, r := range c.samples() {
				if r.Time != rising(i) {
					t.Fatalf("sample %d has time %d", i, r.Time)
				}
			}
			if len(c.samples()) == 0 || len(f.data) < limit/2 || len(c.warnings) > 3 {
				t.Errorf("%s, limit %d: %d samples in %d bytes, warnings %q", m.name, limit, len(c.samples()), len(f.data), c.warnings)
			}
		}
	}
}

func TestWriterRefusesWhatPerfWould(t *testing.T) {
	w, err := NewPipeWriter(io.Discard, WriterOptions{})
	must(t, err)
	refusals := map[string]error{"needs an event": w.WriteLost(Origin{}, 1)}
	addEvent(t, w, dummyEvent(1))
	_, refusals["needs a format"] = w.AddEvent(Event{Attr: probeEvent("p", 1).Attr})
	_, refusals["told apart"] = w.AddEvent(Event{Attr: Attr{SampleType: SampleIP}})
	_, refusals["already belongs"] = w.AddEvent(dummyEvent(1))
	refusals["no event has id 9"] = w.WriteSample(Origin{ID: 9}, ModeUser, &Sample{})
	refusals["build id"] = w.AddBuildID("/a", "xyz")
	for want, err := range refusals {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	must(t, w.Close())
}

func TestManyIDs(t *testing.T) {
	ids := make([]uint64, 20000)
	for i := range ids {
		ids[i] = uint64(i + 1)
	}
	for _, m := range modes {
		var f memFile
		w := m.writer(t, &f)
		addEvent(t, w, dummyEvent(ids...))
		must(t, w.Close())
		if events := readAll(bytes.NewReader(f.data), ReaderOptions{}).clean(t).Events(); len(events) != 1 || !slices.Equal(events[0].IDs, ids) {
			t.Errorf("%s: %d events, or other ids", m.name, len(events))
		}
	}
}
