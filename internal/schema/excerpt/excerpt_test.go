package excerpt

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/cfi"
	"github.com/gouprobe/gouprobe/internal/binary/debuginfo"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// madeUp is a binary whose answers follow from the address.
type madeUp struct{}

func dice(v addr.Virt) *rand.Rand { return rand.New(rand.NewPCG(uint64(v), 1)) }

func word(r *rand.Rand) string { return []string{"", "main", "a.c", "\xff\x00"}[r.IntN(4)] }

func (madeUp) Virt(o addr.Off) (addr.Virt, bool) {
	if o%3 == 0 {
		return 0, false
	}
	return addr.Virt(dice(addr.Virt(o)).Uint64()), true
}
func (madeUp) Executable(v addr.Virt) bool { return v%2 == 0 }
func (madeUp) StartsFDE(v addr.Virt) bool  { return v%5 == 0 }
func (madeUp) IsGo() bool                  { return true }
func (madeUp) Bytes(v addr.Virt, n uint64) []byte {
	return []byte("0123456789")[:min(n, uint64(v%11))]
}
func (madeUp) GoLine(v addr.Virt) (string, int) { return word(dice(v)), int(v) }
func (madeUp) ImportAt(v addr.Virt) (string, bool) {
	name := word(dice(v))
	return name, name != ""
}

func (madeUp) FuncAt(v addr.Virt) *objfile.Func {
	r := dice(v)
	fn := &objfile.Func{Symbol: word(r), Go: v%2 == 0}
	for range r.IntN(3) {
		fn.Ranges = append(fn.Ranges, addr.Range{Start: addr.Virt(r.Uint64()), End: addr.Virt(r.Uint64())})
	}
	if fn.Ranges == nil {
		return nil
	}
	return fn
}

func (madeUp) Rule(v addr.Virt) *cfi.Rule {
	r := dice(v)
	from := cfi.Rule{CFAReg: cfi.RSP, CFAOffset: r.Int64(), CFAExpr: word(r), Signal: v%7 == 0}
	for range r.IntN(4) {
		from.Regs = append(from.Regs, cfi.RegRule{
			Reg: cfi.Reg(r.IntN(int(cfi.NumRegs) + 1)), Kind: cfi.Kind(r.IntN(8)), From: cfi.RBX, Offset: -r.Int64(), Expr: word(r),
		})
	}
	rule, _ := cfi.NewRule(from)
	return rule
}

func (madeUp) Frames(v addr.Virt) (frames []debuginfo.Frame) {
	for r := dice(v); r.IntN(3) > 0; {
		frames = append(frames, debuginfo.Frame{Name: word(r), File: word(r), Line: r.Int(), Inlined: r.IntN(2) == 0})
	}
	return frames
}

// ask puts every question about an address.
func ask(b Binary, v addr.Virt) []any {
	all := func(values ...any) []any { return values }
	return all(all(b.Virt(addr.Off(v))), b.Executable(v), string(b.Bytes(v, 2)), string(b.Bytes(v, 8)), string(b.Bytes(v, 4)), b.FuncAt(v),
		all(b.ImportAt(v)), b.IsGo(), all(b.GoLine(v)), b.Rule(v), b.StartsFDE(v), b.Frames(v))
}

func encoded(addresses ...addr.Virt) []byte {
	x := &Excerpt{Source: madeUp{}, Symbols: []Symbol{{"schedule", 1 << 63, 1<<63 + 9}}}
	for _, v := range addresses {
		ask(x, v)
	}
	data, _ := new(Budget).Encode(Entry{Path: "/srv/app", BuildID: "abcd", Size: 5, ModTime: -6}, x)
	return data
}

func decoded(data []byte) (*Excerpt, error) {
	e, err := Parse(data)
	if err != nil {
		return nil, err
	}
	return new(Budget).Decode(e)
}

func TestExcerptAnswersAsItsSourceDid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addresses := rapid.SliceOf(rapid.Map(rapid.Uint64(), func(n uint64) addr.Virt { return addr.Virt(n) })).Draw(t, "addresses")
		x, err := decoded(encoded(addresses...))
		if err != nil || len(x.Symbols) != 1 || x.Symbols[0] != (Symbol{"schedule", 1 << 63, 1<<63 + 9}) {
			t.Fatalf("%v, %v", x, err)
		}
		for _, v := range addresses {
			if got, want := ask(x, v), ask(madeUp{}, v); !reflect.DeepEqual(got, want) {
				t.Fatalf("at %#x: %v, want %v", v, got, want)
			}
		}
	})
}

func TestExcerptLooksForItsSourceOnlyWhenItLacksAnAnswer(t *testing.T) {
	for _, source := range []Binary{nil, madeUp{}} {
		x, _ := decoded(encoded(10))
		searches := 0
		x.FindSource = func() Binary { searches++; return source }
		if ask(x, 10); searches != 0 {
			t.Error("it has looked for what it has")
		}
		if _, known := x.Virt(11); known != (source != nil) || len(x.Bytes(10, 9)) != map[bool]int{true: 9}[known] || searches != 1 {
			t.Errorf("with the source %v: known is %v after %d searches", source, known, searches)
		}
	}
}

func TestBadEntriesAreRefused(t *testing.T) {
	data := encoded(1, 2, 3)
	for n := range data {
		if _, err := decoded(data[:n]); err == nil {
			t.Errorf("the first %d bytes are an entry", n)
		}
	}
	data[len(magic)]++
	if _, err := Parse(data); err == nil || !strings.Contains(err.Error(), "upgrade gouprobe") {
		t.Errorf("a later version gives %v", err)
	}
	packer, _ := zstd.NewWriter(nil)
	nearlyFull := Budget{size: maxSize - 1<<20}
	if _, err := nearlyFull.Decode(&Entry{frame: packer.EncodeAll(make([]byte, 2<<20), nil)}); !errors.Is(err, errTooBig) {
		t.Errorf("an excerpt past the limit gives %v", err)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(encoded(1, 2, 4, 7))
	f.Fuzz(func(_ *testing.T, data []byte) { _, _ = decoded(data) })
}

// A compressed frame has a checksum, so this starts behind it. What is accepted must be safe to use, and to store again.
func FuzzExcerpt(f *testing.F) {
	e, _ := Parse(encoded(1, 2, 4, 7, 8, 14, 22))
	unpacker, _ := zstd.NewReader(nil)
	body, _ := unpacker.DecodeAll(e.frame, nil)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		x, err := new(Budget).decodeBody(body)
		if err != nil {
			return
		}
		for v, rule := range x.rules {
			if ask(x, v); rule != nil {
				rule.Step(&cfi.Regs{Known: 1<<cfi.NumRegs - 1}, func(at uint64) (uint64, bool) { return at, true })
			}
		}
		for _, fn := range x.funcs {
			if fn != nil {
				fn.Entry()
			}
		}
		store := func(x *Excerpt) []byte {
			c := &codec{numbers: map[string]uint64{}}
			new(Budget).run(c, x)
			return c.data
		}
		if again, err := new(Budget).decodeBody(store(x)); err != nil || !bytes.Equal(store(again), store(x)) {
			t.Errorf("it changes when it is stored again: %v", err)
		}
	})
}
