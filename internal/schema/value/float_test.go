package value

import (
	"encoding/json"
	"math"
	"testing"
)

func TestLongDouble(t *testing.T) {
	node := Node{Form: FormFloat, Bits: []Bits{{Width: 64}, {Fetch: 1, Width: 16}}}
	for _, c := range []struct {
		mantissa, exponent uint64
		text               string
		rounded            float64
	}{
		{0xa << 60, 0xdead_4000, "2.5", 2.5},
		{0xcccccccccccccccd, 0xbffb, "-0.1", -0.1},
		{1<<63 + 1, 0x3fff, "1.0000000000000000001", 1},
		{0, 0x8000, "-0", 0},
		{math.MaxUint64, 0x7ffe, "1.189731495357231765e+4932", math.Inf(1)}, // LDBL_MAX
		{1 << 63, 0xffff, "-Inf", math.Inf(-1)},
		{3 << 62, 0x7fff, "NaN", math.NaN()},
		{1, 0x3fff, "NaN", math.NaN()}, // without its leading one
	} {
		v := decodeOne(node, nil, words(c.mantissa, c.exponent))
		f, _ := v.Float64()
		same := f == c.rounded || math.IsNaN(f) && math.IsNaN(c.rounded)
		if text := string(v.AppendText(nil)); text != c.text || !same || !json.Valid(v.AppendJSON(nil)) {
			t.Errorf("%#x %#x: %s, %v and %s; want %s", c.mantissa, c.exponent, text, f, v.AppendJSON(nil), c.text)
		}
	}
}
