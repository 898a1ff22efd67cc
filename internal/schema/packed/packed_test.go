package packed

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// encode returns as many blocks as the hits need.
func encode(hits []Hit, limit int) (blocks [][]byte) {
	e := new(Encoder)
	for notBefore := uint64(0); len(hits) > 0; {
		e.Reset(limit, notBefore)
		for len(hits) > 0 && e.Add(&hits[0]) {
			hits = hits[1:]
		}
		block, h := e.Finish()
		blocks, notBefore = append(blocks, slices.Clone(block)), h.Last
	}
	return blocks
}

// decode returns copies of the hits in a block, up to any error.
func decode(d *Decoder, block []byte) (hits []Hit, err error) {
	for _, _ = d.Reset(block); d.Next(); {
		hits = append(hits, clone(d.Hit))
	}
	return hits, d.Err()
}

// checkUnpacking reports whether a block can be unpacked. It must then have the hits that a Decoder finds.
func checkUnpacking(t *testing.T, u *Unpacked, block []byte, withData bool) bool {
	want, err := decode(new(Decoder), block)
	if _, err := u.Reset(block); err != nil {
		return false
	}
	var got []Hit
	unpacked := u.Unpack(withData)
	if unpacked {
		var h Hit
		for i := range u.Hits {
			u.Load(i, &h)
			h.Data = u.Data(i)
			if got = append(got, clone(h)); slices.Contains(u.Waits, i) != (h.Waited != 0) {
				t.Fatalf("hit %d has waited for %d ns, and the waits are %v", i, h.Waited, u.Waits)
			}
		}
	} else {
		for u.Next() {
			got = append(got, clone(u.Hit))
		}
	}
	if !reflect.DeepEqual(got, want) || !errors.Is(u.Err(), err) {
		t.Fatalf("unpacked: %v; %d hits and %v, want %d and %v", unpacked, len(got), u.Err(), len(want), err)
	}
	return unpacked
}

func TestUnpackingGivesTheSameHits(t *testing.T) {
	u, unpacked := new(Unpacked), 0
	for seed := range uint64(64) {
		for _, block := range encode(randomHits(seed, 2000>>(seed/8)+100), MaxBlock) {
			if checkUnpacking(t, u, block, seed%3 == 0) {
				unpacked++
			}
			block[HeaderSize+int(seed*37)%(len(block)-HeaderSize)] ^= 0x99
			checkUnpacking(t, u, sealed(block[HeaderSize:], 50), seed%3 == 0)
		}
	}
	if unpacked < 50 {
		t.Errorf("only %d blocks were unpacked", unpacked)
	}
}

// No recorder writes a slice of no words, but the format allows it.
func TestBXOfAnEmptySliceStaysWithItsHit(t *testing.T) {
	const withSlice, without = "03 00 00 10 00 00 00 02 00", "03 00 00 00 00 00 00"
	block := sealed(fromHex(withSlice+" "+without), 2)
	if hits, err := decode(new(Decoder), block); err != nil || len(hits) != 2 || hits[0].BX != 1 || hits[1].BX != 0 {
		t.Errorf("%+v, %v", hits, err)
	}
	checkUnpacking(t, new(Unpacked), block, false)
}

func clone(h Hit) Hit {
	h.Data, h.Stack, h.Chain = append([]byte(nil), h.Data...), append([]byte(nil), h.Stack...), append([]uint64(nil), h.Chain...)
	return h
}

// kept returns what the comments on Hit promise of a hit.
func kept(h Hit, notBefore uint64) Hit {
	h.Time = max(h.Time, notBefore)
	if !h.Entry || h.BP == h.SP && len(h.Stack) < 8 || h.BP-h.SP >= maxFrame {
		h.BP = 0
	}
	h.Data, h.Stack = h.Data[:min(len(h.Data), MaxData)&^7], h.Stack[:min(len(h.Stack), MaxStack)&^7]
	if h.Chain = h.Chain[:min(len(h.Chain), MaxChain)]; len(h.Stack) > 0 {
		h.Chain = nil
	} else {
		h.BX = 0
	}
	return clone(h)
}

