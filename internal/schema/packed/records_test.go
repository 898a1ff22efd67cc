package packed

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestRecordsGiveTheSameBlockAsHits(t *testing.T) {
	sites := []Site{{}, NewSite(7, 0x1000, MaxHeader, 0), NewSite(8, 0x1010, AtWord, 8), NewSite(9, 0x1020, AtBP, 0), NewSite(3, 0x2000, MaxHeader, 24)}
	scale := Scale{Counts: 1000, NS: 5e9, Rate: 1 << 31}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		few := func(step uint64) uint64 { return step * (random.Uint64N(8) / 7) }
		var records []byte
		for i, counts := uint64(0), scale.Counts; i < 3000; i++ {
			number := 1 + (i+few(1))%4
			counts += random.Uint64N(1 << (6 + few(3) + few(9)))
			start := len(records)
			for _, word := range []uint64{number, counts, 0x7000 + few(16), 0x3000 + few(5), 0x7040 + few(1<<40), few(9), i, 0} {
				records = le.AppendUint64(records, word)
			}
			records = records[:start+sites[number].Size()]
		}
		r := Records{Sites: sites, Scale: scale, Bytes: append(records, make([]byte, MaxHeader)...), Count: len(records), Limit: len(records)}
		add := func(e *Encoder, at int) (next int) {
			var h Hit
			s := &sites[r.Bytes[at]]
			s.Read(r.Bytes[at:], &h)
			if h.Time = scale.NS + scale.Duration(le.Uint64(r.Bytes[at+AtTime:])-scale.Counts); !e.Add(&h) {
				t.Fatal("the block is full")
			}
			return at + s.Size()
		}
		quick, plain, slowly := new(Encoder), new(Encoder), 0
		quick.Reset(MaxBlock, 0)
		plain.Reset(MaxBlock, 0)
		for at := 0; at < r.Count; {
			at = add(plain, at)
		}
		for quick.AddRecords(&r); r.At < r.Count; quick.AddRecords(&r) {
			r.At, slowly = add(quick, r.At), slowly+1
		}
		got, _ := quick.Finish()
		if want, _ := plain.Finish(); !bytes.Equal(got, want) || slowly > 1000 {
			t.Fatalf("seed %d: %d bytes, where hits give %d; %d records took the slow way", seed, len(got), len(want), slowly)
		}
	}
}

// BenchmarkRecords packs the calls of a function with four arguments and a result. One operation is one call.
func BenchmarkRecords(b *testing.B) {
	const calls = 4096
	sites := []Site{{}, NewSite(1, 0x1000, MaxHeader, 32), NewSite(2, 0x1010, AtWord, 8)}
	for name, step := range map[string]uint64{"one argument changes": 0, "all change": 1} {
		var records []byte
		for i := range uint64(calls) {
			for _, word := range []uint64{1, 60 * i, 0x7000, 0x3000, 0, i, i * step, 2 * i * step, 3 * i * step, 2, 60*i + 30, 0x7000, i} {
				records = le.AppendUint64(records, word)
			}
		}
		r := Records{Sites: sites, Scale: Scale{Rate: 1 << 31}, Bytes: append(records, make([]byte, MaxHeader)...), Count: len(records), Limit: len(records)}
		b.Run(name, func(b *testing.B) {
			e := new(Encoder)
			for range b.N / calls {
				e.Reset(MaxBlock, 0)
				for r.At = 0; r.At < r.Count; e.AddRecords(&r) {
					var h Hit
					s := &sites[r.Bytes[r.At]]
					s.Read(r.Bytes[r.At:], &h)
					h.Time, r.At = le.Uint64(r.Bytes[r.At+AtTime:])/2, r.At+s.Size()
					e.Add(&h)
				}
			}
		})
	}
}
