package records

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

func record(kind uint64, words ...uint64) []byte {
	b := binary.LittleEndian.AppendUint64(nil, kind|uint64(8+8*len(words))<<48)
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

func TestPrefixIsWholeRecordsWhereverTheRingWraps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		limit := random.IntN(600)
		var all, fitting []byte
		var want Tally
		for range random.IntN(20) {
			r, tally := record(unix.PERF_RECORD_SAMPLE, make([]uint64, random.IntN(9))...), Tally{Samples: 1}
			if n := random.Uint64N(1000); n < 200 {
				r, tally = record(unix.PERF_RECORD_LOST, 1, n), Tally{Lost: n}
			}
			if all = append(all, r...); len(all) <= limit {
				fitting = all
				want.Add(tally)
			}
		}
		wrap := 8 * random.IntN(len(all)/8+1)
		prefix, got := Span{all[:wrap], all[wrap:]}.Prefix(limit)
		if got != want || !bytes.Equal(prefix.AppendTo(nil), fitting) {
			t.Fatalf("limit %d, wrap %d: %d bytes and %+v, want %d and %+v", limit, wrap, prefix.Len(), got, len(fitting), want)
		}
	}
}
