package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/gouprobe/gouprobe/internal/dev/testenv"
)

// countSamples reads without keeping. An error counts as a warning.
func countSamples(t testing.TB, data []byte) (n int, warnings []string) {
	r, err := NewReader(bytes.NewReader(data), ReaderOptions{Warn: func(s string) { warnings = append(warnings, s) }})
	if err != nil {
		return 0, append(warnings, err.Error())
	}
	defer func() { must(t, r.Close()) }()
	for {
		record, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return n, warnings
		case err != nil:
			return n, append(warnings, err.Error())
		case record.Type == RecordSample:
			n++
			if f := record.Event.Format; f != nil {
				for i := range f.Fields {
					f.Fields[i].Int(record.Sample.Raw)
					f.Fields[i].Text(record.Sample.Raw)
				}
			}
		}
	}
}

// sampleEnds returns for each sample of a story the offset from which the file holds all of it.
func sampleEnds(t *testing.T, data []byte) (ends []int) {
	r, err := NewReader(bytes.NewReader(data), ReaderOptions{})
	must(t, err)
	for s := &r.sorter.scanner; s.next(); {
		if s.kind == RecordSample {
			ends = append(ends, int(s.offset)+recordSize(data[s.offset:]))
		}
	}
	return ends
}

func TestCutFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, m := range modes {
		data := story(t, m, 20, 100)
		ends := sampleEnds(t, data)
		equal(t, "samples", len(ends), 20*storyRounds)
		for range 1000 {
			cut := random.IntN(len(data))
			want, _ := slices.BinarySearch(ends, cut+1)
			got, warnings := countSamples(t, data[:cut])
			told := strings.Contains(strings.Join(warnings, ""), "offset") || cut == 0
			if got != want || !told {
				t.Fatalf("%s cut at %d of %d: %d samples, want %d; warnings %q", m.name, cut, len(data), got, want, warnings)
			}
		}
	}
}

func TestDamagedSampleCostsOnlyItself(t *testing.T) {
	data := story(t, modes[0], 20, 100)
	ends := sampleEnds(t, data)
	start := ends[30] // of the next sample
	// Its size, its id and the length of its call chain.
	for _, at := range []int{6, 7, 8, 48} {
		for mask := 1; mask < 256; mask++ {
			bad := slices.Clone(data)
			if bad[start+at] ^= byte(mask); at == 8 && bad[start+at] <= 21 {
				continue // perhaps another event's id
			}
			got, warnings := countSamples(t, bad)
			if got != len(ends)-1 || len(warnings) != 1 || !strings.Contains(warnings[0], fmt.Sprint("offset ", start)) {
				t.Fatalf("byte %d ^ %#x: %d of %d samples, warnings %q", at, mask, got, len(ends), warnings)
			}
		}
	}
}

func TestDamagedNoteIsNeverDelivered(t *testing.T) {
	data := story(t, modes[0], 2, 2*noteChunkSize+10)
	first := bytes.Index(data, noise(0, 16)) - noteHeaderSize
	for chunk := range 3 {
		for at := headerSize; at < noteHeaderSize+8; at++ {
			bad := slices.Clone(data)
			bad[first+chunk*(noteHeaderSize+noteChunkSize)+at] ^= 1
			c := readAll(bytes.NewReader(bad), ReaderOptions{})
			if notes := c.ofType(RecordNote); len(notes) != 1 || len(c.warnings) == 0 || len(c.samples()) != 2*storyRounds {
				t.Fatalf("chunk %d, byte %d: %d notes, %d samples, warnings %q", chunk, at, len(notes), len(c.samples()), c.warnings)
			}
		}
	}
}

func TestDamagedFrameCostsOnlyItself(t *testing.T) {
	data := story(t, modes[2], 20, 100)
	data[sampleEnds(t, data)[20]-10] ^= 1
	if got, warnings := countSamples(t, data); got != 20*(storyRounds-1) || len(warnings) != 1 {
		t.Errorf("%d samples, warnings %q", got, warnings)
	}
}

// flip reads that many damaged copies of a recording. None may cause a panic or a huge allocation.
func flip(t *testing.T, data []byte, times int) {
	random := rand.New(rand.NewPCG(3, uint64(len(data))))
	for range times {
		bad := slices.Clone(data)
		for range 1 + random.IntN(4) {
			// Half of the damage is near the header.
			bad[random.IntN([]int{len(bad), min(len(bad), 600)}[random.IntN(2)])] ^= byte(1 + random.IntN(255))
		}
		if size, _ := allocated(func() { countSamples(t, bad) }); size > 300<<20 {
			t.Fatalf("allocated %d bytes", size)
		}
	}
}

func TestFlippedBytes(t *testing.T) {
	for _, m := range modes {
		flip(t, story(t, m, 20, 100), 250)
	}
}

func TestFlippedBytesInPublicRecordings(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(sharedFiles(t))) {
		flip(t, readFile(t, testenv.Shared(t, "perfdata/"+name)), 50)
	}
}

