package console

import (
	"fmt"
	"strconv"
)

// share returns a percentage that is never rounded to zero.
func share(part, whole uint64) string {
	percent := 100 * float64(part) / float64(whole)
	if percent < 0.1 {
		return "under 0.1%"
	}
	return fmt.Sprintf("%.1f%%", percent)
}

func formatSize(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.2f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d KiB", (n+1023)>>10)
}

// grouped returns n with commas between its thousands.
func grouped(n uint64) string {
	if n < 1000 {
		return strconv.FormatUint(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}
