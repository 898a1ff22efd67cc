package sites

import (
	"github.com/gouprobe/gouprobe/internal/binary/addr"
	"github.com/gouprobe/gouprobe/internal/binary/objfile"
	"github.com/gouprobe/gouprobe/internal/patch/stub"
	"github.com/gouprobe/gouprobe/internal/patch/window"
)

// An object's area is the memory that a process gets for it: the routines, the bitmap of callers, and the stubs.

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
			for bit := r.Start - all.Start; bit < r.End-all.Start; bit++ {
				c.bitmap[bit/8] |= 1 << (bit % 8)
			}
		}
	}
	return c
}

const cacheLine = 64

func aligned(n int) int { return (n + cacheLine - 1) &^ (cacheLine - 1) }

func (s *Set) bitmapOffset() int { return aligned(len(s.Routines.Code())) }
func (s *Set) stubsOffset() int  { return aligned(s.bitmapOffset() + len(s.callers.bitmap)) }

// AreaSize returns the size of the area.
func (s *Set) AreaSize() int { return s.stubsOffset() + s.plan.Size() }

// Placement is where an object and its area are in one process.
type Placement struct {
	Bias, Area uint64
	// FirstNumber is the number in the records of the first of Table.Sites.
	FirstNumber int32
}

// Emit returns the contents of the area, with an empty table of callers, and the patches for the object's code.
func (s *Set) Emit(at Placement) (area []byte, patches []window.Patch, err error) {
	linked := addr.Virt(at.Area - at.Bias)
	stubs, patches, err := s.plan.Emit(linked+addr.Virt(s.stubsOffset()), func(site int) window.Hook {
		h := s.hooks[site]
		return window.Hook{Number: at.FirstNumber + int32(h.site), Routine: linked + addr.Virt(h.routine)}
	})
	area = make([]byte, s.stubsOffset(), s.AreaSize())
	copy(area, s.Routines.Code())
	copy(area[s.bitmapOffset():], s.callers.bitmap)
	return append(area, stubs...), patches, err
}

// Callers returns the object's row for the tables of callers. Its Length is 0 if there is none.
func (s *Set) Callers(at Placement) stub.Callers {
	return stub.Callers{Start: uint64(s.callers.start) + at.Bias, Bitmap: at.Area + uint64(s.bitmapOffset()), Length: 8 * uint64(len(s.callers.bitmap))}
}