// foreignPipe returns the start of a pipe as perf writes it: one event, and no notes.
func foreignPipe() []byte {
	e := probeEvent("early", 700)
	return append(appendWords([]byte(fileMagic), pipeHeaderSize), sealRecord(appendWords(e.Attr.append(beginRecord(nil, recordAttr, 0)), 10))...)
}

// appendPieces cuts one zstd frame into compressed records, as perf does.
func appendPieces(t testing.TB, data []byte, content io.Reader, pieceSize int, between []byte) []byte {
	var frame bytes.Buffer
	e, err := zstd.NewWriter(&frame, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	must(t, err)
	_, err = io.Copy(e, content)
	must(t, errors.Join(err, e.Flush()))
	for piece := range slices.Chunk(frame.Bytes(), pieceSize) {
		data = append(append(data, sealRecord(append(beginRecord(nil, recordCompressed, 0), piece...))...), between...)
	}
	return data
}

func TestFrameCutAnywhere(t *testing.T) {
	round := sealRecord(beginRecord(nil, RecordRound, 0))
	for _, size := range []int{1, 7, 1000, 60000} {
		data := appendPieces(t, foreignPipe(), bytes.NewReader(ringOf(5000, rising)), size, round)
		equal(t, "samples", drain(t, data), uint64(5000))
	}
}

func TestUnknownRecordsPassThrough(t *testing.T) {
	kernel := sealRecord(appendWords(beginRecord(nil, 60, 0), 1, pair(42, 43), 5, 0, 10))
	user := sealRecord(appendWords(beginRecord(nil, 200, 0), 1))
	trace := append(sealRecord(appendWords(beginRecord(nil, recordAuxtrace, 0), 3, 0, 0, 0, 0)), "aux"...)
	c := readAll(bytes.NewReader(slices.Concat(foreignPipe(), user, trace, kernel)), ReaderOptions{}).clean(t)
	equal(t, "records", c.records, []Record{
		{Type: 200, Bytes: user},
		{Type: 60, Bytes: kernel, Origin: Origin{ID: 10, Time: 5, PID: 42, TID: 43}, Event: c.Events()[0]},
	})
}

// repeated returns an endless series of one record.
func repeated(record []byte) io.Reader {
	var rest []byte
	return readerFunc(func(p []byte) (int, error) {
		if len(rest) == 0 {
			rest = record
		}
		n := copy(p, rest)
		rest = rest[n:]
		return n, nil
	})
}

func TestBombs(t *testing.T) {
	large := func(kind RecordType) []byte {
		return sealRecord(append(beginRecord(nil, kind, 0), make([]byte, 1<<15-headerSize)...))
	}
	for want, record := range map[string][]byte{"expands beyond": large(200), "would take over": large(recordAttr)} {
		data := appendPieces(t, foreignPipe(), io.LimitReader(repeated(record), 400<<20), 60000, nil)
		var warnings []string
		size, _ := allocated(func() { _, warnings = countSamples(t, data) })
		if !strings.Contains(strings.Join(warnings, ""), want) || size > 64<<20 {
			t.Errorf("%d bytes took %d; warnings %q, want %q", len(data), size, warnings, want)
		}
	}
}

func TestNoRecording(t *testing.T) {
	for content, want := range map[string]string{
		"": "empty", "\x7fELF\x02": "ELF binary", "#!/bin/sh\n": "script", "\x1f\x8b\x08": "gzip", "2ELIFREP": "big-endian",
		"PERFI": "cut short at offset 5", "hello \x1b[0m": `starts with "hello \x1b["`,
		fileMagic + strings.Repeat("\x00", 100): "header is damaged",
	} {
		if _, err := NewReader(strings.NewReader(content), ReaderOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
	if _, err := Open(t.TempDir(), ReaderOptions{}); !errors.Is(err, errDirectory) {
		t.Errorf("directory: %v", err)
	}
}

func FuzzReader(f *testing.F) {
	for _, m := range modes {
		f.Add(story(f, m, 2, 10))
	}
	f.Add(appendPieces(f, foreignPipe(), bytes.NewReader(ringOf(5, rising)), 50, nil))
	f.Fuzz(func(t *testing.T, data []byte) { countSamples(t, data) })
}

// FuzzNote reaches what checksums keep from FuzzReader.
func FuzzNote(f *testing.F) {
	e := probeEvent("early", 700, 10)
	f.Add(uint32(noteEvent), eventNote(&e))
	f.Add(uint32(noteIDs), idsNote(&e))
	for _, feat := range append(testInfo.features(), eventDescFeature([]*Event{&e}), feature{featBuildID, buildIDRecord("/a", []byte{1})}) {
		f.Add(uint32(noteFeature), feat.tagged())
	}
	ring := ringOf(2, rising)
	f.Fuzz(func(t *testing.T, kind uint32, note []byte) {
		countSamples(t, slices.Concat(foreignPipe(), noteRecords(noteEvent, eventNote(&e)), ring, noteRecords(noteKind(kind), note), ring))
	})
}