// randomHits returns hits that recur with changes. The seed also decides how often, and which parts they have.
func randomHits(seed uint64, count int) []Hit {
	r := rand.New(rand.NewPCG(seed, 0))
	number := func() uint64 { return r.Uint64() >> r.IntN(65) }
	rarely := func() bool { return r.IntN(1<<(seed%8)) == 0 }
	length := func(most int) int { return r.IntN(most+most/8) >> r.IntN(14) }
	memory := make([]byte, 4*MaxStack)
	places := make([]Hit, 1+r.IntN(1<<r.IntN(14)))
	for i := range places {
		p := Hit{Site: uint32(number()), Entry: r.IntN(2) == 0, IP: number(), SP: 1<<40 + 8*uint64(r.IntN(2*imageWords)), Word: number()}
		if p.BP = p.SP + number(); seed&8 != 0 {
			p.Data = make([]byte, length(MaxData))
		}
		if seed&16 != 0 && rarely() {
			p.Stack, p.BX = memory[p.SP%(2*MaxStack):][:length(MaxStack)], number()
		}
		if seed&32 != 0 && rarely() {
			p.Chain = make([]uint64, length(MaxChain))
		}
		places[i] = p
	}
	hits, time, at := make([]Hit, count), number()/2, 0
	for i := range hits {
		if at = (at + 1) % len(places); rarely() {
			at = r.IntN(len(places))
		}
		p := &places[at]
		for _, words := range [][]byte{p.Data, p.Stack} {
			for n := r.IntN(4) * (1 + len(words)/8*r.IntN(2)); n > 0 && len(words) >= 8; n-- {
				le.PutUint64(words[8*r.IntN(len(words)/8):], number())
			}
		}
		if len(p.Chain) > 0 {
			p.Chain[r.IntN(len(p.Chain))] = number()
		}
		time += r.Uint64N(1 << r.IntN(17))
		h := clone(*p)
		if h.Time = time; rarely() {
			switch r.IntN(5) {
			case 0:
				h.Waited = number()
			case 1:
				h.Time -= min(time, 1000)
			case 2:
				time += number() >> 20
			case 3:
				h.SP, h.BP = number()/2, 0
			}
		}
		hits[i] = h
	}
	return hits
}

func TestRoundTrip(t *testing.T) {
	var d Decoder // one for all, since nothing may be left over from an earlier block
	for seed := range uint64(128) {
		count := 10000
		if seed&(8|16|32) != 0 {
			count = 400
		}
		hits, limit := randomHits(seed, count), MaxBlock>>(seed/64*(seed%17))
		var got []Hit
		for _, block := range encode(hits, limit) {
			more, err := decode(&d, block)
			if err != nil {
				t.Fatalf("seed %d, after %d hits: %v", seed, len(got)+len(more), err)
			}
			want := Header{Size: len(block), Hits: len(more), First: more[0].Time, Last: more[len(more)-1].Time}
			for _, h := range more {
				if h.Entry {
					want.Entries++
				}
			}
			if h, _ := ReadHeader(block); h != want || len(block) > MaxBlock {
				t.Fatalf("seed %d: the header is %+v, want %+v", seed, h, want)
			}
			got = append(got, more...)
		}
		if len(got) != len(hits) {
			t.Fatalf("seed %d: %d hits, want %d", seed, len(got), len(hits))
		}
		var want Hit
		for i, h := range hits {
			if want = kept(h, want.Time); !reflect.DeepEqual(got[i], want) {
				t.Fatalf("seed %d, hit %d:\ngot  %.200v\nwant %.200v", seed, i, got[i], want)
			}
		}
	}
}

func TestLargestHitsFit(t *testing.T) {
	var hits []Hit
	noise := rand.NewChaCha8([32]byte{})
	for i := range 9 {
		h := Hit{
			Site: 1 << 31 * uint32(i), Entry: true, Time: uint64(i) << 60, IP: noise.Uint64(), SP: noise.Uint64(), Word: noise.Uint64(),
			Waited: noise.Uint64(), Data: make([]byte, MaxData), Stack: make([]byte, MaxStack>>(i%3)), BX: noise.Uint64(),
		}
		_, _ = noise.Read(h.Data)
		_, _ = noise.Read(h.Stack)
		for at := 0; i >= 6 && at < len(h.Stack); at += 16 { // many short runs
			le.PutUint64(h.Stack[at:], 0)
		}
		hits = append(hits, h)
	}
	var got []Hit
	for _, block := range encode(hits, MaxBlock) {
		more, err := decode(new(Decoder), block)
		if got = append(got, more...); err != nil || len(block) > MaxBlock {
			t.Fatalf("a block of %d bytes: %v", len(block), err)
		}
	}
	if !reflect.DeepEqual(got, hits) {
		t.Error("the hits have changed")
	}
}

