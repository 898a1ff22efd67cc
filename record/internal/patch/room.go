package patch

import (
	"slices"

	"github.com/gouprobe/gouprobe/internal/host/procfs"
)

// findRoom returns an address for size bytes from which a jump reaches all between start and end.
// It is below them if that can be, since a program's heap grows upwards from its end. Otherwise it is as high as can be.
func findRoom(gaps []procfs.Gap, start, end, size uint64) (at uint64, found bool) {
	const (
		reach = 1<<31 - 1<<20
		page  = 4096
		// lowest keeps an access through a null pointer faulting.
		lowest = 1 << 20
	)
	from := max(end, reach+lowest) - reach
	for _, to := range []uint64{start, start + reach} {
		for _, g := range slices.Backward(gaps) {
			if top := min(g.End, to) &^ (page - 1); top >= max(g.Start, from)+size {
				return top - size, true
			}
		}
	}
	return 0, false
}

// without returns the gaps that are left when some addresses are taken.
func without(gaps []procfs.Gap, start, end uint64) (left []procfs.Gap) {
	for _, g := range gaps {
		for _, part := range []procfs.Gap{{Start: g.Start, End: min(g.End, start)}, {Start: max(g.Start, end), End: g.End}} {
			if part.Start < part.End {
				left = append(left, part)
			}
		}
	}
	return left
}

// placeForArena returns an address for size bytes that is out of the reach of all objects, and so takes no place of an area.
func placeForArena(gaps []procfs.Gap, size uint64) uint64 {
	const distance = 8 << 30
	for _, g := range slices.Backward(gaps) {
		if g.End-g.Start > 2*distance+size {
			return (g.End - distance - size) &^ (2<<20 - 1)
		}
	}
	return 0
}
