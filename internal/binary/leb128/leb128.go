// Package leb128 reads the numbers of varying length in DWARF and in call frame information.
// Unlike encoding/binary it takes signed numbers, and the padding that assemblers may add.
package leb128

// Unsigned returns the number that data starts with, and its length, which is 0 if data ends within it.
func Unsigned(data []byte) (v uint64, length int) {
	for i, b := range data {
		if v |= uint64(b&0x7f) << (7 * i); b < 0x80 {
			return v, i + 1
		}
	}
	return 0, 0
}

// Signed is like [Unsigned] for a number in two's complement.
func Signed(data []byte) (v int64, length int) {
	bits, length := Unsigned(data)
	unused := 64 - min(7*length, 64)
	return int64(bits<<unused) >> unused, length
}
