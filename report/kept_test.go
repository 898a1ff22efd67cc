package report_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/gouprobe/gouprobe/internal/schema/kept"
	"github.com/gouprobe/gouprobe/internal/schema/probetab"
	"github.com/gouprobe/gouprobe/internal/schema/value"
	"github.com/gouprobe/gouprobe/perfdata"
)

// keptRecording returns a filtered recording of one block, which is given before compression.
func keptRecording(t testing.TB, compressor *zstd.Encoder, body []byte) []byte {
	var file bytes.Buffer
	w, err := perfdata.NewPipeWriter(&file, perfdata.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	session, _ := probetab.Encode(probetab.Note{Session: &probetab.Session{Scope: &probetab.Scope{Filter: "--depth 9"}}})
	_, err = w.AddEvent(perfdata.Event{Name: kept.Event, IDs: []uint64{1}, Attr: perfdata.Attr{SampleType: perfdata.SampleRaw}})
	block := compressor.EncodeAll(body, nil)
	raw, _ := binary.Append(make([]byte, 8), binary.LittleEndian, [...]uint32{0, 0, uint32(len(block)), 0, uint32(len(block))})
	if len(block) > 60_000 {
		t.Skip("it does not fit in one sample")
	}
	err = errors.Join(err, w.WriteNote(session), w.WriteSample(perfdata.Origin{}, perfdata.ModeUser, &perfdata.Sample{Raw: append(raw, block...)}), w.Close())
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// Whatever a block claims, the calls nest and each ends once.
func FuzzKeptSteps(f *testing.F) {
	const pieceHeader = 20
	compressor, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	decompressor, _ := zstd.NewReader(nil)
	defer decompressor.Close()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var e kept.Encoder
		for time := range uint64(20) {
			e.Add(&kept.Step{
				Time: 1000 + time, Kind: random.Uint64N(5), Call: 1 + random.Uint64N(9), Parent: random.Uint64N(9), Flags: 1 << random.Uint64N(6) >> 1,
				Depth: random.Uint64N(4), Self: random.Uint64N(8),
				Thread: e.Thread(kept.Thread{PID: 1, TID: random.Uint32N(2)}), Label: e.Label(kept.Label{Func: 1 + random.Uint64N(2), Symbol: "f"}),
				Frame:  e.AddFrame(kept.Frame{Caller: random.Uint64N(time + 1), Addr: time, Flags: random.Uint64N(16)}),
				Values: value.AppendStored(nil, []value.Value{value.List("list", []value.Value{value.String("", "text")})}),
			})
		}
		body, err := decompressor.DecodeAll(e.Finish()[0][pieceHeader:], nil)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) { exercise(t, keptRecording(t, compressor, body)) })
}
