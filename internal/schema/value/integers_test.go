package value

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

// Whatever the layout, damaged ones too, the fast decoder either declines or agrees with the general one.
func TestIntegersAgreeWithDecode(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	seldom := func() int { return r.IntN(40) / 39 }
	forms := []Form{FormInt, FormUint, FormHex, FormPointer, FormInt, FormBool, FormFunc}
	types, fast := &Types{Enums: []map[uint64]string{{0: "ZERO"}}}, 0
	for range 20_000 {
		data := make([]byte, r.IntN(48))
		for i := range data {
			data[i] = byte(r.Uint32())
		}
		var spans [3][2]int
		fetched := make([][]byte, len(spans))
		for i := range spans {
			offset, size := r.IntN(16), []int{0, 1, 4, 8, 8, 8, 16}[r.IntN(7)]
			if spans[i] = [2]int{offset, size}; size > 0 && offset+size <= len(data) {
				fetched[i] = data[offset : offset+size]
			}
		}
		var l Layout
		for range 1 + r.IntN(2) {
			b := Bits{Fetch: r.IntN(len(spans)) - seldom(), Shift: r.IntN(2)*r.IntN(70) - seldom(), Width: r.IntN(66), Add: uint64(seldom()), Scale: seldom()}
			n := Node{Name: "x", Form: forms[r.IntN(len(forms))], Bits: []Bits{b, b}[:1+seldom()], Via: []Bits{b}[:seldom()], Enum: seldom()}
			if seldom() == 1 {
				n.Pretty = &Node{Form: FormVariant}
			}
			l.Nodes = append(l.Nodes, n)
		}
		integers := l.Integers(func(fetch int) (int, int) { return spans[fetch][0], spans[fetch][1] })
		if !integers.Fits(data) {
			continue
		}
		fast++
		used := []Value{Struct("old", []Value{{}}), String("old", "text")}
		want := l.Decode(nil, types, fetched, oneFunc{})
		for i := range want {
			if got := integers.AppendText(nil, i, data[:integers.Size()]); string(got) != string(want[i].AppendText(nil)) {
				t.Fatalf("%+v is shown as %s", want[i], got)
			}
		}
		if got := integers.Decode(used, data); !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v at %v of %x: got %+v, want %+v", l, spans, data, got, want)
		}
	}
	if fast < 1000 {
		t.Errorf("the fast decoder took only %d layouts", fast)
	}
}