// loop returns the hits of calls from one place, with some arguments that change.
func loop(calls, args int) (hits []Hit) {
	for i := range uint64(calls) {
		entry := Hit{Site: 1, Entry: true, Time: 30 * i, IP: 0x401000, SP: 0x7ffc00001000, Word: 0x401234}
		for n := range uint64(args) {
			entry.Data = le.AppendUint64(entry.Data, i*(n+1))
		}
		hits = append(hits, entry, Hit{Site: 2, Time: 30*i + 12, IP: 0x401020, SP: entry.SP, Data: entry.Data[:min(args, 1)*8]})
	}
	return hits
}

func TestUsualCallsAreSmall(t *testing.T) {
	const calls = 50000
	for args, most := range map[int]float64{0: 2.01, 4: 10.2} {
		if size := float64(len(slices.Concat(encode(loop(calls, args), MaxBlock)...))) / calls; size > most {
			t.Errorf("a call with %d arguments takes %.2f bytes, want at most %v", args, size, most)
		}
	}
}

func TestSliceThatRecursIsSmall(t *testing.T) {
	hits := loop(1000, 0)
	for i := 0; i < len(hits); i += 2 {
		hits[i].Stack = le.AppendUint64(bytes.Repeat([]byte{7}, 4096), uint64(i))
	}
	if size := len(slices.Concat(encode(hits, MaxBlock)...)); size > 5000+16*1000 {
		t.Errorf("%d bytes", size)
	}
}

// The example in docs/format.md.
var (
	exampleHits = []Hit{
		{Site: 1, Entry: true, Time: 1000, IP: 0x1100, SP: 0x7f00, Word: 0x1234, Data: []byte{5, 0, 0, 0, 0, 0, 0, 0}},
		{Site: 2, Time: 1012, IP: 0x1120, SP: 0x7f00},
		{Site: 1, Entry: true, Time: 1030, IP: 0x1100, SP: 0x7f00, Word: 0x1234, Data: []byte{6, 0, 0, 0, 0, 0, 0, 0}},
		{Site: 2, Time: 1042, IP: 0x1120, SP: 0x7f00},
		{Site: 1, Entry: true, Time: 1060, IP: 0x1100, SP: 0x7f00, Word: 0x1234, Data: []byte{7, 0, 0, 0, 0, 0, 0, 0}},
		{Site: 2, Time: 1072, IP: 0x1120, SP: 0x7f00},
	}
	exampleBody = `030000 0b 02 8044 80fc03 e804 01 0105
		030003 00 02 40 00
		038004 0b 01 3f 00 e804 01 0106
		0b0003
		24 0101
		18`
)

func fromHex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}

// sealed puts a sound header before a body.
func sealed(body []byte, hits int) []byte {
	block := append(make([]byte, HeaderSize), body...)
	seal(block, Header{Hits: hits, First: 1000, Last: 1 << 40})
	return block
}

