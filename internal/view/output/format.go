package output

import (
	"strconv"

	"github.com/gouprobe/gouprobe/internal/digits"
)

// AppendInt appends n in decimal, padded on the left with spaces unless it is negative.
func AppendInt(dst []byte, n, width int) []byte {
	if n < 0 || width == 0 {
		return digits.AppendInt(dst, int64(n))
	}
	return digits.AppendPadded(dst, uint64(n), width, ' ')
}

// AppendSpaces appends n spaces, or none if n is negative. Like the functions of digits, it may change spare capacity.
func AppendSpaces(dst []byte, n int) []byte {
	end := len(dst) + max(n, 0)
	for len(dst) < end {
		dst = append(dst, "                "...) // a constant this short is copied without a call
	}
	return dst[:end]
}

// AppendDuration appends ns as 870ns, 5.102us, 20.000ms or 1.500s, rounded down.
func AppendDuration(dst []byte, ns uint64) []byte { return AppendPaddedDuration(dst, ns, 0) }

// AppendPaddedDuration is [AppendDuration], padded on the left with spaces to width.
func AppendPaddedDuration(dst []byte, ns uint64, width int) []byte {
	switch {
	case ns < 1e3:
		return append(digits.AppendPadded(dst, ns, width-len("ns"), ' '), "ns"...)
	case ns < 1e6:
		return append(appendThousandths(dst, ns, width-len("us")), "us"...)
	case ns < 1e9:
		return append(appendThousandths(dst, ns/1e3, width-len("ms")), "ms"...)
	}
	return append(appendThousandths(dst, ns/1e6, width-len("s")), 's')
}

func appendThousandths(dst []byte, n uint64, width int) []byte {
	dst = append(digits.AppendPadded(dst, n/1000, width-len(".000"), ' '), '.')
	return digits.AppendPadded(dst, n%1000, 3, '0')
}

// Duration returns ns with three significant digits, for tables.
func Duration(ns uint64) string {
	v, unit := float64(ns), 0
	for ; v >= 999.5 && unit < 3; unit++ {
		v /= 1000
	}
	decimals := 0
	switch {
	case unit == 0:
	case v < 9.995:
		decimals = 2
	case v < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + [...]string{"ns", "us", "ms", "s"}[unit]
}
