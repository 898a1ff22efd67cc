package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
)

// callers has a bit for each address that a call from a traced function can return to.
type callers struct {
	start  addr.Virt
	bitmap []byte // whole words
}

func callersOf(funcs []*objfile.Func) callers {
	all := funcs[0].Ranges[0]
	for _, fn := range funcs {
		for _, r := range fn.Ranges {
			all = addr.Range{Start: min(all.Start, r.Start), End: max(all.End, r.End)}
		}
	}
	c := callers{start: all.Start + 1, bitmap: make([]byte, (all.End-all.Start+63)/64*8)}
	for _, fn := range funcs {
		for _, r := range fn.Ranges {
			for bit, end := r.Start-all.Start, r.End-all.Start; bit < end; {
				count := min(end-bit, 8-bit%8) // in this byte
				c.bitmap[bit/8] |= byte(1<<count-1) << (bit % 8)
				bit += count
			}
		}
	}
	return c
}