func TestLayoutIsAsDocumented(t *testing.T) {
	want := append(fromHex("4900 01 20 06000000 03000000 e803000000000000 3004000000000000"), fromHex(exampleBody)...)
	want = append(le.AppendUint32(nil, crc32.Checksum(want, crc32.MakeTable(crc32.Castagnoli))), want...)
	if got := encode(exampleHits, MaxBlock)[0]; !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

func TestLayoutOfStacksAndWaits(t *testing.T) {
	words := func(w ...uint64) (b []byte) {
		for _, word := range w {
			b = le.AppendUint64(b, word)
		}
		return b
	}
	want := []Hit{
		{Entry: true, Time: 1000, IP: 16, SP: 8, BP: 24, BX: 1, Stack: words(0x0102, 0, 3)},
		{Entry: true, Time: 2025, IP: 16, SP: 16, BP: 32, BX: 1, Stack: words(0, 2), Waited: 300},
		{Time: 2025, IP: 16, SP: 16, Chain: []uint64{20, 18}},
		{Time: 2025, IP: 16, SP: 16, Chain: []uint64{15, 18}},
	}
	body := fromHex(`030000 15 00 20 10 10  02 03  00 01 02 0201  01 01 01 03
		ff7f00 02 ac02  074080 02  00 02  01 01 01 01
		030000 20 00 00 00  02 00 08 03
		0b0000  01 01 01`)
	if got, err := decode(new(Decoder), sealed(body, len(want))); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
	if got := encode(want, MaxBlock)[0][HeaderSize:]; !bytes.Equal(got, body) {
		t.Errorf("got  %x\nwant %x", got, body)
	}
}

func TestDamageIsFound(t *testing.T) {
	block := encode(exampleHits, MaxBlock)[0]
	for i := range block {
		changed := slices.Clone(block)
		changed[i] ^= 1 << (i % 8)
		for _, b := range [][]byte{changed, block[:i]} {
			if hits, err := decode(new(Decoder), b); len(hits) > 0 || !errors.Is(err, ErrDamaged) {
				t.Errorf("%x gives %d hits and %v", b, len(hits), err)
			}
		}
	}
}

func TestUnusualBodies(t *testing.T) {
	const first = "030000 00 02 40 00 " // a hit that defines template 1
	for _, c := range []struct {
		name, body string
		want       error
	}{
		{"an unknown even tag", first + "ffbf00 02 abcd 070000", nil},
		{"an unknown odd tag", first + "ffff00 02 abcd 070000", ErrTooNew},
		{"an unknown flag", first + "030000 40 00 00 00", ErrTooNew},
		{"too few hits", first, ErrDamaged},
		{"no prediction", first + "00", ErrDamaged},
		{"no such template", first + "0b0000", ErrDamaged},
		{"a time after the last", first + "070080 ffffffffff01", ErrDamaged},
		{"an extra beyond the end", first + "ff7f00 09 01", ErrDamaged},
		{"too much data", first + "030000 08 00 00 00 8108", ErrDamaged},
		{"a word of nine bytes", first + "030000 08 00 00 00 01 09 010203040506070809", ErrDamaged},
		{"a word beyond the end", first + "030000 08 00 00 00 01 08 01", ErrDamaged},
		{"a run beyond its slice", first + "030000 10 00 00 00 00 01 02 00", ErrDamaged},
		{"a chain that shares too much", first + "030000 20 00 00 00 00 01", ErrDamaged},
	} {
		want := 1
		if c.want == nil {
			want = 2
		}
		if hits, err := decode(new(Decoder), sealed(fromHex(c.body), 2)); len(hits) != want || !errors.Is(err, c.want) {
			t.Errorf("%s: %d hits and %v, want %d and %v", c.name, len(hits), err, want, c.want)
		}
	}
}

func TestLaterHeaders(t *testing.T) {
	reseal := func(b []byte) []byte {
		le.PutUint32(b, crc32.Checksum(b[atSize:], castagnoli))
		return b
	}
	longer := sealed(fromHex("ffffffff"+exampleBody), len(exampleHits))
	longer[atHeaderSize] += 4
	if hits, err := decode(new(Decoder), reseal(longer)); !reflect.DeepEqual(hits, exampleHits) || err != nil {
		t.Errorf("a longer header gives %+v and %v", hits, err)
	}
	longer[AtVersion]++
	if _, err := ReadHeader(reseal(longer)); !errors.Is(err, ErrTooNew) {
		t.Errorf("a later version gives %v", err)
	}
}

// The body gets a sound header, since no mutation would pass the checksum.
func FuzzDecoder(f *testing.F) {
	for seed := range uint64(16) {
		block := encode(randomHits(seed*4+seed%3, 20), 500)[0]
		h, _ := ReadHeader(block)
		f.Add(block[HeaderSize:min(len(block), 2000)], uint16(h.Hits))
	}
	f.Add(fromHex(exampleBody), uint16(len(exampleHits)))
	f.Fuzz(func(t *testing.T, body []byte, count uint16) {
		var d Decoder
		_, _ = d.Reset(body)
		block := sealed(body[:min(len(body), 4000)], int(count))
		checkUnpacking(t, new(Unpacked), block, count%2 == 0)
		hits, err := decode(&d, block)
		if err == nil && len(hits) != int(count) {
			t.Fatalf("%d of %d hits, and no error", len(hits), count)
		}
		// What can be read can be written again.
		var again []Hit
		for _, block := range encode(hits, MaxBlock) {
			more, err := decode(&d, block)
			if again = append(again, more...); err != nil {
				t.Fatal(err)
			}
		}
		for i, h := range hits {
			if want := kept(h, 0); !reflect.DeepEqual(again[i], want) {
				t.Fatalf("hit %d:\ngot  %v\nwant %v", i, again[i], want)
			}
		}
	})
}

func BenchmarkHit(b *testing.B) {
	for name, args := range map[string]int{"none": 0, "four arguments": 4} {
		hits := loop(512, args)
		b.Run("encode/"+name, func(b *testing.B) {
			e := new(Encoder)
			e.Reset(MaxBlock, 0)
			for i := range uint64(b.N) {
				h := &hits[i%1024]
				if h.Time = 15 * i; !e.Add(h) {
					e.Finish()
					e.Reset(MaxBlock, 0)
				}
			}
		})
		block := encode(loop(50000, args), MaxBlock)[0]
		b.Run("decode/"+name, func(b *testing.B) {
			var d Decoder
			for range b.N {
				if !d.Next() {
					_, _ = d.Reset(block)
				}
			}
		})
	}
}
