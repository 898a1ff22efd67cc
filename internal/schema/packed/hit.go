// Package packed stores many hits of one thread in a block, at a few bytes each.
// docs/format.md specifies the layout.
//
// A program passes the same few sites in the same order again and again. So all of a hit that recurs
// is stored once in a block, as a template, and each template predicts the one that followed it last.
// A usual hit is then one byte: the time since the previous one.
package packed

// Hit is one pass of a thread through a site.
type Hit struct {
	Site  uint32 // Table.FirstSite + index
	Entry bool
	Time  uint64 // in ns; it never decreases within a thread
	IP    uint64 // the run-time address of the site
	SP    uint64 // rsp at the site
	BP    uint64 // entries only: rbp. A block holds 0 where it cannot be a frame pointer
	// Word is the return address at an entry, the run-time target at an indirect jump, and else 0.
	Word uint64
	// Waited is how many ns the thread has waited for the recorder since its previous hit, just before Time.
	Waited uint64
	Data   []byte   // what the site fetched: Site.DataSize bytes, a multiple of 8
	Stack  []byte   // entries only: a slice from SP upwards, a multiple of 8. It is empty if the caller is traced
	BX     uint64   // only with Stack: rbx, or 0 if it was not taken
	Chain  []uint64 // entries only: the return addresses along the frame pointers, without Word
}

// The most that a block keeps of a hit. If a hit has a Stack, its Chain is left out.
const (
	MaxData  = 8 << 10  // bytes
	MaxStack = 32 << 10 // bytes
	MaxChain = 1 << 10  // addresses
)
