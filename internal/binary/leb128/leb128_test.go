package leb128

import (
	"encoding/binary"
	"math"
	"testing"
)

func TestKnownNumbers(t *testing.T) {
	for data, want := range map[string]struct {
		unsigned uint64
		signed   int64
		length   int
	}{
		"\x02":                 {2, 2, 1},
		"\x7e\x01":             {126, -2, 1},
		"\xff\x00":             {127, 127, 2},
		"\x80\x7f":             {16256, -128, 2},
		"\x81\x80\x80\x80\x00": {1, 1, 5},
		"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f": {1 << 63, math.MinInt64, 10},
		"\x80\x80": {},
		"":         {},
	} {
		unsigned, length := Unsigned([]byte(data))
		if signed, same := Signed([]byte(data)); unsigned != want.unsigned || signed != want.signed || length != want.length || same != length {
			t.Errorf("% x: %d or %d, in %d bytes", data, unsigned, signed, length)
		}
	}
}

func FuzzUnsigned(f *testing.F) {
	f.Add([]byte("\xe5\x8e\x26"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, length := Unsigned(data)
		if want, n := binary.Uvarint(data); n >= 0 && (got != want || length != n) {
			t.Errorf("% x: %d in %d bytes, want %d in %d", data, got, length, want, n)
		}
	})
}
