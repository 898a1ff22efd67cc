// Package units parses sizes and durations as people type them.
package units

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size parses sizes such as 64K, 1.5M and 2GiB, in powers of 1024 as perf
// has them. A number without a unit counts in units of bare bytes.
func Size(text string, bare int64) (int64, error) {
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

var (
	bareNumber = regexp.MustCompile(`^[-+]?[\d.]+$`)
	timeUnit   = regexp.MustCompile(`\s*\pL+\s*`)
	// longUnits has the spellings that Go's parser lacks.
	longUnits = map[string]string{
		"nsec": "ns", "usec": "us", "msec": "ms", "sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m", "hour": "h", "hours": "h",
	}
)

// Duration parses durations such as 1.5ms, 2 min and 1m30s. A number without a unit counts seconds.
func Duration(text string) (time.Duration, error) {
	if text = strings.TrimSpace(text); bareNumber.MatchString(text) {
		text += "s"
	}
	d, err := time.ParseDuration(timeUnit.ReplaceAllStringFunc(text, func(unit string) string {
		unit = strings.TrimSpace(unit)
		return cmp.Or(longUnits[unit], unit)
	}))
	if err != nil {
		return 0, errors.New("want seconds, or a time with its unit, such as 1.5ms or 2min")
	}
	return d, nil
}
