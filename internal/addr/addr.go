// Package addr keeps apart the numbers that name one byte of code. The third of
// them, its address in a running process, is a plain uint64, as samples hold it.
package addr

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
