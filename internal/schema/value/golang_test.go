package value

import (
	"encoding/binary"
	"encoding/json"
	"testing"
)

// An error at 0x3000 whose itab is at 0x1000 and whose type is at 0x2000. It has a string at 0x4000, and then an inner error.
const (
	someGoTypes = `{"types":{"7":{"n":"*main.E","f":"p","m":[{"f":"string"},{"t":": ","f":"error","at":16,"opt":true}]}},` +
		`"plans":[{"error":true,"reads":[{"from":-1,"skip":8},{"from":0,"skip":16},{"from":-1,"at":8},{"from":2}]}]}`
	someItab, someError = 0x1000, 0x3000
)

func errorBytes(words ...uint64) (data []byte) {
	for _, w := range words {
		data = binary.LittleEndian.AppendUint64(data, w)
	}
	return data
}

func decodeError(types string, contents []byte) Value {
	var table GoTypes
	_ = json.Unmarshal([]byte(types), &table)
	n := Node{
		Form: FormInterface, Bits: []Bits{{Width: 64}}, Nodes: []Node{{Bits: []Bits{{Fetch: 1, Width: 64}}}},
		Data: []int{2, 3, 4, 5}, Around: []int{-1, -1, -1, -1},
	}
	return decodeOne(n, &Types{Go: &table}, append(words(someItab, someError, 0x2000, 7), contents, []byte("text")))
}

func TestGoMessages(t *testing.T) {
	for want, contents := range map[string][]byte{
		`*main.E("text")`:                      errorBytes(0x4000, 4, 0, 0),
		`*main.E("text"...)`:                   errorBytes(0x4000, 9, 0, 0),
		`*main.E("text: "...)`:                 errorBytes(0x4000, 4, 0x5000, 0x6000),
		`*main.E(0x3000<empty or unreadable>)`: errorBytes(0, 0, 0, 0),
	} {
		if got := decodeError(someGoTypes, contents); string(got.AppendText(nil)) != want || !IsGoError(&got) {
			t.Errorf("got %s, want %s", got.AppendText(nil), want)
		}
	}
	if wrapsItself := decodeError(someGoTypes, errorBytes(0x4000, 4, someItab, someError)); !wrapsItself.Fields()[0].Cut() {
		t.Errorf("got %s", wrapsItself.AppendText(nil))
	}
}

func FuzzGoTypes(f *testing.F) {
	f.Add(someGoTypes, errorBytes(0x4000, 4, someItab, someError))
	f.Add(`{"types":{"7":{"m":[{"f":"errors"},{"f":"endpoint"},{"f":"quoted"},{"f":"errno"}]}},"plans":[{"error":true,"reads":[`+
		`{"from":-1,"skip":8},{"from":0,"skip":16},{"from":-1,"at":8},{"from":2,"limit":2}]}]}`, errorBytes(someError+16, 2, someItab, someError))
	f.Fuzz(func(t *testing.T, types string, contents []byte) { checkHarmless(t, decodeError(types, contents)) })
}
