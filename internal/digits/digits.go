// Package digits appends numbers as text. It makes eight digits at a time in one register and stores them
// at once, where strconv fills a buffer and copies that. A listing is mostly numbers.
//
// Its functions may change up to seven bytes of spare capacity after the text.
package digits

import (
	"encoding/binary"
	"math/bits"
)

// A word holds eight digits, one in each byte. The first digit is in the lowest byte.
const (
	eachByte = 0x0101010101010101
	zeros    = '0' * eachByte
)

// AppendUint appends n in decimal.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n < 10:
		return append(dst, '0'+byte(n))
	case n >= 1e8:
		return binary.LittleEndian.AppendUint64(AppendUint(dst, n/1e8), decimalWord(n%1e8)+zeros)
	}
	word := decimalWord(n)
	return appendLast(dst, word+zeros, 8-bits.TrailingZeros64(word)/8)
}

// AppendInt appends n in decimal.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		dst, n = append(dst, '-'), -n
	}
	return AppendUint(dst, uint64(n))
}

// AppendPadded appends n in decimal, padded on the left to width.
func AppendPadded(dst []byte, n uint64, width int, pad byte) []byte {
	if n < 1000 && 3 <= width && width <= 8 { // as in most durations; three digits take fewer steps
		word := uint64(pad)*eachByte>>8 | (n%10+'0')<<56
		if n >= 10 {
			word = word&^(0xff<<48) | (n/10%10+'0')<<48
		}
		if n >= 100 {
			word = word&^(0xff<<40) | (n/100+'0')<<40
		}
		return appendLast(dst, word, width)
	}
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(AppendPadded(dst, n/1e8, width-8, pad), decimalWord(n%1e8)+zeros)
	}
	for ; width > 8; width-- {
		dst = append(dst, pad)
	}
	word := decimalWord(n)
	leading := bits.TrailingZeros64(word|1<<56) / 8 // the last digit stays, even if it is 0
	padding := uint64(1)<<(8*leading&63) - 1
	return appendLast(dst, (word+zeros)&^padding|uint64(pad)*eachByte&padding, max(8-leading, width))
}

// AppendHex appends n in hexadecimal, without a prefix.
func AppendHex(dst []byte, n uint64) []byte {
	size := (bits.Len64(n|1) + 3) / 4
	if size > 8 {
		dst, size = appendLast(dst, hexText(uint32(n>>32)), size-8), 8
	}
	return appendLast(dst, hexText(uint32(n)), size)
}

// appendLast appends the last 1 to 8 bytes of a word.
func appendLast(dst []byte, word uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, word>>((64-8*size)&63))[:len(dst)+size]
}

// decimalWord returns the digits of a number below 1e8. It splits it into two numbers of four digits,
// four of two and eight of one. Each step divides all its numbers with one multiplication.
func decimalWord(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}

// hexText returns the eight characters of n.
func hexText(n uint32) uint64 {
	word := uint64(n)
	word = (word | word<<16) & 0x0000ffff_0000ffff
	word = (word | word<<8) & 0x00ff_00ff_00ff_00ff
	word = bits.ReverseBytes64((word | word<<4) & (0x0f * eachByte))
	letters := (word + 6*eachByte) >> 4 & eachByte // 1 for each digit above 9
	return word + zeros + letters*('a'-'0'-10)
}
