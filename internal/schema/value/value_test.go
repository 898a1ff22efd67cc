package value

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func words(ws ...uint64) (fetched [][]byte) {
	for _, w := range ws {
		fetched = append(fetched, binary.LittleEndian.AppendUint64(nil, w))
	}
	return fetched
}

func decodeOne(n Node, types *Types, fetched [][]byte) Value {
	return (&Layout{Nodes: []Node{n}}).Decode(nil, types, fetched, oneFunc{})[0]
}

type oneFunc struct{}

func (oneFunc) FuncName(address uint64) string {
	if address == 0x401136 {
		return "compare"
	}
	return ""
}

func TestScalars(t *testing.T) {
	types := &Types{Enums: []map[uint64]string{{0xff: "LOW"}}}
	bits := func(width int) []Bits { return []Bits{{Width: width}} }
	for _, c := range []struct {
		node       Node
		word       uint64
		text, json string
	}{
		{Node{Form: FormInt, Bits: bits(32)}, 0xdead_ffff_fffb, "-5", "-5"},
		{Node{Form: FormUint, Bits: bits(8)}, 0x1ff, "255", "255"},
		{Node{Form: FormHex, Bits: bits(64)}, 16, "0x10", "16"},
		{Node{Form: FormBool, Bits: bits(8)}, 0x100, "false", "false"},
		{Node{Form: FormBool, Bits: bits(8)}, 2, "2", "2"},
		{Node{Form: FormChar, Bits: bits(8)}, '\n', `'\n'`, "10"},
		{Node{Form: FormChar, Bits: bits(8)}, 0xe9, `'\xe9'`, "-23"},
		{Node{Form: FormFloat, Bits: bits(32)}, 0x3dcccccd, "0.1", "0.1"},
		{Node{Form: FormFloat, Bits: bits(64)}, 0x7ff << 52, "+Inf", `"+Inf"`},
		{Node{Form: FormInt, Bits: bits(8), Enum: 1}, 0xff, "LOW", `"LOW"`},
		{Node{Form: FormInt, Bits: bits(8), Enum: 1}, 0xfe, "-2", "-2"},
		{Node{Form: FormPointer, Bits: bits(64)}, 0, "NULL", `"0x0"`},
		{Node{Form: FormFunc, Bits: bits(64)}, 0x401136, "0x401136<compare>", `"0x401136<compare>"`},
		{Node{Form: FormInt, Bits: bits(32), Via: bits(64)}, 8, "0x8<unreadable>", `{"ptr":"0x8","unreadable":true}`},
		{Node{Form: FormInt, Bits: []Bits{{Fetch: 1, Width: 8}}}, 0, "?", "null"},
		{Node{Form: FormChars, Bits: bits(16), Len: 9}, 0x6261, `"ab"...`, `{"text":"ab","cut":true}`},
		{Node{Form: FormList, Len: 3, Nodes: []Node{{}}}, 0, "[?, ...]", `{"items":[null],"cut":true,"len":3}`},
		{Node{Form: FormStruct, Nodes: []Node{{Name: "a", Form: FormInt, Bits: bits(8)}, {Name: "b"}}}, 1, "{a=1, b=?}", `{"a":1,"b":null}`},
	} {
		v := decodeOne(c.node, types, words(c.word))
		if text, js := string(v.AppendText(nil)), string(v.AppendJSON(nil)); text != c.text || js != c.json {
			t.Errorf("got %s and %s, want %s and %s", text, js, c.text, c.json)
		}
	}
}

// Any run of bits, however it is cut into pieces, is the number that math/big finds there.
func TestIntegersInPieces(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		ws := []uint64{r.Uint64(), r.Uint64(), r.Uint64()}
		start, width := r.IntN(64), 1+r.IntN(128)
		n, want := Node{Form: []Form{FormInt, FormUint}[r.IntN(2)]}, new(big.Int)
		for at := start; at < start+width; {
			w := min(1+r.IntN(64), start+width-at)
			n.Bits, at = append(n.Bits, Bits{Shift: at, Width: w}), at+w
		}
		for i := range width {
			want.SetBit(want, i, uint(ws[(start+i)/64]>>((start+i)%64)&1))
		}
		if n.Form == FormInt && want.Bit(width-1) == 1 {
			want.Sub(want, new(big.Int).Lsh(big.NewInt(1), uint(width)))
		}
		if got := decodeOne(n, nil, [][]byte{bytes.Join(words(ws...), nil)}).AppendText(nil); string(got) != want.String() {
			t.Fatalf("%+v of %x is %s, want %s", n, ws, got, want)
		}
	}
}

