package console

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// ParseSize parses sizes such as 64K, 1.5M and 2GiB, in powers of 1024 as perf
// has them. A number without a unit counts in units of bare bytes.
func ParseSize(text string, bare int64) (int64, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	digits := strings.TrimRight(text, "KMGTIB ")
	unit, known := map[string]int64{
		"": bare, "B": 1,
		"K": 1 << 10, "KB": 1 << 10, "KIB": 1 << 10, "M": 1 << 20, "MB": 1 << 20, "MIB": 1 << 20,
		"G": 1 << 30, "GB": 1 << 30, "GIB": 1 << 30, "T": 1 << 40, "TB": 1 << 40, "TIB": 1 << 40,
	}[strings.TrimSpace(text[len(digits):])]
	n, err := strconv.ParseFloat(digits, 64)
	if bytes := n * float64(unit); known && err == nil && bytes >= 1 && bytes < math.MaxInt64/2 {
		return int64(bytes), nil
	}
	return 0, errors.New("give a positive number with K, M or G, such as 64M")
}
