package ring

import (
	"bytes"
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gouprobe/gouprobe/perfdata"
	"github.com/gouprobe/gouprobe/record/internal/records"
)

func record(kind uint64, words ...uint64) []byte {
	b := binary.LittleEndian.AppendUint64(nil, kind|uint64(8+8*len(words))<<48)
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

func sample(id, task uint64) []byte { return record(unix.PERF_RECORD_SAMPLE, id, 0, task, 77) }

func TestDuplicatesGoAndRepeatedHitsStay(t *testing.T) {
	const inherited, own, other = 1, 2, 3
	eventOf := map[uint64]int{inherited: 0, own: 0, other: 1}
	var in, want []byte
	for _, s := range []struct {
		id, task uint64
		keep     bool
	}{
		{inherited, 7, true}, {own, 7, false},
		{inherited, 7, true}, {own, 7, false},
		{own, 7, false}, {inherited, 7, true}, // the kernel's order can change
		{own, 8, true}, {own, 8, true},
		{other, 8, true},
	} {
		if in = append(in, sample(s.id, s.task)...); s.keep {
			want = append(want, sample(s.id, s.task)...)
		}
	}
	// A pair may be split over two rounds.
	var e Deduplicator
	first := len(sample(0, 0))
	got := e.Filter(e.Filter(nil, records.Span{in[:first]}, eventOf), records.Span{in[first : first+16], in[first+16:]}, eventOf)
	if !bytes.Equal(got, want) {
		t.Errorf("kept %d bytes, want %d", len(got), len(want))
	}
}

func TestTrimKeepsTheLiveStack(t *testing.T) {
	const id, other, pid, bottom = 1, 2, 7, 0x7000
	stacked := func(id, sp uint64, words int, valid uint64) []byte {
		tail := []uint64{id, 0, pid, 77, 0, sp, 0x401000, uint64(8 * words)}
		for i := range words {
			tail = append(tail, uint64(100+i))
		}
		return record(unix.PERF_RECORD_SAMPLE, append(tail, valid)...)
	}
	trimmer := Trimmer{Slices: map[uint64]Slice{id: {Size: 80, Regs: 1<<perfdata.RegSP | 1<<perfdata.RegIP}}, Bottom: func(uint32) uint64 { return bottom }}
	for name, c := range map[string][2][]byte{
		"main thread":      {stacked(id, bottom-24, 10, 80), stacked(id, bottom-24, 3, 24)},
		"deep main thread": {stacked(id, bottom-800, 10, 80), stacked(id, bottom-800, 10, 80)},
		"end of a mapping": {stacked(id, 0x9000, 10, 36), stacked(id, 0x9000, 5, 36)},
		"unreadable":       {stacked(id, 0x9000, 10, 0), stacked(id, 0x9000, 1, 0)},
		"another event":    {stacked(other, bottom-24, 10, 80), stacked(other, bottom-24, 10, 80)},
		"no copy":          {sample(id, pid), sample(id, pid)},
	} {
		in, want := append(c[0], c[0]...), append(c[1], c[1]...)
		for wrap := 0; wrap <= len(in); wrap += 8 {
			if got := trimmer.Trim(nil, records.Span{in[:wrap], in[wrap:]}, nil); !bytes.Equal(got, want) {
				t.Fatalf("%s, wrapped at %d: %d bytes, want %d", name, wrap, len(got), len(want))
			}
		}
	}
}

func TestDuplicateSwitchesGo(t *testing.T) {
	in := bytes.Join([][]byte{switchRecord(1, 7, 10), switchRecord(2, 7, 11), switchRecord(1, 7, 20), switchRecord(2, 7, 21), switchRecord(2, 8, 30)}, nil)
	want := bytes.Join([][]byte{switchRecord(1, 7, 10), switchRecord(1, 7, 20), switchRecord(2, 8, 30)}, nil)
	if got := new(Deduplicator).Filter(nil, records.Span{in}, map[uint64]int{1: 0, 2: 0}); !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}