// Whatever lies around the edge of a mapping, a string is never shown as more than is known.
func TestStringsAtTheEdgeOfMemory(t *testing.T) {
	const base, limit = 1 << 20, 16
	r := rand.New(rand.NewPCG(3, 4))
	node := Node{Form: FormCString, Bits: []Bits{{Width: 64}}, Data: []int{1}, Len: limit, Around: []int{2, 3}}
	whole := 0
	for range 20000 {
		memory, zeros := make([]byte, pageSize*(1+r.IntN(2))), r.IntN(12)
		for i := pageSize - 64; i < min(len(memory), pageSize+64); i++ {
			if r.IntN(10) >= zeros {
				memory[i] = 'a'
			}
		}
		read := func(at, n int) []byte { // as the kernel does: zeros from the first bad byte on
			data := make([]byte, n)
			copy(data, memory[min(at, len(memory)):])
			return data
		}
		at := pageSize - 24 + r.IntN(32)
		v := decodeOne(node, nil, append(words(uint64(base+at)), read(at, 24), read(at-8, 8), read(at+limit, 8)))
		truth, _, ended := bytes.Cut(memory[min(at, len(memory)):], []byte{0})
		switch {
		case v.Kind() != KindString:
			if len(truth) > 0 {
				t.Fatalf("%q is shown as %s", truth, v.AppendText(nil))
			}
		case v.Cut():
			if !strings.HasPrefix(string(truth), v.Text()) || len(v.Text()) != min(len(truth), limit) {
				t.Fatalf("%q is shown as %s", truth, v.AppendText(nil))
			}
		case !ended || v.Text() != string(truth):
			t.Fatalf("%q, ended %v, is shown as %s", truth, ended, v.AppendText(nil))
		default:
			whole++
		}
	}
	if whole < 5000 {
		t.Errorf("only %d strings were whole", whole)
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	if got := string(cutString([]byte("aé€")[:5], 6).AppendJSON(nil)); got != `{"text":"aé","cut":true,"len":6}` {
		t.Error(got)
	}
}

func TestScalarsDoNotAllocate(t *testing.T) {
	l := &Layout{Nodes: []Node{{Form: FormInt, Bits: []Bits{{Width: 32}}}, {Form: FormFunc, Bits: []Bits{{Width: 64}}}}}
	fetched, values, text := words(0x401136), make([]Value, 0, 2), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(10, func() {
		for _, v := range l.Decode(values, nil, fetched, oneFunc{}) {
			v.AppendJSON(v.AppendText(text))
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func checkHarmless(t *testing.T, v Value) (text, js []byte) {
	t.Helper()
	text, js = v.AppendText(nil), v.AppendJSON(nil)
	for _, out := range [][]byte{text, js} {
		if !utf8.Valid(out) || bytes.ContainsFunc(out, unicode.IsControl) {
			t.Fatalf("not escaped: %q", out)
		}
	}
	if !json.Valid(js) {
		t.Fatalf("not JSON: %s", js)
	}
	return text, js
}

// Both forms of a string give back its very bytes.
func FuzzString(f *testing.F) {
	for _, s := range []string{"", "a\"\\\n\x1b", "\xff\xc2", "\u009b\u202e\ufffd", "\U000e0001😀"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text, js := checkHarmless(t, String("", s))
		fromText, _ := strconv.Unquote(string(text))
		var fromJSON string
		if json.Unmarshal(js, &fromJSON) != nil {
			var object struct{ Hex string }
			_ = json.Unmarshal(js, &object)
			data, _ := hex.DecodeString(object.Hex)
			fromJSON = string(data)
		}
		if fromText != s || fromJSON != s {
			t.Errorf("%q became %s and %s", s, text, js)
		}
	})
}

func FuzzLayout(f *testing.F) {
	for _, form := range []Form{FormInt, FormChars, FormCString, FormString, FormSlice, FormKString, FormList, FormStruct,
		FormDuration, FormItems, FormBits, FormTarget, FormFollowed, FormChoice, FormVariant} {
		f.Add(`{"v":[{"f":"`+string(form)+`","b":[{"w":64,"x":1,"xs":1}],"e":1,"d":[0,2],"l":9,"a":[1,2],"o":1,"z":2,"p":{"f":"variant","t":"\u001b"},`+
			`"v":[{"n":"\u001b","b":[{"w":8}]},{"f":"i","b":[{"w":16}]}]}]}`, []byte("abcdef\x00\x00\xffxyz"))
	}
	f.Fuzz(func(t *testing.T, layout string, data []byte) {
		var l Layout
		_ = json.Unmarshal([]byte(layout), &l)
		for _, v := range l.Decode(nil, &Types{Enums: []map[uint64]string{{0: "\x1b"}}}, [][]byte{data, make([]byte, 8), nil}, nil) {
			checkHarmless(t, v.Clone())
			checkHarmless(t, v.Pretty())
		}
	})
}
