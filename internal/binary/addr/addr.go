// Package addr has a type each for a link-time address and a file offset, so that they cannot be
// mixed up. A run-time address is a plain uint64, as samples hold it.
package addr

import (
	"cmp"
	"slices"
)

// Virt is an address as the linker assigned it: what objdump and readelf print.
type Virt uint64

// Off is an offset in an object file: what the kernel wants for a uprobe.
type Off uint64

// Range is the half-open interval [Start, End) of link-time addresses.
type Range struct {
	Start Virt `json:"start"`
	End   Virt `json:"end"`
}

// Contains reports whether v lies in r.
func (r Range) Contains(v Virt) bool { return r.Start <= v && v < r.End }

// Union returns the addresses of some ranges as sorted, disjoint ranges. It reorders its argument.
func Union(ranges []Range) (union []Range) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	for _, r := range ranges {
		if last := len(union) - 1; last >= 0 && r.Start <= union[last].End {
			union[last].End = max(union[last].End, r.End)
		} else if r.Start < r.End {
			union = append(union, r)
		}
	}
	return union
}

// Within reports whether v is in one of the ranges that [Union] has returned.
func Within(ranges []Range, v Virt) bool {
	i, _ := slices.BinarySearchFunc(ranges, v+1, func(r Range, v Virt) int { return cmp.Compare(r.End, v) })
	return i < len(ranges) && ranges[i].Contains(v)
}
